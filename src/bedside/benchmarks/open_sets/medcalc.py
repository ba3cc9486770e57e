"""MedCalc-Bench Verified: a score, a quantity, a date or a gestational age, worked out from a patient's note."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, Literal, Self

from bedside.benchmarks.open_sets.task import OpenSetTask
from bedside.catalog.single_turn.columns import Cells
from bedside.core.errors import BedsideError
from bedside.core.metrics import Metric, Tally
from bedside.core.task import Case
from bedside.files.tables import Row, as_id, as_text, column_key, read_rows
from bedside.scoring.answers.date import Date
from bedside.scoring.answers.kind import AnswerKind, AnswerSpec, BadReferenceError, Output, object_schema
from bedside.scoring.answers.number import Number
from bedside.scoring.text.dates import find_weeks_and_days
from bedside.scoring.text.prose import Place, Prose
from bedside.scoring.text.reading import Reading
from bedside.scoring.text.values import read_value

SCORER_KIND = "medcalc"

Rule = Literal["date", "weeks", "whole", "range"]

# By `Calculator ID`, as in the authors' code. The column `Output Type` is wrong for calculators 8, 16, 24 and 49.
_WHOLE_SCORES = (4, 15, 16, 17, 18, 20, 21, 25, 27, 28, 29, 32, 33, 36, 43, 45, 48, 51)
_RULES: dict[int, Rule] = {13: "date", 68: "date", 69: "weeks", **dict.fromkeys(_WHOLE_SCORES, "whole")}

_GOLD_COLUMNS = ("Ground Truth Answer", "Lower Limit", "Upper Limit")
# They give the answer away, or the values that a model is meant to find in the note.
_HIDDEN_COLUMNS = (*_GOLD_COLUMNS, "Ground Truth Explanation", "Relevant Entities")
_LAYOUTS: dict[Rule, str] = {
    "date": "the date alone, as MM/DD/YYYY",
    "weeks": "the weeks and days alone, as in (12 weeks, 4 days)",
    "whole": Number.layout,
    "range": Number.layout,
}
_PATTERNS = {"date": "^[0-9]{2}/[0-9]{2}/[0-9]{4}$", "weeks": "^[0-9]{1,2} weeks, [0-6] days$"}


def _rule_of(calculator_id: Any) -> Rule:
    return _RULES.get(int(as_id(calculator_id)), "range")


def _in_weeks(days: int) -> str:
    return f"{days // 7} weeks, {days % 7} days"


def _ages(prose: Prose) -> list[Place]:
    return [Place(*found) for found in find_weeks_and_days(prose.text)]


class Calculation(AnswerKind):
    """A reference is {"answer": ...}, and has `lowest` and `highest` too where a range of numbers is right."""

    def __init__(self, rule: Rule = "range") -> None:
        super().__init__(AnswerSpec(answer="number"), frozenset())
        self.rule = rule
        self.layout = _LAYOUTS[rule]
        self._number = Number(self.spec, frozenset())
        self._date = Date(AnswerSpec(answer="date", date_order="month-first"), frozenset())

    def for_case(self, question: Mapping[str, Any]) -> Self:
        return type(self)(question["rule"])

    def reference(self, cell: Any) -> dict[str, Any]:
        rule, answer, *limits = cell
        if rule == "date":
            return {"answer": self._date.reference(answer)}
        if rule == "weeks":
            if len(ages := find_weeks_and_days(as_text(answer))) != 1:
                raise BadReferenceError("{value} is not in weeks and days, such as (34 weeks, 3 days)", as_text(answer))
            return {"answer": _in_weeks(ages[0][0])}
        if rule == "whole":
            return {"answer": self._number.reference(answer)}
        lowest, highest = sorted(map(self._number.reference, limits))
        return {"answer": self._number.reference(answer), "lowest": lowest, "highest": highest}

    def reading(self, output: Output, *, cut_off: bool = False) -> Reading[Any]:
        if self.rule == "weeks":
            days = read_value(output if isinstance(output, str) else ", ".join(output), _ages, cut_off=cut_off)
            return Reading(None if days.answer is None else _in_weeks(days.answer), days.why)
        return (self._date if self.rule == "date" else self._number).reading(output, cut_off=cut_off)

    def tally(self, answer: Any, reference: Mapping[str, Any]) -> Tally:
        if answer is None:
            return {"accuracy": 0}
        if self.rule == "range":
            return {"accuracy": int(reference["lowest"] <= answer <= reference["highest"])}
        if self.rule == "whole":
            return {"accuracy": int(round(answer) == round(reference["answer"]))}
        return {"accuracy": int(answer == reference["answer"])}

    def _metrics(self) -> dict[str, Metric]:
        return {"accuracy": Metric.mean("accuracy")}

    def write(self, reference: Mapping[str, Any]) -> str:
        if self.rule == "date":
            year, month, day = reference["answer"].split("-")
            return f"{month}/{day}/{year}"
        return f"({reference['answer']})" if self.rule == "weeks" else as_text(reference["answer"])

    def describe(self, reference: Mapping[str, Any]) -> str:
        if "lowest" not in reference:
            return self.write(reference)
        return f"{self.write(reference)} (from {as_text(reference['lowest'])} to {as_text(reference['highest'])})"

    def constraint(self) -> dict[str, Any]:
        if self.rule in _PATTERNS:
            return {"schema": object_schema(answer={"type": "string", "pattern": _PATTERNS[self.rule]})}
        return self._number.constraint()


def restore_scorer(spec: Mapping[str, Any], rules: str) -> Calculation:
    return Calculation()


class MedCalc(OpenSetTask):
    def _cases_file(self) -> Path:
        if "split" not in self.options.model_fields_set and self._given_only_the_examples():
            self.options = self.options.model_copy(update={"split": "examples"})
        if self.options.split == "examples":
            self._remarks.append(
                "These are the worked examples of December 2025, and not the test set of version 1.0.8. "
                "No published score compares with them."
            )
        return super()._cases_file()

    def _given_only_the_examples(self) -> bool:
        if self.data is None:
            return False
        if self.data.is_file():
            return self.open_set.source.is_published(self.splits["examples"], self.data)
        held = {split for split, file in self.splits.items() if self.open_set.find(self.data, file)}
        return held == {"examples"}

    def _rows(self, path: Path, columns: Sequence[str]) -> Iterator[Row]:
        remedy = "Give --data a file in MedCalc-Bench's layout. No request was sent."
        for row in read_rows(path, [*columns, "Calculator ID", *_GOLD_COLUMNS]):
            calculator = as_id(row.require("Calculator ID", remedy))
            if not (calculator.isascii() and calculator.isdigit()):
                raise BedsideError(f'{row.place}: "Calculator ID" is not a whole number.\nCorrect the row.')
            gold = [_rule_of(calculator), *(row.require(column, remedy) for column in _GOLD_COLUMNS)]
            for column in _HIDDEN_COLUMNS:
                row.cells.pop(column_key(column), None)
            row.cells[column_key(self.definition.reference)] = gold
            # Each calculator numbers the notes that were written for it from 1, and they are not the same patients.
            if row.id("Note ID").isdecimal():
                row.cells[column_key("Note ID")] = f"{calculator}-{row.id('Note ID')}"
            yield row

    def _answer_kind(self, universe: Iterable[str] = ()) -> Calculation:
        return Calculation()

    def _question(self, case: Case[Cells]) -> Mapping[str, Any]:
        return {"rule": _rule_of(case.input[column_key("Calculator ID")])}

    def scorer_spec(self) -> Mapping[str, Any]:
        return {"kind": SCORER_KIND}
