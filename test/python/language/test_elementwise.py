"""Elementwise operations on tiles."""

import pytest
import torch

from numerics import assert_close, assert_equal
from sources import kernels

SHAPE = 70, 50
F32, F16, BF16, I32, I64 = torch.float32, torch.float16, torch.bfloat16, torch.int32, torch.int64


def unary(memory, name, x, result=None):
    y = memory.output(*x.shape, dtype=result or x.dtype)
    kernels("elementwise").unary(x=x, y=y, f=name, T=x.dtype, R=y.dtype)
    return y


def binary(memory, name, a, b, result=None):
    y = memory.output(*a.shape, dtype=result or a.dtype)
    kernels("elementwise").binary(a=a, b=b, y=y, f=name, T=a.dtype, R=y.dtype)
    return y


def small_integers(memory, dtype):
    return memory.integers(-9, 10, *SHAPE, dtype=dtype)


# The hardware's tanh, on which a sigmoid may be built, has a relative error of 2^-11.
@pytest.mark.parametrize(
    ("name", "tolerance"), [("exp", 1e-5), ("exp2", 1e-5), ("erf", 1e-5), ("tanh", 5e-4), ("sigmoid", 5e-4)]
)
def test_function_of_any_real(memory, name, tolerance):
    x = memory.place(3 * torch.randn(SHAPE))
    x[0, :5] = torch.tensor([0.0, 60.0, -200.0, torch.inf, -torch.inf])
    assert_close(unary(memory, f"{name}_of", x), getattr(torch, name)(x.double()), tolerance)


@pytest.mark.parametrize("name", ["log", "log2", "sqrt", "rsqrt"])
def test_function_of_a_positive_real(memory, name):
    x = memory.place(torch.exp(5 * torch.randn(SHAPE)))
    x[0, :3] = torch.tensor([0.0, 1.0, torch.inf])
    assert_close(unary(memory, f"{name}_of", x), getattr(torch, name)(x.double()))


@pytest.mark.parametrize("dtype", [F32, I32], ids=str)
@pytest.mark.parametrize(
    ("name", "meaning"), [("abs_of", torch.abs), ("negated", torch.neg), ("clamped", lambda x: x.clamp(-2, 3))]
)
def test_exact_function(memory, dtype, name, meaning):
    x = small_integers(memory, dtype)
    assert_equal(unary(memory, name, x), meaning(x))


def test_round_takes_ties_to_even(memory):
    x = memory.place(torch.randint(-40, 40, SHAPE) / 4)
    assert_equal(unary(memory, "round_of", x), x.round())


def test_arithmetic(memory):
    a, b = memory.normal(*SHAPE), memory.normal(*SHAPE)
    assert_close(binary(memory, "arithmetic", a, b), (a.double() + b) * (a.double() - 2) / b)


@pytest.mark.parametrize("dtype", [F32, I32], ids=str)
@pytest.mark.parametrize(("name", "meaning"), [("larger", torch.maximum), ("smaller", torch.minimum)])
def test_extremum(memory, dtype, name, meaning):
    a, b = small_integers(memory, dtype), small_integers(memory, dtype)
    assert_equal(binary(memory, name, a, b), meaning(a, b))


def test_where_drops_the_nan_it_does_not_select(memory):
    a, b = memory.normal(*SHAPE), memory.normal(*SHAPE)
    a[::3] = torch.nan
    assert_equal(binary(memory, "selected", a, b), torch.where(a < b, a, -1.0))


@pytest.mark.parametrize("dtype", [F32, I32], ids=str)
def test_comparisons(memory, dtype):
    a, b = small_integers(memory, dtype), small_integers(memory, dtype)
    if dtype.is_floating_point:
        a[0] = torch.nan
    expected = (a < b) + 2 * (a <= b) + 4 * (a == b) + 8 * (a != b) + 16 * (a >= b) + 32 * (a > b)
    assert_equal(binary(memory, "compared", a, b, I32), expected)


@pytest.mark.parametrize(("name", "meaning"), [("quotient", torch.floor_divide), ("remainder", torch.remainder)])
def test_division_floors_and_gives_zero_for_a_zero_divisor(memory, name, meaning):
    a, b = memory.integers(-100, 100, *SHAPE), small_integers(memory, I32)
    a[0, 0], b[0, 0] = -(2**31), -1
    expected = meaning(a.long(), b.long().masked_fill(b == 0, 1)).masked_fill(b == 0, 0)
    assert_equal(binary(memory, name, a, b, I64), expected)


