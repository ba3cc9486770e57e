"""The scores of `craft-md` on the ward: one answer a case, and how its history was taken."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from bedside.benchmarks.cdm.craft_md.answers import FREE_ANSWER, choice_among, score_choice, score_diagnosis
from bedside.benchmarks.cdm.craft_md.questions import asks_for_diagnosis
from bedside.benchmarks.cdm.fields import diagnosis_label, strip_reasoning_and_markdown
from bedside.core.metrics import Metric
from bedside.core.task import ForReader, Score
from bedside.interviews.record import INTERVIEW
from bedside.interviews.scores import interview_metrics, interview_tally
from bedside.scoring.text.diagnosis_titles import up_to_next_section


def conclusion_in(final: str | None) -> str:
    """A final answer without the thought before its diagnosis, and without the treatment after it."""
    text = strip_reasoning_and_markdown(final or "")
    title = diagnosis_label(text)
    return (up_to_next_section(text[title.end :].strip()) or text[title.end :]).strip() if title else text


def disease_of(result: Mapping[str, Any], reference: str) -> str | None:
    """The reference if it is the patient's disease, which the patient must not give away."""
    return reference if asks_for_diagnosis(result["question"]) else None


class WardScorer:
    """A result has the `final` answer and its `question`, and the `choices` if they were shown."""

    def __init__(self, spec: Mapping[str, Any]) -> None:
        style = spec["per_run"].get(INTERVIEW)
        self.metrics = {"accuracy": Metric.mean("accuracy"), **(interview_metrics(style) if style else {})}
        self.same_metric = None if spec["per_run"]["choices"] else "accuracy"

    def score(self, result: Mapping[str, Any], reference: str, /) -> Score:
        return self.score_reply(result, reference, cut_off=False)

    def score_reply(self, result: Mapping[str, Any], reference: str, /, *, cut_off: bool) -> Score:
        reply = conclusion_in(result["final"])
        # A reply that went on past its conclusion has all of that.
        cut_off = cut_off and strip_reasoning_and_markdown(result["final"] or "").endswith(reply)
        if "choices" in result:
            score = score_choice(reply, result["question"], result["choices"], reference, cut_off=cut_off)
        else:
            score = score_diagnosis(reply, reference, cut_off=cut_off)
        if INTERVIEW not in result:
            return score
        asking = interview_tally(result[INTERVIEW], disease_of(result, reference))
        undecided = score.undecided and replace(
            score.undecided, tally_if=lambda same: {"accuracy": int(bool(same)), **asking}
        )
        details = {**(score.details or {}), INTERVIEW: result[INTERVIEW]}
        return replace(score, tally={**score.tally, **asking}, details=details, undecided=undecided)

    def for_reader(self, result: Mapping[str, Any], /) -> ForReader | None:
        kind = choice_among(result["choices"]) if "choices" in result else FREE_ANSWER
        return kind.for_reader(result["final"] or "")

    def with_reading(self, result: Mapping[str, Any], answer: str, /) -> dict[str, Any]:
        return {**result, "final": answer}
