"""What scoring a run again, with another version of the built-in scoring, has changed."""

import math
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass

import numpy as np

from bedside.core.errors import pluralize, some_of
from bedside.core.metrics import CASES, Metric
from bedside.scoring.judging.verdicts import PREFIX
from bedside.stats.metrics import Formula
from bedside.stats.units import Columns
from bedside.store.rows import TallyRow


@dataclass(frozen=True, kw_only=True)
class ScoringUpdate:
    """A run that `stored_version` had scored was scored again by `version`.

    `before` and `after` are the primary `metric` over the `n` cases that both scored. `moved` names every metric that
    differs on them.
    """

    stored_version: int
    version: int
    n: int
    metric: str
    before: float | None
    after: float | None
    moved: list[str]

    def __str__(self) -> str:
        if self.stored_version > self.version:
            opening = (
                f"A later Bedside scored this run with version {self.stored_version} of the scoring, so upgrade. "
                f"Here it was scored again with version {self.version}"
            )
        else:
            opening = f"Scored again, since Bedside's scoring went from version {self.stored_version} to {self.version}"
        if not self.moved:
            return f"{opening}. No score moved."
        cases, others = pluralize(self.n, "case"), [name for name in self.moved if name != self.metric]
        if self.metric not in self.moved:
            return f"{opening}. On {cases}, {self.metric} stayed as it was, but {some_of(others)} moved."
        return f"{opening}. On {cases}, {self.metric} was {_figure(self.before)} and is {_figure(self.after)}."


def _figure(value: float | None) -> str:
    return "undefined" if value is None else f"{value:.2f}"


def _in_both(stored: Iterable[TallyRow], present: Iterable[TallyRow]) -> Iterator[tuple[TallyRow, TallyRow]]:
    """The two rows of each case that both have scored. Both come in the data's order."""

    def place(row: TallyRow) -> tuple[int, int]:
        return row["index"], row["repeat"]

    remaining = (row for row in present if "tally" in row)
    new = next(remaining, None)
    for old in stored:
        while new is not None and place(new) < place(old):
            new = next(remaining, None)
        if new is not None and place(new) == place(old) and "tally" in old:
            yield old, new


def _values(metrics: Mapping[str, Metric], sums: Mapping[str, float]) -> dict[str, float | None]:
    columns, observed = Columns(sums), np.array([list(sums.values())], float)
    values = {name: Formula(metric, columns, observed).value for name, metric in metrics.items()}
    return {name: None if math.isnan(value) else value for name, value in values.items()}


def _same(one: float | None, other: float | None) -> bool:
    if one is None or other is None:
        return one is other
    return math.isclose(one, other, abs_tol=1e-9)


def update_between(
    versions: tuple[int, int],
    metrics: tuple[Mapping[str, Metric], Mapping[str, Metric]],
    rows: tuple[Iterable[TallyRow], Iterable[TallyRow]],
) -> ScoringUpdate | None:
    """What differs between two scorings of a part. Each argument is a pair, with the stored scoring's item first.

    None if the two have scored no case in common.
    """
    old_sums, new_sums = Counter[str](), Counter[str]()
    n, last_index = 0, None
    for old, new in _in_both(*rows):
        old_sums.update({**old["tally"], CASES: 1})
        new_sums.update({**new["tally"], CASES: 1})
        if old["index"] != last_index:  # A case's repeats are neighbours.
            n, last_index = n + 1, old["index"]
    if not n:
        return None
    before, after = _values(metrics[0], old_sums), _values(metrics[1], new_sums)
    primary = next(iter(after))
    # A judge's scores move whenever a verdict arrives, and a metric that is new has not moved.
    compared = [name for name in after if name == primary or (name in before and not name.startswith(PREFIX))]
    return ScoringUpdate(
        stored_version=versions[0],
        version=versions[1],
        n=n,
        metric=primary,
        before=before.get(primary),
        after=after[primary],
        moved=[name for name in compared if not _same(before.get(name), after[name])],
    )
