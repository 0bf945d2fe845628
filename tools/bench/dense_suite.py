"""The library's attention beside torch's cuDNN and FlashAttention-2 back ends."""

from collections.abc import Mapping
from functools import partial

import torch
from torch.nn.attention import SDPBackend, sdpa_kernel
from torch.nn.functional import scaled_dot_product_attention

import attnc
from plain import plain_attention
from rows import Contender, Launch, Problem, Row
from variants import make_variant
from workloads import Workload, load_workloads

PEERS = ("cudnn", "fa2")
_BACKENDS = {"cudnn": SDPBackend.CUDNN_ATTENTION, "fa2": SDPBackend.FLASH_ATTENTION}


def rows() -> list[Row]:
    return [row(workload) for workload in load_workloads("dense")]


def row(workload: Workload) -> Row:
    return Row(workload.tags, partial(_build, workload))


def library_kernel(workload: Workload) -> attnc.Kernel:
    mask = attnc.library.causal if workload.mask == "causal" else None
    return attnc.library.attention.specialize(
        head_dim=workload.dim, value_dim=workload.value_dim or workload.dim, mask=mask
    )


def sdpa(peer: str, workload: Workload, inputs: Mapping[str, torch.Tensor]) -> Contender:
    q, k, v = inputs["q"], inputs["k"], inputs["v"]
    is_causal, is_grouped = workload.mask == "causal", q.shape[1] != k.shape[1]
    run = partial(scaled_dot_product_attention, q, k, v, is_causal=is_causal, enable_gqa=is_grouped)
    return Contender(run, partial(sdpa_kernel, _BACKENDS[peer]))


def _build(workload: Workload, device: str) -> Problem:
    inputs = workload.inputs(device)
    # FlashAttention-2 has one head size for keys and values.
    peers = {peer: sdpa(peer, workload, inputs) for peer in PEERS if peer != "fa2" or workload.value_dim is None}
    # The peers write the LSE for their backward pass, so attnc writes it too.
    lse = torch.empty(workload.batch, workload.heads, workload.seq, device=device)
    launch = Launch(
        library_kernel(workload), {**inputs, "lse": lse}, "out", workload.random(device, workload.value_dim)
    )
    reference = Contender(partial(plain_attention, inputs, make_variant(workload, device)))
    return Problem(workload.flops, launch, reference, peers, reference_peer="fa2")
