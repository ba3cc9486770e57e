"""Requests and replies are checked against the types in each vendor's own SDK.

The providers' packages take seconds to import, so only the tests that check against them import them.
"""

import json
from pathlib import Path

import pytest

import bedside
from bedside import Message, Tool
from tests.support.scripted import DROP, Http, chat, error
from tests.support.tasks import Asking, ask
from tests.support.vendors import conforms

pytestmark = pytest.mark.usefixtures("quick_retries")

SCHEMA = {"type": "object", "properties": {"test": {"type": "string"}}, "required": ["test"]}
ORDER = Tool(name="order", description="Order a test.", parameters=SCHEMA)


def work_up(server, model, **settings):
    """A tool call, its result, and a constrained conclusion. Returns both replies and the last request."""

    async def work(models):
        talk = models.candidate.chat(system="You are a doctor.", user="Belly pain.")
        first = await talk.reply(tools=[ORDER])
        talk.tool_result(first.tool_calls[0], "CRP 90")
        return first, await talk.reply(tools=[ORDER], choices=["gout", "appendicitis"], stop=["END"])

    bedside.run(task := Asking(work), model, base_url=server.address, **settings)
    first, second = task.results[0]
    assert (first.tool_calls[0].name, json.loads(first.tool_calls[0].arguments)) == ("order", {"test": "CRP"})
    assert (second.text, second.outcome, second.usage.input_tokens, second.usage.output_tokens) == (
        "appendicitis",
        "ok",
        30,
        9,
    )
    return first, second, server.seen[-1]


CONCLUSION = '{"answer": "appendicitis"}'


def openai_script(seen):
    import openai.types.chat

    call = {"id": "c1", "type": "function", "function": {"name": "order", "arguments": '{"test": "CRP"}'}}
    message = {"content": CONCLUSION} if len(seen.body["messages"]) > 2 else {"content": None, "tool_calls": [call]}
    usage = {
        "prompt_tokens": 30,
        "completion_tokens": 9,
        "total_tokens": 39,
        "prompt_tokens_details": {"cached_tokens": 8},
    }
    choice = {"index": 0, "finish_reason": "stop", "message": {"role": "assistant", **message}}
    body = {"id": "r", "object": "chat.completion", "created": 0, "model": "m", "choices": [choice], "usage": usage}
    return openai.types.chat.ChatCompletion.model_validate(body).to_dict()


def test_openai(serve):
    import openai.types.chat

    _, reply, sent = work_up(serve(openai_script), "openai/m", reasoning_effort="low")
    assert conforms(openai.types.chat.completion_create_params.CompletionCreateParamsNonStreaming, sent.body)
    assert sent.body["messages"][-1] == {"role": "tool", "content": "CRP 90", "tool_call_id": "c1"}
    assert (sent.path, sent.body["reasoning_effort"], reply.usage.cached_tokens) == ("/v1/chat/completions", "low", 8)
    assert sent.body["response_format"]["json_schema"]["strict"]


@pytest.mark.parametrize(
    ("settings", "path"),
    [
        ({}, "/openai/v1/chat/completions"),
        ({"api_version": "2024-10-21"}, "/openai/deployments/ward/chat/completions?api-version=2024-10-21"),
    ],
)
def test_azure(serve, monkeypatch, settings, path):
    monkeypatch.setenv("AZURE_OPENAI_API_KEY", "azure-key")
    *_, sent = work_up(serve(openai_script), "azure/ward", **settings)
    assert (sent.path, sent.headers["api-key"], sent.body["model"]) == (path, "azure-key", "ward")


