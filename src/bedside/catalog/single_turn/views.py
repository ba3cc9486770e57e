"""The views of a single-turn task: one for each kind of answer."""

from collections.abc import Iterator
from dataclasses import replace
from functools import cached_property
from typing import Any

from bedside.catalog.single_turn.task import restore_answer_kind
from bedside.core.benchmark import StoredTask
from bedside.core.blocks import (
    UNDECIDED_MARK,
    Block,
    Mark,
    SideBySide,
    Table,
    as_line,
    item_table,
    matched,
    right_or_wrong,
)
from bedside.core.case_view import NO_ANSWER, PROMPT, CaseView, Material, ScoredCase, StoredCase
from bedside.core.errors import pluralize
from bedside.core.undecided import UNDECIDED
from bedside.scoring.answers.choice import Choice
from bedside.scoring.answers.diagnosis import Diagnosis, ranked
from bedside.scoring.answers.kind import AnswerKind, AnswerSpec
from bedside.scoring.answers.record.field import FieldMark
from bedside.scoring.answers.record.record import NOT_STATED, UNREADABLE_FIELDS, Values, marks_in
from bedside.scoring.answers.text import Text
from bedside.scoring.text.conclusion import after_marker

ROUGE_NOTE = "ROUGE counts shared words, and not meaning."

# The first release did not keep the prompt apart from the request to reason, which began with these words.
_RELEASED_REQUEST_TO_REASON = "\n\nWork through this step by step. Then finish with "


class AnswerView(CaseView):
    """The view of a task whose scorer is a kind of answer."""

    @cached_property
    def kind(self) -> AnswerKind:
        return restore_answer_kind(self.task.scorer)

    @property
    def review_rubric(self) -> str:
        return "answer"

    def material(self, case: StoredCase) -> Material:
        """The prompt, the answer and the reference, without any reasoning that was asked for."""
        prompt = case.input
        kind, output = self.kind.opened(case.result or "")
        if self.task.options.get("mode") == "cot":
            if PROMPT not in case.texts:
                prompt = prompt.partition(_RELEASED_REQUEST_TO_REASON)[0]
            if isinstance(output, str) and not isinstance(kind, Text):
                output = after_marker(output) or output
        return Material(
            case=prompt,
            answer=output if isinstance(output, str) else "\n".join(output),
            reference="" if case.reference is None else kind.describe(case.reference),
        )


class LabelView(AnswerView):
    def has_matrix(self, case: ScoredCase) -> bool:
        return True


class ChoiceView(LabelView):
    def _choice(self, case: ScoredCase) -> Choice:
        return Choice(AnswerSpec(answer="choice"), frozenset(), case.result)

    def blocks(self, case: ScoredCase) -> Iterator[Block]:
        choice = self._choice(case)
        chosen, right = choice.letters(case.answer), choice.letters(case.reference)
        right_texts = choice.texts(case.reference)
        moved = "order" in case.result
        rows = []
        for letter, text in choice.options.items():
            mark: str | Mark = Mark("plain", "The reference") if letter in right else ""
            if letter in chosen:
                mark = right_or_wrong(text in right_texts, ("Chosen, and right", "Chosen, and wrong"))
            letters = [letter, choice.shown_as[letter]] if moved else [letter]
            rows.append([*letters, text, mark])
        if moved:
            note = "The options were moved. The reply uses the letters as shown, and the score those of the data."
            yield Table("Answer", ["In the data", "Shown as", "Option", "Mark"], rows, note)
        else:
            yield Table("Answer", ["Letter", "Option", "Mark"], rows)

    def material_for_raters(self, case: ScoredCase) -> Material:
        """With options in place of letters: all answers stand under one run's prompt, whose letters may differ."""
        material = self.material(case)
        if not isinstance(case.result, dict):
            return material
        choice = self._choice(case)
        answer = "\n".join(choice.texts(case.answer)) or material.answer
        return replace(material, answer=answer, reference="\n".join(choice.texts(case.reference)))


