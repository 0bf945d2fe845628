"""Turns a contender's forward pass into its backward pass, or into both."""

import dataclasses
import functools
from collections.abc import Sequence

import torch
from torch import Tensor

from rows import Contender


def backward_pass(forward: Contender, inputs: Sequence[Tensor], d_out: Tensor) -> Contender:
    """Gives the gradients of `inputs`. The forward pass runs once, in the first call, which is not timed."""
    out = functools.cache(forward.run)
    return dataclasses.replace(forward, run=lambda: torch.autograd.grad(out(), inputs, d_out, retain_graph=True))


def both_passes(forward: Contender, inputs: Sequence[Tensor], d_out: Tensor) -> Contender:
    return dataclasses.replace(forward, run=lambda: torch.autograd.grad(forward.run(), inputs, d_out))
