"""PyTorch's `flex_attention`."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from typing import TYPE_CHECKING, Any

from attnc._block_masks import as_mask_function
from attnc._checks import check_axes
from attnc._drop_in import attend
from attnc._errors import ArgumentError

if TYPE_CHECKING:
    from torch import Tensor
    from torch.nn.attention.flex_attention import AuxRequest, BlockMask

_NAMES = {"score": "score_mod", "bias": "score_mod", "mask": "block_mask"}


def flex_attention(
    query: Tensor,
    key: Tensor,
    value: Tensor,
    score_mod: Callable[..., Any] | None = None,
    block_mask: BlockMask | Callable[..., Any] | None = None,
    scale: float | None = None,
    enable_gqa: bool = False,
    return_lse: bool = False,
    kernel_options: Mapping[str, Any] | None = None,
    *,
    return_aux: AuxRequest | None = None,
) -> Any:
    """Stands in for `torch.nn.attention.flex_attention.flex_attention`, and needs no `torch.compile`.

    Tensors are [batch, heads, seq, dim]. `key` and `value` may have a batch of 1.

    Args:
        score_mod: A function of (score, b, h, i, j) that replaces each scaled score.
        block_mask: A `BlockMask`, or just a function of (b, h, i, j), which is faster and needs no preparation.
        enable_gqa: Lets the heads of `key` and `value` be a divisor of those of `query`.
        return_lse: Gives (out, lse).
        kernel_options: They tune FlexAttention's own kernels, and have no effect here.
        return_aux: Gives (out, AuxOutput).
    """
    for name, tensor in (("query", query), ("key", key), ("value", value)):
        check_axes(name, tensor, ("batch", "heads", "seq", "dim"))
    if key.shape[1] != query.shape[1] and not enable_gqa:
        raise ArgumentError(
            f"argument 'key' has {key.shape[1]} heads, but 'query' has {query.shape[1]}. "
            "For grouped heads, pass enable_gqa=True"
        )
    if return_lse and return_aux is not None:
        raise ArgumentError("argument 'return_lse' cannot be given with 'return_aux'; use AuxRequest(lse=True)")
    if kernel_options is not None and not isinstance(kernel_options, Mapping):
        raise ArgumentError(f"argument 'kernel_options' must be a dict, not {type(kernel_options).__name__}")
    if key.shape[0] == 1 and value.shape[0] == 1 and query.shape[0] != 1:
        key, value = key.expand(query.shape[0], -1, -1, -1), value.expand(query.shape[0], -1, -1, -1)
    mask = _find_mask(block_mask, query, key.shape[2])

    with_lse = return_lse if return_aux is None else return_aux.lse
    out, lse = attend(query, key, value, _NAMES, scale, with_lse, score=score_mod, mask=mask)
    if return_aux is None:
        return (out, lse) if return_lse else out

    from torch.nn.attention.flex_attention import AuxOutput

    max_scores = _find_max_scores(query, key, value, scale, score_mod, mask) if return_aux.max_scores else None
    return out, AuxOutput(lse=lse, max_scores=max_scores)


def _find_mask(block_mask: Any, query: Tensor, kv_len: int) -> Any:
    if block_mask is None or callable(block_mask):
        return block_mask
    if not hasattr(block_mask, "mask_mod"):
        raise ArgumentError(
            f"argument 'block_mask' must be a BlockMask or a function of (b, h, i, j), not {type(block_mask).__name__}"
        )
    return as_mask_function(block_mask, query, kv_len)


def _find_max_scores(
    query: Tensor, key: Tensor, value: Tensor, scale: float | None, score_mod: Callable[..., Any] | None, mask: Any
) -> Tensor:
    """The kernel keeps no exact maximum, so this is a second pass. LSE(c s) / c exceeds max(s) by at most ln(n) / c."""
    import torch

    def sharpened(s: Any, b: Any, h: Any, i: Any, j: Any) -> Any:
        return (s if score_mod is None else score_mod(s, b, h, i, j)) * 2.0**24

    with torch.no_grad():
        _, lse = attend(query, key, value, _NAMES, scale, True, score=sharpened, mask=mask)
    assert lse is not None
    return lse * 2.0**-24
