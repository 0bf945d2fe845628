"""Performs the steps that `_recording` wrote down, on the proxies of eager tracing."""

import types
from collections.abc import Callable, Mapping, Sequence
from typing import Any, cast

import torch
from torch import Tensor

from attnc._errors import TraceError
from attnc._literals import constant
from attnc._operations import INT, Scalar, literal
from attnc._proxies import Proxy, Traced
from attnc._variant import Body

# The operation's name, its arguments and its keywords.
Step = tuple[str, Sequence[Any], Mapping[str, Any]]

# The operators that torch knows by other names than proxies do. As on proxies, `x &= y` makes a new value.
_OPERATORS = {
    "__div__": "__truediv__",
    "__idiv__": "__truediv__",
    "__rdiv__": "__rtruediv__",
    **{f"__i{name}__": f"__{name}__" for name in ("and", "or", "xor", "lshift", "rshift", "floordiv", "mod", "pow")},
}


def to_function(steps: Sequence[Step]) -> Callable[..., object]:
    """The function of proxies that performs `steps`."""

    def function(*parameters: Traced) -> object:
        values: list[object] = [*parameters]
        used = set()

        def find(number: int) -> object:
            used.add(number)
            return values[number]

        for step in steps:
            values.append(perform(parameters[0]._body, step, find))
        # `x += y` and `x.add_(y)` look the same, but only the second can ignore its result.
        for number, (name, _, _) in enumerate(steps, len(parameters)):
            if _is_in_place(name) and number not in used:
                raise TraceError(f"attnc cannot trace '{name}', which works in place. Use '{name[:-1]}'")
        return values[-1]

    return function


def perform(body: Body, step: Step, find: Callable[[Any], object]) -> Any:
    """`find` gives the proxy for the result of an earlier step."""

    def convert(value: Any) -> Any:
        if isinstance(value, (tuple, list)):
            return tuple(map(convert, value))
        if isinstance(value, dict):
            return find(value["value"]) if "value" in value else _variable(body, value["variable"])
        return _captured(body, value)

    name, arguments, keywords = step
    name = name[:-1] if _is_in_place(name) else _OPERATORS.get(name, name)
    arguments = convert(arguments)
    if name == "return":
        return arguments[0]
    if name.startswith("__") and isinstance(arguments[0], Proxy):
        return getattr(arguments[0], name)(*arguments[1:])
    function: Any = types.SimpleNamespace(
        __name__=name, __qualname__=name, _qualified_op_name=name if "::" in name else None
    )
    return Traced.__torch_function__(function, (), arguments, {key: convert(x) for key, x in keywords.items()})


def _is_in_place(name: str) -> bool:
    return name.endswith("_") and not name.endswith("__")


def _captured(body: Body, value: Any) -> Any:
    # The graph is guarded on the value of each plain number, so that may be compiled in.
    if isinstance(value, bool):
        return Traced(body, literal(value))
    if isinstance(value, (int, float)):
        return constant(value)
    # Eager tracing reads such a tensor on the host, which a graph cannot do. Dynamo makes NumPy's scalars into these.
    if isinstance(value, Tensor) and value.is_cpu and value.ndim == 0:
        return value.to(body.device, torch.float32 if value.dtype == torch.float64 else value.dtype)
    return value


def _variable(body: Body, number: Any) -> object:
    if isinstance(number, torch.SymBool):
        return Traced(body, literal(bool(number)))
    if isinstance(number, torch.SymInt):
        # The op widens the parameter if a value needs that.
        return Traced(body, Scalar(body.capture_number("al.i32", number), INT))  # type: ignore[arg-type]
    if isinstance(number, torch.SymFloat):
        # Torch compiles anew for each value of a float, unless that only takes part in a tensor's arithmetic.
        return torch.ones((), dtype=torch.float32, device=body.device) * cast(float, number)
    return number