def test_anthropic(serve, monkeypatch):
    import anthropic.types

    thought = {"type": "thinking", "thinking": "Hmm.", "signature": "signed"}

    def script(seen):
        call = {"type": "tool_use", "id": "t1", "name": "order", "input": {"test": "CRP"}}
        content = [{"type": "text", "text": CONCLUSION}] if len(seen.body["messages"]) > 1 else [thought, call]
        usage = {"input_tokens": 22, "cache_read_input_tokens": 8, "output_tokens": 9}
        body = {"id": "r", "type": "message", "role": "assistant", "model": "m", "content": content, "usage": usage}
        return anthropic.types.Message.model_validate(body | {"stop_reason": "end_turn"}).to_dict()

    monkeypatch.setenv("ANTHROPIC_API_KEY", "anthropic-key")
    first, _, sent = work_up(
        serve(script), "anthropic/m", enable_thinking=True, reasoning_effort="low", temperature="none"
    )
    assert conforms(anthropic.types.message_create_params.MessageCreateParamsNonStreaming, sent.body)
    assert (sent.path, sent.headers["x-api-key"], sent.body["system"]) == (
        "/v1/messages",
        "anthropic-key",
        "You are a doctor.",
    )
    assert (first.reasoning, sent.body["messages"][1]["content"][0]) == ("Hmm.", thought)
    assert sent.body["messages"][2]["content"][0]["tool_use_id"] == "t1"


def test_anthropic_falls_back_to_a_thinking_budget(serve):
    rejection = error(400, "adaptive thinking is not supported on this model")
    answer = {"content": [{"type": "text", "text": "gout"}], "stop_reason": "end_turn"}
    server = serve(lambda seen: rejection if seen.body["thinking"]["type"] == "adaptive" else answer)
    reply = ask(server, model="anthropic/m", settings={"enable_thinking": True, "max_tokens": 4000})
    assert (reply.text, server.seen[-1].body["thinking"]["budget_tokens"]) == ("gout", 3000)


def test_gemini(serve, monkeypatch):
    from google.genai import types as gemini

    def script(seen):
        call = {"functionCall": {"name": "order", "args": {"test": "CRP"}}, "thoughtSignature": "c2lnbmVk"}
        parts = [{"text": CONCLUSION}] if len(seen.body["contents"]) > 1 else [{"text": "Hmm.", "thought": True}, call]
        usage = {"promptTokenCount": 30, "candidatesTokenCount": 4, "thoughtsTokenCount": 5}
        body = {
            "candidates": [{"content": {"role": "model", "parts": parts}, "finishReason": "STOP"}],
            "usageMetadata": usage,
        }
        gemini.GenerateContentResponse.model_validate(body)
        return body

    monkeypatch.setenv("GEMINI_API_KEY", "gemini-key")
    first, _, sent = work_up(serve(script), "gemini/m", reasoning_effort="low", top_k=3, temperature=0.5)
    body = sent.body
    assert gemini.GenerationConfig.model_validate(body["generationConfig"]).thinking_config.thinking_level == "LOW"
    assert gemini.Tool.model_validate(body["tools"][0]).function_declarations[0].parameters_json_schema == SCHEMA
    system, _, call, result = map(gemini.Content.model_validate, [body["systemInstruction"], *body["contents"]])
    assert (system.parts[0].text, call.parts[0].thought_signature, first.reasoning) == (
        "You are a doctor.",
        b"signed",
        "Hmm.",
    )
    assert (result.parts[0].function_response.name, result.parts[0].function_response.id) == ("order", None)
    assert (sent.path, sent.headers["x-goog-api-key"]) == ("/v1beta/models/m:generateContent", "gemini-key")


@pytest.mark.parametrize(
    ("body", "outcome"),
    [
        ({"promptFeedback": {"blockReason": "SAFETY"}}, "refused"),
        ({"candidates": [{"finishReason": "PROHIBITED_CONTENT"}]}, "refused"),
        ({"candidates": [{"finishReason": "MAX_TOKENS", "content": {"role": "model"}}]}, "cut_off"),
        ({"candidates": [{"finishReason": "STOP", "content": {}}]}, "empty"),
    ],
)
def test_gemini_outcomes(serve, body, outcome):
    from google.genai import types as gemini

    gemini.GenerateContentResponse.model_validate(body)
    assert ask(serve(body), model="gemini/m", settings={"accept_unanswered": True}).outcome == outcome


