"""Results as Markdown."""

from collections.abc import Iterable

from .results import Case, Measurement, Results, Role
from .speedup import over_fastest_peer
from .suites import SUITE_TITLES

_KEY = (
    "Times are microseconds for a launch, or for a layer of the chain. A speedup is the fastest\n"
    "peer's time over Kiln's (in f16 for a GPU's GEMV), so one below 1 is a loss."
)
_FAULTS_KEY = "A figure with `?` rests on a result that failed its check."


def format_time(measurement: Measurement) -> str:
    time = measurement.microseconds
    if time is None:
        return "failed"
    decimals = 2 if time < 10 else 1 if time < 1000 else 0
    return f"{time:.{decimals}f}{'?' if measurement.fault else ''}"


def _figure(case: Case, measurement: Measurement) -> str:
    if case.suite == "model" and measurement.microseconds and not measurement.fault:
        return f"{1e6 * case.rows / measurement.microseconds:.0f}"
    return format_time(measurement)


def to_markdown(results: Results) -> str:
    blocks = [", ".join(f"{key}: {value}" for key, value in results.environment.items()), _KEY]
    for suite, title in SUITE_TITLES.items():
        if (part := results.of_suite(suite)).cases:
            blocks += [f"### {title}", to_table(part)]
    if faults := results.faults():
        first_lines = "\n".join(f"- {fault.splitlines()[0]}" for fault in faults)
        blocks += ["### Faults", _FAULTS_KEY, first_lines]
    return "\n\n".join(blocks) + "\n"


def to_table(results: Results) -> str:
    cases = results.cases
    entrants = dict.fromkeys(m.entrant for case in cases for m in case.measurements)
    options = results.options if any(case.has_peer for case in cases) else []
    header = ["Case", "M", *(entrant.label for entrant in entrants)]
    header += [f"Speedup {option}".strip() for option in options]
    lines = [_line(header), _line(["---", *["--:"] * (len(header) - 1)])]
    for case in cases:
        times = {m.entrant: _figure(case, m) for m in case.measurements}
        speedups = [over_fastest_peer(case, Role.KILN, each) for each in options]
        figures = [*map(times.get, entrants), *speedups]
        lines.append(_line([case.name, str(case.rows), *(str(f or "-") for f in figures)]))
    return "\n".join(lines)


def _line(cells: Iterable[str]) -> str:
    return f"| {' | '.join(cells)} |"
