"""A diagnosis in free words, or a ranked differential."""

import json
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from bedside.core.metrics import Metric, Tally
from bedside.core.task import Score
from bedside.core.undecided import Undecided
from bedside.files.tables import as_text
from bedside.scoring.answers.kind import (
    AnswerKind,
    AnswerSpec,
    BadReferenceError,
    Output,
    list_schema,
    object_schema,
)
from bedside.scoring.diagnoses.matcher import match
from bedside.scoring.diagnoses.replies import read_diagnoses
from bedside.scoring.diagnoses.scores import undecided_among
from bedside.scoring.diagnoses.verdicts import Match
from bedside.scoring.text.markup import name_key
from bedside.scoring.text.reading import Reading

# One diagnosis, or several with the likeliest first.
Answer = str | list[str]

_DEPTHS = {"accuracy": 1, "top3_accuracy": 3, "top5_accuracy": 5}
_LONGEST_REFERENCE = 300


def ranked(answer: Answer | None) -> list[str]:
    """The diagnoses of an answer that count in any metric."""
    return [answer] if isinstance(answer, str) else list(answer or ())[: max(_DEPTHS.values())]


class Diagnosis(AnswerKind):
    """The matcher of diagnoses says whether the answer is the reference's disease."""

    same_metric = "accuracy"

    def __init__(self, spec: AnswerSpec, universe: frozenset[str]) -> None:
        super().__init__(spec, universe)
        self.several = (spec.top_k or 1) > 1
        self.layout = "the name of the diagnosis"
        if self.several:
            self.layout = f"up to {spec.top_k} diagnoses as a numbered list, the most likely first"
        # A reference may be written under any of its names.
        self._synonyms: dict[str, list[str]] = {}
        for name, others in spec.synonyms.items():
            for each in (name, *others):
                self._synonyms.setdefault(name_key(each), []).extend([name, *others])

    def reference(self, cell: Any) -> str:
        if isinstance(cell, list | dict):
            raise BadReferenceError(
                'the reference is a list, and not one diagnosis; to accept either of two, write "A or B"'
            )
        text = " ".join(as_text(cell).split())
        if not any(map(str.isalpha, text)):
            raise BadReferenceError(
                "{value} is not the name of a diagnosis" if text else "the diagnosis is blank", text
            )
        if len(text) > _LONGEST_REFERENCE:
            raise BadReferenceError(
                f"the reference has over {_LONGEST_REFERENCE} characters, too many for the name of a diagnosis"
            )
        return text

    def reading(self, output: Output, *, cut_off: bool = False) -> Reading[Answer]:
        reply = output if isinstance(output, str) else json.dumps(list(output), ensure_ascii=False)
        reading = read_diagnoses(reply, cut_off=cut_off, is_ranked=self.several)
        if reading.answer is None:
            return reading
        diagnoses = reading.answer[: self.spec.top_k]
        return Reading(diagnoses if len(diagnoses) > 1 else diagnoses[0])

    def matches(self, answer: Answer | None, reference: str) -> list[Match]:
        """The match of each of the `ranked` diagnoses."""
        synonyms = self._synonyms.get(name_key(reference), ())
        return [match(diagnosis, reference, synonyms) for diagnosis in ranked(answer)]

    def _tally(self, are_right: Sequence[bool]) -> Tally:
        return {name: int(any(are_right[:depth])) for name, depth in _DEPTHS.items()}

    def score_answer(self, answer: Answer | None, reference: str) -> Score:
        """The score of an answer as it was read."""
        matches = self.matches(answer, reference)
        return Score(
            answer=answer,
            tally=self._tally([each.is_same for each in matches]),
            details=matches[0].details() if matches else None,
            undecided=undecided_among(ranked(answer), matches, reference, self._tally),
        )

    def score_reply(self, result: Any, reference: Any, /, *, cut_off: bool) -> Score:
        reading = self.reading(self.opened(result)[1], cut_off=cut_off)
        return replace(self.score_answer(reading.answer, reference), why_unreadable=reading.why)

    def tally(self, answer: Answer | None, reference: str) -> Tally:
        return self.score_answer(answer, reference).tally

    def undecided(self, answer: Answer | None, reference: str) -> Undecided | None:
        return self.score_answer(answer, reference).undecided

    def _metrics(self) -> dict[str, Metric]:
        first = Metric.mean("accuracy").described(
            "Top-1 accuracy", "The share of cases whose first diagnosis is right."
        )
        return {name: Metric.mean(name) for name in _DEPTHS} | {"accuracy": first}

    def write(self, reference: Answer) -> str:
        return reference if isinstance(reference, str) else json.dumps(reference, ensure_ascii=False)

    def constraint(self) -> dict[str, Any]:
        name = {"type": "string", "maxLength": _LONGEST_REFERENCE}
        return {"schema": list_schema(name, self.spec.top_k) if self.several else object_schema(answer=name)}
