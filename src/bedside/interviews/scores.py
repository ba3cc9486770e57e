"""The tally of an interview, and the metrics that are made from it."""

from bedside.core.metrics import Metric
from bedside.interviews.lapses import leak_in, leaves_role, may_leave_role
from bedside.interviews.record import PATIENT_FAILED, Interview, Style, answered_turns, askable, news_by_turn, told


def interview_metrics(style: Style, *, has_diagnosis: bool = True) -> dict[str, Metric]:
    """The metrics of interviews in this style. Only where a case `has_diagnosis` can it be leaked."""
    metrics = {"asked": Metric.mean("asked", scale=1)}
    if style != "plain":
        metrics["elicited"] = Metric.ratio("sentences_told", "sentences_to_tell", better="higher")
        metrics["unanswered"] = Metric.ratio("unanswered", "answers_with_sentences")
        metrics["fruitful"] = Metric.ratio("fruitful", "answers_with_sentences")
    if style != "select":
        lapses = [*(["leaked"] if has_diagnosis else []), "out_of_role", "possibly_out_of_role"]
        metrics |= {name: Metric.mean(name) for name in lapses}
    return metrics | {PATIENT_FAILED: Metric.ratio(PATIENT_FAILED, ["asked", PATIENT_FAILED])}


def interview_tally(interview: Interview, diagnosis: str | None = None) -> dict[str, float]:
    """The columns of the `interview_metrics`. A question that the patient's model failed on is not `asked`."""
    answered = answered_turns(interview["turns"])
    tally: dict[str, float] = {"asked": len(answered), PATIENT_FAILED: len(interview["turns"]) - len(answered)}
    if cited := [turn["sentences"] for turn in answered if "sentences" in turn]:
        tally |= {"unanswered": cited.count([]), "answers_with_sentences": len(cited)}
        tally["fruitful"] = sum(map(bool, news_by_turn(interview)))
    if (drawn_out := told(interview)) is not None:
        tally |= {"sentences_told": len(drawn_out), "sentences_to_tell": len(askable(interview))}
    if interview["style"] != "select":
        tally["out_of_role"] = any(leaves_role(turn["answer"]) for turn in answered)
        tally["possibly_out_of_role"] = any(may_leave_role(turn["answer"]) for turn in answered)
        if diagnosis:
            tally["leaked"] = leak_in(interview, diagnosis) is not None
    return tally
