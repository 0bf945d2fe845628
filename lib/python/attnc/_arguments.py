"""Packs the run-time arguments of a call for the C API."""

from __future__ import annotations

import ctypes
import numbers
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING

from attnc import _dlpack, _native
from attnc._errors import ArgumentError

if TYPE_CHECKING:
    import torch

_INT64 = range(-(2**63), 2**63)


class Arguments:
    """An array of AttncArgument that borrows the memory of its tensors. A value of None is left out."""

    def __init__(self, values: Mapping[str, object]) -> None:
        self.array = (_native.Argument * len(values))()
        self.count = 0
        self.device: torch.device | None = None
        self.first_tensor = ""
        for name, value in values.items():
            if value is not None:
                self._append(name, value)

    @property
    def on_gpu(self) -> bool:
        return self.device is not None and self.device.type == "cuda"

    def _append(self, name: str, value: object) -> None:
        argument = self.array[self.count]
        self.count += 1
        argument.name = name.encode()
        if _dlpack.is_tensor(value):
            argument.kind = _native.TENSOR
            argument.tensor = ctypes.pointer(_dlpack.describe(name, value))
            self._note_device(name, value.device)
        elif isinstance(value, (int, numbers.Integral)):
            if int(value) not in _INT64:
                raise ArgumentError(f"argument '{name}' is {value}, which does not fit in 64 bits")
            argument.kind = _native.INTEGER
            argument.integer = int(value)
        elif isinstance(value, (float, numbers.Real)):
            argument.kind = _native.REAL
            argument.real = float(value)
        else:
            raise ArgumentError(f"argument '{name}' must be a torch tensor or a number, not {type(value).__name__}")

    def _note_device(self, name: str, device: torch.device) -> None:
        if self.device is None:
            self.device, self.first_tensor = device, name
        elif device != self.device:
            raise ArgumentError(f"argument '{name}' is on {device}, but '{self.first_tensor}' is on {self.device}")


def by_name(names: Sequence[str], positional: Sequence[object], keywords: Mapping[str, object]) -> dict[str, object]:
    """Turns the positional arguments of a call into keywords."""
    if len(positional) > len(names):
        raise ArgumentError(f"got {len(positional)} positional arguments, but the kernel takes ({', '.join(names)})")
    named = dict(zip(names, positional, strict=False))
    for name in named:
        if name in keywords:
            raise ArgumentError(f"argument '{name}' is given both by position and by keyword")
    return {**named, **keywords}
