"""What every agent is."""

from bedside.benchmarks.cdm.ward.ward import Ward
from bedside.core.calls import PLACEHOLDER, Reply
from bedside.core.roles import Roles

FORECAST_QUESTION = "When did you first notice this, and has it changed since?"


class Agent:
    """Subclass this to put an agent of your own on the ward. One is made for each case."""

    async def work_up(self, ward: Ward, models: Roles) -> str | None:
        """Gather information from the ward, and return "Final Diagnosis: ...\\nTreatment: ...", or None."""
        raise NotImplementedError


def forecasts_question(reply: Reply, ward: Ward) -> bool:
    """Whether a reply is a dry run's and stands for a question, so that the longest interview is forecast."""
    return reply.detail == PLACEHOLDER and ward.questions_left > 0


def tool_list(ward: Ward) -> dict[str, str]:
    """The values of a prompt's $names and $tools."""
    tools = ward.tools
    return {"names": ", ".join(tools), "tools": "\n".join(f"{name}: {text}" for name, text in tools.items())}
