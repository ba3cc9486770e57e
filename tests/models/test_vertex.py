"""Gemini and Claude on Vertex AI, against the requests of Google's and Anthropic's own clients."""

import sys
from urllib.parse import parse_qs

import pytest

import bedside
from bedside import BedsideError, Tool
from bedside.models.config import Config
from bedside.models.registry import find_model
from tests.support.clouds import all_text_in, google_login
from tests.support.scripted import error, said
from tests.support.tasks import Asking
from tests.support.vendors import claude, gemini

pytestmark = pytest.mark.usefixtures("quick_retries")

PLACE = {"project": "ward", "region": "europe-west4"}
TOKEN = "ya29.made-up-token-0123"
SCHEMA = {"type": "object", "properties": {"test": {"type": "string"}}}
ORDER = Tool(name="order", description="Order a test.", parameters=SCHEMA)
UNAUTHENTICATED = error(401, "Expected an OAuth 2 access token.", code=401, status="UNAUTHENTICATED")


def ask(server, model, **request):
    task = Asking(lambda models: models.candidate.ask("Belly pain.", system="You are a doctor.", **request))
    bedside.run(task, f"vertex/{model}", base_url=server.address, api_key=TOKEN, **PLACE)
    return task.results[0]


@pytest.mark.slow
def test_gemini_is_asked_as_googles_client_asks(serve):
    from google import genai
    from google.oauth2.credentials import Credentials

    server = serve(gemini("gout"))
    assert ask(server, "gemini-2.5-flash", tools=[ORDER], max_tokens=50, temperature=0).text == "gout"
    options = {"base_url": server.address, "api_version": "v1"}
    with genai.Client(
        vertexai=True, project="ward", location="europe-west4", credentials=Credentials(TOKEN), http_options=options
    ) as client:
        declared = {"name": "order", "description": "Order a test.", "parameters_json_schema": SCHEMA}
        config = {"system_instruction": "You are a doctor.", "max_output_tokens": 50, "temperature": 0}
        config["tools"] = [{"function_declarations": [declared]}]
        assert (
            client.models.generate_content(model="gemini-2.5-flash", contents="Belly pain.", config=config).text
            == "gout"
        )
    ours, theirs = server.seen
    assert (ours.path, ours.headers["authorization"]) == (theirs.path, theirs.headers["authorization"])
    assert ours.body.keys() == theirs.body.keys()
    for key in ("contents", "generationConfig"):
        assert ours.body[key] == theirs.body[key]
    assert genai.types.Tool(**ours.body["tools"][0]) == genai.types.Tool(**theirs.body["tools"][0])


@pytest.mark.slow
def test_claude_is_asked_as_anthropics_client_asks(serve):
    import anthropic

    server, model = serve(claude("gout")), "claude-sonnet-4-5@20250929"
    assert ask(server, model, max_tokens=50, stop=["END"], temperature=None).text == "gout"
    with anthropic.AnthropicVertex(
        project_id="ward", region="europe-west4", access_token=TOKEN, base_url=server.url
    ) as client:
        messages = [{"role": "user", "content": [{"type": "text", "text": "Belly pain."}]}]
        fields = {"max_tokens": 50, "stop_sequences": ["END"], "system": "You are a doctor.", "messages": messages}
        anthropic.types.Message.model_validate(client.messages.create(model=model, **fields).to_dict())
    ours, theirs = server.seen
    assert (ours.path, ours.headers["authorization"]) == (theirs.path, theirs.headers["authorization"])
    assert ours.body == theirs.body | {"anthropic_version": "vertex-2023-10-16"}
    assert not server.asked


@pytest.mark.slow
@pytest.mark.parametrize("region", ["global", "eu", "us-east5"])
def test_the_host_is_the_one_that_anthropics_client_chooses(region):
    import anthropic

    theirs = anthropic.AnthropicVertex(project_id="ward", region=region, access_token=TOKEN).base_url
    ours = find_model("vertex/claude-haiku-4-5", {"project": "ward", "region": region}, Config()).address
    assert ours == f"{theirs}projects/ward/locations/{region}"


