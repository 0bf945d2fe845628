"""How the tensors that attnc allocates lie in memory."""

from __future__ import annotations

import functools
import math
import sys
from collections.abc import Callable
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from torch import Tensor

_TMA_ALIGNMENT_BYTES = 16


def new_dense(model: Tensor, shape: tuple[int, ...]) -> Tensor:
    """An uninitialised tensor with no gaps. The last axis is innermost, and the others are in the order of `model`."""
    try:
        strides = _remembered_strides(shape, model.stride())
    except TypeError:
        # Symbolic sizes have no hash.
        strides = _dense_strides(shape, model.stride(), sys.modules["torch"].sym_max)
    return model.new_empty_strided(shape, strides)


def _dense_strides(
    shape: tuple[int, ...], model: tuple[int, ...], maximum: Callable[[int, int], int] = max
) -> tuple[int, ...]:
    strides = [1] * len(shape)
    step = shape[-1]
    for axis in sorted(range(len(shape) - 1), key=lambda axis: (not model[axis], model[axis], -axis)):
        strides[axis] = step
        step *= maximum(shape[axis], 1)
    return tuple(strides)


_remembered_strides = functools.lru_cache(maxsize=1024)(_dense_strides)


def suits_tma(tensor: Tensor) -> bool:
    """Whether a tensor map can describe it. If not, a copy costs far less than a kernel's ordinary loads would."""
    *outer, last = tensor.stride()
    return last == 1 and math.gcd(tensor.data_ptr(), math.gcd(*outer) * tensor.itemsize) % _TMA_ALIGNMENT_BYTES == 0
