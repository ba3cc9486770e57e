"""The check of `score` on a file that has answers beside its outputs, as an export does. Only outputs are scored.

An answer may differ from what is now read because a person edited it, or because it was read by other rules or by a
reader. The row's own scores tell which: they are of the answer as it was exported.
"""

import math
import shlex
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path

from bedside.core.corrector import BadValueError
from bedside.core.errors import BedsideError, pluralize, some_of
from bedside.core.metrics import Tally
from bedside.core.predictions import ByAttempt
from bedside.files.cells import number_in
from bedside.files.tables import Row, column_key
from bedside.store.cell_reader import CellReader, is_same
from bedside.store.correction_sheet import cells_in
from bedside.store.journal import CaseRecord
from bedside.store.manual_corrections import with_part
from bedside.store.rows import TallyRow
from bedside.store.run import StoredPart

_COLUMNS = ("answer", "reference", "scores")


def is_beside_output(column: str) -> bool:
    """Whether this check needs a column of a file of predictions."""
    return column.partition(".")[0] in _COLUMNS


@dataclass(frozen=True)
class _Difference:
    row: int
    column: str
    is_edit: bool


def _stated_scores(row: Row) -> dict[str, float]:
    nested = row.get("scores")
    cells = {f"scores.{name}": cell for name, cell in nested.items()} if isinstance(nested, dict) else row.cells
    numbers = {name: cell for name, cell in cells.items() if name.startswith("scores.")}
    try:
        found = {column_key(name.removeprefix("scores.")): number_in(cell, "") for name, cell in numbers.items()}
    except BedsideError:
        return {}
    return {name: number for name, number in found.items() if number is not None}


def _agrees(stated: Mapping[str, float], tally: Tally) -> bool:
    own = {column_key(name): count for name, count in tally.items()}
    return bool(stated) and all(math.isclose(own.get(name, 0), count, abs_tol=1e-6) for name, count in stated.items())


def _differences_in(row: Row, scored: TallyRow, case: CaseRecord, reader: CellReader) -> Iterator[_Difference]:
    for cell in cells_in(row):
        present = typed = case["reference"] if cell.column == "reference" else scored["answer"]
        try:
            for each in reader.by_field(cell):
                typed = with_part(typed, each.field, reader.read(each, case, present))
        except BadValueError:
            yield _Difference(row.number, cell.column, is_edit=False)
            continue
        if is_same(typed, present):
            continue
        is_edit = False
        if cell.column == "answer" and reader.corrector and case["reference"] is not None:
            # The row's scores are those of its output, and not those of its answer.
            stated, edited = _stated_scores(row), reader.corrector.score(typed, case["result"], case["reference"])
            is_edit = _agrees(stated, scored["tally"]) and not _agrees(stated, {**scored["tally"], **edited.tally})
        yield _Difference(row.number, cell.column, is_edit)


def _differences(part: StoredPart, given: ByAttempt, path: Path) -> Iterator[_Difference]:
    reader = CellReader(part)
    with part.records() as records:
        for scored in part.scoring().rows:
            prediction = given.get((scored["case"], scored["repeat"]))
            if prediction and prediction.beside and "answer" in scored:
                case = records.case(scored["index"], scored["repeat"])
                yield from _differences_in(Row(path, *prediction.beside), scored, case, reader)


def check_answers(part: StoredPart, given: ByAttempt, path: Path) -> Iterator[str]:
    """Notes on the file's answers and references that the scores do not follow.

    Raises BedsideError if answers were edited so that the scores would change, since those would mislead.
    """
    differences = list(_differences(part, given, path))
    command = shlex.join(["bedside", "correct", str(part.run.folder), str(path)])

    def rows(numbers: list[int]) -> str:
        distinct = sorted(set(numbers))
        return f"{pluralize(len(distinct), 'row')} of {path} ({some_of(distinct)})"

    if edited := [each.row for each in differences if each.is_edit]:
        raise BedsideError(
            f"The `answer` was edited in {rows(edited)}, and `score` reads only `output`.\n"
            f"The outputs are stored in {part.run.folder}. To have the edits count, run: {command}\n"
            "To score the outputs as they are, delete that column."
        )
    sources = {"answer": "is not what was read from `output`", "reference": "is not the data's"}
    for column, problem in sources.items():
        if numbers := [each.row for each in differences if each.column == column]:
            yield (
                f"In {rows(numbers)}, the `{column}` {problem}, and does not count. "
                f"If a person put it right, run: {command}"
            )
