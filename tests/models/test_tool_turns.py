"""What goes back to a server in the turn after a tool call: its reasoning as it came, and valid arguments."""

import json
from dataclasses import replace

import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st

import bedside
from bedside import BedsideError, Message, Tool, ToolCall
from bedside.core.encoding import digest
from bedside.models.conversation import TOOLS_DESCRIBED, valid_arguments
from bedside.models.remote.exchange import REASONING_NOT_REPLAYED
from tests.support.scripted import Http, chat, error
from tests.support.tasks import Asking, ask, everything_in
from tests.support.vendors import (
    DIAGNOSIS,
    claude,
    claude_error,
    function_call,
    gemini,
    thinking,
    tool_use,
    work_up_by_tools,
)

pytestmark = pytest.mark.usefixtures("quick_retries")

ORDER = Tool(name="order", description="Order a test.", parameters={"type": "object", "properties": {}})
CONCLUDING = chat(None, "tool_calls", tool_calls=[function_call("final_diagnosis", DIAGNOSIS, "c2")])


def second_request(server, model, edit=lambda turn: turn):
    async def work(models):
        talk = models.candidate.chat(user="Belly pain.")
        for call in (await talk.reply(tools=[ORDER])).tool_calls:
            talk.tool_result(call, "Normal.")
        talk.messages[1] = edit(talk.messages[1])
        return await talk.reply(tools=[ORDER])

    bedside.run(Asking(work), model, base_url=server.address)
    return server.seen[-1].body


def bound_claude(concludes):
    """Signs each thinking block with the tools that it was offered, and rejects it beside any others."""

    def script(seen):
        signature, turns = digest(seen.body["tools"]), seen.body["messages"]
        if any(block.get("signature", signature) != signature for turn in turns for block in turn["content"]):
            return claude_error("Invalid `signature` in `thinking` block. The `tools` list differs.")
        order = ("final_diagnosis", DIAGNOSIS) if concludes(seen) else ("laboratory_tests", {"tests": "CRP"})
        return claude(
            thinking(signature=signature), tool_use(*order, f"t{len(turns)}"), stop="tool_use", input_tokens=0
        )

    return script


def test_the_conclusion_is_demanded_with_the_tools_that_the_thinking_is_bound_to(serve):
    server = serve(bound_claude(lambda seen: "Stop gathering" in json.dumps(seen.body)))
    scored = work_up_by_tools(server, "anthropic/m")
    assert (scored.metrics["diagnosis"].value, len(server.seen)) == (100, 11)
    assert REASONING_NOT_REPLAYED not in scored.deviations


def test_a_model_that_will_not_conclude_is_left_the_final_tool_without_its_thinking(serve):
    server = serve(bound_claude(lambda seen: len(seen.body["tools"]) == 1))
    scored = work_up_by_tools(server, "anthropic/m")
    assert (scored.metrics["diagnosis"].value, REASONING_NOT_REPLAYED in scored.deviations) == (100, True)
    assert [len(seen.body["tools"]) for seen in server.seen[10:]] == [4, 1, 1]


INTERLEAVED = [
    thinking("First.", "one"),
    {"type": "text", "text": "I will order two.\n"},
    tool_use("order", {}, "t1"),
    {"type": "redacted_thinking", "data": "two"},
    tool_use("order", {}, "t2"),
]


def test_a_turn_with_several_thinking_blocks_goes_back_in_its_own_order(serve):
    sent = second_request(serve(claude(*INTERLEAVED)), "anthropic/m")["messages"][1]["content"]
    assert [{key: block[key] for key in block if key != "cache_control"} for block in sent] == INTERLEAVED


def test_a_turn_that_the_task_has_edited_goes_back_as_edited(serve):
    body = second_request(serve(claude(*INTERLEAVED)), "anthropic/m", lambda turn: replace(turn, content="Edited."))
    assert [block["text"] for block in body["messages"][1]["content"] if block["type"] == "text"] == ["Edited."]


def test_thinking_as_an_older_run_stored_it_is_sent_back(serve):
    call = ToolCall(id="t1", name="order", arguments="{}", signature=json.dumps([thinking("Hmm.")]))
    turns = [
        Message("user", "Pain."),
        Message("assistant", "", tool_calls=(call,)),
        Message("tool", "Fine.", tool_call_id="t1"),
    ]
    ask(server := serve(claude("gout")), turns, model="anthropic/m", tools=[ORDER])
    assert [block["type"] for block in server.seen[0].body["messages"][1]["content"]] == ["thinking", "tool_use"]


def test_a_gateway_gets_its_signatures_and_reasoning_back(serve):
    call = function_call("order", {}, extra_content={"google": {"thought_signature": "abc"}})
    of_turn = {"reasoning_content": "Hmm.", "reasoning_details": [{"type": "reasoning.encrypted", "data": "xyz"}]}
    turn = second_request(serve(chat(None, tool_calls=[call], **of_turn)), "openai/m")["messages"][1]
    assert turn == {"role": "assistant", "content": "", "tool_calls": [call], **of_turn}


