"""Keys from a command, Bearer tokens and extra headers, and the places where no secret may appear."""

import asyncio
import json
import math
import shlex
import socket
import sys
import threading
from pathlib import Path

import pytest
from hypothesis import given, seed, settings
from hypothesis import strategies as st

import bedside
from bedside import BedsideError
from bedside.models.remote import transport
from bedside.models.remote.credentials import login
from bedside.models.remote.credentials.command import expiry_of
from bedside.models.settings import split_command
from tests.support.clouds import all_text_in, converse, jwt, printing, times_run
from tests.support.scripted import chat, echo, error, said
from tests.support.vendors import claude

pytestmark = pytest.mark.usefixtures("quick_retries")

FIRST, SECOND = "first-made-up-token", "second-made-up-token"
EXPIRED = error(401, "The token has expired.")


def key_of(seen):
    return seen.headers["authorization"].removeprefix("Bearer ")


def test_calls_that_meet_a_401_together_share_one_new_token(serve, triage):
    together = threading.Barrier(4, timeout=20)

    def script(seen):
        if key_of(seen) == FIRST and len(server.seen) > 1:
            together.wait()
            return EXPIRED
        return echo(seen)

    server = serve(script)
    run = bedside.run(triage(), "openai/m", base_url=server.url, api_key_command=printing(FIRST, SECOND), concurrency=4)
    assert (run.complete, run.results[0].metrics["accuracy"].value, times_run()) == (True, 80, 2)


@pytest.mark.parametrize("lifetime", [3600, 120, None])
def test_a_token_is_renewed_before_it_expires(serve, triage, monkeypatch, lifetime):
    first, start = jwt(lifetime) if lifetime else FIRST, login.time.time()

    class Clock:
        def time():
            return start + ((lifetime or 400) - 30 if len(server.seen) >= 2 else 0)

    server = serve()
    monkeypatch.setattr(login, "time", Clock)
    bedside.run(triage(3), "openai/m", base_url=server.url, api_key_command=printing(first, SECOND), concurrency=1)
    assert list(map(key_of, server.seen)) == [first, first, SECOND]


def test_a_token_that_still_works_outlives_a_failure_of_its_command(serve, triage, monkeypatch):
    monkeypatch.setattr("bedside.models.remote.credentials.command.KeyCommand.longest_use", 0)
    assert bedside.run(triage(3), "openai/m", base_url=serve().url, api_key_command=printing(FIRST)).complete
    assert times_run() == 2


def test_a_run_whose_token_cannot_be_renewed_stops_and_resumes(serve, triage):
    server = serve(lambda seen: EXPIRED if key_of(seen) == FIRST and len(server.seen) > 3 else echo(seen))
    stopped = bedside.run(triage(), "openai/m", base_url=server.url, api_key_command=printing(FIRST), concurrency=1)
    assert "could not be renewed" in stopped.stopped
    resumed = bedside.run(triage(), "openai/m", base_url=server.url, api_key_command=printing(SECOND))
    assert (resumed.complete, resumed.path, len(server.seen)) == (True, stopped.path, 11)


@pytest.mark.parametrize(("second", "requests"), [(FIRST, 1), (SECOND, 2)])
def test_a_token_that_is_refused_for_good_ends_the_run(serve, triage, second, requests):
    server = serve(EXPIRED)
    with pytest.raises(BedsideError, match="Check what api_key_command prints"):
        bedside.run(triage(), "openai/m", base_url=server.url, api_key_command=printing(FIRST, second))
    assert len(server.seen) == requests


def test_the_event_loop_goes_on_while_a_token_is_fetched():
    class Waiting(login.Login):
        def token(self, was_refused):
            assert loop_went_on.wait(20)
            return login.Token(value=FIRST)

    async def both():
        asyncio.get_running_loop().call_soon(loop_went_on.set)
        return await login.Credentials("m", Waiting(), lambda *secrets: None).current()

    loop_went_on = threading.Event()
    assert asyncio.run(both()).value == FIRST


