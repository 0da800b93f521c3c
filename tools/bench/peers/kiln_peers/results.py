"""What a run found, and its JSON file."""

import json
from dataclasses import asdict, dataclass, field
from enum import StrEnum
from pathlib import Path
from typing import Any

from .errors import BenchmarkError
from .suites import SUITE_TITLES

FORMAT_VERSION = 1


class Role(StrEnum):
    KILN = "kiln"
    LIMIT = "limit"
    PEER = "peer"


@dataclass(frozen=True)
class Entrant:
    name: str
    role: Role
    overlap: bool = False
    int8: bool = False  # Rounds its activations.

    @property
    def option(self) -> str:
        return "overlap" if self.overlap else "int8" if self.int8 else ""

    @property
    def label(self) -> str:
        return f"{self.name} {self.option}".strip()


@dataclass
class Measurement:
    entrant: Entrant
    microseconds: float | None = None  # None if the entrant could not run.
    relative_error: float | None = None
    fault: str | None = None  # Why it could not run, or why its time is unverified.


@dataclass
class Case:
    suite: str
    name: str
    rows: int
    measurements: list[Measurement]

    @property
    def has_peer(self) -> bool:
        return any(m.entrant.role == Role.PEER for m in self.measurements)


@dataclass
class Results:
    environment: dict[str, str]
    cases: list[Case] = field(default_factory=list)

    @property
    def options(self) -> list[str]:
        """Those that Kiln was timed with. The empty one is its default mode."""
        entrants = (m.entrant for case in self.cases for m in case.measurements)
        return sorted({entrant.option for entrant in entrants if entrant.role == Role.KILN})

    def of_suite(self, suite: str) -> "Results":
        return Results(self.environment, [case for case in self.cases if case.suite == suite])

    def faults(self) -> list[str]:
        return [
            f"{m.entrant.label}, {case.suite}/{case.name}, M = {case.rows}: {m.fault}"
            for case in self.cases
            for m in case.measurements
            if m.fault
        ]


def save(results: Results, path: Path) -> None:
    """Replaces the file in one step, so that an interrupted run leaves valid JSON."""
    draft = path.with_name(f"{path.name}.part")
    draft.write_text(json.dumps({"version": FORMAT_VERSION, **asdict(results)}, indent=1) + "\n")
    draft.replace(path)


def load(path: Path) -> Results:
    try:
        document = json.loads(path.read_text())
        if document["version"] != FORMAT_VERSION:
            raise ValueError(f"its version is {document['version']}, not {FORMAT_VERSION}")
        return Results(dict(document["environment"]), [_case(c) for c in document["cases"]])
    except KeyError as key:
        raise BenchmarkError(f"{path} is not a results file: it lacks the key {key}") from key
    except (TypeError, ValueError) as error:
        raise BenchmarkError(f"{path} is not a results file: {error}") from error


def _case(fields: dict[str, Any]) -> Case:
    if fields["suite"] not in SUITE_TITLES:
        raise ValueError(f"there is no suite '{fields['suite']}'")
    measurements = [_measurement(m) for m in fields["measurements"]]
    return Case(fields["suite"], fields["name"], fields["rows"], measurements)


def _measurement(fields: dict[str, Any]) -> Measurement:
    entrant, time = fields["entrant"], fields["microseconds"]
    if time is not None and not (isinstance(time, int | float) and time > 0):
        raise ValueError(f"microseconds is {time!r}, but must be a positive number or null")
    return Measurement(
        Entrant(
            entrant["name"], Role(entrant["role"]), entrant["overlap"], entrant.get("int8", False)
        ),
        time,
        fields["relative_error"],
        fields["fault"],
    )
