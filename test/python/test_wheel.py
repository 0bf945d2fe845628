"""The wheel, built from the sdist and installed in a fresh environment outside the checkout.

With ATTNC_WHEEL set to a wheel's path, that one is tested and nothing is built.
"""

import os
import shutil
import subprocess
import sys
import sysconfig
import venv
import zipfile
from pathlib import Path

import pytest

from sources import ROOT

USE = """
import sys, torch, triton, triton.language, attnc
from triton._C.libtriton import llvm

device = sys.argv[1]
llvm.init_targets()
q, k, v = (torch.randn(1, 2, 200, 64, dtype=torch.bfloat16, device=device, requires_grad=True) for _ in range(3))
out = attnc.attention(q, k, v, mask=lambda b, h, i, j: j <= i)
expected = torch.nn.functional.scaled_dot_product_attention(q.double(), k.double(), v.double(), is_causal=True)
torch.testing.assert_close(out.double(), expected, atol=0.02, rtol=0.02)
gradients = [torch.autograd.grad(each.square().sum(), (q, k, v)) for each in (out, expected)]
torch.testing.assert_close(*gradients, atol=0.1, rtol=0.05)
assert "wgmma" in attnc.last_kernel().ptx()
assert "libLLVM" not in open("/proc/self/maps").read()
print(attnc.__file__)
"""


def run(*command, cwd, status=0, **variables):
    environment = {name: value for name, value in os.environ.items() if name not in ("PYTHONPATH", "LD_LIBRARY_PATH")}
    result = subprocess.run(command, cwd=cwd, env=environment | variables, capture_output=True, text=True, timeout=3000)
    assert result.returncode == status, result.stdout + result.stderr
    return result.stdout + result.stderr


@pytest.fixture(scope="module")
def place(tmp_path_factory):
    return tmp_path_factory.mktemp("wheel")


@pytest.fixture(scope="module")
def sdist(place):
    if not shutil.which("llvm-config-22"):
        pytest.skip("there is no LLVM to build with")
    run(sys.executable, "-m", "build", "--sdist", "--outdir", place, ROOT, cwd=place)
    return next(place.glob("*.tar.gz"))


@pytest.fixture(scope="module")
def wheel(request, place):
    if given := os.environ.get("ATTNC_WHEEL"):
        return Path(given).absolute()
    run(sys.executable, "-m", "pip", "wheel", request.getfixturevalue("sdist"), cwd=place)
    return next(place.glob("*.whl"))


@pytest.fixture(scope="module")
def installed(place, wheel):
    """The environment's `bin`. It borrows the tests' torch."""
    venv.create(place / "env", symlinks=True)
    python = place / "env" / "bin" / "python"
    run(sys.executable, "-m", "pip", "--python", python, "install", "--no-index", wheel, cwd=place)
    assert run(python, "-c", "import attnc, sys; print('torch' in sys.modules)", cwd=place) == "False\n"
    (next(place.glob("env/lib/*/site-packages")) / "borrowed.pth").write_text(sysconfig.get_path("purelib"))
    return python.parent


def test_contents(wheel):
    names = set(zipfile.ZipFile(wheel).namelist())
    wanted = ("libattnc.so", "bin/attnc", "py.typed", "include/attnc.h", "kernels/library/forward.attn")
    assert {f"attnc/{name}" for name in wanted} <= names
    assert "-py3-none-" in wheel.name
    assert wheel.stat().st_size < 40e6


def test_command(installed, place):
    shutil.copy(ROOT / "examples" / "forward.attn", place)
    run(installed / "attnc", "compile", "forward.attn", "-o", "forward.ptx", cwd=place, PATH="")
    assert "wgmma" in (place / "forward.ptx").read_text()
    assert "error: cannot read" in run(installed / "attnc", "check", "missing.attn", cwd=place, status=1)


def test_attention_beside_triton(installed, place, device):
    assert str(installed.parent) in run(installed / "python", "-c", USE, device, cwd=place)


def test_missing_llvm_says_what_to_install(sdist, place):
    absent = "--config-settings=cmake.define.CMAKE_DISABLE_FIND_PACKAGE_MLIR=ON"
    output = run(sys.executable, "-m", "pip", "wheel", absent, sdist, cwd=place, status=1)
    assert "needs LLVM and MLIR 22.1" in output
    assert "apt-get install clang-22 lld-22 llvm-22-dev libmlir-22-dev" in output
