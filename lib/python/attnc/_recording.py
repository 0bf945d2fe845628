"""Carries a mask, bias or score function through Dynamo, as a list of the torch operations that it performs.

Dynamo has to run the function itself, to find what it captures and to guard on that. It cannot follow attnc's proxies,
so the function runs on placeholder tensors, under a mode that writes down each operation on them. For
`lambda b, h, i, j: table[h] * (i - 1)`, the steps after the four parameters are

    ("__getitem__", (table, {"step": 1}), {}), ("sub", ({"step": 2}, 1), {}), ("mul", ({"step": 4}, {"step": 5}), {})

and a last one that names the result. A graph can hold those, and replaying them on proxies gives the variant's source.
"""

import types
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import torch
from torch import Tensor
from torch.fx.experimental.symbolic_shapes import has_static_value
from torch.overrides import TorchFunctionMode

from attnc._errors import TraceError
from attnc._literals import constant
from attnc._operations import BOOL, FLOAT, INT, Scalar, literal
from attnc._proxies import Row, Traced
from attnc._variant import Body, Variant

# The operation's name, its arguments and its keywords.
Step = tuple[str, Sequence[Any], Mapping[str, Any]]

# What describes a placeholder, and computes nothing from it.
_QUERIES = ("__get__", "__len__", "__repr__", "dim", "size", "numel", "is_floating_point")
_KINDS = {torch.bool: BOOL, torch.int64: INT, torch.float32: FLOAT}


def record(role: str, function: Callable[..., object], device: torch.device) -> list[Step]:
    dtypes = [torch.float32] * (role == "score") + [torch.int64] * 4
    parameters = [_new_placeholder(dtype, device) for dtype in dtypes]
    recorder = _Recorder(role, device, parameters)
    with recorder:
        result = function(*parameters)
    return [*recorder.steps, ("return", (recorder.encode(result),), {})]


def _new_placeholder(dtype: torch.dtype, device: torch.device) -> Tensor:
    """It has no elements. Whatever is computed from it behind the recorder's back is then refused, as no scalar."""
    return torch.empty(0, dtype=dtype, device=device)


class _Recorder(TorchFunctionMode):
    def __init__(self, role: str, device: torch.device, parameters: Sequence[Tensor]) -> None:
        super().__init__()
        self.role = role
        self.device = device
        self.steps: list[Step] = []
        self.numbers = {parameter: number for number, parameter in enumerate(parameters)}

    def __torch_function__(
        self, func: Any, types: object, args: Sequence[Any] = (), kwargs: Mapping[str, Any] | None = None
    ) -> Any:
        kwargs = kwargs or {}
        if not self.holds_placeholder([*args, *kwargs.values()]) or func.__name__ in _QUERIES:
            return func(*args, **kwargs)
        name = "Tensor.where" if func is Tensor.where else func.__name__
        result = placeholder_for(self.role, self.device, name, args, kwargs)
        self.steps.append((name, self.encode(args), {key: self.encode(value) for key, value in kwargs.items()}))
        self.numbers[result] = len(self.numbers)
        return result

    def holds_placeholder(self, value: object) -> bool:
        if isinstance(value, Tensor):
            return value in self.numbers
        if isinstance(value, slice):
            return self.holds_placeholder((value.start, value.stop, value.step))
        if isinstance(value, (tuple, list)):
            return True in [self.holds_placeholder(item) for item in value]
        return False

    def encode(self, value: Any) -> Any:
        if isinstance(value, Tensor):
            return {"step": self.numbers[value]} if value in self.numbers else value
        if isinstance(value, tuple):
            return tuple([self.encode(item) for item in value])
        if isinstance(value, list):
            return [self.encode(item) for item in value]
        # The mark is needed, as a graph that runs step by step has plain numbers for its symbolic ones too.
        if isinstance(value, (int, float, torch.SymInt, torch.SymFloat)) and not has_static_value(value):
            return {"variable": value}
        return value


