"""`compare --changed`: the file of the cases that got better or worse."""

import logging
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from bedside.analysis.cases import CaseScores
from bedside.analysis.changes import CHANGE_COLUMNS, Change, change_rows
from bedside.core.errors import pluralize
from bedside.files.table_writer import Rows, write_table, writer_for
from bedside.output.destination import refuse_to_replace_input
from bedside.output.record_columns import field_cell, fields_of
from bedside.store.run import StoredRun

_log = logging.getLogger("bedside")

_SIDES = ("reference", "old_answer", "new_answer")


def _by_field(row: Mapping[str, Any], fields: Sequence[str]) -> dict[str, Any]:
    """The fields in which a row's two records differ, and a column for each field of them and of the reference."""
    old, new = row["old_answer"], row["new_answer"]
    if isinstance(old, list) or isinstance(new, list):  # With repeats, each side has several records.
        return {}
    differing = [name for name in fields if field_cell(old, name) != field_cell(new, name)]
    cells = {f"{side}.{name}": field_cell(row[side], name) for name in fields for side in _SIDES}
    return {"changed_fields": "; ".join(differing), **cells}


class ChangedCases:
    """The changed cases of all the comparisons between these `runs`, as far as they have been added."""

    def __init__(self, path: Path, runs: Sequence[StoredRun]) -> None:
        for run in runs:
            refuse_to_replace_input(run, path)
        writer_for(path)
        self._path = path
        self._private = any(run.manifest.access != "open" for run in runs)
        self._rows: list[dict[str, Any]] = []

    def add(self, old: CaseScores, new: CaseScores, metric: str, changes: Sequence[Change]) -> None:
        fields = fields_of(new.part.spec)
        for row in change_rows(old, new, metric, changes):
            self._rows.append(row | _by_field(row, fields) if fields else row)

    def write(self) -> None:
        columns = dict.fromkeys([*CHANGE_COLUMNS, *(column for row in self._rows for column in row)])
        table = Rows(self._rows, list(columns), {"old_score": float, "new_score": float})
        write_table(self._path, table, private=self._private)
        caution = " It names restricted cases, and only you can read it." if self._private else ""
        _log.info("Wrote %s to %s.%s", pluralize(len(self._rows), "changed case"), self._path, caution)
