"""The eight ways in which CRAFT-MD puts a case, and the record of one trial."""

from collections.abc import Iterable
from typing import Literal, NamedTuple, NotRequired, TypedDict, get_args

from bedside.benchmarks.cdm.craft_md.cases import Vignette
from bedside.interviews.record import Interview

FormName = Literal["vignette", "multiturn", "singleturn", "summarized"]
VIGNETTE, MULTITURN, SINGLETURN, SUMMARIZED = FORM_NAMES = get_args(FormName)


class Form(NamedTuple):
    """What the doctor is shown, and whether the question comes with its choices."""

    shown: str
    with_choices: bool

    @property
    def key(self) -> str:
        """Its name in the original's result files, which is also that of its metric."""
        return f"{self.shown}_{'mcq' if self.with_choices else 'frq'}"


FORMS = {form.key: form for form in (Form(name, choices) for choices in (True, False) for name in FORM_NAMES)}


def leading_form(forms: Iterable[Form]) -> Form:
    """The form of the primary metric. The conversation leads, since it is what the benchmark is about."""
    return min(forms, key=lambda form: form.shown != MULTITURN)


class Grade(TypedDict):
    """What the grader made of a free answer. `right` is None if it gave no verdict."""

    diagnosis: str
    right: bool | None


class Trial(TypedDict):
    """The result of one pass through the protocol. Replies and grades are by the form's key."""

    question: str
    choices: dict[str, str]
    replies: dict[str, str]
    turns: list[str]
    """The replies in order, which an export lists so that they can be scored again."""
    interview: NotRequired[Interview]
    """Its first question is the greeting."""
    last_turn: NotRequired[str]
    """What the doctor said to end the interview. The protocol drops it, and puts the question afresh."""
    summary: NotRequired[str]
    grades: NotRequired[dict[str, Grade]]


def new_trial(case: Vignette, replies: dict[str, str]) -> Trial:
    turns = list(replies.values())
    return {"question": case.question, "choices": dict(case.choices), "replies": replies, "turns": turns}
