"""The command line."""

import argparse
import sys
from importlib import import_module
from importlib.util import find_spec
from pathlib import Path

from . import plot, results, suites, tables
from .errors import BenchmarkError
from .kiln_library import KilnLibrary
from .peer_library import PeerLibrary


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        "kiln_peers", description="Times Kiln beside the read limit and other libraries."
    )
    commands = parser.add_subparsers(dest="command", required=True)

    run = commands.add_parser("run", help="time everything on the first CUDA device")
    run.add_argument("-o", "--output", type=Path, required=True, help="the JSON file to write")
    run.add_argument(
        "--kiln",
        type=Path,
        default=Path("build/lib/libkiln_peer.so"),
        help="Kiln's library for this benchmark (default: %(default)s)",
    )
    run.add_argument("--peers", type=Path, nargs="+", default=[], help="libraries with peer.h")
    run.add_argument(
        "--only",
        nargs="+",
        default=[],
        help=f"suites ({', '.join(suites.GPU_SUITE_TITLES)}), or cases such as gemv/4096x4096",
    )
    run.add_argument("--rows", type=int, nargs="+", default=[], help="only these row counts")

    report = commands.add_parser("report", help="print a run's Markdown tables; needs no GPU")
    report.add_argument("results", type=Path, help="the JSON file of a run")
    report.add_argument("--suite", choices=suites.SUITE_TITLES, help="only this suite")
    report.add_argument("--plot", type=Path, help="also write this SVG file")
    return parser


def _load_peers(paths: list[Path]) -> list[PeerLibrary]:
    peers = [PeerLibrary(path) for path in paths]
    names = [peer.name for peer in peers]
    if len(set(names)) < len(names):
        raise BenchmarkError(f"the peers are named {names}, but each needs a name of its own")
    return peers


def _run(arguments: argparse.Namespace) -> int:
    workloads = suites.select(arguments.only, arguments.rows)
    # PyTorch comes first, since it may bring a newer C++ runtime than the libraries would load.
    torch = import_module("torch") if find_spec("torch") else None
    kiln, peers = KilnLibrary(arguments.kiln), _load_peers(arguments.peers)
    if torch is None:
        raise BenchmarkError("timing needs PyTorch with CUDA; install it for this Python")
    from .run import run  # Not above, since nothing else needs PyTorch.

    faults = run(workloads, kiln, peers, arguments.output).faults()
    for fault in faults:
        print(f"kiln_peers: {fault}", file=sys.stderr)
    return 1 if faults else 0


def _report(arguments: argparse.Namespace) -> int:
    loaded = results.load(arguments.results)
    if arguments.suite:
        loaded = loaded.of_suite(arguments.suite)
    if arguments.plot:
        arguments.plot.write_text(plot.to_svg(loaded))
    print(tables.to_markdown(loaded), end="")
    return 0


def main() -> int:
    arguments = _parser().parse_args()
    try:
        return _run(arguments) if arguments.command == "run" else _report(arguments)
    except (BenchmarkError, OSError) as error:
        print(f"kiln_peers: {error}", file=sys.stderr)
        return 2


if __name__ == "__main__":
    sys.exit(main())
