"""Tensors with poison around them, so that reading or writing past an end shows."""

import torch

_MARGIN_ROWS = 3
_ROW_MULTIPLE = 16


def poison(dtype):
    if dtype.is_floating_point:
        return torch.nan
    return True if dtype == torch.bool else 0x5A


def is_poison(tensor):
    return tensor.isnan() if tensor.is_floating_point() else tensor == poison(tensor.dtype)


class Memory:
    """Each tensor has a margin after its last two axes, and rows that start on 16 bytes.

    With `bshd`, axes 1 and 2 are swapped in memory, and the margin follows the sequence axis as before.
    """

    def __init__(self, device):
        self.device = device
        self._blocks = []

    def output(self, *shape, dtype=torch.float32, bshd=False):
        padded = [*shape[:-1], (shape[-1] // _ROW_MULTIPLE + 1) * _ROW_MULTIPLE]
        if len(shape) > 1:
            padded[-2] += _MARGIN_ROWS
        block = torch.full(padded, poison(dtype), dtype=dtype, device=self.device)
        if bshd:
            block = block.transpose(1, 2).contiguous().transpose(1, 2)
        inside = tuple(slice(size) for size in shape)
        self._blocks.append((block, inside))
        return block[inside]

    def output_like(self, tensor):
        return self.output(*tensor.shape, dtype=tensor.dtype)

    def place(self, values, dtype=None, bshd=False):
        values = torch.as_tensor(values, dtype=dtype)
        return self.output(*values.shape, dtype=values.dtype, bshd=bshd).copy_(values)

    def normal(self, *shape, dtype=torch.float32, bshd=False):
        return self.place(torch.randn(shape), dtype, bshd)

    def integers(self, low, high, *shape, dtype=torch.int32):
        return self.place(torch.randint(low, high, shape), dtype)

    def check_margins(self):
        for block, inside in self._blocks:
            intact = is_poison(block)
            intact[inside] = True
            assert intact.all(), f"a kernel wrote past the end of a tensor of shape {list(block[inside].shape)}"
