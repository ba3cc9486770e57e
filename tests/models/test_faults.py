import json
import ssl
import time
from pathlib import Path

import pytest
import trustme
from hypothesis import given, settings
from hypothesis import strategies as st

import bedside
from bedside import BedsideError
from tests.support.scripted import DROP, Http, chat, echo, error, in_turn
from tests.support.tasks import Asking, ask, everything_in

pytestmark = pytest.mark.usefixtures("quick_retries")


def test_transport_faults_and_empty_replies_are_counted_apart(serve):
    trouble = [error(500), DROP, error(503)] * 3 + [chat(None)] * 4 + [error(429)] * 3
    reply = ask(serve(in_turn(*trouble)))
    assert (reply.text, reply.attempts) == ("urgent", 17)


def test_a_failed_call_is_unscored_and_asked_again_on_a_resume(serve, triage, cli, exported):
    server = serve(lambda seen: error(500, "urgent") if "number 0 " in seen.last else echo(seen))
    command = ("run", triage(4), "--model", "openai/m", "--base-url", server.url, "--out", "run", "--json")
    first = cli(*command)
    (result,) = json.loads(first.stdout)["results"]
    assert (first.exit_code, result["n"], result["outcomes"]) == (1, 3, {"ok": 3, "failed": 1})
    assert (result["metrics"]["accuracy"]["value"], len(server.seen)) == (100, 13)
    failed = exported("run")[0]
    assert (failed["outcome"], failed["output"], failed["scores"]) == ("failed", None, {})
    assert cli("show", "run").exit_code == 1

    server.script = echo
    assert (cli(*command).exit_code, len(server.seen)) == (0, 14)


def test_a_server_that_is_down_gives_one_line(triage, cli, closed_port):
    outcome = cli("run", triage(), "--model", "openai/m", "--base-url", f"http://127.0.0.1:{closed_port}/v1")
    last = outcome.stderr.splitlines()[-1]
    assert (outcome.exit_code, outcome.stdout) == (1, "")
    assert f"127.0.0.1:{closed_port}/v1 cannot be reached (connection refused)" in last


@pytest.mark.parametrize(
    ("reply", "cure"),
    [
        (error(401, code="invalid_api_key"), "OPENAI_API_KEY"),
        (error(403, code="invalid_api_key"), "OPENAI_API_KEY"),
        (error(404, "The model `m` does not exist."), "Check the model's name"),
        (error(500, code="model_not_found"), "Check the model's name"),
    ],
)
def test_a_fault_that_every_case_would_meet_is_met_once(serve, triage, cli, reply, cure):
    server = serve(reply)
    outcome = cli("run", triage(), "--model", "openai/m", "--base-url", server.url, "--out", "run")
    assert (outcome.exit_code, len(server.seen)) == (2, 1)
    assert cure in outcome.stderr.splitlines()[-1]
    assert (
        cli("run", "triage.toml", "--model", "openai/right", "--base-url", serve().url, "--out", "run").exit_code == 0
    )


def test_a_server_that_fails_everything_stops_the_run_but_bad_cases_cannot_block_it(serve, triage):
    server = serve(lambda seen: error(400) if int(seen.last.split()[3]) < 15 else echo(seen))
    runs = [bedside.run(triage(40), "openai/m", base_url=server.url, concurrency=1) for _ in range(2)]
    assert ("in a row" in runs[0].stopped, runs[0].results[0].n) == (True, 0)
    assert runs[1].results[0].outcomes == {"ok": 25, "failed": 15}


def test_under_a_rate_limit_all_back_off_and_then_recover(serve, triage):
    def two_at_a_time_at_first(seen):
        if len(server.seen) < 120 and server.in_flight > 2:
            refused.append(seen)
            return error(429, headers={"Retry-After": "0.02"})
        late_peaks.append(server.in_flight * (len(server.seen) > 400))
        time.sleep(0.02)
        return echo(seen)

    refused, late_peaks = [], []
    server = serve(two_at_a_time_at_first)
    assert bedside.run(triage(500), "openai/m", base_url=server.url, concurrency=16).complete
    assert 0 < len(refused) < 70
    assert max(late_peaks) > 6


def test_requests_per_minute_spaces_the_requests(serve, triage):
    started = time.time()
    bedside.run(triage(6), "openai/m", base_url=(server := serve()).url, requests_per_minute=600)
    assert server.seen[-1].time - started >= 0.5


ODD_TEXT = st.text(st.characters() | st.sampled_from('\ud800\udc00\x00\u2028\n\r\x1b"\\'), max_size=80)
ANY_JSON = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | ODD_TEXT,
    lambda inner: (
        st.lists(inner, max_size=2) | st.dictionaries(st.sampled_from(["text", "type", "function", "name"]), inner)
    ),
    max_leaves=5,
)


