"""Batches over a KV cache that is not quantised."""

import pytest
import torch

import attnc
from calls import BF16
from numerics import assert_equal
from serving_case import Step, rotary_tables

# Prefill, chunked prefill, decode, speculation, an idle slot, and a first token.
CACHED, NEW = [0, 150, 700, 61, 30, 0], [140, 17, 1, 5, 0, 1]


@pytest.mark.parametrize(
    ("page", "layout"),
    [
        (None, "NHD"),
        (None, "HND"),
        (1, "NHD"),
        (3, "HND"),
        (8, "NHD"),
        (16, "NHD"),
        (48, "HND"),
        (64, "HND"),
        (256, "NHD"),
    ],
)
def test_mixed_batch(memory, page, layout):
    Step(memory, CACHED, NEW, page=page, layout=layout, spare=2).check(check=True)


@pytest.mark.parametrize("heads", [(3, 3), (7, 1), (12, 1), (40, 2)], ids=str)
def test_grouped_heads_at_any_ratio(memory, heads):
    Step(memory, [300, 5, 130, 9], [1, 16, 3, 20], page=16, heads=heads).check()


@pytest.mark.parametrize(
    ("dims", "dtype"),
    [
        ((128, 128), torch.float16),
        ((256, 256), BF16),
        ((192, 128), BF16),
        ((20, 36), BF16),
        ((64, 64), torch.float32),
        ((512, 512), BF16),
    ],
    ids=str,
)
def test_dims_and_types(memory, dims, dtype):
    Step(memory, [300, 5, 40], [1, 4, 70], page=16, heads=(2, 1), dims=dims, dtype=dtype).check()


@pytest.mark.parametrize("page", [None, 16])
def test_rows_and_left_padding(memory, page):
    Step(memory, [200, 45, 90, 7], [1, 40, 3, 1], page=page, rows=[4, 0, 2, 1], leftpad=[33, 5, 90, 0]).check(
        check=True
    )


def test_rows_that_tma_cannot_describe(memory):
    step = Step(memory, [200, 45], [1, 140], page=16)
    step.caches = [memory.output(*cache.shape[:3], 65, dtype=BF16)[..., 1:].copy_(cache) for cache in step.caches]
    step.check()


def test_more_requests_than_one_tile_of_them(memory):
    Step(memory, torch.randint(200, (150,)).tolist(), [1, 0, 2] * 50, page=16, heads=(2, 1)).check(max_seqlen_q=2)


@pytest.mark.parametrize("page", [8, 16, 48])
def test_one_split_over_many_pages(memory, page):
    Step(memory, [3300, 1700], [1, 17], page=page, heads=(2, 1)).check(split_size=4096)


def test_one_long_request_among_short_ones(gpu):
    Step(gpu, [40000] + [100] * 20, [1] * 21, page=16, heads=(8, 2), dims=(128, 128)).check(max_seqlen_q=1)


@pytest.mark.parametrize(
    ("interleaved", "dim", "dtype"), [(True, 64, BF16), (False, 64, torch.float32), (True, 24, BF16), (False, 32, BF16)]
)
def test_rotary(memory, interleaved, dim, dtype):
    step = Step(memory, [0, 200, 61], [30, 1, 5], page=16, heads=(10, 2))
    step.check(**rotary_tables(memory, 201, dim, dtype), rotary_interleaved=interleaved, check=True)


def test_tree_of_speculative_tokens(memory):
    parents = [[0, 0, 0, 1, 1, 2], [0, 0, 1, 2, 2, 0], [0] * 6]
    tree = torch.eye(6, dtype=torch.bool).repeat(3, 1, 1)
    for b, row in enumerate(parents):
        for token, parent in enumerate(row):
            tree[b, token] |= tree[b, parent].clone()
    tree, cached = memory.place(tree), memory.place([200, 33, 10])
    # A request that is longer than the tree is causal.
    step = Step(memory, cached.tolist(), [6, 4, 20], page=16)
    depths = torch.cat([tree[0].sum(1) + 199, tree[1, :4].sum(1) + 32, step.positions[10:]]).int()

    def ancestors(b, h, i, j):
        return (j < cached[b]) | (b == 2) | tree[b, i.clamp(max=5), (j - cached[b]).clamp(0, 5)]

    step.check({"mask": ancestors}, tree_mask=tree, **rotary_tables(memory, 256, 64), positions=depths)


