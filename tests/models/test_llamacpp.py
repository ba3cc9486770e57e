"""llamacpp/ models, on the real llama-server."""

import asyncio
import http.client
import json
import socket
from pathlib import Path

import psutil
import pytest

import bedside
from bedside import BedsideError, Tool
from bedside.models.conversation import TOOLS_DESCRIBED
from tests.support.llama_server import quick_gguf, sockets_in  # noqa: F401
from tests.support.tasks import Asking

pytestmark = pytest.mark.slow


@pytest.fixture
def model(quick_gguf):  # noqa: F811
    return quick_gguf


def servers():
    return [each for each in psutil.Process().children(recursive=True) if each.name() == "llama-server"]


def ask_server(path, route, key=""):
    connection = http.client.HTTPConnection("localhost")
    with socket.socket(socket.AF_UNIX) as connection.sock:
        connection.sock.connect(path)
        connection.request("GET", route, headers={"Authorization": f"Bearer {key}"})
        response = connection.getresponse()
        return response.status, json.load(response)


def test_the_server_is_private_and_neutral_logs_no_prompt_and_is_gone_afterwards(model, monkeypatch):
    monkeypatch.setenv("LLAMA_ARG_CHAT_TEMPLATE", "llama2")
    seen = {}

    async def look(models):
        order = Tool(name="order", description="Order a test.", parameters={"type": "object"})
        replies = [await models.candidate.ask(f"A confidential heron, {n}.", tools=[order]) for n in range(2)]
        (server,), (path,) = servers(), sockets_in("run")
        key = server.environ()["LLAMA_API_KEY"]
        seen.update(
            ports=server.net_connections("inet"),
            mode=Path(path).parent.stat().st_mode & 0o777,
            shows_key=key in " ".join(server.cmdline()),
            without_key=ask_server(path, "/props")[0],
            props=ask_server(path, "/props", key)[1],
            replies=replies,
        )
        return True

    assert bedside.run(Asking(look, access="restricted"), model, out="run", max_tokens=2, context_length=512).complete
    props, (_, second) = seen.pop("props"), seen.pop("replies")
    assert seen == {"ports": [], "mode": 0o700, "shows_key": False, "without_key": 401}
    defaults = props["default_generation_settings"]
    assert (defaults["n_ctx"], props["total_slots"], "im_start" in props["chat_template"]) == (512, 4, True)
    assert [defaults["params"][name] for name in ("top_k", "top_p", "min_p", "repeat_penalty")] == [0, 1, 0, 1]
    assert (TOOLS_DESCRIBED in second.deviations, second.usage.cached_tokens > 20) == (True, True)
    assert "heron" not in Path("run/server-1.log").read_text()
    assert (servers(), [path for path in sockets_in("run") if Path(path).parent.exists()]) == ([], [])


def test_prompts_that_each_fit_are_not_too_long_together(model):
    async def together(models):
        prompts = [f"{n} " + "word " * words for n, words in enumerate((1, 190, 190, 190, 300))]
        replies = await asyncio.gather(*(models.candidate.ask(prompt, choices=["yes", "no"]) for prompt in prompts))
        return [reply.outcome for reply in replies]

    bedside.run(task := Asking(together), model, context_length=256, accept_unanswered=True)
    assert task.results == [["ok"] * 4 + ["too_long"]]


def test_a_run_is_known_by_its_weights_and_the_files_that_its_flags_name(model, triage):
    Path("own.jinja").write_text("{% for m in messages %}{{ m.content }}{% endfor %}")
    settings = {"out": "run", "constrain": True, "context_length": 256}
    flags = "--chat-template-file own.jinja"
    assert bedside.run(triage(1), model, server_args=flags, **settings).complete
    Path("quick.gguf").write_bytes(Path(model.removeprefix("llamacpp/")).read_bytes())
    moved = bedside.run("triage.toml", "llamacpp/quick.gguf", server_args=f"-t 1 {flags}", concurrency=2, **settings)
    assert (moved.complete, len(sockets_in("run"))) == (True, 1)
    with Path("quick.gguf").open("ab") as file:
        file.write(b"more")
    with pytest.raises(BedsideError, match="revision"):
        bedside.run("triage.toml", "llamacpp/quick.gguf", server_args=flags, **settings)
    Path("quick.gguf").unlink()
    Path("own.jinja").write_text("{{ messages[-1].content }}")
    with pytest.raises(BedsideError, match=r"own\.jinja@"):
        bedside.run("triage.toml", model, server_args=flags, **settings)


def test_too_little_memory_is_named(model, triage):
    Path("limited").write_text('#!/bin/sh\nulimit -v 1500000\nexec llama-server "$@"\n')
    Path("limited").chmod(0o755)
    with pytest.raises(BedsideError, match=r"too little (main )?memory\. Lower context_length="):
        bedside.run(triage(1), model, server_env="limited", concurrency=250)


def test_what_keeps_it_from_starting_is_named(model, triage):
    with Path(model.removeprefix("llamacpp/")).open("rb") as file:
        opening = file.read(5_000_000)
    for name, content in {"cut.gguf": opening, "stub.gguf": opening[:999], "page.gguf": b"<html>" * 9}.items():
        Path(name).write_bytes(content)
    Path("part-00001-of-00002.gguf").write_bytes(opening)
    for name, settings, message in (
        ("llamacpp/cut.gguf", {}, "cut short. Download it again. All its output"),
        ("llamacpp/stub.gguf", {}, "not a GGUF file"),
        ("llamacpp/page.gguf", {}, "not a GGUF file"),
        ("llamacpp/part-00001-of-00002.gguf", {}, "part-00002-of-00002.gguf"),
        ("llamacpp/absent.gguf", {}, "names no file"),
        ("cut.gguf", {}, 'Did you mean "llamacpp/cut.gguf"'),
        (model, {"server_args": "--fast"}, "--fast\nCorrect server_args"),
        (model, {"server_args": "-np 2"}, "Give concurrency="),
        (model, {"context_length": 9000}, "a context of 8,192 tokens"),
        (model, {"dtype": "float16"}, "does not apply to llamacpp/"),
    ):
        with pytest.raises(BedsideError, match=message):
            bedside.run(triage(1), name, **settings)
