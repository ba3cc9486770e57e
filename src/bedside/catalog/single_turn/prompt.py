"""A task's prompt under a command's options: its templates, the order of its labels, and any swap of words."""

import re
from pathlib import Path

from bedside.catalog.single_turn.choices import OPTIONS, Choices
from bedside.catalog.single_turn.definition import SingleTurnOptions, TaskDefinition
from bedside.catalog.single_turn.field_choices import FieldChoices
from bedside.catalog.single_turn.template import LABELS, Template
from bedside.catalog.single_turn.variants import chosen_swap, in_order
from bedside.core.errors import BedsideError
from bedside.files.tables import column_key
from bedside.files.text import read_text
from bedside.scoring.answers.kind import AnswerKind, FieldSpec
from bedside.scoring.answers.record.record import Record

FIELDS = "fields"

_FIELDS_HEADING = "Give the record as one JSON object with these keys."


def _listed_fields(record: Record, order: str, seed: int) -> str:
    """What {{ fields }} stands for: a line for each field, with its description and its form."""
    lines = [_FIELDS_HEADING]
    for name, field in record.fields.items():
        spec = field.spec
        form = field.form(in_order([spec.shown(label) for label in spec.labels], order, seed) if spec.labels else [])
        if spec.can_be_none:
            form += "; [] if there are none" if spec.is_list else "; null if it is not stated"
        lines.append(f'- "{name}" ({form})' + (f": {spec.description.strip()}" if spec.description else ""))
    return "\n".join(lines)


class Prompt:
    """The templates of a task's system text and user text, checked against the task's keys and options."""

    def __init__(
        self, definition: TaskDefinition, kind: AnswerKind, options: SingleTurnOptions, file: Path, seed: int
    ) -> None:
        self._definition, self._order = definition, options.label_order
        # The file that an error in the user text is blamed on.
        self.origin = str(options.prompt or file)
        self.labels = in_order([definition.shown(label) for label in definition.labels], self._order, seed)
        user, system = definition.prompt, definition.system
        if options.mode == "cot":
            user = definition.cot_prompt or user
            system = system if definition.cot_system is None else definition.cot_system
        if options.prompt:
            user = read_text(options.prompt)
        self.fields = _listed_fields(kind, self._order, seed) if isinstance(kind, Record) else ""
        texts = {FIELDS: self.fields} if self.fields else {}
        self.user = Template(user, self.origin, self.labels, texts)
        self.system = Template(system, str(file), self.labels, texts) if system else None
        # Many servers enforce a schema without showing it, so a model that is not told the fields can only guess.
        if self.fields and not (self.uses(FIELDS) or self._names_every_field()):
            self.user = Template(f"{user.rstrip()}\n\n{{{{ {FIELDS} }}}}", self.origin, self.labels, texts)
        # Each case has options of its own, so the list of fields cannot hold them.
        if self.fields and not (self.uses(OPTIONS) or self._shows_every_option()):
            self.user = Template(f"{self.user.text.rstrip()}\n\n{{{{ {OPTIONS} }}}}", self.origin, self.labels, texts)
        self._check_columns()
        self.choices = self._choices(seed) if definition.option_columns() else None
        listing = FIELDS if self.fields else LABELS
        if self._order != "given" and not self.choices and not self.uses(listing):
            raise BedsideError(
                f"{self.origin}: the prompt does not list the labels, so label_order= would change nothing.\n"
                f"Write {{{{ {listing} }}}} where they belong."
            )
        self.swap = chosen_swap(definition.swaps, options.swap, str(file))

    @property
    def templates(self) -> list[Template]:
        return [template for template in (self.system, self.user) if template]

    @property
    def columns(self) -> list[str]:
        """The columns that the templates name as variables."""
        return [column for template in self.templates for column in template.columns]

    def uses(self, variable: str) -> bool:
        return any(variable in template.variables for template in self.templates)

    def _names_every_field(self) -> bool:
        words = {word for template in self.templates for word in re.findall(r"\w+", template.text)}
        return words >= self._definition.fields.keys()

    def _check_columns(self) -> None:
        is_conversation = self._definition.messages or self._definition.persona
        if not (is_conversation or any(template.reads_the_case for template in self.templates)):
            raise BedsideError(
                f"{self.origin}: the prompt uses no column, so every case would be the same.\n"
                f"Write a column in double braces, as in {{{{ note }}}}."
            )
        shown = set(map(column_key, self.columns))
        in_row = {column_key(name) for template in self.templates for name in template.columns_in_row}
        if (persona := self._definition.persona) and column_key(persona) in shown | in_row:
            raise BedsideError(
                f'{self.origin}: the prompt or the system text uses "{persona}", the persona, which the chatbot '
                "has to find out by asking.\nTake it out."
            )
        for reference in self._definition.hidden_columns():
            if column_key(reference) in shown:
                raise BedsideError(
                    f'{self.origin}: the prompt uses "{reference}", the column with the right answer.\n'
                    "Take it out of the prompt."
                )

    def option_columns_shown(self) -> set[str]:
        """The option columns that the prompt shows as they stand, and not through {{ options }}."""
        named = [name for name in self.columns if name != OPTIONS]
        named += [name for template in self.templates for name in template.columns_in_row]
        return set(map(column_key, named)) & set(map(column_key, self._definition.option_columns()))

    def _shows_every_option(self) -> bool:
        return self.option_columns_shown() == set(map(column_key, self._definition.option_columns()))

    def _choices(self, seed: int) -> Choices | FieldChoices:
        if not self.uses(OPTIONS):
            if not self._shows_every_option():
                raise BedsideError(
                    f"{self.origin}: the prompt does not show the options.\nWrite {{{{ options }}}} where they belong."
                )
            if self._order != "given":
                raise BedsideError(
                    f"{self.origin}: the prompt shows the options by their columns, so label_order= cannot move them.\n"
                    "Write {{ options }} where they belong."
                )

        def choices_of(spec: TaskDefinition | FieldSpec) -> Choices:
            return Choices(columns=spec.options, letters=spec.labels, order=self._order, seed=seed)

        by_field = {name: choices_of(field) for name, field in self._definition.fields.items() if field.options}
        return FieldChoices(by_field) if by_field else choices_of(self._definition)
