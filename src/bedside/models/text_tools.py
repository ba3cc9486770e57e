"""Tool calls for models that are sent plain text and reply with it."""

import json
import re
from collections.abc import Sequence

from bedside.core.calls import Message, Tool, ToolCall
from bedside.models.completion import Completion, Markers, split_reasoning
from bedside.models.conversation import arguments_of, as_function, merged

TOOLS_DESCRIBED = "the prompt format has no tools, so they were described in the system text"
CALL_TAGS = ("<tool_call>", "</tool_call>")

_CALL_START = re.compile(r'(?:<tool_call>\s{0,20})?(?=\{\s{0,20}"name")')
_CALL_END = re.compile(r"\s{0,20}</tool_call>")
_MOST_CALLS = 100


def describing_tools(messages: Sequence[Message], tools: Sequence[Tool]) -> tuple[Message, ...]:
    listing = "\n".join(json.dumps(as_function(tool)["function"]) for tool in tools)
    offer = (
        f"You can use these tools:\n{listing}\nTo use one, write {_written('NAME', {})} with its arguments filled in."
    )
    leading = sum(message.role == "system" for message in messages[:1])
    return merged([*messages[:leading], Message("system", offer), *map(_as_text, messages[leading:])])


def _written(name: str, arguments: object) -> str:
    return json.dumps({"name": name, "arguments": arguments}).join(CALL_TAGS)


def _as_text(message: Message) -> Message:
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
    for start, _ in zip(_CALL_START.finditer(text), range(_MOST_CALLS), strict=False):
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
