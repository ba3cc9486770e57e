"""The keys of a task file, and the options of a single-turn task."""

from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import BeforeValidator, Field, model_validator

from bedside.core.options import Options
from bedside.core.task import Access
from bedside.scoring.answers.kind import AnswerSpec


class TaskDefinition(AnswerSpec):
    name: str | None = Field(None, min_length=1)
    description: str = ""
    version: int = Field(1, ge=1)
    credit: str = ""
    access: Access = "restricted"
    data: str | None = None
    examples: str | None = None
    id: str | None = None
    patient: str | None = None
    group_by: Annotated[list[str], BeforeValidator(lambda value: [value] if isinstance(value, str) else value)] = []
    system: str | None = None
    prompt: str = Field(description='It is the text for each case, as in prompt = "{{ note }} Is this urgent?".')
    reference: str = Field(description="It names the column that holds the right answer.")
    max_tokens: int | None = Field(None, ge=1)


class SingleTurnOptions(Options):
    mode: Literal["direct", "cot", "few-shot"] = Field(
        "direct", description="Answer at once, reason first, or answer after solved examples."
    )
    shots: int = Field(0, ge=0, description="Examples to show; 5 with mode=few-shot.")
    prompt: Path | None = Field(None, description="A template file to use in place of the task's prompt.")
    constrain: bool = Field(False, description="Allow only replies of the right form.")

    @model_validator(mode="before")
    @classmethod
    def _shots_imply_the_mode(cls, values: dict[str, Any]) -> dict[str, Any]:
        return {"mode": "few-shot", **values} if str(values.get("shots", 0)) != "0" else values

    @model_validator(mode="after")
    def _shots_fit_the_mode(self) -> Self:
        if self.mode != "few-shot" and self.shots:
            raise ValueError(f"shots= needs mode=few-shot, and the mode is {self.mode}. Leave one of them out")
        if self.mode == "few-shot" and "shots" in self.model_fields_set and not self.shots:
            raise ValueError("mode=few-shot needs at least one example. Raise shots=, or use mode=direct")
        return self
