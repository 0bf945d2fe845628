"""A variant in plain PyTorch, some rows at a time, so that any length fits in memory."""

import itertools
from collections.abc import Mapping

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
    batches, heads, every_row, j = (torch.arange(size, device=q.device) for size in (*q.shape[:3], k.shape[2]))
    chunks = torch.split(every_row if rows is None else rows, _PAIRS_AT_A_TIME // len(j))
    group = q.shape[1] // k.shape[1]
    results = []
    for b, h, i in itertools.product(range(len(batches)), range(len(heads)), chunks):
        s = q[b, h, i].float() @ k[b, h // group].float().T * q.shape[-1] ** -0.5
        at = batches[b], heads[h], i[:, None], j[None, :]
        if variant.score:
            s = variant.score(s, *at)
        if variant.mask:
            s = s.masked_fill(~variant.mask(*at), -torch.inf)
        results.append(s.softmax(-1) @ v[b, h // group].float())
    return torch.cat(results).view(len(batches), len(heads), -1, v.shape[-1])
