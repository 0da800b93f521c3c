"""The `kiln` command."""

import os
import signal
import sys
from pathlib import Path


def main() -> None:
    # Python ignores this signal, and the program would inherit that.
    signal.signal(signal.SIGPIPE, signal.SIG_DFL)
    if sys.argv[1:2] == ["generate"]:
        from . import _generate  # No other command needs NumPy, which is slow to import.

        sys.exit(_generate.main(sys.argv[2:]))
    os.execv(Path(__file__).parent / "bin" / "kiln", ["kiln", *sys.argv[1:]])


if __name__ == "__main__":
    main()
