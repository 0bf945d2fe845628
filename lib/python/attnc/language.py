"""The language, for kernels in Python files.

    import attnc.language as al

    @al.kernel
    def double(x: al.f32[N], y: al.f32[N]):
        for i in al.grid(al.tiles(N, 128)):
            al.store(y[i], 2.0 * al.load(x[i]))

Python never runs the body: the compiler reads its text. The builtins here are declarations for editors and `help`.
"""

import math
import sys
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

from attnc._decorators import Decorator, Type, builtin
from attnc._errors import ArgumentError
from attnc._kernel import Kernel
from attnc._placeholders import is_in_signature
from attnc._program import Expression, Function, spell_constant

if TYPE_CHECKING:

    def kernel(definition: Callable[..., Any], /) -> Kernel:
        """Something to launch. Every parameter has a type, and it returns nothing."""

    def function(definition: Callable[..., Any], /) -> Function:
        """A function that is inlined at each call, or given to a kernel as a constexpr."""

else:

    def __getattr__(name: str) -> Decorator:
        """The decorators are made on each use, since they must act before Python evaluates the signature below."""
        if name not in ("kernel", "function"):
            raise AttributeError(f"module 'attnc.language' has no attribute '{name}'")
        return Decorator(name, sys._getframe(1))

    def __dir__() -> list[str]:
        return [*globals(), "function", "kernel"]


constexpr: Any = Expression("al.constexpr")
bool: Any = Type("al.bool")
i8: Any = Type("al.i8")
u8: Any = Type("al.u8")
i16: Any = Type("al.i16")
i32: Any = Type("al.i32")
i64: Any = Type("al.i64")
f16: Any = Type("al.f16")
bf16: Any = Type("al.bf16")
f32: Any = Type("al.f32")
inf = math.inf
nan = math.nan


def auto(*candidates: Any, tune: tuple[int, ...] = ()) -> Any:
    """For a constexpr: the compiler takes the first candidate that fits. Tuning also tries those in `tune`."""
    spelled, others = (spell_constant(each, lambda function: function.name, repr) for each in (candidates, tune))
    for name, values, text in (("candidates", candidates, spelled), ("tune", tune, others)):
        if text is None and not is_in_signature(sys._getframe(1)):
            raise ArgumentError(f"argument '{name}' must hold compile-time values, not {values!r}")
    return Expression(f"al.auto({(spelled or '')[1:-1]}{f', tune={others}' if tune else ''})")


# Loops


@builtin
def grid(*axes: Any) -> Any:
    """The parallel loop over every combination. An axis is an integer, a `range` or `al.tiles`."""


@builtin
def tiles(*bounds: Any, size: Any = None) -> Any:
    """Index tiles, in order: `(n, size)` or `(start, stop, size)`. `size` is a constant multiple of 16."""


@builtin
def tile(*bounds: Any, size: Any = None) -> Any:
    """The first index tile that `al.tiles` would yield, or one with no positions."""


@builtin
def visible(f: Any, *arguments: Any, order: Any = None) -> Any:
    """A loop over `(index tile, keep)`, for the tiles of the one `al.tiles` argument that the mask `f` needs."""


@builtin
def range(*bounds: Any) -> Any:
    """A loop over integers. The bounds and the step may be run-time values."""


@builtin
def static_range(*bounds: Any) -> Any:
    """A loop over integers that is unrolled at compile time."""


# Memory


@builtin
def load(ref: Any, mask: Any = None, other: Any = None) -> Any:
    """The elements of `ref`. Where `mask` is false it gives `other`, or 0."""


@builtin
def store(ref: Any, value: Any, mask: Any = None) -> None:
    """Broadcasts, converts and writes `value` where `mask` is true."""


@builtin
def atomic_add(ref: Any, value: Any, mask: Any = None, deterministic: Any = False) -> None:
    """Adds `value` to a tensor of f32, i32 or i64."""


@builtin
def scratch(shape: Any, dtype: Any, zero: Any = False) -> Any:
    """A tensor in the launch's workspace, by which one grid hands results to a later one."""


@builtin
def paged(pages: Any, table: Any, length: Any = None) -> Any:
    """A view of the pages that a row of a table lists, end to end and cut at `length`."""


# Masks, biases, scores and their gradients


@builtin
def mask(x: Any, keep: Any, other: Any = -inf) -> Any:
    """`x` where `keep` holds, else `other`."""


@builtin
def bias(s: Any, f: Any, *arguments: Any) -> Any:
    """`s + f(*arguments)`, where each index tile reaches `f` as a position."""


@builtin
def score(s: Any, f: Any, *arguments: Any) -> Any:
    """`f(s, *arguments)` for each element, where each index tile reaches `f` as a position."""


@builtin
def peek(f: Any, *arguments: Any) -> Any:
    """`f` at the first position of each index tile, if that is known at launch as a size is. Otherwise None."""


@builtin
def gathers(f: Any, *arguments: Any) -> Any:
    """Whether `f` reads more than scalars from memory, as a compile-time bool."""


@builtin
def score_grad(ds: Any, s: Any, f: Any, *arguments: Any, accumulate: Any = True, deterministic: Any = False) -> Any:
    """The gradient of `s`, from that of `al.score(s, f, ...)`. Adds to `d_x` for each argument `x` that `f` reads."""


