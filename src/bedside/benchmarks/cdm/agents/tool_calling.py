"""The same ward through native tool calls. A person at the terminal gets these tools as a menu."""

import json
from dataclasses import replace
from itertools import count

from bedside.benchmarks.cdm.agents.agent import FORECAST_QUESTION, Agent, forecasts_question
from bedside.benchmarks.cdm.agents.transcript import Transcript
from bedside.benchmarks.cdm.context_window import ContextWindow, ends_the_case
from bedside.benchmarks.cdm.ward.orders import (
    ASK,
    CRITERIA,
    EXAMINATION,
    FINAL,
    IMAGING,
    INVALID,
    LABORATORY,
    Conclusion,
    Order,
)
from bedside.benchmarks.cdm.ward.ward import Ward
from bedside.core.calls import Message, Reply, Tool, ToolCall
from bedside.core.roles import Roles
from bedside.files.tables import as_text
from bedside.models.conversation import parsed_arguments

_PARAMETERS = {
    ASK: {"question": "One question"},
    EXAMINATION: {},
    LABORATORY: {"tests": "The tests, separated by commas"},
    IMAGING: {"modality": "Such as CT, Ultrasound, MRI or Radiograph", "region": "Such as Abdomen, Chest or Head"},
    CRITERIA: {"diseases": "The diseases, separated by commas"},
    FINAL: {"diagnosis": "One diagnosis", "treatment": "The treatment that you advise"},
}
_BY_FUNCTION = {tool.lower().replace(" ", "_"): tool for tool in _PARAMETERS}


def _tool(name: str, description: str) -> Tool:
    fields = {key: {"type": "string", "description": text} for key, text in _PARAMETERS[name].items()}
    parameters = {"type": "object", "properties": fields, "required": list(fields)}
    return Tool(name=name.lower().replace(" ", "_"), description=description, parameters=parameters)


def _read_call(call: ToolCall, ward: Ward) -> tuple[Order | Conclusion, str]:
    """What the call orders, and the turn in which a ReAct agent would have ordered it."""
    tool, arguments = _BY_FUNCTION.get(call.name), parsed_arguments(call)
    invalid = Order(INVALID), f"An unusable tool call: {call.name}({call.arguments})"
    if tool is None or arguments is None or (tool == ASK and ASK not in ward.tools):
        return invalid
    given = (arguments.get(key) for key in _PARAMETERS[tool])
    values = [", ".join(map(as_text, value)) if isinstance(value, list) else as_text(value) for value in given]
    if tool == FINAL and values[0].strip():
        return Conclusion(text := f"Final Diagnosis: {values[0]}\nTreatment: {values[1]}"), text
    if tool == FINAL:
        return invalid
    return ward.order(tool, text := " ".join(values).strip()), f"Action: {tool}\nAction Input: {text}"


class ToolCalling(Agent):
    """The agent that orders through the model's own tool calls."""

    def __init__(self, context: ContextWindow) -> None:
        self._context = context

    async def work_up(self, ward: Ward, models: Roles) -> str | None:
        context = self._context
        final = _tool(FINAL, context.prompts("tool_calling.final"))
        tools = [*(_tool(name, text) for name, text in ward.tools.items()), final]
        described = " ".join(f"{tool.name} {tool.description} {json.dumps(tool.parameters)}" for tool in tools)
        system = context.prompts("tool_calling.system", steps=ward.steps_left)
        transcript = Transcript(context, ward, ward.with_limits(system, steps=False))
        for number in count(1):
            if (closing := not ward.steps_left) and not context.rules.closing_call:
                break
            messages, demanded = await transcript.fitted(described, closing=closing)
            if demanded:
                reply = await self._demand_conclusion(messages, f"turn-{number}", described, tools)
            else:
                reply = await context.ask(messages, f"turn-{number}", beside=described, tools=tools)
            if ends_the_case(reply):
                break
            transcript.turns.append(Message("assistant", reply.text, tool_calls=reply.tool_calls))
            text = FORECAST_QUESTION if forecasts_question(reply, ward) else context.read(reply, "")
            conclusion = await self._act(reply.tool_calls, text, transcript)
            if conclusion or closing:
                return conclusion
        return None

    async def _demand_conclusion(self, messages: list[Message], step: str, described: str, tools: list[Tool]) -> Reply:
        """The reply to the demand for a conclusion, for which only the last of the tools is of use."""
        final = tools[-1]
        # A vendor may bind a model's reasoning to the list of tools, so a model with any first gets the same list.
        if any(call.signature for message in messages for call in message.tool_calls):
            reply = await self._context.ask(messages, step, beside=described, tools=tools)
            if not reply.tool_calls or any(call.name == final.name for call in reply.tool_calls):
                return reply
            step += "-final"
        return await self._context.ask(messages, step, beside=described, tools=[final])

    async def _act(self, calls: tuple[ToolCall, ...], text: str, transcript: Transcript) -> str | None:
        ward = transcript.ward
        for call in calls or [None]:
            order, turn = _read_call(call, ward) if call else (ward.read_turn(text), text)
            if isinstance(order, Conclusion):
                ward.turns.append(turn)
                return order.text
            if not call and order.tool != INVALID and not self._context.given:
                order = replace(order, repairs=order.repairs + 1)  # It wrote the action out instead of calling it.
            if ward.steps_left:
                ward.turns.append(turn)
            observation = await transcript.carry_out(order, turn)
            transcript.turns.append(
                Message("tool", observation, tool_call_id=call.id) if call else Message("user", observation)
            )
        return None
