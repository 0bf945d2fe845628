"""Sparse masks at growing lengths. The time for each visible pair should stay level, and the extra memory small."""

from collections.abc import Callable
from functools import partial
from typing import Any

import torch

import attnc
from bounds import gradient_bound
from plain import count_pairs, plain_attention, plain_gradients
from rows import Contender, Problem, Row
from variants import make_variant
from workloads import Workload, load_workloads

PEERS = ()
_CHECKED_ROWS = 256
_RUN_OF_ROWS = 32


def rows(backward: bool) -> list[Row]:
    return [row(workload, backward) for workload in load_workloads("scaling", backward)]


def row(workload: Workload, backward: bool = False) -> Row:
    tags = (workload.name, workload.length_tag, *(["deterministic"] if workload.deterministic else []))
    return Row(tags, partial(_build_backward if backward else _build, workload))


def _build(workload: Workload, device: str) -> Problem:
    inputs = {name: tensor.detach() for name, tensor in workload.inputs(device).items()}
    variant = make_variant(workload, device)
    sample = torch.cat([torch.tensor([0, workload.seq - 1]), torch.randperm(workload.seq)[:_CHECKED_ROWS]]).to(device)
    call: Callable[[], Any] = partial(attnc.attention, inputs["q"], inputs["k"], inputs["v"], **variant.keywords)
    pairs = count_pairs(workload, variant, device)
    reference = Contender(partial(plain_attention, inputs, variant, sample))
    return Problem(pairs * workload.flops_per_pair, Contender(call, checked_rows=sample), reference, pairs=pairs)


def _build_backward(workload: Workload, device: str) -> Problem:
    inputs, variant, d_out = workload.inputs(device), make_variant(workload, device), workload.random_output(device)
    q, k, v = inputs.values()
    # The bound on a gradient's row depends on its neighbours, so the sample is made of runs.
    last = workload.seq - _RUN_OF_ROWS
    starts = torch.cat([torch.tensor([0, last]), torch.randint(last, (_CHECKED_ROWS // _RUN_OF_ROWS,))])
    sample = (starts[:, None] + torch.arange(_RUN_OF_ROWS)).flatten().to(device)
    # The forward pass runs here, so that none of its memory is counted.
    out = attnc.attention(q, k, v, deterministic=workload.deterministic, **variant.keywords)
    ours = Contender(partial(torch.autograd.grad, out, (q, k, v), d_out, retain_graph=True), checked_rows=sample)
    pairs = count_pairs(workload, variant, device)
    reference = Contender(partial(plain_gradients, inputs, variant, d_out, sample))
    return Problem(pairs * workload.backward_flops_per_pair, ours, reference, pairs=pairs, bound=gradient_bound)
