"""OpenAI's Responses API. Requests and replies are checked against the types in its SDK, which is slow to import."""

import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import bedside
from bedside import BedsideError, Message
from bedside.models.remote.adapter import RESPONSES_DEMANDED
from bedside.models.remote.dialects.dialect import BrokenOffError
from bedside.models.remote.dialects.responses import Responses
from bedside.models.settings import ModelSettings
from tests.support.scripted import chat, error, said
from tests.support.tasks import ask
from tests.support.vendors import DIAGNOSIS, conforms, output_message, response, work_up_by_tools

pytestmark = pytest.mark.usefixtures("quick_retries")

RESPONSES = {"api": "responses"}
THOUGHT = {
    "type": "reasoning",
    "id": "rs_1",
    "summary": [{"type": "summary_text", "text": "Examine first."}],
    "encrypted_content": "sealed",
}
ONLY_RESPONSES = error(
    404, "This model is only supported in v1/responses and not in v1/chat/completions.", param="model"
)
NO_TOOLS_IN_CHAT = error(
    400,
    "Function tools with reasoning_effort are not supported for this model in /v1/chat/completions. "
    "To use function tools, use /v1/responses or set reasoning_effort to 'none'.",
    param="reasoning_effort",
)


def call(name, arguments, call_id="call_1"):
    written = arguments if isinstance(arguments, str) else json.dumps(arguments)
    return {"type": "function_call", "id": "fc_1", "call_id": call_id, "name": name, "arguments": written}


def doctor(first_turn):
    return lambda seen: (
        response(*first_turn) if len(seen.body["input"]) == 2 else response(call("final_diagnosis", DIAGNOSIS))
    )


@pytest.mark.slow
def test_requests_and_replies_are_of_the_vendors_types(serve):
    from openai.types.responses import Response, response_create_params

    remark = output_message("I will examine her.", phase="commentary")
    first_turn = [THOUGHT, remark, call("physical_examination", {})]
    logprob = {"token": "{", "bytes": [123], "logprob": -0.5, "top_logprobs": []}
    chosen = response(output_message('{"answer": "gout"}', [logprob]), reasoning_tokens=7)
    for body in (response(*first_turn), chosen, response(incomplete="max_output_tokens")):
        Response.model_validate(body)

    ward, clinic = serve(doctor(first_turn)), serve(chosen)
    scored = work_up_by_tools(ward, "openai/m", api="responses", reasoning_effort="low", top_p=0.9)
    turns = [Message("user", "Toe pain."), Message("assistant", "Which toe?"), Message("user", "The big one.")]
    reply = ask(clinic, turns, system="Be brief.", choices=["gout", "flu"], logprobs=True, settings=RESPONSES)

    assert (scored.metrics["diagnosis"].value, reply.text, reply.logprobs[0].logprob) == (100, "gout", -0.5)
    for seen in (*ward.seen, *clinic.seen):
        assert conforms(response_create_params.ResponseCreateParamsNonStreaming, seen.body)
        assert (seen.path, seen.body["store"]) == ("/v1/responses", False)
    assert ward.seen[1].body["input"][2:5] == first_turn
    assert ward.seen[1].body["input"][5]["call_id"] == "call_1"
    assert (ward.seen[0].body["reasoning"], ward.seen[0].body["tools"][0]["strict"]) == ({"effort": "low"}, False)
    assert clinic.seen[0].body["text"]["format"]["strict"]


def test_reasoning_that_is_only_an_id_is_not_sent_back(serve):
    server = serve(doctor([{"type": "reasoning", "id": "rs_1", "summary": []}, call("physical_examination", {})]))
    work_up_by_tools(server, "openai/m", **RESPONSES)
    assert [(item["type"], "id" in item) for item in server.seen[1].body["input"][2:]] == [
        ("function_call", False),
        ("function_call_output", False),
    ]


def test_broken_arguments_go_back_as_json_beside_their_reasoning(serve):
    server = serve(doctor([THOUGHT, call("laboratory_tests", '{"tests": "CRP')]))
    work_up_by_tools(server, "openai/m", **RESPONSES)
    thought, sent_back = server.seen[1].body["input"][2:4]
    assert (thought, json.loads(sent_back["arguments"])) == (THOUGHT, {"unreadable_arguments": '{"tests": "CRP'})


def test_a_model_without_encrypted_reasoning_is_asked_without_it(serve):
    rejection = error(400, "Encrypted content is not supported with this model.", param="include")
    server = serve(lambda seen: rejection if "include" in seen.body else response(call("final_diagnosis", DIAGNOSIS)))
    assert work_up_by_tools(server, "openai/m", **RESPONSES).outcomes == {"ok": 1}


def test_commentary_and_summaries_are_reasoning_and_not_the_answer(serve):
    output = (
        THOUGHT,
        output_message("Perhaps routine.", phase="commentary"),
        output_message("urgent", phase="final_answer"),
    )
    reply = ask(serve(response(*output)), settings=RESPONSES)
    assert (reply.text, reply.reasoning) == ("urgent", "Examine first.\n\nPerhaps routine.")


REFUSAL = output_message("") | {"content": [{"type": "refusal", "refusal": "I cannot say that it is urgent."}]}


@pytest.mark.parametrize(
    ("body", "outcome", "text"),
    [
        (response("urgent, since", incomplete="max_output_tokens"), "cut_off", "urgent, since"),
        (response("urgent, since", incomplete="content_filter"), "refused", ""),
        (response(REFUSAL), "refused", ""),
        (response(status="failed", error={"code": "bio_policy", "message": "Flagged."}), "refused", ""),
        (error(400, "Your input exceeds the context window.", code="context_length_exceeded"), "too_long", ""),
        (response(), "empty", ""),
    ],
)
def test_outcomes(serve, body, outcome, text):
    reply = ask(serve(body), settings=RESPONSES | {"accept_unanswered": True})
    assert (reply.outcome, reply.text) == (outcome, text)


