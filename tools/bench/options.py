"""The command line."""

import argparse
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import dense_suite
import efficient_suite
import examples_suite
import scaling_suite
import serving_suite
import training_suite
import variants_suite
from candidates import Candidate, parse_candidate
from rows import Row, select

_SUITES = {
    "dense": dense_suite,
    "efficient": efficient_suite,
    "variants": variants_suite,
    "scaling": scaling_suite,
    "serving": serving_suite,
    "training": training_suite,
    "examples": examples_suite,
}


@dataclass(frozen=True)
class Options:
    suite: str
    rows: list[Row]
    peers: list[str]
    candidates: dict[str, Candidate]
    rounds: int
    rep_ms: float
    json: Path | None
    backward: bool

    @property
    def variations(self) -> tuple[str, ...]:
        return dense_suite.BACKWARD_VARIATIONS if self.backward and self.suite in ("dense", "efficient") else ()


def parse_options(argv: Sequence[str]) -> Options:
    """Exits with status 2 on wrong usage."""
    parser = _parser()
    given = parser.parse_args(argv)
    suite = _SUITES[given.suite]
    if given.rounds < 1 or not given.rep_ms > 0:
        parser.error("--rounds and --rep-ms must be positive")
    if given.candidates and given.suite not in ("dense", "efficient", "examples"):
        parser.error("--try is for the dense, efficient and examples suites")
    peers = suite.PEERS if given.peers is None else [name.strip() for name in given.peers.split(",") if name]
    for peer in peers:
        if peer not in suite.PEERS:
            parser.error(f"unknown peer '{peer}'; the {given.suite} suite has {', '.join(suite.PEERS) or 'none'}")
    try:
        rows = select(suite.rows(given.backward), given.rows)
        candidates = {f"try{number}": parse_candidate(text) for number, text in enumerate(given.candidates, 1)}
    except ValueError as error:
        parser.error(str(error))
    peers = list(dict.fromkeys(peers))
    return Options(given.suite, rows, peers, candidates, given.rounds, given.rep_ms, given.json, given.backward)


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="tools/bench",
        description="Times attnc beside its peers, on the same tensors, and checks every result.",
        epilog="The exit status is 1 if a result is wrong or attnc's own kernel fails to run.",
    )
    parser.add_argument("--suite", choices=_SUITES, default="dense", help="what to time (default: dense)")
    parser.add_argument("--backward", action="store_true", help="time the backward pass alone")
    parser.add_argument(
        "--rows",
        action="append",
        default=[],
        metavar="TAGS",
        help="only the rows with all these tags, such as d128, vit or 4k,d64,causal; repeat it to add rows",
    )
    parser.add_argument(
        "--try",
        action="append",
        default=[],
        dest="candidates",
        metavar="CONSTEXPRS;SCHEDULE",
        help='add a column of attnc, such as "BM=192,BN=128;stages=3,pingpong=0"; may be repeated',
    )
    peers = parser.add_mutually_exclusive_group()
    peers.add_argument("--peers", metavar="NAMES", help="the peers to time, such as cudnn,fa2 (default: all)")
    peers.add_argument(
        "--no-peers", dest="peers", action="store_const", const="", help="time no peer; results are still checked"
    )
    parser.add_argument("--rounds", type=int, default=5, help="rounds, each in a shuffled order (default: 5)")
    parser.add_argument("--rep-ms", type=float, default=100.0, help="length of each timing (default: 100)")
    parser.add_argument("--json", type=Path, metavar="FILE", help="also write the results to this file")
    return parser