class LabelsView(AnswerView):
    def blocks(self, case: ScoredCase) -> Iterator[Block]:
        yield item_table("Answer", ["Label", "Mark"], list(matched(case.answer or (), case.reference)))


class CodesView(AnswerView):
    def blocks(self, case: ScoredCase) -> Iterator[Block]:
        note = "The answer's codes come first, in its order; accuracy asks whether the first is right."
        yield item_table("Answer", ["Code", "Mark"], list(matched(case.answer or (), case.reference)), note)


def _mentions(entities: Any) -> list[tuple[str, ...]]:
    """Each entity's text, and its type if the task has types."""
    return [(each["text"], each["type"] or "") if isinstance(each, dict) else (each,) for each in entities or ()]


class EntitiesView(AnswerView):
    def answer_text(self, case: ScoredCase) -> str:
        return "" if case.answer is None else as_line([mention[0] for mention in _mentions(case.answer)])

    def reference_text(self, case: ScoredCase) -> str:
        return as_line([mention[0] for mention in _mentions(case.reference)])

    def blocks(self, case: ScoredCase) -> Iterator[Block]:
        rows = [(*mention, mark) for mention, mark in matched(_mentions(case.answer), _mentions(case.reference))]
        if self.task.scorer["spec"]["labels"]:
            yield item_table("Answer", ["Mention", "Type", "Mark"], rows, "A mention counts only with the right type.")
        else:
            yield item_table("Answer", ["Mention", "Mark"], rows)


class NumberView(AnswerView):
    def blocks(self, case: ScoredCase) -> Iterator[Block]:
        error = case.tally.get("absolute_error")
        tolerance = self.kind.spec.allowed_error(case.reference)
        note = "" if error is None else f"It is off by {as_line(error)}, and may be off by {as_line(tolerance)}."
        if self.kind.spec.unit:
            note += f" All are in {self.kind.spec.unit}."
        yield SideBySide.values("Answer", case.answer, case.reference, note.strip())


class DateView(AnswerView):
    def blocks(self, case: ScoredCase) -> Iterator[Block]:
        days, tolerance = case.tally.get("absolute_error"), self.task.scorer["spec"]["tolerance"]
        note = f"It is off by {pluralize(int(days), 'day')}, and may be off by {as_line(tolerance)}." if days else ""
        yield SideBySide.values("Answer", case.answer, case.reference, note)


class DiagnosisView(AnswerView):
    """Each diagnosis of the answer, with what the rule says of it."""

    @property
    def review_rubric(self) -> str:
        return "diagnosis"

    def blocks(self, case: ScoredCase) -> Iterator[Block]:
        assert isinstance(self.kind, Diagnosis)
        diagnoses, matches = ranked(case.answer), self.kind.matches(case.answer, case.reference)
        mark = UNDECIDED_MARK if case.tally.get(f"{UNDECIDED}accuracy") else right_or_wrong(case.tally["accuracy"])
        note = f"By the rule: {matches[0].details()['rule_reason']}" if matches else ""
        yield SideBySide.values("Diagnosis", next(iter(diagnoses), None), case.reference, note, mark)
        if len(diagnoses) > 1:
            rows = [
                (
                    str(rank),
                    diagnosis,
                    UNDECIDED_MARK if found.is_undecided else right_or_wrong(found.is_same, ("Same", "Different")),
                    f"It {found.reason}.",
                )
                for rank, (diagnosis, found) in enumerate(zip(diagnoses, matches, strict=True), 1)
            ]
            yield Table("Differential, by the rule", ["Rank", "Diagnosis", "Verdict", "Why"], rows)

    def material(self, case: StoredCase) -> Material:
        material = super().material(case)
        first = next(iter(ranked(self.kind.read(material.answer))), material.answer)
        return replace(material, diagnoses=(first, material.reference))


class TextView(AnswerView):
    @property
    def review_rubric(self) -> str:
        return "clinical"

    def blocks(self, case: ScoredCase) -> Iterator[Block]:
        yield SideBySide.overlap("Answer", case.answer, case.reference, ROUGE_NOTE)


