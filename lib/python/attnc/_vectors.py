"""Operations on short vectors in a traced function, such as `torch.dot(x[b, i], y[b, j])`.

A function of the language computes scalars, so a vector is unrolled into them, and its length is compiled in.
"""

import functools
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from attnc._errors import TraceError
from attnc._operations import BOOL, INT, OPERATIONS, Operation, Scalar, literal, to_kind
from attnc._variant import Body

LONGEST_VECTOR = 256


class Elements(tuple[Scalar, ...]):
    """An unrolled vector. Unlike a plain tuple among an operation's arguments, it is an operand."""

    __slots__ = ()


def map_elements(
    body: Body, operation: Operation, positional: Sequence[object], named: Mapping[str, object]
) -> Elements:
    """Applies `operation` at each index. Scalars, and vectors of one element, broadcast."""
    lengths = {len(value) for value in (*positional, *named.values()) if isinstance(value, Elements)}
    if len(lengths - {1}) > 1:
        raise TraceError(f"vectors of the lengths {sorted(lengths)} do not broadcast")

    def pick(value: object, index: int) -> object:
        return value[index % len(value)] if isinstance(value, Elements) else value

    return Elements(
        operation(body, *[pick(x, index) for x in positional], **{name: pick(x, index) for name, x in named.items()})
        for index in range(max(lengths))
    )


def _fold(name: str, convert: Callable[[Body, Scalar], Scalar] = lambda body, x: x) -> Operation:
    def reduction(body: Body, x: Elements, dim: Any = None, keepdim: object = None) -> Scalar:
        if dim is not None and dim.number not in (0, -1):
            raise TraceError("a traced vector has one axis, so 'dim' must be 0 or -1")
        return functools.reduce(functools.partial(OPERATIONS[name], body), [convert(body, element) for element in x])

    return reduction


def _to_number(body: Body, x: Scalar) -> Scalar:
    return to_kind(body, x, max(x.kind, INT))


def _to_bool(body: Body, x: Scalar) -> Scalar:
    return to_kind(body, x, BOOL)


_sum = _fold("add", _to_number)


def _mean(body: Body, x: Elements, dim: object = None, keepdim: object = None) -> Scalar:
    return OPERATIONS["div"](body, _sum(body, x, dim), literal(len(x)))


def _dot(body: Body, x: Elements, other: Elements) -> Scalar:
    if len(x) != len(other):
        raise TraceError(f"a dot product takes vectors of one length, not {len(x)} and {len(other)}")
    return _sum(body, map_elements(body, OPERATIONS["mul"], (x, other), {}))


REDUCTIONS: dict[str, Operation] = {
    "sum": _sum,
    "mean": _mean,
    "prod": _fold("mul", _to_number),
    "any": _fold("bitwise_or", _to_bool),
    "all": _fold("bitwise_and", _to_bool),
    "amax": _fold("maximum"),
    "amin": _fold("minimum"),
    **dict.fromkeys(("dot", "vdot", "inner", "matmul"), _dot),
}
