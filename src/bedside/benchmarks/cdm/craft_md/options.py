"""The options of `craft-md`."""

from pathlib import Path
from typing import Any, Literal

from pydantic import Field, field_validator

from bedside.benchmarks.cdm.craft_md.forms import FORM_NAMES, FORMS, Form
from bedside.benchmarks.cdm.options import WorkUpOptions
from bedside.core.options import Options
from bedside.interviews.options import InterviewOptions


class _FormOptions(Options):
    choices: bool | None = Field(
        None, description="Show the four choices, or ask in free words. The paper rules do both by default."
    )
    forms: str | None = Field(
        None, description=f"For the paper rules and result files, some of these with commas: {', '.join(FORM_NAMES)}."
    )

    @field_validator("forms", mode="before")
    @classmethod
    def _in_one_order(cls, typed: Any) -> str | None:
        if typed is None:
            return None
        listed = typed if isinstance(typed, list | tuple) else str(typed).strip("[]").split(",")
        names = {str(name).strip().casefold() for name in listed}
        if not names or not names <= set(FORM_NAMES):
            raise ValueError(f"should be some of these, with commas: {', '.join(FORM_NAMES)}")
        return ",".join(name for name in FORM_NAMES if name in names)

    def chosen_forms(self) -> list[Form]:
        """The forms that `forms` and `choices` leave of the eight."""
        names = self.forms.split(",") if self.forms else FORM_NAMES
        return [form for form in FORMS.values() if form.shown in names and self.choices in (None, form.with_choices)]


class CraftOptions(WorkUpOptions, _FormOptions):
    """All that a command may give."""


class ProtocolOptions(InterviewOptions, _FormOptions):
    """Those that apply to CRAFT-MD's own protocol, with its defaults."""

    patient_style: Literal["free"] = "free"
    # The original has no limit. GPT-4's longest conversation on cases 100 to 149 has 23 questions.
    max_questions: int = 30
    prompts: Path | None = None
