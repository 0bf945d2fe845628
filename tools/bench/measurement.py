"""Checks and times the contenders of one row."""

import contextlib
import random
import statistics
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Self

import torch

from rows import Contender

# Gives the milliseconds that one call takes.
Timer = Callable[[Callable[[], object]], float]


@dataclass
class Outcome:
    """The time of each round, or the reason why there are none."""

    rounds_ms: list[float] = field(default_factory=list)
    error: str | None = None
    wrong: bool = False
    extra_bytes: int | None = None

    @classmethod
    def failure(cls, error: Exception) -> Self:
        return cls(error=f"{type(error).__name__}: {error}")

    @property
    def ms(self) -> float | None:
        return statistics.median(self.rounds_ms) if self.rounds_ms else None

    def tflops(self, flops: int) -> float | None:
        return None if self.ms is None else flops / self.ms * 1e-9


def gpu_timer(rep_ms: float) -> Timer:
    """Triton's do_bench, which clears L2 before each call."""
    from triton.testing import do_bench

    return lambda run: float(do_bench(run, warmup=rep_ms / 4, rep=rep_ms, return_mode="median"))


def measure(
    contenders: Mapping[str, Contender], references: Sequence[Contender], rounds: int, timer: Timer
) -> dict[str, Outcome]:
    """Times those that run and agree with the first reference that runs. No contender's failure stops another.

    What ran just before moves a time by 3%, so each round is shuffled.
    """
    expected = _first_result(references)
    outcomes = {name: _check(contender, expected) for name, contender in contenders.items()}

    def sound() -> list[str]:
        return [name for name, outcome in outcomes.items() if outcome.error is None]

    for _ in range(rounds):
        for name in random.sample(sound(), len(sound())):
            try:
                with contenders[name].context():
                    outcomes[name].rounds_ms.append(timer(contenders[name].run))
            except Exception as error:
                outcomes[name] = Outcome.failure(error)
    # A kernel that leaves state behind is right on its first launch only.
    for name in sound():
        if (again := _check(contenders[name], expected)).error is not None:
            outcomes[name] = again
    return outcomes


def _first_result(references: Sequence[Contender]) -> torch.Tensor | None:
    for reference in references[:-1]:
        with contextlib.suppress(Exception):
            return reference.result()
    return references[-1].result() if references else None


def _check(contender: Contender, expected: torch.Tensor | None) -> Outcome:
    try:
        actual, extra_bytes = _result_and_extra_bytes(contender)
        if contender.checked_rows is not None:
            actual = actual[:, :, contender.checked_rows]
        count = _count_wrong(actual, expected)
    except Exception as error:
        return Outcome.failure(error)
    if count:
        return Outcome(error=f"{count} of {actual.numel()} elements are wrong", wrong=True)
    return Outcome(extra_bytes=extra_bytes)


def _result_and_extra_bytes(contender: Contender) -> tuple[torch.Tensor, int | None]:
    """The second is the most GPU memory that the call held at once, apart from its result."""
    if not torch.cuda.is_available():
        return contender.result(), None
    torch.cuda.reset_peak_memory_stats()
    before = torch.cuda.memory_stats().get("requested_bytes.all.current", 0)
    result = contender.result()
    peak = torch.cuda.memory_stats().get("requested_bytes.all.peak", 0)
    return result, max(peak - before - result.nbytes, 0)


def _count_wrong(actual: torch.Tensor, expected: torch.Tensor | None) -> int:
    """With no reference, only what is not finite counts."""
    if expected is None:
        return int((~actual.isfinite()).sum())
    # Both sides round to bf16: the result, which costs a share of each element, and the weights, which costs a share
    # of the row's typical element. A fixed bound would accept zeros at long lengths, where outputs are near 0.01.
    expected = expected.float()
    bound = expected.abs() / 64 + expected.square().mean(-1, keepdim=True).sqrt() / 20
    return int((~((actual - expected).abs() <= bound)).sum())
