"""A person's corrections to MedCalc-Bench and MEDEC, whose references are made of several columns."""

from typing import Any

from bedside.benchmarks.open_sets.medcalc import Calculation
from bedside.benchmarks.open_sets.medec import ErrorCorrection
from bedside.catalog.single_turn.corrector import KindCorrector, read_cell
from bedside.core.corrector import BadValueError, Corrector
from bedside.files.literals import literal
from bedside.files.tables import as_text

# The data's limits lie this share below and above its answer.
_MARGIN = 0.05


def _as_exported(cell: Any) -> dict[str, Any] | None:
    """The object in a cell, if it holds one, as an export's cells do."""
    value = literal(cell) if isinstance(cell, str) else cell
    return value if isinstance(value, dict) else None


class CalculationCorrector(KindCorrector):
    """A reference is a value, or an object with `answer`, `lowest` and `highest`."""

    def reference(self, cell: Any, result: Any, field: str | None) -> Any:
        given = _as_exported(cell) or {"answer": cell}
        answer, kind = self.answer(given.get("answer"), result, field), self._kind_of(result)
        assert isinstance(kind, Calculation)
        if kind.rule != "range":
            return {"answer": answer}
        lowest, highest = sorted((answer * (1 - _MARGIN), answer * (1 + _MARGIN)))
        reference = read_cell(kind, [kind.rule, answer, given.get("lowest", lowest), given.get("highest", highest)])
        if not reference["lowest"] <= answer <= reference["highest"]:
            raise BadValueError("the answer is not between `lowest` and `highest`; give the answer alone")
        return reference

    def answer(self, cell: Any, result: Any, field: str | None) -> Any:
        return read_cell(self._kind, [result["rule"], cell, cell, cell])["answer"]

    def right_answer(self, reference: Any) -> Any:
        return reference["answer"]


class MedecCorrector(KindCorrector):
    """A reference or an answer is `no`, a sentence's number and its correction, or an object as in an export."""

    def reference(self, cell: Any, result: Any, field: str | None) -> Any:
        found = self.answer(cell, result, field)
        return read_cell(self._kind, [int(found["error"]), found["sentence"], found["correction"]])

    def answer(self, cell: Any, result: Any, field: str | None) -> Any:
        if (found := self._kind.read(as_text(cell))) is None:
            raise BadValueError('write "no", or the sentence\'s number and its correction, as in "4 Give aspirin."')
        return found


def corrector_for(scorer: object) -> Corrector | None:
    if isinstance(scorer, Calculation):
        return CalculationCorrector(scorer)
    return MedecCorrector(scorer) if isinstance(scorer, ErrorCorrection) else None
