"""The summary file: a run's aggregates, and nothing that could hold or name a case."""

import json
from collections.abc import Iterable
from pathlib import Path
from typing import Literal

from pydantic import BaseModel, ConfigDict, Field

from bedside.analysis.comparable import Terms
from bedside.core.errors import BedsideError
from bedside.core.metrics import Better, Description, standard_direction
from bedside.core.options import validate
from bedside.core.version import refuse_newer
from bedside.files.text import open_text, read_text
from bedside.store.manual_corrections import CorrectedCounts

FORMAT = 1
_MARK = "bedside_summary"

Kind = Literal["language model", "encoder", "baseline", "person"]


class _Stored(BaseModel):
    # A later release may add keys.
    model_config = ConfigDict(frozen=True, allow_inf_nan=False, protected_namespaces=())


class Figure(_Stored):
    """A score with its 95% interval. `n` is given where it is not the result's."""

    value: float
    low: float
    high: float
    n: int | None = None
    percent: bool = True
    # As in a Range.
    if_right: float | None = None


class Described(_Stored):
    name: str
    kind: Kind
    size: float | None = None
    domain: str | None = None
    licence: str | None = None
    accessibility: str | None = None
    release_date: str | None = None
    # What the server called it, where that says more than its name.
    served_as: str | None = None


class Aggregate(_Stored):
    task: str
    model: Described
    options: dict[str, bool | int | float | str]
    # A hash of the settings but for the task and the mode, which tells one system's results from another's.
    system: str
    terms: Terms
    n: int = Field(ge=0)
    selected: int = Field(ge=0)
    cases: int = Field(ge=0)
    complete: bool
    unreadable: int
    read_by_reader: int = 0
    open_cases: int = 0
    manual_corrections: CorrectedCounts = CorrectedCounts()
    # These are as in a Result. A summary that lacks them knows only its unreadable replies.
    unanswered: dict[str, int] = {}
    unanswered_share: float = 0.0
    best_score: float | None = None
    spared: int | None = None
    better: Better | None = None
    primary: str
    metrics: dict[str, Figure]
    # Of those metrics that the glossary does not describe so by their names.
    descriptions: dict[str, Description] = {}
    # The primary metric by a field that the benchmark itself defines. Version 0.1.0 gave None for a small group.
    groups: dict[str, dict[str, Figure | None]] = {}
    calls: int = 0
    tokens: int = 0
    cost: float | None = None
    credit: str = ""
    # Its data's. Only a summary of version 0.1.0 lacks it, and has not passed the gate.
    access: str | None = None
    # These are as in a Result.
    withheld: str = ""
    lacks_metrics: bool = False
    stand_in: str = ""
    # Where its summary came from.
    source: str = Field("", exclude=True)

    def without_counts(self) -> "Aggregate":
        """The same result with nothing that tells of its cases. A hash of a few cases could be guessed."""
        kept = ("task", "model", "system", "complete", "better", "primary", "credit", "access", "withheld", "source")
        return Aggregate(
            **{key: getattr(self, key) for key in kept},
            options={key: value for key, value in self.options.items() if key not in ("limit", "sample")},
            terms=self.terms.model_copy(update={"cases": "", "scoring": "", "subset": ""}),
            n=0,
            selected=0,
            cases=0,
            unreadable=0,
            metrics={},
        )

    @property
    def partial(self) -> bool:
        return self.selected < self.cases

    @property
    def direction(self) -> Better | None:
        """Which end of the primary metric is the better one."""
        return self.better or standard_direction(self.primary)

    @property
    def silence_is_spared(self) -> bool:
        """Whether the primary metric lets the system off for any case without an answer."""
        if self.spared is not None:
            return self.spared > 0
        # A summary that lacks the count may still show it: no metric of errors counts an unreadable reply.
        return self.unreadable > 0 and self.direction == "lower"


def summary_text(results: Iterable[Aggregate]) -> bytes:
    rows = ",\n".join(json.dumps(result.model_dump(exclude_defaults=True)) for result in results)
    return f'{{"{_MARK}": {FORMAT}, "results": [\n{rows}\n]}}\n'.encode()


def is_summary(path: Path) -> bool:
    try:
        with open_text(path) as file:
            return f'"{_MARK}"' in file.read(200)
    except BedsideError:
        return False


def read_summary(path: Path, source: str) -> list[Aggregate]:
    try:
        stored = json.loads(read_text(path))
        refuse_newer(path, "summary", stored[_MARK], FORMAT)
        rows = list(stored["results"])
    except (ValueError, LookupError, TypeError, RecursionError):
        raise BedsideError(
            f"{path} is neither a run nor a summary.\nA summary is written by `bedside export RUN --format summary`."
        ) from None
    results = (validate(Aggregate, row, f"{path}, result {number}") for number, row in enumerate(rows, 1))
    return [result.model_copy(update={"source": source}) for result in results]