@pytest.mark.parametrize(
    ("code", "words"),
    [
        ("import sys; sys.exit('SECRET')", "ended with status 1"),
        ('print(\'{"accessToken":"SECRET"}\')', "printed more than a key"),
        ("print('Signing in'); print('SECRET')", "printed more than a key"),
        ("'SECRET'", "printed nothing"),
        (None, "cannot be run"),
    ],
)
def test_a_failing_command_is_explained_and_not_quoted(cli, serve, triage, code, words):
    command, server = shlex.join([sys.executable, "-IS", "-c", code]) if code else "SECRET", serve()
    outcome = cli("run", triage(), "--model", "openai/m", "--base-url", server.url, f"api_key_command={command}")
    assert (outcome.exit_code, server.seen) == (2, [])
    assert words in " ".join(outcome.output.split())
    assert "SECRET" not in outcome.output + all_text_in("runs")


def test_neither_a_dry_run_nor_a_refused_run_runs_the_command(serve, triage):
    command, server = printing(FIRST), serve()
    bedside.run(triage(), "openai/m", base_url=server.url, api_key_command=command, dry_run=True)
    Path("bedside.toml").write_text('[hosts."127.0.0.1"]\ntrust = "none"')
    with pytest.raises(BedsideError, match="restricted"):
        bedside.run(triage(), "openai/m", base_url=server.url, api_key_command=command)
    assert times_run() == 0


def test_an_entra_token_is_a_bearer_for_azure_and_for_claude_on_foundry(serve, triage):
    token, server = jwt(3600), serve(lambda seen: claude(said(seen)) if "anthropic" in seen.path else echo(seen))
    bedside.run(triage(1), "azure/ward", base_url=server.address, api_key_command=printing(token))
    foundry = {"base_url": f"{server.address}/anthropic/", "api_key_header": "Authorization"}
    bedside.run(triage(1), "anthropic/claude", api_key_command=printing(token), **foundry)
    assert [seen.path for seen in server.seen] == ["/openai/v1/chat/completions", "/anthropic/v1/messages"]
    for seen in server.seen:
        assert seen.headers["authorization"] == f"Bearer {token}"
        assert not seen.headers.keys() & {"api-key", "x-api-key"}
    assert server.seen[-1].headers["anthropic-version"]


@pytest.mark.parametrize(
    ("given", "asked"),
    [
        ("/openai-research/openai/v1", "/openai-research/openai/v1/chat/completions"),
        ("/openai-research", "/openai-research/openai/v1/chat/completions"),
        ("/openai/team/openai/", "/openai/team/openai/v1/chat/completions"),
        ("/openai/v1/chat/completions", "/openai/v1/chat/completions"),
        ("/gate/openai/deployments/old/chat/completions", "/gate/openai/v1/chat/completions"),
    ],
)
def test_an_azure_gateway_keeps_its_own_prefix(serve, triage, given, asked):
    server = serve()
    bedside.run(triage(1), "azure/gpt", base_url=server.address + given)
    assert server.seen[0].path == asked


def test_no_secret_reaches_the_terminal_the_run_folder_or_the_report(cli, serve, triage, monkeypatch):
    monkeypatch.setenv("GATEWAY", "value-of-a-variable-1")
    headers = {"X-Team": "${GATEWAY}", "Ocp-Apim-Subscription-Key": "typed-subscription", "X-Route": "blue-route"}
    secrets = [FIRST, SECOND, "value-of-a-variable-1", "typed-subscription", "in-the-arguments"]

    def script(seen):
        if key_of(seen) == FIRST and len(server.seen) > 1:
            return EXPIRED
        repeated = f"{seen.headers['x-team']} {seen.headers['ocp-apim-subscription-key']} {key_of(seen)} {FIRST}"
        return error(400, repeated) if "number 3 " in seen.last else chat(f"{said(seen)} {repeated}")

    server = serve(script)
    command = shlex.join([*printing(FIRST, SECOND), "in-the-arguments"])
    outcome = cli(
        *("run", triage(20, 'access = "open"'), "--model", "openai/m", "--base-url", server.url, "--out", "out/run"),
        *(f"api_key_command={command}", f"extra_headers={json.dumps(headers)}"),
    )
    assert (outcome.exit_code, server.seen[0].headers["x-route"]) == (1, "blue-route")
    server.script = echo
    monkeypatch.setenv("GATEWAY", "rotated")
    rotated = headers | {"Ocp-Apim-Subscription-Key": "rotated"}
    assert bedside.run("triage.toml", "openai/m", base_url=server.url, out="out/run", extra_headers=rotated).complete
    bedside.report("out/run", out="out/report")
    assert '"$EXTRA_HEADERS"' in Path("out/report/repeat.sh").read_text()
    assert [secret for secret in [*secrets, "blue-route"] if secret in outcome.output + all_text_in("out")] == []
    with pytest.raises(BedsideError, match="x-route"):
        bedside.run(
            "triage.toml", "openai/m", base_url=server.url, out="out/run", extra_headers=headers | {"X-Route": "b"}
        )


