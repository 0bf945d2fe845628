"""Puts a call of a public function in a graph.

Dynamo keeps the call whole. The tracers after it run the function as plain Python on fake tensors, where it checks its
arguments, writes the variant's source, and ends in a custom op.
"""

from collections.abc import Mapping, Sequence
from typing import Any

import torch

from attnc._compilable import ENTRIES
from attnc._recording import record
from attnc._steps import to_function


def add_node(name: str, parameters: Sequence[str], arguments: Sequence[Any], keywords: Mapping[str, Any]) -> Any:
    """`parameters` names the positional `arguments` of the entry `name`."""
    q = arguments[0] if arguments else keywords.get("q")
    positional = [_pack(parameter, value, q) for parameter, value in zip(parameters, arguments, strict=False)]
    named = {parameter: _pack(parameter, value, q) for parameter, value in keywords.items()}
    return attnc_call(name, [*positional, *arguments[len(parameters) :]], named)


def _pack(parameter: str, value: object, q: object) -> object:
    if parameter in ("mask", "bias", "score") and callable(value):
        # If q is no tensor, the entry says so before it looks at the function.
        return {"steps": record(parameter, value, q.device) if isinstance(q, torch.Tensor) else []}
    return value


def _unpack(value: object) -> object:
    if isinstance(value, dict) and "steps" in value:
        return to_function(value["steps"])
    return bool(value) if isinstance(value, torch.SymBool) else value


@torch.compiler.allow_in_graph  # type: ignore[misc]
def attnc_call(name: str, arguments: Sequence[object], keywords: Mapping[str, object]) -> Any:
    # After a graph break this runs as ordinary Python, and Dynamo would go on to compile each function that it calls.
    entry = torch.compiler.disable(ENTRIES[name])  # type: ignore[no-untyped-call]
    return entry(*map(_unpack, arguments), **{parameter: _unpack(value) for parameter, value in keywords.items()})
