"""Puts attention's results in autograd's graph, so that a missing backward pass is an error and not a zero."""

from collections.abc import Sequence
from typing import Any, NoReturn

import torch

from attnc._errors import Error


class Attention(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, results: tuple[torch.Tensor, ...], *inputs: object) -> tuple[torch.Tensor, ...]:
        return results

    @staticmethod
    def backward(ctx: Any, *gradients: torch.Tensor) -> NoReturn:
        raise Error(
            "attnc's attention has no backward pass yet. If no gradient should flow through it, "
            "call it under torch.no_grad() or detach its result"
        )


def forbid_backward(results: tuple[torch.Tensor, ...], inputs: Sequence[object]) -> tuple[torch.Tensor, ...]:
    tracked: tuple[torch.Tensor, ...] = Attention.apply(results, *inputs)  # type: ignore[no-untyped-call]
    return tracked
