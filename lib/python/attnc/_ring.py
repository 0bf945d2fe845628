"""Ring attention: each rank keeps its queries, and the keys and values go round.

A block is one chunk of queries against one chunk of keys. With `w = exp(lse_block - lse)`, the result is the sum of
`w out_block`, and so a block's results have the gradients

    d_out_block = w d_out        d_lse_block = w d_lse + sum(d_out_block (out_block - out))

The backward pass computes each block again, so a rank never holds more than a few shards.
"""

from collections.abc import Iterator
from typing import Any, NamedTuple

import torch
import torch.distributed as dist
from torch import Tensor

from attnc._errors import GradientError
from attnc._global_variant import GlobalVariant
from attnc._layout import new_dense
from attnc._sharding import Sharding

# Keys and their gradients are in flight together.
_KEYS_TAG, _GRADIENTS_TAG = 0, 2


class _Transfer:
    """Starts to send tensors to the next rank, and to receive their like from the one before."""

    def __init__(self, sharding: Sharding, tensors: list[Tensor], first_tag: int) -> None:
        self._received = tensors
        self._requests: list[dist.Work] = []
        if sharding.size == 1 or not tensors[0].numel():
            return
        self._sent = [tensor.contiguous() for tensor in tensors]
        self._received = [torch.empty_like(tensor) for tensor in self._sent]
        operations = [
            dist.P2POp(act, tensor, sharding.neighbour(step), sharding.group, tag)
            for act, step, buffers in ((dist.isend, 1, self._sent), (dist.irecv, -1, self._received))
            for tag, tensor in enumerate(buffers, first_tag)
        ]
        self._requests = dist.batch_isend_irecv(operations)

    def wait(self) -> list[Tensor]:
        for request in self._requests:
            request.wait()
        self._sent = []
        return self._received


def _circulate(sharding: Sharding, k: Tensor, v: Tensor) -> Iterator[tuple[int, Tensor, Tensor]]:
    """Each rank's number, keys and values. The next ones travel while the caller works on these."""
    for step in range(sharding.size):
        transfer = _Transfer(sharding, [k, v], _KEYS_TAG) if step + 1 < sharding.size else None
        yield (sharding.rank - step) % sharding.size, k, v
        if transfer:
            k, v = transfer.wait()


class _Block(NamedTuple):
    """`rows` and `keys` subscript the shards."""

    rows: tuple[slice, ...]
    keys: tuple[slice, ...]
    i_start: int
    j_start: int


def _blocks(sharding: Sharding, variant: GlobalVariant, owner: int, q_len: int, kv_len: int) -> Iterator[_Block]:
    """Those of this rank's queries and the keys of `owner`, but for the ones that a causal mask leaves empty."""
    for rows, i_start in sharding.spans(sharding.rank, q_len):
        for keys, j_start in sharding.spans(owner, kv_len):
            if variant.diagonal is None or j_start < i_start + rows.stop - rows.start + variant.diagonal:
                yield _Block((slice(None), slice(None), rows), (slice(None), slice(None), keys), i_start, j_start)


def _finite(top: Tensor) -> Tensor:
    """What to subtract from the logarithms of a row, which may have seen no key."""
    return top.masked_fill(top == -torch.inf, 0.0)


