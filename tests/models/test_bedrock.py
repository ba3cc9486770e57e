"""Bedrock's Converse API, against botocore's own client, service model and signatures."""

import datetime
import json
import sys
from base64 import b64decode, b64encode
from pathlib import Path

import botocore.session
import pytest
from botocore.parsers import create_parser
from botocore.validate import validate_parameters

import bedside
from bedside import BedsideError, Message, Tool
from bedside.models.config import Config
from bedside.models.registry import find_model
from bedside.models.remote.dialects.bedrock import CALLS_AS_TEXT, OPENED_FOR_USER
from tests.support.clouds import all_text_in, aws_error, converse, printing
from tests.support.scripted import said
from tests.support.tasks import Asking
from tests.support.vendors import DIAGNOSIS, work_up_by_tools

pytestmark = pytest.mark.usefixtures("quick_retries")

CLAUDE, LLAMA = "eu.anthropic.claude-sonnet-4-5-20250929-v1:0", "meta.llama3-3-70b-instruct-v1:0"
PROFILE = "arn:aws:bedrock:eu-central-1:123456789012:application-inference-profile/a1b2c3"
KEYS = {
    "ACCESS_KEY_ID": "ASIAEXAMPLE0000001",
    "SECRET_ACCESS_KEY": "made/up+secret",
    "SESSION_TOKEN": "made-up-session",
}
SCHEMA = {"type": "object", "properties": {"test": {"type": "string"}}, "required": ["test"]}
ORDER = Tool(name="order", description="Order a test.", parameters=SCHEMA)
CALL = {"toolUse": {"toolUseId": "t1", "name": "order", "input": {"test": "CRP"}}}
CACHE_POINT = {"cachePoint": {"type": "default"}}


@pytest.fixture(autouse=True)
def _signed_in(monkeypatch):
    for name, value in KEYS.items():
        monkeypatch.setenv(f"AWS_{name}", value)
    monkeypatch.setenv("AWS_REGION", "eu-central-1")


@pytest.fixture(scope="module")
def operation():
    return botocore.session.Session().get_service_model("bedrock-runtime").operation_model("Converse")


def as_botocore_has_it(body):
    """On the wire, bytes are base64."""
    return json.loads(
        json.dumps(body),
        object_hook=lambda table: {k: b64decode(v) if k == "redactedContent" else v for k, v in table.items()},
    )


@pytest.fixture
def bedrock(serve, operation):
    """Starts a server whose requests and replies must all fit botocore's service model."""
    servers, replies = [], []

    def start(script):
        def recorded(seen):
            replies.append(reply := script(seen) if callable(script) else script)
            return reply

        servers.append(serve(recorded))
        return servers[-1]

    yield start
    for seen in (seen for server in servers for seen in server.seen):
        validate_parameters(as_botocore_has_it(seen.body) | {"modelId": "m"}, operation.input_shape)
    for reply in replies:
        if isinstance(reply, dict):
            validate_parameters(as_botocore_has_it(reply), operation.output_shape)
            assert reply["stopReason"] in operation.output_shape.members["stopReason"].enum


def run(server, work, model=CLAUDE, **settings):
    outcome = bedside.run(task := Asking(work), f"bedrock/{model}", base_url=server.address, **settings)
    return task.results[0] if outcome.complete else outcome


def ask(server, model=CLAUDE, request=None, **settings):
    return run(server, lambda models: models.candidate.ask("Belly pain.", **request or {}), model, **settings)


@pytest.mark.parametrize("model", [CLAUDE, PROFILE])
def test_address_and_signature_are_those_of_botocores_client(bedrock, monkeypatch, model):
    monkeypatch.setattr("botocore.auth.get_current_datetime", lambda: datetime.datetime(2026, 1, 2, 3, 4, 5))  # noqa: DTZ001
    server = bedrock(converse("Größe"))
    ask(server, model, {"system": "Você é médica."})
    (ours,) = server.seen
    client = botocore.session.Session().create_client("bedrock-runtime", "eu-central-1", endpoint_url=server.address)
    # The same bytes, since the two differ in their white space.
    client.meta.events.register("before-call", lambda params, **_: params.update(body=ours.content))
    client.converse(modelId=model, **ours.body)
    theirs = server.seen[-1]
    assert ours.path == theirs.path
    assert "/20260102/eu-central-1/bedrock/aws4_request" in ours.headers["authorization"]
    for header in ("authorization", "x-amz-date", "x-amz-security-token"):
        assert ours.headers[header] == theirs.headers[header]