def test_gemini_log_probabilities(serve):
    from google.genai import types as gemini

    result = {
        "chosenCandidates": [{"token": "A", "logProbability": -0.1}],
        "topCandidates": [{"candidates": [{"token": "A"}]}],
    }
    body = {"candidates": [{"content": {"parts": [{"text": "A"}]}, "logprobsResult": result}]}
    gemini.GenerateContentResponse.model_validate(body)
    assert ask(serve(body), model="gemini/m", logprobs=True).logprobs[0].logprob == -0.1


@pytest.mark.parametrize(("quota", "waits"), [("RequestsPerMinute", True), ("RequestsPerDay", False)])
def test_geminis_limit_per_minute_passes_and_its_daily_quota_does_not(serve, triage, quota, waits):
    details = [{"violations": [{"quotaId": quota}]}, {"retryDelay": "0.2s"}]
    limited = error(429, "You exceeded your current quota", status="RESOURCE_EXHAUSTED", details=details)
    server = serve(
        lambda seen: {"candidates": [{"content": {"parts": [{"text": "urgent"}]}}]} if seen.attempt else limited
    )
    assert bedside.run(triage(1), "gemini/m", base_url=server.address).complete == waits
    assert (server.seen[-1].time - server.seen[0].time >= 0.2) == waits


def test_ollama(serve):
    import ollama._types

    def script(seen):
        call = {"function": {"name": "order", "arguments": {"test": "CRP"}}}
        message = (
            {"content": CONCLUSION} if len(seen.body["messages"]) > 2 else {"thinking": "Hmm.", "tool_calls": [call]}
        )
        body = {"message": {"role": "assistant", **message}, "done": True, "prompt_eval_count": 30, "eval_count": 9}
        return ollama.ChatResponse.model_validate(body).model_dump()

    first, _, sent = work_up(serve(script), "ollama/m", enable_thinking=True, context_length=8192)
    request = ollama._types.ChatRequest.model_validate(sent.body)
    assert sent.body["options"].keys() <= ollama.Options.model_fields.keys()
    assert (sent.path, request.think, sent.body["options"]["num_ctx"], sent.body["truncate"]) == (
        "/api/chat",
        True,
        8192,
        False,
    )
    assert (first.reasoning, sent.body["messages"][-1]["tool_name"]) == ("Hmm.", "order")


def test_enable_thinking_reaches_the_servers_template_beside_extra_fields(serve):
    ask(server := serve(), settings={"enable_thinking": "false", "extra_body": '{"chat_template_kwargs": {"tone": 1}}'})
    assert server.seen[0].body["chat_template_kwargs"] == {"enable_thinking": False, "tone": 1}


def test_a_prefill_is_continued_or_else_asked_for_and_recorded(serve):
    native = ask(server := serve(chat(" gout")), prefill="Diagnosis:")
    assert server.seen[0].body["messages"][-1] == {"role": "assistant", "content": "Diagnosis:"}
    assert (native.text, native.deviations) == (" gout", ())

    rejection = error(400, "Unrecognized request arguments supplied: add_generation_prompt, continue_final_message")
    server = serve(lambda seen: rejection if "continue_final_message" in seen.body else chat("Diagnosis: gout"))
    asked = ask(server, prefill="Diagnosis:")
    assert (asked.text, "prefill" in asked.deviations[0]) == (" gout", True)
    assert server.seen[-1].last.endswith("Diagnosis:")


@pytest.mark.parametrize("constraint", [{"choices": ["gout"]}, {"schema": SCHEMA}])
def test_a_server_that_ignores_a_constraint_is_found_out(serve, constraint):
    assert "broke its constraint" in ask(serve(chat('{"other": 1}')), **constraint).deviations[-1]


