"""Runs the chosen rows."""

import torch

import attnc
from measurement import Outcome, Timer, measure
from options import Options
from report import Report
from rows import Row


def run(options: Options, device: str, card: str, timer: Timer) -> bool:
    """Tells whether attnc ran on every row and every result was right."""
    setup = {
        "card": card,
        "attnc": attnc.version(),
        "torch": torch.__version__,
        "rounds": options.rounds,
        "rep_ms": options.rep_ms,
        **{name: candidate.text for name, candidate in options.candidates.items()},
    }
    report = Report(setup, ["attnc", *options.candidates], options.peers, options.json)
    report.start()
    passed = True
    for row in options.rows:
        outcomes = _run_row(row, options, device, timer)
        report.add(row, outcomes)
        passed &= outcomes["attnc"].error is None and not any(outcome.wrong for outcome in outcomes.values())
    return passed


def _run_row(row: Row, options: Options, device: str, timer: Timer) -> dict[str, Outcome]:
    torch.manual_seed(0)
    problem = row.build(device)
    contenders = {
        "attnc": problem.contender(problem.kernel),
        **{name: problem.contender(each.apply(problem.kernel)) for name, each in options.candidates.items()},
        **{name: problem.peers[name] for name in options.peers if name in problem.peers},
    }
    return measure(contenders, problem.reference, options.rounds, timer)
