"""A single number, such as a score or a dose."""

import math
import statistics
from collections.abc import Sequence
from decimal import Decimal
from functools import partial
from typing import Any

import regex

from bedside.core.metrics import Metric, Tally
from bedside.files.tables import as_text
from bedside.scoring.answers.kind import AnswerKind, AnswerSpec, BadReferenceError, Output, Result, object_schema
from bedside.scoring.answers.quantities import IN_ANOTHER_UNIT, quantity_places, unit_in_json
from bedside.scoring.answers.units import Unit, known_unit, unit_of
from bedside.scoring.patterns import deferred
from bedside.scoring.text import numerals
from bedside.scoring.text.conclusion import Finder
from bedside.scoring.text.lexicon import VALUES
from bedside.scoring.text.prose import Prose
from bedside.scoring.text.reading import Reading, Unreadable
from bedside.scoring.text.values import read_value

_ROUNDING = 1e-9
_BARE_NUMBER = deferred(r"-?[0-9]{1,15}(?:\.[0-9]{1,2})?")
_QUANTITY = deferred(rf"(?P<number>(?>{numerals.DIGITS})) ?(?P<unit>[^\d.,\s].{{0,40}}|(?<= )10\^.{{1,20}})", regex.I)


class Number(AnswerKind):
    """A number, which is right if it lies within the task's tolerance of the reference.

    Where the task has a `unit`, answers and references are kept in it.
    """

    layout = "the number alone"

    def __init__(self, spec: AnswerSpec, universe: frozenset[str]) -> None:
        super().__init__(spec, universe)
        self._unit = unit_of(spec.unit) if spec.unit else None
        if spec.unit:
            self.layout = f"the number with its unit, preferably in {spec.unit}"

    def reference(self, cell: Any) -> float:
        if isinstance(cell, int | float | Decimal) and not isinstance(cell, bool) and -1e300 < cell < 1e300:
            return float(cell)
        text = numerals.plain_numbers(as_text(cell))
        quantity = _QUANTITY.fullmatch(text)
        if not quantity or not (unit := unit_of(quantity["unit"])):
            return self._plain_number(text)
        if self._unit is None:
            # A reply of "35%" is read as 35 too.
            if quantity["unit"] != "%" and known_unit(quantity["unit"]):
                raise BadReferenceError("{value} is not a plain number", text, remedy="give the number a `unit`")
            return self._plain_number(quantity["number"] if quantity["unit"] == "%" else text)
        if (value := unit.converted(self._plain_number(quantity["number"]), self._unit)) is None:
            raise BadReferenceError(f"{{value}} cannot be converted to {self.spec.unit}", text)
        return value

    def _plain_number(self, text: str) -> float:
        if not text:
            raise BadReferenceError("the number is blank")
        if regex.fullmatch(r"[-+]?[1-9]\d{0,2},\d{3}", text):
            raise BadReferenceError(
                "{value} may have a decimal comma or a thousands mark; write it without a comma", text
            )
        if not regex.fullmatch(numerals.DIGITS, text, regex.I):
            raise BadReferenceError("{value} is not a plain number, such as 12.5", text)
        return numerals.value_of(text)

    def reading(self, output: Output, *, cut_off: bool = False, unit: Unit | None = None) -> Reading[float]:
        """`unit` is that of a number which has none of its own, where it is known from elsewhere."""
        reply = output if isinstance(output, str) else next(iter(output), "")
        if _BARE_NUMBER.fullmatch(reply) and not (unit or cut_off):
            return Reading(float(reply))  # Most values of a record are such, and this is far quicker.
        find: Finder = numerals.number_places
        if self._unit:
            find = partial(quantity_places, wanted=self._unit, given=unit_in_json(reply) or unit)
        reading = read_value(reply, find, to_plain=numerals.plain_numbers, cut_off=cut_off, asked_for=self.markers)
        return Reading(why=Unreadable.OTHER_UNIT) if reading.answer == IN_ANOTHER_UNIT else reading

    def reading_as_in(self, copied: str, reply: str) -> Reading[float]:
        """A number that a reader copied out of the reply, in the unit that it has there."""
        number = numerals.plain_numbers(copied)
        if not (self._unit and regex.fullmatch(numerals.DIGITS, number)):
            return self.reading(copied)
        prose = Prose.of(reply, VALUES, numerals.plain_numbers)
        places = quantity_places(prose, self._unit, unit_in_json(reply))
        match list({place.value for place in places if prose.text[place.start : place.end] == number}):
            case [float(value)]:
                return Reading(value)
        return Reading(why=Unreadable.AMBIGUOUS)

    def with_reading(self, result: Result, answer: str, /) -> Result:
        if self._unit:
            value = self.reading_as_in(answer, str(self.opened(result)[1])).answer
            answer = "" if value is None else self.write(value)
        return super().with_reading(result, answer)

    def tally(self, answer: float | None, reference: float) -> Tally:
        if answer is None:
            return {"accuracy": 0, "read": 0}
        error = abs(answer - reference)
        allowed = self.spec.allowed_error(reference)
        close = error <= allowed or math.isclose(error, allowed, rel_tol=_ROUNDING)
        return {
            "accuracy": int(close or math.isclose(answer, reference, rel_tol=1e-12)),
            "read": 1,
            "absolute_error": error,
        }

    def _metrics(self) -> dict[str, Metric]:
        return {"accuracy": Metric.mean("accuracy"), "mae": Metric.ratio("absolute_error", "read", scale=1)}

    def write(self, reference: float) -> str:
        return as_text(reference)

    def describe(self, reference: float) -> str:
        return f"{self.write(reference)} {self.spec.unit or ''}".strip()

    def constraint(self) -> dict[str, Any]:
        return {"schema": object_schema(answer={"type": "number"})}

    def majority(self, references: Sequence[float]) -> Output:
        """The commonest value, or the middle one of several."""
        return self.write(statistics.median_low(statistics.multimode(references)))
