"""compute-sanitizer on a kernel of each family.

A family is a function that runs `attnc run` through the callable that it is given, and checks the results. Its sizes
are ragged, and make each loop go round its buffers.
"""

import contextlib
import os
import shutil
import signal
import subprocess
from functools import partial
from pathlib import Path

import pytest
import safetensors.torch
import torch

import numerics
from calls import BF16, Packed, assert_dense, dense_inputs
from command import PROGRAM, run_attnc
from numerics import assert_close, assert_equal
from serving_case import Step
from sources import ROOT

KERNELS = Path(__file__).with_name("families.attn")
SANITIZER = shutil.which("compute-sanitizer") or shutil.which("compute-sanitizer", path="/usr/local/cuda/bin")
TIMEOUT_SECONDS = 300
TYPES = {BF16: "al.bf16", torch.float16: "al.f16", torch.float32: "al.f32"}
# More than a Hopper card has multiprocessors, so that some persistent blocks take a second point.
MANY_HEADS = 140

# Left to guess how many mbarriers a block has, a tool may stop tracking some.
MBARRIERS = ("--num-cuda-barriers", "1024")
# Each tool's options, and its summary of a clean run.
TOOLS = {
    "racecheck": (MBARRIERS, "RACECHECK SUMMARY: 0 hazards displayed (0 errors, 0 warnings)"),
    "memcheck": (("--padding", "4096"), "ERROR SUMMARY: 0 errors"),
    "synccheck": (MBARRIERS, "ERROR SUMMARY: 0 errors"),
}


def choose(kernel, q):
    return KERNELS, "--kernel", kernel, f"-Dhead_dim={q.shape[-1]}", f"-Ddtype={TYPES[q.dtype]}"


def forward(memory, run, *options, q_len=200, kv_len=420, heads=1, **form):
    q, k, v = dense_inputs(memory, q_len, kv_len, heads=heads, **form)
    results = run(*choose("dense", q), *options, q=q, k=k, v=v)
    assert_dense(results["out"], results["lse"], q, k, v, causal=True)


def tile_list(memory, run):
    """Some tiles are full, some partial and some empty."""
    q, k, v = dense_inputs(memory, 450, 450, heads=1)
    documents = (torch.arange(450) >= 400).int()
    documents[440:] = 2
    results = run(*choose("listed", q), q=q, k=k, v=v, documents=documents)
    assert_dense(results["out"], results["lse"], q, k, v, mask=lambda b, h, i, j: documents[i] == documents[j])


def packed(memory, run):
    batch = Packed(memory, [0, 200, 200, 201, 240], [0, 300, 310, 440, 445], spare=3, heads=1)
    results = run(*choose("packed", batch.q), q=batch.q, k=batch.k, v=batch.v, **batch.layout)
    batch.assert_results(results["out"], results["lse"], causal=True)


def backward(memory, run, *options, q_len=200, kv_len=270, heads=1, dim=64):
    inputs = dense_inputs(memory, q_len, kv_len, heads=heads, dim=dim, dtype=torch.float16)
    (q, k, v), leaves = inputs, [x.double().requires_grad_() for x in inputs]
    out, lse = numerics.attention(*leaves, torch.float64, mask=numerics.causal(q_len, kv_len))
    d_out = torch.randn_like(q)
    results = run(*choose("backward", q), *options, q=q, k=k, v=v, out=out.half(), lse=lse.float(), d_out=d_out)
    for name, expected in zip(("d_q", "d_k", "d_v"), torch.autograd.grad(out, leaves, d_out.double()), strict=True):
        assert_close(results[name], expected, 4e-3)


def serving(memory, run, cache_format=None):
    """A request of three splits, an idle one, one with a few speculative tokens, and a prefill."""
    step = Step(memory, [300, 0, 70, 130], [1, 0, 3, 20], page=16, heads=(2, 1), cache_format=cache_format)
    before = [cache.clone() for cache in step.caches]
    words = [cache.view(torch.int16) if cache_format else cache for cache in step.caches]
    tensors = {name: x for name, x in step.keywords.items() if isinstance(x, torch.Tensor)}
    tensors |= {"q": step.q, "k": step.k, "v": step.v, "k_cache": words[0], "v_cache": words[1]}
    results = run(*choose("serving", step.q), f"-Dcache_format={cache_format!r}", **tensors)
    words[0].copy_(results["k_cache"])
    words[1].copy_(results["v_cache"])
    step.assert_step(before, results["out"], results["lse"])


