"""On a real Ray cluster with two nodes."""

import json
import shlex
import socket
import sys
from contextlib import suppress
from pathlib import Path

import psutil
import pytest

import bedside
from tests.support.clouds import printing, times_run
from tests.support.clusters import PRICES, Gate, files_holding, last_invocation, scores, with_judge_and_confidence
from tests.support.llama_server import QUICK, sockets_in
from tests.support.scripted import answer, chat, error
from tests.support.sealed import ended, wait_for
from tests.support.stand_in_vllm import events, install, value_of, weights
from tests.support.tasks import interview
from tests.support.unreadable import oblique

pytestmark = pytest.mark.slow

ROOT = Path(__file__).parents[2]
MOCK = shlex.join(
    [sys.executable, str(ROOT / "tests/support/mock_llm.py"), "--echo", r"\[say:(\w+)\]", "--port", "{port}"]
)


def on(ray, workers=2):
    return "--ray", ray.address, "--workers", workers


def test_a_killed_workers_cases_go_to_the_other_and_the_scores_are_those_of_one_process(ray, home, serve, triage):
    tasks = [triage(40, 'patient = "person"'), interview(12)]
    alone = bedside.run(tasks, "openai/m", base_url=serve().url, out="alone")
    gate = Gate(lambda seen: "turn 1" in seen.last)
    server = ray.inside(lambda: serve(gate))
    command = ("run", *tasks, "--model", "openai/m", "--concurrency", 2, "--out", "run", "--json", *on(ray))
    variables = {"OPENAI_API_KEY": "the-key-0123456789", "OPENAI_BASE_URL": server.url}
    running = ray.start_bedside(*command, variables=variables)
    wait_for(lambda: len(gate.held) == 4)
    workers = ray.processes("ray::Worker")
    assert len({worker.ppid() for worker in workers}) == 2, "one on each node"
    workers[0].kill()
    gate.open()

    done = ended(running)
    assert (done.returncode, "is lost" in done.stderr) == (0, True), done.stderr
    assert scores(done.stdout) == scores(alone)
    assert len(server.seen) == 40 + 3 * 12 + 2
    assert {seen.headers["authorization"] for seen in server.seen} == {"Bearer the-key-0123456789"}
    assert not files_holding("the-key-0123456789", "run", home) + files_holding("Confidential finding", home)
    invocation = last_invocation("run")
    assert invocation["cluster"] == {"kind": "ray", "name": ray.address, "workers": 2}
    assert [host["kind"] for host in invocation["models"]["candidate"]["hosts"]] == ["server", "cluster"]


def test_judges_confidence_and_the_budget_are_as_in_one_process(ray, serve, triage):
    server = ray.inside(lambda: serve(with_judge_and_confidence))
    judge = f'model = "openai/judge"\nbase_url = "{server.url}"\n' + "\n".join(PRICES)
    Path("bedside.toml").write_text(f"[models.judge]\n{judge}")
    command = ("run", triage(12), "judge=judge", "confidence=stated", *PRICES, "--model", "openai/m", "--json")
    command = (*command, "--base-url", server.url)
    stopped = ray.bedside(*command, *on(ray), "--max-cost", 3.1)
    assert (stopped.returncode, len(server.seen), "--max-cost" in stopped.stderr) == (1, 15, True)
    done = ray.bedside(*command, *on(ray, workers=1))
    assert (done.returncode, len(server.seen)) == (0, 36)
    assert scores(done.stdout) == scores(ray.bedside(*command, "--out", "alone").stdout)


def test_a_servers_trouble_and_another_model_stop_the_run_as_in_one_process(ray, serve, triage):
    server, other = ray.inside(lambda: (serve(chat("")), serve(chat("routine"))))
    command = ("run", triage(10), "--model", "openai/m", *on(ray), "--base-url")
    broken = ray.bedside(*command, server.url)
    assert (broken.returncode, "gave an empty reply" in broken.stderr) == (1, True), broken.stderr
    server.script = answer
    mended = ray.bedside(*command, server.url, "--json")
    assert json.loads(mended.stdout)["results"][0]["metrics"]["accuracy"]["value"] == 80
    moved = ray.bedside(*command, other.url)
    assert (moved.returncode, "another reply" in moved.stderr) == (2, True), moved.stderr


