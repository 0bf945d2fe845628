"""Tells the numbers that a traced function spells out from those that it captures.

In `i // 128 - width`, the compiler should see 128, while `width` may change without a compilation. A proxy's operator
receives a plain int either way, and its value proves nothing: `width` may be 128 today. So the question is put to the
instruction that is running. Its source range encloses those of its operands, and an operand is a literal if the
instruction with that range loads a constant.

A literal's value is part of the generated source, so a wrong answer could cost a compilation but never a result.
"""

import dis
import functools
import sys
from collections.abc import Sequence
from types import CodeType, FrameType
from typing import TypeVar, cast

from attnc._errors import ArgumentError

_Number = TypeVar("_Number", int, float)
# The start and the end, each as (line, column).
_Range = tuple[tuple[int, int], tuple[int, int]]


class ConstantInt(int):
    pass


class ConstantFloat(float):
    pass


def constant(number: _Number) -> _Number:
    """Marks a captured number to be compiled into the kernel, as a literal is. Each value is compiled separately."""
    if isinstance(number, bool) or not isinstance(number, (int, float)):
        raise ArgumentError(f"argument 'number' must be an int or a float, not {type(number).__name__}")
    return cast(_Number, ConstantInt(number) if isinstance(number, int) else ConstantFloat(number))


def user_frame() -> FrameType:
    """The innermost frame that is not attnc's."""
    frame = sys._getframe(1)
    while frame.f_globals.get("__package__") == __package__ and frame.f_back is not None:
        frame = frame.f_back
    return frame


def literal_operands(frame: FrameType) -> Sequence[object]:
    """For each operand of the frame's current instruction, in source order: its value if a literal, or else None."""
    return _literal_operands(frame.f_code, frame.f_lasti)


@functools.lru_cache(maxsize=4096)
def _literal_operands(code: CodeType, offset: int) -> Sequence[object]:
    instructions = [instruction for instruction in dis.get_instructions(code) if instruction.offset <= offset]
    whole = _range(instructions[-1])
    if whole is None:
        return ()
    # An expression's instruction follows those of its parts, so going backwards meets each operand before its parts.
    operands: list[object] = []
    start, limit = whole
    for instruction in reversed(instructions):
        part = _range(instruction)
        if part is None or part == whole or part[0] < start or part[1] > limit:
            continue
        # The indices of a subscript count as its operands.
        if instruction.opname != "BUILD_TUPLE":
            operands.append(instruction.argval if instruction.opname in ("LOAD_CONST", "LOAD_SMALL_INT") else None)
            limit = part[0]
    return operands[::-1]


def _range(instruction: dis.Instruction) -> _Range | None:
    line, end_line, column, end_column = instruction.positions or (None,) * 4
    if line is None or end_line is None or column is None or end_column is None:
        return None
    return (line, column), (end_line, end_column)
