"""A record in an export: the mark of each field, and in a table a column for each field."""

from collections.abc import Mapping, Sequence
from typing import Any

from bedside.core.blocks import as_line
from bedside.files.literals import cell_items
from bedside.files.tables import as_text
from bedside.scoring.answers.record.record import COUNTS, NOT_STATED, marks_in
from bedside.store.manifest import PartSpec
from bedside.store.rows import TallyRow

MARKS = "marks"


def fields_of(spec: PartSpec) -> Sequence[str]:
    """The fields of a part whose answer is a record. Any other has none."""
    return list(spec.scorer["spec"].get("fields", ())) if spec.scorer and spec.scorer_kind == "answers" else []


def with_marks(exported: dict[str, Any], spec: PartSpec, row: TallyRow) -> dict[str, Any]:
    """An exported row with each field's mark, if it holds a record. A field that is not scored has None."""
    if not (fields := fields_of(spec)):
        return exported
    marks = marks_in(row.get("tally", {}), fields)
    # The tally's other columns for each field only say again what the marks do.
    of_fields = {f"{name}_{column}" for name in fields for column in COUNTS}
    return exported | {
        "scores": {name: value for name, value in exported["scores"].items() if name not in of_fields},
        MARKS: {name: marks[name].value if name in marks else None for name in fields},
    }


def field_cell(values: Mapping[str, Any] | None, name: str) -> Any:
    """A value as it would be typed for a reference. One that was not read, or is not labelled, is blank."""
    if not values or name not in values:
        return None
    if (value := values[name]) is None:
        return NOT_STATED
    # A list that would be split in other places when it is read back goes as JSON.
    is_plain = not isinstance(value, list) or not value or cell_items(as_line(value)) == value
    return as_line(value) if is_plain else as_text(value)


def with_field_columns(row: dict[str, Any]) -> dict[str, Any]:
    """The row with `answer.FIELD`, `reference.FIELD` and `marks.FIELD` side by side, in place of the whole records."""
    if MARKS not in row:
        return row
    flat: dict[str, Any] = {}
    for key, value in row.items():
        if key == "answer":
            for name, mark in row[MARKS].items():
                flat |= {f"{side}.{name}": field_cell(row[side], name) for side in ("answer", "reference")}
                flat[f"{MARKS}.{name}"] = mark
        elif key not in ("reference", MARKS):
            flat[key] = value
    return flat
