"""Sparse masks at growing lengths. The time for each visible pair should stay level, and the extra memory small."""

from collections.abc import Callable
from functools import partial
from typing import Any

import torch

import attnc
from plain import count_pairs, plain_attention
from rows import Contender, Problem, Row
from variants import make_variant
from workloads import Workload, load_workloads

PEERS = ()
_CHECKED_ROWS = 256


def rows() -> list[Row]:
    return [row(workload) for workload in load_workloads("scaling")]


def row(workload: Workload) -> Row:
    return Row((workload.name, workload.length_tag), partial(_build, workload))


def _build(workload: Workload, device: str) -> Problem:
    inputs = {name: tensor.detach() for name, tensor in workload.inputs(device).items()}
    variant = make_variant(workload, device)
    sample = torch.cat([torch.tensor([0, workload.seq - 1]), torch.randperm(workload.seq)[:_CHECKED_ROWS]]).to(device)
    call: Callable[[], Any] = partial(attnc.attention, inputs["q"], inputs["k"], inputs["v"], **variant.keywords)
    pairs = count_pairs(workload, variant, device)
    reference = Contender(partial(plain_attention, inputs, variant, sample))
    return Problem(pairs * workload.flops_per_pair, Contender(call, checked_rows=sample), reference, pairs=pairs)
