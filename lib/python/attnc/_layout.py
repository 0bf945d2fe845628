"""How the tensors that attnc allocates lie in memory."""

from __future__ import annotations

import functools
import math
import sys
from collections.abc import Callable
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from torch import Tensor

# Both TMA and cp.async copy rows that start on such a boundary.
_ALIGNMENT_BYTES = 16


def new_dense(model: Tensor, shape: tuple[int, ...]) -> Tensor:
    """An uninitialised tensor with no gaps. The last axis is innermost, and the others are in the order of `model`."""
    try:
        strides = _remembered_strides(shape, model.stride())
    except TypeError:
        # Symbolic sizes have no hash.
        strides = _dense_strides(shape, model.stride(), sys.modules["torch"].sym_max)
    return model.new_empty_strided(shape, strides)


def aligned_dim(tensor: Tensor) -> int:
    """The size of the last axis, rounded up so that each row of a dense tensor is aligned."""
    dim = int(tensor.shape[-1])
    return dim + -dim % (_ALIGNMENT_BYTES // tensor.itemsize)


def pad_dim(tensor: Tensor, dim: int) -> Tensor:
    """Fills the last axis up to `dim` with zeros. The other axes keep their order in memory."""
    import torch

    if tensor.shape[-1] == dim:
        return tensor
    order = [*reversed(_inner_first(tensor.stride())), tensor.ndim - 1]
    padded = torch.nn.functional.pad(tensor.permute(order), (0, dim - tensor.shape[-1])).contiguous()
    return padded.permute([order.index(axis) for axis in range(tensor.ndim)])


def _inner_first(strides: tuple[int, ...]) -> list[int]:
    """The axes before the last, in their order in memory. A broadcast axis counts as outermost."""
    return sorted(range(len(strides) - 1), key=lambda axis: (not strides[axis], strides[axis], -axis))


def _dense_strides(
    shape: tuple[int, ...], model: tuple[int, ...], maximum: Callable[[int, int], int] = max
) -> tuple[int, ...]:
    strides = [1] * len(shape)
    step = shape[-1]
    for axis in _inner_first(model):
        strides[axis] = step
        step *= maximum(shape[axis], 1)
    return tuple(strides)


_remembered_strides = functools.lru_cache(maxsize=1024)(_dense_strides)


def is_aligned(tensor: Tensor) -> bool:
    """Whether asynchronous copies can read it. If not, a copy costs far less than a kernel's ordinary loads would."""
    *outer, last = tensor.stride()
    return last == 1 and math.gcd(tensor.data_ptr(), math.gcd(*outer) * tensor.itemsize) % _ALIGNMENT_BYTES == 0
