"""The wanted facts that people give: in a column of the cases, or in a sheet of their own with a row for each fact."""

import re
import unicodedata
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from bedside.catalog.single_turn.columns import NOTHING_SENT, BadCellError, structure_in
from bedside.core.errors import BedsideError, pluralize, some_of
from bedside.core.items import Item
from bedside.files.cells import as_text, unescape_formula
from bedside.files.tables import Row, read_rows
from bedside.scoring.judging.facts.entries import each_once, is_critical, item_from, item_of
from bedside.scoring.text.markup import without_bullet

TASK, ID, FACT, IS_CRITICAL = SHEET_COLUMNS = ("task", "id", "fact", "critical")

_LAYOUT = 'Put each fact on a line of its own, with "!" before a critical one.'
_NO_FACTS = ("n/a", "none", "-")
_CRITICAL_MID_LINE = re.compile(r"[;,|] *!")
_SHEET_REMEDY = f'Keep the columns "{ID}", "{FACT}" and "{IS_CRITICAL}" of `bedside export --format facts`.'


def _task_key(name: str) -> str:
    return unicodedata.normalize("NFKC", name).casefold().strip(" .")


def _typed_lines(text: str) -> list[str]:
    if text.strip().casefold() in _NO_FACTS:
        return []
    lines = [without_bullet(line) for line in text.splitlines()]
    for number, line in enumerate(lines, 1):
        # To drop "Denies:" would turn the facts below it round, and to keep it would count it as omitted.
        if line.endswith((":", "：")):
            raise BadCellError(
                f"line {number} is a heading",
                'Remove it, and word each fact so that it stands alone, as in "No fever".',
            )
        if _CRITICAL_MID_LINE.search(line):
            raise BadCellError(f"line {number} seems to hold several facts", _LAYOUT)
    return lines


def facts_in_cell(cell: Any) -> list[Item]:
    """A case's facts: one on each line, or a JSON list. A leading "!" marks a critical one."""
    entries = structure_in(cell)
    if entries is None:
        entries = _typed_lines(as_text(cell))
    items = list(map(item_from, entries))
    if isinstance(entries, dict) or None in items:
        raise BadCellError("it is JSON, but not a list of facts", _LAYOUT)
    return each_once(filter(None, items))


class FactSheet:
    """A sheet of one task's facts, as `bedside export --format facts` writes it and a clinician edits it."""

    def __init__(self, path: Path, task: str) -> None:
        self._path = path
        self._facts: defaultdict[str, list[Item]] = defaultdict(list)
        self._first_rows: dict[str, int] = {}
        self._of_other_tasks = 0
        for row in read_rows(path, SHEET_COLUMNS):
            if _task_key(as_text(row.get(TASK))) in ("", _task_key(task)):
                self._add(row)
            else:
                self._of_other_tasks += 1
        if not self._facts:
            raise BedsideError(f'{path} has no fact for the task "{task}".\n{_SHEET_REMEDY}')

    def _add(self, row: Row) -> None:
        _, text, mark = (as_text(row.require(column, _SHEET_REMEDY)) for column in (ID, FACT, IS_CRITICAL))
        if not text.strip():
            return
        if not (case := unescape_formula(row.id(ID))):
            raise BedsideError(f"{row.place}: the fact has no id.\nGive it the id of its case. {NOTHING_SENT}")
        if (critical := is_critical(mark)) is None:
            raise BedsideError(f'{row.place}: "{IS_CRITICAL}" is neither yes nor no.\nCorrect it. {NOTHING_SENT}')
        self._first_rows.setdefault(case, row.number)
        self._facts[case].append(item_of(unescape_formula(text), critical=critical))

    def of(self, case: str) -> list[Item]:
        return each_once(self._facts.get(case, ()))

    def check(self, cases: Sequence[str]) -> list[str]:
        """Refuse facts that belong to none of the cases, and return the remarks on cases that have none."""
        known = set(cases)
        if rows := [row for case, row in self._first_rows.items() if case not in known]:
            raise BedsideError(
                f"{self._path}, row {some_of(rows)}: the data has no case with this id.\n"
                "Correct it, or delete its rows. A spreadsheet drops the leading zeros of ids in a CSV file, "
                f"so edit an .xlsx file. {NOTHING_SENT}"
            )
        remarks = []
        if lacking := [case for case in cases if case not in self._facts]:
            remarks.append(
                f"The sheet of facts has none for {pluralize(len(lacking), 'case')} in the data "
                f"(id {some_of(lacking)}). These have the facts that they would have without it."
            )
        if self._of_other_tasks:
            remarks.append(f"The sheet of facts names another task in {pluralize(self._of_other_tasks, 'row')}.")
        return remarks
