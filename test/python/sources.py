"""The `.attn` files under test. Each is loaded once, so that tests share its compiled kernels."""

import functools
import os
import subprocess
import sys
from pathlib import Path

import attnc

ROOT = Path(__file__).resolve().parents[2]
KERNELS = Path(__file__).with_name("kernels")
TARGETS = ["sm_80", "sm_86", "sm_89", "sm_90a", "sm_100", "sm_120"]


@functools.cache
def kernels(name):
    return attnc.load(KERNELS / f"{name}.attn")


@functools.cache
def example(name):
    return attnc.load(ROOT / "examples" / f"{name}.attn")


def run_python(*arguments):
    """Runs another interpreter, which imports the same attnc as this one."""
    paths = [str(Path(attnc.__file__).absolute().parents[1]), *filter(None, [os.environ.get("PYTHONPATH")])]
    environment = {**os.environ, "PYTHONPATH": os.pathsep.join(paths)}
    return subprocess.run([sys.executable, *arguments], env=environment, capture_output=True, text=True, timeout=120)