@pytest.mark.parametrize(("model", "reply"), [("gemini-2.5-flash", gemini), ("anthropic/claude-haiku-4-5", claude)])
def test_a_service_accounts_token_is_renewed_during_the_run(serve, triage, monkeypatch, model, reply):
    tokens = serve(lambda seen: {"access_token": f"{TOKEN}-{len(tokens.seen)}", "expires_in": 3600})
    google_login(monkeypatch, f"{tokens.address}/token")

    def script(seen):
        valid = f"Bearer {TOKEN}-{1 if len(server.seen) < 4 else 2}"
        return reply(f"{said(seen)} {valid}") if seen.headers["authorization"] == valid else UNAUTHENTICATED

    server = serve(script)
    run = bedside.run(triage(), f"vertex/{model}", base_url=server.address, concurrency=1, **PLACE)
    assert (run.complete, run.results[0].metrics["accuracy"].value, len(tokens.seen)) == (True, 80, 2)
    assert parse_qs(tokens.seen[0].content.decode())["grant_type"] == ["urn:ietf:params:oauth:grant-type:jwt-bearer"]
    assert all(seen.headers["x-goog-user-project"] == "ward-billing" for seen in server.seen)
    assert not any("store" in seen.body for seen in server.seen)
    assert TOKEN not in all_text_in(run.path)


def test_a_whole_address_names_project_and_region_and_a_token_is_a_bearer(serve, triage, monkeypatch):
    server = serve(lambda seen: gemini(said(seen)) if seen.headers.get("authorization") else UNAUTHENTICATED)
    address = f"{server.url}/projects/p/locations/europe-west4/publishers/google"
    monkeypatch.setenv("GEMINI_API_KEY", TOKEN)
    assert bedside.run(triage(1), "gemini/gemini-flash", base_url=address).complete
    assert bedside.run(triage(1), "vertex/gemini-flash", base_url=address, api_key_env="GEMINI_API_KEY").complete
    paths = {seen.path for seen in server.seen}
    assert paths == {"/v1/projects/p/locations/europe-west4/publishers/google/models/gemini-flash:generateContent"}
    with pytest.raises(BedsideError, match="Name the model vertex/claude"):
        bedside.run(triage(1), "anthropic/claude", base_url=address.replace("google", "anthropic"))


def test_without_credentials_or_the_extra_nothing_is_sent(serve, triage, monkeypatch):
    server = serve(gemini("x"))
    with pytest.raises(BedsideError, match="gcloud auth application-default login"):
        bedside.run(triage(), "vertex/gemini-flash", base_url=server.address, **PLACE)
    monkeypatch.setitem(sys.modules, "google.auth", None)
    with pytest.raises(BedsideError, match='the "vertex" extra'):
        bedside.run(triage(), "vertex/gemini-flash", base_url=server.address, **PLACE)
    assert not server.seen


@pytest.mark.parametrize(
    ("model", "settings", "words"),
    [
        ("vertex/gemini-flash", {"project": "ward"}, "needs a region"),
        ("vertex/gemini-flash", {"region": "eu"}, "needs a project"),
        ("vertex/gemini-flash", {"project": "ward", "region": "example.org#"}, "not written like one"),
        ("vertex/gemini-flash", {"project": "../other", "region": "eu"}, "not written like one"),
        ("vertex/gemini-flash", PLACE, r"europe-west4-aiplatform\.googleapis\.com:443, is not declared"),
        ("gemini/gemini-flash", {"region": "eu"}, "region does not apply to gemini/"),
    ],
)
def test_what_is_refused_before_any_request(triage, model, settings, words):
    with pytest.raises(BedsideError, match=words):
        bedside.run(triage(), model, dry_run=True, **settings)
