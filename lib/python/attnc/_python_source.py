"""Finds the text and the syntax tree of a `def` in a Python file or a notebook's cell."""

import ast
import contextlib
import functools
import inspect
import linecache
import warnings
from collections.abc import Iterator
from types import FrameType, FunctionType
from typing import NamedTuple


class Source(NamedTuple):
    """`lines` are those of the whole file, without their ends."""

    lines: tuple[str, ...]
    node: ast.FunctionDef

    def column(self, line: int, offset: int) -> int:
        """Syntax trees count a line's bytes. This counts its characters, from 0."""
        return len(self.lines[line - 1].encode()[:offset].decode())


def find_definition(owner: FunctionType | FrameType) -> Source | None:
    """The definition of a function, or the one that has a decorator or its `def` on a frame's current line."""
    if isinstance(owner, FrameType):
        code, namespace, line = owner.f_code, owner.f_globals, owner.f_lineno
    else:
        code, namespace, line = owner.__code__, owner.__globals__, owner.__code__.co_firstlineno
    linecache.checkcache(code.co_filename)
    lines = linecache.getlines(code.co_filename, namespace)
    if not lines:
        # From Python 3.13 on, this also knows what was typed at the prompt.
        with contextlib.suppress(OSError):
            lines = inspect.findsource(owner)[0]
    return _index("".join(lines)).get(line)


@functools.lru_cache(maxsize=8)
def _index(text: str) -> dict[int, Source]:
    text = text.removeprefix("\ufeff").replace("\r\n", "\n").replace("\r", "\n")
    try:
        # Python gave the file's warnings when it compiled it.
        with warnings.catch_warnings(action="ignore"):
            tree = ast.parse(text)
    except SyntaxError:
        return {}
    lines = tuple(text.split("\n"))
    return {
        line: Source(lines, node)
        for node in ast.walk(tree)
        if isinstance(node, ast.FunctionDef)
        for line in (node.lineno, *[decorator.lineno for decorator in node.decorator_list])
    }


def names_in(node: ast.AST) -> Iterator[ast.Name]:
    return (part for part in ast.walk(node) if isinstance(part, ast.Name))
