"""The forward passes of the peers.

A peer prepares its mask in its first call. That call is not timed, and if it fails only that peer is lost.
"""

import functools
from collections.abc import Callable, Mapping
from functools import partial
from typing import Any

import torch
import torch._dynamo
import torch._functorch.config
from torch import Tensor
from torch.nn.attention import SDPBackend, sdpa_kernel
from torch.nn.attention.flex_attention import BlockMask, create_block_mask, flex_attention
from torch.nn.functional import scaled_dot_product_attention

from rows import Contender
from variants import Variant, positions
from workloads import Workload

BACKENDS = {
    "cudnn": SDPBackend.CUDNN_ATTENTION,
    "fa2": SDPBackend.FLASH_ATTENTION,
    "efficient": SDPBackend.EFFICIENT_ATTENTION,
}


def sdpa(peer: str, workload: Workload, inputs: Mapping[str, Tensor]) -> Contender:
    """For a full or causal mask."""
    q, k, v = inputs["q"], inputs["k"], inputs["v"]
    options: dict[str, Any] = {"is_causal": workload.mask == "causal", "enable_gqa": q.shape[1] != k.shape[1]}
    run = partial(scaled_dot_product_attention, q, k, v, dropout_p=workload.dropout, **options)
    return Contender(run, partial(sdpa_kernel, BACKENDS[peer]))


def biased_sdpa(peer: str, workload: Workload, variant: Variant, inputs: Mapping[str, Tensor]) -> Contender:
    """For any variant that only adds to the scores."""
    q, k, v = inputs["q"], inputs["k"], inputs["v"]

    @functools.cache
    def bias() -> Tensor:
        """Additive even for a mask, because torch would convert a bool tensor on every call."""
        at = positions(workload, str(q.device))
        terms = torch.zeros((), device=q.device)
        if variant.score:
            terms = variant.score(terms, *at) if variant.dense_bias is None else variant.dense_bias
        if variant.mask:
            terms = torch.where(variant.mask(*at), terms, -torch.inf)
        return terms.to(q.dtype).contiguous()

    return Contender(
        lambda: scaled_dot_product_attention(q, k, v, attn_mask=bias()), partial(sdpa_kernel, BACKENDS[peer])
    )


def flex(workload: Workload, variant: Variant, inputs: Mapping[str, Tensor]) -> Contender:
    q, k, v = inputs["q"], inputs["k"], inputs["v"]

    @functools.cache
    def block_mask() -> BlockMask | None:
        if variant.mask is None:
            return None
        return create_block_mask(variant.mask, workload.batch, None, workload.seq, workload.seq, device=q.device)

    # With its default of three stages, a table's gradient does not fit in shared memory.
    options = {"bwd_num_stages": 2} if workload.score == "table" and workload.learned else None
    return Contender(lambda: compiled_flex()(q, k, v, variant.score, block_mask(), kernel_options=options))


@functools.cache
def compiled_flex() -> Callable[..., Any]:
    # Each row is a recompilation, and past this limit Dynamo would silently run FlexAttention unfused.
    torch._dynamo.config.recompile_limit = 256
    # A backward pass that may overwrite its saved tensors cannot be run twice.
    torch._functorch.config.donated_buffer = False
    return torch.compile(flex_attention, dynamic=False)
