"""Carries a mask, bias or score function through Dynamo, as a list of the torch operations that it performs.

Dynamo has to run the function itself, to find what it captures and to guard on that. It cannot follow attnc's proxies,
so the function runs on placeholder tensors, under a mode that writes down each operation on them. The values 0 to 3 of
`lambda b, h, i, j: table[h] * i` are its parameters, and its steps are

    ("__getitem__", (table, {"value": 1}), {})
    ("mul", ({"value": 4}, {"value": 2}), {})
    ("return", ({"value": 5},), {})

A graph can hold those, and `_steps` turns them back into a function of proxies.
"""

import operator
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import torch
import torch._dynamo.utils
from torch import Tensor
from torch.fx.experimental.symbolic_shapes import has_static_value
from torch.overrides import TorchFunctionMode

from attnc._literals import ConstantFloat, ConstantInt
from attnc._operations import BOOL, FLOAT, INT, Scalar
from attnc._proxies import Row, Traced
from attnc._steps import Step, perform
from attnc._variant import Body, Variant

# What describes a placeholder, and computes nothing from it.
_QUERIES = ("__get__", "__len__", "__repr__", "dim", "size", "numel", "is_floating_point")
_KINDS = {torch.bool: BOOL, torch.int64: INT, torch.float32: FLOAT}
_ARITHMETIC = ("add", "sub", "mul", "truediv", "floordiv", "mod", "pow", "and", "or", "xor", "lshift", "rshift")
_OPERATORS = (*_ARITHMETIC, "eq", "ne", "lt", "le", "gt", "ge", "neg", "pos", "invert", "getitem")
# The functions whose own names would mislead. A strict export hands over Python's operators, and not the methods.
_NAMES: dict[object, str] = {
    Tensor.where: "TensorBase.where",
    operator.matmul: "matmul",
    **{getattr(operator, f"__{name}__"): f"__{name}__" for name in _OPERATORS},
    **{getattr(operator, f"__i{name}__"): f"__{name}__" for name in _ARITHMETIC},
}
# Within a checkpoint, Dynamo refuses to enter a mode, even one that is left again. It has no public way to allow that.
_allowing_side_effects: Callable[..., object] = getattr(
    torch._dynamo.utils, "_disable_side_effect_safety_checks_for_current_subtracer", operator.call
)


def record(role: str, function: Callable[..., object], device: torch.device) -> list[Step]:
    dtypes = [torch.float32] * (role == "score") + [torch.int64] * 4
    parameters = [_new_placeholder((), dtype, device) for dtype in dtypes]
    recorder = _Recorder(role, device, parameters)
    result = _allowing_side_effects(recorder.run, function, parameters)
    return [*recorder.steps, ("return", (recorder.encode(result, recorder.numbers),), {})]


def _new_placeholder(shape: Sequence[int], dtype: torch.dtype, device: torch.device) -> Tensor:
    """It has no data, so that a value which is computed from it unrecorded is refused, and not taken as captured.

    A scalar's is empty instead of on the meta device, since functions make tensors with `device=i.device`.
    """
    return torch.empty(shape, dtype=dtype, device="meta") if shape else torch.empty(0, dtype=dtype, device=device)


class _Recorder(TorchFunctionMode):
    def __init__(self, role: str, device: torch.device, parameters: Sequence[Tensor]) -> None:
        super().__init__()
        self.role = role
        self.device = device
        self.steps: list[Step] = []
        self.numbers = {parameter: number for number, parameter in enumerate(parameters)}

    def run(self, function: Callable[..., object], parameters: Sequence[Tensor]) -> object:
        with self:
            return function(*parameters)

    def __torch_function__(
        self, func: Any, types: object, args: Sequence[Any] = (), kwargs: Mapping[str, Any] | None = None
    ) -> Any:
        kwargs = kwargs or {}
        if not self.holds_placeholder([*args, *kwargs.values()]) or _name(func) in _QUERIES:
            return func(*args, **kwargs)
        name = _name(func)
        if name in ("__iter__", "unbind") and args[0].ndim == 1 and args[0].is_meta:
            elements = [self.perform("__getitem__", (args[0], index), {}) for index in range(args[0].shape[0])]
            return iter(elements) if name == "__iter__" else tuple(elements)
        return self.perform(name, args, kwargs)

    def perform(self, name: str, arguments: Sequence[Any], keywords: Mapping[str, Any]) -> Tensor:
        result: Tensor = placeholder_for(self.role, self.device, self.step(name, arguments, keywords, None))
        self.steps.append(self.step(name, arguments, keywords, self.numbers))
        self.numbers[result] = len(self.numbers)
        return result

    def holds_placeholder(self, value: object) -> bool:
        if isinstance(value, Tensor):
            return value in self.numbers
        if isinstance(value, (tuple, list)):
            return True in [self.holds_placeholder(item) for item in value]
        return False

    def step(
        self, name: str, arguments: Sequence[Any], keywords: Mapping[str, Any], numbers: Mapping[Tensor, int] | None
    ) -> Step:
        return name, self.encode(arguments, numbers), {key: self.encode(x, numbers) for key, x in keywords.items()}

    def encode(self, value: Any, numbers: Mapping[Tensor, int] | None) -> Any:
        """Without `numbers`, a placeholder stands for itself."""
        if isinstance(value, Tensor):
            return {"value": value if numbers is None else numbers[value]} if value in self.numbers else value
        if isinstance(value, tuple):
            return tuple([self.encode(item, numbers) for item in value])
        if isinstance(value, list):
            return [self.encode(item, numbers) for item in value]
        if isinstance(value, (ConstantInt, ConstantFloat)):
            value = value.real
        # A graph that is run node by node has plain numbers for its symbolic ones too, so these need a mark.
        if isinstance(value, (int, float, torch.SymInt, torch.SymFloat)) and not has_static_value(value):
            return {"variable": value}
        return value


def _name(function: Any) -> str:
    if function in _NAMES:
        return _NAMES[function]
    if isinstance(function, torch._ops.OpOverload):
        function = function.overloadpacket
    name: str = function._qualified_op_name if isinstance(function, torch._ops.OpOverloadPacket) else function.__name__
    return name


@torch.compiler.allow_in_graph  # type: ignore[misc]
def placeholder_for(role: str, device: torch.device, step: Step) -> Tensor:
    """Tries the step on proxies. So its result has the type of eager tracing, and an error is at the user's line."""
    body = Body(Variant(device), role)

    def to_proxy(placeholder: Tensor) -> object:
        if placeholder.is_meta:
            return Row(body, torch.empty((), dtype=placeholder.dtype, device=device).expand(placeholder.shape), ())
        return Traced(body, Scalar("x", _KINDS[placeholder.dtype]))

    result = perform(body, step, to_proxy)
    element = result
    while element.shape:
        element = element[0]
    return _new_placeholder(result.shape, element.dtype, device)
