"""Answers from a fixed list: one label, or any number of them."""

from collections.abc import Iterable, Set
from functools import cached_property
from typing import Any

from bedside.core.errors import some_of
from bedside.core.metrics import Metric, Tally
from bedside.files.literals import cell_items
from bedside.files.tables import as_id, as_text
from bedside.scoring import tallies
from bedside.scoring.answers.kind import AnswerKind, BadReferenceError, Output, list_schema
from bedside.scoring.patterns import deferred
from bedside.scoring.text import json_fields
from bedside.scoring.text.choices import one_choice, several_options, things_that_apply
from bedside.scoring.text.conclusion import conclusion_of
from bedside.scoring.text.lexicon import FINDINGS, VERDICTS
from bedside.scoring.text.names import LONGEST_NAME, Vocabulary, with_other_numbers
from bedside.scoring.text.prose import Prose
from bedside.scoring.text.reading import Reading, Unreadable

# A label's probability does not say whether the label is given.
_CHANCE = deferred(r"0\.0*+[1-9]\d*+")

_DIAGNOSTIC_METRICS = {
    "sensitivity": Metric.ratio("true_positive", ["true_positive", "false_negative"]),
    "specificity": Metric.ratio("true_negative", ["true_negative", "false_positive"]),
    "ppv": Metric.ratio("true_positive", "called_positive"),
    "npv": Metric.ratio("true_negative", "called_negative"),
}


class _FromList(AnswerKind):
    """What the two kinds with a fixed list share: the labels' names, and the metrics of a diagnostic test."""

    @cached_property
    def _vocabulary(self) -> Vocabulary:
        return Vocabulary(self.spec.names())

    def _known(self, item: Any) -> str | None:
        label = self._vocabulary.exactly(text := as_text(item))
        return label or (self._vocabulary.exactly(as_id(text)) if len(text) <= LONGEST_NAME else None)

    def _gold(self, item: Any) -> str:
        if label := self._known(item):
            return label
        raise BadReferenceError(
            f"the label {{value}} is not one of: {some_of(self.spec.labels, 25)}",
            as_text(item),
            remedy="add the label to `labels`",
        )

    def _diagnostic_tally(self, given: Set[str] | None, wanted: Set[str]) -> dict[str, float]:
        """A case's cell in the two-by-two table of the `positive` label.

        No answer is a miss for sensitivity and specificity. Predictive values count only the calls that were made.
        """
        if self.spec.positive is None:
            return {}
        present = self.spec.positive in wanted
        called = None if given is None else self.spec.positive in given
        return {
            "true_positive": int(present and called is True),
            "false_negative": int(present and called is not True),
            "true_negative": int(not present and called is False),
            "false_positive": int(not present and called is not False),
            "called_positive": int(called is True),
            "called_negative": int(called is False),
        }

    def _diagnostic_metrics(self) -> dict[str, Metric]:
        return _DIAGNOSTIC_METRICS if self.spec.positive else {}


class Label(_FromList):
    """Exactly one label of the list."""

    max_tokens = 256
    layout = "the label alone"

    def reference(self, cell: Any) -> str:
        if not as_text(cell).strip():
            raise BadReferenceError("the label is blank")
        return self._gold(cell)

    def labels_in(self, reference: str) -> Iterable[str]:
        return (reference,)

    def reading(self, output: Output, *, cut_off: bool = False) -> Reading[str]:
        if not isinstance(output, str):
            label = self._known(output[0]) if output else None
            return Reading(label, None if label else Unreadable.NO_ANSWER)
        if label := self._known(output):
            return Reading(label)
        value = json_fields.sole_value(json_fields.structured(output))
        if isinstance(value, list) and len(value) == 1 and self._known(value[0]):
            value = value[0]
        is_field = isinstance(value, str | bool | int | float)
        reply = as_text(value) if is_field else output
        if is_field and (label := self._known(reply)):
            return Reading(label)
        prose, find = Prose.of(reply, VERDICTS), self._vocabulary.places
        conclusion = conclusion_of(
            prose, find, cut_off=cut_off and not is_field, marked=is_field, asked_for=self.markers
        )
        if label := self._known(conclusion.prose.text):
            return Reading(label)
        return one_choice(conclusion, lettered=self._vocabulary.lettered)

    def tally(self, answer: str | None, reference: str) -> Tally:
        given = set() if answer is None else {answer}
        return {
            "accuracy": int(answer == reference),
            **self._diagnostic_tally(given or None, {reference}),
            **tallies.label_counts(given, {reference}, self.universe),
        }

    def _metrics(self) -> dict[str, Metric]:
        return {
            "accuracy": Metric.mean("accuracy"),
            **self._diagnostic_metrics(),
            **tallies.macro_metrics(self.universe),
        }

    def write(self, reference: str) -> str:
        return self.spec.shown(reference)

    def constraint(self) -> dict[str, Any]:
        return {"choices": [self.spec.shown(label) for label in self.spec.labels]}


