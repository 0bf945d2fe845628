"""Makes one program of a kernel and the functions that it uses, where these are not all from one `.attn` file.

The program holds the text of at most one such file, then the text of each Python definition, and then an assignment
for each Python value that those name. A name is changed only if it would otherwise mean two things.
"""

import ast
import functools
import itertools
import re
import sys
from collections.abc import Iterator, Mapping, Sequence
from types import FunctionType
from typing import NamedTuple

from attnc._citations import Assembled, Line, Span, excerpt, quote
from attnc._definition import Definition, Reference
from attnc._errors import ArgumentError, CompileError
from attnc._instance import Instances
from attnc._placeholders import PLACEHOLDER
from attnc._program import Function, Program, is_constant, spell_constant

# The kinds of keyword that are a function, or may hold one.
_HOLDERS = frozenset([Function, tuple, list])


class Library(Program):
    """`attnc.library`, which every program can import."""


def link(instances: Instances, keywords: Mapping[str, object]) -> tuple[Instances, Mapping[str, object]]:
    """The kernel in a program that has all it needs, and the keywords as that program spells them."""
    program = instances.program
    if _HOLDERS.isdisjoint(map(type, keywords.values())):
        if not isinstance(program, Definition):
            return instances, keywords
        return _current(instances, ()).instances, keywords
    holders = {keyword: value for keyword, value in keywords.items() if type(value) in _HOLDERS}
    given = tuple([(keyword, function) for keyword, value in holders.items() for function in _functions_in(value)])
    if not isinstance(program, Definition) and all(function.program is program for _, function in given):
        return instances, keywords
    linked = _current(instances, given)
    spelled = {name: spell_constant(value, linked.names.__getitem__, str) or value for name, value in holders.items()}
    return linked.instances, {**keywords, **spelled}


def _functions_in(value: object) -> list[Function]:
    if isinstance(value, (tuple, list)):
        return [function for item in value for function in _functions_in(item)]
    return [value] if isinstance(value, Function) else []


class _Binding(NamedTuple):
    """What the leading names `path` of a reference stood for."""

    definition: Definition
    path: tuple[str, ...]
    value: object

    def is_current(self) -> bool:
        value = self.definition.read(self.path[0])
        for attribute in self.path[1:]:
            value = getattr(value, attribute, PLACEHOLDER)
        return value is self.value


class _Linked(NamedTuple):
    """`bindings` is None if a value may change in place."""

    instances: Instances
    names: Mapping[Function, str]
    bindings: tuple[_Binding, ...] | None


_Given = tuple[tuple[str, Function], ...]


def _current(instances: Instances, given: _Given) -> _Linked:
    latest = _latest(instances, given)
    linked = latest[0]
    if linked is None or linked.bindings is None or not all(map(_Binding.is_current, linked.bindings)):
        linked = latest[0] = _Linker(instances, given).finish()
    return linked


@functools.lru_cache(maxsize=1024)
def _latest(instances: Instances, given: _Given) -> list[_Linked | None]:
    """A place for the latest program of this kernel with these functions."""
    return [None]


@functools.cache
def _instances(file: str, lines: tuple[Line, ...], renamed: tuple[tuple[str, str], ...], kernel: str) -> Instances:
    """Equal programs share their compilations, as when a function that defines a kernel runs twice."""
    return Instances(Assembled(file, lines, renamed), kernel)