@settings(max_examples=25)
@given(content=ODD_TEXT | ANY_JSON, finish=ANY_JSON, usage=ANY_JSON, logprobs=ANY_JSON, calls=st.none() | ANY_JSON)
def test_no_reply_ends_a_run_or_damages_its_journal(
    serve, triage, tmp_path_factory, content, finish, usage, logprobs, calls
):
    odd = chat(content, finish, {"prompt_tokens": usage, "completion_tokens": usage}, logprobs, tool_calls=calls)
    server = serve(lambda seen: odd if "number 1 " in seen.last else echo(seen))
    run = bedside.run(triage(3), "openai/m", base_url=server.url, out=tmp_path_factory.mktemp("run"), progress=False)
    assert run.stopped is None
    assert sum(run.results[0].outcomes.values()) == 3
    assert run.results[0].outcomes["ok"] >= 2
    for line in next(run.path.glob("*/journal-0.jsonl")).read_text(encoding="utf-8").split("\n")[:-1]:
        json.loads(line, parse_constant=pytest.fail)
    assert bedside.export(run, out="cases.csv").stat().st_size


def test_odd_fields_beside_an_answer_do_not_lose_it(serve):
    odd = chat([{"type": "text", "text": "urgent \ud83d"}], None, {"prompt_tokens": "many"}, "none", reasoning={"a": 1})
    reply = ask(serve(odd))
    assert (reply.text, reply.usage.estimated) == ("urgent \ufffd", True)


def test_a_huge_reply_fails_its_case_alone(serve, triage, monkeypatch):
    monkeypatch.setattr("bedside.models.remote.transport.REPLY_BYTES", 2**20)
    server = serve(lambda seen: chat("urgent " * 2**18) if "number 1 " in seen.last else echo(seen))
    assert bedside.run(triage(3), "openai/m", base_url=server.url).results[0].outcomes == {"ok": 2, "failed": 1}


KEY, TOKEN = "sk-very-secret-key-1234", "query/secret+5678"


@pytest.mark.parametrize("status", [200, 302, 400, 401, 404, 500])
def test_secrets_reach_no_output_and_no_file(serve, triage, cli, monkeypatch, status):
    def blab(seen):
        told = f"{seen.headers['authorization']} {seen.path} {TOKEN}"
        return chat(told, reasoning=told) if status == 200 else error(status, told, {"Location": seen.path}, code=KEY)

    monkeypatch.setenv("OPENAI_API_KEY", KEY)
    server = serve(blab)
    address = f"{server.url}?token=query%2Fsecret%2B5678"
    outcome = cli("run", triage(2, 'access = "open"'), "--model", "openai/m", "--base-url", address)
    assert server.seen[0].headers["authorization"] == f"Bearer {KEY}"
    assert "5678" in server.seen[0].path
    told = outcome.output + everything_in("runs")
    assert not [part for part in ("very-secret", "query/", "query%") if part in told]


def test_a_key_given_as_an_option_or_in_the_address_is_not_stored(serve, triage, cli):
    server = serve()
    outcome = cli("run", triage(1), "--model", "openai/m", "--base-url", server.url, f"api_key={KEY}", "--json")
    with_password = cli("run", triage(2), "--model", "openai/n", "--base-url", server.url.replace("//", f"//me:{KEY}@"))
    assert [seen.headers["authorization"][:5] for seen in server.seen] == ["Beare", "Basic", "Basic"]
    assert KEY not in outcome.output + with_password.output + everything_in("runs")


