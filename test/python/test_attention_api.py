"""attnc.attention with tensors for masks and biases, on dense and packed sequences."""

import itertools
import shutil
import subprocess

import pytest
import torch

import attnc
from numerics import assert_attention, assert_close, assert_error_rule, attention, causal, softcap, top_left

M, N = 140, 170


def inputs(memory, q_len=M, kv_len=N, *, batch=4, heads=4, kv_heads=2, dim=64, value_dim=None, **layout):
    layout.setdefault("dtype", torch.bfloat16)
    shapes = [(heads, q_len, dim), (kv_heads, kv_len, dim), (kv_heads, kv_len, value_dim or dim)]
    return [memory.normal(batch, *shape, **layout) for shape in shapes]


def check(tensors, keywords, **reference):
    out, lse = attnc.attention(*tensors, **keywords, return_lse=True)
    assert_attention(out, lse, *tensors, **reference)
    return out


def spread(tensor, q_len=M, kv_len=N):
    """A mask or bias for 4 batches and 4 heads, as a function for the reference."""
    tensor = tensor[(None,) * (4 - tensor.ndim)]
    whole = tensor.repeat(4 // tensor.shape[0], 1, 1, 1).repeat_interleave(4 // tensor.shape[1], dim=1)
    return lambda b, h, i, j: whole.expand(4, 4, q_len, kv_len)[b, h, i, j]


@pytest.mark.parametrize(("alignment", "mask"), [(False, None), (True, causal(M, N)), ("top_left", top_left)])
def test_causal(memory, alignment, mask):
    check(inputs(memory), {"causal": alignment, "scale": 0.2}, mask=mask, scale=0.2)


@pytest.mark.parametrize(("dim", "value_dim"), [(8, 8), (72, 40), (256, 256)])
def test_head_dims(memory, dim, value_dim):
    check(inputs(memory, batch=1, heads=2, dim=dim, value_dim=value_dim, dtype=torch.float16), {})


@pytest.mark.parametrize("order", list(itertools.permutations(range(3))), ids=str)
def test_output_has_the_layout_of_q(memory, order):
    q, k, v = inputs(memory, 20, 30)
    q = q.permute(*order, 3).contiguous().permute(*map(order.index, range(3)), 3)
    assert check((q, k, v), {}).permute(*order, 3).is_contiguous()


@pytest.mark.parametrize(("batch", "q_len", "kv_len"), [(0, 8, 8), (2, 0, 8), (2, 8, 0)])
def test_empty_tensors(memory, batch, q_len, kv_len):
    mask = memory.place(torch.ones(batch, 1, q_len, kv_len, dtype=torch.bool))
    out, lse = attnc.attention(*inputs(memory, q_len, kv_len, batch=batch), mask=mask, return_lse=True)
    assert out.shape == (batch, 4, q_len, 64)
    assert (out == 0).all()
    assert (lse == -torch.inf).all()


SHAPES = [(4, 4, M, N), (1, 2, M, N), (2, 1, M, N), (4, M, N), (M, N), (4, 1, 1, N), (N,), (4, 4, M, 1)]


@pytest.mark.parametrize("shape", SHAPES, ids=str)
def test_bool_mask(memory, shape):
    mask = memory.place(torch.rand(shape) < 0.6)
    check(inputs(memory), {"mask": mask}, mask=spread(mask))


@pytest.mark.parametrize("shape", SHAPES, ids=str)
def test_bias(memory, shape):
    bias = memory.normal(*shape, dtype=torch.bfloat16)
    check(inputs(memory), {"bias": bias}, bias=spread(bias))


@pytest.mark.parametrize("q_len", [1, 7])
def test_short_queries_of_grouped_heads(memory, q_len):
    mask, bias = memory.place(torch.rand(4, 2, q_len, N) < 0.6), memory.normal(4, q_len, N)
    keep, aligned = spread(mask, q_len), causal(q_len, N)
    keywords = {"mask": mask, "bias": bias, "causal": True}
    check(inputs(memory, q_len), keywords, mask=lambda *at: keep(*at) & aligned(*at), bias=spread(bias, q_len))


def test_views_are_not_copied(memory, monkeypatch):
    mask = memory.place(torch.rand(4, 1, 1, N) < 0.6).expand(4, 4, M, N)
    bias = memory.normal(1 + N * M, dtype=torch.bfloat16)[1:].view(N, M).T
    given = {}
    run = attnc.Kernel.__call__
    monkeypatch.setattr(attnc.Kernel, "__call__", lambda self, **named: given.update(named) or run(self, **named))
    check(inputs(memory), {"mask": mask, "bias": bias}, mask=spread(mask), bias=spread(bias))
    assert (given["mask_tensor"].data_ptr(), given["mask_tensor"].shape) == (mask.data_ptr(), (4, 1, 1, N))
    assert given["bias_tensor"].data_ptr() == bias.data_ptr()


def test_additive_mask_and_bias(memory):
    mask = memory.place(torch.randn(4, 1, M, N).masked_fill(torch.rand(4, 1, M, N) < 0.5, -torch.inf), torch.float16)
    mask[1, :, 5] = -torch.inf
    bias = memory.normal(2, 4, M, N)
    check(inputs(memory), {"mask": mask, "bias": bias}, bias=lambda *at: spread(mask)(*at) + spread(bias)(*at))


@pytest.mark.parametrize(("size", "dtype"), [(128, torch.int32), (48, torch.bool)])
def test_block_mask(memory, size, dtype):
    blocks = memory.place(torch.rand(4, 2, -(-M // size), -(-N // size)) < 0.6, dtype)
    keywords = {"block_mask": blocks, "block_size": size}
    check(inputs(memory), keywords, mask=lambda b, h, i, j: blocks[b, h // 2, i // size, j // size] != 0)


def test_everything_is_combined_in_order(memory):
    bias = memory.normal(M, N)
    keywords = {
        "softcap": 1.5,
        "score": lambda s, b, h, i, j: s * (h + 1),
        "bias": bias,
        "mask": lambda b, h, i, j: (i + j) % 3 != 0,
        "causal": "top_left",
    }
    check(
        inputs(memory),
        keywords,
        score=lambda s, b, h, i, j: softcap(1.5)(s, b, h, i, j) * (h + 1),
        bias=spread(bias),
        mask=lambda b, h, i, j: ((i + j) % 3 != 0) & (j <= i),
    )


@pytest.mark.parametrize("q_len", [3, 200])
def test_sinks(memory, q_len):
    q, k, v = inputs(memory, q_len)
    sinks = memory.place([-torch.inf, -1.0, 3.0, 30.0], torch.bfloat16)
    out, lse = attnc.attention(q, k, v, causal=True, sinks=sinks, return_lse=True)

    def with_one_more_key(dtype):
        """Its value is zero, and its score is the sink."""
        keys, values = (torch.nn.functional.pad(x, (0, 0, 0, 1)) for x in (k, v))
        functions = {
            "bias": lambda b, h, i, j: torch.where(j == N, sinks[h], 0),
            "mask": lambda b, h, i, j: (j == N) | (j <= i + N - q_len),
        }
        return attention(q, keys, values, dtype, **functions)

    assert_error_rule(out, lambda dtype: with_one_more_key(dtype)[0])
    assert_close(lse, with_one_more_key(torch.float64)[1], 1e-3)


def test_packed_sequences(memory):
    q_offsets, k_offsets, used, leftpad = (
        [0, 130, 130, 139, 200],
        [0, 150, 160, 200, 290],
        [140, 10, 40, 70],
        [3, 0, 0, 9],
    )
    q, k, v = (memory.normal(*shape, 64, dtype=torch.bfloat16) for shape in [(203, 4), (290, 2), (290, 2)])
    kept, bias = memory.place(torch.rand(4, 1, 1, 150) < 0.8), memory.normal(4, 130, 150)
    vectors = {"cu_seqlens_q": q_offsets, "cu_seqlens_k": k_offsets, "seqused_k": used, "leftpad_k": leftpad}
    vectors = {name: memory.place(values, torch.int32) for name, values in vectors.items()}
    out, lse = attnc.attention(q, k, v, mask=kept, bias=bias, causal=True, return_lse=True, **vectors)

    assert (out[200:] == 0).all()
    for n in (0, 2, 3):
        rows, keys = slice(*q_offsets[n : n + 2]), slice(k_offsets[n] + leftpad[n], k_offsets[n] + used[n])
        aligned = causal(rows.stop - rows.start, keys.stop - keys.start)
        result, *tensors = (x.transpose(0, 1)[None] for x in (out[rows], q[rows], k[keys], v[keys]))
        assert_attention(
            result,
            lse[None, :, rows],
            *tensors,
            mask=lambda b, h, i, j, n=n, aligned=aligned: kept[n, 0, 0, j] & aligned(b, h, i, j),
            bias=lambda b, h, i, j: bias[h, i, j],
        )


def test_sizes_sharing_and_numbers_compile_nothing(memory):
    def call(batch, heads, length, **numbers):
        mask = memory.place(torch.rand(batch, heads, length, length) < 0.6)
        attnc.attention(*inputs(memory, length, length, batch=2 * batch), mask=mask, **numbers)

    call(1, 1, 20, softcap=30.0)
    before = attnc.compilations()
    call(2, 2, 133, softcap=1, scale=0.5)
    call(3, 4, 1, softcap=2.5, scale=1)
    assert attnc.compilations() == before


def half(*shape):
    return torch.zeros(shape, dtype=torch.float16)


def offsets(*values):
    return torch.tensor(values, dtype=torch.int32)


PACKED = {
    **dict.fromkeys("qkv", half(8, 4, 16)),
    **dict.fromkeys(["cu_seqlens_q", "cu_seqlens_k"], offsets(0, 3, 8)),
}


@pytest.mark.parametrize(
    ("name", "keywords"),
    [
        ("q", {"q": torch.zeros(3, 4, 8, 16).double()}),
        ("q", {"q": half(4, 8, 16)}),
        ("q", {"q": half(3, 4, 8, 0)}),
        ("q", {"q": None}),
        ("k", {"k": half(3, 2, 9, 16).bfloat16()}),
        ("k", {"k": half(3, 3, 9, 16)}),
        ("k", {"k": half(1, 2, 9, 16)}),
        ("k", {"k": half(3, 2, 9, 32)}),
        ("v", {"v": half(3, 2, 8, 16)}),
        ("v", {"v": half(3, 2, 9, 520)}),
        ("mask", {"mask": half(9, 8).bool()}),
        ("mask", {"mask": half(2, 1, 8, 9).bool()}),
        ("mask", {"mask": half(3, 8, 9)}),
        ("mask", {"mask": half(1, 1, 1, 8, 9)}),
        ("mask", {"mask": half(1, 8).expand(7, 8)}),
        ("mask", {"mask": half(8, 9).int()}),
        ("mask", {"mask": half(8, 9).to("meta")}),
        ("mask", {"mask": "causal"}),
        ("bias", {"bias": half(8, 9).bool()}),
        ("bias", {"bias": half(8, 9).double()}),
        ("bias", {"bias": lambda b, h, i, j: j <= i}),
        ("score", {"score": half(8, 9)}),
        ("causal", {"causal": "top"}),
        ("causal", {"causal": half(8, 9)}),
        ("scale", {"scale": half()}),
        ("softcap", {"softcap": -1.0}),
        ("dropout_p", {"dropout_p": 1.5}),
        ("dropout_p", {"dropout_p": None}),
        ("deterministic", {"deterministic": "yes"}),
        ("allow_tf32", {"allow_tf32": "yes"}),
        ("sinks", {"sinks": half(2)}),
        ("block_mask", {"block_mask": half(8, 9).bool()}),
        ("block_mask", {"block_mask": half(1, 1)}),
        ("block_size", {"block_mask": half(1, 1).bool(), "block_size": 0}),
        ("seqused_k", {"seqused_k": offsets(1, 2, 3)}),
        ("cu_seqlens_q", {**PACKED, "cu_seqlens_q": offsets(0, 3, 8).long()}),
        ("cu_seqlens_q", {**PACKED, "cu_seqlens_q": offsets()}),
        ("cu_seqlens_k", {**PACKED, "cu_seqlens_k": None}),
        ("cu_seqlens_k", {**PACKED, "cu_seqlens_k": offsets(0, 8)}),
        ("leftpad_k", {**PACKED, "leftpad_k": offsets(0, 0, 0)}),
    ],
)
def test_error_names_the_argument(name, keywords):
    with pytest.raises(attnc.ArgumentError, match=f"argument '{name}'"):
        attnc.attention(**{"q": half(3, 4, 8, 16), "k": half(3, 2, 9, 16), "v": half(3, 2, 9, 16), **keywords})


def test_unknown_keyword_of_a_kernel():
    with pytest.raises(attnc.ArgumentError, match="no parameter 'scael'"):
        attnc.library.attention(*[half(1, 1, 8, 128)] * 4, scael=1.0)


@pytest.mark.skipif(shutil.which("ptxas") is None, reason="ptxas is not on the PATH")
@pytest.mark.parametrize("tensors", [dict.fromkeys("qkv", half(2, 4, 8, 64)), PACKED], ids=["dense", "packed"])
def test_generated_kernel_assembles(tmp_path, tensors):
    ids = offsets(*range(8))
    attnc.attention(**tensors, mask=lambda b, h, i, j: ids[i] == ids[j], bias=half(8, 8), causal=True, softcap=9.0)
    path = tmp_path / "variant.ptx"
    path.write_text(attnc.last_kernel().ptx())
    subprocess.run(["ptxas", "-arch", "sm_90a", path, "-o", tmp_path / "variant.cubin"], check=True, timeout=120)
