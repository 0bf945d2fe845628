"""Writes the source of an attention variant, and collects its run-time arguments.

Sizes, addresses and captured numbers are arguments and never reach the source, so the source identifies the kernel.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING

from attnc._checks import is_tensor
from attnc._errors import ArgumentError
from attnc._program import TYPES

if TYPE_CHECKING:
    import torch

FLOATS = ("al.f16", "al.bf16", "al.f32")
INT32 = ("al.i32",)

_POSITIONS = {
    "mask": "b, h, i, j, q_len, kv_len",
    "bias": "b, h, i, j, q_len, kv_len",
    "score": "s, b, h, i, j",
    "sink": "h",
}
# How the terms of a function combine. Each term of a score is computed from the one before, so the last is the result.
_JOINERS = {"mask": " & ", "bias": " + "}


class Body:
    """One function of the language. `role` is the keyword by which the library's kernels take it."""

    def __init__(self, variant: Variant, role: str) -> None:
        # Holding the variant itself would close a cycle, which would keep the call's tensors until a collection.
        self.device, self._arguments = variant.device, variant.arguments
        self.role = role
        self.terms: list[str] = []
        self.parameters: dict[str, str] = {}
        self._lines: list[str] = []
        self._library_term: str | None = None
        # Called for each operation while a function is traced.
        self.observer: Callable[[], None] | None = None
        # By id. Holding the tensor keeps a temporary's id from being used again.
        self._captured: dict[int, tuple[str, torch.Tensor]] = {}

    def assign(self, expression: str) -> str:
        """The name of a new variable that holds `expression`."""
        if self.observer:
            self.observer()
        name = f"t{len(self._lines)}"
        self._lines.append(f"    {name} = {expression}\n")
        return name

    def add_term(self, expression: str) -> None:
        self.terms.append(self.assign(expression))

    def add_library_term(self, name: str) -> None:
        """Adds one of the library's functions of `(b, h, i, j)`."""
        self.add_term(f"{name}(b, h, i, j)")
        self._library_term = name

    def library_name(self) -> str | None:
        """The library's function that this one only calls. Its kernels have tiles of their own for those."""
        return self._library_term if len(self.terms) == len(self._lines) == 1 and not self.parameters else None

    def declare(self, name: str, annotation: str, value: object) -> str:
        """Adds a parameter, which the compiler lifts into the kernel."""
        self.parameters[name] = f"{name}: {annotation}"
        self._arguments[name] = value
        return name

    def capture_number(self, element: str, value: float) -> str:
        return self.declare(f"{self.role}_{len(self.parameters) + 1}", element, value)

    def capture_tensor(self, tensor: torch.Tensor, element: str) -> str:
        """The size of axis `n` is named after the tensor: `mask_1` has `MASK_1_n`. A 0-d tensor becomes a vector."""
        if id(tensor) not in self._captured:
            name = f"{self.role}_{len(self.parameters) + 1}"
            self._captured[id(tensor)] = name, tensor
            sizes = ", ".join([f"{name.upper()}_{axis}" for axis in range(tensor.ndim)]) or "1"
            self.declare(name, f"{element}[{sizes}]", tensor if tensor.ndim else tensor.unsqueeze(0))
        return self._captured[id(tensor)][0]

    def source(self) -> str:
        result = _JOINERS[self.role].join(self.terms) if self.role in _JOINERS else self.terms[-1]
        parameters = ", ".join([_POSITIONS[self.role], *self.parameters.values()])
        header = f"@al.function\ndef variant_{self.role}({parameters}):\n"
        return f"{header}{''.join(self._lines)}    return {result}\n\n"


class Variant:
    """The functions for one call of a library kernel, whose tensors are on `device`."""

    def __init__(self, device: torch.device) -> None:
        self.device = device
        self.arguments: dict[str, object] = {}
        self._bodies: dict[str, Body] = {}

    def body(self, role: str) -> Body:
        if role not in self._bodies:
            self._bodies[role] = Body(self, role)
        return self._bodies[role]

    def check_tensor(self, name: str, tensor: object, elements: tuple[str, ...]) -> str:
        """The element type of the argument `name`, which must be one of `elements`."""
        if not is_tensor(tensor):
            raise ArgumentError(f"argument '{name}' must be a torch tensor, not {type(tensor).__name__}")
        element = TYPES.get(str(tensor.dtype))
        if element not in elements:
            allowed = " or ".join(dtype for dtype, spelled in TYPES.items() if spelled in elements)
            raise ArgumentError(f"argument '{name}' has type {tensor.dtype}, but must be {allowed}")
        if tensor.device != self.device:
            raise ArgumentError(f"argument '{name}' is on {tensor.device}, but the queries are on {self.device}")
        return element

    def score_parameters(self) -> list[str]:
        """The arguments through which a gradient can flow: those of every function but the mask."""
        return [name for role, body in self._bodies.items() if role != "mask" for name in body.parameters]

    def source(self) -> tuple[str, str]:
        """The definitions of the functions, and the keywords that hand them to a kernel of the library."""
        functions = keywords = ""
        for role, body in self._bodies.items():
            name = body.library_name()
            functions += "" if name else body.source()
            keywords += f"{role}={name or f'variant_{role}'}, "
        return functions, keywords
