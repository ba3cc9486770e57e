"""A person's corrections to a run of a task file, whose cells are read as those of its data are."""

from collections.abc import Iterable, Mapping
from dataclasses import replace
from typing import Any

from bedside.core.corrector import BadValueError, Corrector
from bedside.core.metrics import Tally
from bedside.core.task import Score
from bedside.core.undecided import UNDECIDED
from bedside.files.literals import literal
from bedside.files.tables import as_text
from bedside.scoring.answers.diagnosis import Diagnosis
from bedside.scoring.answers.kind import AnswerKind, BadReferenceError
from bedside.scoring.answers.record.field import Field
from bedside.scoring.answers.record.record import NOT_STATED, Record

_MATCHES_NOTHING = "(called wrong)"


def read_cell(kind: AnswerKind | Field, cell: Any) -> Any:
    """What a cell means as a reference of this kind. Raises BadValueError."""
    try:
        return kind.reference(cell)
    except BadReferenceError as error:
        raise BadValueError(error.worded("given")) from None


def _stand_in(answer: str | list[str], reference: str, *, right: bool) -> str | list[str]:
    """An answer that the rule takes to be as right or as wrong as a person did. Of a ranked list, that is the first."""
    first = reference if right else _MATCHES_NOTHING
    return [first, *answer[1:]] if isinstance(answer, list) else first


def _diagnoses_in(kind: AnswerKind, cell: Any) -> str | list[str]:
    """One diagnosis, or for a differential several: a list, or names with semicolons between them."""
    listed = literal(cell) if isinstance(cell, str) else cell
    items = listed if isinstance(listed, list) else as_text(cell).split(";") if kind.several else [cell]
    names: list[str] = [read_cell(kind, item) for item in items or [""]][: kind.spec.top_k or 1]
    return names if len(names) > 1 else names[0]


def _as_scored(score: Score, of_stand_in: Score, kept: Tally) -> Score:
    """A score with its own answer, and with its stand-in's tally but for the columns that are `kept`."""
    questions = of_stand_in.undecided.questions if of_stand_in.undecided else ()
    judged = of_stand_in.settled({each: False for each in questions if each.answer == _MATCHES_NOTHING})
    undecided = still_open = judged.undecided
    if still_open:
        undecided = replace(still_open, tally_if=lambda same: {**still_open.tally_if(same), **kept})
    return replace(score, tally={**judged.tally, **kept}, undecided=undecided)


class KindCorrector(Corrector):
    """The corrector for a kind of answer whose answers have the form of its references."""

    def __init__(self, kind: AnswerKind) -> None:
        self._kind = kind

    def _kind_of(self, result: Any) -> AnswerKind:
        return self._kind.opened(result)[0]

    def reference(self, cell: Any, result: Any, field: str | None) -> Any:
        if self._kind.needs_no_reference:
            raise BadValueError("the task has no `reference`; add one to its file, and repeat the run's command")
        return read_cell(self._kind_of(result), cell)

    def answer(self, cell: Any, result: Any, field: str | None) -> Any:
        answer = read_cell(self._kind_of(result), cell)
        return answer[: self._kind.spec.top_k] if isinstance(answer, list) else answer

    def score(self, answer: Any, result: Any, reference: Any) -> Score:
        return Score(answer=answer, tally=self._kind_of(result).tally(answer, reference))

    def settings(self, settings: Mapping[str, Any], references: Iterable[Any], *, are_all: bool) -> Mapping[str, Any]:
        labels = {label for reference in references for label in self._kind.labels_in(reference)}
        return {**settings, "universe": sorted(labels if are_all else labels | self._kind.universe)}


class DiagnosisCorrector(KindCorrector):
    """The corrector for a diagnosis, on which a person's verdict overrules the rule's."""

    def __init__(self, diagnosis: Diagnosis) -> None:
        super().__init__(diagnosis)
        self._diagnosis = diagnosis

    def answer(self, cell: Any, result: Any, field: str | None) -> Any:
        return _diagnoses_in(self._diagnosis, cell)

    def score(self, answer: Any, result: Any, reference: Any) -> Score:
        return self._diagnosis.score_answer(answer, reference)

    def with_verdicts(self, score: Score, reference: Any, verdicts: Mapping[str | None, bool]) -> Score | None:
        """A verdict is on the first diagnosis, unless only later ones are undecided."""
        if not score.answer or (score.undecided and f"{UNDECIDED}accuracy" not in score.undecided.gains()):
            return super().with_verdicts(score, reference, verdicts)
        stand_in = _stand_in(score.answer, reference, right=verdicts[None])
        return _as_scored(score, self._diagnosis.score_answer(stand_in, reference), {})


class RecordCorrector(KindCorrector):
    """The corrector for a record, whose fields are corrected one by one."""

    def __init__(self, record: Record) -> None:
        super().__init__(record)
        self._record, self.fields = record, list(record.fields)

    def reference(self, cell: Any, result: Any, field: str | None) -> Any:
        if field not in self._record.scored:
            raise BadValueError(
                "the field has no `reference` in the task's file; add one, and repeat the run's command"
            )
        own = self._record.opened(result)[0].fields[field]
        if cell is not None and own.is_blank(cell):
            raise BadValueError(f'write "{NOT_STATED}", or (blank) if the field is not to be scored')
        return read_cell(own, NOT_STATED if cell is None else cell)

    def answer(self, cell: Any, result: Any, field: str | None) -> Any:
        own = self._record.opened(result)[0].fields[field or ""]
        # A reply may say so even of a field that always has a value.
        if cell is None or as_text(cell).strip().casefold() == NOT_STATED:
            return own.nothing
        return _diagnoses_in(own.kind, cell) if isinstance(own.kind, Diagnosis) else read_cell(own, cell)

    def score(self, answer: Any, result: Any, reference: Any) -> Score:
        return self._record.score_answer(answer, reference)

    def with_verdicts(self, score: Score, reference: Any, verdicts: Mapping[str | None, bool]) -> Score | None:
        answer = dict(score.answer or {})
        overlaps: dict[str, float] = {}
        for name, right in verdicts.items():
            if name is None or not (answer.get(name) and reference.get(name)):
                return None
            field = self._record.fields[name]
            if field.spec.answer not in ("diagnosis", "text"):
                return None
            if field.spec.answer == "text":  # A verdict does not change how many words it shares with the reference.
                overlaps |= {field.column(column): score.tally[field.column(column)] for column in field.kind.metrics}
            answer[name] = _stand_in(answer[name], reference[name], right=right)
        return _as_scored(score, self._record.score_answer(answer, reference), overlaps)


def corrector_for(scorer: object) -> Corrector | None:
    """The corrector for a task file's scorer."""
    if isinstance(scorer, Record):
        return RecordCorrector(scorer)
    if isinstance(scorer, Diagnosis):
        return DiagnosisCorrector(scorer)
    return KindCorrector(scorer) if isinstance(scorer, AnswerKind) else None
