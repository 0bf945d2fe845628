"""Runs the chosen rows."""

import gc

import torch

import attnc
from measurement import Timer, measure, measure_read_bandwidth
from options import Options
from report import Report, Result, Table, scaling_table, serving_table, speed_table, time_table
from rows import Row


def run(options: Options, device: str, card: str, target: str, timer: Timer) -> bool:
    """Tells whether attnc ran on every row and every result was right."""
    setup = {
        "card": card,
        "target": target,
        "attnc": attnc.version(),
        "torch": torch.__version__,
        "timed": "backward" if options.backward else "both passes" if options.suite == "training" else "forward",
        "rounds": options.rounds,
        "rep_ms": options.rep_ms,
        **{name: candidate.text for name, candidate in options.candidates.items()},
    }
    if options.suite == "serving":
        setup["read_gb_per_s"] = bandwidth = measure_read_bandwidth(device, timer)
        table = serving_table(options.peers, bandwidth)
    else:
        table = _table(options)
    report = Report(setup, table, [*options.variations, *options.peers], options.json)
    report.start()
    passed = True
    for row in options.rows:
        try:
            result = _run_row(row, options, device, timer)
        except Exception as error:
            result = Result.failure(row.label, error)
        report.add(result, row.group)
        for name, outcome in result.outcomes.items():
            passed &= outcome.error is None if name in ("attnc", *options.variations) else not outcome.wrong
        # Cycles would keep gigabytes of this row's tensors alive.
        gc.collect()
    report.finish()
    return passed


def _table(options: Options) -> Table:
    if options.suite == "scaling":
        return scaling_table()
    if options.suite == "training":
        return time_table(options.peers)
    return speed_table(options.variations, list(options.candidates), options.peers)


def _run_row(row: Row, options: Options, device: str, timer: Timer) -> Result:
    torch.manual_seed(0)
    problem = row.build(device)
    peers = {name: problem.peers[name] for name in options.peers if name in problem.peers}
    references = [each for each in (peers.get(problem.reference_peer or ""), problem.reference) if each]
    tried = {name: problem.tried(each) for name, each in options.candidates.items()} if problem.tried else {}
    contenders = {"attnc": problem.ours, **problem.variations, **tried, **peers}
    outcomes = measure(contenders, references, options.rounds, timer, problem.bound)
    return Result(row.label, outcomes, problem.flops, problem.pairs, problem.cache_bytes)
