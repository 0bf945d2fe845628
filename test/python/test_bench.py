"""The logic of tools/bench, with the evaluator in place of the GPU and a stand-in for the timer."""

import dataclasses
import json

import pytest
import torch

import dense_suite
import examples_suite
from candidates import parse_candidate
from measurement import measure
from options import parse_options
from rows import Contender
from runner import run
from sources import ROOT, run_python
from workloads import Workload, load_workloads

SMALL = Workload("small", batch=1, heads=2, seq=40, dim=128, mask="causal")


def labels(*argv):
    return [row.label for row in parse_options(argv).rows]


def run_on_cpu(rows, *argv):
    return run(dataclasses.replace(parse_options(argv), rows=rows), "cpu", "Test Card", lambda call: 2.0)


def test_workloads():
    workloads = load_workloads()
    assert len(set(workloads)) == 19
    assert Workload("grid", batch=4, heads=32, seq=4096, dim=64, mask="causal") in workloads
    assert Workload("vit", batch=128, heads=16, seq=257, dim=64) in workloads


def test_flops_count_visible_pairs():
    assert SMALL.flops == 2 * torch.ones(1, 2, 40, 40).tril().sum() * (128 + 128)
    assert dataclasses.replace(SMALL, mask="full").flops == 2 * (2 * 40 * 40) * (128 + 128)


def test_inputs_are_bshd_and_require_gradients():
    q = SMALL.random("cpu")
    assert q.shape == (1, 2, 40, 128)
    assert q.transpose(1, 2).is_contiguous()
    assert q.requires_grad


def test_row_filters():
    assert len(labels()) == 19
    assert len(labels("--rows", "d128")) == 6
    assert labels("--rows", "vit", "--rows", "4k,d64,causal") == ["grid 4k d64 causal", "vit 257 d64 full"]
    assert labels("--suite", "examples", "--rows", "gemm") == ["gemm 8192"]


def test_choice_of_peers():
    assert parse_options([]).peers == ["cudnn", "fa2"]
    assert parse_options(["--peers", "fa2"]).peers == ["fa2"]
    assert parse_options(["--no-peers"]).peers == []


@pytest.mark.parametrize(
    ("option", "value", "message"),
    [
        ("--rows", "d12", "no row matches 'd12'"),
        ("--peers", "fa9", "unknown peer 'fa9'"),
        ("--try", "BM;stages=3", "expected NAME=VALUE"),
        ("--rounds", "0", "must be positive"),
    ],
)
def test_wrong_usage(capsys, option, value, message):
    with pytest.raises(SystemExit, match="2"):
        parse_options([option, value])
    assert message in capsys.readouterr().err


@pytest.mark.parametrize(
    ("text", "constexprs", "schedule"),
    [
        ("BM=192, BN=128;stages=3,pingpong=0", {"BM": "192", "BN": "128"}, "stages=3,pingpong=0"),
        ("BN=64", {"BN": "64"}, ""),
        (";stages=3", {}, "stages=3"),
    ],
)
def test_candidates(text, constexprs, schedule):
    candidate = parse_candidate(text)
    assert (candidate.constexprs, candidate.schedule) == (constexprs, schedule)


def test_time_is_the_median_of_the_rounds():
    times = iter([9.0, 1.0, 2.0])
    outcome = measure({"only": Contender(lambda: torch.ones(4))}, None, 3, lambda call: next(times))["only"]
    assert outcome.ms == 2.0
    assert outcome.tflops(10**12) == pytest.approx(500)


def test_rounds_are_shuffled():
    contenders = {name: Contender(torch.tensor([name]).float) for name in range(3)}
    order = []
    measure(contenders, None, 50, lambda call: order.append(call().item()) or 1.0)
    rounds = {tuple(order[start : start + 3]) for start in range(0, 150, 3)}
    assert len(rounds) > 1
    assert all(sorted(each) == [0, 1, 2] for each in rounds)


@pytest.mark.parametrize("fault", [0.0, torch.nan])
def test_one_wrong_element_among_small_values_is_not_timed(fault):
    expected = torch.full((8, 64), 0.01)
    actual = expected.clone()
    actual[3, 5] = fault
    contenders = {"bad": Contender(actual.clone), "good": Contender(expected.bfloat16)}
    outcomes = measure(contenders, Contender(expected.clone), 1, lambda call: 1.0)
    assert (outcomes["bad"].wrong, outcomes["bad"].ms) == (True, None)
    assert (outcomes["good"].wrong, outcomes["good"].ms) == (False, 1.0)


def test_result_that_goes_wrong_while_timed():
    results = iter([torch.ones(4), torch.zeros(4)])
    outcomes = measure({"only": Contender(lambda: next(results))}, Contender(lambda: torch.ones(4)), 1, lambda _: 1.0)
    assert outcomes["only"].wrong


def test_table_and_json(tmp_path, capsys):
    path = tmp_path / "results.json"
    arguments = "--peers", "fa2", "--try", "BN=16", "--try", "BN=nonsense", "--json", str(path)
    assert run_on_cpu([dense_suite.row(SMALL)], *arguments)
    lines = capsys.readouterr().out.splitlines()
    assert lines[0] == "card: Test Card"
    assert lines[-2].split() == ["attnc", "try1", "try2", "fa2", "ratio"]
    assert lines[-1].split() == ["small", "40", "d128", "causal", "0", "0", "-", "0", "1.00"]
    saved = json.loads(path.read_text())
    assert saved["card"] == "Test Card"
    results = saved["rows"][0]["results"]
    assert results["attnc"]["rounds_ms"] == [2.0] * 5
    assert "nonsense" in results["try2"]["error"]


def test_wrong_candidate_fails_the_run_even_without_peers(capsys):
    assert not run_on_cpu([dense_suite.row(SMALL)], "--no-peers", "--try", "mask=None")
    assert capsys.readouterr().out.splitlines()[-1].split()[-1] == "WRONG"


def test_examples_suite(capsys):
    builders = examples_suite.forward, examples_suite.sigmoid, examples_suite.latent, examples_suite.linear
    assert run_on_cpu([examples_suite.gemm(96), *(build(SMALL) for build in builders)], "--suite", "examples")
    assert capsys.readouterr().err == ""


def test_without_a_gpu(monkeypatch):
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "")
    result = run_python(ROOT / "tools" / "bench")
    assert result.returncode == 1
    assert "needs a CUDA device" in result.stderr
