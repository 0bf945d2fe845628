"""A variant in plain PyTorch, some rows at a time, so that any length fits in memory."""

import itertools
from collections.abc import Iterator, Mapping

import torch
from torch import Tensor

from variants import Variant, positions
from workloads import Workload

_PAIRS_AT_A_TIME = 2**26


def count_pairs(workload: Workload, variant: Variant, device: str) -> int:
    """The (query, key) pairs that the mask keeps, over all heads."""
    if variant.mask is None:
        return workload.pairs
    b, h, i, j = positions(workload, device)
    count = 0
    for rows in torch.split(i, _PAIRS_AT_A_TIME // workload.seq, dim=2):
        kept = variant.mask(b, h, rows, j)
        repeats = workload.batch * workload.heads * rows.numel() * workload.seq // kept.numel()
        count += repeats * int(kept.sum())
    return count


@torch.no_grad()
def plain_attention(inputs: Mapping[str, Tensor], variant: Variant, rows: Tensor | None = None) -> Tensor:
    """In f32, for these query positions or else for all. Each must see a key."""
    q, k, v = inputs["q"], inputs["k"], inputs["v"]
    results = [
        _weights(q[b, h, i].float(), k[b, kv_head].float(), variant, b, h, i) @ v[b, kv_head].float()
        for b, h, kv_head, i in _chunks(q, k, rows)
    ]
    return torch.cat(results).view(*q.shape[:2], -1, v.shape[-1])


def plain_gradients(
    inputs: Mapping[str, Tensor],
    variant: Variant,
    d_out: Tensor,
    rows: Tensor | None = None,
    kept: Tensor | None = None,
) -> tuple[Tensor, ...]:
    """dQ, dK and dV in f32, or only dQ at the query positions `rows`. Weights are zeroed where `kept` is false."""
    q, k, v = (inputs[name].detach().float() for name in ("q", "k", "v"))
    d_q, d_k, d_v = (torch.zeros_like(tensor) for tensor in (q, k, v))
    for b, h, kv_head, i in _chunks(q, k, rows):
        query, keys, values = (part.requires_grad_() for part in (q[b, h, i], k[b, kv_head], v[b, kv_head]))
        weights = _weights(query, keys, variant, b, h, i)
        out = (weights if kept is None else weights * kept[b, h, i]) @ values
        d_query, d_keys, d_values = torch.autograd.grad(out, (query, keys, values), d_out[b, h, i].float())
        d_q[b, h, i] = d_query
        d_k[b, kv_head] += d_keys
        d_v[b, kv_head] += d_values
    return (d_q, d_k, d_v) if rows is None else (d_q[:, :, rows],)


def _chunks(q: Tensor, k: Tensor, rows: Tensor | None) -> Iterator[tuple[int, int, int, Tensor]]:
    """A batch, a head, its key head and some query positions."""
    batch, heads, q_len = q.shape[:3]
    rows = torch.arange(q_len, device=q.device) if rows is None else rows
    for b, h, i in itertools.product(range(batch), range(heads), torch.split(rows, _PAIRS_AT_A_TIME // k.shape[2])):
        yield b, h, h // (heads // k.shape[1]), i


def _weights(query: Tensor, keys: Tensor, variant: Variant, b: int, h: int, i: Tensor) -> Tensor:
    s: Tensor = query @ keys.T * query.shape[-1] ** -0.5
    at = i.new_full((), b), i.new_full((), h), i[:, None], torch.arange(len(keys), device=i.device)[None, :]
    if variant.score:
        s = variant.score(s, *at)
    if variant.mask:
        s = s.masked_fill(~variant.mask(*at), -torch.inf)
    return s.softmax(-1)
