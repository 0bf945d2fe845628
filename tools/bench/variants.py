"""A workload's mask and score, as the Python functions that both attnc and FlexAttention are given."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor

from workloads import Workload

Mask = Callable[[Tensor, Tensor, Tensor, Tensor], Tensor]
Score = Callable[[Tensor, Tensor, Tensor, Tensor, Tensor], Tensor]

_SOFTCAP = 50.0


@dataclass(frozen=True)
class Variant:
    """Where a function only reads a dense tensor, attnc is given that tensor in its place.

    `learned` is the tensor of the score whose gradient is wanted.
    """

    mask: Mask | None = None
    score: Score | None = None
    dense_mask: Tensor | None = None
    dense_bias: Tensor | None = None
    learned: Tensor | None = None

    @property
    def keywords(self) -> dict[str, Any]:
        """For `attnc.attention`."""
        mask = {"mask": self.mask if self.dense_mask is None else self.dense_mask}
        return {**mask, **({"score": self.score} if self.dense_bias is None else {"bias": self.dense_bias})}


def make_variant(workload: Workload, device: str) -> Variant:
    if workload.mask == "tensor":
        kept = _documents(workload, device)(*positions(workload, device)).repeat(workload.batch, 1, 1, 1)
        return Variant(mask=lambda b, h, i, j: kept[b, 0, i, j], dense_mask=kept)
    mask = None if workload.mask == "full" else _MASKS[workload.mask](workload, device)
    if workload.score == "tensor":
        terms = torch.randn(workload.heads, workload.seq, workload.seq, dtype=torch.bfloat16, device=device)
        learned = terms.requires_grad_() if workload.learned else None
        return Variant(mask, lambda s, b, h, i, j: s + terms[h, i, j], dense_bias=terms[None], learned=learned)
    if workload.score == "table":
        table = torch.randn(workload.heads, 2 * workload.reach + 1, device=device)
        learned = table.requires_grad_() if workload.learned else None
        return Variant(mask, _relative(table, workload.reach), learned=learned)
    return Variant(mask, None if workload.score is None else _SCORES[workload.score](workload, device))


def positions(workload: Workload, device: str) -> tuple[Tensor, Tensor, Tensor, Tensor]:
    """b, h, i and j, each along its own axis, so that a function's result has only the axes that it depends on."""
    b, h, i = (torch.arange(size, device=device) for size in (workload.batch, workload.heads, workload.seq))
    return b.view(-1, 1, 1, 1), h.view(1, -1, 1, 1), i.view(1, 1, -1, 1), i.view(1, 1, 1, -1)


def _segment_ids(workload: Workload, device: str) -> Tensor:
    lengths = torch.tensor(workload.lengths).repeat(-(-workload.seq // sum(workload.lengths)))
    return torch.repeat_interleave(lengths)[: workload.seq].to(device, torch.int32)


def _causal(workload: Workload, device: str) -> Mask:
    return lambda b, h, i, j: j <= i


def _window(workload: Workload, device: str) -> Mask:
    reach = workload.reach
    return lambda b, h, i, j: (j <= i) & (i - j <= reach)


def _prefix(workload: Workload, device: str) -> Mask:
    reach = workload.reach
    return lambda b, h, i, j: (j < reach) | (j <= i)


def _documents(workload: Workload, device: str) -> Mask:
    ids = _segment_ids(workload, device)
    return lambda b, h, i, j: (ids[i] == ids[j]) & (j <= i)


def _shared_question(workload: Workload, device: str) -> Mask:
    """As in FlashMask, each key has a range of rows that cannot see it: here, those after the key's own answer."""
    stops = torch.tensor(workload.lengths, device=device).cumsum(0)
    stops[0] = workload.seq
    hidden = torch.full((workload.batch, 1, workload.seq, 2), workload.seq, dtype=torch.int32, device=device)
    hidden[..., 0] = stops[_segment_ids(workload, device)]
    return lambda b, h, i, j: (j <= i) & ((i < hidden[b, 0, j, 0]) | (i >= hidden[b, 0, j, 1]))


def _neighbourhood(workload: Workload, device: str) -> Mask:
    width, reach = workload.image_width, workload.reach
    return lambda b, h, i, j: ((i // width - j // width).abs() <= reach) & ((i % width - j % width).abs() <= reach)


def _alibi(workload: Workload, device: str) -> Score:
    slopes = torch.exp2(-8 * torch.arange(1, workload.heads + 1, device=device) / workload.heads)
    return lambda s, b, h, i, j: s + slopes[h] * (j - i)


def _softcap(workload: Workload, device: str) -> Score:
    return lambda s, b, h, i, j: _SOFTCAP * torch.tanh(s / _SOFTCAP)


def _relative(table: Tensor, reach: int) -> Score:
    return lambda s, b, h, i, j: s + table[h, torch.clamp(j - i, -reach, reach) + reach]


_MASKS = {
    "causal": _causal,
    "window": _window,
    "prefix": _prefix,
    "documents": _documents,
    "shared-question": _shared_question,
    "neighbourhood": _neighbourhood,
}
_SCORES = {"alibi": _alibi, "softcap": _softcap}