def test_ollama_gets_its_thinking_back(serve):
    message = {"thinking": "Hmm.", "tool_calls": [{"function": {"name": "order", "arguments": {}}}]}
    assert second_request(serve({"message": message, "done": True}), "ollama/m")["messages"][1]["thinking"] == "Hmm."


@pytest.mark.parametrize(
    "rejection",
    [
        error(400, "messages.1: property 'reasoning_content' is unsupported"),
        error(400, "This model's maximum context length is 4096 tokens."),
    ],
)
def test_reasoning_that_a_server_cannot_take_back_costs_no_case(serve, rejection):
    def script(seen):
        if len(seen.body["messages"]) == 2:
            return chat(None, tool_calls=[function_call("physical_examination", {})], reasoning_content="Hmm.")
        return rejection if "reasoning_content" in seen.body["messages"][2] else CONCLUDING

    scored = work_up_by_tools(server := serve(script), "openai/m")
    assert (scored.metrics["diagnosis"].value, REASONING_NOT_REPLAYED in scored.deviations) == (100, True)
    assert server.seen[-1].body["max_tokens"] > server.seen[0].body["max_tokens"]


BROKEN = '{"tests": "CRP'


@pytest.mark.parametrize("name", ["laboratory_tests", "physical_examination"])
def test_a_call_with_broken_arguments_is_invalid_and_kept_and_goes_back_as_json(serve, name):
    def strict(seen):
        for message in seen.body["messages"]:
            for call in message.get("tool_calls", ()):
                json.loads(call["function"]["arguments"])
        return chat(None, tool_calls=[function_call(name, BROKEN)]) if len(seen.body["messages"]) == 2 else CONCLUDING

    scored = work_up_by_tools(serve(strict), "openai/m", out="run")
    assert [scored.metrics[name].value for name in ("diagnosis", "invalid_tools", "physical_examination")] == [
        100,
        1,
        0,
    ]
    assert json.dumps(f"An unusable tool call: {name}({BROKEN})") in everything_in("run")


@pytest.mark.parametrize(
    ("model", "slip", "concluding"),
    [
        ("openai/m", error(500, "Failed to parse input at pos 12: <tool_call>{"), CONCLUDING),
        ("openai/m", Http(500, {"error": "error parsing tool call: raw='{', err=unexpected end"}), CONCLUDING),
        (
            "gemini/gemini-3-flash",
            gemini(finish="MALFORMED_FUNCTION_CALL"),
            gemini({"functionCall": {"name": "final_diagnosis", "args": DIAGNOSIS}}),
        ),
    ],
)
def test_a_call_that_the_server_could_not_parse_is_the_models_invalid_step(serve, model, slip, concluding):
    server = serve(lambda seen: concluding if len(server.seen) > 1 else slip)
    scored = work_up_by_tools(server, model)
    assert (scored.metrics["diagnosis"].value, scored.metrics["invalid_tools"].value, len(server.seen)) == (100, 1, 2)
    if model.startswith("gemini/"):
        assert server.seen[1].body["contents"][1]["parts"][0]["thoughtSignature"]


def _no_constant(name):
    raise ValueError(name)


@settings(derandomize=True, max_examples=100)
@given(
    st.text('{}[]":,\\ aN1eud8-')
    | st.dictionaries(st.text(max_size=3), st.floats() | st.text(max_size=3)).map(json.dumps)
)
@example("")
@example('{"a": 1e999}')
@example('{"a": "\\ud800"}')
@example("[" * 5000)
def test_any_arguments_go_back_as_a_strict_json_object(arguments):
    sent = valid_arguments(ToolCall(id="c", name="order", arguments=arguments))
    parsed = json.loads(sent, parse_constant=_no_constant)
    assert isinstance(parsed, dict)
    json.dumps(parsed, ensure_ascii=False, allow_nan=False).encode()
    assert sent == arguments or parsed in ({}, {"unreadable_arguments": arguments})


@pytest.mark.parametrize(("model", "wrap"), [("openai/m", chat), ("anthropic/m", claude)])
def test_tools_that_llama_server_would_drop_are_described_and_read_from_the_text(serve, model, wrap):
    written = wrap(f"<tool_call>{json.dumps({'name': 'final_diagnosis', 'arguments': DIAGNOSIS})}</tool_call>")
    server = serve(written, software="llamacpp", props={"chat_template_caps": {"supports_tools": False}})
    scored = work_up_by_tools(server, model)
    assert (scored.metrics["diagnosis"].value, TOOLS_DESCRIBED in scored.deviations) == (100, True)
    assert ("tools" in server.seen[0].body, "laboratory_tests" in json.dumps(server.seen[0].body)) == (False, True)


def test_vllm_without_a_tool_parser_stops_the_run_and_names_its_flags(serve):
    rejection = error(400, '"auto" tool choice requires --enable-auto-tool-choice and --tool-call-parser to be set')
    with pytest.raises(BedsideError, match="Start vLLM with --enable-auto-tool-choice"):
        work_up_by_tools(server := serve(rejection, software="vllm"), "openai/m")
    assert len(server.seen) == 1
