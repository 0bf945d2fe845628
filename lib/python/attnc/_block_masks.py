"""FlexAttention's `BlockMask` as a mask function.

Its blocks and its `mask_mod` need not agree, and only the device could tell whether they do. So both are applied, as in
FlexAttention's kernels: a full block keeps every pair, a partial one what `mask_mod` keeps, and any other nothing.
"""

from __future__ import annotations

import weakref
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

from attnc._errors import ArgumentError
from attnc._literals import constant

if TYPE_CHECKING:
    from torch import Tensor
    from torch.nn.attention.flex_attention import BlockMask

# FlexAttention's block size for "one block, whatever the lengths".
_UNBOUNDED_BLOCK = 2**30
_PARTIAL, _FULL = 1, 2

# Each mask's table, with what it was made from. The layers of a model share a mask, and so need no launches for this.
_tables: weakref.WeakKeyDictionary[BlockMask, tuple[object, list[Tensor], Tensor]] = weakref.WeakKeyDictionary()


def as_mask_function(block_mask: BlockMask, query: Tensor, kv_len: int) -> Callable[..., Any]:
    height, width = block_mask.BLOCK_SIZE
    q_len = query.shape[2]
    if tuple(block_mask.seq_lengths) != (q_len, kv_len) and (height, width) != (_UNBOUNDED_BLOCK, _UNBOUNDED_BLOCK):
        rows, columns = block_mask.seq_lengths
        raise ArgumentError(
            f"argument 'block_mask' is for {rows} queries and {columns} keys, but there are {q_len} and {kv_len}"
        )
    if block_mask.kv_indices.device != query.device:
        raise ArgumentError(
            f"argument 'block_mask' is on {block_mask.kv_indices.device}, but the queries are on {query.device}"
        )
    table = _find_table(block_mask, -(-kv_len // width))
    if table.shape[2] * height < q_len:
        raise ArgumentError(
            f"argument 'block_mask' has {table.shape[2]} rows of blocks of {height}, too few for {q_len} queries"
        )
    mask_mod, batches, heads = block_mask.mask_mod, table.shape[0], table.shape[1]
    height, width = _fixed(height), _fixed(width)

    def keep(b: Any, h: Any, i: Any, j: Any) -> Any:
        kind = table[_cycle(b, batches, query.shape[0]), _cycle(h, heads, query.shape[1]), i // height, j // width]
        return (kind == _fixed(_FULL)) | ((kind == _fixed(_PARTIAL)) & mask_mod(b, h, i, j))

    return keep


def _fixed(number: int) -> int:
    """Under Dynamo, a number that does not change is compiled in with no mark."""
    import torch

    return number if torch.compiler.is_compiling() else constant(number)


def _cycle(index: Any, size: int, count: int) -> Any:
    """The entry for one of `count` batches or heads. A constant lets them share one analysis of the mask."""
    return _fixed(0) if size == 1 else index if size == count else index % size


def _find_table(block_mask: BlockMask, columns: int) -> Tensor:
    import torch

    lists = [block_mask.kv_num_blocks, block_mask.kv_indices]
    if block_mask.full_kv_num_blocks is not None and block_mask.full_kv_indices is not None:
        lists += [block_mask.full_kv_num_blocks, block_mask.full_kv_indices]
    on_gpu = lists[0].is_cuda
    # A graph must read the lists on each replay, and an inference tensor does not count its changes.
    if (
        torch.compiler.is_compiling()
        or (on_gpu and torch.cuda.is_current_stream_capturing())
        or any(tensor.is_inference() for tensor in lists)
    ):
        return _build_table(lists, columns)
    stream = torch.cuda.current_stream(lists[0].device).cuda_stream if on_gpu else None
    stamp = columns, stream, torch.is_inference_mode_enabled(), [(id(tensor), tensor._version) for tensor in lists]
    entry = _tables.get(block_mask)
    if entry is None or entry[0] != stamp:
        # Holding the lists keeps their ids from being used again.
        entry = _tables[block_mask] = stamp, lists, _build_table(lists, columns)
    return entry[2]


def _build_table(lists: list[Tensor], columns: int) -> Tensor:
    """The kind of each block, as [batch, heads, rows, columns + 1]. Unused entries of a list go to the last column."""
    import torch

    table = lists[0].new_zeros((*lists[0].shape, columns + 1), dtype=torch.uint8)
    for kind, counts, indices in zip((_PARTIAL, _FULL), lists[::2], lists[1::2], strict=False):
        used = torch.arange(indices.shape[-1], device=indices.device) < counts[..., None]
        table.scatter_(-1, torch.where(used & (indices >= 0), indices.long().clamp(max=columns), columns), kind)
    return table[(None,) * (4 - table.ndim)]
