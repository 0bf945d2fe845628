"""Torch's element-wise operations, spelled in the language.

Every integer is an i64 and every float an f32. An operation takes the function that is being written, and then torch's
arguments under torch's names, with tensors and numbers as Scalars.
"""

import functools
import math
from collections.abc import Callable

from attnc._errors import TraceError
from attnc._program import TYPES, spell_real
from attnc._variant import Body

# The kinds of scalar, in the order of promotion.
BOOL, INT, FLOAT = range(3)
_ELEMENTS = ("al.bool", "al.i64", "al.f32")
_UNBOUNDED = -math.inf


class Scalar:
    """A variable or a literal of the language.

    `number` is the value of a literal. `least` bounds an integer from below, which spares an index the test for
    counting from the end.
    """

    __slots__ = ("kind", "least", "number", "text")

    def __init__(self, text: str, kind: int, least: float = _UNBOUNDED, number: float | None = None) -> None:
        self.text = text
        self.kind = kind
        self.least = 0 if kind == BOOL else least
        self.number = number


Operation = Callable[..., Scalar]


def literal(number: float) -> Scalar:
    if isinstance(number, float):
        return Scalar(f"({spell_real(float(number))})", FLOAT, number=number)
    if isinstance(number, bool):
        return Scalar(str(number), BOOL, number=number)
    return Scalar(f"({int(number)})" if number < 0 else str(int(number)), INT, number, number)


def to_kind(body: Body, x: Scalar, kind: int) -> Scalar:
    if x.kind == kind:
        return x
    if x.number is not None and (kind != INT or math.isfinite(x.number)):
        return literal((bool, int, float)[kind](x.number))
    converted = f"{x.text} != 0" if kind == BOOL else f"{x.text}.to({_ELEMENTS[kind]})"
    return Scalar(body.assign(converted), kind, 0 if x.kind == BOOL else _UNBOUNDED)


def kind_of(element: str) -> int:
    return BOOL if element == "al.bool" else INT if element[3] in "iu" else FLOAT


def _to(body: Body, x: Scalar, *targets: object, **keywords: object) -> Scalar:
    """The target is a dtype or another value. Devices and flags change nothing."""
    for target in (*targets, keywords.get("dtype"), keywords.get("other")):
        if isinstance(target, Scalar) and target.number is None:
            return to_kind(body, x, target.kind)
        if type(target).__name__ == "dtype":
            return _cast(body, x, str(target))
    return x


def _cast(body: Body, x: Scalar, dtype: str) -> Scalar:
    element = "al.f32" if dtype == "torch.float64" else TYPES.get(dtype)
    if element is None:
        raise TraceError(f"attnc cannot trace a conversion to {dtype}")
    kind = kind_of(element)
    x = to_kind(body, x, kind)
    # Cutting to 32 bits would hide positions from the mask analysis, and they fit anyway.
    if element in _ELEMENTS or element == "al.i32":
        return x
    return Scalar(body.assign(f"{x.text}.to({element}).to({_ELEMENTS[kind]})"), kind)


def _full(body: Body, like: Scalar, fill_value: Scalar, dtype: object = None, **placement: object) -> Scalar:
    return to_kind(body, fill_value, like.kind) if dtype is None else _cast(body, fill_value, str(dtype))


def _new_full(body: Body, like: Scalar, size: object, fill_value: Scalar, **keywords: object) -> Scalar:
    if size not in ((), [], (1,), [1]):
        raise TraceError("a traced function computes one element, so a new tensor must have the shape ()")
    return _full(body, like, fill_value, **keywords)


def _add(body: Body, x: Scalar, other: Scalar, *, alpha: Scalar | None = None) -> Scalar:
    y = other if alpha is None else _mul(body, other, alpha)
    kind = max(x.kind, y.kind)
    if kind == BOOL:
        return _or(body, x, y)
    return Scalar(body.assign(f"{x.text} + {y.text}"), kind, x.least + y.least)


def _sub(body: Body, x: Scalar, other: Scalar, *, alpha: Scalar | None = None) -> Scalar:
    y = other if alpha is None else _mul(body, other, alpha)
    least = _UNBOUNDED if y.number is None else x.least - y.number
    return Scalar(body.assign(f"{x.text} - {y.text}"), max(x.kind, y.kind, INT), least)


