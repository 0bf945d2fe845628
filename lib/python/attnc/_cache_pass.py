"""Allocates the results of attention over a KV cache, and launches it. Eager calls and the custom ops share this."""

from __future__ import annotations

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any, NamedTuple

from attnc._errors import ArgumentError
from attnc._generated import CacheRecipe, remember

if TYPE_CHECKING:
    from torch import Tensor

CACHES = ("k_cache", "v_cache")

# By the codes of requests.attn.
_FAULTS = {
    1: "its offsets in 'cu_seqlens_q' fall, lie outside the tokens, or span more than 'max_seqlen_q'",
    2: "its entry of 'cache_seqlens' is negative, or that of 'cache_leftpad' is not between 0 and it",
    3: "its entry of 'cache_batch_idx' names no row",
    4: "its tokens go past the capacity of its row of the cache, or of 'block_table'",
    5: "its row of 'block_table' names a page that the cache does not have",
    6: "a position of its tokens has no row in 'rotary_cos'",
}


class Plan(NamedTuple):
    """All of a call but its arguments. `out_type` names a dtype of torch."""

    functions: str
    keywords: str
    value_dim: int
    out_type: str
    with_lse: bool
    check: bool


def new_results(plan: Plan, q: Tensor) -> dict[str, Tensor]:
    import torch

    tokens, heads = q.shape[0], q.shape[1]
    results = {"out": q.new_empty((tokens, heads, plan.value_dim), dtype=getattr(torch, plan.out_type))}
    if plan.with_lse:
        results["lse"] = q.new_empty((heads, tokens), dtype=torch.float32)
    return results


def run(plan: Plan, arguments: Mapping[str, Any]) -> list[Tensor]:
    """The output, and then the LSE if the plan has it."""
    import torch

    results = new_results(plan, arguments["q"])
    given = {**arguments, **results}
    if given["k_cache"].itemsize == 1:
        given.update({name: _as_words(name, given[name]) for name in CACHES})
    if given["out"].dtype == torch.float8_e4m3fn:
        given["out"] = given["out"].view(torch.uint8)
    if plan.check:
        given["faults"] = given["q"].new_empty((given["batch_size"],), dtype=torch.int32)
    recipe = CacheRecipe(plan.functions, plan.keywords)
    kernel = recipe.forward()
    remember(kernel, recipe, False)
    kernel(**given)
    if plan.check:
        _report(given["faults"].tolist())
    return [*results.values()]


def _as_words(name: str, cache: Tensor) -> Tensor:
    import torch

    try:
        return cache.view(torch.int16)
    except RuntimeError:
        raise ArgumentError(
            f"argument '{name}' has strides {list(cache.stride())}, "
            "but each row of a quantised cache must be dense and start on an even byte"
        ) from None


def _report(faults: list[int]) -> None:
    if messages := [f"request {number}: {_FAULTS[fault]}" for number, fault in enumerate(faults) if fault]:
        raise ArgumentError("\n".join(messages))