def test_a_dummy_key_does_not_spoil_answers(serve, monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", "urgent")
    assert ask(serve()).text == "urgent"


def test_a_named_key_variable_must_be_set(serve):
    with pytest.raises(BedsideError, match="WARD_KEY is not set"):
        ask(serve(), settings={"api_key_env": "WARD_KEY"})


def test_a_private_authority_is_trusted_through_a_bundle(serve):
    authority, tls = trustme.CA(), ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    authority.issue_cert("127.0.0.1").configure_cert(tls)
    authority.cert_pem.write_to_path("hospital.pem")
    server = serve(tls=tls)
    with pytest.raises(BedsideError, match="ca_bundle"):
        ask(server)
    assert ask(server, settings={"ca_bundle": "hospital.pem"}).text == "urgent"


def test_requests_go_through_a_proxy_with_its_login(serve, closed_port):
    proxy = serve()
    reply = ask(f"http://127.0.0.1:{closed_port}", settings={"proxy": proxy.address.replace("//", "//me:hush-hush@")})
    assert (reply.text, proxy.seen[0].path) == ("urgent", f"http://127.0.0.1:{closed_port}/v1/chat/completions")
    assert proxy.seen[0].headers["proxy-authorization"].startswith("Basic ")
    assert "hush-hush" not in everything_in(".")


def test_tokens_are_counted_by_the_server_and_else_estimated(serve):
    def count(address, name):
        task = Asking(lambda models: models.candidate.count_tokens("twelve bytes"))
        notes = bedside.run(task, name, base_url=address).results[0].notes
        return task.results[0], "estimated" in " ".join(notes)

    assert count(serve({"tokens": [5, 6]}).url, "openai/a") == (2, False)
    assert count(serve(Http(404)).url, "openai/b") == (3, True)


def test_named_models_bring_their_own_settings_and_the_command_overrides_them(serve, triage, monkeypatch):
    server = serve(lambda seen: time.sleep(0.01) or echo(seen))
    Path("config/bedside").mkdir(parents=True)
    Path("config/bedside/bedside.toml").write_text(
        f'[models.ward]\nmodel = "openai/big"\nbase_url = "{server.url}"\napi_key_env = "WARD_KEY"\n'
        "max_tokens = 7\ntemperature = 0.2\nconcurrency = 2\nrelease_date = 2026-01-31\n"
    )
    monkeypatch.setenv("WARD_KEY", KEY)
    run = bedside.run(triage(), "ward", temperature=0, concurrency=8)
    sent = server.seen[0]
    assert (sent.body["model"], sent.body["max_tokens"], sent.body["temperature"]) == ("big", 7, 0)
    assert (run.results[0].model, sent.headers["authorization"], server.peak) == ("ward", f"Bearer {KEY}", 2)
    assert "2026-01-31" in (run.path / "manifest.json").read_text()


@pytest.mark.parametrize(
    ("config", "message"),
    [
        ('[models.a]\nmodel = "openai/m"\ntemprature = 1', r'\[models.a\].*Did you mean "temperature"'),
        ("[models.a]\nsize = 1", '"model" is missing'),
        ('[hosts.gpu1.example]\ntrust = "own"', "goes in quotes"),
        ('[hosts.gpu1]\ntrust = "yes"', "'own', 'verified' or 'none'"),
        ('[models.ab]\nmodel = "openai/m"', 'Did you mean "ab"'),
    ],
)
def test_mistakes_in_the_settings_are_named(triage, config, message):
    Path("bedside.toml").write_text(config)
    with pytest.raises(BedsideError, match=message):
        bedside.run(triage(), "a")


@pytest.mark.parametrize(
    "extra",
    [
        {"api_key": KEY},
        {"extra_headers": {"Authorization": f"Bearer {KEY}"}},
        {"sources": [{"authentication": {"key": KEY}}]},
        {"gateway": KEY},
    ],
)
def test_a_key_in_extra_body_is_sent_but_not_stored(serve, triage, cli, extra):
    server = serve(lambda seen: error(400, f"Bad: {KEY}") if "number 1 " in seen.last else echo(seen))
    task, setting = triage(2, 'access = "open"'), f"extra_body={json.dumps(extra)}"
    outcome = cli("run", task, "--model", "openai/m", "--base-url", server.url, setting, "--json")
    assert server.seen[0].body.items() >= extra.items()
    assert KEY not in outcome.output + everything_in("runs")


def test_a_key_in_extra_body_may_change_on_a_resume_and_other_fields_may_not(serve, triage):
    server, task = serve(chat("acute_appendicitis")), triage(1)

    def run(**extra):
        return bedside.run(task, "openai/m", base_url=server.url, out="run", extra_body=extra)

    run(api_key=KEY, guided_regex="acute_appendicitis")
    assert '"text":"acute_appendicitis"' in everything_in("run")
    assert (run(api_key="another", guided_regex="acute_appendicitis").complete, len(server.seen)) == (True, 1)
    with pytest.raises(BedsideError, match="guided_regex"):
        run(api_key=KEY, guided_regex="acute_cholecystitis")


@pytest.mark.parametrize("pasted", [KEY, "ABCDEF0123456789ABCDEF0123456789", "GSK_0A1B2C3D4E5F6A7B8C9D"])
@pytest.mark.parametrize("more", [(), ("api_key=wrong",)])
def test_a_key_pasted_as_its_variable_is_not_printed(serve, triage, cli, pasted, more):
    address = serve(error(401)).url
    outcome = cli("run", triage(1), "--model", "openai/m", "--base-url", address, f"api_key_env={pasted}", *more)
    assert (outcome.exit_code, "api_key_env" in outcome.stderr) == (2, True)
    assert pasted not in outcome.output + everything_in("runs")


@pytest.mark.parametrize("prefill", ["", "Triage:"])
def test_a_server_error_about_its_prefill_stage_gets_the_usual_attempts(serve, prefill):
    reply = ask(serve(in_turn(*[error(500, "Prefill transfer failed for request")] * 9)), prefill=prefill)
    assert (reply.text, reply.attempts, reply.deviations) == ("urgent", 10, ())


def test_a_server_error_that_rejects_a_prefill_is_cured(serve):
    rejection = error(500, "Assistant response prefill is incompatible with enable_thinking.")
    server = serve(lambda seen: rejection if "continue_final_message" in seen.body else echo(seen))
    assert ask(server, prefill="Triage:").attempts == 2


@pytest.mark.parametrize(
    ("model", "message"),
    [
        ("anthropic/m", "max_tokens: 200000 > 64000"),
        ("openai/m", "max_tokens is too large: 200000. This model supports at most 16384 completion tokens"),
        ("openai/m", "Input validation error: `max_new_tokens` must be <= 1024. Given: 200000"),
    ],
)
def test_a_token_limit_above_the_models_stops_the_run(serve, triage, model, message):
    server = serve(error(400, message, type="invalid_request_error"))
    with pytest.raises(BedsideError, match="--max-tokens"):
        bedside.run(triage(), model, base_url=server.address, max_tokens=200000)
    assert len(server.seen) == 1
