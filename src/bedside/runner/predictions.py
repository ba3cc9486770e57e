"""Predictions: outputs made elsewhere, read from a file and matched to a task's cases."""

import json
import os
import pickle
import weakref
from array import array
from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import astuple, replace
from functools import lru_cache
from pathlib import Path
from tempfile import SpooledTemporaryFile
from typing import Any

from bedside.core.benchmark_task import BenchmarkTask, TaskSet
from bedside.core.calls import Outcome
from bedside.core.errors import BedsideError, pluralize, some_of
from bedside.core.predictions import Output, Prediction, Predictions, outcome_of
from bedside.core.roles import CONFIDENCE
from bedside.files.cells import Spellings, is_missing, is_set, number_in, unescape_formula
from bedside.files.limits import MEBI
from bedside.files.literals import literal
from bedside.files.tables import Row, as_id, as_text, column_key, read_rows
from bedside.runner.edits.edited_answers import is_beside_output
from bedside.runner.planning import Plan, prepare_task
from bedside.runner.selection import CaseIndex, cases_of
from bedside.store.correction_sheet import is_exported

_IN_MEMORY_BYTES = 128 * MEBI
_LENGTH_BYTES = 8


class SpillFile:
    """A store of pickled values, so that a file of any size can be scored in little memory.

    What does not fit in memory goes to a file without a name, in the folder that the text came from, since a shared
    temporary folder is no place for patients' text. If that folder is read-only, everything stays in memory.
    """

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._end = 0
        limit = _IN_MEMORY_BYTES if os.access(folder, os.W_OK) else 0
        self._file = SpooledTemporaryFile(limit, dir=os.fspath(folder))  # noqa: SIM115
        self._is_at_end = True
        weakref.finalize(self, _discard, self._file)

    def put(self, value: object) -> int:
        """Store a value, and return the place from which to `get` it."""
        packed = pickle.dumps(value)
        place = self._end
        try:
            if not self._is_at_end:
                self._file.seek(place)
            self._end += self._file.write(len(packed).to_bytes(_LENGTH_BYTES) + packed)
        except OSError as error:
            raise self._no_room(error) from None
        self._is_at_end = True
        return place

    def get(self, place: int) -> Any:
        self._is_at_end = False
        try:
            self._file.seek(place)
            return pickle.loads(self._file.read(int.from_bytes(self._file.read(_LENGTH_BYTES))))
        except OSError as error:
            raise self._no_room(error) from None

    def _no_room(self, error: OSError) -> BedsideError:
        return BedsideError(
            f"Predictions of this size need room for two working copies in {self._folder}: {error.strerror}.\n"
            "Free some space, or move the file."
        )


def _discard(file: "SpooledTemporaryFile[bytes]") -> None:
    with suppress(OSError):  # Closing writes what is buffered, which a full disk refuses again.
        file.close()


_FLAT_FORMATS = (".csv", ".tsv", ".tab", ".txt", ".xlsx", ".xlsm")
_COLUMNS = (
    *("id", "output", "outputs", "outcome", "output_outcome", "error"),
    *("listed", "task", "repeat", "read_as", CONFIDENCE),
)


@lru_cache(maxsize=1)
def _ending(path: Path) -> str:
    return Path(path.name.lower().removesuffix(".gz")).suffix


def _cell(row: Row, column: str) -> Any:
    value = row.get(column)
    return unescape_formula(value) if isinstance(value, str) and _ending(row.path) == ".csv" else value


def _listed(row: Row, value: Any, *, is_list: str) -> list[Any] | None:
    """A cell's items if it holds a list, which is JSON in a format that has no lists.

    `is_list` is an export's column `listed`: "true", "false", or blank where the file does not say.
    """
    if isinstance(value, list):
        return value
    if not isinstance(value, str) or not value.startswith("["):
        return None
    if is_list == "false" or (is_list != "true" and _ending(row.path) not in _FLAT_FORMATS):
        return None
    try:
        items = json.loads(value, parse_float=str, parse_int=str)  # The code 250.00 is not 250.
    except (ValueError, RecursionError):
        # pandas writes a list to CSV as Python does.
        items = literal(value) if is_list == "true" else None
    # A list of objects is a model's reply.
    if isinstance(items, list) and all(isinstance(item, str) for item in items):
        return items
    return None