def test_a_work_up_replays_signed_reasoning_and_constrains_its_conclusion(bedrock):
    thoughts = [
        {"reasoningContent": {"reasoningText": {"text": "Hmm.", "signature": "signed"}}},
        {"text": "First a test."},
        {"reasoningContent": {"redactedContent": b64encode(b"\xff hidden").decode()}},
    ]
    conclusion = converse('{"answer": "gout"}', inputTokens=5, cacheReadInputTokens=80, cacheWriteInputTokens=15)
    server = bedrock(
        lambda seen: conclusion if seen.body["messages"][1:] else converse(*thoughts, CALL, stop="tool_use")
    )

    async def work(models):
        talk = models.candidate.chat(system="You are a doctor.", user="Belly pain.")
        first = await talk.reply(tools=[ORDER])
        talk.tool_result(first.tool_calls[0], "CRP 90")
        return first, await talk.reply(tools=[ORDER], choices=["gout", "appendicitis"])

    first, second = run(server, work, enable_thinking=True, reasoning_effort="low", top_k=5, max_tokens=2000)
    assert (first.reasoning, first.tool_calls[0].arguments, second.text) == ("Hmm.", '{"test": "CRP"}', "gout")
    usage = second.usage
    assert (usage.input_tokens, usage.cached_tokens, usage.cache_write_tokens) == (100, 80, 15)
    sent = server.seen[-1].body
    assert [block for block in sent["messages"][1]["content"] if block != CACHE_POINT] == [*thoughts, CALL]
    assert sent["messages"][2]["content"] == [
        {"toolResult": {"toolUseId": "t1", "content": [{"text": "CRP 90"}]}},
        CACHE_POINT,
    ]
    assert sent["additionalModelRequestFields"]["thinking"]["type"] == "adaptive"
    assert (sent["additionalModelRequestFields"]["top_k"], sent["outputConfig"]["effort"]) == (5, "low")
    schema = json.loads(sent["outputConfig"]["textFormat"]["structure"]["jsonSchema"]["schema"])
    assert schema["properties"]["answer"]["enum"] == ["gout", "appendicitis"]
    assert sent["toolConfig"]["tools"][0]["toolSpec"]["inputSchema"] == {"json": SCHEMA}
    assert sent["inferenceConfig"]["maxTokens"] == 2000


def test_another_family_gets_no_cache_point_no_unsigned_reasoning_and_no_orphaned_calls(bedrock):
    thought = {"reasoningContent": {"reasoningText": {"text": "Hmm."}}}
    server = bedrock(
        lambda seen: converse(thought, CALL, stop="tool_use") if "toolConfig" in seen.body else converse("x")
    )

    async def work(models):
        talk = models.candidate.chat(system="You are a doctor. " * 100)
        talk.messages += [Message("assistant", "What brings you in?"), Message("user", "Belly pain.")]
        for _ in range(2):
            talk.tool_result((await talk.reply(tools=[ORDER])).tool_calls[0], "")
        return await talk.reply()

    reply = run(server, work, LLAMA)
    assert {OPENED_FOR_USER, CALLS_AS_TEXT} <= set(reply.deviations)
    assert all(seen.body["messages"][0]["role"] == "user" for seen in server.seen)
    assert not any(word in seen.content for seen in server.seen for word in (b"cachePoint", b"reasoningContent"))
    assert b"toolUse" in server.seen[1].content
    assert b"toolUse" not in server.seen[2].content


@pytest.mark.parametrize(
    ("model", "settings", "fields"),
    [
        ("openai.gpt-oss-120b-1:0", {"reasoning_effort": "low"}, {"reasoning_effort": "low"}),
        ("eu.amazon.nova-2-lite-v1:0", {"enable_thinking": False}, {"reasoningConfig": {"type": "disabled"}}),
        (
            "eu.amazon.nova-2-lite-v1:0",
            {"reasoning_effort": "high"},
            {"reasoningConfig": {"type": "enabled", "maxReasoningEffort": "high"}},
        ),
    ],
)
def test_reasoning_is_asked_for_in_each_familys_own_field(bedrock, model, settings, fields):
    ask(server := bedrock(converse("x")), model, **settings)
    assert server.seen[-1].body["additionalModelRequestFields"] == fields
    assert "outputConfig" not in server.seen[-1].body


def test_a_setting_that_the_family_lacks_is_refused(bedrock):
    with pytest.raises(BedsideError, match="has no top_k setting"):
        ask(bedrock(converse("x")), LLAMA, top_k=3)


