"""Outputs made elsewhere, matched to a task's cases."""

import json
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from bedside.core.calls import Outcome
from bedside.core.errors import BedsideError, counted, some_of
from bedside.core.task import Task
from bedside.files.formulas import unguarded
from bedside.files.tables import Row, as_id, as_text, read_rows
from bedside.models.given import Output, Prediction
from bedside.runs.selection import Survey, cases_of

_FLAT_FORMATS = (".csv", ".tsv", ".txt", ".xlsx", ".xlsm")


@dataclass(frozen=True, kw_only=True)
class Predictions:
    by_attempt: dict[tuple[str, int], Prediction]

    @property
    def ids(self) -> set[str]:
        return {case for case, _ in self.by_attempt}

    @property
    def repeats(self) -> int:
        return 1 + max(repeat for _, repeat in self.by_attempt)


def _cell(row: Row, column: str) -> Any:
    value = row.get(column)
    return unguarded(value) if isinstance(value, str) and row.path.suffix.lower() == ".csv" else value


def _listed(row: Row, value: Any) -> list[Any] | None:
    """A list, or its JSON where the file's format has no lists."""
    if isinstance(value, str) and value.startswith("[") and row.path.suffix.lower() in _FLAT_FORMATS:
        try:
            value = json.loads(value)
        except (ValueError, RecursionError):
            return None
    return value if isinstance(value, list) else None


def _prediction(row: Row, own_column: str) -> Prediction:
    outcome = Outcome(name) if (name := as_text(row.get("outcome"))) in set(Outcome) else Outcome.OK
    if row.get("outputs") not in (None, ""):
        if (turns := _listed(row, row.get("outputs"))) is None:
            raise BedsideError(
                f"{row.place}: `outputs` is not a list.\nList the agent's turns there, or use `output` for one reply."
            )
        return Prediction(turns=[as_text(turn) for turn in turns], outcome=outcome)
    column = "output" if row.has("output") or not row.has(own_column) else own_column
    if not row.has(column):
        raise row.lacks(column, "Predictions have the columns `id` and `output`.")
    items = _listed(row, value := _cell(row, column))
    output: Output = as_text(value) if items is None else [as_text(item) for item in items]
    return Prediction(output=output, outcome=outcome)


def _rows_for(task: Task, path: Path) -> Iterator[Row]:
    """An export of several tasks names the task in each row."""
    columns = task._prediction_columns
    rows = list(read_rows(path, ["id", "output", "outputs", columns.id, columns.output]))
    own = [row for row in rows if row.get("task") == task.name]
    if not rows:
        raise BedsideError(f"{path} holds no predictions. Add a row with `id` and `output` for each case.")
    if not own and all(row.has("outcome") and row.has("task") for row in rows):
        names = some_of(dict.fromkeys(as_text(row.get("task")) for row in rows))
        raise BedsideError(f"{path} is an export of {names}, and not of {task.name}. Name that task instead.")
    return iter(own or rows)


def _by_id(task: Task, survey: Survey, path: Path) -> Iterator[tuple[Row, str]]:
    known, own_column = set(survey.ids), task._prediction_columns.id
    unknown: list[tuple[Row, str]] = []
    for row in _rows_for(task, path):
        column = own_column if row.has(own_column) and not row.has("id") else "id"
        if not row.has(column):
            raise row.lacks(column, "Add the cases' ids, or give --by-position if the rows are in the data's order.")
        written = as_text(_cell(row, column))
        case_id = written if written in known else as_id(written)
        if case_id in known:
            yield row, case_id
        else:
            unknown.append((row, case_id[:40] or "(blank)"))
    if unknown:
        raise BedsideError(
            f'{unknown[0][0].place}: {task.name} has no case with the id "{unknown[0][1]}". '
            f"The file has {counted(len(unknown), 'unknown id')} in all, in rows "
            f"{some_of(row.number for row, _ in unknown)}.\n"
            "Check the task, its split and --data. "
            "If the rows are in the data's order, join by position with --by-position."
        )


def _by_position(task: Task, survey: Survey, path: Path) -> Iterator[tuple[Row, str]]:
    rows = list(_rows_for(task, path))
    if len(rows) != len(survey.ids):
        raise BedsideError(
            f"{path} has {counted(len(rows), 'row')}, and {task.name} has {counted(len(survey.ids), 'case')}.\n"
            "--by-position needs one row for each case, in the data's order."
        )
    known, columns = set(survey.ids), task._prediction_columns
    for row, case in zip(rows, cases_of(task), strict=True):
        gold = as_text(row.get(columns.reference or "")).strip()
        if gold and columns.output != "output" and gold.casefold() not in as_text(case.reference).casefold():
            raise BedsideError(
                f"{row.place}: its `{columns.reference}` is not that of the case in this position, {case.id}.\n"
                "Put the rows in the data's order, or join by id."
            )
        named = as_id(row.get("id") if row.has("id") else row.get(columns.id))
        if named != case.id and named in known and not named.isdigit():
            raise BedsideError(
                f"{row.place}: the id is that of a case in another position.\n"
                "Put the rows in the data's order, or join by id."
            )
        yield row, case.id


def read_predictions(task: Task, survey: Survey, path: Path, *, by_position: bool) -> Predictions:
    by_attempt: dict[tuple[str, int], Prediction] = {}
    rows: dict[tuple[str, int], int] = {}
    for row, case_id in (_by_position if by_position else _by_id)(task, survey, path):
        repeat = as_id(row.get("repeat")) or "0"
        if not (repeat.isascii() and repeat.isdigit() and int(repeat) < 1000):
            raise BedsideError(
                f"{row.place}: `repeat` is not a whole number below 1000. Count a case's repeats from 0."
            )
        key = (case_id, int(repeat))
        if rows.setdefault(key, row.number) != row.number:
            raise BedsideError(
                f'{row.place}: the id "{case_id}" is a duplicate of the one in row {rows[key]}.\n'
                "Keep one prediction for each case."
            )
        by_attempt[key] = _prediction(row, task._prediction_columns.output)
    return Predictions(by_attempt=by_attempt)
