"""What the scores of `craft-md` depend on besides the doctor, for comparisons and for the leaderboard."""

from collections.abc import Iterator
from dataclasses import replace

from bedside.benchmarks.cdm.craft_md.forms import FORMS, SUMMARIZED, leading_form
from bedside.benchmarks.cdm.craft_md.grader import GRADER
from bedside.benchmarks.cdm.craft_md.protocol import SUMMARIZER
from bedside.core.benchmark import BoardTerms, Condition, StoredTask
from bedside.interviews.conditions import conditions_of, mode_of, player_of
from bedside.interviews.options import PATIENT
from bedside.interviews.record import INTERVIEW

_OTHER_GRADER = "The answers in free words had different graders, so the difference is not the doctors' alone."
_OTHER_QUESTION = "The choices were shown in only one of the runs, so the difference includes that."


def _with_patient(task: StoredTask) -> StoredTask:
    """Result files hold interviews, and do not say which model played the patient."""
    if not task.scorer["per_run"].get(INTERVIEW):
        return task
    return replace(task, options={PATIENT: "an unnamed patient", **task.options})


def _lacks_choices(task: StoredTask) -> bool:
    """Whether its primary metric is of answers in free words."""
    return task.options.get("choices") is False


def craft_conditions(task: StoredTask) -> list[Condition]:
    conditions = [*conditions_of(_with_patient(task)), Condition(value=_lacks_choices(task), caution=_OTHER_QUESTION)]
    if task.rules == "paper" and any(key.endswith("_frq") for key in task.scorer["per_run"]["forms"]):
        conditions.append(Condition(value=task.options.get(GRADER), caution=_OTHER_GRADER, if_in_both=True))
    return conditions


def _helpers(task: StoredTask) -> Iterator[str]:
    """The models besides the patient on which the primary metric depends, in words."""
    if forms := task.scorer["per_run"].get("forms"):
        form = leading_form(FORMS[key] for key in forms)
        if form.shown == SUMMARIZED and SUMMARIZER in task.options:
            yield f"summarized by {player_of(task, SUMMARIZER)}"
        if task.rules == "paper" and not form.with_choices and GRADER in task.options:
            yield f"graded by {player_of(task, GRADER)}"


def craft_terms(task: StoredTask) -> BoardTerms:
    words = [mode_of(_with_patient(task)), "no choices" if _lacks_choices(task) else "", *_helpers(task)]
    return BoardTerms(mode=", ".join(filter(None, words)))
