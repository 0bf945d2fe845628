"""Tells eager calls from those that torch traces, as `torch.compile` and `torch.export` do."""

from __future__ import annotations

import functools
import sys
from collections.abc import Callable
from typing import TYPE_CHECKING, Any, ParamSpec, TypeVar

if TYPE_CHECKING:
    from torch import Tensor

_Parameters = ParamSpec("_Parameters")
_Result = TypeVar("_Result")

# By name, as a graph can hold a string but not a function.
ENTRIES: dict[str, Callable[..., Any]] = {}


def compilable(entry: Callable[_Parameters, _Result]) -> Callable[_Parameters, _Result]:
    """Makes a public function one node of Dynamo's graph, so that Dynamo never reads the code behind it."""
    name = entry.__name__
    parameters = entry.__code__.co_varnames[: entry.__code__.co_argcount]
    ENTRIES[name] = entry

    @functools.wraps(entry)
    def call(*arguments: _Parameters.args, **keywords: _Parameters.kwargs) -> _Result:
        import torch

        if not torch.compiler.is_compiling():
            return entry(*arguments, **keywords)
        # Dynamo carries out an import for real, so this registers the ops even in the middle of a compilation.
        from attnc._graph_node import add_node

        result: _Result = add_node(name, parameters, arguments, keywords)
        return result

    return call


def is_eager(tensor: Tensor) -> bool:
    """Whether a kernel may be launched on it directly. If not, a tracer or a subclass has to see a custom op."""
    torch = sys.modules["torch"]
    # Torch has no public way to ask for an active dispatch mode.
    return type(tensor) in (torch.Tensor, torch.nn.Parameter) and not torch._C._len_torch_dispatch_stack()


def is_symbolic(value: object) -> bool:
    """Whether it is a number that a tracer follows, such as a dynamic size. Taking its value would fix it."""
    torch = sys.modules.get("torch")
    return torch is not None and isinstance(value, (torch.SymInt, torch.SymFloat))
