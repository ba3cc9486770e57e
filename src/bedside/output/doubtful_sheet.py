"""The sheet of doubtful labels, which a person fills in and `bedside correct` reads back."""

import logging
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from bedside.analysis.doubtful_labels import DoubtfulLabel
from bedside.core.blocks import as_line
from bedside.core.errors import BedsideError
from bedside.files.table_writer import Rows, write_table, writer_for
from bedside.output.destination import refuse_to_replace_input
from bedside.scoring.answers.record.record import NOT_STATED
from bedside.store.correction_sheet import CHECK, MODELS_SAY, read_sheet
from bedside.store.run import StoredRun

_log = logging.getLogger("bedside")

_COLUMNS = ("task", "id", "field", "case", "present_reference", MODELS_SAY, "agreeing", "models")
_TO_FILL_IN = ("reference", "why")


def _as_typed(value: Any) -> str:
    """A reference or an answer as a person would type it, so that the cell can be copied into `reference`."""
    return NOT_STATED if value is None else as_line(value)


def _row(label: DoubtfulLabel) -> dict[str, str]:
    return {
        "task": label.task,
        "id": label.id,
        **({"field": label.field} if label.field else {}),
        "case": label.text,
        "present_reference": _as_typed(label.reference),
        MODELS_SAY: _as_typed(label.answer),
        "agreeing": f"{len(label.models)} of {label.runs} runs",
        "models": ", ".join(dict.fromkeys(label.models)),
        CHECK: label.check,
    }


def _is_filled_in(path: Path) -> bool:
    try:
        return any(row.cells or row.why for row in read_sheet(path, needs_values=False))
    except BedsideError:
        return False


def check_destination(path: Path, runs: Sequence[StoredRun]) -> None:
    """Refuse a file that must not be replaced by the sheet."""
    writer_for(path)
    for run in runs:
        refuse_to_replace_input(run, path)
    if path.is_file() and _is_filled_in(path):
        raise BedsideError(f"{path} has corrections that someone has filled in. Give another --out, or delete it.")


def write_doubtful_sheet(labels: Sequence[DoubtfulLabel], path: Path, *, private: bool) -> None:
    has_fields = any(label.field for label in labels)
    columns = [name for name in (*_COLUMNS, *_TO_FILL_IN, CHECK) if name != "field" or has_fields]
    write_table(path, Rows(map(_row, labels), columns), private=private)
    if private:
        _log.warning("%s holds restricted case text. Only you can read it; do not share it.", path)
