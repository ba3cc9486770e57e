"""A user's table of what each mistake costs, and the severity-weighted score that follows from it."""

from collections import defaultdict
from collections.abc import Container, Iterator, Mapping
from dataclasses import replace
from functools import cache
from itertools import islice
from pathlib import Path

from bedside.core.encoding import as_stored
from bedside.core.errors import BedsideError, some_of
from bedside.core.metrics import LABEL_MARK, Metric
from bedside.files.cells import is_blank, number_in, shows_decimal_commas
from bedside.files.tables import Row, as_id, column_key, format_of, open_grid, read_matrix, read_rows
from bedside.store.rows import TallyRow
from bedside.store.tallies import Scoring

_ANY, _NOTHING = "*", ""
_COLUMNS = ("reference", "answer", "cost")
_REMEDY = "Give the columns reference, answer and cost, or a row for each reference and a column for each answer."
# Far higher ones overflow when a variance squares them.
_HIGHEST = 1e15
COST_METRICS = {
    "severity_weighted": Metric.ratio({"worst_cost": 1, "error_cost": -1}, "worst_cost", better="higher"),
    "cost_of_errors": Metric.mean("error_cost", scale=1, better="lower"),
}
# These tell kinds of mistake apart, so they are shown wherever the primary metric is.
BESIDE_THE_PRIMARY = ("sensitivity", "specificity", *COST_METRICS)


def _label(cell: object) -> str:
    return column_key(as_id(cell))


def _lists_pairs(path: Path) -> bool:
    """Whether the table has a row for each mistake. Otherwise it is a matrix, whose corner may well say "reference"."""
    kind = format_of(path)
    if kind in ("delimited", "workbook"):
        with open_grid(path, kind, set(_COLUMNS)) as grid:
            return grid.header.known > 1
    return any(row.has("cost") for row in islice(read_rows(path), 1))


def _entries(path: Path) -> Iterator[tuple[Row, str, str, str]]:
    """Each cost's row, reference, answer and column."""
    if _lists_pairs(path):
        for row in read_rows(path, _COLUMNS):
            yield row, _label(row.require("reference", _REMEDY)), _label(row.require("answer", _REMEDY)), "cost"
        return
    for row in read_matrix(path):
        if len(row.cells) < 2:
            raise row.lacks("cost", _REMEDY)
        reference, *answers = row.cells
        for answer in answers:
            if not is_blank(row.cells[answer]):
                yield row, _label(row.cells[reference]), _label(answer), answer


def _read_costs(path: Path) -> dict[tuple[str, str], float]:
    """Each mistake's cost, by the reference and the answer."""
    costs: dict[tuple[str, str], float] = {}
    entries = list(_entries(path))
    has_commas = cache(lambda: shows_decimal_commas(row.get(column) for row, *_, column in entries))
    for row, reference, answer, column in entries:
        subject = f'{row.place}: the cost under "{column}"'
        cost = number_in(row.require(column, _REMEDY), subject, has_commas)
        if cost is None or cost < 0:
            raise BedsideError(f"{subject} is not a number of 0 or more. Write it as 1 or 2.5.\n{_REMEDY}")
        if cost > _HIGHEST:
            raise BedsideError(f"{subject} is above {_HIGHEST:g}. Only the costs' ratios matter, so scale them down.")
        if costs.setdefault((reference, answer), cost) != cost:
            raise BedsideError(f"{row.place}: an earlier row gives this mistake another cost. Keep one.")
        if reference == answer != _ANY and cost:
            raise BedsideError(f"{row.place}: a right answer has a cost. Make it 0, or leave it out.")
    if not costs:
        raise BedsideError(f"{path} lists no cost. {_REMEDY}")
    return costs


