"""What stands behind the names of `attnc.language` in Python."""

import functools
import sys
import weakref
from collections.abc import Callable
from types import FrameType
from typing import Any, NoReturn, TypeVar, cast

from attnc._definition import Definition
from attnc._errors import Error
from attnc._instance import Instances
from attnc._kernel import Kernel
from attnc._placeholders import PLACEHOLDER, is_in_signature, lend
from attnc._program import Expression, Function

_Signature = TypeVar("_Signature", bound=Callable[..., Any])


class Decorator(Expression):
    """`al.kernel` or `al.function`, as evaluated by `frame`."""

    def __init__(self, kind: str, frame: FrameType) -> None:
        super().__init__(f"al.{kind}")
        self._kind = kind
        # If the signature raises an exception, the decorator is dropped and never called.
        self._end_loan = weakref.finalize(self, lend(frame) or (lambda: None))

    def __call__(self, function: Callable[..., Any]) -> Kernel | Function:
        self._end_loan()
        definition = Definition(self._kind, function, sys._getframe(1))
        name = definition.source.node.name
        return Kernel(Instances(definition, name)) if self._kind == "kernel" else Function(definition, name)


class Type(Expression):
    """An element type. With a shape, it annotates a tensor."""

    def __getitem__(self, shape: object) -> object:
        return PLACEHOLDER

    def __iter__(self) -> NoReturn:
        raise TypeError(f"{self.text} is not iterable")


class _Builtin(Expression):
    def __call__(self, *arguments: object, **keywords: object) -> object:
        if is_in_signature(sys._getframe(1)):
            return PLACEHOLDER
        raise Error(
            f"{self.text} works only inside a kernel, but Python called it. "
            "Mark the function that uses it with @al.kernel or @al.function"
        )


def builtin(declaration: _Signature) -> _Signature:
    """Keeps the signature and the docstring, for editors."""
    return cast(_Signature, functools.update_wrapper(_Builtin(f"al.{declaration.__name__}"), declaration))
