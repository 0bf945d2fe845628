"""The shapes in workloads.toml, their FLOPs and their inputs."""

import itertools
import tomllib
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch


@dataclass(frozen=True)
class Workload:
    """`reach`, `image_width` and `lengths` are parameters of the mask or the score.

    `learned` asks for the gradient of the score's tensor. `only` limits the workload to "forward" or "backward".
    """

    name: str
    batch: int = 2
    heads: int = 16
    seq: int = 8192
    dim: int = 128
    mask: str = "full"
    score: str | None = None
    kv_heads: int | None = None
    value_dim: int | None = None
    reach: int = 0
    image_width: int = 0
    lengths: tuple[int, ...] = ()
    dropout: float = 0.0
    learned: bool = False
    deterministic: bool = False
    page: int = 0
    cache_format: str | None = None
    only: str | None = None
    dtype: torch.dtype = torch.bfloat16

    @property
    def length_tag(self) -> str:
        return f"{self.seq // 1024}k" if self.seq % 1024 == 0 else str(self.seq)

    @property
    def tags(self) -> tuple[str, ...]:
        return self.name, self.length_tag, f"d{self.dim}", self.mask

    @property
    def pairs(self) -> int:
        """The (query, key) pairs that a full or causal mask keeps, over all heads."""
        per_head = {"full": self.seq**2, "causal": self.seq * (self.seq + 1) // 2}[self.mask]
        return self.batch * self.heads * per_head

    @property
    def flops_per_pair(self) -> int:
        """A multiply and an add per channel, in each of two dots."""
        return 2 * (self.dim + (self.value_dim or self.dim))

    @property
    def backward_flops_per_pair(self) -> int:
        """Five dots in place of two."""
        return self.flops_per_pair * 5 // 2

    @property
    def flops(self) -> int:
        return self.pairs * self.flops_per_pair

    def random(self, device: str, dim: int | None = None, heads: int | None = None) -> torch.Tensor:
        """BSHD in memory, viewed as BHSD. The card is limited by power, so zeros would run faster than these."""
        shape = self.batch, self.seq, heads or self.heads, dim or self.dim
        return torch.randn(shape, dtype=self.dtype, device=device).transpose(1, 2).requires_grad_()

    def random_output(self, device: str) -> torch.Tensor:
        return self.random(device, self.value_dim).detach()

    def inputs(self, device: str) -> dict[str, torch.Tensor]:
        return {
            "q": self.random(device),
            "k": self.random(device, heads=self.kv_heads),
            "v": self.random(device, self.value_dim, self.kv_heads),
        }


def load_workloads(suite: str, backward: bool = False) -> list[Workload]:
    definitions = tomllib.loads(Path(__file__).with_name("workloads.toml").read_text())
    workloads = [workload for definition in definitions[suite] for workload in _expand(definition)]
    return [workload for workload in workloads if workload.only in (None, "backward" if backward else "forward")]


def _expand(definition: dict[str, Any]) -> Iterator[Workload]:
    definition = {**definition, "lengths": tuple(definition.get("lengths", ()))}
    choices = [value if isinstance(value, list) else [value] for value in definition.values()]
    for values in itertools.product(*choices):
        fields = dict(zip(definition, values, strict=True))
        if "tokens" in fields:
            fields["batch"] = fields.pop("tokens") // fields["seq"]
        if "hidden" in fields:
            fields["heads"] = fields.pop("hidden") // fields["dim"]
        yield Workload(**fields)
