"""Answers from a fixed list: one label, or any number of them."""

from collections.abc import Iterable, Sequence, Set
from functools import cached_property
from typing import Any

import regex

from bedside.core.errors import some_of
from bedside.core.metrics import Metric, Tally
from bedside.files.tables import as_id, as_text
from bedside.scoring import tallies
from bedside.scoring.answers import prose
from bedside.scoring.answers.kind import AnswerKind, BadReferenceError, Output, list_schema
from bedside.scoring.answers.stance import Mention
from bedside.scoring.answers.vocabulary import Vocabulary

_LETTER = regex.compile(r"[\p{L}\p{N}]")
_VERDICT_OPENING = regex.compile(
    r"\b(?:(?:this|it|that|case|patient|note)(?: one)?(?: is|'s)|(?:classif|categori[sz]|label|triag|rat|mark)\w{0,4}"
    r"(?: \w+){0,3} as|i(?: would|'d)? (?:say|choose|pick))(?: \w+ly)?(?: an?)?[ \"']{1,2}$",
    regex.I,
)
_CONCLUDING = regex.compile(r"\b(?:therefore|thus|hence|overall|so|in (?:conclusion|summary)|on balance)\b", regex.I)
_LIST_NUMBER = regex.compile(r"^[ \t]{0,8}\d{1,2}[.)] (?=\p{L})", regex.M)

_DIAGNOSTIC_METRICS = {
    "sensitivity": Metric.ratio("true_positive", ["true_positive", "false_negative"]),
    "specificity": Metric.ratio("true_negative", ["true_negative", "false_positive"]),
    "ppv": Metric.ratio("true_positive", "called_positive"),
    "npv": Metric.ratio("true_negative", "called_negative"),
}


class _FromList(AnswerKind):
    @cached_property
    def _vocabulary(self) -> Vocabulary:
        return Vocabulary(self.spec.names())

    def _known(self, item: Any) -> str | None:
        return self._vocabulary.exactly(as_text(item)) or self._vocabulary.exactly(as_id(item))

    def _gold(self, item: Any) -> str:
        if label := self._known(item):
            return label
        raise BadReferenceError(
            f"the label {{value}} is not one of: {some_of(self.spec.labels, 25)}",
            as_text(item),
            remedy="add the label to `labels`",
        )

    def _diagnostic_tally(self, given: Set[str] | None, wanted: Set[str]) -> dict[str, float]:
        """No answer is a miss for sensitivity and specificity; predictive values count the calls made."""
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
    max_tokens = 256
    layout = "the label alone"

    def reference(self, cell: Any) -> str:
        if not as_text(cell).strip():
            raise BadReferenceError("the label is blank")
        return self._gold(cell)

    def labels_in(self, reference: str) -> Iterable[str]:
        return (reference,)

    def read(self, output: Output) -> str | None:
        if not isinstance(output, str):
            return self._known(output[0]) if output else None
        if label := self._known(output):
            return label
        value = prose.sole_value(prose.structured(output))
        if isinstance(value, list) and len(value) == 1:
            value = value[0]
        reply = as_text(value) if isinstance(value, str | bool | int | float) else output
        bold = {self._known(span) for span in prose.BOLD.findall(reply)}
        for part in prose.final_parts(text := prose.plain(reply)):
            for passage in (part,) if part is text else (prose.first_line(part), part):
                if label := self._known(passage):
                    return label
                if len(_LIST_NUMBER.findall(passage)) > 1:
                    passage = _LIST_NUMBER.sub("", passage)
                if mentions := self._vocabulary.mentions(passage):
                    return _chosen([m for m in mentions if m.asserted and not m.listed], bold)
        return None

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


def _chosen(mentions: Sequence[Mention], bold: Set[str | None]) -> str | None:
    """The label that the reply settles on. The plainest kind of statement decides, unless it names two."""
    alone = {m for m in mentions if not _LETTER.search(m.before + m.after)}
    firm = [m for m in mentions if not m.supposed]
    stated = {m for m in firm if _VERDICT_OPENING.search(m.before)}
    concluded = [m for m in firm if _CONCLUDING.search(m.sentence_before) and (m in alone or m in stated)]
    if concluded and concluded[-1] is firm[-1]:
        return concluded[-1].name
    for statements in (alone | stated, [m for m in mentions if m.name in bold], firm, mentions):
        if names := {mention.name for mention in statements}:
            return names.pop() if len(names) == 1 else None
    return None


class Labels(_FromList):
    layout = 'the labels that apply, separated by semicolons, or "none"'

    def reference(self, cell: Any) -> list[str]:
        if label := self._known(cell):
            return [label]
        if as_text(cell).strip().casefold() == "none":
            return []
        return self._in_order({self._gold(item) for item in prose.cell_items(cell)})

    def labels_in(self, reference: list[str]) -> Iterable[str]:
        return reference

    def _in_order(self, labels: Set[str]) -> list[str]:
        return [label for label in self.spec.labels if label in labels] + sorted(labels - set(self.spec.labels))

    def _given(self, items: Iterable[Any]) -> list[str]:
        """An item of a list that is no label stays in it, as a false positive."""
        names = (self._known(item) or as_text(item).strip() for item in items)
        return self._in_order({n for n in names if n in self.spec.labels or (n and n.casefold() != "none")})

    def read(self, output: Output) -> list[str] | None:
        if not isinstance(output, str):
            return self._given(output)
        value = prose.structured(output)
        if isinstance(items := prose.sole_value(value), list) and not any(isinstance(i, dict) for i in items):
            return self._given(items)
        for part in prose.final_parts(prose.plain(value if isinstance(value, str) else output)):
            mentions = self._vocabulary.mentions(part)
            if named := {mention.name for mention in mentions if mention.asserted}:
                return self._in_order(named)
            if prose.says_nothing_found(part) or (mentions and all(mention.denied for mention in mentions)):
                return []
        return None

    def tally(self, answer: list[str] | None, reference: list[str]) -> Tally:
        given, wanted = set(answer or ()), set(reference)
        return {
            "accuracy": int(answer is not None and given == wanted),
            **tallies.pooled_counts(given, wanted),
            **self._diagnostic_tally(None if answer is None else given, wanted),
            **tallies.label_counts(given, wanted, self.universe),
        }

    def _metrics(self) -> dict[str, Metric]:
        return {
            **tallies.micro_metrics(),
            "accuracy": Metric.mean("accuracy"),
            **self._diagnostic_metrics(),
            **tallies.macro_metrics(self.universe),
        }

    def write(self, reference: list[str]) -> str:
        return "; ".join(map(self.spec.shown, reference)) or "none"

    def constraint(self) -> dict[str, Any]:
        names = [self.spec.shown(label) for label in self.spec.labels]
        return {"schema": list_schema({"type": "string", "enum": names}, len(names))}
