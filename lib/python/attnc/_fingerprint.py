"""Reduces the arguments of a call to all that can affect it, apart from the addresses and contents of its tensors.

A function is reduced to its code and to whatever that code can reach. One that can reach mutable state, such as an
object's attribute or a list, is opaque.
"""

import dis
import functools
import math
import operator
from collections.abc import Iterable
from types import BuiltinFunctionType, CodeType, FunctionType, ModuleType, NoneType
from typing import Any

import torch
from torch import Tensor

from attnc._literals import ConstantFloat, ConstantInt

_TENSORS = (Tensor, torch.nn.Parameter)
_CONSTANTS = (NoneType, str, torch.dtype, torch.device)
_MODULES = (torch, math, operator, functools)
_BUILTINS = frozenset({"abs", "bool", "enumerate", "float", "int", "len", "max", "min", "range", "sum", "zip"})
_IMPURE = frozenset({"IMPORT_NAME", "STORE_ATTR", "STORE_GLOBAL", "STORE_SUBSCR", "LOAD_BUILD_CLASS"})
_DEEPEST = 16


class OpaqueError(Exception):
    pass


def fingerprint(values: Iterable[Any], tensors: list[Tensor], depth: int = 0) -> tuple[object, ...]:
    """Appends the tensors that it meets to `tensors`."""
    parts: list[object] = []
    for value in values:
        kind = type(value)
        # Tracing reads a scalar tensor on the host, and a function could read a tensor's Python attributes.
        if kind in _TENSORS and (shape := value.shape) and not (depth and vars(value)):
            tensors.append(value)
            parts.append((shape, value.stride(), value.dtype, value.device, value.requires_grad))
        elif kind is bool or kind is int or kind is ConstantInt:
            parts.append((kind, value))
        elif kind is float or kind is ConstantFloat:
            parts.append((kind, value.hex()))
        elif kind in _CONSTANTS or _is_pure(value):
            parts.append(value)
        elif depth > _DEEPEST:
            raise OpaqueError
        elif kind is tuple:
            parts.append((kind, fingerprint(value, tensors, depth + 1)))
        elif kind is FunctionType and not vars(value):
            parts.append((value.__code__, fingerprint(_reach(value), tensors, depth + 1)))
        else:
            raise OpaqueError
    return tuple(parts)


def _is_pure(value: object) -> bool:
    if isinstance(value, BuiltinFunctionType):
        return value.__module__ in ("torch", "math", "_operator")
    return isinstance(value, ModuleType) and value in _MODULES


def _reach(function: FunctionType) -> list[object]:
    """The values of the function's defaults, closure and globals."""
    names = _global_names(function.__code__)
    if names is None or function.__kwdefaults__:
        raise OpaqueError
    scope = function.__globals__
    try:
        values: list[object] = [cell.cell_contents for cell in function.__closure__ or ()]
        for name in names:
            values.append((name,) if name in _BUILTINS and name not in scope else scope[name])
    except (KeyError, ValueError):
        raise OpaqueError from None
    values.append(function.__defaults__)
    return values


@functools.lru_cache(maxsize=1024)
def _global_names(code: CodeType) -> tuple[str, ...] | None:
    """Those that `code` reads, or None if it can have an effect."""
    names: list[str] = []
    for each in dis.get_instructions(code):
        if each.opname in _IMPURE or (each.opname == "STORE_DEREF" and each.argval in code.co_freevars):
            return None
        if each.opname == "LOAD_GLOBAL":
            names.append(each.argval)
        if isinstance(each.argval, CodeType):
            inner = _global_names(each.argval)
            if inner is None:
                return None
            names += inner
    return tuple(dict.fromkeys(names))
