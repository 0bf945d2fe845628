"""Arithmetic that starts and ends in 16 bits gives the same bits, however it is carried out."""

import pytest
import torch

import attnc.language as al
from numerics import assert_equal
from sources import kernels


def every_word(memory):
    return memory.place(torch.arange(-(2**15), 2**15).view(-1, 64), torch.int16)


def test_bit_operations(memory):
    x, out = every_word(memory), memory.output(7, 1024, 64, dtype=torch.int16)
    kernels("halves").bits.with_evaluation("optimized")(x=x, out=out)
    w = x.long()
    results = w >> 4 & 15 | 0x6400, w << 7 & 0x3F80 | w << 8 & 0x8000, w >> 9, w >> 9 & 0xFF, w << 3 ^ w
    assert_equal(out, torch.stack([*results, (w & 0x7FFF) >> 2, w]))


@pytest.mark.parametrize(("dtype", "name"), [(torch.float16, al.f16), (torch.bfloat16, al.bf16)], ids=["f16", "bf16"])
def test_each_operation_is_rounded_once(memory, dtype, name):
    x, y, out = (
        every_word(memory).view(dtype),
        memory.normal(1024, 64, dtype=dtype),
        memory.output(4, 1024, 64, dtype=dtype),
    )
    kernels("halves").arithmetic.with_evaluation("optimized")(x=x, y=y, out=out, dtype=name)
    assert_equal(out, torch.stack([(x.float() - 1032.0).to(dtype), x * y, x * y + x, (x.float() * 0.1).to(dtype)]))