_FIELD_MARKS = {
    FieldMark.RIGHT: Mark("good", "Right"),
    FieldMark.WRONG: Mark("bad", "Wrong"),
    FieldMark.MISSED: Mark("absent", "Missed"),
    FieldMark.INVENTED: Mark("bad", "Invented"),
    FieldMark.UNREADABLE: Mark("absent", "Unreadable"),
    FieldMark.UNDECIDED: UNDECIDED_MARK,
}


class RecordView(AnswerView):
    """A record, field by field."""

    def _value(self, name: str, values: Values | None, otherwise: str) -> str:
        spec = self.kind.spec.fields[name]
        if not values or name not in values:
            return otherwise
        if (value := values[name]) is None:
            return NOT_STATED
        if spec.answer == "entities":
            value = [f"{text} ({kind[0]})" if kind else text for text, *kind in _mentions(value)]
        return f"{as_line(value)} {spec.unit or ''}".strip()

    def _line(self, values: Values | None, case: ScoredCase) -> str:
        """A list has room for a few fields only, so those with a mistake come first."""
        if not values:
            return ""
        marks = marks_in(case.tally, self.kind.spec.fields)
        names = sorted(self.kind.spec.fields, key=lambda name: marks.get(name) in (None, FieldMark.RIGHT))
        return " | ".join(
            f"{name}: {self._value(name, values, '?')}" for name in names if name in values or name in marks
        )

    def answer_text(self, case: ScoredCase) -> str:
        return self._line(case.answer, case)

    def reference_text(self, case: ScoredCase) -> str:
        return self._line(case.reference, case)

    def _as_read(self, name: str, case: ScoredCase) -> str:
        why = case.details.get(UNREADABLE_FIELDS, {}).get(name)
        return self._value(name, case.answer, f"(the reply {why})" if why else NO_ANSWER)

    def blocks(self, case: ScoredCase) -> Iterator[Block]:
        marks = marks_in(case.tally, self.kind.spec.fields)
        rows = [
            (
                name,
                self._as_read(name, case),
                self._value(name, case.reference, "(not labelled)"),
                _FIELD_MARKS[marks[name]] if name in marks else Mark("plain", "Not scored"),
            )
            for name in self.kind.spec.fields
        ]
        right = sum(mark is FieldMark.RIGHT for mark in marks.values())
        note = f"Right: {right} of {pluralize(len(marks), 'labelled field')}."
        yield Table("Record", ["Field", "As read", "Reference", "Mark"], rows, note)

    def unlabelled_blocks(self, case: ScoredCase) -> Iterator[Block]:
        yield Table(
            "Record", ["Field", "As read"], [(name, self._as_read(name, case)) for name in self.kind.spec.fields]
        )


class UnreferencedView(AnswerView):
    """The view of a task that has no reference at all."""

    has_right_answers = False

    @property
    def review_rubric(self) -> str:
        return "clinical"

    def blocks(self, case: ScoredCase) -> Iterator[Block]:
        yield from self.unlabelled_blocks(case)


class UnreferencedRecordView(UnreferencedView, RecordView):
    pass


_VIEWS: dict[str, type[AnswerView]] = {
    "label": LabelView,
    "labels": LabelsView,
    "choice": ChoiceView,
    "codes": CodesView,
    "entities": EntitiesView,
    "number": NumberView,
    "date": DateView,
    "diagnosis": DiagnosisView,
    "text": TextView,
    "record": RecordView,
}


def answer_view(task: StoredTask) -> AnswerView:
    """The view for the task's kind of answer. A kind without one of its own shows the answer beside the reference."""
    if task.scorer.get("needs_no_reference"):
        return (UnreferencedRecordView if task.scorer["spec"]["answer"] == "record" else UnreferencedView)(task)
    return _VIEWS.get(task.scorer["spec"]["answer"], AnswerView)(task)
