"""What the stand-ins for other libraries' functions add to `attention`: any head dim, and their own argument names."""

from __future__ import annotations

import re
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

from attnc._attention import attention
from attnc._call import HEAD_DIMS
from attnc._errors import ArgumentError

if TYPE_CHECKING:
    from torch import Tensor

_OPERANDS = {"q": "query", "k": "key", "v": "value"}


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
    _check_precision(query)
    dim, value_dim = query.shape[-1], value.shape[-1]
    if key.shape[-1] != dim:
        raise ArgumentError(f"argument 'key' has head dim {key.shape[-1]}, but 'query' has {dim}")
    if scale is None and dim % HEAD_DIMS.step:
        scale = dim**-0.5
    try:
        results = attention(_pad(query), _pad(key), _pad(value), scale=scale, return_lse=return_lse, **variant)
    except ArgumentError as error:
        raise _renamed(error, {**_OPERANDS, **names}) from None
    out, lse = results if return_lse else (results, None)
    return out[..., :value_dim] if value_dim % HEAD_DIMS.step else out, lse


def _check_precision(query: Tensor) -> None:
    import torch

    if query.is_cuda and query.dtype == torch.float32 and not torch.is_autocast_enabled("cuda"):
        raise ArgumentError(
            "argument 'query' has type torch.float32, which attnc does not compute in on the GPU. "
            "Convert the tensors or the model to torch.bfloat16 or torch.float16, or call it under torch.autocast"
        )


def _pad(tensor: Tensor) -> Tensor:
    """Zeros at the end of the head dim change no score. A dim that is too wide is left for the error to show."""
    import torch

    missing = -tensor.shape[-1] % HEAD_DIMS.step
    return torch.nn.functional.pad(tensor, (0, missing)) if missing and tensor.shape[-1] < HEAD_DIMS[-1] else tensor


def _renamed(error: ArgumentError, names: Mapping[str, str]) -> ArgumentError:
    """Only the first line changes, as the others may quote the user's source."""
    first, newline, rest = str(error).partition("\n")
    first = re.sub(r"'(\w+)'", lambda quoted: f"'{names.get(quoted[1], quoted[1])}'", first)
    return type(error)(first + newline + rest).with_traceback(error.__traceback__)
