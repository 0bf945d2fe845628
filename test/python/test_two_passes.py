"""A large backward pass over few keys computes dQ in a pass of its own, which also works out each row's delta."""

import re
from functools import partial

import pytest
import torch

from attnc import library
from calls import BF16, F16, dense_inputs
from command import run_attnc
from gradients import assert_zero, check
from layouts import LAYOUTS, laid_out
from sources import KERNELS


class TwoPasses(torch.autograd.Function):
    """The library's kernels with `two_passes=True`, which sizes as small as a test's would not choose."""

    @staticmethod
    def forward(ctx, options, place, q, k, v, sinks):
        out = place(q.new_empty(*q.shape[:3], v.shape[3]))
        lse, rest = (q.new_empty(q.shape[:3], dtype=torch.float32) for _ in range(2))
        ctx.arguments = {"q": q, "k": k, "v": v, "out": out.detach(), "lse": lse.detach(), "lse_rest": rest, **options}
        ctx.arguments |= {"head_dim": q.shape[3], "value_dim": v.shape[3], "dtype": q.dtype, "split_lse": True}
        ctx.arguments |= {} if sinks is None else {"sink": library.head_sinks, "sinks": sinks}
        library.attention(**ctx.arguments)
        return out, lse

    @staticmethod
    def backward(ctx, d_out, d_lse):
        gradients = {f"d_{name}": torch.empty_like(ctx.arguments[name]) for name in "qkv"}
        if "sinks" in ctx.arguments:
            gradients["d_sinks"] = torch.zeros_like(ctx.arguments["sinks"])
        library.attention_backward(**ctx.arguments, d_out=d_out, d_lse=d_lse, **gradients, two_passes=True)
        return None, None, *(gradients.get(f"d_{name}") for name in ("q", "k", "v", "sinks"))


def attend_twice(q, k, v, sinks=None, *, causal=False, place=lambda out: out):
    return TwoPasses.apply({"mask": library.causal} if causal else {}, place, q, k, v, sinks)


def check_twice(*arguments, causal=False, **keywords):
    return check(*arguments, call=partial(attend_twice, causal=causal), causal=causal, **keywords)


@pytest.mark.parametrize(("dim", "causal"), [(64, False), (64, True), (128, True)])
@pytest.mark.parametrize(("q_len", "kv_len"), [(1, 1), (77, 300), (300, 2), (128, 128), (257, 257), (260, 127)])
def test_lengths(memory, dim, causal, q_len, kv_len):
    tensors = dense_inputs(memory, q_len, kv_len, batch=2, kv_heads=1, dim=dim)
    check_twice(*tensors, causal=causal, through=("out", "lse"))


@pytest.mark.parametrize(("dim", "value_dim"), [(40, 40), (72, 128)])
def test_head_dims(memory, dim, value_dim):
    check_twice(*dense_inputs(memory, 200, 270, dim=dim, value_dim=value_dim, dtype=F16), causal=True)


@pytest.mark.parametrize(("batch", "q_len", "kv_len"), [(2, 8, 0), (2, 0, 8), (0, 8, 8)])
def test_empty_tensors(memory, batch, q_len, kv_len):
    assert_zero(*check_twice(*dense_inputs(memory, q_len, kv_len, batch=batch), causal=True).values())


def test_sinks(memory):
    check_twice(*dense_inputs(memory, 250, 150, heads=4), dict, {"sinks": memory.normal(4)}, causal=True)


@pytest.mark.parametrize("dim", [64, 128])
def test_an_extreme_row_among_moderate_ones(memory, dim):
    q, k, v = dense_inputs(memory, 300, 300, dim=dim)
    k[..., 0] = 128
    q[..., 0] = 0
    q[:, 1, 200, 0] = 1024
    check_twice(q, k, v, causal=True)


@LAYOUTS
@pytest.mark.parametrize("dim", [64, 128])
def test_unaligned_output(memory, layout, dim):
    call = partial(attend_twice, causal=True, place=lambda out: laid_out(memory, out.cpu(), layout))
    d_out = laid_out(memory, torch.randn(1, 2, 150, dim, dtype=BF16), layout)
    check(*dense_inputs(memory, 150, 150, dim=dim), call=call, causal=True, d_out=d_out)


@pytest.mark.parametrize(("dim", "causal", "length"), [(64, False, 257), (64, False, 256), (128, True, 1000)])
def test_large_calls_over_few_keys(gpu, dim, causal, length):
    check(*dense_inputs(gpu, length, length, batch=2**20 // (length * dim) + 1, heads=4, dim=dim), causal=causal)


@pytest.mark.parametrize(
    ("mask", "batch", "length", "has_sums"),
    [
        ("None", 64, 768, False),
        ("None", 64, 769, True),
        ("causal", 64, 1536, False),
        ("causal", 64, 1600, True),
        ("causal", 1, 1024, True),
    ],
)
def test_the_sizes_choose(mask, batch, length, has_sums):
    """Only a single pass has sums of dQ in its workspace."""
    sizes = (f"-s{name}={size}" for name, size in {"B": batch, "H": 8, "HK": 8, "M": length, "N": length}.items())
    said = run_attnc("check", KERNELS / "budgets.attn", "--kernel", "backward", f"-Dmask={mask}", *sizes).stdout
    workspace = int(re.search(r"(\d+) bytes", said)[1])
    assert (workspace >= batch * 8 * length * 128 * 4) == has_sums
