"""The table and the JSON file. Both grow row by row, so a run that is cut short keeps what it measured."""

import json
import sys
from collections.abc import Mapping, Sequence
from pathlib import Path

from measurement import Outcome
from rows import Row

_LABEL_WIDTH = 24
_CELL_WIDTH = 9


class Report:
    """`ours` and `peers` name the columns. `setup` has the card and the method."""

    def __init__(self, setup: Mapping[str, object], ours: Sequence[str], peers: Sequence[str], path: Path | None):
        self._setup = setup
        self._columns = [*ours, *peers]
        self._peers = peers
        self._path = path
        self._rows: list[dict[str, object]] = []

    def start(self) -> None:
        self._save()
        for name, value in self._setup.items():
            print(f"{name}: {value}")
        print("\nTFLOP/s; ratio is attnc over the row's first peer")
        self._print("", [*self._columns, "ratio"])

    def add(self, row: Row, outcomes: Mapping[str, Outcome]) -> None:
        ratio = self._ratio(outcomes)
        cells = [_cell(outcomes.get(column), row.flops) for column in self._columns]
        self._print(row.label, [*cells, "" if ratio is None else f"{ratio:.2f}"])
        for name, outcome in outcomes.items():
            if outcome.error is not None:
                print(f"  {name}: {outcome.error}", file=sys.stderr, flush=True)
        results = {
            name: {"tflops": each.tflops(row.flops), "ms": each.ms, "rounds_ms": each.rounds_ms, "error": each.error}
            for name, each in outcomes.items()
        }
        self._rows.append({"row": row.label, "flops": row.flops, "ratio": ratio, "results": results})
        self._save()

    def _ratio(self, outcomes: Mapping[str, Outcome]) -> float | None:
        ours = outcomes["attnc"].ms
        theirs = next((outcomes[peer].ms for peer in self._peers if peer in outcomes), None)
        return theirs / ours if ours and theirs else None

    def _print(self, label: str, cells: Sequence[str]) -> None:
        line = label.ljust(_LABEL_WIDTH) + "".join(cell.rjust(_CELL_WIDTH) for cell in cells)
        print(line.rstrip(), flush=True)

    def _save(self) -> None:
        if self._path:
            self._path.write_text(json.dumps({**self._setup, "rows": self._rows}, indent=2) + "\n")


def _cell(outcome: Outcome | None, flops: int) -> str:
    if outcome is None:
        return ""
    if outcome.wrong:
        return "WRONG"
    tflops = outcome.tflops(flops)
    return "-" if tflops is None else f"{tflops:.0f}"
