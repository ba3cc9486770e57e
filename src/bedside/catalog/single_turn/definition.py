"""The keys of a task file, and the options of a single-turn task."""

from pathlib import Path
from typing import Any, Literal, Self

from pydantic import Field, model_validator

from bedside.catalog.modes import Modes
from bedside.catalog.single_turn.variants import Swap
from bedside.core.options import Names
from bedside.core.task import Access
from bedside.files.tables import column_key
from bedside.scoring.answers.kind import AnswerSpec, Blank, FieldSpec

_FOR_ONE_REPLY = ("reference", "facts", "examples", "cot_system", "cot_prompt")


class TaskDefinition(AnswerSpec):
    """The keys of a task file."""

    name: str | None = Field(None, min_length=1)
    description: str = ""
    version: int = Field(1, ge=1)
    credit: str = ""
    access: Access = "restricted"
    data: str | None = None
    files: dict[str, str] = {}
    examples: str | None = None
    id: str | None = None
    patient: str | None = None
    group_by: Names = []
    system: str | None = None
    prompt: str = Field(description='It is the text for each case, as in prompt = "{{ note }} Is this urgent?".')
    messages: str | None = Field(None, min_length=1)
    persona: str | None = Field(None, min_length=1)
    turns: int = Field(8, ge=1, le=50)
    cot_system: str | None = None
    cot_prompt: str | None = None
    options: Names = []
    reference: str | None = Field(None, min_length=1)
    criteria: str | None = Field(None, min_length=1)
    facts: str | None = Field(None, min_length=1)
    claims: bool = True
    blank: Blank | None = None
    # Declared again, since pydantic would look for the base class's forward reference in this module.
    fields: dict[str, FieldSpec] = {}
    max_tokens: int | None = Field(None, ge=1)
    judge: Names = []
    rubric: str | None = None
    swaps: dict[str, Swap] = {}

    @model_validator(mode="before")
    @classmethod
    def _implied_keys(cls, values: Any) -> Any:
        """Criteria and facts are of a text, and a conversation can end in the turn that is to be answered."""
        if not isinstance(values, dict):
            return values
        implied = {"answer": "text"} if values.keys() & {"criteria", "facts", "persona"} else {}
        return implied | ({"prompt": ""} if values.keys() & {"messages", "persona"} else {}) | values

    @model_validator(mode="after")
    def _columns_fit_together(self) -> Self:
        if self.messages and self.examples:
            raise ValueError('a model could not tell "examples" from the earlier turns in "messages". Remove one')
        if self.messages and column_key(self.messages) in map(column_key, self.hidden_columns()):
            raise ValueError(f'"messages" names "{self.messages}", which the model must not see. Correct it')
        return self

    @model_validator(mode="after")
    def _keys_fit_a_conversation(self) -> Self:
        if self.persona is None:
            if "turns" in self.model_fields_set:
                raise ValueError('"turns" limits a conversation, which needs a persona. Add persona = "COLUMN"')
            return self
        unfit = [key for key in _FOR_ONE_REPLY if getattr(self, key)] + ([] if self.answer == "text" else ["answer"])
        if unfit:
            raise ValueError(
                f'"{unfit[0]}" is for a task with one reply, and "persona" makes a conversation. Remove one'
            )
        if not (self.criteria or self.rubric):
            raise ValueError('a conversation is scored by a judge. Add criteria = "COLUMN"')
        for key in ("criteria", "messages"):
            if column_key(self.persona) == column_key(getattr(self, key) or ""):
                raise ValueError(f'"persona" and "{key}" name the same column. Give each its own')
        return self

    @model_validator(mode="after")
    def _options_fit_the_answer(self) -> Self:
        specs: dict[str, TaskDefinition | FieldSpec] = {
            f"[fields.{name}]: ": each for name, each in self.fields.items()
        }
        for where, spec in {"": self, **specs}.items():
            if problem := _problem_with_options(spec, self.reference_columns()):
                raise ValueError(where + problem)
        return self

    @model_validator(mode="after")
    def _references_fit_the_answer(self) -> Self:
        if self.fields and self.reference:
            raise ValueError('"reference" belongs to each field of a record. Move it under [fields.NAME]')
        if self.blank == "none" and not (self.can_be_none or any(field.can_be_none for field in self.fields.values())):
            raise ValueError(
                f'answer = "{self.answer}" always has a value, so a blank cannot be "none". Remove `blank`'
            )
        return self

    def option_columns(self) -> list[str]:
        """The columns that hold the options of a multiple choice, or of the fields that are one."""
        return [*self.options, *(column for field in self.fields.values() for column in field.options)]

    def reference_columns(self) -> list[str]:
        """The columns that hold right answers. A task may have none."""
        return list(filter(None, [self.reference, *(field.reference for field in self.fields.values())]))

    def hidden_columns(self) -> list[str]:
        """The columns that an answer is held against, and that the model must not see."""
        return [*self.reference_columns(), *filter(None, [self.criteria, self.facts])]


def _problem_with_options(spec: TaskDefinition | FieldSpec, references: list[str]) -> str | None:
    if spec.answer == "choice" and not spec.options:
        return (
            '"options" is missing. Name their columns, as in options = ["a", "b", "c"], or one that holds them all. '
            'If all cases have the same ones, use answer = "label"'
        )
    if spec.options and spec.answer != "choice":
        return f'"options" does not apply to answer = "{spec.answer}". Remove it, or use "choice"'
    if spec.answer == "choice" and not all(label.isalnum() for label in spec.labels):
        return '"labels" are the letters or numbers of the options, as in ["a", "b", "c"]. Correct them'
    if shown := next((each for each in references if column_key(each) in map(column_key, spec.options)), None):
        return f'"options" names "{shown}", the column with the right answer. Take it out'
    return None


class SingleTurnOptions(Modes):
    prompt: Path | None = Field(None, description="A template file to use in place of the task's prompt.")
    facts: Path | None = Field(None, description="A sheet of wanted facts, from `bedside export --format facts`.")
    constrain: bool = Field(False, description="Allow only replies of the right form.")
    label_order: Literal["given", "reversed", "shuffled"] = Field(
        "given", description="The order of {{ labels }} or {{ options }}; shuffled follows --seed."
    )
    swap: str | None = Field(
        None, description="Exchange the words that the task file lists under this name in [swaps]."
    )
