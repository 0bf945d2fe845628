"""Masks and biases that are given as tensors over the scores, or over blocks of them."""

from __future__ import annotations

import numbers
from typing import TYPE_CHECKING

from attnc._errors import ArgumentError
from attnc._scores import Scores
from attnc._variant import FLOATS, Body

if TYPE_CHECKING:
    from torch import Tensor

_FLAGS = ("al.bool", "al.u8", "al.i8", "al.i16", "al.i32", "al.i64")


def add_mask(call: Scores, mask: Tensor) -> None:
    """A bool mask keeps where it is true, and a float mask is one more bias."""
    element = call.check_tensor("mask", mask, ("al.bool", *FLOATS))
    body = call.body("mask" if element == "al.bool" else "bias")
    load = _load(call, body, "mask", mask, element)
    body.add_term(load if element == "al.bool" else f"{load}.to(al.f32)")


def add_bias(call: Scores, bias: Tensor) -> None:
    element = call.check_tensor("bias", bias, FLOATS)
    body = call.body("bias")
    body.add_term(f"{_load(call, body, 'bias', bias, element)}.to(al.f32)")


def add_block_mask(call: Scores, block_mask: Tensor, block_size: int) -> None:
    if hasattr(block_mask, "mask_mod"):
        raise ArgumentError("argument 'block_mask' must be a tensor; for a BlockMask, pass mask=block_mask.mask_mod")
    element = call.check_tensor("block_mask", block_mask, _FLAGS)
    if not isinstance(block_size, (int, numbers.Integral)) or not 0 < block_size <= 2**30:
        raise ArgumentError(f"argument 'block_size' must be an integer from 1 to 2^30, not {block_size!r}")
    body = call.body("mask")
    load = _load(call, body, "block_mask", block_mask, element, int(block_size))
    body.add_term(load if element == "al.bool" else f"{load} != 0")


def _load(call: Scores, body: Body, name: str, tensor: Tensor, element: str, block_size: int = 1) -> str:
    """The expression for the tensor's element at (b, h, i, j).

    One spelling serves every way of sharing between batches and heads. A broadcast row or column is a literal 0, from
    which the compiler learns that the tensor is a vector.
    """
    missing = 4 - tensor.ndim
    given = (1,) * missing + tuple(tensor.shape)
    lengths = [None if length is None else -(-length // block_size) for length in (call.q_len, call.kv_len)]
    if missing < 0 or not _broadcasts(call, given, lengths):
        rows, columns = ("any" if length is None else f"1 or {length}" for length in lengths)
        heads = " or ".join(map(str, sorted({1, call.kv_heads, call.heads})))
        raise ArgumentError(
            f"argument '{name}' has shape {list(tensor.shape)}, which does not broadcast to "
            f"[batch: a divisor of {call.batch}, heads: {heads}, rows: {rows}, columns: {columns}]"
        )

    # Elements that share an address still have a gradient each.
    if not _needs_gradient(tensor):
        tensor = _without_copies(tensor)
    tensor = tensor[(None,) * missing] if missing else tensor
    row, column = (
        "0" if size == 1 and length != 1 else position if block_size == 1 else f"{position} // {block_size}"
        for position, size, length in zip("ij", tensor.shape[2:], lengths, strict=True)
    )
    size = name.upper()
    body.declare(f"{name}_tensor", f"{element}[{size}_B, {size}_H, {size}_M, {size}_N]", tensor)
    return f"{name}_tensor[b % {size}_B, {call.shared_head(body, f'{size}_H')}, {row}, {column}]"


def _without_copies(tensor: Tensor) -> Tensor:
    """Axes that were expanded get size 1. Inductor would miscompile `as_strided` for this."""
    copies = [bool(stride == 0 and size > 1) for size, stride in zip(tensor.shape, tensor.stride(), strict=True)]
    if not any(copies):
        return tensor
    first = tensor[tuple([0 if repeated else slice(None) for repeated in copies])]
    return first[tuple([None if repeated else slice(None) for repeated in copies])]


def _needs_gradient(tensor: Tensor) -> bool:
    import torch

    return tensor.requires_grad and torch.is_grad_enabled()


def _broadcasts(call: Scores, shape: tuple[int, ...], lengths: list[int | None]) -> bool:
    batch, heads, rows, columns = shape
    return (
        (call.batch % batch == 0 if batch else call.batch == 0)
        and heads in (1, call.kv_heads, call.heads)
        and (rows == 1 or lengths[0] in (rows, None))
        and (columns == 1 or lengths[1] in (columns, None))
    )