def test_the_candidate_reads_its_unreadable_replies_as_in_one_process(ray, serve, triage):
    server = ray.inside(lambda: serve(oblique))
    command = ("run", triage(), "--model", "openai/m", "reader=openai/m", "--base-url", server.url, "--json")
    done = ray.bedside(*command, "--max-tokens", 50, *on(ray))
    assert (done.returncode, len(server.seen), scores(done.stdout)[0]["read_by_reader"]) == (0, 15, 4), done.stderr
    assert scores(done.stdout) == scores(ray.bedside(*command, "--max-tokens", 50, "--out", "alone").stdout)


def servers_in(ray):
    servers = []
    for each in ray.processes("mock_llm.py"):
        with suppress(psutil.NoSuchProcess):  # One that was just killed can end while it is looked at.
            if any(word.endswith("mock_llm.py") for word in each.cmdline()[1:2]):
                servers.append(each)
    return servers


def test_each_worker_has_its_own_server_which_is_replaced_if_it_dies_and_never_left_behind(ray, triage):
    command = ("run", triage(400), "--model", "openai/m", "--concurrency", 2, "--out", "run", *on(ray))
    slow = ray.start_bedside(*command, f"serve={MOCK} --latency 0.5")
    journal = Path("run/1-triage/journal-0.jsonl")
    wait_for(lambda: journal.exists() and len(list(Path("run").glob("server-1-worker-*.log"))) == 2)
    victim, _ = servers_in(ray)
    victim.kill()
    wait_for(lambda: len(now := servers_in(ray)) == 2 and victim not in now)
    (driver,) = (each for each in ray.processes("-m bedside run") if each.name() != "nsenter")
    driver.kill()
    assert "its model's server ended" in ended(slow).stderr
    wait_for(lambda: not servers_in(ray), 60)
    assert b'"failed"' not in journal.read_bytes()

    done = ray.bedside(*command, f"serve={MOCK}", "--json")
    assert (done.returncode, scores(done.stdout)[0]["metrics"]["accuracy"]["value"]) == (0, 80)
    assert not servers_in(ray)


def test_each_worker_starts_its_own_llama_server(ray, triage, quick_gguf):
    done = ray.bedside("run", triage(8), "--model", quick_gguf, *QUICK, "--json", "--out", "run", *on(ray))
    assert (done.returncode, scores(done.stdout)[0]["outcomes"]) == (0, {"ok": 8}), done.stderr
    assert len(sockets_in("run")) == 2
    assert not ray.processes("llama-server")


def test_a_workers_vllm_keeps_to_its_share_of_a_gpu_and_makes_way_for_the_judges(ray, triage, cli):
    install(gpus=4)
    command = ("run", triage(2), "--model", weights("clinic"), f"judge={weights('judge')}", "server_env=vllm-env")
    assert "Add --gpus-per-worker" in cli(*command, *on(ray, 1)).stderr
    done = ray.bedside(*command, *on(ray, 1), "--gpus-per-worker", 0.5)
    turns = [(event["event"], event["model"]) for event in events() if event["event"] != "request"]
    assert turns == [("start", "clinic"), ("stop", "clinic"), ("start", "judge"), ("stop", "judge")], done.stderr
    for start in events("start"):
        share = value_of("--gpu-memory-utilization", start["arguments"])
        assert (start["variables"]["CUDA_VISIBLE_DEVICES"], share) == ("0", "0.450")


PROGRAM = """
import json, os, re, sys, bedside

def agent(messages):
    note = messages[-1]["content"]
    if "number 3 " in note:
        raise ValueError(note)
    return re.search("say:(.*)]", note)[1] if os.environ["CUDA_VISIBLE_DEVICES"] == "0" else "no GPU"

cluster = bedside.Ray(sys.argv[1], workers=2, gpus_per_worker=1)
print(json.dumps(bedside.run("triage.toml", agent, cluster=cluster).to_dict()))
"""


