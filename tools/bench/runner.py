"""Runs the chosen rows."""

import gc

import torch

import attnc
from measurement import Timer, measure
from options import Options
from report import Report, Result, scaling_table, speed_table
from rows import Contender, Launch, Problem, Row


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
    table = scaling_table() if options.suite == "scaling" else speed_table(list(options.candidates), options.peers)
    report = Report(setup, table, options.peers, options.json)
    report.start()
    passed = True
    for row in options.rows:
        try:
            result = _run_row(row, options, device, timer)
        except Exception as error:
            result = Result.failure(row.label, error)
        report.add(result)
        passed &= result.ours.error is None and not any(outcome.wrong for outcome in result.outcomes.values())
        # Cycles would keep gigabytes of this row's tensors alive.
        gc.collect()
    report.finish()
    return passed


def _run_row(row: Row, options: Options, device: str, timer: Timer) -> Result:
    torch.manual_seed(0)
    problem = row.build(device)
    peers = {name: problem.peers[name] for name in options.peers if name in problem.peers}
    references = [each for each in (peers.get(problem.reference_peer or ""), problem.reference) if each]
    outcomes = measure({**_ours(problem, options), **peers}, references, options.rounds, timer)
    return Result(row.label, outcomes, problem.flops, problem.pairs)


def _ours(problem: Problem, options: Options) -> dict[str, Contender]:
    ours = problem.ours
    if not isinstance(ours, Launch):
        return {"attnc": ours}
    candidates = {name: ours.contender(each.apply(ours.kernel)) for name, each in options.candidates.items()}
    return {"attnc": ours.contender(ours.kernel), **candidates}