@pytest.mark.parametrize(
    ("headers", "words"),
    [
        ({"X-Key": "${NOT_SET}"}, "needs NOT_SET, which is not set"),
        ({"X-Key": "a\r\nHost: other"}, "has a line break"),
        ({"X Key: a": "b"}, "letters, digits and hyphens"),
        ({"Host": "other"}, "Bedside writes itself"),
    ],
)
def test_a_header_that_cannot_be_sent_is_refused(serve, triage, headers, words):
    server = serve()
    with pytest.raises(BedsideError, match=words):
        bedside.run(triage(), "openai/m", base_url=server.url, extra_headers=headers)
    assert not server.seen


@pytest.mark.parametrize(
    "table", ["[options]\napi_key_command = {}", "[grid]\napi_key_command = [{}]", "[arms.a]\napi_key_command = {}"]
)
def test_a_study_file_cannot_name_a_command_for_the_key(serve, triage, table):
    head = f'tasks = ["{triage()}"]\nmodels = ["openai/m"]\nbase_url = "{serve().url}"\n'
    Path("study.toml").write_text(head + table.format(json.dumps(printing(FIRST))))
    with pytest.raises(BedsideError, match="which a study file may not"):
        bedside.study("study.toml")
    assert times_run() == 0


@pytest.mark.parametrize(
    "lines",
    [
        'models = ["ward"]\nbase_url = "{}"',
        'models = ["vertex/gemini"]\n[options]\nregion = "eu"\nproject = "p"\nbase_url = "{}"',
        'models = ["openai/m"]\n[arms.a]\nbase_url = "{}"\nextra_headers = {{ X-A = "${{HOME}}" }}',
    ],
)
def test_a_study_file_cannot_send_a_token_to_a_host_that_is_not_trusted(serve, triage, lines):
    server = serve()
    named = f'[models.ward]\nmodel = "openai/m"\napi_key_command = {json.dumps(printing(FIRST))}\n'
    Path("bedside.toml").write_text(named + '[hosts."127.0.0.1"]\ntrust = "none"')
    task = triage(2, 'access = "open"')
    Path("study.toml").write_text(f'tasks = ["{task}"]\n' + lines.format(server.url))
    with pytest.raises(BedsideError, match="would send the credentials"):
        bedside.study("study.toml")
    assert (times_run(), server.seen) == (0, [])


@pytest.mark.skipif(sys.platform != "linux", reason="reads Linux's socket options")
def test_a_connection_sends_keep_alive_probes(serve, triage, monkeypatch):
    made, make, options = [], transport._socket_kept_alive, []
    monkeypatch.setattr(transport, "_socket_kept_alive", lambda address: made.append(make(address)) or made[-1])

    def script(seen):
        asked = [(socket.SOL_SOCKET, socket.SO_KEEPALIVE), (socket.IPPROTO_TCP, socket.TCP_KEEPIDLE)]
        options.extend(made[-1].getsockopt(*option) for option in asked)
        return echo(seen)

    bedside.run(triage(1), "openai/m", base_url=serve(script).url)
    assert options == [1, 30]


@seed(1)
@settings(max_examples=100, deadline=None, database=None)
@given(st.lists(st.text("ab #'\"\\{}"), max_size=4), st.text("eyJ0. _-é"))
def test_commands_split_as_a_shell_would_and_any_text_has_an_expiry(words, token):
    assert split_command(shlex.join(words), windows=False) == words
    assert expiry_of(token) == math.inf