def _prediction(row: Row, own_column: str) -> Prediction:
    """The prediction in a row. `own_column` is the task's own name for the column `output`."""
    column = "output" if row.has("output") or not row.has(own_column) else own_column
    blank = row.get("outputs") in (None, "") and not as_text(row.get(column)).strip()
    outcome = outcome_of(as_text(row.get("outcome")), blank=blank, has_error=is_set(row.get("error")))
    if row.get("outputs") not in (None, ""):
        if (turns := _listed(row, row.get("outputs"), is_list="true")) is None:
            raise BedsideError(
                f"{row.place}: `outputs` is not a list.\nList the agent's turns there, or use `output` for one reply."
            )
        return Prediction(turns=[as_text(turn) for turn in turns], outcome=outcome)
    if not row.has(column):
        raise row.lacks(column, "Predictions have the columns `id` and `output`.")
    value = _cell(row, column)
    items = _listed(row, value, is_list=as_text(row.get("listed")).casefold())
    output: Output = as_text(value) if items is None else [as_text(item) for item in items]
    # A case's outcome is its worst call's. An answer can be whole although the reasoning before it was cut off.
    if outcome is Outcome.CUT_OFF and as_text(row.get("output_outcome")) == Outcome.OK:
        outcome = Outcome.OK
    return Prediction(output=output, outcome=outcome)


class _Rows:
    """Some of a file's rows, kept in a spill file."""

    def __init__(self, path: Path, spill: SpillFile) -> None:
        self.path, self._spill = path, spill
        self.places = array("q")

    def __len__(self) -> int:
        return len(self.places)

    def __iter__(self) -> Iterator[Row]:
        return (Row(self.path, *self._spill.get(place)) for place in self.places)


class _SpilledPredictions(Mapping[tuple[str, int], Prediction]):
    """The prediction for each case and repeat, kept in a spill file."""

    def __init__(self, folder: Path) -> None:
        self._spill = SpillFile(folder)
        self._places: dict[tuple[str, int], int] = {}
        self.has_answers = False

    def add(
        self, key: tuple[str, int], row: Row, given: Prediction, confidence: float | None, beside: dict[str, Any]
    ) -> None:
        self.has_answers |= bool(beside)
        self._places[key] = self._spill.put(
            (row.number, given.output, given.turns, given.outcome.value, confidence, beside)
        )

    def row_of(self, key: tuple[str, int]) -> int | None:
        return int(self._spill.get(self._places[key])[0]) if key in self._places else None

    def __getitem__(self, key: tuple[str, int]) -> Prediction:
        number, output, turns, outcome, confidence, beside = self._spill.get(self._places[key])
        return Prediction(
            output=output,
            turns=turns,
            outcome=Outcome(outcome),
            confidence=confidence,
            beside=(number, beside) if beside else None,
        )

    def __iter__(self) -> Iterator[tuple[str, int]]:
        return iter(self._places)

    def __len__(self) -> int:
        return len(self._places)


def _rows_by_task(
    tasks: Sequence[BenchmarkTask], path: Path, shared_ids: bool
) -> Iterator[tuple[BenchmarkTask, _Rows]]:
    """Read the file, and give each task its rows. A file for several tasks, such as an export, has a column `task`."""
    columns = tasks[0].prediction_columns
    spill = SpillFile(path.parent)
    own_columns = (name for task in tasks for name in astuple(task.prediction_columns) if name)
    needed = {*_COLUMNS, *map(column_key, own_columns)}
    rows = _Rows(path, spill)
    by_name: defaultdict[str, _Rows] = defaultdict(lambda: _Rows(path, spill))
    spelt = Spellings(name for task in tasks for name in (task.name, task.name.partition("/")[2]))
    for row in read_rows(path, ["id", "output", "outputs", columns.id, columns.output]):
        # The other columns keep their names, which a message may list.
        cells = {name: cell if name in needed or is_beside_output(name) else None for name, cell in row.cells.items()}
        place = spill.put((row.number, cells))
        rows.places.append(place)
        by_name[spelt.of(row.get("task"))].places.append(place)
    if not rows:
        raise BedsideError(f"{path} holds no predictions. Add a row with `id` and `output` for each case.")
    named = [(task, by_name.get(task.name) or by_name.get(task.name.partition("/")[2] or task.name)) for task in tasks]
    if shared_ids:  # The rows of a whole that has since been divided, as by language, are for each of its parts.
        named = [(task, own or by_name.get(task.name.partition("/")[0])) for task, own in named]
    if any(own for _, own in named):
        yield from ((task, own) for task, own in named if own)
    elif all(map(is_exported, rows)):
        raise BedsideError(f"{path} is an export of {some_of(by_name)}, and not of {tasks[0].name}. Name that task.")
    elif len(tasks) > 1 and not shared_ids:
        raise BedsideError(
            f"{path} does not say which of the {len(tasks)} tasks a row answers.\n"
            f"Name one task, such as {tasks[0].name}, or add the column `task`."
        )
    else:
        yield from ((task, rows) for task in tasks)


