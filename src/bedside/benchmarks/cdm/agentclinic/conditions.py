"""What the scores of AgentClinic's own protocol depend on besides the doctor and the patient."""

from bedside.benchmarks.cdm.agentclinic.protocol import MEASUREMENT, MODERATOR, PROTOCOL
from bedside.core.benchmark import Condition, StoredTask
from bedside.interviews.conditions import player_of
from bedside.interviews.options import PATIENT

_OTHER_HELPERS = "The runs had different moderators or measurements, so the difference is not the doctors' alone."


def _own_players(task: StoredTask) -> dict[str, str]:
    """By role, the models that are not the patient's."""
    patient = task.options.get(PATIENT)
    return {role: task.options[role] for role in (MEASUREMENT, MODERATOR) if task.options.get(role, patient) != patient}


def protocol_conditions(task: StoredTask) -> list[Condition]:
    if not task.scorer.get(PROTOCOL):
        return []
    return [Condition(value=_own_players(task), caution=_OTHER_HELPERS, if_in_both=True)]


def helpers_of(task: StoredTask) -> list[str]:
    """The words that its moderator and its measurement add to the mode in which a result is ranked."""
    return [f"{role} {player_of(task, role)}" for role in _own_players(task)]
