"""Text that is put together from Python files, and diagnostics that cite those files."""

import re
import unicodedata
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from attnc._program import Program


class Span(NamedTuple):
    """Lines count from 1 and columns from 0. The end is exclusive."""

    line: int
    column: int
    end_line: int
    end_column: int


class Line(NamedTuple):
    """A line for the compiler, which stands for the line `original`, at `number` in `file`.

    `columns` has the original column of each character of `text`, and then that of its end.
    """

    text: str
    file: str = ""
    number: int = 0
    original: str = ""
    columns: tuple[int, ...] = ()


def excerpt(file: str, lines: Sequence[str], numbers: range, edits: Mapping[Span, str]) -> list[Line]:
    """These lines of a file, with each span of `edits` replaced."""
    result = []
    for number in numbers:
        text = original = lines[number - 1]
        columns = list(range(len(original) + 1))
        for span in sorted((span for span in edits if span.line <= number <= span.end_line), reverse=True):
            start, new = (span.column, edits[span]) if number == span.line else (0, "")
            end, new = (span.end_column, new) if number == span.end_line else (len(original), new + " \\")
            text = text[:start] + new + text[end:]
            columns[start:end] = [start] * len(new)
        result.append(Line(text, file, number, original, tuple(columns)))
    return result


def quote(line: str, start: int, end: int) -> str:
    """The line, and below it the compiler's kind of mark under these columns."""
    indent = "".join(["\t" if character == "\t" else " " * _width(character) for character in line[:start]])
    return f"{line}\n{indent}^{'~' * sum(map(_width, line[start + 1 : end]))}"


def _width(character: str) -> int:
    return 0 if unicodedata.combining(character) else 2 if unicodedata.east_asian_width(character) in "WF" else 1


class Assembled(Program):
    """A program of such lines. `renamed` pairs the names that were made up for it with those that the user wrote."""

    def __init__(self, name: str, lines: Sequence[Line], renamed: Sequence[tuple[str, str]]) -> None:
        super().__init__(name, "".join([line.text + "\n" for line in lines]))
        self._lines = lines
        self._renamed = dict(renamed)

    def cite(self, diagnostics: str) -> str:
        place = rf"{re.escape(self.name)}:(?P<line>\d+):(?P<column>\d+)"
        return re.sub(rf"{place}(?P<message>.*)(?:\n.*\n[ \t]*(?P<mark>\^[~\t]*))?", self._move, diagnostics)

    def _move(self, found: re.Match[str]) -> str:
        line = self._lines[min(int(found["line"]), len(self._lines)) - 1]
        if not line.file:
            return found[0]
        first = min(int(found["column"]) - 1, len(line.text))
        message = re.sub(r"(?<=')\w+(?=')", lambda name: self._renamed.get(name[0], name[0]), found["message"])
        heading = f"{line.file}:{line.number}:{line.columns[first] + 1}{message}"
        if not found["mark"]:
            return heading
        last, width = first, len(found["mark"])
        while width > 0 and last < len(line.text):
            last, width = last + 1, width - _width(line.text[last])
        return f"{heading}\n{quote(line.original, line.columns[first], line.columns[last])}"
