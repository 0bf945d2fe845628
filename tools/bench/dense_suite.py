"""The library's attention beside torch's cuDNN and FlashAttention-2 back ends."""

from collections.abc import Mapping
from functools import partial

import torch
from torch.nn.attention import SDPBackend, sdpa_kernel
from torch.nn.functional import scaled_dot_product_attention

import attnc
from rows import Contender, Problem, Row
from workloads import Workload, load_workloads

PEERS = ("cudnn", "fa2")
_BACKENDS = {"cudnn": SDPBackend.CUDNN_ATTENTION, "fa2": SDPBackend.FLASH_ATTENTION}


def rows() -> list[Row]:
    return [row(workload) for workload in load_workloads()]


def row(workload: Workload) -> Row:
    return Row(workload.tags, workload.flops, partial(_build, workload))


def library_kernel(workload: Workload) -> attnc.Kernel:
    mask = attnc.library.causal if workload.mask == "causal" else None
    return attnc.library.attention.specialize(head_dim=workload.dim, mask=mask)


def sdpa(peer: str, workload: Workload, inputs: Mapping[str, torch.Tensor]) -> Contender:
    q, k, v = inputs["q"], inputs["k"], inputs["v"]
    run = partial(scaled_dot_product_attention, q, k, v, is_causal=workload.mask == "causal")
    return Contender(run, partial(sdpa_kernel, _BACKENDS[peer]))


def _build(workload: Workload, device: str) -> Problem:
    inputs = workload.inputs(device)
    peers = {peer: sdpa(peer, workload, inputs) for peer in PEERS}
    # The peers write the LSE for their backward pass, so attnc writes it too.
    lse = torch.empty(workload.batch, workload.heads, workload.seq, device=device)
    # FlashAttention-2 is the reference because it compiles nothing on its first call.
    return Problem(library_kernel(workload), {**inputs, "lse": lse}, "out", inputs["q"], peers["fa2"], peers)
