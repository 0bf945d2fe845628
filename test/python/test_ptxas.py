"""What ptxas makes of the examples and the library: no spill, and no C75nn message such as a serialised wgmma."""

import re
import shutil
import subprocess

import pytest

from command import run_attnc
from sources import ROOT

pytestmark = pytest.mark.skipif(shutil.which("ptxas") is None, reason="ptxas is not on the PATH")

# A kernel is a decorated definition, or a specialisation of the library's.
KERNEL = re.compile(r"^@al\.kernel\ndef (\w+)|^(\w+) = attention(?:_varlen)?\(", re.MULTILINE)
EXAMPLES = [
    pytest.param(path, defined or specialised, id=f"{path.stem}-{defined or specialised}")
    for path in sorted((ROOT / "examples").rglob("*.attn"))
    for defined, specialised in KERNEL.findall(path.read_text())
]


# These gather an element for each pair in their partial tiles, where ptxas starts more loads than it has registers for.
SPILL_BYTES = {"relative_attention": 128, "block_sparse_attention": 128}


def assert_assembles_cleanly(directory, *arguments, spill_bytes=0):
    ptx = directory / "kernel.ptx"
    run_attnc("compile", *arguments, "-o", ptx)
    command = ["ptxas", "-v", "-arch", "sm_90a", ptx, "-o", directory / "kernel.cubin"]
    result = subprocess.run(command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True, timeout=120)
    assert result.returncode == 0, result.stdout
    assert not re.search(r"C75\d\d|warning", result.stdout), result.stdout
    spills = re.findall(r"(\d+) bytes (?:stack frame|spill stores|spill loads)", result.stdout)
    assert max(map(int, spills)) <= spill_bytes, result.stdout
    return ptx.read_text()


def assert_uses_hopper(ptx):
    assert "wgmma.mma_async" in ptx
    assert re.search(r"cp\.async\.bulk\.tensor\.\dd\.shared", ptx), "there is no TMA load"
    assert re.search(r"cp\.async\.bulk\.tensor\.\dd\.global", ptx), "there is no TMA store"
    assert "mbarrier.arrive.expect_tx" in ptx
    assert "mbarrier.try_wait" in ptx
    # With one consumer warpgroup, each thread already has all the registers that it can address.
    if int(re.search(r"\.reqntid (\d+)", ptx)[1]) > 256:
        assert "setmaxnreg.inc" in ptx
        assert "setmaxnreg.dec" in ptx


def test_every_example_file_has_a_kernel():
    assert {example.values[0] for example in EXAMPLES} == set((ROOT / "examples").rglob("*.attn"))


@pytest.mark.parametrize(("path", "kernel"), EXAMPLES)
def test_example(tmp_path, path, kernel):
    ptx = assert_assembles_cleanly(tmp_path, path, "--kernel", kernel, spill_bytes=SPILL_BYTES.get(kernel, 0))
    if "attn.dot" in run_attnc("compile", path, "--kernel", kernel, "--emit", "attn").stdout:
        assert_uses_hopper(ptx)


@pytest.mark.parametrize("mask", ["None", "causal"])
@pytest.mark.parametrize("dim", [64, 128, 256])
@pytest.mark.parametrize("dtype", ["f16", "bf16"])
def test_library(tmp_path, dtype, dim, mask):
    source = tmp_path / "library.attn"
    source.write_text("from attnc.library import attention, causal\n")
    ptx = assert_assembles_cleanly(tmp_path, source, f"-Ddtype=al.{dtype}", f"-Dhead_dim={dim}", f"-Dmask={mask}")
    assert_uses_hopper(ptx)
    assert f".f32.{dtype}.{dtype}" in ptx


@pytest.mark.parametrize("mask", ["None", "causal"])
@pytest.mark.parametrize("dim", [64, 128])
@pytest.mark.parametrize("deterministic", [False, True])
def test_library_backward(tmp_path, dim, mask, deterministic):
    source = tmp_path / "library.attn"
    source.write_text("from attnc.library import attention_backward, causal\n")
    defines = "-Dd_lse=None", f"-Dhead_dim={dim}", f"-Dmask={mask}", f"-Ddeterministic={deterministic}"
    ptx = assert_assembles_cleanly(tmp_path, source, *defines)
    assert "wgmma.mma_async" in ptx
    assert ("cp.reduce.async.bulk.tensor" in ptx) != deterministic