def _id_column(task: BenchmarkTask, row: Row) -> str:
    """The column with the ids. The task's own name for it comes first, since `id` may then only count the rows."""
    own = task.prediction_columns.id
    return own if row.has(own) else "id"


def _check_leading_zeros(row: Row, column: str, known: Collection[str]) -> None:
    """Explain an unknown id that is a case's id but for its leading zeros."""
    digits = row.id(column).lstrip("0")
    if digits.isdecimal() and any(each.lstrip("0") == digits for each in known):
        raise BedsideError(
            f'{row.place}: there is no case with the id "{row.id(column)[:40]}", but one that differs only in its '
            "leading zeros, which a spreadsheet drops.\n"
            "Export the file that lacks them again, with the column formatted as text."
        )


def _by_id(
    task: BenchmarkTask, case_index: CaseIndex, rows: _Rows, elsewhere: Collection[str] = ()
) -> Iterator[tuple[Row, str]]:
    """Each row with the case that it names. An unknown id is refused, unless it is another task's, in `elsewhere`."""
    known = set(case_index.ids)
    unknown: list[int] = []
    first_unknown = ""
    for row in rows:
        column = _id_column(task, row)
        if not row.has(column):
            raise row.lacks(column, "Add the cases' ids, or give --by-position if the rows are in the data's order.")
        written = as_text(_cell(row, column))
        case_id = written if written in known else as_id(written)
        if case_id in known:
            yield row, case_id
        elif case_id not in task.ids_left_out and case_id not in elsewhere:
            if not unknown:
                _check_leading_zeros(row, column, known)
                first_unknown = f'{row.place}: {task.name} has no case with the id "{case_id[:40] or "(blank)"}".'
            unknown.append(row.number)
    if unknown:
        raise BedsideError(
            f"{first_unknown} The file has {pluralize(len(unknown), 'unknown id')} in all, "
            f"in rows {some_of(unknown)}.\n"
            "Check the task, its split and --data. "
            "If the rows are in the data's order, join by position with --by-position."
        )


def _by_position(task: BenchmarkTask, case_index: CaseIndex, rows: _Rows) -> Iterator[tuple[Row, str]]:
    """Each row with the case in its position, unless its id or its reference shows that the order is another."""
    cases = len(case_index.ids)
    if len(rows) != cases:
        raise BedsideError(
            f"{rows.path} has {pluralize(len(rows), 'row')}, and {task.name} has {pluralize(cases, 'case')}.\n"
            "--by-position needs one row for each case, in the data's order."
        )
    known, columns = set(case_index.ids), task.prediction_columns
    # Numbers may only count the rows, unless they are the cases' own, in another order than 1, 2, 3.
    written = [as_id(row.get(_id_column(task, row))) for row in rows]
    counts_rows = all(map(str.isdecimal, written)) and (set(written) != known or written == sorted(written, key=int))
    for row, named, case in zip(rows, written, cases_of(task), strict=True):
        gold = as_text(row.get(columns.reference or "")).strip()
        if gold and columns.output != "output" and gold.casefold() not in as_text(case.reference).casefold():
            raise BedsideError(
                f"{row.place}: its `{columns.reference}` is not that of the case in this position, {case.id}.\n"
                "Put the rows in the data's order, or join by id."
            )
        if named != case.id and named in known and not counts_rows:
            raise BedsideError(
                f"{row.place}: the id is that of a case in another position.\n"
                "Put the rows in the data's order, or join by id."
            )
        yield row, case.id


