"""The `kiln` command."""

import os
import signal
import sys
from pathlib import Path

from . import _generate


def main() -> None:
    # Python ignores this signal, and the program would inherit that.
    signal.signal(signal.SIGPIPE, signal.SIG_DFL)
    if sys.argv[1:2] == ["generate"]:
        sys.exit(_generate.main(sys.argv[2:]))
    os.execv(Path(__file__).parent / "bin" / "kiln", ["kiln", *sys.argv[1:]])


if __name__ == "__main__":
    main()
