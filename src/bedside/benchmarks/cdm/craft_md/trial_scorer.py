"""The scores of a trial of CRAFT-MD's own protocol: one for each form, under either set of rules."""

from collections.abc import Collection, Mapping
from typing import Any

from bedside.benchmarks.cdm.craft_md.answers import score_choice, score_diagnosis
from bedside.benchmarks.cdm.craft_md.forms import FORMS, MULTITURN, VIGNETTE, Form, Trial, leading_form
from bedside.benchmarks.cdm.craft_md.questions import asks_for_diagnosis
from bedside.benchmarks.cdm.craft_md.ward_scorer import disease_of
from bedside.core.metrics import CASES, Metric, Tally
from bedside.core.task import Score
from bedside.core.undecided import Question, Undecided
from bedside.interviews.record import INTERVIEW
from bedside.interviews.scores import interview_metrics, interview_tally

TRIAL_KIND = "craft-md-trial"

_FREE_SCORED, _UNREAD, _REPLIES = "free_answers_scored", "replies_without_verdict", "replies_scored"


def _by_paper(trial: Trial, form: Form, reference: str) -> Score:
    reply = trial["replies"][form.key]
    if form.with_choices:
        return Score(answer=reply, tally={"accuracy": int(reference.lower() in reply.lower())})
    grade = trial["grades"][form.key]
    answer = None if grade["right"] is None else grade["diagnosis"]
    return Score(answer=answer, tally={"accuracy": int(bool(grade["right"]))})


def _corrected(trial: Trial, form: Form, reference: str) -> Score | None:
    """None for a free answer that is not to be a diagnosis, since no rule here can match it."""
    reply = trial["replies"][form.key]
    if form.with_choices:
        return score_choice(reply, trial["question"], trial["choices"], reference)
    return score_diagnosis(reply, reference) if asks_for_diagnosis(trial["question"]) else None


def _accuracies(forms: Collection[Form], *, may_be_undecided: bool) -> dict[str, Metric]:
    """Each form's accuracy and the paired drops, with the primary metric first."""
    metrics = {}
    for form in forms:
        metrics[form.key] = Metric.ratio(form.key, CASES if form.with_choices else _FREE_SCORED, better="higher")
    for name, with_choices in (("drop_mcq", True), ("drop_frq", False)):
        whole, asked = Form(VIGNETTE, with_choices), Form(MULTITURN, with_choices)
        # A range takes all undecided answers alike, and so would not bound a difference.
        if whole in forms and asked in forms and (with_choices or not may_be_undecided):
            metrics[name] = Metric.ratio({whole.key: 1.0, asked.key: -1.0}, metrics[whole.key].bottom)
    first = leading_form(forms).key
    return {first: metrics[first], **metrics}


class TrialScorer:
    def __init__(self, spec: Mapping[str, Any]) -> None:
        self._forms = [FORMS[key] for key in spec["per_run"]["forms"]]
        self._score_form = _by_paper if spec["rules"] == "paper" else _corrected
        self.metrics = _accuracies(self._forms, may_be_undecided=spec["rules"] != "paper")
        free = [name for name in self.metrics if name in FORMS and not FORMS[name].with_choices]
        self.same_metric = next(iter(free), None) if spec["rules"] != "paper" else None
        self.metrics[_UNREAD] = Metric.ratio(_UNREAD, _REPLIES)
        if spec["per_run"][INTERVIEW]:
            self.metrics |= interview_metrics("plain")

    def score(self, trial: Trial, reference: str, /) -> Score:
        scores = {form.key: each for form in self._forms if (each := self._score_form(trial, form, reference))}
        counts = {
            _FREE_SCORED: int(any(not FORMS[key].with_choices for key in scores)),
            _REPLIES: len(scores),
            _UNREAD: sum(each.answer is None for each in scores.values()),
            **(interview_tally(trial["interview"], disease_of(trial, reference)) if "interview" in trial else {}),
        }
        still_open = {key: each.undecided.questions[0] for key, each in scores.items() if each.undecided}

        def tally_if(same: Collection[Question]) -> Tally:
            return {
                key: int(each.tally["accuracy"] or still_open.get(key) in same) for key, each in scores.items()
            } | counts

        return Score(
            answer={key: each.answer for key, each in scores.items()},
            tally=tally_if(()),
            details={INTERVIEW: trial["interview"]} if "interview" in trial else None,
            undecided=Undecided(tuple(dict.fromkeys(still_open.values())), tally_if) if still_open else None,
        )