def _mul(body: Body, x: Scalar, other: Scalar) -> Scalar:
    return _and(body, x, other) if x.kind == other.kind == BOOL else _product(body, x, other)


def _keeping_sign(symbol: str, least_kind: int) -> Operation:
    """An operator whose result is not negative unless an operand is."""

    def operation(body: Body, x: Scalar, other: Scalar) -> Scalar:
        least = 0 if x.least >= 0 and other.least >= 0 else _UNBOUNDED
        return Scalar(body.assign(f"{x.text} {symbol} {other.text}"), max(x.kind, other.kind, least_kind), least)

    return operation


_product = _keeping_sign("*", INT)
_floor_divide = _keeping_sign("//", INT)


def _bitwise(symbol: str, least_kind: int = BOOL, neutral: str | None = None) -> Operation:
    spell = _keeping_sign(symbol, least_kind)

    def operation(body: Body, x: Scalar, other: Scalar) -> Scalar:
        if x.kind == FLOAT or other.kind == FLOAT:
            raise TraceError(f"'{symbol}' takes bools and integers, but an operand is a float")
        if x.text == neutral and other.kind == BOOL:
            return other
        return spell(body, x, other)

    return operation


_and = _bitwise("&", neutral="True")
_or = _bitwise("|", neutral="False")
_xor = _bitwise("^")


def _logical(bitwise: Operation) -> Operation:
    return lambda body, x, other: bitwise(body, to_kind(body, x, BOOL), to_kind(body, other, BOOL))


def _invert(body: Body, x: Scalar) -> Scalar:
    if x.kind == FLOAT:
        raise TraceError("'~' takes a bool or an integer, but its operand is a float")
    return Scalar(body.assign(f"not {x.text}" if x.kind == BOOL else f"~{x.text}"), x.kind)


def _comparison(symbol: str) -> Operation:
    return lambda body, x, other: Scalar(body.assign(f"{x.text} {symbol} {other.text}"), BOOL)


def _remainder(body: Body, x: Scalar, other: Scalar) -> Scalar:
    least = 0 if other.least >= 0 else _UNBOUNDED
    return Scalar(body.assign(f"{x.text} % {other.text}"), max(x.kind, other.kind, INT), least)


def _fmod(body: Body, x: Scalar, other: Scalar) -> Scalar:
    size = _remainder(body, _abs(body, x), _abs(body, other))
    return size if x.least >= 0 else Scalar(body.assign(f"-{size.text} if {x.text} < 0 else {size.text}"), size.kind)


def _div(body: Body, x: Scalar, other: Scalar, *, rounding_mode: str | None = None) -> Scalar:
    if rounding_mode is None:
        return Scalar(body.assign(f"{x.text} / {other.text}"), FLOAT)
    if rounding_mode == "floor":
        return _floor_divide(body, x, other)
    if rounding_mode != "trunc":
        raise TraceError(f"rounding_mode must be None, 'floor' or 'trunc', not {rounding_mode!r}")
    if FLOAT in (x.kind, other.kind):
        return _trunc(body, _div(body, x, other))
    size = _floor_divide(body, _abs(body, x), _abs(body, other))
    if x.least >= 0 and other.least >= 0:
        return size
    return Scalar(body.assign(f"-{size.text} if ({x.text} < 0) != ({other.text} < 0) else {size.text}"), INT)


def _pow(body: Body, x: Scalar, exponent: Scalar) -> Scalar:
    if FLOAT in (x.kind, exponent.kind):
        return Scalar(body.assign(f"{to_kind(body, x, FLOAT).text} ** {exponent.text}"), FLOAT)
    x, exponent = to_kind(body, x, INT), to_kind(body, exponent, INT)
    if exponent.number is not None and 0 <= exponent.number <= 64:
        return Scalar(body.assign(f"{x.text} ** {exponent.text}"), INT)
    if x.number == 2:
        return Scalar(body.assign(f"1 << {exponent.text}"), INT)
    # The language would go through floats. Squaring is exact, and six bits cover every power that fits.
    base, result = x.text, "1"
    for bit in range(6):
        result = body.assign(f"{result} * ({base} if {exponent.text} & {1 << bit} != 0 else 1)")
        base = body.assign(f"{base} * {base}") if bit < 5 else base
    return Scalar(body.assign(f"0 if {exponent.text} < 0 and al.abs({x.text}) != 1 else {result}"), INT)


