"""al.visible, al.mask, al.bias and al.score, away from attention."""

import pytest
import torch

from attention_case import AttentionCase
from numerics import assert_equal, positions, window
from sources import kernels

QUERIES, KEYS = 300, 210
WIDTHS = pytest.mark.parametrize("width", [-1, 0, 31, 32, 100, 1000])


def integers(memory, *shape):
    return memory.integers(-99, 99, *shape, dtype=torch.float32)


def kept(x, width):
    return window(width)(0, 0, *positions(x))


@WIDTHS
def test_scan_of_keys(memory, width):
    x, y = integers(memory, QUERIES, KEYS), memory.output(QUERIES)
    kernels("scans").sum_over_keys(x=x, y=y, width=width)
    assert_equal(y, ((x + 1) * kept(x, width)).sum(1))


@WIDTHS
def test_scan_of_queries(memory, width):
    x, y = integers(memory, QUERIES, KEYS), memory.output(KEYS)
    kernels("scans").sum_over_queries(x=x, y=y, width=width)
    assert_equal(y, ((x + 1) * kept(x, width)).sum(0))


def test_function_receives_the_lengths(memory):
    x, y = integers(memory, QUERIES, KEYS), memory.output(QUERIES)
    kernels("scans").sum_over_keys(x=x, y=y, f="far_corner")
    i, j = positions(x)
    assert_equal(y, ((x + 1) * (i >= QUERIES - 70) * (j >= KEYS - 50)).sum(1))


def test_masked_means_minus_infinity(memory):
    x, y = integers(memory, QUERIES, KEYS), memory.output(QUERIES)
    kernels("scans").peak_over_keys(x=x, y=y, width=40)
    assert_equal(y, x.masked_fill(~kept(x, 40), -torch.inf).amax(1))


@pytest.mark.parametrize("width", [0, 31, 32, 33, 100, 1000])
@pytest.mark.parametrize("evaluation", ["source", "optimized"])
def test_affine_mask_visits_no_empty_tile(memory, evaluation, width):
    y = memory.output(5, dtype=torch.int32)
    kernels("scans").count_visits.with_evaluation(evaluation)(y=y, queries=320, keys=224, width=width)
    assert_equal(y, kept(torch.empty(320, 224), width).view(5, 64, 7, 32).any(3).any(1).sum(1))


def test_every_tile_evaluation_visits_empty_tiles(cpu):
    y = cpu.output(5, dtype=torch.int32)
    kernels("scans").count_visits.with_evaluation("every_tile")(y=y, queries=320, keys=224, width=0)
    assert_equal(y, [7] * 5)


def test_bias(memory):
    x, y = integers(memory, 2, 3, 70, 50), memory.output(2, 3, 70, 50)
    kernels("scans").biased(x=x, y=y)
    b, h, i, j = positions(x)
    assert_equal(y, x + 100000 * b + 30000 * h + 200 * i + j)


def test_score(memory):
    x, y = integers(memory, 2, 3, 70, 50), memory.output(2, 3, 70, 50)
    kernels("scans").rescored(x=x, y=y)
    _, h, i, j = positions(x)
    assert_equal(y, x * (i - j) + h)


def test_mask_imported_from_a_sibling_file(cpu):
    case = AttentionCase(cpu, 150, 150)
    kernels("imports").local(**case.tensors, width=20)
    case.check(mask=window(20))
