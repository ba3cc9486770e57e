"""The reference of a row, and what it means if its cell is blank."""

from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from bedside.catalog.single_turn.choices import BadOptionsError, Choices
from bedside.catalog.single_turn.columns import NOTHING_SENT, cell_in, shown_to_template, unfit_rows_after
from bedside.catalog.single_turn.definition import TaskDefinition
from bedside.catalog.single_turn.field_choices import FieldChoices
from bedside.core.errors import BedsideError, pluralize, some_of
from bedside.files.cells import is_blank
from bedside.files.tables import Row, column_key
from bedside.scoring.answers.choice import named_by_letter, named_by_text
from bedside.scoring.answers.kind import AnswerKind, BadReferenceError, Blank
from bedside.scoring.answers.record.field import Field
from bedside.scoring.answers.record.record import CHOICES, Record

_UNCLEAR_BLANK = "the blank may mean that the note does not state it, or that it is not labelled yet"
_SAY_WHICH = 'say which with blank = "none" or blank = "unlabelled"'


@dataclass(frozen=True)
class BlankReferences:
    """The number of blank reference cells in each column, by what they are taken to mean."""

    unlabelled: Counter[str] = field(default_factory=Counter)
    none: Counter[str] = field(default_factory=Counter)
    filled: set[str] = field(default_factory=set)
    """The columns of a record that have a value in some row."""
    partly_labelled: list[int] = field(default_factory=list)
    """The rows whose record has only some of its references."""


def _is_blank(cell: Any) -> bool:
    return is_blank(cell) or cell != cell  # A data frame writes a blank as NaN.


class _BadFieldError(BadReferenceError):
    """A reference that does not fit, in one column of a record."""

    def __init__(self, column: str, error: BadReferenceError) -> None:
        super().__init__(error.problem, error.value, remedy=error.remedy)
        self.column = column


class ReferenceReader:
    """Reads the reference of each row. That of a row which is not labelled yet is None."""

    def __init__(
        self,
        definition: TaskDefinition,
        origin: str,
        kind: AnswerKind,
        rows: Callable[[Path], Iterator[Row]],
        choices: Choices | FieldChoices | None,
    ) -> None:
        self._definition = definition
        self._origin = origin
        self._kind = kind
        self._rows = rows
        self._choices = choices if isinstance(choices, Choices) else None
        self._choices_by_field = choices.by_field if isinstance(choices, FieldChoices) else {}
        self._column = definition.reference or ""
        self._ways_of_naming: dict[Path, set[str]] = {}

    def of(self, row: Row, blanks: BlankReferences) -> Any:
        """The row's reference. Its blank cells are counted in `blanks`."""
        try:
            return self._read(row, blanks)
        except BadReferenceError as error:
            raise self._refusal(row, error) from None

    def _read(self, row: Row, blanks: BlankReferences) -> Any:
        if isinstance(self._kind, Record):
            by_field = {name: {"options": self._options(row, each)} for name, each in self._choices_by_field.items()}
            return self._record(row, self._kind.for_case({CHOICES: by_field}) if by_field else self._kind, blanks)
        options = self._options(row, self._choices) if self._choices else None
        if not self._column:
            return None
        cell = cell_in(row, self._column, "reference", self._origin)
        if _is_blank(cell):
            # Where the task does not say, a blank list has always been an empty one.
            if self._definition.can_be_none and self._definition.blank != "unlabelled":
                blanks.none[self._column] += 1
                return []
            blanks.unlabelled[self._column] += 1
            return None
        if options is None:
            return self._kind.reference(cell)
        return self._right_options(row, options) or self._kind.for_case({"options": options}).reference(cell)

    def _meaning_of_blank(self, field: Field) -> Blank | None:
        """None if it could mean either, and the task does not say."""
        return (field.spec.blank or self._definition.blank) if field.spec.can_be_none else "unlabelled"

    def _record(self, row: Row, record: Record, blanks: BlankReferences) -> dict[str, Any] | None:
        columns = {name: field.spec.reference or "" for name, field in record.scored.items()}
        cells = {
            name: cell_in(row, column, f"fields.{name}.reference", self._origin) for name, column in columns.items()
        }
        meanings = {
            name: self._meaning_of_blank(field) for name, field in record.scored.items() if field.is_blank(cells[name])
        }
        # Nobody has looked at a row that is blank throughout, so its blanks do not say that nothing is stated.
        if len(meanings) == len(cells) and "unlabelled" in meanings.values():
            meanings = dict.fromkeys(meanings, "unlabelled")
        values = {}
        for name, each in record.scored.items():
            try:
                if name not in meanings:
                    values[name] = each.reference(cells[name])
                    blanks.filled.add(columns[name])
                elif meanings[name] == "none":
                    values[name] = each.nothing
                    blanks.none[columns[name]] += 1
                elif meanings[name] == "unlabelled":
                    blanks.unlabelled[columns[name]] += 1
                else:
                    raise BadReferenceError(_UNCLEAR_BLANK, remedy=_SAY_WHICH)
            except BadReferenceError as error:
                raise _BadFieldError(columns[name], error) from None
        if 0 < len(values) < len(cells):
            blanks.partly_labelled.append(row.number)
        return values or None

    def _options(self, row: Row, choices: Choices) -> dict[str, str]:
        cells = {column_key(column): cell_in(row, column, "options", self._origin) for column in choices.columns}
        try:
            return choices.options({key: shown_to_template(cell) for key, cell in cells.items()})
        except BadOptionsError as error:
            raise BedsideError(
                f"{row.place}: the options cannot be read: {error}.\n"
                f"Correct the row, or `options` in {self._origin}. {NOTHING_SENT}"
            ) from None

    def _named_options(self, row: Row, options: dict[str, str]) -> dict[str, str]:
        """The options that a reference names, for each way in which it can be read."""
        cell = row.get(self._column)
        ways = {"letter": named_by_letter(cell, options), "text": named_by_text(cell, options)}
        return {way: letters for way, letters in ways.items() if letters}

    def _right_options(self, row: Row, options: dict[str, str]) -> str | None:
        """The reference "B" may be one option's letter and another's text. Then the file's other rows decide."""
        named = self._named_options(row, options)
        if len(set(named.values())) < 2:
            return next(iter(named.values()), None)
        if self._choices and row.path not in self._ways_of_naming:
            readings = (
                self._named_options(other, self._options(other, self._choices)) for other in self._rows(row.path)
            )
            self._ways_of_naming[row.path] = {way for ways in readings if len(ways) == 1 for way in ways}
        match list(self._ways_of_naming[row.path]):
            case [way]:
                return named[way]
        return None

    def _refusal(self, row: Row, error: BadReferenceError) -> BedsideError:
        place, unquoted = row.place, f'in the column "{self._column}"'
        if isinstance(error, _BadFieldError):
            place, unquoted = f'{row.place}, column "{error.column}"', "in that cell"
        problem = error.worded(unquoted)
        problem = f"the value {problem}" if problem.startswith(unquoted) else problem
        remedy = f", or {error.remedy} in {self._origin}" if error.remedy else ""
        more = ""
        rows = self._rows(row.path)
        if later := unfit_rows_after(row, rows, lambda each: self._read(each, BlankReferences()), BadReferenceError):
            more = f" The reference is unfit in {pluralize(len(later), 'more row')}: {some_of(later, 20)}."
        return BedsideError(f"{place}: {problem}.{more}\nCorrect the row{remedy}. {NOTHING_SENT}")
