"""Runs a command on each case of an .attn file, as --split-input-file does for MLIR.

    each_case.py FILE SCRATCH_DIR STATUS COMMAND...

Lines of `# -----` separate the cases, and what precedes the first one is part of them all. Each case keeps the file's
name and its line numbers, and its path is the command's last argument. The command must exit with STATUS. Both of its
outputs go to the standard output, with a line of `// -----` between cases.
"""

import itertools
import subprocess
import sys
from pathlib import Path


def main(file, scratch, status, *command):
    lines = Path(file).read_bytes().splitlines(keepends=True)
    cuts = [number for number, line in enumerate(lines) if line.strip() == b"# -----"]
    if not cuts:
        sys.exit(f"{file} has no cases")
    case = Path(scratch, Path(file).name)
    case.parent.mkdir(parents=True, exist_ok=True)
    for start, stop in itertools.pairwise([*cuts, len(lines)]):
        case.write_bytes(b"".join(lines[: cuts[0]] + [b"\n"] * (start - cuts[0]) + lines[start:stop]))
        if start != cuts[0]:
            print("// -----", flush=True)
        actual = subprocess.run([*command, case], stderr=subprocess.STDOUT).returncode
        if actual != int(status):
            sys.exit(f"{file}:{start + 1}: this case exits with {actual}, not {status}")


if __name__ == "__main__":
    main(*sys.argv[1:])
