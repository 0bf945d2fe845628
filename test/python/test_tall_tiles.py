"""At dims from 65 to 128, a launch whose queries see thousands of keys takes 192 of them at a time."""

import json
import operator

import pytest
import torch

from calls import F16, check_dense, dense_inputs
from sources import kernels

OPERATORS = {"+": operator.add, "-": operator.sub, "*": operator.mul, "//": operator.floordiv, "%": operator.mod}
OPERATORS |= {"<": operator.lt, "<=": operator.le, ">": operator.gt, ">=": operator.ge, "==": operator.eq}
OPERATORS |= {"!=": operator.ne, "&": operator.and_, "|": operator.or_, "^": operator.xor, "min": min, "max": max}


def evaluate(expression, names):
    if isinstance(expression, list):
        return OPERATORS[expression[0]](*(evaluate(operand, names) for operand in expression[1:]))
    return names.get(expression, expression)


def count_points(constexprs, **names):
    """Those of the last grid that a launch runs."""
    ptx = kernels("budgets").attention.specialize(**constexprs).with_arch("sm_90a").ptx()
    manifest = json.loads("".join(line[2:] for line in ptx.split("\n\n")[0].splitlines()[1:]))
    return [points for entry in manifest["entries"] if (points := evaluate(entry["items"], names))][-1]


@pytest.mark.parametrize(
    ("constexprs", "heads", "length", "width", "rows"),
    [
        ({}, 32, 7680, 0, 192),
        ({}, 32, 1152, 0, 128),
        ({}, 8, 3840, 0, 128),
        ({"BT": None}, 32, 7680, 0, 128),
        ({"mask": "causal", "bias": "alibi"}, 32, 7680, 0, 192),
        ({"mask": "window"}, 32, 7680, 7000, 192),
        ({"mask": "window"}, 32, 7680, 1000, 128),
        ({"mask": "documents"}, 32, 7680, 0, 128),
    ],
)
def test_the_choice(constexprs, heads, length, width, rows):
    assert count_points(constexprs, B=1, H=heads, HK=heads, M=length, N=length, width=width) == heads * length // rows


# 70 heads take two waves in tiles of 128 queries, and one in tiles of 192.
@pytest.mark.parametrize("causal", [False, True])
@pytest.mark.parametrize(("q_len", "kv_len"), [(129, 3072), (192, 3100)])
def test_lengths(gpu, causal, q_len, kv_len):
    check_dense(*dense_inputs(gpu, q_len, kv_len, heads=70, dim=128), causal=causal)


def test_head_dims(gpu):
    check_dense(*dense_inputs(gpu, 150, 2100, heads=70, dim=72, value_dim=104, dtype=F16))


def test_a_variant(gpu):
    slopes = torch.rand(70, device=gpu.device) / 100
    check_dense(
        *dense_inputs(gpu, 170, 3100, heads=70, dim=128),
        mask=lambda b, h, i, j: (j < 1000) | (j <= 18 * i),
        score=lambda s, b, h, i, j: 9 * torch.tanh(s / 9) + slopes[h].to(s.dtype) * (i - j),
    )
