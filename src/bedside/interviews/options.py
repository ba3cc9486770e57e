"""The options of a task whose patient can be interviewed."""

import re
from collections.abc import Collection
from typing import Any, Literal, TypeVar

from pydantic import Field, SerializerFunctionWrapHandler, field_validator, model_serializer

from bedside.core.errors import BedsideError
from bedside.core.options import Options

PATIENT, DOCTOR = "patient", "doctor"

_BIAS = re.compile(rf"\s*({DOCTOR}|{PATIENT})\s*:\s*(\S.*)", re.I | re.S)


def bias_in(bias: str | None, role: str) -> str:
    """The text that a value of bias= adds to the instructions of the `DOCTOR` or the `PATIENT`. It may be empty."""
    found = _BIAS.fullmatch(bias or "")
    return found[2].strip() if found and found[1].casefold() == role else ""


class InterviewOptions(Options):
    interview: bool | None = Field(
        None, description="Whether the doctor must ask for the history; by default, whether patient= is given."
    )
    patient_style: Literal["select", "free"] = Field(
        "select", description="The patient selects sentences of the history, or speaks freely."
    )
    max_questions: int = Field(20, ge=1, le=100, description="The questions that the doctor may ask.")
    bias: str | None = Field(None, description='A text for one role\'s instructions: "doctor: ..." or "patient: ...".')

    @field_validator("bias")
    @classmethod
    def _names_its_role(cls, bias: str | None) -> str | None:
        if bias and not _BIAS.fullmatch(bias):
            raise ValueError('should begin with its role, as in bias="doctor: Your last patient had cancer."')
        return bias or None

    @model_serializer(mode="wrap")
    def _without_the_idle(self, serialize: SerializerFunctionWrapHandler) -> dict[str, Any]:
        """A run without an interview does not list the options of one."""
        idle = [] if self.interview else ["interview", "patient_style", "max_questions"]
        if self.bias is None:
            idle.append("bias")
        return {key: value for key, value in serialize(self).items() if key not in idle}

    def bias_of(self, role: str) -> str:
        return bias_in(self.bias, role)


_Options = TypeVar("_Options", bound=InterviewOptions)


def settled(options: _Options, roles: Collection[str]) -> tuple[_Options, bool]:
    """The options as they identify a run, given the `roles` that have a model, and whether it is an interview.

    With interview=false, the options of the patient are dropped, so that a study can give them to both its arms.
    """
    if PATIENT in roles and options.interview is not False:
        return options.model_copy(update={"interview": True}), True
    dropped = ["interview", "patient_style", "max_questions", *(["bias"] if options.bias_of(PATIENT) else [])]
    defaults = {name: InterviewOptions.model_fields[name].default for name in dropped}
    given = [name for name, default in defaults.items() if getattr(options, name) != default]
    if given and options.interview is not False:
        raise BedsideError(
            f"{given[0]}= needs a model to play the patient, and none was given.\n"
            f"Add {PATIENT}=MODEL. No request was sent."
        )
    return options.model_copy(update=defaults), False
