"""Allocates the results of a forward or a backward pass, and launches it. Eager calls and the custom ops share this."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from typing import TYPE_CHECKING, Any

from attnc._generated import Recipe, remember
from attnc._layout import is_aligned, new_dense

if TYPE_CHECKING:
    from torch import Tensor

# The results beside the output that a backward pass reads.
SAVED_VECTORS = ("lse", "lse_rest")


def forward(
    recipe: Recipe, arguments: Mapping[str, Any], vectors: tuple[str, ...], deterministic: bool
) -> tuple[Tensor, ...]:
    """The output, and then `vectors`."""
    q = arguments["q"]
    results = new_results(q, arguments["v"], vectors)
    kernel = recipe.forward(vectors, q.shape[1] != arguments["k"].shape[1])
    remember(kernel, recipe, deterministic)
    kernel(**arguments, **results)
    return tuple(results.values())


def new_results(q: Tensor, v: Tensor, vectors: tuple[str, ...]) -> dict[str, Tensor]:
    import torch

    rows = tuple(q.shape)[:-1]
    results = {"out": new_dense(q, (*rows, v.shape[-1]))}
    for name in vectors:
        # Packed queries are [tokens, heads, dim], and their vectors [heads, tokens].
        results[name] = q.new_empty(rows[::-1] if len(rows) == 2 else rows, dtype=torch.float32)
    return results


def backward(
    recipe: Recipe,
    arguments: Mapping[str, Any],
    d_out: Tensor | None,
    d_lse: Tensor | None,
    wanted: Iterable[str],
    deterministic: bool,
) -> list[Tensor]:
    """The gradients of the arguments `wanted`. `arguments` also holds the forward's output and SAVED_VECTORS."""
    import torch

    if d_out is None:
        d_out = torch.zeros_like(arguments["out"])
    elif not is_aligned(d_out):
        d_out = torch.empty_like(arguments["out"]).copy_(d_out)
    given = {"d_out": d_out} if d_lse is None else {"d_out": d_out, "d_lse": d_lse}
    gradients = {f"d_{name}": new_gradient(name, arguments[name]) for name in wanted}
    kernel = recipe.backward(deterministic or torch.are_deterministic_algorithms_enabled())
    kernel(**arguments, **given, **gradients)
    return list(gradients.values())


def new_gradient(name: str, tensor: Tensor) -> Tensor:
    """The kernel writes the gradients of q, k and v whole, and adds to the others in f32. Autograd converts those."""
    import torch

    if name in ("q", "k", "v"):
        return new_dense(tensor, tuple(tensor.shape))
    return tensor.new_zeros(tensor.shape, dtype=torch.float32)
