"""What an interview's scores depend on besides the doctor, for comparisons and for the leaderboard."""

from bedside.core.benchmark import Condition, StoredTask
from bedside.core.encoding import text_digest
from bedside.files.paths import base_name
from bedside.interviews.options import PATIENT, bias_in

_ONLY_ONE_ASKED = "The doctor had to ask for the history in only one of the runs, so the difference includes that."
_OTHER_PATIENT = (
    "The runs' patients differ in their model, style, bias or limit on questions, so the difference is not the "
    "doctors' alone."
)


def player_of(task: StoredTask, role: str) -> str:
    """The name of the model that played a role. It is published, so it has no path."""
    return base_name(task.options[role])


def conditions_of(task: StoredTask) -> list[Condition]:
    """The conditions of a task that takes patient=."""
    options = task.options
    conditions = [Condition(value=PATIENT in options, caution=_ONLY_ONE_ASKED)]
    if PATIENT in options:
        patient = [options.get(key) for key in (PATIENT, "patient_style", "max_questions")]
        patient.append(bias_in(options.get("bias"), PATIENT))
        conditions.append(Condition(value=patient, caution=_OTHER_PATIENT, if_in_both=True))
    return conditions


def mode_of(task: StoredTask) -> str:
    """The mode in which its results are ranked. It is published, so it has no path and none of a bias's words."""
    options, words = task.options, []
    if PATIENT in options:
        words.append(f"interview of {player_of(task, PATIENT)}")
        if options.get("patient_style") == "free":
            words.append("free speech")
        if options.get("max_questions"):
            words.append(f"{options['max_questions']} questions")
    if options.get("bias"):
        words.append(f"bias {text_digest(options['bias'], 6)}")
    return ", ".join(words)
