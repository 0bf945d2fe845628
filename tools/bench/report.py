"""The table and the JSON file. Both grow row by row, so a run that is cut short keeps what it measured."""

import json
import statistics
import sys
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Self

from measurement import Outcome

_LABEL_WIDTH = 30
_CELL_WIDTH = 10


@dataclass(frozen=True)
class Result:
    """What one row measured."""

    label: str
    outcomes: Mapping[str, Outcome]
    flops: int = 0
    pairs: int | None = None
    cache_bytes: int | None = None

    @classmethod
    def failure(cls, label: str, error: Exception) -> Self:
        return cls(label, {"attnc": Outcome.failure(error)})

    @property
    def ours(self) -> Outcome:
        return self.outcomes["attnc"]

    @property
    def picoseconds_per_pair(self) -> float | None:
        return self.ours.ms * 1e9 / self.pairs if self.ours.ms and self.pairs else None

    def ratio(self, peer: str) -> float | None:
        """attnc's speed over the peer's."""
        theirs = self.outcomes[peer].ms if peer in self.outcomes else None
        return theirs / self.ours.ms if theirs and self.ours.ms else None


@dataclass(frozen=True)
class Table:
    legend: str
    columns: Mapping[str, Callable[[Result], str]]


def speed_table(variations: Sequence[str], candidates: Sequence[str], peers: Sequence[str]) -> Table:
    speeds = {name: partial(_speed, name) for name in ("attnc", *variations, *candidates, *peers)}
    return Table(
        "attnc's time in ms, TFLOP/s, and attnc's speed over that of the others",
        {"ms": partial(_time, "attnc"), **speeds, **_ratio_columns([*variations, *peers])},
    )


def time_table(peers: Sequence[str]) -> Table:
    times = {name: partial(_time, name) for name in ("attnc", *peers)}
    return Table("times in ms, and attnc's speed over each peer's", {**times, **_ratio_columns(peers)})


def serving_table(peers: Sequence[str], read_bandwidth: float) -> Table:
    def microseconds(name: str, result: Result) -> str:
        return _cell(name, result, lambda outcome: _number(outcome.ms and outcome.ms * 1e3, ".1f"))

    def share(result: Result) -> str:
        return (
            f"{result.cache_bytes / result.ours.ms * 1e-6 / read_bandwidth:.0%}"
            if result.cache_bytes and result.ours.ms
            else ""
        )

    times = {name: partial(microseconds, name) for name in ("attnc", *peers)}
    return Table(
        "times in µs, attnc's share of the read bandwidth, and its speed over each peer's",
        {**times, "bandwidth": share, **_ratio_columns(peers)},
    )


def scaling_table() -> Table:
    return Table(
        "attnc's time, its speed, its time for each visible pair, and its peak memory beyond inputs and results",
        {
            "ms": partial(_time, "attnc"),
            "TFLOP/s": partial(_speed, "attnc"),
            "ps/pair": lambda result: _number(result.picoseconds_per_pair, ".3f"),
            "bytes": lambda result: _number(result.ours.extra_bytes, "d"),
        },
    )


class Report:
    """`setup` has the card, attnc's target and the method."""

    def __init__(self, setup: Mapping[str, object], table: Table, peers: Sequence[str], path: Path | None):
        self._setup = setup
        self._table = table
        self._peers = peers
        self._path = path
        self._results: list[Result] = []
        self._groups: dict[str, list[Result]] = {}

    def start(self) -> None:
        self._save()
        for name, value in self._setup.items():
            print(f"{name}: {value}")
        print(f"\n{self._table.legend}")
        self._print_line("", list(self._table.columns))

    def add(self, result: Result, group: str) -> None:
        self._print_line(result.label, [cell(result) for cell in self._table.columns.values()])
        for name, outcome in result.outcomes.items():
            if outcome.error is not None:
                print(f"  {name}: {outcome.error}", file=sys.stderr, flush=True)
        self._results.append(result)
        self._groups.setdefault(group, []).append(result)
        self._save()

    def finish(self) -> None:
        for group, results in self._groups.items():
            ratios = {_ratio_title(peer): ratios for peer, ratios in self._ratios(results).items()}
            if len(results) < 2 or not ratios:
                continue
            columns = [ratios.get(title) for title in self._table.columns]
            means = [f"{statistics.geometric_mean(each):.2f}" if each else "" for each in columns]
            self._print_line(f"geometric mean {group}", means)
            self._print_line("rows in the mean", [str(len(each)) if each else "" for each in columns])

    def _print_line(self, label: str, cells: Sequence[str]) -> None:
        widths = [max(len(title), _CELL_WIDTH - 1) for title in self._table.columns]
        line = "".join(" " + cell.rjust(width) for cell, width in zip(cells, widths, strict=True))
        print((label.ljust(_LABEL_WIDTH) + line).rstrip(), flush=True)

    def _ratios(self, results: Sequence[Result]) -> dict[str, list[float]]:
        """For each peer that has any, the ratios of the rows on which both it and attnc were timed."""
        ratios = {peer: [ratio for result in results if (ratio := result.ratio(peer))] for peer in self._peers}
        return {peer: each for peer, each in ratios.items() if each}

    def _means(self, results: Sequence[Result]) -> dict[str, float]:
        return {peer: statistics.geometric_mean(each) for peer, each in self._ratios(results).items()}

    def _save(self) -> None:
        if self._path:
            saved = {
                **self._setup,
                "rows": [self._record(result) for result in self._results],
                "geometric_means": self._means(self._results),
                "group_means": {group: self._means(results) for group, results in self._groups.items() if group},
            }
            self._path.write_text(json.dumps(saved, indent=2) + "\n")

    def _record(self, result: Result) -> dict[str, object]:
        record: dict[str, object] = {
            "row": result.label,
            "flops": result.flops,
            "ratios": {peer: result.ratio(peer) for peer in self._peers},
            "results": {
                name: {
                    "tflops": each.tflops(result.flops),
                    "ms": each.ms,
                    "rounds_ms": each.rounds_ms,
                    "error": each.error,
                }
                for name, each in result.outcomes.items()
            },
        }
        if result.cache_bytes is not None:
            record["cache_bytes"] = result.cache_bytes
        return (
            record
            if result.pairs is None
            else {**record, "pairs": result.pairs, "extra_bytes": result.ours.extra_bytes}
        )


def _number(value: float | None, form: str) -> str:
    return "-" if value is None else format(value, form)


def _time(name: str, result: Result) -> str:
    return _cell(name, result, lambda outcome: _number(outcome.ms, ".3f"))


def _speed(name: str, result: Result) -> str:
    return _cell(name, result, lambda outcome: _number(outcome.tflops(result.flops), ".0f"))


def _cell(name: str, result: Result, show: Callable[[Outcome], str]) -> str:
    if name not in result.outcomes:
        return ""
    return "WRONG" if result.outcomes[name].wrong else show(result.outcomes[name])


def _ratio_columns(names: Sequence[str]) -> dict[str, Callable[[Result], str]]:
    return {_ratio_title(name): partial(_ratio, name) for name in names}


def _ratio_title(peer: str) -> str:
    return f"/{peer}"


def _ratio(peer: str, result: Result) -> str:
    return _number(result.ratio(peer), ".2f") if peer in result.outcomes else ""
