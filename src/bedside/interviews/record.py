"""The record of an interview, as a case's result stores it."""

from collections.abc import Iterable, Iterator
from typing import Literal, NotRequired, TypedDict

from bedside.interviews.history import History

# The key of a result under which it has its `Interview`.
INTERVIEW = "interview"
# The metric, and the remark on a case, that tell of a turn that `failed`.
PATIENT_FAILED = "patient_failed"
NO_USABLE_REPLY = "the patient's model gave no usable reply to a question, even when it was asked again"

# A patient who speaks is "free" if it says which sentences it drew on, and "plain" if it does not.
Style = Literal["select", "free", "plain"]


class Turn(TypedDict):
    """One question, and the answer as the doctor got it."""

    question: str
    answer: str
    sentences: NotRequired[list[int]]
    """The numbers, from 1, of the sentences that were told. It is absent where they are not known."""
    failed: NotRequired[bool]
    """There if the patient's model gave no usable reply, so that the answer only asks for the question again."""
    capped: NotRequired[bool]
    """There if the model chose more sentences than one answer may have."""
    after_steps: NotRequired[int]
    """On the ward, the number of steps that came before it."""


class Interview(TypedDict):
    style: Style
    complaint: str
    sentences: list[str]
    withheld: NotRequired[list[str]]
    turns: list[Turn]


def new_interview(history: History, style: Style, turns: Iterable[Turn] = ()) -> Interview:
    interview: Interview = {
        "style": style,
        "complaint": history.complaint,
        "sentences": list(history.sentences),
        "turns": list(turns),
    }
    if history.withheld:
        interview["withheld"] = list(history.withheld)
    return interview


def answered_turns(turns: Iterable[Turn]) -> list[Turn]:
    """The turns in which the patient's model gave a usable reply."""
    return [turn for turn in turns if "failed" not in turn]


def askable(interview: Interview) -> set[int]:
    """The numbers of the sentences that the complaint does not hold."""
    return {number for number, text in enumerate(interview["sentences"], 1) if text not in interview["complaint"]}


def told(interview: Interview) -> set[int] | None:
    """Those of the `askable` sentences that the doctor drew out. None if some answer does not say which it told."""
    answered = answered_turns(interview["turns"])
    if interview["style"] == "plain" or any("sentences" not in turn for turn in answered):
        return None
    return askable(interview) & {number for turn in answered for number in turn["sentences"]}


def news_by_turn(interview: Interview) -> Iterator[set[int]]:
    """For each turn, the sentences that the doctor heard in it for the first time."""
    unheard = askable(interview)
    for turn in interview["turns"]:
        yield (new := unheard.intersection(turn.get("sentences", ())))
        unheard -= new


def dialogue(turns: Iterable[Turn]) -> str:
    """The turns as text. Each speech is one line, so that none can pass for the other speaker's."""
    return "\n".join(
        f"Doctor: {' '.join(turn['question'].split())}\nPatient: {' '.join(turn['answer'].split())}" for turn in turns
    )
