"""Scalars and control flow behave as in Python."""

import functools
import itertools

import pytest
import torch

import attnc
from numerics import assert_equal
from sources import kernels

MEANINGS = {
    "floors": lambda a, b: 100 * (a // b) + a % b if b else 0,
    "shifted_negation": lambda a, b: (-max(a + b, 0) // 8 + (b & 7)) * 3,
    "chained": lambda a, b: int(-3 < a <= b != 4),
    "logic": lambda a, b: a if (a > 0 and b > 0) or a >= b else b,
    "branches": lambda a, b: b - a if a < b else 1000 if a == b else a * b,
    "counted": lambda a, b: b * sum(range(a)),
    "stepped": lambda a, b: functools.reduce(lambda total, n: 2 * total + n, range(a, b, 3), 0),
    "nested": lambda a, b: sum((m + n) % 2 == 0 for m in range(a) for n in range(m, b)),
    "unrolled": lambda a, b: (a * a + 2 * a + 3) * b,
    "unpacked": lambda a, b: a * a - b * b,
}


@pytest.mark.parametrize("name", MEANINGS)
def test_function_of_two_integers(memory, name):
    pairs = list(itertools.product(range(-7, 8), repeat=2))
    a, b = (memory.place(column, torch.int32) for column in zip(*pairs, strict=True))
    y = memory.output(len(pairs), dtype=torch.int64)
    kernels("scalars").each_pair(a=a, b=b, y=y, f=name)
    assert_equal(y, [MEANINGS[name](*pair) for pair in pairs])


@pytest.mark.parametrize("flag", [False, True])
def test_scalar_arguments(memory, flag):
    integers, real = memory.output(3, dtype=torch.int64), memory.output(1)
    kernels("scalars").arguments(integers=integers, real=real, narrow=-(2**31), wide=-(2**62) - 1, flag=flag, x=0.1)
    assert_equal(integers, [2**62, -(2**62) - 1, 7 if flag else 8])
    assert_equal(real, [0.1])


def test_default_of_a_scalar_argument(memory):
    integers, real = memory.output(3, dtype=torch.int64), memory.output(1)
    kernels("scalars").arguments(integers=integers, real=real, narrow=0, wide=0, flag=False)
    assert_equal(real, [0.25])


def test_grid_visits_every_point(memory):
    y = memory.output(5, 7, 11, dtype=torch.int32)
    kernels("scalars").grid_points(y=y)
    assert_equal(y, torch.arange(5 * 7 * 11).view(5, 7, 11))


def test_branch_that_yields_a_tile(memory):
    x, y, signs = memory.normal(200, 32), memory.output(200, 32), memory.place([1, -1, -1, 1], torch.int32)
    kernels("scalars").branch_on_tiles(x=x, signs=signs, y=y)
    assert_equal(y, x * signs.repeat_interleave(64)[:200, None])


def test_requirement_that_holds(memory):
    y = memory.output(6, dtype=torch.int32)
    kernels("scalars").checked(y=y)
    assert_equal(y, [0, 0, 1, 1, 2, 2])


def test_requirement_that_fails(memory):
    with pytest.raises(attnc.ArgumentError, match="the length must be a multiple of STEP"):
        kernels("scalars").checked(y=memory.output(7, dtype=torch.int32))


def test_static_assertion_that_fails(cpu):
    with pytest.raises(attnc.CompileError, match=r"error: .*STEP must be positive"):
        kernels("scalars").checked(y=cpu.output(6, dtype=torch.int32), STEP=-1)


def test_print(cpu, capfd):
    kernels("scalars").printed(x=cpu.place([42, -7], torch.int32))
    assert sorted(capfd.readouterr().out.splitlines()) == ["element -7", "element 42"]
