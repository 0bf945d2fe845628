"""Wrong pages, lengths and arguments."""

import pytest
import torch

import attnc
from calls import BF16
from serving_case import Step, rotary_tables


def spoil(name, index, value):
    return lambda step: step.keywords[name].__setitem__(index, value)


FAULTS = {
    "page past the end": (spoil("block_table", (1, slice(2, None)), 10**6), "names a page"),
    "first page too many": (lambda step: step.table[1, 2:].fill_(len(step.caches[0])), "names a page"),
    "negative page": (spoil("block_table", (1, slice(2, None)), -1), "names a page"),
    "append past capacity": (spoil("cache_seqlens", 1, 78), "past the capacity"),
    "huge length": (spoil("cache_seqlens", 1, 2**31 - 1), "past the capacity"),
    "negative length": (spoil("cache_seqlens", 1, -2), "is negative"),
    "row past the end": (spoil("cache_batch_idx", 1, 5), "names no row"),
    "negative row": (spoil("cache_batch_idx", 1, -1), "names no row"),
}


@pytest.mark.parametrize("new", [3, 30])
@pytest.mark.parametrize("page", [16, None])
def test_a_fault_stays_within_its_request(memory, page, new):
    for name, (damage, message) in FAULTS.items():
        if page is None and "page" in name:
            continue
        step = Step(memory, [50, 40, 20], [1, new, 30], page=page, capacity=80, rows=[0, 1, 2])
        own = step.table[1].long().clone()
        before = [cache.clone() for cache in step.caches]
        damage(step)
        out, lse = step.run()
        with pytest.raises(attnc.ArgumentError, match=f"^request 1: [^\n]*{message}[^\n]*$"):
            step.run(check=True)
        step.assert_results(out, lse, step.q, requests=(0, 2), causal=True)
        for cache, earlier in zip(step.caches, before, strict=True):
            changed = (cache.view(torch.int16) != earlier.view(torch.int16)).flatten(2).any(2)
            changed[own] = changed[step.places(0, 50, 51)] = changed[step.places(2, 20, 50)] = False
            assert not changed.any(), name


@pytest.mark.parametrize("cu_seqlens", [[0, 5, 3, 8], [-4, 2, 3, 8], [0, 2, 3, 2**31 - 1]], ids=str)
def test_wrong_offsets(memory, cu_seqlens):
    step = Step(memory, [50, 40, 20], [2, 1, 5], page=16, capacity=80, rows=[0, 1, 2])
    with pytest.raises(attnc.ArgumentError, match=r"request \d: its offsets"):
        step.run(cu_seqlens_q=memory.place(cu_seqlens, torch.int32), check=True)


def test_a_repeated_call_is_checked_too(memory):
    step = Step(memory, [50, 40], [1, 1], page=16)
    for _ in range(3):
        step.run(check=True)
    step.table[0, 0] = -1
    with pytest.raises(attnc.ArgumentError, match="request 0"):
        step.run(check=True)


def test_broken_promises(cpu):
    step = Step(cpu, [50, 40], [2, 20], page=16)
    with pytest.raises(attnc.ArgumentError, match=r"^request 1: .*max_seqlen_q"):
        step.run(max_seqlen_q=2, check=True)
    with pytest.raises(attnc.ArgumentError, match=r"^request 1: .*rotary_cos"):
        step.run(**rotary_tables(cpu, 59, 64), check=True)


def test_entries_that_are_not_used_may_be_anything(memory):
    step = Step(memory, [50, 10, 20], [1, 0, 30], page=16, capacity=80, rows=[0, 1, 2])
    step.table[:, 4:] = -1
    step.table[1] = 2**31 - 1
    step.check(check=True)


def test_empty_batch(memory):
    Step(memory, [5, 0], [0, 0], page=16).check(check=True)


VECTOR = torch.zeros(2, dtype=torch.int32)


@pytest.mark.parametrize(
    ("name", "keywords"),
    [
        ("layout", {"layout": "DNH"}),
        ("cache_format", {"cache_format": "int3"}),
        ("k_cache", {"cache_format": "int8"}),
        ("cache_seqlens", {"cache_seqlens": VECTOR.long()}),
        ("cache_seqlens", {"cache_seqlens": VECTOR[:1]}),
        ("cache_seqlens", {"cache_seqlens": None}),
        ("cache_seqlens", {"cache_seqlens": -1}),
        ("block_table", {"block_table": VECTOR}),
        ("k_zero_points", {"k_zero_points": VECTOR}),
        ("rotary_sin", {"rotary_cos": torch.zeros(9, 8, dtype=BF16)}),
        ("rotary_cos", {"rotary_cos": torch.zeros(9, 33), "rotary_sin": torch.zeros(9, 33)}),
        ("positions", {"positions": VECTOR}),
        ("tree_mask", {"tree_mask": torch.ones(2, 3, 4, dtype=torch.bool)}),
        ("out_scale", {"out_format": "int8"}),
        ("out_scale", {"out_scale": 1.0}),
        ("split_size", {"split_size": 1.5}),
        ("window_size", {"window_size": 3}),
    ],
)
def test_error_names_the_argument(cpu, name, keywords):
    with pytest.raises(attnc.ArgumentError, match=f"argument '{name}'"):
        Step(cpu, [5, 6], [1, 1], page=16).run(**keywords)
