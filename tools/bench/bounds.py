"""How far each element of a result may be from the expected one, when both are right and were rounded to bf16."""

from collections.abc import Callable

import torch
from torch import Tensor
from torch.nn.functional import avg_pool1d

Bound = Callable[[Tensor], Tensor]

_NEARBY_ROWS = 16
# This admits long sums in f32, which tensor cores round toward zero, and refuses operands that were rounded to TF32.
_SHARES = {torch.bfloat16: 1.0, torch.float32: 2.0**-7}


def output_bound(expected: Tensor) -> Tensor:
    """Rounding the result costs a share of each element, and rounding the weights a share of the row's typical one.

    A fixed bound would accept zeros at long lengths, where outputs are near 0.01.
    """
    return expected.abs() / 64 + expected.square().mean(-1, keepdim=True).sqrt() / 20


def gradient_bound(expected: Tensor) -> Tensor:
    """A row of a gradient can cancel to zero while its error does not, so the rows on either side count too."""
    power = expected.square().mean(-1, keepdim=True)
    rows = power.reshape(-1, 1, power.shape[-2])
    nearby = avg_pool1d(rows, 2 * _NEARBY_ROWS + 1, 1, _NEARBY_ROWS, count_include_pad=False).view(power.shape)
    return expected.abs() / 32 + (power.sqrt() / 32 + nearby.sqrt() / 8)


def for_type(bound: Bound, dtype: torch.dtype) -> Bound:
    """`bound` for results that were computed in `dtype`."""
    return lambda expected: bound(expected) * _SHARES[dtype]
