"""One field of a record: how its values are marked and counted, and how a model is asked for one."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import replace
from enum import StrEnum
from functools import cached_property
from typing import Any

from bedside.core.metrics import CASES, LABEL_MARK, Metric, Tally
from bedside.core.task import ForReader
from bedside.scoring.answers.choice import Choice
from bedside.scoring.answers.record.values import ValueReader, is_nothing
from bedside.scoring.text.markup import name_key
from bedside.scoring.text.reading import Reading

_FORMS = {
    "label": "one of: {labels}",
    "labels": "a list of those that apply among: {labels}",
    "choice": "the letter of one of its options",
    "codes": "a list of codes",
    "entities": "a list of mentions, copied from the text",
    "number": "a number",
    "date": "a date, as YYYY-MM-DD",
    "diagnosis": "the name of a diagnosis",
    "text": "text",
}


class FieldMark(StrEnum):
    """How a field's answer stands to its reference."""

    RIGHT = "right"
    WRONG = "wrong"
    MISSED = "missed"
    INVENTED = "invented"
    UNREADABLE = "unreadable"
    UNDECIDED = "undecided"


def outcome_metrics(prefix: str, right: str, *, can_be_none: bool) -> dict[str, Metric]:
    """The share of right values and of each kind of mistake, out of the values where that mistake can be made.

    The columns of the tally begin with `prefix`, and `right` ends the one that counts the right values.
    """

    def mistakes(mark: FieldMark, among: str) -> Metric:
        return Metric.ratio(f"{prefix}_{mark}", f"{prefix}_{among}", better="lower")

    metrics = {
        "accuracy": Metric.ratio(f"{prefix}_{right}", f"{prefix}_labelled", better="higher"),
        FieldMark.WRONG: mistakes(FieldMark.WRONG, "stated"),
        FieldMark.MISSED: mistakes(FieldMark.MISSED, "stated"),
        FieldMark.INVENTED: mistakes(FieldMark.INVENTED, "unstated"),
        FieldMark.UNREADABLE: mistakes(FieldMark.UNREADABLE, "labelled"),
    }
    return {f"{prefix}_{name}": metric for name, metric in metrics.items() if can_be_none or name != FieldMark.INVENTED}


class Field(ValueReader):
    """A field's scores, and how it is asked for."""

    # Scores

    def column(self, name: str) -> str:
        """A column of the kind's tally as the record has it: `er_read` for `read`, and `tp:er=yes` for `tp:yes`."""
        column, mark, label = name.partition(LABEL_MARK)
        return f"{column}{mark}{self.qualified(label)}" if mark else f"{self.name}_{column}"

    def qualified(self, label: str) -> str:
        return f"{self.name}={label}"

    @property
    def _stand_in(self) -> Any:
        """What the kind can score in place of "not stated". None if it scores only values that are stated."""
        return "" if self.spec.answer == "label" else self.nothing

    def own_tally(self, reading: Reading[Any], reference: Any) -> Tally:
        """The tally of the field's kind."""
        reference = self._stand_in if reference is None else reference
        answer = self._stand_in if reading.answer is None and reading.why is None else reading.answer
        return {} if reference is None else self.kind.tally(answer, reference)

    def mark(self, reading: Reading[Any], reference: Any, own_tally: Tally) -> FieldMark:
        answer: Any = reading.answer
        if reading.why:
            return FieldMark.UNREADABLE
        if is_nothing(reference):
            return FieldMark.RIGHT if is_nothing(answer) else FieldMark.INVENTED
        if is_nothing(answer):
            return FieldMark.MISSED
        # The accuracy of codes is that of the first one, and text has none.
        if self.spec.answer == "codes":
            is_right = set(answer) == set(reference)
        elif self.spec.answer == "text":
            is_right = name_key(answer).rstrip(".") == name_key(reference).rstrip(".")
        else:
            is_right = bool(own_tally["accuracy"])
        return FieldMark.RIGHT if is_right else FieldMark.WRONG

    @cached_property
    def metrics(self) -> dict[str, Metric]:
        """The outcomes of its values, and then its kind's other metrics."""
        cases = f"{self.name}_{'stated' if self._stand_in is None else 'labelled'}"

        def renamed(weights: Mapping[str, float]) -> dict[str, float]:
            return {cases if name == CASES else self.column(name): weight for name, weight in weights.items()}

        def of_field(name: str, metric: Metric) -> Metric:
            metric = replace(metric, better=metric.direction(name))
            if metric.labels is not None:
                return replace(metric, labels=tuple(map(self.qualified, metric.labels)))
            return replace(metric, top=renamed(metric.top), bottom=renamed(metric.bottom))

        own = {
            f"{self.name}_{name}": of_field(name, each)
            for name, each in self.kind.metrics.items()
            if name != "accuracy"
        }
        return outcome_metrics(self.name, "accuracy", can_be_none=self.spec.can_be_none) | own

    # Prompts

    def form(self, labels: Sequence[str]) -> str:
        """What a value looks like, in words. `labels` are the labels as they are to be listed."""
        spec = self.spec
        shown = json.dumps(labels, ensure_ascii=False)
        form = _FORMS[spec.answer].format(labels=shown[1:-1])
        if spec.answer == "diagnosis" and self.kind.several:
            form = f"a list of up to {spec.top_k} diagnoses, the most likely first"
        if spec.answer == "entities" and spec.labels:
            form += f', each as {{"text": ..., "type": ...}} with a type among: {shown[1:-1]}'
        return f"{form}, in {spec.unit}" if spec.unit else form

    def for_reader(self) -> ForReader:
        """What a reader is told of the field."""
        spec, is_entities = self.spec, self.spec.answer == "entities"
        shown = [spec.shown(label) for label in spec.labels]
        allowed = self.kind.shown if isinstance(self.kind, Choice) else dict.fromkeys(shown, "")
        return ForReader(
            reply="",
            form=spec.description or self.name.replace("_", " "),
            allowed={} if is_entities else allowed,
            several=spec.is_list,
            types=shown if is_entities else (),
        )

    def written(self, value: Any) -> Any:
        """A value as JSON has it in the ideal reply."""
        if is_nothing(value) or self.spec.answer == "entities":
            return value
        if self.spec.answer == "diagnosis":
            return [value] if self.kind.several and isinstance(value, str) else value
        if self.spec.is_list:
            return [self.kind.write([item]) for item in value]
        if self.spec.answer == "number":
            return json.loads(self.kind.write(value))
        return self.kind.write(value)

    def schema(self) -> dict[str, Any]:
        """The JSON schema of a value. It owes nothing to the references, so that labelling changes no request."""
        kind = self.kind if isinstance(self.kind, Choice) else type(self.kind)(self.spec, frozenset())
        constraint = kind.constraint() or {}
        schema: dict[str, Any] = {"type": "string"}
        if "choices" in constraint:
            schema["enum"] = constraint["choices"]
        elif "schema" in constraint:
            (schema,) = constraint["schema"]["properties"].values()
        return {"anyOf": [schema, {"type": "null"}]} if self.spec.optional and not self.spec.is_list else schema