def test_a_model_that_reasons_gets_room_for_it(bedrock):
    def script(seen):
        if seen.body["inferenceConfig"]["maxTokens"] > 8192:
            words = "The maximum tokens you requested exceeds the model limit of 8192. Try again with a lower value."
            return aws_error(400, "ValidationException", words)
        if seen.body["inferenceConfig"]["maxTokens"] > 1000:
            return converse("gout")
        return converse({"reasoningContent": {"reasoningText": {"text": "Let me"}}}, stop="max_tokens", outputTokens=64)

    reply = ask(bedrock(script), "deepseek.r1-v1:0", {"max_tokens": 64})
    assert (reply.outcome, reply.text) == ("ok", "gout")


@pytest.mark.parametrize(
    ("response", "outcome", "text"),
    [
        (converse("Sorry, the model cannot answer this.", stop="guardrail_intervened"), "refused", ""),
        (converse(stop="content_filtered"), "refused", ""),
        (converse("gou", stop="max_tokens"), "cut_off", "gou"),
        (converse("gou", stop="model_context_window_exceeded"), "cut_off", "gou"),
        (converse("gout", stop="stop_sequence"), "ok", "gout"),
        (converse({"citationsContent": {"content": [{"text": "gout"}]}}), "ok", "gout"),
        (aws_error(400, "ValidationException", "Input is too long for requested model."), "too_long", ""),
        (aws_error(400, "ValidationException", "Too many input tokens. Max input tokens: 8192"), "too_long", ""),
    ],
)
def test_outcomes(bedrock, response, outcome, text):
    reply = ask(bedrock(response), accept_unanswered=True)
    assert (reply.outcome, reply.text) == (outcome, text)


def test_malformed_output_is_never_scored(bedrock):
    assert not ask(bedrock(converse("gout", stop="malformed_model_output"))).complete


@pytest.mark.parametrize(
    "fault",
    [
        aws_error(429, "ThrottlingException", "Too many tokens, please wait before trying again."),
        aws_error(400, "ServiceQuotaExceededException", "Your request exceeds the service quota."),
        aws_error(429, "ModelNotReadyException", "Model is not ready for inference."),
        aws_error(408, "ModelTimeoutException", "Model has timed out in processing the request."),
        aws_error(424, "ModelErrorException", "The system encountered an unexpected error during processing."),
        aws_error(503, "ServiceUnavailableException", "Bedrock is unable to process your request."),
    ],
)
def test_throttling_and_passing_faults_are_asked_again(bedrock, operation, fault):
    response = {"status_code": fault.status, "body": json.dumps(fault.body).encode()}
    headers = {name.lower(): value for name, value in fault.headers.items()}
    parsed = create_parser("rest-json").parse(response | {"headers": headers}, operation.output_shape)
    assert parsed["Error"]["Code"] in operation.service_model.shape_names
    reply = ask(bedrock(lambda seen: converse("gout") if seen.attempt else fault))
    assert (reply.text, reply.attempts) == ("gout", 2)


@pytest.mark.parametrize(
    ("status", "name", "message", "status_of_command", "words"),
    [
        (429, "ThrottlingException", "Too many tokens per day, please wait before trying again.", 1, "used up"),
        (400, "ValidationException", "The provided model identifier is invalid.", 2, "model's name"),
        (400, "ValidationException", "Model ID m with on-demand throughput isn’t supported.", 2, "inference_profile"),
        (403, "AccessDeniedException", "User is not authorized to perform this.", 2, "bedrock:InvokeModel"),
        (403, "UnrecognizedClientException", "The security token made-up-session is invalid.", 2, "Sign in again"),
    ],
)
def test_a_fault_of_every_call_stops_the_run(bedrock, cli, triage, status, name, message, status_of_command, words):
    server = bedrock(aws_error(status, name, message))
    outcome = cli("run", triage(), "--model", f"bedrock/{CLAUDE}", "--base-url", server.address, "--out", "run")
    assert (outcome.exit_code, len(server.seen) <= 2) == (status_of_command, True)
    assert words in " ".join(outcome.output.split())
    assert not any(secret in outcome.output + all_text_in("run") for secret in KEYS.values())


def test_what_a_model_rejects_is_given_up_in_turn(bedrock):
    def script(seen):
        if b"cachePoint" in seen.content:
            words = "You invoked an unsupported model or your request did not allow prompt caching."
            return aws_error(403, "AccessDeniedException", words)
        if "system" in seen.body:
            return aws_error(400, "ValidationException", "This model doesn't support system messages.")
        for field in seen.body["inferenceConfig"].keys() & {"temperature", "stopSequences"}:
            return aws_error(400, "ValidationException", f"This model doesn't support the {field} field.")
        return converse("gout END of it")

    request = {"system": "You are a doctor. " * 100, "temperature": 0, "stop": ["END"], "max_tokens": 50}
    reply = ask(server := bedrock(script), PROFILE, request)
    assert reply.text == "gout"
    assert server.seen[0].body["system"][-1] == CACHE_POINT
    assert server.seen[-1].body["inferenceConfig"] == {"maxTokens": 50}
    assert any("no temperature" in deviation for deviation in reply.deviations)