def test_slash_on_integers_gives_a_float(memory):
    a, b = memory.integers(-100, 100, *SHAPE), memory.integers(1, 10, *SHAPE)
    assert_close(binary(memory, "ratio", a, b, F32), a.double() / b)


def test_cdiv(memory):
    a, b = memory.integers(-100, 100, *SHAPE), memory.integers(1, 10, *SHAPE)
    assert_equal(binary(memory, "ceiling", a, b), (a.double() / b).ceil())


def test_integers_multiply_in_64_bits(memory):
    a, b = (memory.integers(-(2**31), 2**31, *SHAPE) for _ in range(2))
    assert_equal(binary(memory, "product", a, b, I64), a.long() * b)


def test_bit_operations(memory):
    a, b = (memory.integers(-(2**40), 2**40, *SHAPE, dtype=I64) for _ in range(2))
    assert_equal(binary(memory, "bitwise", a, b), ((a & b) * 3) ^ (a | ~b))


def test_shifts(memory):
    a, b = memory.integers(-(2**20), 2**20, *SHAPE), memory.integers(0, 40, *SHAPE)
    assert_equal(binary(memory, "shifted", a, b, I64), (a.long() << b) + (a.long() >> b))


def test_bit_operations_on_bools(memory):
    a, b = (memory.integers(0, 2, *SHAPE, dtype=torch.bool) for _ in range(2))
    assert_equal(binary(memory, "logical", a, b), a != b)


def test_bytes_are_unsigned(memory):
    x = memory.integers(0, 256, *SHAPE, dtype=torch.uint8)
    assert_equal(unary(memory, "nibbles", x, I32), x.int() // 16 * 100 + x.int() % 16)


@pytest.mark.parametrize("dtype", [torch.int8, torch.int16], ids=str)
def test_loads_extend_the_sign(memory, dtype):
    x = memory.integers(torch.iinfo(dtype).min, torch.iinfo(dtype).max, *SHAPE, dtype=dtype)
    assert_equal(unary(memory, "unchanged", x, I64), x)


@pytest.mark.parametrize("dtype", [torch.uint8, torch.int16], ids=str)
def test_stores_keep_the_low_bits(memory, dtype):
    x = memory.integers(-(2**20), 2**20, *SHAPE)
    assert_equal(unary(memory, "unchanged", x, dtype), x)


def test_narrowing_an_integer_wraps(memory):
    x = memory.integers(-1000, 1000, *SHAPE)
    assert_equal(unary(memory, "to_i8", x), x.to(torch.int8))


@pytest.mark.parametrize(("name", "dtype"), [("to_f16", F16), ("to_bf16", BF16)])
def test_narrowing_a_float_rounds_to_nearest_even(memory, name, dtype):
    x = memory.place(torch.randn(SHAPE) * torch.exp(6 * torch.randn(SHAPE)))
    half_step = torch.finfo(dtype).eps / 2
    x[0, :5] = torch.tensor([1 + half_step, 1 + 3 * half_step, torch.finfo(F32).max, -torch.inf, 1e-7])
    assert_equal(unary(memory, name, x, dtype), x)


@pytest.mark.parametrize("dtype", [F16, BF16, I32], ids=str)
def test_conversion_to_f32(memory, dtype):
    x = memory.place(100 * torch.randn(SHAPE), dtype)
    assert_equal(unary(memory, "to_f32", x, F32), x)


def test_conversion_to_an_integer_truncates(memory):
    x = memory.place(100 * torch.randn(SHAPE))
    assert_equal(unary(memory, "to_i32", x, I32), x.trunc())


def test_conversion_to_bool(memory):
    x = small_integers(memory, I32)
    assert_equal(unary(memory, "to_bool", x, torch.bool), x != 0)


def test_bitcast_to_an_integer(memory):
    x = memory.normal(*SHAPE)
    assert_equal(unary(memory, "bits_of", x, I64), x.view(I32))


def test_bitcast_to_a_float(memory):
    expected = torch.randn(SHAPE)
    assert_equal(unary(memory, "from_bits", memory.place(expected.view(I32)), F32), expected)


@pytest.mark.parametrize("dtype", [F16, BF16], ids=str)
def test_literals_are_weakly_typed(memory, dtype):
    x = memory.normal(*SHAPE, dtype=dtype)
    assert_equal(unary(memory, "scaled_by_literal", x), x * 0.5 + 1)
