"""Lets Python get through a signature that names sizes, such as `def f(x: al.f32[N], D: al.constexpr = N0 * 2)`.

Python evaluates a decorator's expression, then the defaults and annotations, and then calls the decorator. So the
expression `al.kernel` lends the module a placeholder for each name that the signature needs and Python lacks, and the
decorator takes them back. What the signature evaluates to is never used: the compiler reads its text.
"""

import builtins
import collections
import threading
from collections.abc import Callable
from types import FrameType
from typing import Any, Self

from attnc._python_source import find_definition, names_in

# A collection may end a loan while its thread holds the lock.
_lock = threading.RLock()
# The loans of each (id of a namespace, name), which several threads may have at once.
_loans: collections.Counter[tuple[int, str]] = collections.Counter()
# The ids of the frames that are evaluating a signature.
_frames: collections.Counter[int] = collections.Counter()


class Placeholder:
    """Every operation on it succeeds."""

    def absorb(self, *operands: object) -> Self:
        return self

    def __getattr__(self, name: str) -> Self:
        if name.startswith("_"):
            raise AttributeError(name)
        return self

    def __index__(self) -> int:
        return 1

    __len__ = __index__
    __call__ = __getitem__ = __neg__ = __pos__ = __abs__ = __invert__ = __round__ = absorb
    __lt__ = __le__ = __gt__ = __ge__ = absorb
    # Without this, `x in placeholder` would subscript it forever.
    __contains__ = absorb


for _operator in ("add", "sub", "mul", "truediv", "floordiv", "mod", "pow", "and", "or", "xor", "lshift", "rshift"):
    setattr(Placeholder, f"__{_operator}__", Placeholder.absorb)
    setattr(Placeholder, f"__r{_operator}__", Placeholder.absorb)

PLACEHOLDER = Placeholder()


def lend(frame: FrameType) -> Callable[[], None] | None:
    """If `frame` is evaluating a decorator, prepares it for the signature below. Gives the function that undoes it."""
    source = find_definition(frame)
    if source is None or frame.f_lineno == source.node.lineno:
        return None
    namespace, key = frame.f_globals, id(frame)
    parts = [source.node.args, *filter(None, [source.node.returns])]
    used = {name.id for part in parts for name in names_in(part)} - vars(builtins).keys()
    with _lock:
        names = [name for name in used if namespace.setdefault(name, PLACEHOLDER) is PLACEHOLDER]
        _loans.update((id(namespace), name) for name in names)
        _frames[key] += 1
    return lambda: _take_back(namespace, names, key)


def _take_back(namespace: dict[str, Any], names: list[str], frame_key: int) -> None:
    with _lock:
        _is_last(_frames, frame_key)
        for name in names:
            if _is_last(_loans, (id(namespace), name)) and namespace.get(name) is PLACEHOLDER:
                del namespace[name]


def _is_last(counts: collections.Counter[Any], key: object) -> bool:
    """Counts one less."""
    counts[key] -= 1
    return not counts[key] and not counts.pop(key)


def is_in_signature(frame: FrameType) -> bool:
    return id(frame) in _frames
