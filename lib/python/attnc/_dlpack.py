"""Describes torch tensors as DLPack's DLTensor.

Tensor.__dlpack__ would do the same, but it refuses tensors that require gradients and allocates on every call.
"""

from __future__ import annotations

import ctypes
import functools
import sys
from ctypes import POINTER, c_int32, c_int64, c_uint8, c_uint16, c_uint64, c_void_p
from typing import TYPE_CHECKING, TypeGuard

from attnc._errors import ArgumentError

if TYPE_CHECKING:
    import torch


class DLDevice(ctypes.Structure):
    _fields_ = (("device_type", c_int32), ("device_id", c_int32))


class DLDataType(ctypes.Structure):
    _fields_ = (("code", c_uint8), ("bits", c_uint8), ("lanes", c_uint16))


class DLTensor(ctypes.Structure):
    _fields_ = (
        ("data", c_void_p),
        ("device", DLDevice),
        ("ndim", c_int32),
        ("dtype", DLDataType),
        ("shape", POINTER(c_int64)),
        ("strides", POINTER(c_int64)),
        ("byte_offset", c_uint64),
    )


_DEVICE_TYPES = {"cpu": 1, "cuda": 2}

_INT, _UINT, _FLOAT, _BFLOAT, _BOOL = 0, 1, 2, 4, 6
_TYPE_CODES = {
    "torch.bool": _BOOL,
    "torch.uint8": _UINT,
    "torch.int8": _INT,
    "torch.int16": _INT,
    "torch.int32": _INT,
    "torch.int64": _INT,
    "torch.float16": _FLOAT,
    "torch.bfloat16": _BFLOAT,
    "torch.float32": _FLOAT,
    "torch.float64": _FLOAT,
}


def is_tensor(value: object) -> TypeGuard[torch.Tensor]:
    """Does not import torch: until the caller has, nothing is a tensor."""
    module = sys.modules.get("torch")
    return module is not None and isinstance(value, module.Tensor)


def describe(name: str, tensor: torch.Tensor) -> DLTensor:
    """The result borrows the tensor's memory. `name` is for messages."""
    try:
        address, shape, strides = tensor.data_ptr(), tensor.shape, tensor.stride()
    except RuntimeError as error:
        raise ArgumentError(f"argument '{name}' is not a dense tensor: {error}") from None
    template = _template(name, tensor.device, tensor.dtype, shape, strides)
    described = DLTensor.from_buffer_copy(template)
    described.data = address
    # The copy points at the template's shape and strides, which the cache may drop.
    described.template = template
    return described


@functools.lru_cache(maxsize=1024)
def _template(
    name: str, device: torch.device, dtype: torch.dtype, shape: tuple[int, ...], strides: tuple[int, ...]
) -> DLTensor:
    """All of a description but the address."""
    if device.type not in _DEVICE_TYPES:
        raise ArgumentError(f"argument '{name}' is on {device}, but attnc takes CPU and CUDA tensors")
    if str(dtype) not in _TYPE_CODES:
        raise ArgumentError(f"argument '{name}' has type {dtype}, which the language lacks")
    vector = c_int64 * len(shape)
    return DLTensor(
        device=DLDevice(_DEVICE_TYPES[device.type], device.index or 0),
        ndim=len(shape),
        dtype=DLDataType(_TYPE_CODES[str(dtype)], 8 * dtype.itemsize, 1),
        shape=vector(*shape),
        strides=vector(*strides),
    )