@pytest.mark.parametrize(("model", "body"), [("azure/m", chat("urgent")), ("anthropic/m", claude("urgent"))])
def test_a_commands_token_goes_as_a_bearer_token_if_it_is_refused_as_a_key(serve, triage, model, body):
    server = serve(lambda seen: body if seen.headers.get("authorization") == f"Bearer {FIRST}" else EXPIRED)
    run = bedside.run(triage(3), model, base_url=server.address, api_key_command=printing(FIRST, FIRST))
    assert (run.complete, len(server.seen)) == (True, 4)
    assert not server.seen[-1].headers.keys() & {"api-key", "x-api-key"}


BEARER = {"authorization": f"Bearer {FIRST}"}
ON_BEDROCK = {"AWS_REGION": "eu-central-1", "AWS_BEARER_TOKEN_BEDROCK": FIRST}


@pytest.mark.parametrize(
    ("model", "body", "address", "variables", "headers"),
    [
        ("azure/m", chat("urgent"), "AZURE_OPENAI_ENDPOINT", {"AZURE_OPENAI_AD_TOKEN": FIRST}, BEARER),
        ("anthropic/m", claude("urgent"), "ANTHROPIC_BASE_URL", {"ANTHROPIC_AUTH_TOKEN": FIRST}, BEARER),
        ("openai/m", chat("urgent"), "OPENAI_BASE_URL", {"OPENAI_PROJECT_ID": "ward"}, {"openai-project": "ward"}),
        ("bedrock/m", converse("urgent"), "AWS_ENDPOINT_URL", ON_BEDROCK, BEARER),
        ("bedrock/anthropic.claude", converse("urgent"), "ANTHROPIC_BEDROCK_BASE_URL", ON_BEDROCK, BEARER),
        (
            "vertex/claude",
            claude("urgent"),
            "ANTHROPIC_VERTEX_BASE_URL",
            {"CLOUD_ML_REGION": "eu", "ANTHROPIC_VERTEX_PROJECT_ID": "ward", "TOKEN": FIRST},
            BEARER,
        ),
    ],
)
def test_the_variables_of_the_vendors_sdks_are_read(
    serve, triage, monkeypatch, model, body, address, variables, headers
):
    server = serve(body)
    for name, value in {address: server.address, **variables}.items():
        monkeypatch.setenv(name, value)
    # The cases are restricted, so the guard would refuse the vendor's own address before any request.
    assert bedside.run(triage(1), model, **{"api_key_env": "TOKEN"} if "TOKEN" in variables else {}).complete
    assert headers.items() <= server.seen[0].headers.items()


@pytest.mark.parametrize(
    ("given", "seconds"), [({}, 600), ({"thinking": True}, 2238), ({"thinking": True, "timeout": 90}, 90)]
)
def test_room_for_reasoning_brings_time_unless_the_timeout_was_chosen(serve, triage, monkeypatch, given, seconds):
    limits, make = [], transport.aiohttp.ClientTimeout
    monkeypatch.setattr(transport.aiohttp, "ClientTimeout", lambda **each: limits.append(each["total"]) or make(**each))
    bedside.run(triage(1), "openai/m", base_url=serve().url, **given)
    assert limits == [20, seconds]  # The list of models, and then the call.


@pytest.mark.parametrize(("candidate", "readers_key"), [("azure/m", FIRST), ("ward/m", None)])
def test_a_role_gets_the_commands_token_only_at_the_candidates_address(
    serve, triage, monkeypatch, candidate, readers_key
):
    usual, own = serve(chat("Hard to say.")), serve(chat("Hard to say."))
    monkeypatch.setenv("AZURE_OPENAI_ENDPOINT", usual.address)
    Path("bedside.toml").write_text(f'[models."ward/m"]\nmodel = "azure/m"\nbase_url = "{own.address}"')
    bedside.run(triage(1), candidate, reader="azure/clerk", api_key_command=printing(FIRST, FIRST))
    assert (usual.seen[-1].body["model"], usual.seen[-1].headers.get("api-key")) == ("clerk", readers_key)
