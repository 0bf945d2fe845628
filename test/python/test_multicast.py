"""Under `multicast`, the two blocks of a cluster share the loads that do not depend on the grid's inner axis."""

import pytest
import torch

from attention_case import AttentionCase
from attnc import library
from calls import BF16, dense_inputs
from gradients import check
from layouts import LAYOUTS, laid_out
from sources import example

MULTICAST = "multicast=1"


class Attention(torch.autograd.Function):
    @staticmethod
    def forward(ctx, two_passes, q, k, v):
        out, lse = torch.empty_like(q), q.new_empty(q.shape[:3], dtype=torch.float32)
        ctx.arguments = {"q": q, "k": k, "v": v, "out": out.detach(), "lse": lse.detach(), "head_dim": q.shape[3]}
        ctx.two_passes = two_passes
        library.attention.with_schedule(MULTICAST)(**ctx.arguments)
        return out, lse

    @staticmethod
    def backward(ctx, d_out, d_lse):
        gradients = {f"d_{name}": torch.empty_like(ctx.arguments[name]) for name in "qkv"}
        kernel = library.attention_backward.with_schedule(MULTICAST)
        kernel(**ctx.arguments, d_out=d_out, **gradients, two_passes=ctx.two_passes)
        return None, *gradients.values()


# An odd number of tiles makes no pairs, and 70 heads give each block several points.
@pytest.mark.parametrize(("heads", "q_len"), [(1, 1), (3, 129), (3, 300), (70, 500), (70, 600)])
@pytest.mark.parametrize("kv_len", [0, 700])
@pytest.mark.parametrize("dim", [64, 128])
def test_forward(gpu, heads, q_len, kv_len, dim):
    AttentionCase(gpu, q_len, kv_len, heads=heads, dim=dim).run(library.attention.with_schedule(MULTICAST)).check()


@LAYOUTS
def test_keys_that_are_not_aligned(gpu, layout):
    case = AttentionCase(gpu, 500, 700, heads=40, dim=128)
    case.k = laid_out(gpu, case.k, layout)
    case.run(library.attention.with_schedule(MULTICAST)).check()


@pytest.mark.parametrize("kv_len", [300, 500])
@pytest.mark.parametrize(("dim", "two_passes"), [(64, False), (128, True), (256, False)])
def test_backward(gpu, kv_len, dim, two_passes):
    tensors = dense_inputs(gpu, 500, kv_len, batch=12, heads=6, kv_heads=3, dim=dim)
    check(*tensors, call=lambda q, k, v: Attention.apply(two_passes, q, k, v))


@pytest.mark.parametrize("columns", [4000, 4100])
def test_a_matrix_product_is_exact_on_integers(gpu, columns):
    a, b = gpu.integers(-2, 3, 2100, 500, dtype=BF16), gpu.integers(-2, 3, 500, columns, dtype=BF16)
    c = gpu.output(2100, columns, dtype=BF16)
    example("gemm").gemm.with_schedule(MULTICAST)(a=a, b=b, c=c)
    assert torch.equal(c, (a.double() @ b.double()).to(BF16))