def gemm(memory, run, *options):
    a, b = memory.integers(-2, 3, 150, 392, dtype=BF16), memory.integers(-2, 3, 392, 264, dtype=BF16)
    assert_equal(run(ROOT / "examples" / "gemm.attn", *options, a=a, b=b)["c"], a.double() @ b.double())


def family(function, *options, **keywords):
    return lambda memory, run: function(memory, run, *options, **keywords)


FAMILIES = {
    "forward": family(forward, dim=128),
    "forward-many-points": family(forward, "-DBM=64", "-DBN=64", q_len=20, kv_len=30, heads=MANY_HEADS, dim=32),
    "tile-list": tile_list,
    "packed": packed,
    "backward": family(backward, dim=128),
    "backward-deterministic": family(backward, "-Ddeterministic=True", q_len=270),
    "backward-two-passes": family(backward, "-Dtwo_passes=True", q_len=270, dim=128),
    "paged": serving,
    "paged-int8": family(serving, cache_format="int8"),
    "gemm": gemm,
    "gemm-multicast": family(gemm, "--schedule=multicast=1"),
    "forward-f32": family(forward, q_len=150, kv_len=170, dtype=torch.float32),
    "forward-sm_80": family(forward, "--arch=sm_80", q_len=150),
    "backward-sm_80": family(backward, "--arch=sm_80", q_len=150, kv_len=170),
}


def run_on_files(start, directory, /, *arguments, **tensors):
    """The tensors that `attnc run` writes. `start` takes the program's arguments."""
    inputs, results = directory / "inputs.safetensors", directory / "results.safetensors"
    safetensors.torch.save_file({name: x.detach().contiguous() for name, x in tensors.items()}, inputs)
    start("run", *arguments, "--inputs", inputs, "-o", results)
    return safetensors.torch.load_file(results)


def sanitize(tool, log, *arguments):
    options, summary = TOOLS[tool]
    command = [SANITIZER, "--tool", tool, *options, "--print-limit", "10", PROGRAM, *arguments]
    with log.open("wb") as output:
        process = subprocess.Popen(command, stdout=output, stderr=subprocess.STDOUT, start_new_session=True)
    try:
        process.wait(TIMEOUT_SECONDS)
    finally:
        if process.returncode is None:
            # The sanitizer's child holds the GPU, so the whole group must end.
            with contextlib.suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)
            process.wait()
        report = log.read_text(errors="replace")
        print(*command, f"\n{report}")

    if "Device not supported" in report:
        pytest.skip("compute-sanitizer does not support this device")
    # Any other line is a finding, or a warning that the tool missed something.
    said = [line.lstrip("= ").rstrip() for line in report.splitlines() if line.startswith("=========")]
    assert [line for line in said if line not in ("", "COMPUTE-SANITIZER")] == [summary]
    assert process.returncode == 0
    assert f" on {torch.cuda.get_device_name()}\n" in report


@pytest.mark.gpu
@pytest.mark.endurance
@pytest.mark.skipif(SANITIZER is None, reason="compute-sanitizer is neither on the PATH nor in /usr/local/cuda/bin")
@pytest.mark.parametrize("tool", TOOLS)
@pytest.mark.parametrize("name", FAMILIES)
def test_sanitizer_finds_nothing(cpu, tmp_path, tool, name):
    FAMILIES[name](cpu, partial(run_on_files, partial(sanitize, tool, tmp_path / "log"), tmp_path))


@pytest.mark.parametrize("name", FAMILIES)
def test_family_on_the_evaluator(cpu, tmp_path, name):
    FAMILIES[name](cpu, partial(run_on_files, lambda *arguments: run_attnc(*arguments, "--device=cpu"), tmp_path))
