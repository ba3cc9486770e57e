"""The options of those fields of a record that are multiple choices."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from bedside.catalog.single_turn.choices import OPTIONS, Choices
from bedside.scoring.answers.record.record import CHOICES


class _OptionsByField(dict[str, str]):
    """Each field's options as a template has them: all under their fields' names, or one as `options.NAME`."""

    def __str__(self) -> str:
        return "\n\n".join(f'The options for "{name}":\n{options}' for name, options in self.items())


@dataclass(frozen=True)
class FieldChoices:
    """What `Choices` is to a multiple-choice task, for all such fields of a record together."""

    by_field: Mapping[str, Choices]

    @property
    def columns(self) -> list[str]:
        return [column for choices in self.by_field.values() for column in choices.columns]

    def share_a_cell_with_the_question(self, cells: Mapping[str, Any]) -> bool:
        return any(choices.share_a_cell_with_the_question(cells) for choices in self.by_field.values())

    def keep_their_order(self, cells: Mapping[str, Any]) -> bool:
        return any(choices.keep_their_order(cells) for choices in self.by_field.values())

    def question(self, case_id: str, cells: Mapping[str, Any]) -> dict[str, Any]:
        """What `Record.for_case` needs."""
        return {CHOICES: {name: choices.question(case_id, cells) for name, choices in self.by_field.items()}}

    def for_template(self, case_id: str | None, cells: Mapping[str, Any]) -> dict[str, Any]:
        shown, options = dict(cells), _OptionsByField()
        for name, choices in self.by_field.items():
            own = choices.for_template(case_id, cells)
            options[name] = str(own.pop(OPTIONS))
            shown |= {column: cell for column, cell in own.items() if cell is not cells[column]}
        return shown | {OPTIONS: options}