def test_a_roles_credentials_are_fetched_again_when_they_expire(bedrock, triage, monkeypatch):
    for name in KEYS:
        monkeypatch.delenv(f"AWS_{name}")
    sets = [{"Version": 1, "AccessKeyId": f"ASIA{n}", "SecretAccessKey": f"secret-number-{n}"} for n in (1, 2)]
    command = " ".join(printing(*map(json.dumps, sets)))
    Path("aws-config").write_text(f"[profile ward]\ncredential_process = {command}\n")
    monkeypatch.setenv("AWS_CONFIG_FILE", "aws-config")
    monkeypatch.setenv("AWS_PROFILE", "ward")

    def script(seen):
        if len(server.seen) > 3 and "ASIA1" in seen.headers["authorization"]:
            return aws_error(403, "ExpiredTokenException", "The security token included in the request is expired")
        return converse(said(seen))

    server = bedrock(script)
    (result,) = bedside.run(
        triage(), f"bedrock/{CLAUDE}", base_url=server.address, input_price=2, output_price=10
    ).results
    assert (result.n, result.metrics["accuracy"].value) == (10, 80)
    assert result.usage["candidate"].cost == pytest.approx(10 * (100 * 2 + 10 * 10) / 1e6)


def test_an_api_key_is_a_bearer_token_and_needs_no_botocore(bedrock, monkeypatch):
    monkeypatch.setenv("AWS_BEARER_TOKEN_BEDROCK", "ABSKmade-up-key")
    monkeypatch.setitem(sys.modules, "botocore", None)
    ask(server := bedrock(converse("x")))
    assert server.seen[0].headers["authorization"] == "Bearer ABSKmade-up-key"
    monkeypatch.delenv("AWS_BEARER_TOKEN_BEDROCK")
    with pytest.raises(BedsideError, match='the "bedrock" extra'):
        ask(server, LLAMA)


def test_without_credentials_nothing_is_sent(bedrock, monkeypatch):
    for name in KEYS:
        monkeypatch.delenv(f"AWS_{name}")
    with pytest.raises(BedsideError, match="aws sso login"):
        ask(server := bedrock(converse("x")))
    assert not server.seen


def address_of(model, **settings):
    return find_model(f"bedrock/{model}", settings, Config()).address


@pytest.mark.parametrize("region", ["us-east-1", "us-gov-west-1", "eusc-de-east-1"])
def test_the_host_is_the_one_that_botocore_resolves(region):
    client = botocore.session.Session().create_client("bedrock-runtime", region)
    assert address_of(CLAUDE, region=region) == client.meta.endpoint_url


def test_the_region_is_the_arns_or_the_profiles_and_is_never_guessed(monkeypatch):
    monkeypatch.delenv("AWS_REGION")
    assert ".eu-central-1." in address_of(PROFILE)
    with pytest.raises(BedsideError, match="needs a region"):
        address_of(CLAUDE)
    with pytest.raises(BedsideError, match="is not written like one"):
        address_of(CLAUDE, region="example.org/")
    Path("aws-config").write_text("[default]\nregion = eu-west-3\n")
    monkeypatch.setenv("AWS_CONFIG_FILE", "aws-config")
    assert ".eu-west-3." in address_of(CLAUDE)


def test_the_guard_names_the_regions_host_for_the_judge_too(triage):
    task = triage()
    Path(task).write_text(Path(task).read_text().partition("answer =")[0] + 'answer = "text"\n')
    with pytest.raises(BedsideError, match=r"bedrock-runtime\.eu-west-1\.amazonaws\.com:443, is not declared"):
        bedside.run(task, "baseline/majority", judge=f"bedrock/{CLAUDE}", region="eu-west-1", dry_run=True)


def test_each_call_that_bedrock_could_not_parse_goes_back_under_an_id_of_its_own(serve):
    final = converse({"toolUse": {"toolUseId": "t1", "name": "final_diagnosis", "input": DIAGNOSIS}}, stop="tool_use")
    server = serve(lambda seen: converse(stop="malformed_tool_use") if len(server.seen) < 3 else final)
    assert work_up_by_tools(server, f"bedrock/{CLAUDE}").metrics["diagnosis"].value == 100
    blocks = [block for turn in server.seen[-1].body["messages"] for block in turn["content"]]
    assert [block["toolUse"]["toolUseId"] for block in blocks if "toolUse" in block] == ["call00000", "call00001"]
