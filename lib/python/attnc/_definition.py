"""A function of a Python file as source of the language: its text, and the Python values that it names."""

import ast
import inspect
import numbers
from collections.abc import Iterator
from types import CodeType, FrameType, FunctionType
from typing import NamedTuple

from attnc._citations import Span
from attnc._errors import ArgumentError, CompileError
from attnc._placeholders import PLACEHOLDER
from attnc._program import Program
from attnc._python_source import find_definition, names_in


class Reference(NamedTuple):
    """A name from outside the function and its attributes, as in `config.width`. Span n covers n attributes."""

    path: tuple[str, ...]
    spans: tuple[Span, ...]


class Definition(Program):
    """One decorated function. The compiler sees it only once it is linked with what it refers to.

    A name in the signature is read at the definition, as Python does, and is a size if it has no value then. The other
    names are read at each launch.
    """

    def __init__(self, decorator: str, function: object, frame: FrameType | None) -> None:
        if not isinstance(function, FunctionType) or function.__name__ == "<lambda>":
            raise ArgumentError(f"@al.{decorator} takes a function that is written with def, not {function!r}")
        if hasattr(function, "__wrapped__"):
            raise ArgumentError(f"@al.{decorator} must be the innermost decorator of '{function.__name__}'")
        code = function.__code__
        source = find_definition(function)
        if source is None or source.node.name != code.co_name:
            raise CompileError(
                f"{code.co_filename}:{code.co_firstlineno}: error: Python has no source for a plain 'def "
                f"{code.co_name}'. Define it in a file or a notebook's cell, or give its text to attnc.compile"
            )
        node = source.node
        super().__init__(code.co_filename, "\n".join(source.lines[node.lineno - 1 : node.end_lineno]))
        self.decorator = decorator
        self.source = source
        self._globals = function.__globals__
        self._cells = dict(zip(code.co_freevars, function.__closure__ or (), strict=True))

        parameters = {parameter.arg for parameter in ast.walk(node.args) if isinstance(parameter, ast.arg)}
        assigned = {name.id for line in node.body for name in names_in(line) if isinstance(name.ctx, ast.Store)}
        self.variables = parameters | assigned
        in_signature = list(self._signature_references(parameters))
        self.references = in_signature + [each for line in node.body for each in self._find(line, self.variables)]

        scopes = [*_enclosing_scopes(code, frame)]
        self._fixed: dict[str, object] = {}
        for name in {reference.path[0] for reference in in_signature}:
            self._fixed[name] = next((scope[name] for scope in scopes if name in scope), self.read(name))
        # A script may well have a tensor B or a module F.
        for name in _dimension_names(node.args):
            if not isinstance(self._fixed.get(name, 0), numbers.Integral):
                self._fixed[name] = PLACEHOLDER

    def read(self, name: str) -> object:
        """The value of a name from outside the function, or PLACEHOLDER if it is left to the compiler."""
        if name in self._fixed:
            return self._fixed[name]
        if name not in self._cells:
            return self._globals.get(name, PLACEHOLDER)
        try:
            return self._cells[name].cell_contents
        except ValueError:
            return PLACEHOLDER

    def _signature_references(self, parameters: set[str]) -> Iterator[Reference]:
        arguments = self.source.node.args
        for parameter in arguments.args:
            if parameter.annotation:
                yield from self._find(parameter.annotation, parameters)
        # In `BN: al.constexpr = BN`, the default comes from outside.
        for parameter, default in zip(reversed(arguments.args), reversed(arguments.defaults), strict=False):
            yield from self._find(default, parameters - {parameter.arg})

    def _find(self, node: ast.AST, variables: set[str]) -> Iterator[Reference]:
        attributes: list[ast.Attribute] = []
        while isinstance(node, ast.Attribute):
            attributes.insert(0, node)
            node = node.value
        if not isinstance(node, ast.Name):
            for child in ast.iter_child_nodes(node):
                if not (isinstance(node, ast.AnnAssign) and child is node.annotation):
                    yield from self._find(child, variables)
        elif node.id not in variables:
            path = (node.id, *[attribute.attr for attribute in attributes])
            yield Reference(path, tuple(self.span(part) for part in (node, *attributes)))

    def span(self, node: ast.expr) -> Span:
        assert node.end_lineno is not None
        assert node.end_col_offset is not None
        start = self.source.column(node.lineno, node.col_offset)
        return Span(node.lineno, start, node.end_lineno, self.source.column(node.end_lineno, node.end_col_offset))


def _enclosing_scopes(code: CodeType, frame: FrameType | None) -> Iterator[dict[str, object]]:
    """The variables of the running code around a definition. A closure lacks those that only its signature names."""
    innermost = True
    while frame is not None:
        if any(constant is code for constant in frame.f_code.co_consts):
            # A class's variables are seen only by the signatures directly in it.
            if innermost or frame.f_code.co_flags & inspect.CO_NEWLOCALS:
                yield frame.f_locals
            code, innermost = frame.f_code, False
        frame = frame.f_back


def _dimension_names(arguments: ast.arguments) -> Iterator[str]:
    """The names that are a whole dimension of a tensor, as `N` or as `N|1`."""
    for parameter in arguments.args:
        if isinstance(parameter.annotation, ast.Subscript):
            shape = parameter.annotation.slice
            for dimension in shape.elts if isinstance(shape, ast.Tuple) else [shape]:
                match dimension:
                    case ast.Name(name) | ast.BinOp(ast.Name(name), ast.BitOr()):
                        yield name
