"""Masks and scores through `attnc.attention`, beside FlexAttention and beside cuDNN with a dense bias."""

import functools
from collections.abc import Callable, Mapping
from functools import partial
from typing import Any

import torch
import torch._dynamo
from torch.nn.attention import SDPBackend, sdpa_kernel
from torch.nn.attention.flex_attention import BlockMask, create_block_mask, flex_attention
from torch.nn.functional import scaled_dot_product_attention

import attnc
from plain import count_pairs, plain_attention
from rows import Contender, Problem, Row
from variants import Variant, make_variant, positions
from workloads import Workload, load_workloads

PEERS = ("flex", "cudnn")


def rows() -> list[Row]:
    return [row(workload) for workload in load_workloads("variants")]


def row(workload: Workload) -> Row:
    return Row((workload.name,), partial(_build, workload))


def _build(workload: Workload, device: str) -> Problem:
    inputs, variant = workload.inputs(device), make_variant(workload, device)
    q, k, v = (inputs[name].detach() for name in ("q", "k", "v"))
    # The peers write the LSE for their backward pass, so attnc writes it too.
    call: Callable[[], Any] = partial(attnc.attention, q, k, v, return_lse=True, **variant.keywords)
    peers = {"flex": _flex(workload, variant, inputs, device)}
    # cuDNN can add to the scores, but not apply a function to them.
    if workload.score != "softcap":
        peers["cudnn"] = _cudnn(workload, variant, inputs, device)
    flops = count_pairs(workload, variant, device) * workload.flops_per_pair
    reference = Contender(partial(plain_attention, inputs, variant))
    return Problem(flops, Contender(lambda: call()[0]), reference, peers, reference_peer="flex")


@functools.cache
def compiled_flex() -> Callable[..., Any]:
    # Each row is a recompilation, and past this limit Dynamo would silently run FlexAttention unfused.
    torch._dynamo.config.recompile_limit = 256
    return torch.compile(flex_attention, dynamic=False)


# A peer prepares its mask in its first call. That call is not timed, and if it fails only that peer is lost.


def _flex(workload: Workload, variant: Variant, inputs: Mapping[str, torch.Tensor], device: str) -> Contender:
    # FlexAttention takes no gradients on the CPU.
    q, k, v = (inputs[name].detach() if device == "cpu" else inputs[name] for name in ("q", "k", "v"))

    @functools.cache
    def block_mask() -> BlockMask | None:
        if variant.mask is None:
            return None
        return create_block_mask(variant.mask, workload.batch, None, workload.seq, workload.seq, device=device)

    return Contender(lambda: compiled_flex()(q, k, v, score_mod=variant.score, block_mask=block_mask()))


def _cudnn(workload: Workload, variant: Variant, inputs: Mapping[str, torch.Tensor], device: str) -> Contender:
    q, k, v = inputs["q"], inputs["k"], inputs["v"]

    @functools.cache
    def bias() -> torch.Tensor:
        """Additive even for a mask, because torch would convert a bool tensor on every call."""
        at = positions(workload, device)
        terms = torch.zeros((), device=device)
        if variant.score:
            terms = variant.score(terms, *at) if variant.dense_bias is None else variant.dense_bias
        if variant.mask:
            terms = torch.where(variant.mask(*at), terms, -torch.inf)
        return terms.to(q.dtype).contiguous()

    return Contender(
        lambda: scaled_dot_product_attention(q, k, v, attn_mask=bias()),
        partial(sdpa_kernel, SDPBackend.CUDNN_ATTENTION),
    )