class _Linker:
    def __init__(self, kernel: Instances, given: _Given) -> None:
        self._kernel = Function(kernel.program, kernel.name)
        self._file: Program | None = None
        # The kernel and the functions. A Python definition has the span and the binding of each of its references.
        self._members: dict[Function, list[tuple[Span, _Binding]]] = {}
        self._add(self._kernel, "the kernel")
        for keyword, function in given:
            self._add(function, f"argument '{keyword}'")

        bindings = [binding for uses in self._members.values() for _, binding in uses]
        self._bindings = {(id(each.definition), each.path): each for each in bindings}.values()
        # What each name at the top level holds, and the names that must stay as they are: sizes, mostly.
        self._meanings: dict[str, object] = {"al": "al"}
        self._reserved = _words(self._file) | {each.path[0] for each in bindings if each.value is PLACEHOLDER}
        self._written = self._reserved.union(*[_words(member.program) for member in self._members])
        self._renamed: dict[str, str] = {}

    def _add(self, member: Function, user: str) -> None:
        program = member.program
        if member in self._members:
            return
        uses = self._members[member] = []
        if isinstance(program, Definition):
            for reference in program.references:
                span, binding = _bind(program, reference)
                uses.append((span, binding))
                for function in _functions_in(binding.value):
                    self._add(function, f"'{'.'.join(binding.path)}' in '{member.name}'")
        elif not isinstance(program, Library):
            if self._file not in (None, program):
                assert self._file is not None
                raise ArgumentError(
                    f"{user} is a function of {program.name}, but the kernel already uses {self._file.name}; "
                    "a kernel takes functions from one .attn module only, so import them all in one"
                )
            self._file = program

    def _name(self, path: Sequence[str], meaning: object, avoided: set[str]) -> str:
        """A name at the top level for `meaning`: the one that the user wrote, unless that is taken or `avoided`."""
        written, stem = ".".join(path), "_".join(path)
        numbered = (f"{stem}_{number}" for number in itertools.count(2))
        name = next(
            name
            for name in itertools.chain([stem], numbered)
            if (name == "al" == meaning or name not in (avoided if name == written else self._written))
            and self._meanings.get(name, meaning) == meaning
        )
        self._meanings[name] = meaning
        if name != written:
            self._renamed[name] = written
        return name

    def finish(self) -> _Linked:
        text = self._file.parsed_text() if self._file else ""
        lines = [*map(Line, re.split(r"\r\n?|\n", text) if text else []), Line("import attnc.language as al")]
        names = {
            member: member.name if member.program is self._file else self._name([member.name], member, self._reserved)
            for member in self._members
        }
        definitions = [member.program for member in names if isinstance(member.program, Definition)]
        avoided = self._reserved.union(*[definition.variables for definition in definitions])
        assignments: dict[str, Line] = {}
        for member, uses in self._members.items():
            if isinstance(member.program, Library):
                lines.append(Line(f"from attnc.library import {member.name} as {names[member]}"))
            elif isinstance(member.program, Definition):
                edits = {span: self._assign(span, binding, names, avoided, assignments) for span, binding in uses}
                lines += _copy(member.program, names[member], {span: name for span, name in edits.items() if name})
        lines += assignments.values()

        file = self._file.name if self._file else "<python>"
        instances = _instances(file, tuple(lines), tuple(self._renamed.items()), names[self._kernel])
        mutable = any(_holds_list(binding.value) for binding in self._bindings)
        return _Linked(instances, names, None if mutable else tuple(self._bindings))

    def _assign(
        self, span: Span, binding: _Binding, names: dict[Function, str], avoided: set[str], lines: dict[str, Line]
    ) -> str | None:
        """Gives a value a name, and adds its assignment to `lines`. Returns the name if the text must change to it."""
        definition, path, value = binding
        if value is PLACEHOLDER:
            return None
        expression = "al" if _is_language(value) else spell_constant(value, names.__getitem__, _quote_string)
        name = self._name(path, value if isinstance(value, Function) else expression, avoided)
        if name != expression and name not in lines:
            text = f"{name} = {expression}"
            original = definition.source.lines[span.line - 1]
            lines[name] = Line(text, definition.name, span.line, original, (span.column,) * (len(text) + 1))
        return None if (name,) == path else name


def _bind(definition: Definition, reference: Reference) -> tuple[Span, _Binding]:
    """Follows a reference's attributes as far as Python has them. Those of `attnc.language` are the compiler's."""
    value = definition.read(reference.path[0])
    for count, span in enumerate(reference.spans, start=1):
        path, rest = reference.path[:count], reference.path[count:]
        if value is PLACEHOLDER or _is_language(value):
            return span, _Binding(definition, path, value)
        if rest and hasattr(value, rest[0]):
            value = getattr(value, rest[0])
        elif is_constant(value):
            return span, _Binding(definition, path, value)
        elif rest:
            raise _error(definition, reference.spans[count], f"'{'.'.join(path)}' has no attribute '{rest[0]}'")
    raise _error(definition, reference.spans[-1], f"'{'.'.join(reference.path)}' is {_describe(value)}")


def _describe(value: object) -> str:
    if isinstance(value, FunctionType):
        return "a Python function; mark it with @al.function"
    if callable(value):
        return f"a {type(value).__name__} of Python, which a kernel cannot call; use attnc.language"
    return (
        f"a {type(value).__name__}, but a kernel can capture only numbers, strings, types, functions, None and tuples "
        "of these; make it a parameter"
    )


def _error(definition: Definition, span: Span, problem: str) -> CompileError:
    line = definition.source.lines[span.line - 1]
    marked = quote(line, span.column, span.end_column if span.end_line == span.line else len(line))
    return CompileError(f"{definition.name}:{span.line}:{span.column + 1}: error: {problem}\n{marked}")


def _copy(definition: Definition, name: str, edits: dict[Span, str]) -> Iterator[Line]:
    """The definition at the top level. Only its first line has to move there, as a block may have any indentation."""
    lines, node = definition.source
    heading = re.match(r"\s*def\s+[^\s(\[]+", lines[node.lineno - 1])
    if heading:
        edits[Span(node.lineno, 0, node.lineno, heading.end())] = f"def {name}"
    match node.body[0]:
        case ast.Expr(ast.Constant(str()) as docstring):
            # The language has no raw strings.
            line, column, *_ = definition.span(docstring)
            if lines[line - 1][column] in "rRuU":
                edits[Span(line, column, line, column + 1)] = ""
    assert node.end_lineno is not None
    yield Line(f"@al.{definition.decorator}")
    yield from excerpt(definition.name, lines, range(node.lineno, node.end_lineno + 1), edits)


def _is_language(value: object) -> bool:
    return value is sys.modules.get("attnc.language", PLACEHOLDER)


def _words(program: Program | None) -> set[str]:
    return set(re.findall(r"\w+", program.parsed_text())) if program else set()


def _holds_list(value: object) -> bool:
    return isinstance(value, list) or (isinstance(value, tuple) and any(map(_holds_list, value)))


def _quote_string(text: str) -> str:
    return '"' + re.sub(r"\r\n?|\n", r"\\n", re.sub(r'["\\]', r"\\\g<0>", text)) + '"'
