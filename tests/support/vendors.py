"""Replies in the vendors' forms, for scripted servers, and a check of requests against their SDKs' types."""

import json
import typing
from pathlib import Path

from pydantic import TypeAdapter

import bedside
from tests.support.scripted import error

PATIENT = {
    "id": "1",
    "pathology": "appendicitis",
    "history": "A 23-year-old has had pain since yesterday, first around the navel and now in the right lower abdomen.",
    "examination": "Tender in the right lower quadrant, with rebound.",
    "labs": [{"name": "C-Reactive Protein", "value": "51.0 mg/L", "lower": 0, "upper": 5}],
}
DIAGNOSIS = {"diagnosis": "Acute appendicitis", "treatment": "Appendectomy"}


def conforms(kind, body):
    """pydantic drops unknown keys, so whatever survives validation is known to the vendor's types."""

    def listed(value):
        if isinstance(value, dict):
            return {key: listed(item) for key, item in value.items()}
        is_list = isinstance(value, typing.Iterable) and not isinstance(value, str)
        return [listed(item) for item in value] if is_list else value

    adapter = TypeAdapter(kind)  # It must outlive the lazy lists that it gives.
    return listed(adapter.validate_python(body)) == body


def work_up_by_tools(server, model, **settings):
    """One invented patient through the ward, with native tool calls. Returns the result."""
    Path("patient.jsonl").write_text(json.dumps(PATIENT))
    run = bedside.run("cdm", model, data="patient.jsonl", base_url=server.address, agent="ToolCalling", **settings)
    return run.results[0]


def function_call(name, arguments, call_id="c1", **fields):
    """A tool call of the chat API. Arguments that are given as text go as they are."""
    written = arguments if isinstance(arguments, str) else json.dumps(arguments)
    return {"id": call_id, "type": "function", "function": {"name": name, "arguments": written}, **fields}


def claude(*blocks, stop="end_turn", **usage):
    content = [{"type": "text", "text": block} if isinstance(block, str) else block for block in blocks]
    counts = {"input_tokens": 500, "output_tokens": 10, **usage}
    message = {"id": "msg_1", "type": "message", "role": "assistant", "model": "claude-20270101"}
    return message | {"content": content, "stop_reason": stop, "usage": counts}


def claude_error(message):
    return error(400, message, type="invalid_request_error")


def thinking(text="", signature="signed"):
    return {"type": "thinking", "thinking": text, "signature": signature}


def tool_use(name, arguments, call_id="t1"):
    return {"type": "tool_use", "id": call_id, "name": name, "input": arguments}


def gemini(*parts, finish="STOP", thoughts=0, **fields):
    content = {"role": "model", "parts": [{"text": part} if isinstance(part, str) else part for part in parts]}
    counts = {"promptTokenCount": 500, "candidatesTokenCount": 5, "thoughtsTokenCount": thoughts}
    return {"candidates": [{"content": content, "finishReason": finish}], "usageMetadata": counts, **fields}


def output_message(text, logprobs=(), **fields):
    part = {"type": "output_text", "text": text, "annotations": [], "logprobs": list(logprobs)}
    return {"type": "message", "id": "msg_1", "role": "assistant", "status": "completed", "content": [part], **fields}


def response(*output, incomplete=None, reasoning_tokens=0, **fields):
    """A body of the Responses API."""
    usage = {
        "input_tokens": 500,
        "input_tokens_details": {"cached_tokens": 100, "cache_write_tokens": 300},
        "output_tokens": 10 + reasoning_tokens,
        "output_tokens_details": {"reasoning_tokens": reasoning_tokens},
        "total_tokens": 510 + reasoning_tokens,
    }
    return {
        "id": "resp_1",
        "object": "response",
        "created_at": 0,
        "model": "gpt-2027-01-01",
        "status": "incomplete" if incomplete else "completed",
        "incomplete_details": incomplete and {"reason": incomplete},
        "error": None,
        "output": [output_message(item) if isinstance(item, str) else item for item in output],
        "parallel_tool_calls": True,
        "tool_choice": "auto",
        "tools": [],
        "usage": usage,
        **fields,
    }
