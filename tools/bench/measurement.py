"""Checks and times the contenders of one row."""

import random
import statistics
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field

import torch

import attnc
from rows import Contender

# Gives the milliseconds that one call takes.
Timer = Callable[[Callable[[], object]], float]


@dataclass
class Outcome:
    """The time of each round, or the reason why there are none."""

    rounds_ms: list[float] = field(default_factory=list)
    error: str | None = None
    wrong: bool = False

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
    contenders: Mapping[str, Contender], reference: Contender | None, rounds: int, timer: Timer
) -> dict[str, Outcome]:
    """Times those that run and are right. What ran just before moves a time by 3%, so each round is shuffled."""
    expected = reference.result() if reference else None
    outcomes = {name: _check(contender, expected) for name, contender in contenders.items()}
    timed = [name for name, outcome in outcomes.items() if outcome.error is None]
    for _ in range(rounds):
        for name in random.sample(timed, len(timed)):
            with contenders[name].context():
                outcomes[name].rounds_ms.append(timer(contenders[name].run))
    # A kernel that leaves state behind is right on its first launch only.
    for name in timed:
        if (again := _check(contenders[name], expected)).error is not None:
            outcomes[name] = again
    return outcomes


def _check(contender: Contender, expected: torch.Tensor | None) -> Outcome:
    try:
        actual = contender.result()
    except (attnc.Error, RuntimeError) as error:
        return Outcome(error=str(error))
    if count := _count_wrong(actual, expected):
        return Outcome(error=f"{count} of {actual.numel()} elements are wrong", wrong=True)
    return Outcome()


def _count_wrong(actual: torch.Tensor, expected: torch.Tensor | None) -> int:
    """With no reference, only what is not finite counts."""
    if expected is None:
        return int((~actual.isfinite()).sum())
    # Both sides round to bf16: the result, which costs a share of each element, and the weights, which costs a share
    # of the row's typical element. A fixed bound would accept zeros at long lengths, where outputs are near 0.01.
    expected = expected.float()
    bound = expected.abs() / 64 + expected.square().mean(-1, keepdim=True).sqrt() / 20
    return int((~((actual - expected).abs() <= bound)).sum())
