"""The reference of a row, and what it means if its cell is blank."""

from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from bedside.catalog.single_turn.choices import BadOptionsError, Choices
from bedside.catalog.single_turn.columns import NOTHING_SENT, cell_in, shown_to_template
from bedside.catalog.single_turn.definition import TaskDefinition
from bedside.core.errors import BedsideError, pluralize, some_of
from bedside.files.cells import is_blank
from bedside.files.tables import Row, as_text, column_key
from bedside.scoring.answers.choice import named_by_letter, named_by_text
from bedside.scoring.answers.kind import AnswerKind, BadReferenceError


@dataclass(frozen=True)
class BlankReferences:
    """The number of blank reference cells in each column, by what they are taken to mean."""

    unlabelled: Counter[str] = field(default_factory=Counter)
    none: Counter[str] = field(default_factory=Counter)


def _is_blank(cell: Any) -> bool:
    return is_blank(cell) or cell != cell  # A data frame writes a blank as NaN.


class ReferenceReader:
    """Reads the reference of each row. That of a row which is not labelled yet is None."""

    def __init__(
        self,
        definition: TaskDefinition,
        origin: str,
        kind: AnswerKind,
        rows: Callable[[Path], Iterator[Row]],
        choices: Choices | None,
    ) -> None:
        self._definition = definition
        self._origin = origin
        self._kind = kind
        self._rows = rows
        self._choices = choices
        self._column = definition.reference or ""
        self._ways_of_naming: dict[Path, set[str]] = {}

    def of(self, row: Row, blanks: BlankReferences) -> Any:
        """The row's reference. Its blank cells are counted in `blanks`."""
        try:
            return self._read(row, blanks)
        except BadReferenceError as error:
            raise self._refusal(row, error) from None

    def _read(self, row: Row, blanks: BlankReferences) -> Any:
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
        raise BadReferenceError(
            "the reference {value} is one option's letter and another's text; write both, as in \"B. Its text\"",
            as_text(row.get(self._column)),
        )

    def _refusal(self, row: Row, error: BadReferenceError) -> BedsideError:
        # A long value is more likely a note in the wrong column than a label.
        quotable = len(error.value) <= 24 and len(error.value.split()) <= 2
        value = f'"{error.value}"' if quotable else f'in the column "{self._column}"'
        problem = error.problem.replace("{value}", value, 1)
        problem = f"the value {problem}" if problem.startswith("in the column") else problem
        remedy = f", or {error.remedy} in {self._origin}" if error.remedy else ""
        more = ""
        if later := self._unfit_rows_after(row):
            more = f" The reference is unfit in {pluralize(len(later), 'more row')}: {some_of(later, 20)}."
        return BedsideError(f"{row.place}: {problem}.{more}\nCorrect the row{remedy}. {NOTHING_SENT}")

    def _unfit_rows_after(self, first: Row) -> list[int]:
        """The later rows whose reference is unfit too, so that all can be mended at once."""
        numbers = []
        with suppress(BedsideError):
            for row in (each for each in self._rows(first.path) if each.number > first.number):
                try:
                    self._read(row, BlankReferences())
                except BadReferenceError:
                    numbers.append(row.number)
        return numbers