class ErrorCosts:
    """A table of what each mistake costs.

    It reads the columns `tp:LABEL`, `fp:LABEL` and `fn:LABEL`, so it serves any task that counts labels.
    """

    def __init__(self, path: Path) -> None:
        self._path, self._costs = path, _read_costs(path)
        self._named = {label for pair in self._costs for label in pair} - {_ANY, _NOTHING}
        self._dotted = {name.replace(".", ""): name for name in sorted(self._named)}
        self._met: set[str] = set()
        self._worst: dict[str, float] = {}

    def _listed(self, reference: str, answer: str) -> float | None:
        """The cost in the most specific row that fits this mistake, or None if none does."""
        pairs = (reference, answer), (reference, _ANY), (_ANY, answer), (_ANY, _ANY)
        return next((self._costs[pair] for pair in pairs if pair in self._costs), None)

    def _of(self, reference: str, answer: str) -> float:
        cost = self._listed(reference, answer)
        if cost is None:
            raise BedsideError(
                f'{self._path} has no cost for the reference "{reference}" with the answer "{answer}".\n'
                "Add that row, or the row *,*,1 for all mistakes that are not listed."
            )
        return cost

    def _worst_for(self, reference: str) -> float:
        """The cost of the worst mistake that can be made on a case with this reference."""
        if reference not in self._worst:
            costs = (self._listed(reference, answer) for _, answer in self._costs if answer != reference)
            listed = [cost for cost in costs if cost is not None]
            self._worst[reference] = max(listed) if listed else self._of(reference, _ANY)
        return self._worst[reference]

    def _of_one_label(self, reference: str, added: list[str], answer: str) -> float:
        """The cost of a wrong answer to a case with one label.

        No answer, or one that the table does not know, costs the most unless the table says otherwise.
        """
        answers = added
        if not answers and answer in self._named and answer != reference:
            answers = [answer]  # A label that is never a reference has no column.
        if answers:
            self._met.update(answers)
            return max(self._of(reference, each) for each in answers)
        cost = None
        if answer:
            cost = self._listed(reference, _ANY)
        elif (reference, _NOTHING) in self._costs or (_ANY, _NOTHING) in self._costs:
            cost = self._listed(reference, _NOTHING)
        return self._worst_for(reference) if cost is None else cost

    def _without_columns(self, row: TallyRow, labels: Mapping[str, str], counted: int) -> list[str]:
        """The added labels that are never a reference. Only the pooled `fp` counts them."""
        more = int(row["tally"].get("fp", 0)) - counted
        if more <= 0:
            return []
        given = row["answer"] if isinstance(row["answer"], list) else ()
        names = [self._name_of(each, labels) for each in given if isinstance(each, str) and each not in labels]
        self._met.update(names)
        return names if len(names) == more else [_ANY] * more

    def _name_of(self, label: str, labels: Container[str]) -> str:
        """A label as the table spells it. Tasks keep codes without their dots, which a table may well have."""
        key = _label(label)
        dotted = self._dotted.get(key, key)
        return key if key in self._named or dotted in labels else dotted

    def _tally(self, row: TallyRow, labels: Mapping[str, str]) -> dict[str, float]:
        """What a case's mistakes cost, and the most that they could have."""
        found = defaultdict[str, list[str]](list)
        for column, count in row["tally"].items():
            kind, _, label = column.partition(LABEL_MARK)
            if count and label in labels:
                found[kind].append(labels[label])
        hit, added, missed = found["tp"], found["fp"], found["fn"]
        if isinstance(row["answer"], list) or len(hit + missed) != 1:
            added += self._without_columns(row, labels, len(added))
            missed += [_ANY] * (int(row["tally"].get("fn", 0)) - len(missed))
            cost = sum(self._of(_NOTHING, each) for each in added) + sum(self._of(each, _NOTHING) for each in missed)
            return {"error_cost": cost, "worst_cost": cost + sum(self._of(each, _NOTHING) for each in hit)}
        (reference,) = hit + missed
        right = row["tally"].get("accuracy", bool(hit))
        cost = 0 if right else self._of_one_label(reference, added, _label(row["answer"]))
        return {"error_cost": cost, "worst_cost": self._worst_for(reference)}

    def _with_costs(self, row: TallyRow, labels: Mapping[str, str]) -> TallyRow:
        if "tally" not in row:
            return row
        return {**row, "tally": row["tally"] | self._tally(row, labels)}

    def applied_to(self, scoring: Scoring) -> Scoring:
        """The tallies with the cost of each case's mistakes. Those of a task without labels stay as they are."""
        counted = next((each.labels for each in scoring.metrics.values() if each.labels and "tp" in each.top), ())
        known = set(counted)
        labels = {label: self._name_of(label, known) for label in counted}
        # A record has labels in several fields, and a table of costs is for one.
        if not labels or "field_accuracy" in scoring.metrics:
            return scoring
        self._met.update(labels.values())
        rows = (self._with_costs(row, labels) for row in scoring.rows)
        metrics = {**scoring.header["metrics"], **as_stored(COST_METRICS)}
        return replace(scoring, header={**scoring.header, "metrics": metrics}, rows=rows)

    def check_applied(self) -> None:
        """Raises BedsideError if no task had labels. Call it after `applied_to` has seen them all."""
        if not self._met:
            raise BedsideError(
                f"The costs in {self._path} are for labels or codes, and no task here has any. Leave out --costs."
            )

    def notes(self) -> Iterator[str]:
        if unknown := sorted(self._named - self._met):
            yield f"{self._path.name} names labels that do not occur: {some_of(unknown)}. Check their spelling."
