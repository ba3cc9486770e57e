"""The paper's agent: think, act, observe, for at most ten steps."""

import re
from itertools import count

from bedside.benchmarks.cdm.agents.agent import FORECAST_QUESTION, Agent, forecasts_question, tool_list
from bedside.benchmarks.cdm.agents.transcript import Transcript
from bedside.benchmarks.cdm.context_window import ContextWindow, ends_the_case, joined
from bedside.benchmarks.cdm.ward.orders import ASK, CRITERIA, Conclusion
from bedside.benchmarks.cdm.ward.ward import Ward
from bedside.core.calls import Message
from bedside.core.roles import Roles

THOUGHT, FINAL = "Thought:", "Final"

_STOPS = ["Observation:", "Observations:", "observation:", "observations:"]
_STOP = re.compile("|".join(_STOPS))


class ReAct(Agent):
    """The agent that writes each action out as text."""

    def __init__(self, context: ContextWindow, *, with_examples: bool) -> None:
        self._context, self._with_examples = context, with_examples

    def _transcript(self, ward: Ward) -> Transcript:
        prompts = self._context.prompts
        criteria = prompts("react.criteria_example") if CRITERIA in ward.tools else ""
        examples = prompts("react.examples", criteria=criteria) if self._with_examples else ""
        if examples and ASK in ward.tools:
            examples += prompts("interview.example")
        return Transcript(self._context, ward, ward.with_limits(prompts("react.system", **tool_list(ward))), examples)

    async def work_up(self, ward: Ward, models: Roles) -> str | None:
        context, transcript = self._context, self._transcript(ward)
        for number in count(1):
            if (closing := not ward.steps_left) and not context.rules.closing_call:
                break
            messages, demanded = await transcript.fitted(THOUGHT, closing=closing)
            prefill = FINAL if demanded else THOUGHT
            reply = await context.ask(messages, f"turn-{number}", prefill, stop=_STOPS)
            if ends_the_case(reply):
                return None
            ward.turns.append(turn := until_observation(context.read(reply, prefill)))
            if isinstance(order := ward.read_turn(turn), Conclusion):
                return order.text
            if closing:
                break
            if forecasts_question(reply, ward):
                order = ward.order(ASK, FORECAST_QUESTION)
            said = joined("" if context.given else prefill, until_observation(reply.text))
            observation = await transcript.carry_out(order, said)
            transcript.turns += [Message("assistant", said), Message("user", f"Observation: {observation}")]
        return None


def until_observation(turn: str) -> str:
    """A given turn ends where a generated one would have stopped. Reasoning may speak of observations freely."""
    thoughts, closing, answer = turn.rpartition("</think>")
    return f"{thoughts}{closing}{_STOP.split(answer, maxsplit=1)[0]}".strip()
