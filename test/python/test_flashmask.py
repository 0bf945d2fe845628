"""attnc.flashmask_attention."""

import pytest
import torch

import attnc
from numerics import assert_attention, assert_equal


def inputs(memory, q_len=200, kv_len=200):
    shapes = [(q_len, 4), (kv_len, 2), (kv_len, 2)]
    return [memory.normal(2, *shape, 64, dtype=torch.bfloat16) for shape in shapes]


def check(tensors, kept, *indices, **keywords):
    """`kept` broadcasts to the scores."""
    out, lse = attnc.flashmask_attention(*tensors, *indices, **keywords, return_softmax_lse=True)
    assert out.is_contiguous()
    out, *tensors = (x.transpose(1, 2) for x in (out, *tensors))
    assert_attention(out, lse, *tensors, scale=keywords.get("softmax_scale"), mask=lambda *_: kept.to(out.device))


def expand(indices, causal, q_len):
    """The dense mask, filled in key by key."""
    batch, heads, kv_len, count = indices.shape
    kept = torch.ones(batch * heads, q_len, kv_len, dtype=torch.bool)
    for matrix, keys in zip(kept, indices.flatten(0, 1).tolist(), strict=True):
        for column, r in zip(matrix.T, keys, strict=True):
            if count == 1:
                column[r[0] :] = False
            elif count == 2 and not causal:
                column[r[0] :] = column[: r[1]] = False
            else:
                column[r[0] : r[1]] = column[r[-2] : r[-1]] = False
    kept = kept.tril(kv_len - q_len) if causal else kept
    return kept.unflatten(0, (batch, heads)).repeat_interleave(4 // heads, dim=1)


@pytest.mark.parametrize(("heads", "q_len", "kv_len"), [(1, 200, 200), (2, 140, 270), (4, 270, 140), (4, 5, 140)])
@pytest.mark.parametrize(("causal", "count"), [(True, 1), (True, 2), (False, 2), (False, 4)])
def test_forms(memory, causal, count, heads, q_len, kv_len):
    indices = memory.integers(0, q_len + 1, 2, heads, kv_len, count)
    check(inputs(memory, q_len, kv_len), expand(indices, causal, q_len), indices, causal=causal)


def test_documents_with_a_block_mask(memory):
    lengths = torch.tensor([30, 140, 1, 129])
    ends = memory.place(lengths.cumsum(0).repeat_interleave(lengths).expand(2, 1, 300)[..., None], torch.int32)
    blocks = memory.place(torch.rand(2, 1, 3, 3) < 0.7, torch.int32)
    kept = (
        expand(ends, True, 300)
        & blocks.cpu().bool().repeat_interleave(128, 2).repeat_interleave(128, 3)[..., :300, :300]
    )
    check(inputs(memory, 300, 300), kept, ends, causal=True, block_mask=blocks, softmax_scale=0.2)


@pytest.mark.parametrize(
    ("window", "causal", "left", "right"), [(20, False, 20, 20), ((33, 0), False, 33, 0), ((9, 5), True, 9, 0)]
)
def test_window(memory, window, causal, left, right):
    kept = torch.ones(200, 200, dtype=torch.bool).tril(right).triu(-left)
    check(inputs(memory), kept, window_size=window, causal=causal)


def test_sinks_and_unused_dropout(cpu):
    tensors, sinks = inputs(cpu, 20, 20), cpu.normal(4)
    out = attnc.flashmask_attention(*tensors, learnable_sink=sinks, dropout=0.5, training=False)
    assert_equal(out.transpose(1, 2), attnc.attention(*(x.transpose(1, 2) for x in tensors), sinks=sinks))


def ranges(*shape):
    return torch.zeros(shape, dtype=torch.int32)


@pytest.mark.parametrize(
    ("name", "keywords"),
    [
        ("startend_row_indices", {"startend_row_indices": ranges(2, 1, 8, 1)}),
        ("startend_row_indices", {"startend_row_indices": ranges(2, 1, 8, 4), "causal": True}),
        ("startend_row_indices", {"startend_row_indices": ranges(1, 1, 8, 2)}),
        ("startend_row_indices", {"startend_row_indices": ranges(2, 3, 8, 2)}),
        ("startend_row_indices", {"startend_row_indices": ranges(2, 1, 7, 2)}),
        ("startend_row_indices", {"startend_row_indices": ranges(2, 8, 2)}),
        ("startend_row_indices", {"startend_row_indices": ranges(2, 1, 8, 2).long()}),
        ("window_size", {"startend_row_indices": ranges(2, 1, 8, 2), "window_size": 3}),
        ("window_size", {"window_size": (-1, 0)}),
        ("window_size", {"window_size": (1, 2, 3)}),
        ("block_mask", {"block_mask": ranges(2, 1, 2, 2)}),
        ("learnable_sink", {"learnable_sink": torch.zeros(3)}),
        ("dropout", {"dropout": 1.1}),
        ("fixed_seed_offset", {"fixed_seed_offset": ranges(2)}),
        ("rng_name", {"rng_name": "local"}),
    ],
)
def test_error_names_the_argument(cpu, name, keywords):
    with pytest.raises(attnc.ArgumentError, match=f"argument '{name}'"):
        attnc.flashmask_attention(*inputs(cpu, 8, 8), **keywords)
