"""Reductions and scans. Inputs are small integers, so every order of addition gives the same sum."""

import pytest
import torch

from numerics import assert_equal
from sources import kernels

AXES = pytest.mark.parametrize("axis", [0, 1])
MEANINGS = {"largest": torch.amax, "smallest": torch.amin, "total": torch.sum}


def tiles(memory, dtype=torch.float32):
    """One tile of mixed signs, one negative and one positive, which a stray zero would spoil."""
    return memory.place(torch.randint(-999, 999, (3, 64, 48)) + torch.tensor([0, -1000, 1000])[:, None, None], dtype)


def check_reduction(memory, name, axis, dtype):
    x = tiles(memory, dtype)
    y = memory.output(3, x.shape[2 - axis], dtype=dtype)
    kernels("reductions").reduce(x=x, y=y, f=name, AXIS=axis, L=y.shape[1], T=dtype)
    assert_equal(y, MEANINGS[name](x, dim=1 + axis))


@AXES
@pytest.mark.parametrize("name", MEANINGS)
def test_reduction(memory, name, axis):
    check_reduction(memory, name, axis, torch.float32)


@pytest.mark.parametrize(("name", "axis"), [("largest", 1), ("smallest", 0), ("total", 1)])
def test_reduction_of_integers(memory, name, axis):
    check_reduction(memory, name, axis, torch.int32)


@AXES
def test_keep_dims(memory, axis):
    x, y = tiles(memory), memory.output(3, 64, 48)
    kernels("reductions").centre(x=x, y=y, AXIS=axis)
    assert_equal(y, x - x.amax(1 + axis, keepdim=True))


def test_reduction_to_a_scalar(memory):
    x, y = tiles(memory), memory.output(3)
    kernels("reductions").to_scalar(x=x, y=y)
    assert_equal(y, x.sum(2).amax(1))


@AXES
def test_cumsum(memory, axis):
    x, y = tiles(memory), memory.output(3, 64, 48)
    kernels("reductions").running_total(x=x, y=y, AXIS=axis)
    assert_equal(y, x.cumsum(1 + axis))


def test_sum_carried_through_a_loop(memory):
    x, y = memory.integers(-99, 99, 70, 500, dtype=torch.float32), memory.output(70)
    kernels("reductions").row_totals(x=x, y=y)
    assert_equal(y, x.sum(1))


def test_rows_that_pad_a_short_tile_are_not_reduced(memory):
    x, y = memory.integers(-999, -1, 16, 48, dtype=torch.float32), memory.output(48)
    kernels("reductions").column_peaks(x=x, y=y)
    assert_equal(y, x.amax(0))
