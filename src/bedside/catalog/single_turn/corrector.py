"""A person's corrections to a run of a task file, whose cells are read as those of its data are."""

from collections.abc import Iterable, Mapping
from typing import Any

from bedside.core.corrector import BadValueError, Corrector
from bedside.core.task import Score
from bedside.scoring.answers.choice import Choice, named_by_letter, named_by_text
from bedside.scoring.answers.kind import AnswerKind, BadReferenceError


def read_cell(kind: AnswerKind, cell: Any) -> Any:
    """What a cell means as a reference of this kind. Raises BadValueError."""
    try:
        return kind.reference(cell)
    except BadReferenceError as error:
        # A long value is more likely a note in the wrong column than a label.
        is_short = len(error.value) <= 24 and len(error.value.split()) <= 2
        raise BadValueError(error.problem.replace("{value}", f'"{error.value}"' if is_short else "given", 1)) from None


class KindCorrector(Corrector):
    """The corrector for a kind of answer whose answers have the form of its references."""

    def __init__(self, kind: AnswerKind) -> None:
        self._kind = kind

    def _kind_of(self, result: Any) -> AnswerKind:
        return self._kind.opened(result)[0]

    def _value(self, cell: Any, result: Any) -> Any:
        kind = self._kind_of(result)
        if isinstance(kind, Choice):
            by_letter, by_text = named_by_letter(cell, kind.options), named_by_text(cell, kind.options)
            if by_letter and by_text and by_letter != by_text:
                raise BadValueError("it is one option's letter and another's text; write both, as in \"B. Its text\"")
        return read_cell(kind, cell)

    def reference(self, cell: Any, result: Any, field: str | None) -> Any:
        if self._kind.needs_no_reference:
            raise BadValueError("the task has no `reference`; add one to its file, and repeat the run's command")
        return self._value(cell, result)

    def answer(self, cell: Any, result: Any, field: str | None) -> Any:
        answer = self._value(cell, result)
        return answer[: self._kind.spec.top_k] if isinstance(answer, list) else answer

    def score(self, answer: Any, result: Any, reference: Any) -> Score:
        return Score(answer=answer, tally=self._kind_of(result).tally(answer, reference))

    def settings(self, settings: Mapping[str, Any], references: Iterable[Any], *, are_all: bool) -> Mapping[str, Any]:
        labels = {label for reference in references for label in self._kind.labels_in(reference)}
        return {**settings, "universe": sorted(labels if are_all else labels | self._kind.universe)}


def corrector_for(scorer: object) -> Corrector | None:
    """The corrector for a task file's scorer."""
    return KindCorrector(scorer) if isinstance(scorer, AnswerKind) else None