@pytest.mark.parametrize(
    "unfinished",
    [
        response("routine", status="in_progress"),
        response("routine", incomplete="steered"),
        # Its text must not be read as the error's.
        response("routine: the prompt is too long", status="failed", error={"code": "server_error", "message": "Oh."}),
    ],
)
def test_a_response_that_did_not_finish_is_asked_again_and_metered(serve, unfinished):
    reply = ask(serve(lambda seen: response("urgent") if seen.attempt else unfinished), settings=RESPONSES)
    assert (reply.text, reply.usage.input_tokens) == ("urgent", 1000)


def test_llama_servers_cut_reply_is_told_by_its_length(serve):
    reply = ask(serve(response("It could be"), software="llamacpp"), settings=RESPONSES | {"max_tokens": 10})
    assert reply.outcome == "cut_off"


@pytest.mark.parametrize(
    ("model", "options", "path"),
    [
        ("openai/m", {}, "/v1/responses"),
        ("azure/m", {}, "/openai/v1/responses"),
        ("azure/m", {"api_version": "2025-04-01-preview"}, "/openai/responses?api-version=2025-04-01-preview"),
    ],
)
def test_it_is_taken_unasked_for_a_model_that_has_no_other(serve, triage, model, options, path):
    server = serve(lambda seen: response(said(seen)) if "input" in seen.body else ONLY_RESPONSES)
    prices = {"input_price": 1000, "cached_input_price": 100, "output_price": 0}
    (scored,) = bedside.run(triage(5), model, base_url=server.address, **options, **prices).results
    assert (scored.metrics["accuracy"].value, scored.deviations) == (80, [RESPONSES_DEMANDED])
    assert [seen.path for seen in server.seen[1:]] == [path] * 5
    assert scored.usage["candidate"].cost == pytest.approx(5 * (0.1 + 0.01 + 0.375))
    assert bedside.run("triage.toml", model, base_url=server.address, **options).complete
    assert len(server.seen) == 6


@pytest.mark.parametrize("options", [{}, {"reasoning_effort": "medium"}])
def test_it_is_taken_unasked_where_only_it_has_tools(serve, options):
    concluding = response(call("final_diagnosis", DIAGNOSIS))
    server = serve(lambda seen: concluding if "input" in seen.body else NO_TOOLS_IN_CHAT)
    assert work_up_by_tools(server, "openai/m", **options).metrics["diagnosis"].value == 100
    assert server.seen[-1].body.get("reasoning", {}).get("effort") == options.get("reasoning_effort")


def test_calls_in_flight_follow_the_change_of_api(serve, triage):
    def script(seen):
        if "input" in seen.body:
            return response(said(seen))
        return chat(said(seen)) | {"model": "gpt"} if "number 0 " in seen.last else ONLY_RESPONSES

    assert bedside.run(triage(), "openai/m", base_url=serve(script).url).results[0].outcomes == {"ok": 10}


@pytest.mark.parametrize(
    ("model", "options", "words"),
    [
        ("openai/m", {"api": "chat"}, "needs the Responses API.* Give api=responses"),
        ("anthropic/m", RESPONSES, "is for openai/ and azure/"),
        ("hf/org/m", RESPONSES, "is for openai/ and azure/"),
        ("openai/m", RESPONSES | {"role_tags": '{"user": ["<", ">"]}'}, "Leave out api=responses"),
        ("openai/m", RESPONSES | {"top_k": 5}, "has no top_k setting"),
    ],
)
def test_what_cannot_be_had_is_named(serve, triage, model, options, words):
    address = {} if model.startswith("hf/") else {"base_url": serve(ONLY_RESPONSES).url}
    with pytest.raises(BedsideError, match=words):
        bedside.run(triage(1), model, **address, **options)


_JSON = st.recursive(
    st.none() | st.integers() | st.sampled_from(["message", "output_text", "reasoning", "function_call", "refusal"]),
    lambda inner: (
        st.lists(inner, max_size=3)
        | st.dictionaries(
            st.sampled_from(["type", "content", "text", "summary", "name", "call_id", "arguments"]), inner
        )
    ),
    max_leaves=12,
)


@settings(derandomize=True, max_examples=100)
@given(_JSON)
def test_any_output_is_read_as_text_or_rejected_as_a_wrong_shape(output):
    try:
        completion = Responses("m", ModelSettings()).read({"output": output})
    except (BrokenOffError, LookupError, TypeError, ValueError, AttributeError):
        return
    assert isinstance(completion.content + completion.reasoning + completion.detail, str)


@pytest.mark.parametrize("demand", [ONLY_RESPONSES, NO_TOOLS_IN_CHAT])
@pytest.mark.parametrize("lacks_route", [True, False])
def test_a_gateway_that_does_not_pass_on_the_demanded_api_is_named_as_the_cause(serve, demand, lacks_route):
    server = serve(lambda seen: error(404) if lacks_route and seen.path == "/v1/responses" else demand)
    with pytest.raises(BedsideError, match="needs the Responses API for this task, but its server does not serve that"):
        work_up_by_tools(server, "openai/m")
    assert [seen.path for seen in server.seen] == ["/v1/chat/completions", "/v1/responses"]


def test_a_demand_for_the_api_that_is_in_use_is_not_blamed_on_the_models_name(serve):
    with pytest.raises(BedsideError, match="its server does not serve that"):
        ask(serve(ONLY_RESPONSES), settings=RESPONSES)
