"""Packed sequences. test_edge_cases.py has empty sequences, spare tokens and unused cache slots."""

import functools

import pytest
import torch

import attnc
from calls import BF16, Packed, offsets

Q_LENS, KV_LENS = [130, 1, 0, 47, 128], [130, 200, 5, 20, 257]


def uneven(memory, **keywords):
    return Packed(memory, offsets(Q_LENS), offsets(KV_LENS), **keywords)


@pytest.mark.parametrize("causal", [False, True, "top_left"])
@pytest.mark.parametrize(
    ("q_lens", "kv_lens"),
    [(Q_LENS, KV_LENS), ([128, 256], [256, 128]), ([127, 129, 127], [129, 127, 1]), ([3, 0, 1] * 12, [2, 1, 7] * 12)],
    ids=["uneven", "whole_tiles", "nearly_whole_tiles", "many_in_one_tile"],
)
def test_lengths(memory, causal, q_lens, kv_lens):
    Packed(memory, offsets(q_lens), offsets(kv_lens)).check(causal=causal)


def test_many_long_sequences(gpu):
    q_lens, kv_lens = torch.randint(0, 1500, (2, 40)).tolist()
    Packed(gpu, offsets(q_lens), offsets(kv_lens), heads=8).check(causal=True)


@pytest.mark.parametrize(("heads", "kv_heads"), [(12, 2), (5, 1)])
def test_grouped_heads(memory, heads, kv_heads):
    uneven(memory, heads=heads, kv_heads=kv_heads).check(causal=True)


def test_values_of_another_size(memory):
    uneven(memory, dims=(72, 40)).check(causal=True)


def test_slices_of_one_projection(memory):
    case = Packed(memory, offsets(Q_LENS), offsets(Q_LENS))
    case.q, case.k, case.v = memory.normal(sum(Q_LENS), 3, 2, 64, dtype=BF16).unbind(1)
    case.check(causal=True)


def test_nan_in_one_sequence_stays_there(memory):
    case = Packed(memory, offsets([70, 0, 70]), offsets([70, 50, 70]))
    case.k[70:120] = case.v[70:120] = torch.nan
    case.check(causal=True)


@pytest.mark.parametrize(
    ("used", "leftpad"),
    [([129, 200, 0, 1, 128], [0] * 5), (KV_LENS, [1, 129, 0, 19, 128]), ([100, 150, 5, 7, 257], [30, 150, 2, 9, 3])],
    ids=["used", "leftpad", "both"],
)
def test_used_keys_and_left_padding(memory, used, leftpad):
    uneven(memory, used=used, leftpad=leftpad).check(causal=True)


@pytest.mark.parametrize("keywords", [{"used": [129, 200, 0, 1, 128]}, {"leftpad": [1, 129, 0, 20, 128]}])
@pytest.mark.parametrize("causal", [False, "top_left"])
def test_used_keys_or_left_padding_alone(cpu, keywords, causal):
    uneven(cpu, **keywords).check(causal=causal)


def test_positions_count_from_the_first_used_key(memory):
    slopes = memory.place([2.0**-3, 2.0**-6])
    case = uneven(memory, used=[100, 150, 5, 17, 257], leftpad=[30, 3, 2, 9, 3])
    case.check(mask=lambda b, h, i, j: (j < 2 + b) | ((i - j).abs() <= 40), bias=lambda b, h, i, j: slopes[h] * (j - i))


def test_mask_from_vectors_of_each_sequence(memory):
    ids = memory.place((torch.rand(5, 257) < 0.03).cumsum(1), torch.int32)
    uneven(memory).check(mask=lambda b, h, i, j: ids[b, i] == ids[b, j], causal=True)


def test_mask_and_bias_from_padded_tensors(memory):
    kept, terms = memory.place(torch.rand(5, 130, 257) < 0.5), memory.normal(5, 2, 130, 257, dtype=BF16)
    kept[4, :, :128] = False
    for b, (q_len, kv_len) in enumerate(zip(Q_LENS, KV_LENS, strict=True)):
        terms[b, :, q_len:] = terms[b, :, :, kv_len:] = torch.nan
    uneven(memory).check(mask=lambda b, h, i, j: kept[b, i, j], bias=lambda b, h, i, j: terms[b, h, i, j])


def test_softcap_and_sinks(memory):
    uneven(memory).check(softcap=2.0, sinks=memory.normal(2), causal=True)


# Offsets live on the GPU, where no call can check them. Whatever they hold, the kernel stays inside its tensors.

LOWEST, HIGHEST = -(2**31), 2**31 - 1
GOOD = [0, 100, 200, 300]
BAD_OFFSETS = [
    [0, 100, 200, 301],
    [0, 100, 5000, HIGHEST],
    [-7, 100, 200, 300],
    [LOWEST, HIGHEST, LOWEST, HIGHEST],
    [0, 250, 50, 300],
    [300, 200, 100, 0],
    [300, 0, 300, 0],
    [400, 500, 600, 700],
    [-400, -300, -200, -100],
]
BAD_COUNTS = [[-1, LOWEST, -200], [101, 5000, HIGHEST]]


@functools.cache
def library_kernel():
    source = "from attnc.library import attention_varlen, causal\nf = attention_varlen(head_dim=64, mask=causal)\n"
    return attnc.compile(source).f


def run_between_margins(memory, **layout):
    """Each tensor of 300 tokens lies between two stretches of NaN, which a stray read or write would touch."""
    layout = {"cu_seqlens_q": GOOD, "cu_seqlens_k": GOOD, "seqused_k": [100] * 3, "leftpad_k": [0] * 3, **layout}
    inside = slice(512, 812)
    q, k, v, out = (memory.output(1324, 2, 64, dtype=BF16) for _ in range(4))
    lse = memory.output(2, 1324)
    for tensor in (q, k, v):
        tensor[inside].normal_()
    out[inside], lse[:, inside] = 0, 0
    tensors = {name: memory.place(values, torch.int32) for name, values in layout.items()}
    library_kernel()(q=q[inside], k=k[inside], v=v[inside], out=out[inside], lse=lse[:, inside], **tensors)
    assert out[inside].isfinite().all()
    assert not lse[:, inside].isnan().any()
    for margin in (slice(inside.start), slice(inside.stop, None)):
        assert out[margin].isnan().all()
        assert lse[:, margin].isnan().all()


@pytest.mark.parametrize("bad", BAD_OFFSETS, ids=str)
@pytest.mark.parametrize("sides", ["q", "k", "qk"])
def test_bad_offsets(memory, bad, sides):
    run_between_margins(memory, **{f"cu_seqlens_{side}": bad for side in sides})


@pytest.mark.parametrize("bad", BAD_COUNTS, ids=str)
@pytest.mark.parametrize("name", ["seqused_k", "leftpad_k"])
def test_bad_counts(memory, bad, name):
    run_between_margins(memory, **{name: bad})


def test_offsets_past_the_end_are_clipped(memory):
    case = Packed(memory, GOOD, GOOD)
    case.layout["cu_seqlens_q"][-1] = case.layout["cu_seqlens_k"][-1] = HIGHEST
    case.check(causal=True)


def test_used_keys_stop_at_the_next_sequence(memory):
    case = Packed(memory, GOOD, GOOD, used=[100] * 3, leftpad=[0] * 3)
    case.layout["seqused_k"].fill_(HIGHEST)
    case.check(causal=True)
