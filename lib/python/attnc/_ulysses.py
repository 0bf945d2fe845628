"""Head-exchange attention: each rank trades its positions of all heads for all positions of some heads, and back."""

import math
from typing import Any

import torch
import torch.distributed as dist
from torch import Tensor

from attnc._errors import ArgumentError
from attnc._global_variant import GlobalVariant
from attnc._sharding import Sharding


def attend(sharding: Sharding, variant: GlobalVariant, sinks: Tensor | None, with_lse: bool) -> list[Tensor]:
    q, k, v, *captured = variant.release()
    ranks = sharding.size
    if q.shape[1] % ranks:
        raise ArgumentError(
            f"argument 'q' has {q.shape[1]} heads, which cannot be shared among {ranks} ranks; use ring_attention"
        )
    # Ranks whose query heads share a key head each get a copy of it.
    copies = ranks // math.gcd(k.shape[1], ranks)
    if copies > 1:
        k, v = k.repeat_interleave(copies, 1), v.repeat_interleave(copies, 1)
    heads = q.shape[1] // ranks
    first = sharding.rank * heads

    received = _exchange(sharding, [torch.stack(x.tensor_split(ranks, 1)) for x in (q, k, v)])
    q, k, v = (sharding.join(list(shards), 2) for shards in received)
    results = variant.attend(q, k, v, captured, None if sinks is None else sinks[first : first + heads], h_start=first)
    sent = [torch.stack([sharding.take(x, rank, 2) for rank in range(ranks)]) for x in results[: 1 + with_lse]]
    return [x.movedim(0, 1).flatten(1, 2) for x in _exchange(sharding, sent)]


def _exchange(sharding: Sharding, tensors: list[Tensor]) -> tuple[Tensor, ...]:
    """Entry r of each tensor goes to rank r, and entry r of each result comes from it."""
    if sharding.size == 1:
        return tuple(tensors)
    results: tuple[Tensor, ...] = _Exchange.apply(sharding, *tensors)  # type: ignore[no-untyped-call]
    return results


class _Exchange(torch.autograd.Function):
    """It is its own adjoint."""

    @staticmethod
    def forward(ctx: Any, sharding: Sharding, *tensors: Tensor) -> tuple[Tensor, ...]:
        ctx.sharding = sharding
        sent = [tensor.contiguous() for tensor in tensors]
        received = [torch.empty_like(tensor) for tensor in sent]
        pairs = zip(received, sent, strict=True)
        for request in [dist.all_to_all_single(*pair, group=sharding.group, async_op=True) for pair in pairs]:
            request.wait()
        ctx.mark_non_differentiable(
            *[x for x, need in zip(received, ctx.needs_input_grad[1:], strict=True) if not need]
        )
        return tuple(received)

    @staticmethod
    def backward(ctx: Any, *gradients: Tensor) -> tuple[Tensor | None, ...]:
        needed = ctx.needs_input_grad[1:]
        received = iter(_exchange(ctx.sharding, [x for x, need in zip(gradients, needed, strict=True) if need]))
        return None, *[next(received) if need else None for need in needed]
