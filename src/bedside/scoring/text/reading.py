"""What comes of reading a reply: its answer, or the reason why it has none."""

from dataclasses import dataclass
from enum import StrEnum
from typing import Generic, TypeVar

Answer = TypeVar("Answer", covariant=True)


class Unreadable(StrEnum):
    """Why a reply has no answer. Each value goes on from the words "The reply"."""

    EMPTY = "is empty"
    CUT_OFF = "breaks off before a conclusion"
    DECLINED = "declines to answer"
    NO_ANSWER = "names no allowed answer"
    NO_CONCLUSION = "discusses answers without choosing one"
    NOT_ASSERTED = "only denies or supposes what it names"
    SEVERAL = "leaves several answers open"
    AMBIGUOUS = "gives a value that can be read in two ways"
    OTHER_UNIT = "gives a value in a unit that cannot be converted"
    NO_FIELDS = "names no field of the record"
    LEAVES_OUT = "leaves the field out"


@dataclass(frozen=True, slots=True)
class Reading(Generic[Answer]):
    """An answer, or None with the reason."""

    answer: Answer | None = None
    why: Unreadable | None = None
