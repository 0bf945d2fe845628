"""A parsed source file, and how Python values are spelled in its scope."""

import dataclasses
import functools
import json
import math
import numbers
import os

from attnc._dlpack import is_tensor
from attnc._errors import ArgumentError
from attnc._native import Handle, api, c_string

TYPES = {
    "torch.bool": "al.bool",
    "torch.uint8": "al.u8",
    "torch.int8": "al.i8",
    "torch.int16": "al.i16",
    "torch.int32": "al.i32",
    "torch.int64": "al.i64",
    "torch.float16": "al.f16",
    "torch.bfloat16": "al.bf16",
    "torch.float32": "al.f32",
}


class Program:
    """Source text, or with a `text` of None the file `name`. It is parsed on first use."""

    def __init__(self, name: str, text: str | None) -> None:
        self.name = name
        self.text = text

    @functools.cached_property
    def handle(self) -> Handle:
        text = None if self.text is None else self.text.encode(errors="surrogatepass")
        name = c_string(os.fsencode(self.name))
        return Handle(api().attncProgramCreate, api().attncProgramDestroy, text, len(text or b""), name)

    def contents(self) -> tuple[list[str], list[str]]:
        """The names of the kernels and of the functions that the file defines."""
        listed = json.loads(api().attncProgramContents(self.handle))
        return listed["kernels"], listed["functions"]

    def spell(self, keyword: str, value: object) -> str | None:
        """The expression of the language that `value` stands for, or None for a tensor."""
        if isinstance(value, str):
            return value
        if value is None or isinstance(value, int):
            return str(value)
        if isinstance(value, Function):
            if value.program is not self:
                raise ArgumentError(
                    f"argument '{keyword}' is a function of {value.program.name}, but the kernel is from {self.name}; "
                    "a kernel takes only the functions of its own module"
                )
            return value.name
        if is_tensor(value):
            return None
        if type(value).__module__ == "torch" and str(value) in TYPES:
            return TYPES[str(value)]
        if isinstance(value, numbers.Integral):
            return str(int(value))
        if isinstance(value, numbers.Real):
            return spell_real(float(value))
        raise ArgumentError(
            f"argument '{keyword}' must be a torch tensor, a number, a type or function of the language, "
            f"an expression in a string or None, not {type(value).__name__}"
        )


def spell_real(value: float) -> str:
    if math.isnan(value):
        return "al.inf - al.inf"
    return repr(value).replace("inf", "al.inf")


@dataclasses.dataclass(frozen=True)
class Function:
    """An `@al.function`, to be given as a constexpr to a kernel of the same module."""

    program: Program = dataclasses.field(repr=False)
    name: str
