"""The kernels that are generated for attention calls."""

from __future__ import annotations

import functools
import threading
from typing import NamedTuple

from attnc._errors import Error
from attnc._instance import Instances
from attnc._kernel import Kernel
from attnc._program import Program

latest = threading.local()


class Recipe(NamedTuple):
    """What the forward and backward kernels of a call have in common, as source text.

    `functions` defines the variant, and `keywords` hands it to a kernel of the library.
    """

    packed: bool
    functions: str
    keywords: str

    def forward(self, vectors: tuple[str, ...], grouped: bool) -> Kernel:
        """`vectors` are the results beside the output."""
        options = ", split_lse=True" if "lse_rest" in vectors else "" if vectors else ", lse=None"
        if grouped and not self.packed:
            options += ", pack_heads=True"
        return _specialize(self, "", options)

    def backward(self, deterministic: bool) -> Kernel:
        return _specialize(self, "_backward", f", split_lse=True, deterministic={deterministic}")


@functools.cache
def _specialize(recipe: Recipe, suffix: str, options: str) -> Kernel:
    name = ("attention_varlen" if recipe.packed else "attention") + suffix
    source = (
        f"import attnc.language as al\nfrom attnc.library import {name}, causal, causal_top_left\n\n"
        f"{recipe.functions}variant = {name}({recipe.keywords}{options})\n"
    )
    return Kernel(Instances(Program("<generated>", source), "variant"))


def remember(forward: Kernel, recipe: Recipe, deterministic: bool) -> None:
    latest.call = forward, recipe, deterministic


def last_kernel(backward: bool = False) -> Kernel:
    """The kernel that was generated for this thread's latest attention call, or for that call's backward pass."""
    if not hasattr(latest, "call"):
        raise Error("this thread has not called an attention function")
    call: tuple[Kernel, Recipe, bool] = latest.call
    forward, recipe, deterministic = call
    return recipe.backward(deterministic) if backward else forward
