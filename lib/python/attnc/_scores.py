"""The parts of a variant that every kind of attention call takes."""

from __future__ import annotations

from typing import TYPE_CHECKING

from attnc._checks import check_bool, check_real, is_tensor
from attnc._compilable import is_symbolic
from attnc._errors import ArgumentError
from attnc._variant import FLOATS, Body, Variant

if TYPE_CHECKING:
    from torch import Tensor

# No two positions are this far apart, as an axis has at most 2^30 elements.
_WIDEST_WINDOW = 2**30


class Scores(Variant):
    """Takes the parts in the order in which they apply. Lengths that are on the device are None."""

    batch: int
    heads: int
    kv_heads: int
    q_len: int | None = None
    kv_len: int | None = None
    _head_dim: int
    _element: str
    _allow_tf32 = False
    # How the kernel declares `q`.
    _q_annotation: str

    def check_vector(self, name: str, vector: Tensor | None, elements: tuple[str, ...], size: int) -> str:
        element = self.check_tensor(name, vector, elements)
        assert vector is not None
        if vector.shape != (size,):
            raise ArgumentError(f"argument '{name}' has shape {list(vector.shape)}, but must be [{size}]")
        return element

    def shared_head(self, body: Body, heads: str) -> str:
        """The index for query head `h` into an axis of size `heads`, whose entries serve consecutive heads."""
        # A function sees only the sizes of its own parameters, so it takes the kernel's `q` to learn `H`.
        body.declare("q", self._q_annotation, self.arguments["q"])
        return f"h // (H // {heads})"

    def add_causal(self, causal: object) -> None:
        if is_tensor(causal):
            raise ArgumentError("argument 'causal' must be a bool, 'bottom_right' or 'top_left', not a tensor")
        if causal in (True, "bottom_right"):
            self.body("mask").add_library_term("causal")
        elif causal == "top_left":
            self.body("mask").add_library_term("causal_top_left")
        elif causal not in (False, None):
            raise ArgumentError(f"argument 'causal' must be a bool, 'bottom_right' or 'top_left', not {causal!r}")

    def add_window(self, left: int | None, right: int | None) -> None:
        """Keeps this many keys on each side of the diagonal that ends at the last key."""
        if left is not None:
            mask = self.body("mask")
            mask.declare("window_left", "al.i32", reach(left))
            mask.add_term("j >= i + kv_len - q_len - window_left")
        if right is not None:
            mask = self.body("mask")
            mask.declare("window_right", "al.i32", reach(right))
            mask.add_term("j <= i + kv_len - q_len + window_right")

    def add_softcap(self, softcap: float | None) -> None:
        """0 means no cap, as in flash-attn."""
        limit = 0.0 if softcap is None else check_real("softcap", softcap)
        if limit < 0:
            raise ArgumentError(f"argument 'softcap' must not be negative, but is {limit}")
        if limit > 0:
            score = self.body("score")
            score.declare("softcap", "al.f32", limit)
            score.declare("inverse_softcap", "al.f32", 1 / limit)
            score.add_term("softcap * al.tanh(s * inverse_softcap)")

    def add_sinks(self, name: str, sinks: Tensor | None) -> None:
        if sinks is not None:
            sink = self.body("sink")
            sink.declare("sinks", f"{self.check_vector(name, sinks, FLOATS, self.heads)}[H]", sinks)
            sink.add_term("sinks[h].to(al.f32)")

    def set_scale(self, name: str, scale: float | None) -> None:
        # It is always passed, so that giving it changes nothing else about the call.
        self.arguments["scale"] = self._head_dim**-0.5 if scale is None else check_real(name, scale)

    def set_precision(self, allow_tf32: bool) -> None:
        self._allow_tf32 = check_bool("allow_tf32", allow_tf32) and self._element == "al.f32"


def reach(keys: int) -> int:
    return keys if is_symbolic(keys) else min(keys, _WIDEST_WINDOW)
