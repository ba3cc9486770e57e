"""The kinds of answer that a single-turn task can ask for."""

from collections.abc import Iterable

from bedside.scoring.answers.choice import Choice
from bedside.scoring.answers.codes import Codes
from bedside.scoring.answers.date import Date
from bedside.scoring.answers.diagnosis import Diagnosis
from bedside.scoring.answers.entities import Entities
from bedside.scoring.answers.kind import AnswerKind, AnswerSpec
from bedside.scoring.answers.labels import Label, Labels
from bedside.scoring.answers.number import Number
from bedside.scoring.answers.record.record import Record
from bedside.scoring.answers.text import Text

_KINDS: dict[str, type[AnswerKind]] = {
    "label": Label,
    "labels": Labels,
    "choice": Choice,
    "codes": Codes,
    "entities": Entities,
    "number": Number,
    "date": Date,
    "diagnosis": Diagnosis,
    "text": Text,
}


def answer_kind(spec: AnswerSpec, universe: Iterable[str] = ()) -> AnswerKind:
    """`universe` holds the labels or codes that occur in the whole gold file."""
    if spec.answer == "record":
        return Record(spec, frozenset(universe), answer_kind)
    return _KINDS[spec.answer](spec, frozenset(universe))