def test_a_function_runs_on_the_workers_gpus_and_its_errors_quote_no_case(ray, home, triage):
    triage()
    done = ray.run(sys.executable, "-c", PROGRAM, ray.address)
    (result,) = json.loads(done.stdout)["results"]
    assert (result["outcomes"], result["unreadable"]) == ({"ok": 9, "failed": 1}, 0)
    assert "raised ValueError in" in done.stdout
    assert "Confidential" not in done.stdout + done.stderr
    assert not files_holding("Confidential finding", home)


def test_a_study_with_weights_on_each_worker_gives_the_replies_of_one_process(ray, triage, exported):
    from tests.support.tiny_models import tiny_model

    Path("grid.toml").write_text(f'tasks = "{triage(6)}"\nmodels = "{tiny_model("tiny")}"\n[grid]\nmax_tokens = [3, 5]')
    alone = bedside.study("grid.toml", out="alone")
    done = ray.bedside("study", "grid.toml", "--out", "study", *on(ray, workers=1))
    assert done.returncode == 0, done.stderr
    for name, run in alone.runs.items():
        assert [row["output"] for row in exported(f"study/{name}")] == [row["output"] for row in exported(run)]


def test_what_cannot_work_is_refused_before_any_case_is_sent(ray, serve, triage):
    server = ray.inside(serve)
    command = ("run", triage(), "--model", "openai/m", "--workers", 1, "--ray")
    served = (ray.address, "--base-url", server.url)
    for arguments, words in [
        ((*served, "--gpus-per-worker", 2), "No node of the Ray cluster has 1 CPU and 2 GPUs"),
        (("127.0.0.1:9", "--base-url", server.url), "No Ray cluster answers"),
        ((ray.address, "serve=no-such-server {port}"), "server-1-worker-1.log"),
    ]:
        refused = ray.bedside(*command, *arguments)
        assert (refused.returncode, words in refused.stderr) == (2, True), refused.stderr
    node = socket.gethostname()
    Path("bedside.toml").write_text(f'[hosts."{node}"]\ntrust = "none"')
    refused = ray.bedside(*command, *served)
    assert (refused.returncode, f"node {node} is marked" in refused.stderr, server.seen) == (2, True, [])


STATEFUL = """
import bedside

heard = {}

def agent(messages, conversation_id):
    heard.setdefault(conversation_id, []).append(messages[-1]["content"])
    return " ".join(heard[conversation_id])

class Talk(bedside.Task):
    name, access, metrics = "talk", "open", {"accuracy": bedside.Metric.mean("correct")}

    def cases(self):
        return [bedside.Case(id=str(case), input=None, reference="a b c") for case in range(12)]

    async def solve(self, case, models):
        talk = models.candidate.chat()
        for word in "abc":
            talk.say(word)
            reply = await talk.reply()
            await models.candidate.ask(f"Another conversation, after {word}")
        return reply.text

    def score(self, result, reference):
        return bedside.Score(answer=result, tally={"correct": result == reference})
"""


def test_a_conversation_stays_with_the_worker_that_holds_its_state(ray):
    Path("talk.py").write_text(STATEFUL)
    done = ray.bedside("run", "talk.py", "--model", "talk.py:agent", *on(ray), "--json")
    assert json.loads(done.stdout)["results"][0]["metrics"]["accuracy"]["value"] == 100, done.stderr


def test_a_worker_gets_the_variables_of_its_headers_and_renews_its_token(ray, serve, triage):
    def script(seen):
        is_expired = len(server.seen) > 2 and seen.headers["authorization"] == "Bearer first-made-up-token"
        return error(401) if is_expired else answer(seen)

    server, key_command = ray.inside(lambda: serve(script)), printing("first-made-up-token", "second-made-up-token")
    settings = (f"api_key_command={shlex.join(key_command)}", 'extra_headers={"X-Team": "${TEAM}"}')
    command = ("run", triage(5), "--model", "openai/m", "--base-url", server.url, *settings, *on(ray, 1))
    done = ray.bedside(*command, variables={"TEAM": "ward"})
    assert (done.returncode, times_run(), server.seen[-1].headers["x-team"]) == (0, 2, "ward"), done.stderr