def test_window(memory):
    cached = memory.place(CACHED)
    Step(memory, CACHED, NEW, page=16).check({"mask": lambda b, h, i, j: j >= cached[b] + i - 50}, window_size=(50, -1))


def test_mask_bias_and_score_functions(memory):
    slopes, segments = memory.place([0.1, 0.02, 0.01, 0.003]), memory.integers(0, 2, 6, 710)
    Step(memory, CACHED, NEW, page=16).check(
        causal=False,
        mask=lambda b, h, i, j: (segments[b, j] == h % 2) | (j == i),
        bias=lambda b, h, i, j: -slopes[h] * (j - i).abs(),
        score=lambda s, b, h, i, j: torch.where(b % 2 == 0, s, s * 0.5),
    )


def test_softcap_and_sinks(memory):
    Step(memory, CACHED, NEW, page=16).check(softcap=2.0, sinks=memory.normal(4), scale=0.2)


def test_nothing_to_append(memory):
    Step(memory, [300, 2, 0, 50], [1, 5, 1, 40], page=16, appends=False).check()


@pytest.mark.parametrize(("page", "lengths"), [(None, [32, 64, 96, 48]), (4, [13])])
def test_nan_in_unused_slots_is_as_good_as_zero(memory, page, lengths):
    step = Step(memory, lengths, [1] * len(lengths), page=page, capacity=128, appends=False)
    out, lse = step.check()
    for cache in step.caches:
        cache.nan_to_num_(0.0)
    for first, second in zip((out, lse), step.run(), strict=True):
        assert_equal(first, second)


def test_fixed_splits_make_a_request_independent_of_its_batch(memory):
    step = Step(memory, [900, 40, 1500, 300], [1, 3, 1, 20], page=16, appends=False)
    out, lse = step.check(split_size=256)
    for b, tokens in enumerate(step.tokens):
        own = {"cache_seqlens": step.keywords["cache_seqlens"][b : b + 1], "block_table": step.table[b : b + 1]}
        own["cu_seqlens_q"] = memory.place([0, step.new[b]], torch.int32)
        alone = step.run(qkv=(step.q[tokens], None, None), split_size=256, **own)
        assert_equal(alone[0], out[tokens])
        assert_equal(alone[1], lse[:, tokens])


def test_one_graph_serves_changing_lengths_over_a_stale_workspace(gpu):
    step = Step(gpu, [600] * 3, [1] * 3, page=16, appends=False)
    step.run()
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        # The call's workspace then takes this block of the graph's memory, which each replay fills anew.
        torch.full((2**20,), 0xFF, dtype=torch.uint8, device="cuda")
        out, lse = step.run()
    for step.cached in ([1, 17, 500], [600, 0, 3], [1, 17, 500]):
        step.keywords["cache_seqlens"].copy_(torch.tensor(step.cached))
        graph.replay()
        assert_equal(out, step.check()[0])
        step.assert_results(out, lse, step.q, causal=True)


def test_one_graph_serves_changing_batches(gpu):
    step = Step(gpu, [100, 200, 300], [20, 20, 20], page=16, capacity=500)
    step.run()
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        out, lse = step.run()
    for step.new in ([1, 1, 1], [0, 57, 3], [40, 1, 0]):
        step.keywords["cache_seqlens"].copy_(torch.tensor(step.cached))
        step.keywords["cu_seqlens_q"].copy_(torch.tensor([0, *step.new]).cumsum(0))
        before = [cache.clone() for cache in step.caches]
        graph.replay()
        step.assert_step(before, out, lse)
        step.cached = [length + count for length, count in zip(step.cached, step.new, strict=True)]


def test_no_gradient_is_an_error_and_not_a_zero(cpu):
    step = Step(cpu, [5], [1])
    out, _ = step.run(qkv=(step.q.clone().requires_grad_(), step.k, step.v))
    with pytest.raises(attnc.GradientError, match="no backward pass"):
        out.sum().backward()


@pytest.mark.parametrize("backend", ["eager", "aot_eager", "inductor"])
def test_compiled(cpu, backend):
    torch.compiler.reset()
    compiled = torch.compile(attnc.append_attention, fullgraph=True, backend=backend)
    step = Step(cpu, [40, 9], [1, 20], page=16, layout="HND")
    before = [cache.clone() for cache in step.caches]
    step.assert_step(before, *step.run(compiled))
