"""Runs the `attnc` program: the one built beside the package under test, or else the one on the PATH."""

import os
import shutil
import subprocess
from pathlib import Path

import attnc

_BUILT = Path(attnc.__file__).absolute().parents[2] / "bin" / "attnc"
PROGRAM = _BUILT if _BUILT.exists() else shutil.which("attnc") or "attnc"


def run_attnc(*arguments, status=0, **environment):
    result = subprocess.run(
        [PROGRAM, *map(str, arguments)], env={**os.environ, **environment}, capture_output=True, text=True, timeout=120
    )
    assert result.returncode == status, result.stdout + result.stderr
    return result