@torch.compiler.allow_in_graph  # type: ignore[misc]
def placeholder_for(
    role: str, device: torch.device, name: str, arguments: Sequence[Any], keywords: Mapping[str, Any]
) -> Tensor:
    """Tries the operation on proxies. So it has the types of eager tracing, and its errors, at the user's line."""
    body = Body(Variant(device), role)

    def convert(value: Any) -> Any:
        if isinstance(value, Tensor) and value.dtype in _KINDS and value.ndim == 1 and _is_zero(value.shape[0]):
            return Traced(body, Scalar("x", _KINDS[value.dtype]))
        if isinstance(value, (torch.SymInt, torch.SymFloat)):
            return Traced(body, Scalar("x", INT if isinstance(value, torch.SymInt) else FLOAT))
        return _operand(body, value)

    result = _apply(name, _map(convert, arguments), _map(convert, keywords))
    if isinstance(result, Traced):
        return _new_placeholder(result.dtype, device)
    # Some axes of a captured tensor are still to be indexed.
    return arguments[0].new_empty(()).expand(result.shape)  # type: ignore[no-any-return]


def _is_zero(size: int) -> bool:
    return has_static_value(size) and size == 0


def replay(steps: Sequence[Step]) -> Callable[..., object]:
    """The function of proxies that performs `steps`."""

    def function(*parameters: Traced) -> object:
        body = parameters[0]._body
        values: list[object] = [*parameters]
        used = set()

        def convert(value: Any) -> Any:
            if not isinstance(value, dict):
                return _operand(body, value)
            if "variable" in value:
                return _variable(body, value["variable"])
            used.add(value["step"])
            return values[value["step"]]

        for name, arguments, keywords in steps:
            values.append(_apply(name, _map(convert, arguments), _map(convert, keywords)))
        for number, (name, _, _) in enumerate(steps, len(parameters)):
            if _is_in_place(name) and number not in used:
                raise TraceError(f"attnc cannot trace '{name}', which works in place. Use '{name[:-1]}'")
        return values[-1]

    return function


def _map(convert: Callable[[Any], Any], values: Any) -> Any:
    """Converts the leaves of a step's arguments or keywords."""

    def visit(value: Any) -> Any:
        if isinstance(value, (tuple, list)):
            return (tuple if isinstance(value, tuple) else list)(map(visit, value))
        return convert(value)

    return {key: visit(value) for key, value in values.items()} if isinstance(values, Mapping) else visit(values)


def _operand(body: Body, value: Any) -> Any:
    """The graph is guarded on each plain number, so it may be compiled in."""
    if isinstance(value, bool):
        return Traced(body, literal(value))
    if isinstance(value, (int, float)):
        return constant(value)
    # Eager tracing reads such a tensor on the host, which a graph cannot do.
    if isinstance(value, Tensor) and value.is_cpu and value.ndim == 0:
        return value.to(body.device)
    return value


def _variable(body: Body, number: Any) -> object:
    if isinstance(number, torch.SymInt):
        # The op widens the parameter if a value needs that.
        return Traced(body, Scalar(body.capture_number("al.i32", number), INT))  # type: ignore[arg-type]
    if isinstance(number, torch.SymFloat):
        # Torch compiles anew for each value of a float, unless it meets only a tensor's arithmetic.
        return torch.ones((), dtype=torch.float32, device=body.device) * number
    return number


def _is_in_place(name: str) -> bool:
    return name.endswith("_") and not name.endswith("__")


def _apply(name: str, arguments: Sequence[Any], keywords: Mapping[str, Any]) -> Any:
    if name == "return":
        return arguments[0]
    # `x += y` arrives as `add_`. On proxies, it makes a new value.
    name = name[:-1] if _is_in_place(name) else _OPERATORS.get(name, name)
    if name.startswith("__") and not isinstance(arguments[0], Tensor):
        return getattr(arguments[0], name)(*arguments[1:])
    if name == "__getitem__" and not _holds_proxy(arguments[1]):
        return arguments[0][arguments[1]]
    if any(isinstance(value, Row) for value in arguments):
        return Row.__torch_function__()
    function = Tensor.where if name == "Tensor.where" else types.SimpleNamespace(__name__=name)
    return Traced.__torch_function__(function, (), arguments, keywords)  # type: ignore[arg-type]


_OPERATORS = {
    f"__i{name}__": f"__{name}__" for name in ("and", "or", "xor", "lshift", "rshift", "floordiv", "mod", "pow")
}


def _holds_proxy(subscript: object) -> bool:
    return any(isinstance(entry, Traced) for entry in (subscript if isinstance(subscript, tuple) else [subscript]))