def _abs(body: Body, x: Scalar) -> Scalar:
    if x.kind != FLOAT and x.least >= 0:
        return x
    return Scalar(body.assign(f"al.abs({x.text})"), x.kind, 0)


def _minimum(body: Body, x: Scalar, other: Scalar) -> Scalar:
    kind = max(x.kind, other.kind)
    if kind == BOOL:
        return _and(body, x, other)
    return Scalar(body.assign(f"al.minimum({x.text}, {other.text})"), kind, min(x.least, other.least))


def _maximum(body: Body, x: Scalar, other: Scalar) -> Scalar:
    kind = max(x.kind, other.kind)
    if kind == BOOL:
        return _or(body, x, other)
    return Scalar(body.assign(f"al.maximum({x.text}, {other.text})"), kind, max(x.least, other.least))


def _clamp(body: Body, x: Scalar, min: Scalar | None = None, max: Scalar | None = None) -> Scalar:
    x = x if min is None else _maximum(body, x, min)
    return x if max is None else _minimum(body, x, max)


def _where(body: Body, condition: Scalar, input: Scalar, other: Scalar) -> Scalar:
    if condition.kind != BOOL:
        raise TraceError("the condition of 'where' must be a bool")
    kind = max(input.kind, other.kind)
    x, y = to_kind(body, input, kind), to_kind(body, other, kind)
    return Scalar(body.assign(f"al.where({condition.text}, {x.text}, {y.text})"), kind, min(x.least, y.least))


def _formula(template: str, kind: int = FLOAT) -> Operation:
    """A function of one float."""
    return lambda body, x: Scalar(body.assign(template.format(x=to_kind(body, x, FLOAT).text)), kind)


def _rounding(template: str) -> Operation:
    rounded = _formula(template)
    return lambda body, x: rounded(body, x) if x.kind == FLOAT else x


_trunc = _rounding("al.ceil({x}) if {x} < 0 else al.floor({x})")


def _sign(body: Body, x: Scalar) -> Scalar:
    return to_kind(body, Scalar(body.assign(f"({x.text} > 0) - ({x.text} < 0)"), INT, -1), x.kind)


def _relu(body: Body, x: Scalar, inplace: object = None) -> Scalar:
    return _maximum(body, x, _ZERO)


def _gelu(body: Body, x: Scalar, approximate: str = "none") -> Scalar:
    if approximate == "none":
        return _formula(f"0.5 * {{x}} * (1.0 + al.erf({{x}} * {math.sqrt(0.5)}))")(body, x)
    if approximate != "tanh":
        raise TraceError(f"approximate must be 'none' or 'tanh', not {approximate!r}")
    # (1 + tanh(y)) / 2 is sigmoid(2 y), which does not cancel for a negative y.
    return _formula(f"{{x}} * al.sigmoid({math.sqrt(8 / math.pi)} * {{x}} * (1.0 + 0.044715 * {{x}} * {{x}}))")(body, x)


def _softplus(body: Body, x: Scalar, beta: Scalar | None = None, threshold: Scalar | None = None) -> Scalar:
    y = to_kind(body, x if beta is None else _mul(body, x, beta), FLOAT).text
    limit = "20.0" if threshold is None else threshold.text
    result = Scalar(body.assign(f"al.where({y} > {limit}, {y}, al.log(1.0 + al.exp({y})))"), FLOAT)
    return result if beta is None else _div(body, result, beta)


def _leaky_relu(body: Body, x: Scalar, negative_slope: Scalar | None = None, inplace: object = None) -> Scalar:
    slope = "0.01" if negative_slope is None else negative_slope.text
    return _formula(f"al.where({{x}} > 0.0, {{x}}, {{x}} * {slope})")(body, x)


def _elu(body: Body, x: Scalar, alpha: Scalar | None = None, inplace: object = None) -> Scalar:
    factor = "1.0" if alpha is None else alpha.text
    return _formula(f"al.where({{x}} > 0.0, {{x}}, (al.exp({{x}}) - 1.0) * {factor})")(body, x)


def _detach(body: Body, x: Scalar) -> Scalar:
    """No gradient passes through an integer."""
    if x.kind != FLOAT or x.number is not None:
        return x
    return Scalar(body.assign(f"al.bitcast(al.bitcast({x.text}, al.i32), al.f32)"), FLOAT)


