"""Reshaping a conversation for a model that cannot take it as it is. Nothing is ever dropped."""

import json
import re
from collections.abc import Sequence
from dataclasses import replace
from itertools import islice
from typing import Any

import orjson

from bedside.core.calls import Message, Request, Tool, ToolCall
from bedside.core.encoding import well_formed
from bedside.models.completion import Completion, Markers, split_reasoning

SYSTEM_FOLDED = "the model takes no system role, so the system text was put at the head of the first user turn"
PREFILL_ASKED = "the server takes no prefill, so the model was asked to begin with those words"

# The name of a tool call that the server could not parse, and so did not pass on.
UNREADABLE_CALL = "unreadable_tool_call"


def already_heard(messages: Sequence[Message]) -> int:
    """How many of the messages an agent that keeps state has heard: all up to its last reply."""
    return max((place + 1 for place, message in enumerate(messages) if message.role == "assistant"), default=0)


def merged(messages: Sequence[Message]) -> tuple[Message, ...]:
    """Neighbours of one role as one turn."""
    turns: list[Message] = []
    for message in messages:
        if turns and turns[-1].role == message.role != "tool" and not turns[-1].tool_calls:
            turns[-1] = replace(message, content=f"{turns[-1].content}\n\n{message.content}")
        else:
            turns.append(message)
    return tuple(turns)


def without_system_role(messages: Sequence[Message]) -> tuple[Message, ...]:
    """The conversation with its system text as user text."""
    return merged([Message("user", m.content) if m.role == "system" else m for m in messages])


def asking_for_opening(messages: Sequence[Message], prefill: str) -> tuple[Message, ...]:
    """The conversation with a request to begin with the prefill, for a model that takes none."""
    return merged([*messages, Message("user", f"Begin your reply with exactly these words: {prefill.strip()}")])


def asking_for_form(request: Request) -> tuple[Message, ...]:
    """The conversation with its constraint put into words, for a server that ignores constraints."""
    if request.choices:
        words = "Reply with exactly one of these, and nothing else:\n" + "\n".join(request.choices)
    else:
        schema = json.dumps(request.schema, ensure_ascii=False)
        words = f"Reply with JSON that follows this schema, and nothing else:\n{schema}"
    return merged([*request.messages, Message("user", words)])


def without_signatures(messages: Sequence[Message]) -> tuple[Message, ...]:
    """The conversation without the reasoning that its tool calls carry."""
    return tuple(
        replace(message, tool_calls=tuple(replace(call, signature=None) for call in message.tool_calls))
        for message in messages
    )


def system_apart(messages: Sequence[Message]) -> tuple[str, list[Message]]:
    """The system text, and the other messages."""
    system = "\n\n".join(message.content for message in messages if message.role == "system")
    return system, [message for message in messages if message.role != "system"]


def parsed_arguments(call: ToolCall) -> dict[str, Any] | None:
    """A tool call's arguments, or None unless they are a JSON object. A tool without parameters may be given none."""
    if not call.arguments.strip():
        return {}
    try:
        # orjson is as strict as the servers' parsers, which take no NaN. It rounds long numbers, so it only checks.
        is_object = isinstance(orjson.loads(call.arguments), dict)
        return json.loads(call.arguments) if is_object else None
    except (ValueError, RecursionError):
        return None


def arguments_of(call: ToolCall) -> dict[str, Any]:
    """A tool call's arguments as an object, whatever the model wrote, for providers that want one back."""
    arguments = parsed_arguments(call)
    return {"unreadable_arguments": well_formed(call.arguments)} if arguments is None else arguments


def valid_arguments(call: ToolCall) -> str:
    """A tool call's arguments as JSON text. vLLM and llama-server reject a whole conversation for one that is not."""
    return call.arguments if parsed_arguments(call) else json.dumps(arguments_of(call), ensure_ascii=False)


def tool_names(messages: Sequence[Message]) -> list[str]:
    """For each message, the tool whose result it holds, or ""."""
    latest: dict[str | None, str] = {}
    names = []
    for message in messages:
        latest |= {call.id: call.name for call in message.tool_calls}
        names.append(latest.get(message.tool_call_id, ""))
    return names


def as_function(tool: Tool) -> dict[str, Any]:
    """A tool in the form that OpenAI, Ollama and chat templates share."""
    function = {"name": tool.name, "description": tool.description, "parameters": tool.parameters}
    return {"type": "function", "function": function}


def as_chat_message(message: Message, *, parse_arguments: bool) -> dict[str, Any]:
    """A message in OpenAI's form. Ollama and chat templates want a tool call's arguments parsed."""
    written: dict[str, Any] = {"role": message.role, "content": message.content}
    if message.tool_call_id is not None:
        written["tool_call_id"] = message.tool_call_id
    if message.tool_calls:
        written["tool_calls"] = [
            {
                "id": call.id,
                "type": "function",
                "function": {
                    "name": call.name,
                    "arguments": arguments_of(call) if parse_arguments else valid_arguments(call),
                },
            }
            for call in message.tool_calls
        ]
    return written


TOOLS_DESCRIBED = "the prompt format has no tools, so they were described in the system text"
CALL_TAGS = ("<tool_call>", "</tool_call>")

_CALL_START = re.compile(r'(?:<tool_call>\s{0,20})?(?=\{\s{0,20}"name")')
_CALL_END = re.compile(r"\s{0,20}</tool_call>")
_MOST_CALLS = 100


def describing_tools(messages: Sequence[Message], tools: Sequence[Tool]) -> tuple[Message, ...]:
    """The conversation with its tools, calls and results written as text, for a format without tools."""
    listing = "\n".join(json.dumps(as_function(tool)["function"]) for tool in tools)
    offer = (
        f"You can use these tools:\n{listing}\nTo use one, write {_written('NAME', {})} with its arguments filled in."
    )
    leading = 1 if messages and messages[0].role == "system" else 0
    return merged([*messages[:leading], Message("system", offer), *map(with_calls_as_text, messages[leading:])])


def _written(name: str, arguments: object) -> str:
    return json.dumps({"name": name, "arguments": arguments}).join(CALL_TAGS)


def with_calls_as_text(message: Message) -> Message:
    """A message with its tool calls, or the result that it holds, written as plain text."""
    if message.role == "tool":
        return Message("user", f"Tool result: {message.content}")
    return Message(
        message.role, message.content + "".join(_written(c.name, arguments_of(c)) for c in message.tool_calls)
    )


def extract_tool_calls(completion: Completion, markers: Markers, turn: int) -> None:
    """Move calls written as {"name": ..., "arguments": ...}, in tags or bare, out of the answer text."""
    thoughts, text = split_reasoning(completion.content, markers)
    calls: list[ToolCall] = []
    kept, position = [], 0
    for start in islice(_CALL_START.finditer(text), _MOST_CALLS):
        if start.start() < position:
            continue
        try:
            call, end = json.JSONDecoder().raw_decode(text, start.end())
        except (ValueError, RecursionError):
            continue
        if (arguments := call.get("arguments", call.get("parameters"))) is not None:
            written = arguments if isinstance(arguments, str) else json.dumps(arguments, ensure_ascii=False)
            calls.append(ToolCall(id=f"call{turn:03}{len(calls):02}", name=str(call["name"]), arguments=written))
            kept.append(text[position : start.start()])
            position = closing.end() if (closing := _CALL_END.match(text, end)) else end
    if calls:
        completion.tool_calls, completion.reasoning = tuple(calls), completion.reasoning + thoughts
        completion.content = "".join([*kept, text[position:]])
