"""What the stand-ins for other libraries' functions add to `attention`: their own argument names."""

from __future__ import annotations

import re
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

from attnc._attention import attention
from attnc._errors import ArgumentError
from attnc._serving import append_attention

if TYPE_CHECKING:
    from torch import Tensor

_OPERANDS = {"q": "query", "k": "key", "v": "value", "k_cache": "key", "v_cache": "value"}


def attend(
    query: Tensor,
    key: Tensor,
    value: Tensor,
    names: Mapping[str, str],
    scale: float | None = None,
    return_lse: bool = False,
    **variant: Any,
) -> tuple[Tensor, Tensor | None]:
    """The output, and the LSE if it is asked for. `names` has the caller's names for the keywords of `attention`."""
    try:
        results = attention(query, key, value, scale=scale, return_lse=return_lse, **variant)
    except ArgumentError as error:
        raise _renamed(error, {**_OPERANDS, **names}) from None
    return (results[0], results[1]) if return_lse else (results, None)


def decode(
    query: Tensor, key: Tensor, value: Tensor, names: Mapping[str, str], scale: float | None, **variant: Any
) -> Tensor:
    """As `attend`, with the keys and values as a full cache. The output is [batch, seq, heads, dim]."""
    tokens = query.transpose(1, 2).flatten(0, 1)
    try:
        out: Tensor = append_attention(
            tokens, None, None, key, value, layout="HND", causal=False, scale=scale, **variant
        )
    except ArgumentError as error:
        raise _renamed(error, {**_OPERANDS, **names}) from None
    return out.view(query.shape[0], query.shape[2], *out.shape[1:])


def _renamed(error: ArgumentError, names: Mapping[str, str]) -> ArgumentError:
    """Only the first line changes, as the others may quote the user's source."""
    first, newline, rest = str(error).partition("\n")
    first = re.sub(r"'(\w+)'", lambda quoted: f"'{names.get(quoted[1], quoted[1])}'", first)
    return type(error)(first + newline + rest).with_traceback(error.__traceback__)
