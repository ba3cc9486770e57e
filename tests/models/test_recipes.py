"""Every recipe of docs/guide/providers.md, run against a server on loopback that checks what its service would."""

import os
import re
import tomllib
from pathlib import Path

import pytest
from yarl import URL

import bedside
from bedside.models.config import Config
from bedside.models.registry import find_model
from tests.support.clouds import converse, google_login, jwt
from tests.support.scripted import chat, said
from tests.support.vendors import claude, gemini

PAGE = (Path(__file__).parents[2] / "docs/guide/providers.md").read_text()
RECIPES = "\n".join(re.findall(r"```toml\n(.*?)```", PAGE, re.S))
MODELS = tomllib.loads(RECIPES)["models"]
ENTRA = jwt(3600)
VARIABLES = ("OPENAI_API_KEY", "ANTHROPIC_API_KEY", "GEMINI_API_KEY", "GATEWAY_KEY", "ASSISTANT_KEY")
VERTEX = "/v1/projects/my-project/locations/europe-west"


def agent(text):
    return {"result": {"answer": text, "sources": ["A guideline"]}}


# By name: the form of the reply, the path, and a header with the start of its value.
SERVICES = {
    "gpt": (chat, "/v1/chat/completions", "authorization", "Bearer openai_api_key"),
    "azure-gpt": (chat, "/openai/v1/chat/completions", "authorization", f"Bearer {ENTRA}"),
    "gateway-gpt": (chat, "/openai-research/openai/v1/chat/completions", "ocp-apim-subscription-key", "gateway_key"),
    "foundry-claude": (claude, "/anthropic/v1/messages", "authorization", f"Bearer {ENTRA}"),
    "claude": (claude, "/v1/messages", "x-api-key", "anthropic_api_key"),
    "gemini": (gemini, "/v1beta/models/gemini-2.5-flash:generateContent", "x-goog-api-key", "gemini_api_key"),
    "bedrock-claude": (
        converse,
        "/model/eu.anthropic.claude-sonnet-4-5-20250929-v1%3A0/converse",
        "authorization",
        "AWS4-HMAC-SHA256 Credential=aws_access_key_id/",
    ),
    "vertex-gemini": (
        gemini,
        f"{VERTEX}4/publishers/google/models/gemini-2.5-flash:generateContent",
        "authorization",
        "Bearer ya29.",
    ),
    "vertex-claude": (
        claude,
        f"{VERTEX}1/publishers/anthropic/models/claude-sonnet-4-5@20250929:rawPredict",
        "authorization",
        "Bearer ya29.",
    ),
    "assistant": (agent, "/api/ask", "authorization", "Bearer assistant_key"),
    "navigator": (agent, "/chat", "content-type", "application/json"),
}


@pytest.mark.parametrize("name", [name for name in MODELS if name != "agent"])
def test_a_recipe_reaches_its_route_with_its_credentials(serve, triage, monkeypatch, name):
    for variable in (*VARIABLES, "AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY"):
        monkeypatch.setenv(variable, variable.lower())
    Path("az").write_text(f"#!/bin/sh\necho {ENTRA}\n")
    Path("az").chmod(0o700)
    monkeypatch.setenv("PATH", f"{Path.cwd()}{os.pathsep}{os.environ['PATH']}")
    if name.startswith("vertex"):
        google_login(monkeypatch, serve({"access_token": "ya29.made-up", "expires_in": 3600}).address)
    Path("bedside.toml").write_text(RECIPES)
    reply, path, header, value = SERVICES[name]
    server = serve(lambda seen: reply(said(seen)))
    run = bedside.run(triage(5), name, base_url=server.address + URL(MODELS[name].get("base_url", "")).path)
    assert (run.complete, run.results[0].metrics["accuracy"].value) == (True, 80)
    assert all(seen.path == path and seen.headers[header].startswith(value) for seen in server.seen)


def test_the_function_runs_by_its_file_and_by_its_name(cli, triage, exported):
    Path("agent.py").write_text(re.search(r"```python\n(.*?)```", PAGE, re.S)[1])
    Path("bedside.toml").write_text(RECIPES)
    for model in ("agent.py:answer", "agent"):
        assert cli("run", triage(2, filler=" Stridor."), "--model", model, "--out", "run").exit_code == 0
    assert exported("run")[0]["citations"] == [{"title": "Red flags", "section": "stridor"}]


def test_a_preset_whose_model_is_shut_down_says_so_unless_it_is_given_another(caplog):
    assert find_model("GPT4", {"model_path": "gpt-5.2"}, Config()).identity()["name"] == "gpt-5.2"
    assert not caplog.text
    assert find_model("GPT4", {}, Config()).identity()["name"] == "gpt-4"
    assert "2026-10-23" in caplog.text
