"""al.tile, al.scratch, and the lengths that a mask's helpers inherit."""

import pytest
import torch

import attnc
from calls import poisoned_allocator
from numerics import assert_equal
from sources import kernels


def integers(memory, *shape):
    return memory.integers(1, 99, *shape, dtype=torch.float32)


@pytest.mark.parametrize(("start", "stop"), [(0, 100), (7, 20), (7, 39), (90, 500), (20, 20), (50, 10), (200, 300)])
def test_tile_ends_with_its_size_its_range_or_the_tensor(memory, start, stop):
    x, y, loaded = integers(memory, 100), memory.place(torch.zeros(100)), memory.output(32)
    kernels("scratch").one_tile(x=x, y=y, loaded=loaded, start=start, stop=stop)
    inside = torch.zeros(100, dtype=torch.bool, device=memory.device)
    inside[start : min(start + 32, stop)] = True
    assert_equal(y, (x + 1) * inside)
    assert_equal(loaded, torch.cat([x[inside], x.new_zeros(32)])[:32])


def test_tiles_at_loaded_bounds(memory):
    bounds = [[0, 5], [33, 100], [99, 2**31 - 1], [60, 2], [5, -9], [2**31 - 1, 2**31 - 1]]
    x, sums = integers(memory, 100), memory.output(len(bounds))
    kernels("scratch").tiles_at_loaded_bounds(x=x, bounds=memory.place(bounds, torch.int32), sums=sums)
    assert_equal(sums, torch.stack([x[start : max(stop, 0)][:32].sum() for start, stop in bounds]))


@pytest.mark.parametrize("length", [0, 1, 32, 1000])
def test_later_stage_reads_scratch(memory, length):
    x, sums = integers(memory, 3, length), memory.output(3)
    with poisoned_allocator():
        kernels("scratch").two_stage_sum(x=x, sums=sums)
    assert_equal(sums, x.sum(1))


@pytest.mark.parametrize("size", [70, 41, 0, -3])
def test_zeroed_scratch_is_zero_on_every_launch_and_ends_at_its_size(memory, size):
    for places in ([0, 40, 69], [5, -7, 1000]):
        marks = memory.output(70, dtype=torch.int32)
        with poisoned_allocator():
            kernels("scratch").mark(places=memory.place(places, torch.int32), marks=marks, size=size)
        assert_equal(marks, [(n < size) * ((n in places) + 2 * (n - 1 in places)) for n in range(70)])


@pytest.mark.parametrize(
    ("body", "message"),
    [
        ("for n in al.grid(N):\n        a = al.scratch([4], al.f32)", "cannot be under a loop"),
        ("a = al.scratch([x[0]], al.f32)", "must be computed from sizes and integer arguments"),
        ("a = al.scratch([4], 3)", "a type such as al.f32"),
        ("a = al.scratch([4], al.f32, zero=N > 1)", "True or False"),
        ("a = al.tile(0, N, 5)", "multiple of 16"),
    ],
)
def test_misuse(cpu, body, message):
    source = f"import attnc.language as al\n@al.kernel\ndef f(x: al.i32[N]):\n    {body}\n"
    with pytest.raises(attnc.CompileError, match=message):
        attnc.compile(source).f(x=cpu.integers(1, 5, 3))


@pytest.mark.parametrize(("mask", "count"), [("inheriting", 5), ("overriding", 70 - 15)])
def test_helpers_inherit_the_lengths(cpu, mask, count):
    counts = cpu.output(40, dtype=torch.int32)
    kernels("scratch").count_kept(counts=counts, keys=70, f=mask)
    assert_equal(counts, [count] * 40)
