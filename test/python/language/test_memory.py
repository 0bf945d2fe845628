"""Loads, stores, gathers and views."""

import itertools

import pytest
import torch

from numerics import assert_equal
from sources import kernels

OFFSETS = [0, 70, 70, 71, 200]
RANGES = pytest.mark.parametrize(("start", "stop"), [(0, 200), (5, 131), (77, 78), (60, 60), (90, 10)])


def indices_into(memory, length):
    """In range and out of it, with one that would be in range if it were cut to 32 bits."""
    indices = memory.integers(-5, length + 5, 200, dtype=torch.int64)
    indices[:3] = torch.tensor([-1, length, 2**32 + 1])
    return indices


def gathered(table, indices):
    inside = (indices >= 0) & (indices < len(table))
    return torch.cat([table, torch.zeros_like(table[:1])])[torch.where(inside, indices, len(table))]


@pytest.mark.parametrize("shape", [(1, 1), (64, 32), (70, 50), (1000, 333)], ids=str)
def test_copy(memory, shape):
    x, y = memory.normal(*shape), memory.output(*shape)
    kernels("memory").copy(x=x, y=y)
    assert_equal(y, x)


def test_loads_past_the_end_give_zero(memory):
    x, y = memory.normal(70, 50), memory.output(150, 100)
    kernels("memory").resize(x=x, y=y)
    assert_equal(y, torch.nn.functional.pad(x, (0, 50, 0, 80)))


def test_update_in_place(memory):
    x = memory.normal(70, 50)
    expected = x + 1
    kernels("memory").increment(x=x)
    assert_equal(x, expected)


@RANGES
def test_stores_end_where_the_tiles_do(memory, start, stop):
    x, y, expected = memory.normal(200), memory.output(200), memory.output(200)
    kernels("memory").copy_between(x=x, y=y, start=start, stop=stop)
    expected[start:stop] = x[start:stop]
    assert_equal(y, expected)


@RANGES
def test_loads_end_where_the_tiles_do(memory, start, stop):
    x, y = memory.integers(1, 99, 200, 32, dtype=torch.float32), memory.output(32)
    kernels("memory").sum_between(x=x, y=y, start=start, stop=stop)
    assert_equal(y, x[start:stop].sum(0))


@pytest.mark.parametrize(("name", "above"), [("load_lower", -7.0), ("store_lower", torch.nan)])
def test_mask(memory, name, above):
    x, y = memory.normal(70, 50), memory.output(70, 50)
    getattr(kernels("memory"), name)(x=x, y=y)
    assert_equal(y, torch.where(torch.ones_like(x).tril() == 1, x, above))


@pytest.mark.parametrize("name", ["gather", "gather_scalars"])
def test_gather(memory, name):
    table, indices, y = memory.normal(37), indices_into(memory, 37), memory.output(200)
    getattr(kernels("memory"), name)(table=table, indices=indices, y=y)
    assert_equal(y, gathered(table, indices))


def test_gather_on_two_axes(memory):
    table, indices, y = memory.normal(37, 32), indices_into(memory, 37), memory.output(200, 32)
    kernels("memory").gather_rows(table=table, indices=indices, y=y)
    assert_equal(y, gathered(table, indices))


def test_scatter_drops_what_is_out_of_range(memory):
    x, y, expected = memory.normal(200), memory.output(300), memory.output(300)
    indices = memory.place(torch.randperm(300)[:200])
    indices[:3] = torch.tensor([-1, 300, 2**32 + 1])
    kernels("memory").scatter(x=x, indices=indices, y=y)
    expected[indices[3:]] = x[3:]
    assert_equal(y, expected)


def test_loads_past_the_end_of_a_view_give_zero(memory):
    x, y = memory.integers(1, 99, 210, 2, 32, dtype=torch.float32), memory.output(4, 2, 32)
    x[OFFSETS[-1] :] = torch.nan
    kernels("memory").sum_sequences(x=x, offsets=memory.place(OFFSETS, torch.int32), y=y)
    assert_equal(y, torch.stack([x[start:stop].sum(0) for start, stop in itertools.pairwise(OFFSETS)]))


def test_stores_past_the_end_of_a_view_do_nothing(memory):
    y, expected = memory.output(210, 2, 32), torch.full((210, 2, 32), torch.nan)
    kernels("memory").number_sequences(offsets=memory.place(OFFSETS, torch.int32), y=y)
    for start, stop in itertools.pairwise(OFFSETS):
        expected[start:stop] = torch.arange(stop - start)[:, None, None]
    assert_equal(y, expected)


def test_optional_tensor_that_is_absent(memory):
    x, y = memory.normal(200), memory.output(200)
    kernels("memory").add_optional(x=x, y=y)
    assert_equal(y, x)


def test_optional_tensor_that_is_present(memory):
    x, extra, y = memory.normal(200), memory.normal(200), memory.output(200)
    kernels("memory").add_optional(x=x, y=y, extra=extra)
    assert_equal(y, x + extra)
