"""A task whose answer is a record, as in the abstraction of notes for a registry."""

from collections.abc import Iterator
from typing import Any

from pydantic import Field, model_validator

from bedside.catalog.single_turn.columns import NOTHING_SENT
from bedside.catalog.single_turn.definition import SingleTurnOptions
from bedside.catalog.single_turn.examples import Example
from bedside.catalog.single_turn.task import SingleTurnTask
from bedside.core.errors import BedsideError, pluralize, some_of
from bedside.core.training import Training

# In fewer rows, a field may well be stated in none.
_MANY_BLANKS = 10


class RecordOptions(SingleTurnOptions):
    constrain: bool = Field(True, description="Allow only the JSON object. Unless typed, only where the model can.")

    @model_validator(mode="before")
    @classmethod
    def _reasoning_is_free(cls, values: dict[str, Any]) -> dict[str, Any]:
        """A constraint after reasoning takes a second call, so it has to be asked for."""
        return {"constrain": False, **values} if values.get("mode") == "cot" else values


class RecordTask(SingleTurnTask):
    """The task of a task file with answer = "record"."""

    Options = RecordOptions

    @property
    def _without_reference(self) -> list[str]:
        return [name for name, field in self.definition.fields.items() if not field.reference]

    def prepare(self) -> None:
        super().prepare()
        blanks = self.blank_references
        for name, field in self.definition.fields.items():
            column = field.reference or ""
            if field.blank is None and column not in blanks.filled and blanks.none[column] >= _MANY_BLANKS:
                raise BedsideError(
                    f'{self._path}: the column "{column}" is blank in every row, so it may not be labelled yet.\n'
                    f'Give [fields.{name}] its own blank = "unlabelled" or blank = "none" in {self._file}. '
                    f"{NOTHING_SENT}"
                )

    def _remarks_on_references(self) -> Iterator[str]:
        if not self.has_references:
            yield from super()._remarks_on_references()
            return
        if self._without_reference:
            yield f"Filled but not scored, for lack of a `reference`: {some_of(self._without_reference, 20)}."
        if partly := self.blank_references.partly_labelled:
            yield (
                f"Labelled only in part: {pluralize(len(partly), 'case')} (row {some_of(partly)}). "
                "Their labelled fields count, but `accuracy` is of the records that are labelled in full."
            )

    def _read_examples(self) -> list[Example]:
        """The examples that are labelled in full. Any other would show the model a record with fields left out."""
        examples = super()._read_examples()
        if self.options.mode != "few-shot":
            return examples
        if self._without_reference:
            raise BedsideError(
                f"{self._file}: an example must show every field, and these have no `reference`: "
                f"{some_of(self._without_reference)}.\nGive them one, or use mode=direct."
            )
        return [example for example in examples if len(example[0].reference) == len(self.definition.fields)]

    def classifier_training(self) -> Training | None:
        raise BedsideError(
            f"{self.name} asks for a record, and a classifier learns one field at a time.\n"
            "Give that field a task of its own, or use a language model or baseline/majority."
        )
