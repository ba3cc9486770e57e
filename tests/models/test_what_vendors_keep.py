"""Restricted cases reach no cloud behind a local name, and ask not to be stored. Every server here is on loopback."""

import json
from pathlib import Path

import pytest
from yarl import URL

import bedside
from bedside import BedsideError
from bedside.models.remote.dialects import dialect_for
from bedside.models.remote.exchange import HARMLESS_PROMPT
from bedside.models.remote.reading import STORE_REJECTED
from bedside.models.settings import ModelSettings
from tests.support.scripted import DROP, Http, answer, chat, error
from tests.support.vendors import claude, gemini, response

pytestmark = pytest.mark.usefixtures("quick_retries")

REMOTE = {"remote_host": "https://ollama.com:443", "remote_model": "big:120b"}
RELAYED = {"message": {"content": "urgent"}, "done": True, **REMOTE}
OLLAMAS_MODELS = {"data": [{"id": "ward:latest", "owned_by": "library"}]}


def cases_seen_by(server):
    return [seen for seen in server.seen if "Confidential" in json.dumps(seen.body)]


@pytest.mark.parametrize("provider", ["ollama", "openai", "anthropic"])
def test_a_cloud_model_under_a_local_name_gets_no_restricted_case(serve, triage, provider):
    server = serve(RELAYED, models=OLLAMAS_MODELS, show=REMOTE)
    with pytest.raises(BedsideError, match=r"on to ollama\.com:443.* No case was sent"):
        bedside.run(triage(), f"{provider}/ward", base_url=server.address)
    assert (server.seen, server.asked[-1]) == ([], "/api/show")


def test_a_judge_is_checked_for_a_cloud_model_too(serve, triage):
    judge = serve(RELAYED, show=REMOTE)
    Path("bedside.toml").write_text(f'[models.referee]\nmodel = "ollama/ward"\nbase_url = "{judge.address}"')
    with pytest.raises(BedsideError, match="passes its requests on"):
        bedside.run(triage(2), "openai/m", base_url=serve(chat("Hard to say.")).url, reader="referee")
    assert judge.seen == []


NO_ANSWERS = pytest.mark.parametrize(
    "hidden",
    [Http(404), Http(501), Http(503), Http(200, "<html>Sign in</html>"), DROP],
    ids=["404", "501", "503", "page", "dropped"],
)


@NO_ANSWERS
@pytest.mark.parametrize("provider", ["ollama", "openai", "anthropic"])
def test_ollamas_own_list_shows_the_cloud_where_other_routes_give_no_answer(serve, triage, provider, hidden):
    server = serve(RELAYED, models=hidden, show=hidden, tags={"models": [{"name": "ward:latest", **REMOTE}]})
    with pytest.raises(BedsideError, match="No case was sent"):
        bedside.run(triage(), f"{provider}/ward", base_url=server.address)
    assert server.seen == []


@NO_ANSWERS
@pytest.mark.parametrize(
    ("provider", "body", "harmless"),
    [("ollama", {"message": {"content": "urgent"}, "done": True}, 1), ("openai", chat("urgent"), 0)],
)
def test_a_server_with_one_route_alone_is_run(serve, triage, provider, body, harmless, hidden):
    server = serve(body, models=hidden, show=hidden, tags=hidden)
    assert bedside.run(triage(3), f"{provider}/ward", base_url=server.address).complete
    assert len(server.seen) == 3 + harmless


@NO_ANSWERS
def test_where_the_description_is_hidden_a_harmless_reply_shows_the_cloud(serve, triage, hidden):
    server = serve(RELAYED, show=hidden)
    with pytest.raises(BedsideError, match="No case was sent"):
        bedside.run(triage(), "ollama/ward", base_url=server.address)
    assert [seen.last for seen in server.seen] == [HARMLESS_PROMPT]


def test_no_case_is_sent_while_ollama_is_too_busy_to_describe_its_model(serve, triage):
    server = serve(RELAYED, models=OLLAMAS_MODELS, show=Http(503))
    assert not bedside.run(triage(1), "openai/ward", base_url=server.address, attempts=2).complete
    assert server.seen == []


