"""The kind of answer that is a record."""

import json
from collections import Counter
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from copy import copy
from dataclasses import replace
from typing import Any, Self

from bedside.core.errors import did_you_mean
from bedside.core.metrics import Metric, Tally
from bedside.core.task import ForReader, Score
from bedside.core.undecided import UNDECIDED, Question, Undecided, same_metric_of
from bedside.files.literals import literal
from bedside.files.tables import as_text
from bedside.scoring.answers.kind import (
    ALL_FIELDS,
    READABLE,
    AnswerKind,
    AnswerSpec,
    BadReferenceError,
    Output,
    Result,
    object_schema,
)
from bedside.scoring.answers.record.conclusion import conclusion_of
from bedside.scoring.answers.record.field import Field, FieldMark, outcome_metrics
from bedside.scoring.answers.record.keys import FieldKeys
from bedside.scoring.text.lists import opens_by_declining
from bedside.scoring.text.reading import Reading, Unreadable

# By field. One that is not labelled, or could not be read, is absent. One that is not stated is None, or an empty list.
Values = Mapping[str, Any]
Readings = Mapping[str, Reading[Any]]

# In a score's details: why each unreadable field is so.
UNREADABLE_FIELDS = "unreadable_fields"

NOT_STATED = "not stated"
# In a stored result: the options of each field that is a multiple choice.
CHOICES = "choices"

_IN_FULL = "labelled_in_full"
_TOKENS, _TOKENS_A_VALUE, _TOKENS_A_LIST = 512, 32, 192
_MISTAKES = (FieldMark.WRONG, FieldMark.MISSED, FieldMark.INVENTED, FieldMark.UNREADABLE)
# The endings of the columns that count a field's values by their outcome.
COUNTS = ("labelled", "stated", "unstated", *_MISTAKES)
# A reader could only guess at these.
_NOT_FOR_READERS = (None, Unreadable.CUT_OFF, Unreadable.EMPTY, Unreadable.OTHER_UNIT)


def marks_in(tally: Tally, fields: Iterable[str]) -> dict[str, FieldMark]:
    """The mark of each labelled field, from a case's stored tally."""

    def mark(name: str) -> FieldMark:
        if tally.get(f"{UNDECIDED}{name}_accuracy"):
            return FieldMark.UNDECIDED
        return next((each for each in _MISTAKES if tally.get(f"{name}_{each}")), FieldMark.RIGHT)

    return {name: mark(name) for name in fields if f"{name}_labelled" in tally}


