"""Tallies and metrics for BRIDGE's three groups of tasks: classification, extraction and generation."""

import json
from collections.abc import Mapping, Sequence
from typing import Any

from bedside.benchmarks.bridge.cleaning import corrected_answer
from bedside.benchmarks.bridge.formats import Format
from bedside.benchmarks.bridge.rules import RULES, Parser
from bedside.core.metrics import Metric, Tally
from bedside.core.task import ForReader, Score
from bedside.scoring import tallies

SCORER_KIND = "bridge"
EXPECTED_ACCURACY = "expected_accuracy"

_SHORT_REPLY, _MOST_REMEMBERED = 100, 1000

Spec = Mapping[str, Any]
# The gold output, or with several references {"output": ..., "output_list": [...]}.
Reference = str | Mapping[str, Any]
# The references, and the answer or None, of each text that is scored.
TextPairs = list[tuple[list[str], str | None]]


def parser_for(spec: Spec, rules: str) -> Parser:
    chosen = RULES[rules]
    form = Format.model_validate({**spec["format"], **(spec["repairs"] if chosen.repairs_formats else {})})
    return chosen.parser(form, cot=spec["cot"])


def as_labels(parsed: str | Sequence[str] | None) -> set[str]:
    return {parsed} if isinstance(parsed, str) else set(parsed or ())


class _Scorer:
    metrics: dict[str, Metric]

    def __init__(self, spec: Spec, rules: str, parser: Parser) -> None:
        self._spec, self._rules_name, self._rules, self.parser = spec, rules, RULES[rules], parser
        self.metrics = self._metrics()

    def _metrics(self) -> dict[str, Metric]:
        raise NotImplementedError

    def _tally(self, answer: Any, gold: Any) -> Tally:
        raise NotImplementedError

    def _same(self, answer: Any, given: set[Any], wanted: set[Any]) -> int:
        return int(given == wanted and (answer is not None or self._rules.invalid_is_empty))

    def score(self, result: Mapping[str, Any], reference: Reference, /) -> Score:
        return self.score_answer(self.parser.answer(result["pred"]), reference)

    def score_answer(self, answer: Any, reference: Reference) -> Score:
        return Score(answer=answer, tally=self._tally(answer, self.parser.gold(str(reference))))

    def score_reply(self, result: Mapping[str, Any], reference: Reference, /, *, cut_off: bool) -> Score:
        if cut_off and self._rules.needs_conclusion and self._ends_in_analysis(result["pred"]):
            result = {**result, "pred": ""}
        return self.score(result, reference)

    def _ends_in_analysis(self, pred: str) -> bool:
        """Whether a reply that was cut off never reached its answer.

        A text is scored as far as it goes, since BERTScore and the judges have had it so.
        """
        return self.parser.form.group != "generation" and corrected_answer(pred, cot=self._spec["cot"]).in_analysis

    def for_reader(self, result: Mapping[str, Any], /) -> ForReader | None:
        """A reader that rewrote records or a text would be doing the task, so only a classification is read."""
        return None

    def with_reading(self, result: Mapping[str, Any], answer: str, /) -> Mapping[str, Any]:
        form = self.parser.form
        if form.family != "label":
            answer = f"{form.separator} ".join(json.loads(answer)) or "none"
        return {**result, "pred": f"{form.cue}: {answer}"}


class Classification(_Scorer):
    """The scorer of the tasks that ask for a label, for several, or for codes."""

    def __init__(self, spec: Spec, rules: str, parser: Parser) -> None:
        super().__init__(spec, rules, parser)
        self._known: dict[tuple[str, str], Score] = {}

    def score(self, result: Mapping[str, Any], reference: Reference, /) -> Score:
        """The score of a reply. Short replies repeat, so each pair is read once."""
        if (known := self._known.get(pair := (result["pred"], str(reference)))) is None:
            known = super().score(result, reference)
            if len(pair[0]) < _SHORT_REPLY and len(self._known) < _MOST_REMEMBERED:
                self._known[pair] = known
        return known

    def for_reader(self, result: Mapping[str, Any], /) -> ForReader | None:
        form, reply = self.parser.form, corrected_answer(result["pred"], cot=self._spec["cot"]).text
        if not reply:
            return None
        if form.family == "code_set":
            return ForReader(reply=reply, form=f"a list of {form.items}", several=True)
        # The format's labels, and not those of the gold, which would tell the reader which ones are ever right.
        allowed = dict.fromkeys(form.labels, "")
        return ForReader(reply=reply, form="a label", allowed=allowed, several=form.family == "label_set")

    def _metrics(self) -> dict[str, Metric]:
        self._universe = frozenset(self._spec["universe"][self._rules_name])
        self._has_fallback = self._rules.expects_fallback and self.parser.form.family != "code_set"
        return {
            "accuracy": Metric.mean("accuracy"),
            **({EXPECTED_ACCURACY: Metric.mean(EXPECTED_ACCURACY)} if self._has_fallback else {}),
            **tallies.micro_metrics(),
            **tallies.macro_metrics(self._universe),
        }

    def _tally(self, answer: Any, gold: Any) -> Tally:
        given, wanted = as_labels(answer), as_labels(gold)
        if self._rules.ignores_unseen_labels:
            given &= self._universe
        tally: dict[str, float] = {"accuracy": self._same(answer, given, wanted)}
        if self._has_fallback:
            by_luck = (len(wanted) == 1) / max(len(self._universe), 1)
            tally[EXPECTED_ACCURACY] = by_luck if answer is None else tally["accuracy"]
        return tally | tallies.pooled_counts(given, wanted) | tallies.label_counts(given, wanted, self._universe)