class Ring(torch.autograd.Function):
    @staticmethod
    def forward(
        ctx: Any, sharding: Sharding, variant: GlobalVariant, sinks: Tensor | None, *tensors: Tensor
    ) -> tuple[Tensor, Tensor]:
        q, k, v, *captured = tensors
        # An online softmax over blocks, in f32 so that the output is rounded no more often with more ranks.
        acc = q.new_zeros((*q.shape[:3], v.shape[3]), dtype=torch.float32)
        top = acc.new_full(q.shape[:3], -torch.inf)
        if sinks is not None:
            top.copy_(sinks[:, None])
        total = (top - _finite(top)).exp()
        for owner, keys, values in _circulate(sharding, k, v):
            for rows, columns, i_start, j_start in _blocks(sharding, variant, owner, q.shape[2], k.shape[2]):
                out, lse = variant.attend(
                    q[rows], keys[columns], values[columns], captured, i_start=i_start, j_start=j_start
                )
                new_top = torch.maximum(top[rows], lse)
                shift = _finite(new_top)
                rescale, weight = (top[rows] - shift).exp(), (lse - shift).exp()
                acc[rows].mul_(rescale[..., None]).addcmul_(out, weight[..., None])
                total[rows].mul_(rescale).add_(weight)
                top[rows] = new_top
        total.masked_fill_(total == 0.0, 1.0)
        out = torch.div(acc, total[..., None], out=new_dense(q, tuple(acc.shape)))
        ctx.sharding, ctx.variant = sharding, variant
        ctx.save_for_backward(out, top, total, sinks, *tensors)
        return out, top + total.log()

    @staticmethod
    def backward(ctx: Any, d_out: Tensor, d_lse: Tensor) -> tuple[Tensor | None, ...]:
        if torch.is_grad_enabled():
            raise GradientError(
                "ring attention has no double backward. Compute its gradients without create_graph=True"
            )
        sharding: Sharding = ctx.sharding
        variant: GlobalVariant = ctx.variant
        out, top, total, sinks, *tensors = ctx.saved_tensors
        shift, d_lse = _finite(top), d_lse.masked_fill(top == -torch.inf, 0.0)
        q, k, v, *captured = tensors
        needed = ctx.needs_input_grad[3:]
        wanted = [index for index, need in enumerate(needed) if need]
        travelling = [index for index in wanted if index in (1, 2)]
        sums = {index: tensors[index].new_zeros(tensors[index].shape, dtype=torch.float32) for index in wanted}

        def add_gradients(block: _Block, keys: Tensor, values: Tensor) -> None:
            rows, columns, i_start, j_start = block
            parts = [q[rows], keys[columns], values[columns], *captured]
            leaves = [part.detach().requires_grad_(need) for part, need in zip(parts, needed, strict=True)]
            with torch.enable_grad():
                results = variant.attend(leaves[0], leaves[1], leaves[2], leaves[3:], i_start=i_start, j_start=j_start)
            weight = (results[1] - shift[rows]).exp() / total[rows]
            d_part = (d_out[rows] * weight[..., None]).to(out.dtype)
            # From `d_part` as rounded, so that the kernel's sum of d_part * results[0] cancels.
            d_log = weight * d_lse[rows] + (results[0].float() - out[rows]).mul_(d_part).sum(-1)
            gradients = torch.autograd.grad(results, [leaves[index] for index in wanted], (d_part, d_log))
            for index, gradient in zip(wanted, gradients, strict=True):
                sums[index][rows if index == 0 else columns if index < 3 else ...].add_(gradient)

        # The sums for a shard of keys follow it one step behind, so they travel during the work on the next shard.
        transfer: _Transfer | None = None
        for owner, keys, values in _circulate(sharding, k, v) if wanted else ():
            for block in _blocks(sharding, variant, owner, q.shape[2], k.shape[2]):
                add_gradients(block, keys, values)
            if travelling:
                for index, earlier in zip(travelling, transfer.wait() if transfer else [], strict=False):
                    sums[index] += earlier
                transfer = _Transfer(sharding, [sums[index] for index in travelling], _GRADIENTS_TAG)
                sums |= {index: torch.zeros_like(sums[index]) for index in travelling}
        if transfer:
            sums |= zip(travelling, transfer.wait(), strict=True)

        d_sinks = None
        if ctx.needs_input_grad[2]:
            weight = (sinks[:, None] - shift).exp() / total
            d_sinks = (weight * (d_lse - (d_out.float() * out).sum(-1))).sum((0, 2))
        # Autograd converts each to the type of its tensor.
        return None, None, d_sinks, *[sums.get(index) for index in range(len(tensors))]