@pytest.mark.parametrize(("software", "field"), [("vllm", "structured_outputs"), ("other", "response_format")])
def test_a_choice_is_enforced_bare_where_the_server_can(serve, software, field):
    server = serve(
        lambda seen: chat('{"answer": "gout"}' if "response_format" in seen.body else "gout"), software=software
    )
    reply = ask(server, choices=["gout", "flu"])
    assert (reply.text, field in server.seen[0].body, len(reply.deviations)) == ("gout", True, software == "other")


@pytest.mark.parametrize(
    ("settings", "prompt"),
    [
        ({"api": "completions"}, "Be brief.\n\nUser: Pain?\nAssistant: Dx:"),
        ({"role_tags": '{"user": ["<u>", "</u>"], "assistant": ["<a>", "</a>"]}'}, "<u>Be brief.\n\nPain?</u><a>Dx:"),
        ({"chat_template": "own.jinja"}, "system=Be brief.|user=Pain?|>Dx:"),
    ],
)
def test_base_models_get_plain_text(serve, settings, prompt):
    Path("own.jinja").write_text(
        "{% for m in messages %}{{ m.role }}={{ m.content }}|{% endfor %}{{ '>' if add_generation_prompt }}"
    )
    server = serve({"choices": [{"text": " gout", "finish_reason": "stop"}]})
    reply = ask(server, [Message("user", "Pain?")], system="Be brief.", prefill="Dx:", settings=settings)
    assert (server.seen[0].path, server.seen[0].body["prompt"], reply.text) == ("/v1/completions", prompt, " gout")


@pytest.mark.parametrize(
    ("software", "counted", "limit"),
    [
        ("vllm", {"count": 1000, "max_model_len": 4096}, 3096),
        ("vllm", Http(404), 3096),
        ("vllm", DROP, 3096),
        ("sglang", None, 3096),
        ("other", None, 3096),
        ("llamacpp", None, None),
    ],
)
def test_a_plain_completion_without_a_limit_does_not_get_the_default_of_16_tokens(serve, software, counted, limit):
    def complete(seen):
        if (asked := seen.body.get("max_tokens", 16)) > 3096:
            message = f"The maximum context length is 4096 tokens (1000 in the messages, {asked} in the output)"
            return error(400, message)
        return {"choices": [{"text": "gout", "finish_reason": "stop"}]}

    server = serve(complete, software=software, tokenize=counted)
    reply = ask(server, settings={"api": "completions", "max_tokens": "none"})
    assert (reply.text, server.seen[-1].body.get("max_tokens")) == ("gout", limit)


def test_a_base_model_can_call_tools_in_text(serve):
    text = 'Let me see. <tool_call>{"name": "order", "arguments": {"test": "CRP"}}</tool_call>\nUser: more'
    server = serve(Http(200, {"choices": [{"text": text}]}))
    reply = ask(server, tools=[ORDER], settings={"api": "completions"})
    assert (reply.text, reply.tool_calls[0].arguments) == ("Let me see.", '{"test": "CRP"}')
    assert "Order a test." in server.seen[0].body["prompt"]


def anthropic_text(text, **fields):
    return {"content": [{"type": "text", "text": text}], "stop_reason": "end_turn", **fields}


@pytest.mark.parametrize(
    ("model", "software", "body", "settings"),
    [
        ("anthropic/m", "other", anthropic_text("[1]]", id="msg_1"), {}),
        ("ollama/m", "other", {"message": {"content": "[1]]"}, "done": True}, {}),
        ("openai/m", "vllm", chat("[1]]"), {}),
        ("openai/m", "llamacpp", chat("[[1]]"), {}),
        ("anthropic/m", "llamacpp", anthropic_text("[[1]]", id="chatcmpl-1"), {}),
        ("anthropic/m", "other", anthropic_text("[[1]]", id="msg_1"), {"prefill": "instruct"}),
    ],
)
def test_a_prefill_is_removed_only_where_the_server_repeats_it(serve, model, software, body, settings):
    assert ask(serve(body, software=software), model=model, prefill="[", settings=settings).text == "[1]]"