class Record(AnswerKind):
    """Several fields in one reply. Answers and references are `Values`."""

    layout = "the JSON object"
    reads_in_parts = True

    def __init__(
        self, spec: AnswerSpec, universe: frozenset[str], kind_of: Callable[[AnswerSpec, Iterable[str]], AnswerKind]
    ) -> None:
        super().__init__(spec, universe)
        labels: dict[str, list[str]] = {name: [] for name in spec.fields}
        for qualified in universe:
            name, _, label = qualified.partition("=")
            labels[name].append(label)
        self.fields = {name: Field(name, each, kind_of(each, labels[name])) for name, each in spec.fields.items()}
        self.scored = self._with_references()
        self.max_tokens = _TOKENS + sum(
            _TOKENS_A_LIST if each.is_list or each.answer == "text" else _TOKENS_A_VALUE
            for each in spec.fields.values()
        )
        undecidable = (f"{name}_accuracy" for name, field in self.scored.items() if same_metric_of(field.kind))
        self.same_metric = next(undecidable, None)
        self._keys = FieldKeys(spec.fields)
        self._schema = self._schema_of_fields()

    def _with_references(self) -> dict[str, Field]:
        return {name: field for name, field in self.fields.items() if field.spec.reference}

    def _schema_of_fields(self) -> dict[str, Any]:
        return object_schema(**{name: field.schema() for name, field in self.fields.items()})

    def for_case(self, question: Mapping[str, Any]) -> Self:
        if CHOICES not in question:
            return self
        record = copy(self)
        record.fields = dict(self.fields)
        for name, options in question[CHOICES].items():
            field = self.fields[name]
            record.fields[name] = Field(name, field.spec, field.kind.for_case(options))
        record.scored, record._schema = record._with_references(), record._schema_of_fields()
        return record

    def reference(self, cell: Any) -> Values:
        """The values in an object of cells by field, which may be written out as JSON."""
        cells = literal(cell) if isinstance(cell, str) else cell
        if not isinstance(cells, Mapping):
            raise BadReferenceError('{value} is not a record, such as {"grade": 2}', as_text(cell))
        if unknown := next((name for name in cells if name not in self.fields), None):
            raise BadReferenceError(
                f"{{value}} is not a field.{did_you_mean(unknown, self.fields)}".rstrip("."), unknown
            )
        return {
            name: field.nothing if cells[name] is None and field.spec.can_be_none else field.reference(cells[name])
            for name, field in self.fields.items()
            if name in cells
        }

    def labels_in(self, reference: Values) -> Iterable[str]:
        stated = ((self.fields[name], value) for name, value in reference.items() if value is not None)
        return [field.qualified(label) for field, value in stated for label in field.kind.labels_in(value)]

    # Reading

    def readings(self, output: Output, *, cut_off: bool = False, reference: Values | None = None) -> Readings:
        """The reading of every field. One that is unreadable has a `why`."""
        reply = output if isinstance(output, str) else "\n".join(output)
        conclusion = conclusion_of(reply, self._keys, cut_off=cut_off)
        if conclusion.cut_off:
            why = Unreadable.CUT_OFF
        elif conclusion.statements:
            why = Unreadable.LEAVES_OUT
        elif not reply.strip():
            why = Unreadable.EMPTY
        else:
            why = Unreadable.DECLINED if opens_by_declining(reply) else Unreadable.NO_FIELDS
        readings = {}
        for name, field in self.fields.items():
            if name in conclusion.statements:
                readings[name] = field.reading(conclusion.statements[name], (reference or {}).get(name))
            else:
                readings[name] = Reading(field.nothing) if conclusion.is_whole else Reading(why=why)
        return readings

    def _as_one(self, readings: Readings) -> Reading[Values]:
        if answer := {name: reading.answer for name, reading in readings.items() if reading.why is None}:
            return Reading(answer)
        return Reading(why=Counter(reading.why for reading in readings.values()).most_common(1)[0][0])

    def reading(self, output: Output, *, cut_off: bool = False) -> Reading[Values]:
        return self._as_one(self.readings(output, cut_off=cut_off))

    # Scoring

    def _readings_of(self, answer: Values | None) -> Readings:
        answer = answer or {}
        return {
            name: Reading(answer[name]) if name in answer else Reading(why=Unreadable.LEAVES_OUT)
            for name in self.fields
        }

    def _tally(self, readings: Readings, reference: Values, own_tallies: Mapping[str, Tally]) -> Tally:
        tally: dict[str, float] = {}
        totals = Counter({FieldMark.RIGHT.value: 0})
        for name, own in own_tallies.items():
            field, value = self.fields[name], reference[name]
            mark = field.mark(readings[name], value, own)
            counts = dict.fromkeys(("labelled", "unstated" if value == field.nothing else "stated", mark.value), 1)
            totals.update(counts)
            columns = {**own, **counts, "accuracy": int(mark is FieldMark.RIGHT)}
            tally |= {field.column(column): count for column, count in columns.items() if column != FieldMark.RIGHT}
        # A record with a field that is not labelled yet cannot be known to be right.
        whole = {"accuracy": int(totals[FieldMark.RIGHT] == len(self.scored)), _IN_FULL: 1}
        pooled = {f"{ALL_FIELDS}_{column}": count for column, count in totals.items()}
        return (whole if len(own_tallies) == len(self.scored) else {}) | pooled | tally

    def _score(self, readings: Readings, reference: Values) -> Score:
        own_tallies, open_fields = {}, {}
        for name in (name for name in self.scored if name in reference):
            field, reading = self.fields[name], readings[name]
            own_tallies[name] = field.own_tally(reading, reference[name])
            if (
                reading.answer
                and reference[name]
                and (undecided := field.kind.undecided(reading.answer, reference[name]))
            ):
                open_fields[name] = undecided

        def tally_if(same: Collection[Question]) -> Tally:
            settled = {name: undecided.tally_if(same) for name, undecided in open_fields.items()}
            return self._tally(readings, reference, own_tallies | settled)

        questions = tuple(dict.fromkeys(question for each in open_fields.values() for question in each.questions))
        whole = self._as_one(readings)
        return Score(
            answer=whole.answer,
            tally=tally_if(()),
            details=self._details(readings) if whole.answer else None,
            why_unreadable=whole.why,
            undecided=Undecided(questions, tally_if) if questions else None,
        )

    def _details(self, readings: Readings) -> dict[str, Any] | None:
        unreadable = {name: str(reading.why) for name, reading in readings.items() if reading.why}
        return {UNREADABLE_FIELDS: unreadable} if unreadable else None

    def score_answer(self, answer: Values | None, reference: Values) -> Score:
        """The score of values that are read already."""
        return self._score(self._readings_of(answer), reference)

    def tally(self, answer: Values | None, reference: Values) -> Tally:
        return self.score_answer(answer, reference).tally

    def undecided(self, answer: Values | None, reference: Values) -> Undecided | None:
        return self.score_answer(answer, reference).undecided

    def _readings_in(self, result: Result, reference: Values | None, *, cut_off: bool) -> Readings:
        """A stored result's readings by the rules, and by the reader if the result has its values."""
        record, output = self.opened(result)
        read = result.get("read", {}) if isinstance(result, Mapping) else {}
        by_reader = {name: record.fields[name].as_read(value, str(output)) for name, value in read.items()}
        return {**record.readings(output, cut_off=cut_off, reference=reference), **by_reader}

    def score_reply(self, result: Result, reference: Values, /, *, cut_off: bool) -> Score:
        return self._score(self._readings_in(result, reference, cut_off=cut_off), reference)

    def score_unlabelled(self, result: Result, /, *, cut_off: bool) -> Score:
        """A record counts as readable only if all its fields are."""
        score = self.score_reply(result, {}, cut_off=cut_off)
        return replace(score, tally={READABLE: int(len(score.answer or ()) == len(self.fields))})

    def for_reader(self, result: Result, /) -> ForReader | None:
        """The fields that the rules could not read."""
        record, reply = self.opened(result)
        if not isinstance(reply, str):
            return None
        unread = [name for name, reading in record.readings(reply).items() if reading.why not in _NOT_FOR_READERS]
        fields = {name: record.fields[name].for_reader() for name in unread}
        return ForReader(reply=reply, form=self.layout, fields=fields) if fields else None

    def with_reading(self, result: Result, answer: str, /) -> Result:
        stored = result if isinstance(result, Mapping) else {"output": result}
        return {**stored, "read": json.loads(answer)}

    def _metrics(self) -> dict[str, Metric]:
        can_be_none = any(field.spec.can_be_none for field in self.scored.values())
        metrics = {
            "accuracy": Metric.ratio("accuracy", _IN_FULL),
            **outcome_metrics(ALL_FIELDS, FieldMark.RIGHT, can_be_none=can_be_none),
        }
        return metrics | {name: metric for field in self.scored.values() for name, metric in field.metrics.items()}

    # Writing

    def write(self, reference: Values) -> str:
        written = {name: field.written(reference[name]) for name, field in self.fields.items() if name in reference}
        return json.dumps(written, ensure_ascii=False)

    def constraint(self) -> dict[str, Any]:
        return {"schema": self._schema}

    def majority(self, references: Sequence[Values]) -> Output:
        """Each field's commonest value, which may be that it is not stated."""
        answers = {}
        for name, field in self.scored.items():
            values = [reference[name] for reference in references if name in reference]
            if stated := [value for value in values if value != field.nothing]:
                commonest = Counter(map(json.dumps, stated)).most_common(1)[0][1]
                answers[name] = field.kind.majority(stated) if commonest >= len(values) - len(stated) else None
        return json.dumps(dict.fromkeys(self.fields) | answers, ensure_ascii=False)
