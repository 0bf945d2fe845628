"""Head sizes and head ratios, through `attnc.attention`."""

import pytest
import torch

from calls import BF16, attend, check_dense, dense_inputs
from numerics import assert_equal

# Rows of 32, 64 and 128 bytes fill one swizzle width each. The other sizes take several, or need padding.
DIMS = [8, 16, 24, 40, 80, 96, 136, 192, 248]


@pytest.mark.parametrize("dim", DIMS)
def test_head_size(memory, dim):
    check_dense(*dense_inputs(memory, 150, 270, dim=dim), causal=True)


@pytest.mark.parametrize("dim", [dim for dim in range(8, 257, 8) if dim not in DIMS])
def test_every_other_head_size(cpu, dim):
    check_dense(*dense_inputs(cpu, 20, 30, heads=1, dim=dim), causal=True)


@pytest.mark.parametrize(("dim", "value_dim"), [(192, 128), (64, 256), (256, 8), (24, 72)])
def test_values_of_another_size(memory, dim, value_dim):
    check_dense(*dense_inputs(memory, 150, 270, heads=4, kv_heads=2, dim=dim, value_dim=value_dim), causal=True)
    check_dense(*dense_inputs(memory, 3, 140, heads=4, kv_heads=2, dim=dim, value_dim=value_dim), causal=True)


def test_padding_does_not_read_the_next_head(memory):
    """In BSHD memory the channels past a head's 40 are those of the next head."""
    q, k, v = memory.normal(3, 1, 150, 2 * 40, dtype=BF16).unflatten(-1, (2, 40)).transpose(2, 3)
    for tensor in (q, k, v):
        tensor[:, 1] = torch.nan
    check_dense(q[:, :1], k[:, :1], v[:, :1], causal=True)


RATIOS = pytest.mark.parametrize(("heads", "kv_heads"), [(12, 2), (10, 2), (7, 1), (16, 1), (6, 3)])


@RATIOS
@pytest.mark.parametrize("q_len", [1, 19, 128, 131])
def test_head_ratio(memory, heads, kv_heads, q_len):
    check_dense(*dense_inputs(memory, q_len, 140, heads=heads, kv_heads=kv_heads), causal=True)


@RATIOS
def test_head_ratio_with_long_queries(gpu, heads, kv_heads):
    check_dense(*dense_inputs(gpu, 1100, 1300, batch=2, heads=heads, kv_heads=kv_heads), causal=True)


@pytest.mark.parametrize(("heads", "q_len"), [(128, 1), (129, 1), (200, 3)])
def test_group_of_a_whole_tile_or_more(memory, heads, q_len):
    check_dense(*dense_inputs(memory, q_len, 140, heads=heads, kv_heads=1), causal=True)


@RATIOS
def test_each_head_reads_the_values_of_its_group(memory, heads, kv_heads):
    q, k, v = dense_inputs(memory, 5, 5, batch=2, heads=heads, kv_heads=kv_heads)
    v.copy_(2.0 ** torch.arange(kv_heads).view(-1, 1, 1))
    out, _ = attend(q, k, v, causal=True)
    assert_equal(out, (2.0 ** (torch.arange(heads) // (heads // kv_heads))).view(-1, 1, 1).expand(out.shape))


def test_short_queries_in_bshd_memory(memory):
    q = memory.normal(3, 10, 7, 64, dtype=BF16, bshd=True)
    k, v = (memory.normal(3, 2, 150, 64, dtype=BF16, bshd=True) for _ in range(2))
    check_dense(q, k, v, causal=True)


def test_more_queries_than_keys_in_a_group(memory):
    check_dense(*dense_inputs(memory, 40, 9, heads=10, kv_heads=2), causal=True)


# With 5 heads to a group, 1 and 30 queries are packed into shared tiles, and 256 are not.
@pytest.fixture(params=[1, 30, 256])
def grouped(memory, request):
    return dense_inputs(memory, request.param, 270, batch=2, heads=10, kv_heads=2, dim=32)


def test_mask_that_depends_on_the_head(grouped):
    check_dense(*grouped, mask=lambda b, h, i, j: (j >= 25 * h + b) & (j <= i + 30 * h))


def test_mask_data_for_each_head(memory, grouped):
    starts = memory.integers(0, 300, 2, 10)
    check_dense(*grouped, mask=lambda b, h, i, j: j >= starts[b, h], causal=True)


def test_score_bias_and_sinks_that_depend_on_the_head(memory, grouped):
    gains, slopes = memory.normal(10), memory.place(2.0 ** -torch.arange(2, 12))
    check_dense(
        *grouped,
        score=lambda s, b, h, i, j: s * gains[h].to(s.dtype),
        bias=lambda b, h, i, j: -slopes[h] * (j - i).abs(),
        sinks=memory.normal(10),
        causal="top_left",
    )


def test_dense_mask_and_bias_for_each_head(memory, grouped):
    q_len = grouped[0].shape[2]
    kept = (torch.rand(2, 10, q_len, 270) < 0.5) & (torch.arange(270) < 30 * torch.arange(10).view(-1, 1, 1))
    check_dense(*grouped, mask=memory.place(kept), bias=memory.normal(1, 10, q_len, 270, dtype=BF16))
