"""Dropout's seed, and the pattern that follows from it."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, cast

from attnc import library
from attnc._checks import check_probability, to_integer
from attnc._compilable import compilable, is_eager
from attnc._errors import ArgumentError
from attnc._variant import Variant

if TYPE_CHECKING:
    import torch


def draw_seed(device: torch.device) -> torch.Tensor:
    """The seed stays on the device, so nothing waits for it, and each replay of a CUDA graph draws a new one."""
    import torch

    return torch.randint(2**63 - 1, (1,), dtype=torch.int64, device=device)


@compilable
def dropout_pattern(
    shape: Sequence[int], dropout_p: float, device: torch.device | str = "cpu", *, seed: torch.Tensor | None = None
) -> torch.Tensor:
    """The pairs that dropout keeps, as a bool tensor whose `shape` is [batch, heads, queries, keys].

    It draws its seed as an attention call does, so the same state of torch's generator gives that call's pattern.
    `seed`, an int64 tensor of one element on `device`, is used in place of that draw.
    """
    import torch

    probability = check_probability("dropout_p", dropout_p)
    try:
        sizes = [to_integer(size) for size in shape]
    except TypeError:
        sizes = []
    if len(sizes) != 4 or any(size < 0 for size in sizes):
        raise ArgumentError(f"argument 'shape' must be four sizes, [batch, heads, queries, keys], not {shape!r}")
    kept = torch.empty(sizes, dtype=torch.bool, device=device)
    if seed is None and not probability:
        return kept.fill_(True)
    seed = draw_seed(kept.device) if seed is None else seed
    if not is_eager(kept):
        from attnc import ops

        Variant(kept.device).check_tensor("seed", seed, ("al.i64",))
        return cast(torch.Tensor, ops.dropout_pattern(seed, sizes, probability))
    library.dropout_pattern(kept=kept, dropout_p=probability, dropout_seed=seed)
    return kept
