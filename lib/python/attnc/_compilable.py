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

    def traced(*arguments: _Parameters.args, **keywords: _Parameters.kwargs) -> _Result:
        # Dynamo carries out an import for real, so this registers the ops even in the middle of a compilation.
        from attnc._graph_node import add_node

        result: _Result = add_node(name, parameters, arguments, keywords)
        return result

    return replayed(entry, traced)


def replayed(
    entry: Callable[_Parameters, _Result], traced: Callable[_Parameters, _Result] | None = None
) -> Callable[_Parameters, _Result]:
    """Makes a public function replay its eager calls. A tracer sees `traced`, or else the function itself."""
    eager: Callable[[tuple[Any, ...], dict[str, Any]], _Result] | None = None

    @functools.wraps(entry)
    def call(*arguments: _Parameters.args, **keywords: _Parameters.kwargs) -> _Result:
        nonlocal eager
        import torch

        if torch.compiler.is_compiling():
            return (traced or entry)(*arguments, **keywords)
        if eager is None:
            from attnc._replay import replayable

            eager = replayable(entry)
        return eager(arguments, keywords)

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
