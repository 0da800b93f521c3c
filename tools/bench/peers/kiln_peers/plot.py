"""Results as an SVG plot: a panel for each workload, with bars that start at the fastest peer."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from html import escape
from itertools import groupby

from .results import Case, Results, Role
from .speedup import over_fastest_peer

WIDTH = 880
CASE_WIDTH = 64  # The least room for the bars of one row count.
PANEL_HEIGHT = 172
HEADER_HEIGHT = 58
AXIS_WIDTH = 34
PANEL_GAP = 12
# Where the axis runs within a panel. The room around it is for the title and the labels.
AXIS_TOP = 34
AXIS_BOTTOM = 138
BAR_WIDTH = 26
HEADROOM = 1.2  # Above the tallest bar. A read limit beyond that is left out.

# Mid-tones on no background, which read on light and dark pages alike.
_STYLE = (
    "text{font:12px sans-serif;fill:#78818c}"
    ".title{font-weight:bold}"
    ".value{font-size:10px;text-anchor:middle}"
    ".rows{font-size:10px;text-anchor:middle}"
    ".tick{font-size:10px;text-anchor:end}"
    ".plain{fill:#3987e5}.option{fill:#e07b22}.limit,.peer{fill:#78818c}"
    ".grid{fill:#78818c;opacity:.25}"
)


@dataclass(frozen=True)
class _Axis:
    """Logarithmic, so that a loss is as long as a win by the same factor."""

    lowest: float
    highest: float

    def y(self, factor: float) -> float:
        share = math.log(factor / self.lowest) / math.log(self.highest / self.lowest)
        return AXIS_BOTTOM - share * (AXIS_BOTTOM - AXIS_TOP)

    def ticks(self) -> list[float]:
        usual = (0.25, 0.5, 0.75, 1, 1.5, 2, 3, 5, 10)
        return [tick for tick in usual if self.lowest <= tick <= self.highest]


def to_svg(results: Results) -> str:
    compared = (case for case in results.cases if case.has_peer)
    panels = [list(cases) for _, cases in groupby(compared, lambda c: (c.suite, c.name))]
    axis = _shared_axis(results)
    needed = AXIS_WIDTH + PANEL_GAP + CASE_WIDTH * max([3, *map(len, panels)])
    columns = max(1, min(WIDTH // needed, len(panels)))
    panel_width = WIDTH // columns
    height = HEADER_HEIGHT + math.ceil(len(panels) / columns) * PANEL_HEIGHT
    elements = [
        f'<svg xmlns="http://www.w3.org/2000/svg" width="{WIDTH}" height="{height}"'
        f' viewBox="0 0 {WIDTH} {height}">',
        f"<style>{_STYLE}</style>",
        *_header(results),
    ]
    for index, cases in enumerate(panels):
        row, column = divmod(index, columns)
        x, y = column * panel_width, HEADER_HEIGHT + row * PANEL_HEIGHT
        panel = _panel(cases, results.options, axis, panel_width - AXIS_WIDTH - PANEL_GAP)
        elements += [f'<g transform="translate({x} {y})">', *panel, "</g>"]
    return "\n".join([*elements, "</svg>\n"])


def _shared_axis(results: Results) -> _Axis:
    factors = [
        speedup.factor
        for case in results.cases
        for option in results.options
        if (speedup := over_fastest_peer(case, Role.KILN, option))
    ]
    return _Axis(min([1, *factors]), HEADROOM * max([1.25, *factors]))


def _header(results: Results) -> Iterator[str]:
    device = results.environment.get("CPU") or results.environment.get("GPU", "unknown GPU")
    title = f"Kiln's speed over the fastest peer of each case, by rows M, on {device}."
    yield _text("title", 4, 18, f"{title} Below 1 is a loss.")
    x = 4
    for option in results.options:
        yield _rect("option" if option else "plain", x, 32, 12, 12)
        yield _text("key", x + 18, 42, f"Kiln with {option}" if option else "Kiln")
        x += 144 if option else 66
    if any(m.entrant.role == Role.LIMIT for case in results.cases for m in case.measurements):
        yield _rect("limit", x, 37, 16, 2)
        yield _text("key", x + 22, 42, "only reading the weights")


def _panel(cases: Sequence[Case], options: Sequence[str], axis: _Axis, width: int) -> Iterator[str]:
    yield _text("title", AXIS_WIDTH, 16, f"{cases[0].suite} {cases[0].name}")
    for tick in axis.ticks():
        yield _rect("peer" if tick == 1 else "grid", AXIS_WIDTH, axis.y(tick) - 0.5, width, 1)
        yield _text("tick", AXIS_WIDTH - 4, axis.y(tick) + 3, f"{tick:g}")
    for index, case in enumerate(cases):
        middle = AXIS_WIDTH + (index + 0.5) * width / len(cases)
        yield _text("rows", middle, AXIS_BOTTOM + 25, f"M={case.rows}")
        for place, option in enumerate(options):
            yield from _bar(
                case, option, middle + (place - len(options) / 2) * (BAR_WIDTH + 1), axis
            )


def _bar(case: Case, option: str, x: float, axis: _Axis) -> Iterator[str]:
    limit = over_fastest_peer(case, Role.LIMIT, option)
    if limit and limit.factor <= axis.highest:
        yield _rect("limit", x + 2, axis.y(limit.factor) - 1, BAR_WIDTH - 4, 2)
    base, middle = axis.y(1), x + BAR_WIDTH / 2
    speedup = over_fastest_peer(case, Role.KILN, option)
    if speedup is None and option == "int8":
        return  # Only a GEMV has it.
    if speedup is None:
        yield _text("value", middle, base + 10, "n/a")
        return
    top, bottom = sorted((base, axis.y(speedup.factor)))
    yield _rect("option" if option else "plain", x, top, BAR_WIDTH, bottom - top)
    yield _text("value", middle, bottom + 10, str(speedup))  # Above, it would meet the limit.


def _rect(style: str, x: float, y: float, width: float, height: float) -> str:
    return f'<rect class="{style}" x="{x:.1f}" y="{y:.1f}" width="{width}" height="{height:.1f}"/>'


def _text(style: str, x: float, y: float, content: str) -> str:
    return f'<text class="{style}" x="{x:.0f}" y="{y:.0f}">{escape(content, quote=False)}</text>'
