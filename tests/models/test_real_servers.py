"""A real model behind real servers: llama-server, in OpenAI's and Anthropic's dialects, and Ollama."""

import json
import os
import shutil
import signal
import socket
import subprocess
import sys
import time
import urllib.request
from pathlib import Path

import pytest

import bedside
from bedside import BedsideError, Message, Tool, ToolCall
from bedside.core.calls import Request
from bedside.core.deviations import ENDED_BY_CONTEXT
from bedside.models.conversation import TOOLS_DESCRIBED
from bedside.models.remote.context_window import WAS_CUT
from bedside.models.remote.server import free_port
from tests.support.llama_server import program
from tests.support.tasks import Asking, ask, complete

MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"
QUESTION = "What is the capital of France?"
FRESH = (
    "Ward nine kept a tin of blue plums for any surgeon who whistled, until Tuesday brought a crate of wet maps, "
    "four borrowed ladders, and one very patient heron asking about rent."
)
SHORT = {"max_tokens": 8}
RESPONSES = {"api": "responses"}
ORDER = Tool(
    name="order",
    description="Order a test.",
    parameters={"type": "object", "properties": {"test": {"enum": ["CRP"]}}, "required": ["test"]},
)


def wait_for(condition):
    deadline = time.monotonic() + 120
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.1)


def answers(url):
    try:
        return urllib.request.urlopen(url, timeout=5).status == 200
    except OSError:
        return False


