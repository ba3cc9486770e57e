"""From a table's rows to cases, with an error that names the row for each one that does not fit."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any, TypeVar

from bedside.catalog.single_turn.choices import OPTIONS, Choices
from bedside.catalog.single_turn.columns import (
    NOTHING_SENT,
    BadCellError,
    Cells,
    cell_in,
    shown_to_template,
    unfit_rows_after,
)
from bedside.catalog.single_turn.criteria_cells import criteria_in
from bedside.catalog.single_turn.definition import TaskDefinition
from bedside.catalog.single_turn.facts import FactSheet, facts_in_cell
from bedside.catalog.single_turn.field_choices import FieldChoices
from bedside.catalog.single_turn.message_cells import conversation_in, turns_in
from bedside.catalog.single_turn.note_files import NoteFiles
from bedside.catalog.single_turn.prompt import Prompt
from bedside.catalog.single_turn.references import BlankReferences, ReferenceReader
from bedside.catalog.single_turn.template import TemplateFailedError
from bedside.core.calls import Message
from bedside.core.errors import BedsideError, pluralize, some_of
from bedside.core.task import Case
from bedside.files.cells import Spellings
from bedside.files.tables import Row, as_id, as_text, column_key
from bedside.scoring.answers.kind import AnswerKind

_Parsed = TypeVar("_Parsed")


def _check_persona(cell: Any) -> None:
    if not any(map(str.isalpha, as_text(cell))):
        raise BadCellError("the persona is blank", "Describe who writes to the chatbot, and what they know.")


class CaseReader:
    """Reads a task's cases and examples from a table."""

    def __init__(
        self,
        definition: TaskDefinition,
        file: Path,
        kind: AnswerKind,
        prompt: Prompt,
        *,
        read_rows: Callable[[Path, Sequence[str]], Iterator[Row]],
        fact_sheet: FactSheet | None = None,
    ) -> None:
        self._definition = definition
        self._origin = str(file)
        self._templates = prompt.templates
        self._has_prompt = bool(prompt.user.text.strip())
        self._read_rows = read_rows
        self._choices = prompt.choices
        self._lists_options = prompt.choices is not None and OPTIONS in prompt.columns
        self._prompt_columns = [column for column in prompt.columns if not (prompt.choices and column == OPTIONS)]
        self._references = ReferenceReader(definition, self._origin, kind, self._rows, prompt.choices)
        self._reference_keys = set(map(column_key, definition.hidden_columns()))
        self._fact_sheet = fact_sheet
        self.files = [NoteFiles(name, pattern, file) for name, pattern in definition.files.items()]

    def _sheet_rows(self, path: Path) -> Iterator[Row]:
        d = self._definition
        named = [
            *filter(None, (d.id, d.patient, d.messages, d.persona)),
            *d.hidden_columns(),
            *d.group_by,
            *d.option_columns(),
        ]
        named += [*self._prompt_columns, *(column for each in self._templates for column in each.columns_in_row)]
        from_files = set(map(column_key, d.files))
        in_sheet = [column for column in named if column_key(column) not in from_files]
        return self._read_rows(path, [*in_sheet, *(column for files in self.files for column in files.columns)])

    def _rows(self, path: Path) -> Iterator[Row]:
        """The rows, each with the text of its files in their columns."""
        rows = self._sheet_rows(path)
        for row in rows:
            try:
                row.cells |= {column_key(files.name): files.text(row) for files in self.files}
            except BedsideError as error:
                problem, _, remedy = str(error).partition("\n")
                if later := self._rows_without_file(rows):
                    problem += (
                        f" There is no usable file for {pluralize(len(later), 'more row')}: {some_of(later, 20)}."
                    )
                raise BedsideError(f"{problem}\n{remedy}".strip()) from None
            yield row

    def _rows_without_file(self, rows: Iterable[Row]) -> list[int]:
        numbers = []
        with suppress(BedsideError):
            for row in rows:
                if not all(files.has_file(row) for files in self.files):
                    numbers.append(row.number)
        return numbers

    def _cell(self, row: Row, column: str, key: str) -> Any:
        return cell_in(row, column, key, self._origin)

    def _id(self, row: Row, column: str, key: str) -> str:
        # Only a blank can stand for a missing column.
        return row.id(column) or as_id(self._cell(row, column, key))

    def _case(self, row: Row, case_id: str, groups: Cells, patient: str, blanks: BlankReferences) -> Case[Cells]:
        return Case(
            id=case_id,
            input={key: shown_to_template(cell) for key, cell in row.cells.items() if key not in self._reference_keys},
            reference=self._references.of(row, blanks),
            groups=groups,
            patient=patient or None,
            criteria=self._parsed(row, "criteria", criteria_in) or (),
        )

    def _parsed(self, row: Row, key: str, parse: Callable[[Any], _Parsed]) -> _Parsed | None:
        """What the row holds in the column that the task file names under `key`. None if it names none."""
        if (column := getattr(self._definition, key)) is None:
            return None
        try:
            return parse(self._cell(row, column, key))
        except BadCellError as error:
            later = unfit_rows_after(row, self._rows(row.path), lambda each: parse(each.get(column)), BadCellError)
            more = f" It is unfit in {pluralize(len(later), 'more row')}: {some_of(later, 20)}." if later else ""
            case_id = row.id(self._definition.id or "")
            place = f"{row.place} (id {case_id})" if 0 < len(case_id) <= 40 else row.place
            raise BedsideError(
                f'{place}, column "{column}": {error.problem}.{more}\n{error.remedy} {NOTHING_SENT}'
            ) from None

    def turns(self, cell: Any) -> list[Message]:
        """The turns in a cell of the `messages` column."""
        if self._definition.persona and not self._has_prompt:  # Whichever speaker is next can go on.
            return conversation_in(cell)
        return turns_in(cell, has_prompt=self._has_prompt)

    def _placed_cases(self, path: Path, blanks: BlankReferences) -> Iterator[tuple[Row, Case[Cells]]]:
        d = self._definition
        spellings = {column: Spellings() for column in d.group_by}
        for ordinal, row in enumerate(self._rows(path), 1):
            case_id = self._id(row, d.id, "id") if d.id else str(ordinal)
            groups = (
                {name: spelt.of(self._cell(row, name, "group_by")) for name, spelt in spellings.items()}
                if spellings
                else {}
            )
            patient = self._id(row, d.patient, "patient") if d.patient else ""
            case = self._case(row, case_id, groups, patient, blanks)
            facts = (self._fact_sheet and self._fact_sheet.of(case_id)) or self._parsed(row, "facts", facts_in_cell)
            yield row, replace(case, facts=facts) if facts else case

    def cases(self, path: Path) -> Iterator[Case[Cells]]:
        return (case for _, case in self._placed_cases(path, BlankReferences()))

    def checked_cases(self, path: Path, blanks: BlankReferences | None = None) -> Iterator[tuple[Case[Cells], str]]:
        """Each case with its prompt, after the checks that need not be made twice. `blanks` counts as it goes."""
        rows_by_id: dict[str, int] = {}
        for row, case in self._placed_cases(path, blanks or BlankReferences()):
            if not case.id:
                raise BedsideError(f"{row.place}: the id is blank.\nFill it in, or remove `id` from {self._origin}.")
            if rows_by_id.setdefault(case.id, row.number) != row.number:
                named = f'the id "{case.id}"' if len(case.id) <= 40 else "the id"
                raise BedsideError(
                    f"{row.place}: {named} is a duplicate of the one in row {rows_by_id[case.id]}.\n"
                    f"Give each case its own id, or remove `id` from {self._origin} to number the rows. {NOTHING_SENT}"
                )
            self._parsed(row, "messages", self.turns)
            self._parsed(row, "persona", _check_persona)
            yield case, self._prompt(row, case)
        if not rows_by_id:
            raise BedsideError(f"{path} holds no cases. Add a header and one row for each case.")

    def examples(self, path: Path) -> Iterator[tuple[Case[Cells], str]]:
        return self.examples_in(self._rows(path))

    def examples_in(self, rows: Iterable[Row]) -> Iterator[tuple[Case[Cells], str]]:
        """The labelled rows as solved examples. Examples need neither ids nor groups."""
        for row in rows:
            case = self._case(row, str(row.number), {}, row.id(self._definition.patient or ""), BlankReferences())
            if case.reference is not None:
                yield case, self._prompt(row, case)

    def for_template(self, case_id: str, cells: Cells) -> Cells:
        if persona := self._definition.persona:  # Not even {{ row }} has it.
            cells = {key: cell for key, cell in cells.items() if key != column_key(persona)}
        return self._choices.for_template(case_id, cells) if self._choices and self._lists_options else cells

    def _check_question_has_options(self, row: Row, case: Case[Cells], choices: Choices | FieldChoices) -> None:
        """Refuse a row in which the lines of the question would be taken for its options."""
        column, *others = choices.columns
        holds_question = not others and column_key(column) in map(column_key, self._prompt_columns)
        if holds_question and not choices.share_a_cell_with_the_question(case.input):
            raise BedsideError(
                f'{row.place}: "{column}" does not end in lettered options, such as "(A) Gout (B) Asthma".\n'
                f"Letter them, or give them a column of their own. {NOTHING_SENT}"
            )

    def _prompt(self, row: Row, case: Case[Cells]) -> str:
        for column in self._prompt_columns:
            self._cell(row, column, "prompt")
        if self._choices and self._lists_options:
            self._check_question_has_options(row, case, self._choices)
        try:
            # In the data's order, so that a case is known again among the examples wherever its options are moved.
            cells = (
                self._choices.for_template(None, case.input) if self._choices and self._lists_options else case.input
            )
            return "\n".join([template.render(cells) for template in self._templates])
        except TemplateFailedError as error:
            raise BedsideError(
                f"{row.place}: the prompt cannot be filled in ({error}).\n"
                f"Correct the row, or the template in {self._origin}. {NOTHING_SENT}"
            ) from None

    def shown_texts(self, case: Case[Cells]) -> dict[str, str]:
        """The cells that make a case's prompt, by column, but for its id. Its options are in alphabetical order."""
        named = [*self._prompt_columns, *(name for each in self._templates for name in each.columns_in_row)]
        cells = self.for_template(case.id, case.input)
        keys = list(map(column_key, named)) if named or self._choices else list(cells)
        left_out = {column_key(self._definition.id or ""), *([OPTIONS] if self._lists_options else [])}
        texts = {key: as_text(cells.get(key)) for key in keys if key not in left_out}
        return texts | {OPTIONS: "\n".join(sorted(cells[OPTIONS].values()))} if self._lists_options else texts

    def is_blank(self, case: Case[Cells]) -> bool:
        return bool(self._prompt_columns) and all(case.input[column_key(c)] == "" for c in self._prompt_columns)