class Labels(_FromList):
    """Any number of the labels, or none."""

    layout = 'the labels that apply, separated by semicolons, or "none"'

    @cached_property
    def _vocabulary(self) -> Vocabulary:
        return Vocabulary(with_other_numbers(self.spec.names()))

    def reference(self, cell: Any) -> list[str]:
        if label := self._known(cell):
            return [label]
        if as_text(cell).strip().casefold() == "none":
            return []
        return self._in_order({self._gold(item) for item in cell_items(cell)})

    def labels_in(self, reference: list[str]) -> Iterable[str]:
        return reference

    @cached_property
    def _places(self) -> dict[str, list[int]]:
        """Where the task's list has each label."""
        places: dict[str, list[int]] = {}
        for place, label in enumerate(self.spec.labels):
            places.setdefault(label, []).append(place)
        return places

    def _in_order(self, labels: Set[str]) -> list[str]:
        places = sorted(place for label in labels for place in self._places.get(label, ()))
        return [self.spec.labels[place] for place in places] + sorted(n for n in labels if n not in self._places)

    def _given(self, items: Iterable[Any]) -> list[str]:
        """The labels that a list names. An item that is no label stays in it, as a false positive."""
        names = (self._known(item) or as_text(item).strip() for item in items)
        return self._in_order({n for n in names if n in self._places or (n and n.casefold() != "none")})

    def reading(self, output: Output, *, cut_off: bool = False) -> Reading[list[str]]:
        if not isinstance(output, str):
            return Reading(self._given(output))
        value = json_fields.structured(output)
        if isinstance(value, dict) and any(
            self._known(key) and _CHANCE.fullmatch(as_text(value[key])) for key in value
        ):
            return Reading(why=Unreadable.SEVERAL)
        if isinstance(value, list | dict) and (given := self._from_json(value)) is not None:
            return Reading(given)
        if isinstance(value, str):
            return self._in_prose(value, marked=True)
        return self._in_prose(output, cut_off=cut_off)

    def _in_prose(self, reply: str, *, cut_off: bool = False, marked: bool = False) -> Reading[list[str]]:
        vocabulary = self._vocabulary
        prose = Prose.of(reply, VERDICTS if vocabulary.lettered else FINDINGS)
        conclusion = conclusion_of(
            prose, vocabulary.places_of_several, cut_off=cut_off, marked=marked, asked_for=self.markers
        )
        reading = several_options(conclusion) if vocabulary.lettered else things_that_apply(conclusion)
        return reading if reading.answer is None else Reading(self._in_order(set(reading.answer)))

    def _from_json(self, value: list[Any] | dict[str, Any]) -> list[str] | None:
        """The labels that JSON gives, or None where it holds sentences, which are then read as prose."""
        keyed_by_label = isinstance(value, dict) and any(map(self._known, value))
        items = value if keyed_by_label else json_fields.sole_value(value)
        if isinstance(items, list) and not any(isinstance(item, dict) for item in items):
            return self._given(items)
        if isinstance(items, str):
            return self._in_prose(items, marked=True).answer
        present = map(self._known, json_fields.given_items(value, lambda key: self._known(key) is not None))
        if named := set(filter(None, present)):
            return self._in_order(named)
        return [] if keyed_by_label or (isinstance(items, list) and self._names_any(items)) else None

    def _names_any(self, records: list[Any]) -> bool:
        return any(
            self._known(field) for item in records if isinstance(item, dict) for field in (*item, *item.values())
        )

    def tally(self, answer: list[str] | None, reference: list[str]) -> Tally:
        given, wanted = set(answer or ()), set(reference)
        return {
            "accuracy": int(answer is not None and given == wanted),
            "jaccard": len(given & wanted) / len(given | wanted) if given | wanted else int(answer is not None),
            **tallies.pooled_counts(given, wanted),
            **self._diagnostic_tally(None if answer is None else given, wanted),
            **tallies.label_counts(given, wanted, self.universe),
        }

    def _metrics(self) -> dict[str, Metric]:
        return {
            **tallies.micro_metrics(),
            "accuracy": Metric.mean("accuracy"),
            "jaccard": Metric.mean("jaccard"),
            **self._diagnostic_metrics(),
            **tallies.macro_metrics(self.universe),
        }

    def write(self, reference: list[str]) -> str:
        return "; ".join(map(self.spec.shown, reference)) or "none"

    def constraint(self) -> dict[str, Any]:
        names = [self.spec.shown(label) for label in self.spec.labels]
        return {"schema": list_schema({"type": "string", "enum": names}, len(names))}
