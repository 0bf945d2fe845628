"""Tuning from Python."""

import json
from functools import partial

import pytest
import torch

import attnc
from calls import assert_dense, dense_inputs
from gradients import attend, check
from numerics import assert_equal
from sources import KERNELS


@pytest.fixture
def records(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    return lambda: sorted((tmp_path / "attnc" / "tuning").glob("*"))


def add_product(memory, rows):
    """Each call has a kernel of its own, and so knows only what the records say."""
    a, b = (memory.integers(-3, 3, size, 64, dtype=torch.float16) for size in (rows, 64))
    total = memory.place(torch.ones(rows, 64))
    attnc.load(KERNELS / "tuned.attn").add_product.with_tuning()(a=a, b=b, total=total)
    assert_equal(total, (a.double() @ b.double().T + 1).float())


def test_the_evaluator_has_nothing_to_tune(cpu, records):
    add_product(cpu, 100)
    tensors = dense_inputs(cpu, 50, 70)
    assert_dense(*attend(*tensors, tune=True), *tensors)
    assert not records()


def test_tune_is_a_flag(cpu):
    with pytest.raises(attnc.ArgumentError, match="'tune'"):
        attnc.attention(*dense_inputs(cpu, 5, 7), tune="yes")
    with pytest.raises(attnc.ArgumentError, match="'tune'"):
        attnc.library.attention.with_tuning(1)


def test_graphs_carry_the_flag(cpu):
    class Attention(torch.nn.Module):
        def forward(self, q, k, v):
            return attnc.attention(q, k, v, tune=True)

    graph = torch.export.export(Attention(), tuple(dense_inputs(cpu, 5, 7))).graph
    (node,) = graph.find_nodes(op="call_function", target=torch.ops.attnc.attention.default)
    assert json.loads(node.args[3])["tune"] is True


def test_search_and_record(gpu, records, capfd):
    add_product(gpu, 3000)
    progress = capfd.readouterr().err
    assert "-D BM=48: its 'total' differs from the untuned kernel's" in progress
    assert "-D BM=4096: " in progress
    (path,) = records()

    # A record is obeyed, however it was saved.
    record = {**json.loads(path.read_text()), "tiles": {"BM": 48}, "schedule": {}}
    path.write_text(json.dumps(record, indent="\t"), encoding="utf-8-sig", newline="\r\n")
    with pytest.raises(AssertionError):
        add_product(gpu, 4096)
    assert not capfd.readouterr().err

    path.write_text(json.dumps({**record, "schedule": {"0.stages": 99}}))
    add_product(gpu, 3000)
    assert "cannot be built" in capfd.readouterr().err
    assert json.loads(path.read_text())["tiles"].get("BM") != 48


def test_no_search_under_capture(gpu, records):
    a, total = gpu.normal(64, 64, dtype=torch.float16), gpu.normal(64, 64)
    kernel = attnc.load(KERNELS / "tuned.attn").add_product.with_tuning()
    with torch.cuda.graph(torch.cuda.CUDAGraph()), pytest.raises(attnc.ArgumentError, match="CUDA graph"):
        kernel(a=a, b=a, total=total.mul_(2))


def test_both_passes_of_attention(gpu, records, capfd):
    """Plain attention has more grids, which would only make each setting slower to compile."""
    variant = {"mask": lambda b, h, i, j: j <= i}
    check(*dense_inputs(gpu, 500, 500), call=partial(attend, **variant, tune=True), **variant)
    assert "differs" not in capfd.readouterr().err
    assert len(records()) == 2
