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
    name: str
    batch: int
    heads: int
    seq: int
    dim: int
    mask: str = "full"

    @property
    def tags(self) -> tuple[str, ...]:
        length = f"{self.seq // 1024}k" if self.seq % 1024 == 0 else str(self.seq)
        return self.name, length, f"d{self.dim}", self.mask

    @property
    def pairs(self) -> int:
        """The (query, key) pairs that the mask keeps, over all heads."""
        per_head = {"full": self.seq**2, "causal": self.seq * (self.seq + 1) // 2}[self.mask]
        return self.batch * self.heads * per_head

    @property
    def flops(self) -> int:
        """A multiply and an add per pair and channel, in each of two dots."""
        return 4 * self.pairs * self.dim

    def random(self, device: str, dim: int | None = None) -> torch.Tensor:
        """BSHD in memory, viewed as BHSD. The card is limited by power, so zeros would run faster than these."""
        shape = self.batch, self.seq, self.heads, dim or self.dim
        return torch.randn(shape, dtype=torch.bfloat16, device=device).transpose(1, 2).requires_grad_()

    def inputs(self, device: str) -> dict[str, torch.Tensor]:
        return {name: self.random(device) for name in ("q", "k", "v")}


def load_workloads() -> list[Workload]:
    definitions = tomllib.loads(Path(__file__).with_name("workloads.toml").read_text())
    return [workload for definition in definitions["dense"] for workload in _expand(definition)]


def _expand(definition: dict[str, Any]) -> Iterator[Workload]:
    choices = [value if isinstance(value, list) else [value] for value in definition.values()]
    for values in itertools.product(*choices):
        fields = dict(zip(definition, values, strict=True))
        if "tokens" in fields:
            fields["batch"] = fields.pop("tokens") // fields["seq"]
        if "hidden" in fields:
            fields["heads"] = fields.pop("hidden") // fields["dim"]
        yield Workload(**fields)