class _Extraction(_Scorer):
    def _metrics(self) -> dict[str, Metric]:
        form = self.parser.form
        self._subject = [form.fields.index(name) for name in form.subject or form.fields[:1]]
        self._others = [place for place in range(len(form.fields)) if place not in self._subject]
        metrics: dict[str, Metric] = {}
        for level in ("event", "subject"):
            tp, fp, fn = (f"{kind}_{level}" for kind in ("tp", "fp", "fn"))
            metrics |= {
                f"f1_{level}": Metric.f1(tp, fp, fn),
                f"precision_{level}": Metric.ratio(tp, [tp, fp], if_undefined=0.0),
                f"recall_{level}": Metric.ratio(tp, [tp, fn], if_undefined=0.0),
                f"accuracy_{level}": Metric.mean(f"accuracy_{level}"),
            }
        return metrics

    def _sets(self, records: Sequence[Sequence[str]]) -> tuple[set[Any], set[Any]]:
        events = {
            (tuple(sorted(record[place] for place in self._subject)), *(record[place] for place in self._others))
            for record in records
        }
        return events, {event[0] for event in events}

    def _tally(self, answer: Any, gold: Any) -> Tally:
        tally: dict[str, float] = {}
        for level, given, wanted in zip(("event", "subject"), self._sets(answer or ()), self._sets(gold), strict=True):
            tally[f"accuracy_{level}"] = self._same(answer, given, wanted)
            tally |= {f"{kind}_{level}": count for kind, count in tallies.pooled_counts(given, wanted).items()}
        return tally


class Generation(_Scorer):
    """The scorer of the tasks that ask for a text."""

    def _metrics(self) -> dict[str, Metric]:
        embedded = {"bertscore": Metric.ratio("bertscore", "embedded")} if self._spec["bertscore"] else {}
        return {"rouge": Metric.mean("rouge"), "bleu": Metric.mean("bleu"), **embedded}

    def texts(self, pred: str, reference: Reference) -> tuple[Any, TextPairs]:
        """The answer, None if any of it is missing, and what is compared."""
        answer = self.parser.answer(pred)
        if self.parser.form.family == "text":
            outputs = [reference] if isinstance(reference, str) else reference["output_list"]
            return answer, [([self.parser.gold(output) for output in outputs], answer)]
        slots = zip(self.parser.gold(str(reference)), answer, strict=True)
        # Only the corrected parser leaves a gold slot None, and such a slot is not asked for.
        pairs = [([gold], given) for gold, given in slots if gold is not None]
        return (None if any(given is None for _, given in pairs) else answer), pairs

    def score(self, result: Mapping[str, Any], reference: Reference, /) -> Score:
        answer, pairs = self.texts(result["pred"], reference)
        scores = [self._rules.overlap(golds, given, self._spec["language"]) for golds, given in pairs if given]
        tally = {name: sum(each[place] for each in scores) / len(pairs) for place, name in enumerate(("rouge", "bleu"))}
        if "bertscore" in result:
            tally |= {"bertscore": result["bertscore"][self._rules_name], "embedded": 1}
        return Score(answer=answer, tally=tally)


def scorer_for(spec: Spec, rules: str) -> _Scorer:
    parser = parser_for(spec, rules)
    groups = {"classification": Classification, "extraction": _Extraction, "generation": Generation}
    return groups[parser.form.group](spec, rules, parser)
