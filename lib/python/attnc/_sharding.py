"""Which positions of a sequence each rank holds."""

import dataclasses
from typing import Literal, Self

import torch
import torch.distributed as dist
from torch import Tensor

from attnc._errors import ArgumentError

Layout = Literal["zigzag", "contiguous"]


@dataclasses.dataclass(frozen=True)
class Sharding:
    """A sequence is cut into equal chunks. Of 2n chunks in a zigzag, rank r holds r and 2n - 1 - r."""

    group: dist.ProcessGroup | None
    rank: int
    size: int
    layout: Layout

    @classmethod
    def of(cls, group: dist.ProcessGroup | None, layout: Layout) -> Self:
        if layout not in ("zigzag", "contiguous"):
            raise ArgumentError(f"argument 'layout' must be 'zigzag' or 'contiguous', not {layout!r}")
        if group is None and not dist.is_initialized():
            raise ArgumentError("argument 'group' is None, but torch.distributed.init_process_group was not called")
        if group is not None and not isinstance(group, dist.ProcessGroup):
            raise ArgumentError(f"argument 'group' must be a process group that holds this process, not {group!r}")
        return cls(group, dist.get_rank(group), dist.get_world_size(group), layout)

    def neighbour(self, step: int) -> int:
        """The rank that is `step` further round the group, by its number among all processes."""
        rank = (self.rank + step) % self.size
        return rank if self.group is None else dist.get_global_rank(self.group, rank)

    def chunks(self, rank: int) -> tuple[int, ...]:
        return (rank, 2 * self.size - 1 - rank) if self.layout == "zigzag" else (rank,)

    def spans(self, rank: int, length: int) -> list[tuple[slice, int]]:
        """For each chunk of a rank's shard of this length: its place in the shard, and its start in the sequence."""
        chunks = self.chunks(rank)
        size = length // len(chunks)
        return [(slice(index * size, (index + 1) * size), chunk * size) for index, chunk in enumerate(chunks)]

    def check_shard(self, name: str, length: int) -> None:
        if length % len(self.chunks(0)):
            raise ArgumentError(f"argument '{name}' has length {length}, but a zigzag shard is two equal chunks")

    def check_whole(self, name: str, length: int) -> None:
        count = self.size * len(self.chunks(0))
        if length % count:
            raise ArgumentError(
                f"argument '{name}' has length {length}, but a {self.layout} layout on {self.size} ranks needs a "
                f"multiple of {count}. Pad it, and mask the padding"
            )

    def take(self, whole: Tensor, rank: int, dim: int) -> Tensor:
        """A rank's shard, as a new tensor."""
        spans = self.spans(rank, whole.shape[dim] // self.size)
        return torch.cat([whole.narrow(dim, start, place.stop - place.start) for place, start in spans], dim)

    def join(self, shards: list[Tensor], dim: int) -> Tensor:
        """The whole sequence, from the shard of each rank."""
        pieces = {
            chunk: piece
            for rank, shard in enumerate(shards)
            for chunk, piece in zip(self.chunks(rank), shard.tensor_split(len(self.chunks(rank)), dim), strict=True)
        }
        return torch.cat([pieces[chunk] for chunk in sorted(pieces)], dim)
