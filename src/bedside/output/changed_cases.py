"""`compare --changed`: the file of the cases that got better or worse."""

import logging
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from bedside.analysis.cases import CaseScores
from bedside.analysis.changes import CHANGE_COLUMNS, Change, change_rows
from bedside.core.errors import pluralize
from bedside.files.table_writer import Rows, write_table, writer_for
from bedside.output.destination import refuse_to_replace_input
from bedside.store.run import StoredRun

_log = logging.getLogger("bedside")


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
        self._rows += change_rows(old, new, metric, changes)

    def write(self) -> None:
        table = Rows(self._rows, CHANGE_COLUMNS, {"old_score": float, "new_score": float})
        write_table(self._path, table, private=self._private)
        caution = " It names restricted cases, and only you can read it." if self._private else ""
        _log.info("Wrote %s to %s.%s", pluralize(len(self._rows), "changed case"), self._path, caution)