def is_listening(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


@pytest.fixture(scope="module")
def weights(tmp_path_factory):
    from tests.support.gguf_writer import write_gguf

    path = write_gguf(MODEL, tmp_path_factory.mktemp("gguf") / "smol.gguf")
    yield path
    path.unlink()


@pytest.fixture(scope="module")
def llama_command(request):
    binary = program("llama-server")
    flags = "--host 127.0.0.1 --port {port} -c 512 -np 1 --offline --no-webui --alias smol --cache-ram 0"
    template = Path(__file__).parents[1] / "support/chatml_with_tools.jinja"
    files = ["-m", str(request.getfixturevalue("weights")), "--chat-template-file", str(template)]
    return [binary, *files, *flags.split()]


@pytest.fixture(scope="module")
def llama(llama_command, tmp_path_factory):
    port = free_port()
    command = [part.replace("{port}", str(port)) for part in llama_command]
    # It outlives the first test's folder, and cannot load its libraries from a folder that is gone.
    home = tmp_path_factory.mktemp("llama")
    with subprocess.Popen(command, cwd=home, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL) as server:
        try:
            wait_for(lambda: answers(f"http://127.0.0.1:{port}/health"))
            yield f"http://127.0.0.1:{port}"
        finally:
            server.kill()


@pytest.fixture(scope="module")
def ollama(request, tmp_path_factory):
    binary, home, host = program("ollama"), tmp_path_factory.mktemp("ollama"), f"127.0.0.1:{free_port()}"
    # Ollama would ask its maker's site for news; the proxy is a second fence.
    fence = {"OLLAMA_NO_CLOUD": "1", "HTTPS_PROXY": f"http://{host}"}
    environment = {"PATH": os.environ["PATH"], "HOME": str(home), "OLLAMA_HOST": host, **fence}
    environment["OLLAMA_CONTEXT_LENGTH"] = "512"  # A CPU takes minutes to fill the usual context.
    turns = "{{ range .Messages }}<|im_start|>{{ .Role }}\n{{ .Content }}<|im_end|>\n{{ end }}<|im_start|>assistant\n"
    (home / "Modelfile").write_text(f'FROM {request.getfixturevalue("weights")}\nTEMPLATE """{turns}"""')
    quiet = {"env": environment, "stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
    with subprocess.Popen([binary, "serve"], cwd=home, start_new_session=True, **quiet) as server:
        try:
            wait_for(lambda: answers(f"http://{host}/api/version"))
            subprocess.run([binary, "create", "smol", "-f", home / "Modelfile"], check=True, **quiet)
            yield f"http://{host}"
        finally:
            os.killpg(server.pid, signal.SIGKILL)
    shutil.rmtree(home)


@pytest.fixture(
    params=[("llama", "openai/smol"), ("llama", "anthropic/smol"), ("ollama", "ollama/smol")], ids=lambda p: p[1]
)
def served(request):
    return request.getfixturevalue(request.param[0]), request.param[1]


@pytest.mark.slow
class TestRealServers:
    def test_a_served_model_says_what_it_says_in_this_process(self, served):
        messages = (Message("system", "Be brief."), Message("user", QUESTION))
        (expected,) = complete(
            f"hf/{MODEL}", [Request(messages=messages, decoding={"temperature": 0, **SHORT})], dtype="float32"
        )
        reply = ask(served[0], messages, model=served[1], settings=SHORT)
        assert "Paris" in expected.text
        assert (reply.text, reply.usage.input_tokens) == (expected.text, expected.usage.input_tokens)

    def test_the_token_limit_and_the_context_limit(self, served):
        settings = {"max_tokens": 2, "context_length": 512}
        assert ask(served[0], QUESTION, model=served[1], settings=settings).outcome == "cut_off"
        assert ask(served[0], "fever " * 900, model=served[1], settings=settings).outcome == "too_long"

    def test_a_prompt_that_ollama_cuts_behind_its_openai_route_is_too_long(self, ollama):
        reply = ask(f"{ollama}/v1", "fever " * 900, model="openai/smol", settings={"max_tokens": 2})
        assert (reply.outcome, reply.deviations) == ("too_long", (WAS_CUT,))

    def test_the_same_model_is_recognised_at_another_address(self, llama, triage, caplog):
        for address in (llama, llama.replace("127.0.0.1", "localhost")):
            assert bedside.run(triage(3), "openai/smol", base_url=address, max_tokens=4, concurrency=1).complete
        assert "repeats 3 stored answers" in caplog.text

    @pytest.mark.parametrize(("server", "model"), [("llama", "openai/smol"), ("ollama", "ollama/smol")])
    def test_constraints_and_log_probabilities(self, request, server, model):
        address, settings = request.getfixturevalue(server), {"max_tokens": 40, "context_length": 512}
        reply = ask(address, QUESTION, model=model, choices=["Lyon", "Paris"], logprobs=True, settings=settings)
        assert (reply.text, len(reply.deviations), reply.raw == "Paris") == (
            "Paris",
            server == "ollama",
            server == "llama",
        )
        assert sum(entry.logprob for entry in reply.logprobs) < 0
        schema = {
            "type": "object",
            "properties": {"city": {"const": "Paris"}},
            "required": ["city"],
            "additionalProperties": False,
        }
        reply = ask(address, QUESTION, model=model, schema=schema, settings=settings)
        assert (json.loads(reply.text), reply.deviations) == ({"city": "Paris"}, ())

    @pytest.mark.parametrize(
        ("model", "settings"), [("openai/smol", {}), ("anthropic/smol", {}), ("openai/smol", {"api": "completions"})]
    )
    def test_a_prefill_is_continued(self, llama, model, settings):
        reply = ask(llama, QUESTION, model=model, prefill="Well, the capital of France is", settings=SHORT | settings)
        assert (reply.text.split()[0].strip(".,"), reply.deviations) == ("Paris", ())

    def test_the_responses_api_says_what_the_chat_api_says(self, llama):
        turns = [Message("user", "Hello."), Message("assistant", "Hello!"), Message("user", QUESTION)]
        chat, responses = (
            ask(llama, turns, system="Be brief.", model="openai/smol", settings={"max_tokens": 4} | api)
            for api in ({}, RESPONSES)
        )
        assert (responses.text, responses.outcome) == (chat.text, "cut_off")
        assert responses.usage.input_tokens == chat.usage.input_tokens

    def test_constraints_through_the_responses_api(self, llama):
        city = {"type": "object", "properties": {"city": {"const": "Paris"}}, "required": ["city"]}
        chosen, formed = (
            ask(llama, QUESTION, model="openai/smol", settings={"max_tokens": 40} | RESPONSES, **constraint)
            for constraint in ({"choices": ["Lyon", "Paris"]}, {"schema": city | {"additionalProperties": False}})
        )
        assert (chosen.text, json.loads(formed.text)) == ("Paris", {"city": "Paris"})
        assert chosen.deviations == formed.deviations == ()

    @pytest.mark.parametrize("api", [{}, RESPONSES])
    def test_a_conversation_goes_on_after_a_call_with_broken_arguments(self, llama, api):
        call = ToolCall(id="c1", name="order", arguments='{"test": "CR')
        turns = [
            Message("user", "Order a CRP."),
            Message("assistant", "", tool_calls=(call,)),
            Message("tool", "That call was not valid.", tool_call_id="c1"),
        ]
        reply = ask(llama, turns, model="openai/smol", tools=[ORDER], settings={"max_tokens": 2} | api)
        assert (reply.attempts, reply.usage.output_tokens > 0) == (1, True)

    def test_tools_reach_a_model_whose_template_has_none(self, llama_command):
        place = llama_command.index("--chat-template-file")
        command = json.dumps(llama_command[:place] + llama_command[place + 2 :])
        Path("bedside.toml").write_text(f'[models.smol]\nmodel = "openai/smol"\nserve = {command}\nmax_tokens = 1')

        async def without_and_with_tools(models):
            return [await models.candidate.ask("Order a CRP.", tools=tools) for tools in ([], [ORDER])]

        bedside.run(task := Asking(without_and_with_tools), "smol")
        plain, offered = task.results[0]
        assert (offered.deviations, offered.usage.input_tokens > plain.usage.input_tokens + 30) == (
            (TOOLS_DESCRIBED,),
            True,
        )

    def test_a_reply_that_the_context_ends_at_once_is_too_long(self, llama):
        prompt = "Count on: " + "1 2 3 4 5 " * 47
        reply = ask(
            llama,
            prompt,
            model="openai/smol",
            settings={"max_tokens": 100, "extra_body": {"ignore_eos": True}} | RESPONSES,
        )
        assert (reply.outcome, reply.deviations) == ("too_long", (ENDED_BY_CONTEXT,))

    @pytest.mark.parametrize(("server", "model"), [("llama", "openai/smol"), ("ollama", "ollama/smol")])
    def test_sampling_takes_the_neutral_values_and_follows_its_seed(self, request, server, model):
        address = request.getfixturevalue(server)
        settings = {"max_tokens": 3, "temperature": 1.5, "context_length": 512}
        texts = [
            ask(address, "Name a word.", model=model, settings=settings | {"seed": seed}).text for seed in (1, 1, 2)
        ]
        assert texts[0] == texts[1] != texts[2]

    @pytest.mark.parametrize("model", ["ollama/smol", "openai/smol"])
    def test_a_model_that_ollama_runs_itself_gets_restricted_cases(self, ollama, triage, model):
        run = bedside.run(triage(1), model, base_url=ollama, max_tokens=2)
        assert (run.complete, run.results[0].deviations) == (True, [])

    @pytest.mark.parametrize("provider", ["ollama", "openai", "anthropic"])
    def test_a_model_that_ollama_would_pass_on_gets_no_restricted_case(self, ollama, triage, closed_port, provider):
        relayed = {"model": "ward", "from": "big", "remote_host": f"http://127.0.0.1:{closed_port}", "stream": False}
        urllib.request.urlopen(f"{ollama}/api/create", json.dumps(relayed).encode(), timeout=60).close()
        Path("bedside.toml").write_text(f'[hosts."127.0.0.1:{closed_port}"]\ntrust = "none"')
        with pytest.raises(BedsideError, match=f"passes its requests on to 127.0.0.1:{closed_port}.* No case was sent"):
            bedside.run(triage(1), f"{provider}/ward", base_url=ollama)

    @pytest.mark.parametrize("api", [{}, RESPONSES])
    def test_a_native_tool_call(self, llama, api):
        settings = {"max_tokens": 80, "extra_body": {"tool_choice": "required", "parallel_tool_calls": False}} | api
        reply = ask(llama, "Order a CRP.", model="openai/smol", tools=[ORDER], settings=settings)
        assert [(call.name, json.loads(call.arguments)) for call in reply.tool_calls][:1] == [
            ("order", {"test": "CRP"})
        ]

    def test_the_server_counts_tokens(self, llama):
        bedside.run(
            task := Asking(lambda models: models.candidate.count_tokens(QUESTION)), "openai/smol", base_url=llama
        )
        assert task.results == [7]

    def test_ollama_names_a_missing_model(self, ollama):
        with pytest.raises(BedsideError, match="Check the model's name"):
            ask(ollama, model="ollama/absent")

    def test_a_managed_server_is_started_stopped_and_not_started_for_nothing(self, llama_command):
        port = free_port()
        entry = f'model = "openai/smol"\nserve = {json.dumps(llama_command)}\nbase_url = "http://127.0.0.1:{port}/v1"'
        Path("bedside.toml").write_text(f"[models.smol]\n{entry}")
        run = bedside.run("demo/triage", "smol", limit=2, constrain=True)
        assert (run.results[0].outcomes, run.results[0].unreadable, is_listening(port)) == ({"ok": 2}, 0, False)
        (run.path / "server-1.log").unlink()
        assert bedside.run("demo/triage", "smol", limit=2, constrain=True).complete
        assert not (run.path / "server-1.log").exists()


def manage_mock(port, flags=""):
    mock = Path(__file__).parents[1] / "support/mock_llm.py"
    command = json.dumps([sys.executable, str(mock), "--port", "{port}", *flags.split()])
    address = f'base_url = "http://127.0.0.1:{port}"' if port else ""
    Path("bedside.toml").write_text(f'[models.own]\nmodel = "openai/m"\nserve = {command}\n{address}')


def test_a_managed_server_gets_a_free_port(triage):
    manage_mock(None, "--reply urgent")
    assert bedside.run(triage(), "own").results[0].metrics["accuracy"].value == 50


def test_a_managed_server_does_not_outlive_a_killed_run(triage):
    manage_mock(port := free_port(), "--latency 60")
    with subprocess.Popen([sys.executable, "-m", "bedside", "run", triage(), "--model", "own"]) as process:
        wait_for(lambda: is_listening(port))
        process.kill()
    wait_for(lambda: not is_listening(port))
    assert process.returncode == -signal.SIGKILL


def test_a_managed_server_that_cannot_start_says_why(triage, serve):
    manage_mock(None, "--no-such-flag")
    with pytest.raises(BedsideError, match=r"ended before it was ready.*no-such-flag"):
        bedside.run(triage(), "own")
    manage_mock((other := serve()).port)
    with pytest.raises(BedsideError, match="already in use"):
        bedside.run("triage.toml", "own")
    assert other.seen == []


def test_a_changed_serve_command_is_checked_on_a_resume_and_not_stored(triage, caplog):
    manage_mock(None)
    first = bedside.run(task := triage(2), "own")
    config = Path("bedside.toml")
    config.write_text(config.read_text().replace('"--port"', '"--lifetime", "555.123", "--port"'))
    resumed = bedside.run(task, "own")
    assert (resumed.path, resumed.complete) == (first.path, True)
    assert "repeats 2 stored answers" in caplog.text

    config.write_text(config.read_text().replace('"--port"', '"--reply", "hush-hush", "--echo", "finding", "--port"'))
    with pytest.raises(BedsideError, match=r"`serve` command .* another reply") as refusal:
        bedside.run(task, "own")
    assert "hush-hush" not in f"{caplog.text} {refusal.value} {(first.path / 'manifest.json').read_text()}"


@pytest.mark.slow
def test_contamination_through_llama_server_agrees_with_the_model_in_process(llama, exported):
    texts = [", ".join(map(str, range(1, 30))), "咳嗽发热" * 12, FRESH]
    Path("notes.jsonl").write_text("\n".join(json.dumps({"note": text, "gold": "x"}) for text in texts))
    Path("t.toml").write_text('data = "notes.jsonl"\nprompt = "{{ note }}"\nreference = "gold"\nanswer = "text"')
    own = [case["answer"] for case in exported(bedside.contamination("t.toml", f"hf/{MODEL}"))]
    assert (own[0], any(own[1]), any(own[2])) == ([True] * 5, True, False)
    for settings in ({}, {"tokenizer": MODEL}):
        served = bedside.contamination("t.toml", "openai/smol", base_url=llama, **settings)
        counting, chinese, fresh = (case["answer"] for case in exported(served))
        assert (counting, any(chinese), fresh) == (own[0], True, own[2])
