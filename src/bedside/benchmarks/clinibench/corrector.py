"""A person's corrections to the codes of a CliniBench run."""

from dataclasses import replace
from typing import Any

from bedside.benchmarks.clinibench.scorer import CodingScorer
from bedside.catalog.single_turn.corrector import read_cell
from bedside.core.corrector import BadValueError, Corrector
from bedside.core.errors import some_of
from bedside.core.task import Score
from bedside.scoring.answers.codes import Codes
from bedside.scoring.answers.kind import AnswerSpec


class CodingCorrector(Corrector):
    """A cell lists codes, of which the categories count. A reference's first is the main diagnosis."""

    def __init__(self, scorer: CodingScorer) -> None:
        self._scorer = scorer
        self._codes = Codes(AnswerSpec(answer="codes"), frozenset())

    def reference(self, cell: Any, result: Any, field: str | None) -> list[str]:
        codes = self._scorer.categories(read_cell(self._codes, cell))
        if not codes:
            raise BadValueError("a note needs at least one code")
        if unknown := [code for code in codes if code not in self._scorer.labels]:
            raise BadValueError(f"{some_of(unknown)} is not among the codes that this task scores")
        return codes

    def answer(self, cell: Any, result: Any, field: str | None) -> Any:
        return self._scorer.ranked(read_cell(self._codes, cell))

    def score(self, answer: Any, result: Any, reference: Any) -> Score:
        return replace(self._scorer.score({**result, "codes": answer or []}, reference), answer=answer)