def _unchanged(body: Body, x: Scalar) -> Scalar:
    return x


_ZERO, _ONE = literal(0), literal(1)
_BUILTINS = ("exp", "exp2", "log", "log2", "tanh", "sigmoid", "erf", "sqrt", "rsqrt")
_CASTS = {
    "bool": "bool",
    "byte": "uint8",
    "char": "int8",
    "short": "int16",
    "int": "int32",
    "long": "int64",
    "half": "float16",
    "bfloat16": "bfloat16",
    "float": "float32",
    "double": "float64",
}

# Each key lists the names that torch has for an operation.
_BY_NAMES: dict[str, Operation] = {
    "add": _add,
    "sub subtract": _sub,
    "mul multiply": _mul,
    "div divide true_divide": _div,
    "floor_divide": _floor_divide,
    "remainder": _remainder,
    "fmod": _fmod,
    "pow": _pow,
    "square": lambda body, x: _mul(body, x, x),
    "neg negative": lambda body, x: Scalar(body.assign(f"-{x.text}"), max(x.kind, INT)),
    "abs absolute": _abs,
    "sign sgn": _sign,
    "bitwise_and": _and,
    "bitwise_or": _or,
    "bitwise_xor": _xor,
    "bitwise_not": _invert,
    "bitwise_left_shift": _bitwise("<<", INT),
    "bitwise_right_shift": _bitwise(">>", INT),
    "logical_and": _logical(_and),
    "logical_or": _logical(_or),
    "logical_xor": _logical(_xor),
    "logical_not": lambda body, x: _invert(body, to_kind(body, x, BOOL)),
    "eq": _comparison("=="),
    "ne not_equal": _comparison("!="),
    "lt less": _comparison("<"),
    "le less_equal": _comparison("<="),
    "gt greater": _comparison(">"),
    "ge greater_equal": _comparison(">="),
    "minimum min fmin": _minimum,
    "maximum max fmax": _maximum,
    "clamp clip": _clamp,
    "clamp_min": lambda body, x, min: _maximum(body, x, min),
    "clamp_max": lambda body, x, max: _minimum(body, x, max),
    "relu": _relu,
    "where": _where,
    "masked_fill": lambda body, x, mask, value: _where(body, mask, to_kind(body, value, x.kind), x),
    **{name: _formula(f"al.{name}({{x}})") for name in _BUILTINS},
    "log10": _formula(f"al.log2({{x}}) * {math.log10(2)}"),
    "log1p": _formula("al.log(1.0 + {x})"),
    "expm1": _formula("al.exp({x}) - 1.0"),
    "reciprocal": _formula("1.0 / {x}"),
    "silu": lambda body, x, inplace=None: _formula("{x} * al.sigmoid({x})")(body, x),
    "gelu": _gelu,
    "softplus": _softplus,
    "log_sigmoid": lambda body, x: _sub(body, _ZERO, _softplus(body, _sub(body, _ZERO, x))),
    "leaky_relu": _leaky_relu,
    "elu": _elu,
    "isnan": _formula("{x} != {x}", BOOL),
    "isinf": _formula("al.abs({x}) == al.inf", BOOL),
    "isfinite": _formula("al.abs({x}) < al.inf", BOOL),
    **{name: _rounding(f"al.{name}({{x}})") for name in ("floor", "ceil", "round")},
    "trunc fix": _trunc,
    "to type": _to,
    "type_as": lambda body, x, other: to_kind(body, x, other.kind),
    **{name: functools.partial(_cast, dtype=f"torch.{dtype}") for name, dtype in _CASTS.items()},
    "full_like": _full,
    "ones_like": functools.partial(_full, fill_value=_ONE),
    "zeros_like": functools.partial(_full, fill_value=_ZERO),
    "new_full": _new_full,
    "new_ones": functools.partial(_new_full, fill_value=_ONE),
    "new_zeros": functools.partial(_new_full, fill_value=_ZERO),
    "new_tensor": lambda body, like, data, **keywords: _full(body, like, data, **keywords),
    "positive clone contiguous": _unchanged,
    # A scalar broadcasts against a vector as it is.
    "unsqueeze": lambda body, x, dim: x,
    "detach": _detach,
}
OPERATIONS = {name: operation for names, operation in _BY_NAMES.items() for name in names.split()}