def test_a_busy_list_of_models_does_not_let_a_case_past_the_check(serve, triage):
    def busy_at_first(seen):
        if len(server.seen) == 5:
            server.facts["models"] = OLLAMAS_MODELS
        return Http(429) if len(server.seen) <= 5 else chat("urgent")

    server = serve(busy_at_first, models=Http(429), show=REMOTE)
    with pytest.raises(BedsideError, match="passes its requests on"):
        bedside.run(triage(), "openai/ward", base_url=server.url)
    assert len(server.seen) == 5


def test_a_reply_from_the_cloud_stops_the_run_and_says_what_has_gone(serve, triage):
    server = serve(RELAYED)
    with pytest.raises(BedsideError, match="were in flight have gone there"):
        bedside.run(triage(), "ollama/ward", base_url=server.address)
    assert len(cases_seen_by(server)) == 1


@pytest.mark.parametrize(
    ("declared", "access"), [('[hosts."ollama.com"]\ntrust = "verified"', ""), ("", 'access = "open"')]
)
def test_a_cloud_that_may_have_the_cases_is_recorded(serve, triage, declared, access):
    Path("bedside.toml").write_text(declared)
    run = bedside.run(triage(2, access), "ollama/ward", base_url=serve(RELAYED, show=REMOTE).address)
    assert (run.complete, run.results[0].deviations) == (True, ["the server passed the request on to ollama.com"])


@pytest.mark.parametrize(
    ("model", "body", "settings"),
    [
        ("openai/m", chat("urgent"), {}),
        ("azure/m", chat("urgent"), {}),
        ("gemini/m", gemini("urgent"), {}),
        ("openai/m", response("urgent"), {"api": "responses"}),
    ],
)
def test_a_restricted_case_asks_not_to_be_stored(serve, triage, model, body, settings):
    bedside.run(triage(1), model, base_url=(server := serve(body)).address, **settings)
    assert server.seen[0].body["store"] is False


@pytest.mark.parametrize(
    ("model", "body", "path", "software", "access"),
    [
        ("openai/m", chat("urgent"), "/v1", "vllm", ""),
        ("openai/m", chat("urgent"), "/v1", "other", 'access = "open"'),
        ("anthropic/m", claude("urgent"), "", "other", ""),
        ("gemini/m", gemini("urgent"), "/v1/projects/p/locations/l/publishers/google", "other", ""),
    ],
)
def test_store_is_not_sent_where_it_means_nothing(serve, triage, model, body, path, software, access):
    bedside.run(triage(1, access), model, base_url=(server := serve(body, software=software)).address + path)
    assert "store" not in server.seen[0].body


@pytest.mark.parametrize(
    ("address", "is_vendors"),
    [("https://api.openai.com/v1", True), ("https://eu.api.openai.com/v1", True), ("https://notapi.openai.com", False)],
)
def test_the_vendors_own_hosts_are_known(address, is_vendors):
    assert dialect_for("openai", "m", ModelSettings(), None).is_vendors(URL(address)) == is_vendors


@pytest.mark.parametrize(
    "rejection",
    [error(400, "Unknown field store; expected one of model, messages, temperature"), Http(400, "Bad Request")],
)
def test_a_gateway_that_rejects_store_is_found_out_by_a_harmless_request(serve, triage, rejection):
    server = serve(lambda seen: rejection if "store" in seen.body else answer(seen))
    (scored,) = bedside.run(triage(3), "openai/m", base_url=server.url).results
    assert (scored.outcomes, scored.deviations) == ({"ok": 3}, [STORE_REJECTED])
    assert next(seen for seen in server.seen if "store" not in seen.body).last == HARMLESS_PROMPT
    assert server.seen[-1].body["temperature"] == 0


def test_a_case_that_is_rejected_is_never_tried_without_store(serve, triage):
    rejection = error(400, "Invalid request: cannot store this")
    server = serve(lambda seen: rejection if "number 0 " in seen.last else answer(seen))
    assert bedside.run(triage(3), "openai/m", base_url=server.url).results[0].outcomes == {"ok": 2, "failed": 1}
    assert all(seen.body["store"] is False for seen in server.seen)
