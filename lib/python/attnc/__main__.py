"""Starts the `attnc` command, which an installed package has in its `bin`."""

import os
import signal
import sys
from pathlib import Path


def main() -> None:
    # Python ignores this signal, and the command would inherit that.
    signal.signal(signal.SIGPIPE, signal.SIG_DFL)
    program = Path(__file__).absolute().parent / "bin" / "attnc"
    os.execv(program, [str(program), *sys.argv[1:]])


if __name__ == "__main__":
    main()
