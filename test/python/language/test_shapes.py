"""Making tiles and changing their shapes."""

import torch

from numerics import assert_equal
from sources import kernels


def test_full_and_zeros(memory):
    y = memory.output(70, 50)
    kernels("shapes").filled(y=y, value=2.5)
    assert_equal(y, torch.full((70, 50), 2.5))


def test_arange(memory):
    y = memory.output(48, dtype=torch.int32)
    kernels("shapes").counting(y=y)
    assert_equal(y, torch.arange(5, 53))


def test_tile_as_a_vector_of_indices(memory):
    y = memory.output(70, 50)
    kernels("shapes").distances(y=y)
    assert_equal(y, torch.arange(70)[:, None] - torch.arange(50))


def test_start_and_stop_of_a_tile(memory):
    starts, stops = memory.output(144, dtype=torch.int32), memory.output(144, dtype=torch.int32)
    kernels("shapes").tile_bounds(starts=starts, stops=stops)
    assert_equal(starts, torch.arange(144) // 48 * 48)
    assert_equal(stops, torch.arange(144) // 48 * 48 + 48)


def test_broadcast_along_new_axes(memory):
    a, b, y = memory.normal(70), memory.normal(50), memory.output(70, 50)
    kernels("shapes").outer_product(a=a, b=b, y=y)
    assert_equal(y, a[:, None] * b)


def test_broadcast_of_a_lower_rank(memory):
    x, b, y = memory.normal(70, 50), memory.normal(50), memory.output(70, 50)
    kernels("shapes").add_to_rows(x=x, b=b, y=y)
    assert_equal(y, x + b)


def test_transpose(memory):
    x, y = memory.normal(70, 50), memory.output(50, 70)
    kernels("shapes").transpose(x=x, y=y)
    assert_equal(y, x.T)


def test_shape_and_dtype_of_a_value(memory):
    x = memory.normal(70, 50, dtype=torch.float16)
    y = memory.output_like(x)
    kernels("shapes").add_width(x=x, y=y)
    assert_equal(y, x + 32)


def test_reshape(memory):
    x, y = memory.normal(2, 64, 32), memory.output(2, 128, 16)
    kernels("shapes").refold(x=x, y=y)
    assert_equal(y, x.reshape(2, 128, 16))


def test_join(memory):
    even, odd, y = memory.normal(70, 32), memory.normal(70, 32), memory.output(70, 64)
    kernels("shapes").interleave(even=even, odd=odd, y=y)
    assert_equal(y, torch.stack([even, odd], dim=-1).flatten(1))


def test_split(memory):
    x, even, odd = memory.normal(70, 64), memory.output(70, 32), memory.output(70, 32)
    kernels("shapes").deinterleave(x=x, even=even, odd=odd)
    assert_equal(even, x[:, 0::2])
    assert_equal(odd, x[:, 1::2])
