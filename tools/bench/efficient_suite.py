"""What only the memory-efficient one of torch's fused back ends computes: f32, and heads of 512."""

import itertools
from functools import partial

import torch

import dense_suite
from rows import Row
from workloads import Workload

PEERS = ("efficient",)

_TOKENS = 8192
_HIDDEN = 2048
_TYPES = {"f32": torch.float32, "bf16": torch.bfloat16}
# A type, and the dims that share a mean.
_GROUPS = (("f32", (64, 128, 256)), ("bf16", (512,)), ("f32", (512,)))


def rows(backward: bool) -> list[Row]:
    return [
        row(
            Workload(name, _TOKENS // seq, _HIDDEN // dim, seq, dim, mask, dtype=_TYPES[name]),
            backward,
            f"{name} d{'/'.join(map(str, dims))}",
        )
        for name, dims in _GROUPS
        for seq, dim, mask in itertools.product((1024, 4096), dims, ("full", "causal"))
    ]


def row(workload: Workload, backward: bool, group: str) -> Row:
    return Row(workload.tags, partial(dense_suite.build, workload, backward, PEERS), group)