def _check_read_as(task: BenchmarkTask, row: Row) -> None:
    """Refuse an exported reply that was given under options which change how it is read."""
    exported, own = as_text(row.get("read_as")), task.read_as()
    if row.has("read_as") and exported != own:
        remedy = f"Add {exported} to the command" if exported else f"Leave out {own}"
        raise BedsideError(f"{row.place}: this reply was given under other options. {remedy}.")


def _confidence(row: Row) -> float | None:
    """A row's probability of being right, or None if the cell is blank."""
    if not row.has(CONFIDENCE):
        raise row.lacks(CONFIDENCE, "Add each output's probability of being right, or leave out confidence=.")
    text = as_text(row.get(CONFIDENCE)).strip()
    if is_missing(text):
        return None
    # No probability has thousands, so its comma and its point are alike.
    digits = text.rstrip("%％")
    value = number_in(digits.replace(",", "."), row.place)
    if value is not None and digits != text:
        value /= 100
    if value is not None and 0 <= value <= 1:
        return value
    raise BedsideError(f"{row.place}: `confidence` is not a probability.\nWrite it as 0.85 or 85%, or leave it blank.")


def _beside_output(task: BenchmarkTask, row: Row) -> dict[str, Any]:
    """A row's answer, reference and scores. Outside an export, the task may have its own use for those names."""
    columns = task.prediction_columns
    own = () if is_exported(row) else ("reference", *(column_key(name or "") for name in astuple(columns)))
    return {name: _cell(row, name) for name in row.cells if is_beside_output(name) and name not in own}


def _by_attempt(
    task: BenchmarkTask, matched: Iterator[tuple[Row, str]], folder: Path, *, confident: bool
) -> _SpilledPredictions:
    """The predictions of the matched rows, by case and repeat."""
    by_attempt = _SpilledPredictions(folder)
    for row, case_id in matched:
        _check_read_as(task, row)
        repeat = as_id(row.get("repeat")) or "0"
        if not (repeat.isascii() and repeat.isdigit() and int(repeat) < 1000):
            raise BedsideError(
                f"{row.place}: `repeat` is not a whole number below 1000. Count a case's repeats from 0."
            )
        key = (case_id, int(repeat))
        if (earlier := by_attempt.row_of(key)) is not None:
            raise BedsideError(
                f'{row.place}: the id "{case_id}" is a duplicate of the one in row {earlier}.\n'
                "Keep one prediction for each case."
            )
        prediction = _prediction(row, task.prediction_columns.output)
        by_attempt.add(key, row, prediction, _confidence(row) if confident else None, _beside_output(task, row))
    return by_attempt


def predictions_for(
    plan: Plan, path: Path, model: str | None, *, by_position: bool
) -> Iterator[tuple[BenchmarkTask, CaseIndex, Predictions]]:
    """Each task that the path has outputs for, with the index of its cases and those outputs."""
    first = plan.tasks[0]
    if isinstance(first, TaskSet) and (submissions := first.submissions(path, model)) is not None:
        yield from ((task, prepare_task(task), read()) for task, read in submissions)
        return
    shared_ids = isinstance(first, TaskSet) and first.shares_ids and not by_position
    named = [(task, prepare_task(task), rows) for task, rows in _rows_by_task(plan.members(), path, shared_ids)]
    known: set[str] = set()
    if shared_ids:
        known = {case for task, case_index, _ in named for case in (*case_index.ids, *task.ids_left_out)}
    found = False
    for task, case_index, rows in named:
        matched = _by_position(task, case_index, rows) if by_position else _by_id(task, case_index, rows, known)
        confident = plan.settings.confidence in ("logprob", "stated")
        if given := _by_attempt(task, matched, path.parent, confident=confident):
            found = True
            predictions = Predictions.of(model or f"predictions/{path.stem}", given)
            yield task, case_index, replace(predictions, has_answers=given.has_answers)
    if not found:
        raise BedsideError(f"{path} names only cases that {first.name} leaves out. Check --data and the options.")
