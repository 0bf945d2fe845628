"""One step of a server: a mixed batch over a paged, quantised KV cache."""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING, Any, Literal

from attnc._attention import add_functions
from attnc._cache_call import CacheCall
from attnc._checks import check_bool, check_window
from attnc._compilable import compilable

if TYPE_CHECKING:
    from torch import Tensor


@compilable
def append_attention(
    q: Tensor,
    k: Tensor | None,
    v: Tensor | None,
    k_cache: Tensor,
    v_cache: Tensor,
    cache_seqlens: Tensor | int | None = None,
    cu_seqlens_q: Tensor | None = None,
    block_table: Tensor | None = None,
    *,
    layout: Literal["NHD", "HND"] = "NHD",
    cache_batch_idx: Tensor | None = None,
    cache_leftpad: Tensor | None = None,
    max_seqlen_q: int | None = None,
    causal: bool = True,
    window_size: tuple[int, int] = (-1, -1),
    tree_mask: Tensor | None = None,
    mask: Callable[..., Any] | Tensor | None = None,
    bias: Callable[..., Any] | Tensor | None = None,
    score: Callable[..., Any] | None = None,
    scale: float | None = None,
    softcap: float | None = None,
    sinks: Tensor | None = None,
    rotary_cos: Tensor | None = None,
    rotary_sin: Tensor | None = None,
    rotary_interleaved: bool = True,
    positions: Tensor | None = None,
    cache_format: Literal["int8", "fp8", "int4"] | None = None,
    k_quant_scales: Tensor | None = None,
    v_quant_scales: Tensor | None = None,
    k_dequant_scales: Tensor | None = None,
    v_dequant_scales: Tensor | None = None,
    k_zero_points: Tensor | None = None,
    v_zero_points: Tensor | None = None,
    qkv_scales: Tensor | None = None,
    qkv_bias: Tensor | None = None,
    out_format: Literal["int8", "fp8"] | None = None,
    out_scale: float | None = None,
    out_shift: Tensor | None = None,
    out_smooth: Tensor | None = None,
    split_size: int = 0,
    allow_tf32: bool = False,
    return_lse: bool = False,
    check: bool = False,
) -> Any:
    """Rotates q and k, appends k and v to the caches, and attends to all that each request then has there.

    q, k and v are [tokens, heads, dim], and so is the output. The LSE is [heads, tokens]. Without k and v, nothing is
    appended. `mask`, `bias`, `score`, `scale`, `softcap`, `sinks` and `allow_tf32` are those of `attention`, where i
    counts a request's new tokens and j its keys. docs/serving.md has the formulas of the quantisation.

    Args:
        k_cache, v_cache: [pages, slots, heads, dim] in the layout "NHD", or [pages, heads, slots, dim] in "HND".
        cache_seqlens: int32 [batch], or one number: the tokens that are already cached. By default, all the slots.
        cu_seqlens_q: int32 [batch + 1], where each request's tokens start. By default, all have equally many.
        block_table: int32 [batch, pages], each request's pages in order. By default, request b has page b.
        cache_batch_idx: int32 [batch], each request's row of `block_table`, or its page where there is none.
        cache_leftpad: int32 [batch], the position of each request's first key.
        max_seqlen_q: A promise that no request has more new tokens. One of up to 16 spares the stages of prefill.
        window_size: The keys kept on each side of a token's own, as in flash-attn. -1 sets no limit.
        tree_mask: bool [batch or 1, n, n]. Which new token sees which, in a request of up to n of them.
        rotary_cos, rotary_sin: [positions, rotary_dim / 2]. The first rotary_dim channels are rotated.
        rotary_interleaved: Pairs channel 2m with 2m + 1. Otherwise m pairs with m + rotary_dim / 2, as in NeoX.
        positions: int32 [tokens], each token's row of the rotary tables. By default, its place in the cache.
        split_size: The keys in each part of a short request. 0 balances the parts over the batch.
        check: Waits for the device, and raises an error that names each request whose lengths or pages are wrong.
    """
    scales = {
        "k_dequant_scales": k_dequant_scales,
        "v_dequant_scales": v_dequant_scales,
        "k_quant_scales": k_quant_scales,
        "v_quant_scales": v_quant_scales,
        "k_zero_points": k_zero_points,
        "v_zero_points": v_zero_points,
    }
    call = CacheCall(q, (k_cache, v_cache), layout, cache_format, scales)
    call.append(k, v)
    call.set_requests(cache_seqlens, cu_seqlens_q, block_table)
    call.add_request_vector("cache_batch_idx", cache_batch_idx)
    call.add_request_vector("cache_leftpad", cache_leftpad)
    call.limit_tokens(max_seqlen_q)
    call.add_input_scales(qkv_scales, qkv_bias)
    call.add_rotary(rotary_cos, rotary_sin, rotary_interleaved, positions)
    call.set_scale("scale", scale)
    call.add_softcap(softcap)
    add_functions(call, score, bias, check_bool("causal", causal), mask)
    call.add_window(*check_window(window_size))
    call.add_tree(tree_mask)
    call.add_sinks("sinks", sinks)
    call.quantize_output(out_format, out_scale, out_shift, out_smooth)
    call.set_split_size(split_size)
    call.set_precision(allow_tf32)
    results = call.run(return_lse, check)
    return tuple(results) if return_lse else results[0]