@builtin
def bias_grad(ds: Any, f: Any, *arguments: Any, deterministic: Any = False) -> None:
    """Adds to `d_x` for each argument `x` that `f` reads, from the gradient of `al.bias(s, f, ...)`."""


@builtin
def grad(dy: Any, f: Any, *arguments: Any, deterministic: Any = False) -> None:
    """Adds to `d_x` for each argument `x` that `f` reads, from the gradient of `f(...)`."""


# Element by element


@builtin
def exp(x: Any) -> Any:
    """e to the power `x`."""


@builtin
def exp2(x: Any) -> Any:
    """2 to the power `x`."""


@builtin
def log(x: Any) -> Any:
    """The natural logarithm."""


@builtin
def log2(x: Any) -> Any:
    """The logarithm to base 2."""


@builtin
def tanh(x: Any) -> Any:
    """The hyperbolic tangent."""


@builtin
def sigmoid(x: Any) -> Any:
    """`1 / (1 + exp(-x))`."""


@builtin
def erf(x: Any) -> Any:
    """The error function."""


@builtin
def sqrt(x: Any) -> Any:
    """The square root."""


@builtin
def rsqrt(x: Any) -> Any:
    """`1 / sqrt(x)`."""


@builtin
def abs(x: Any) -> Any:
    """The magnitude."""


@builtin
def floor(x: Any) -> Any:
    """Rounds down, and keeps the type."""


@builtin
def ceil(x: Any) -> Any:
    """Rounds up, and keeps the type."""


@builtin
def round(x: Any) -> Any:
    """Rounds to nearest, with ties to even, and keeps the type."""


@builtin
def maximum(x: Any, y: Any) -> Any:
    """The greater. A NaN loses to a number."""


@builtin
def minimum(x: Any, y: Any) -> Any:
    """The lesser. A NaN loses to a number."""


@builtin
def clamp(x: Any, min: Any, max: Any) -> Any:
    """`x`, limited to lie from `min` to `max`."""


@builtin
def where(condition: Any, x: Any, y: Any) -> Any:
    """`x` where `condition` holds, else `y`."""


@builtin
def cdiv(x: Any, y: Any) -> Any:
    """Division, rounded up."""


@builtin
def to(x: Any, dtype: Any) -> Any:
    """Converts, as `x.to(dtype)` does."""


@builtin
def bitcast(x: Any, dtype: Any) -> Any:
    """The same bits as another type."""


@builtin
def rand(seed: Any, offset: Any) -> Any:
    """A uniform f32 in [0, 1), by Philox 4x32-10."""


# Tiles


@builtin
def zeros(shape: Any, dtype: Any = f32) -> Any:
    """A tile of zeros."""


@builtin
def full(shape: Any, value: Any, dtype: Any = f32) -> Any:
    """A tile of one value."""


@builtin
def arange(start: Any, end: Any = None) -> Any:
    """The integers of `range(start)` or `range(start, end)`. The bounds are constants."""


@builtin
def rand_bits(seed: Any, stream: Any, rows: Any, columns: Any) -> Any:
    """Integers from 0 to 65,535 for two index tiles. Each depends only on the seed, the stream and its position."""


@builtin
def dot(x: Any, y: Any, acc: Any = None, input_precision: Any = None) -> Any:
    """`acc + x y` in f32, for two matrices of one float type.

    For f32 matrices, `input_precision` is "tf32x3", the default, which is as accurate as f32, or the faster "tf32".
    """


@builtin
def sum(x: Any, axis: Any = None, keep_dims: Any = False) -> Any:
    """The sum along `axis`, or over all, in f32 or i64."""


@builtin
def max(x: Any, axis: Any = None, keep_dims: Any = False) -> Any:
    """The maximum along `axis`, or over all. It passes over NaN."""


@builtin
def min(x: Any, axis: Any = None, keep_dims: Any = False) -> Any:
    """The minimum along `axis`, or over all. It passes over NaN."""


@builtin
def cumsum(x: Any, axis: Any = 0) -> Any:
    """The inclusive running sum, in f32 or i64."""


@builtin
def trans(x: Any) -> Any:
    """The transpose of a matrix, as `x.T` is."""


@builtin
def broadcast_to(x: Any, shape: Any) -> Any:
    """`x`, repeated to fill `shape`."""


@builtin
def reshape(x: Any, *shape: Any) -> Any:
    """The same elements in another shape."""


@builtin
def join(x: Any, y: Any) -> Any:
    """The two tiles, along a new last axis of size 2."""


@builtin
def split(x: Any) -> Any:
    """The two halves of a last axis of size 2."""


# The target


@builtin
def shared_bytes() -> Any:
    """The shared memory that a block has on the target, as a compile-time integer."""


@builtin
def has_wgmma() -> Any:
    """Whether the target has Hopper's warpgroup matrix instructions, as a compile-time bool."""


@builtin
def num_sms() -> Any:
    """The device's number of multiprocessors, as a size that is known at launch."""


# Checks


@builtin
def static_assert(condition: Any, message: Any = None) -> None:
    """Checks `condition` at compile time."""


@builtin
def require(condition: Any, message: Any) -> None:
    """Checks a condition on sizes and integer arguments before each launch."""


@builtin
def print(*values: Any) -> None:
    """Prints on the CPU evaluator, and is left out of the PTX."""
