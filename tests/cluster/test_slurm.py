"""Under a real Slurm with one node."""

import json
import os
import random
import re
import shlex
import signal
import sys
from pathlib import Path

import pytest

import bedside
from tests.support.cdm import write_physionet
from tests.support.clouds import printing, times_run
from tests.support.clusters import PRICES, Gate, files_holding, last_invocation, scores, with_judge_and_confidence
from tests.support.llama_server import QUICK, sockets_in
from tests.support.scripted import Http, answer, chat, error
from tests.support.sealed import ended, wait_for
from tests.support.tasks import interview
from tests.support.unreadable import oblique
from tests.viewer.client import Client

pytestmark = pytest.mark.slow

ROOT = Path(__file__).parents[2]


def workers_of(slurm):
    found = slurm.processes("bedside.runner.cluster.slurm work")
    return {int(process.environ()["SLURM_ARRAY_TASK_ID"]): process for process in found}


def job_of(worker):
    return "{SLURM_ARRAY_JOB_ID}_{SLURM_ARRAY_TASK_ID}".format(**worker.environ())


def test_after_a_worker_is_killed_other_workers_reach_the_scores_of_one_process(slurm, serve, triage):
    tasks = [triage(40, 'patient = "person"'), interview(12)]
    alone = bedside.run(tasks, "openai/m", base_url=serve().url, out="alone")
    gate = Gate(lambda seen: "turn 1" in seen.last)
    server = slurm.inside(lambda: serve(gate))
    command = ("run", *tasks, "--model", "openai/m", "--base-url", server.url, "--concurrency", 2, "--out", "run")
    first = slurm.start_bedside(*command, "--slurm", "--workers", 2, "--partition", "p", "--time", "10:00")
    wait_for(lambda: len(gate.held) == 4)
    workers_of(slurm)[2].kill()
    here = slurm.bedside(*command)
    assert (here.returncode, "Slurm jobs are working on run" in here.stderr) == (2, True)
    gate.open()
    first = ended(first)
    assert (first.returncode, "Worker 2 ended early (FAILED)" in first.stderr) == (1, True), first.stderr

    second = slurm.bedside(*command, "--slurm", "--workers", 3, "--json")
    assert (second.returncode, "to 3 workers" in second.stderr) == (0, True), second.stderr
    assert scores(second.stdout) == scores(alone) == scores(bedside.show("run"))
    # Only the two calls that the killed worker had in flight were sent again.
    assert len(server.seen) == 40 + 3 * 12 + 2
    assert {path.name for path in Path("run").glob("*/journal-*")} == {"journal-0.jsonl"}
    assert last_invocation("run")["cluster"] == {"kind": "slurm", "name": "sealed", "workers": 3}
    assert not [path for path in Path("run").rglob("*") if path.stat().st_mode & 0o077]


def test_a_preempted_job_and_one_out_of_time_go_on_by_themselves_with_judges_and_keys(slurm, serve, triage):
    Path("bedside.toml").write_text('[models.judge]\nmodel = "openai/judge"\napi_key_env = "JUDGES_KEY"')
    options = {"judge": "judge", "confidence": "stated", "api_key": "typed-key-0123456789"}
    gate = Gate(lambda seen: seen.body["model"] == "judge", with_judge_and_confidence)
    keys = {"JUDGES_KEY": "judges-key-0123456789"}
    server = slurm.inside(lambda: serve(gate))
    command = ("run", triage(20), "--model", "openai/m", "--concurrency", 1, *map("=".join, options.items()), "--json")
    submitting = (*command, "--out", "run", "--slurm", "--workers", 2, "--gpus-per-worker", "a100:1")
    variables = keys | {"OPENAI_BASE_URL": server.url}
    submitted = slurm.bedside(*submitting, "--no-wait", variables=variables)
    assert (submitted.returncode, "with Slurm" in json.loads(submitted.stdout)["stopped"]) == (1, True)
    following = slurm.start_bedside(*submitting, variables=variables)
    wait_for(lambda: len(gate.held) == 2)
    preempted, out_of_time = workers_of(slurm).values()
    assert {each.environ()["CUDA_VISIBLE_DEVICES"] for each in (preempted, out_of_time)} == {"0", "1"}
    script = slurm.run("scontrol", "write", "batch_script", job_of(preempted), "-").stdout
    slurm.run("scontrol", "requeue", job_of(preempted))
    out_of_time.send_signal(signal.SIGUSR1)
    wait_for(lambda: not preempted.is_running())
    gate.open()

    done = ended(following)
    assert (done.returncode, "at work on this already" in done.stderr) == (0, True), done.stderr
    assert [log.read_text().count("starts on") for log in Path("run/slurm").glob("*/worker-*.log")] == [2, 2]
    # The job that was out of time waited for its reply, and the other could not.
    assert len(server.seen) == 3 * 20 + 1
    sent = {(seen.body["model"], seen.headers["authorization"]) for seen in server.seen}
    assert sent == {("m", "Bearer typed-key-0123456789"), ("judge", "Bearer judges-key-0123456789")}
    assert ("bedside" in script, "key" in script, files_holding("key-0123456789", "run")) == (True, False, [])
    assert scores(done.stdout) == scores(slurm.bedside(*command, "--out", "alone", variables=variables).stdout)


def test_each_job_starts_its_own_llama_server_and_the_run_resumes_without_one(slurm, triage, quick_gguf, cli):
    command = ("run", triage(4), "--model", quick_gguf, *QUICK, "--out", "run", "--json")
    done = slurm.bedside(*command, "--slurm", "--workers", 2, "--gpus-per-worker", 1)
    assert (done.returncode, scores(done.stdout)[0]["outcomes"]) == (0, {"ok": 4}), done.stderr
    assert scores(cli(*command).stdout) == scores(done.stdout)
    assert len(sockets_in("run")) == 2
    assert not slurm.processes("llama-server")


def test_the_viewer_tells_running_jobs_from_cancelled_ones(slurm, serve, triage, monkeypatch):
    gate = Gate(lambda seen: True)
    server = slurm.inside(lambda: serve(gate))
    command = ("run", triage(2), "--model", "openai/m", "--base-url", server.url, "--out", "run")
    slurm.bedside(*command, "--slurm", "--workers", 1, "--no-wait")
    wait_for(lambda: gate.held)
    monkeypatch.setenv("SLURM_CONF", slurm.variables["SLURM_CONF"])
    monkeypatch.setattr("bedside.viewer.activity._SECONDS_BETWEEN_QUESTIONS", 0.5)
    with slurm.inside(lambda: bedside.serve("run")) as started:
        viewer = slurm.inside(lambda: Client(started.url))

        def shows(status):
            return status in slurm.inside(viewer.page).text

        assert shows("● Running")
        slurm.run("scancel", "--name", json.loads(Path("run/slurm.json").read_text())["job_name"])
        wait_for(lambda: shows("■ Stopped"))
    gate.open()


def test_jobs_add_a_reader_to_a_finished_run(slurm, serve, triage):
    server = slurm.inside(lambda: serve(oblique))
    command = ("run", triage(), "--model", "openai/m", "--base-url", server.url, "--json")
    assert slurm.bedside(*command).returncode == 0
    done = slurm.bedside(*command, "reader=openai/r", "--slurm", "--workers", 2)
    assert (done.returncode, len(server.seen), scores(done.stdout)[0]["read_by_reader"]) == (0, 15, 4), done.stderr
    assert scores(done.stdout) == scores(slurm.bedside(*command, "reader=openai/r", "--out", "alone").stdout)


def test_jobs_ask_only_the_row_that_was_added(slurm, serve, triage):
    server = slurm.inside(lambda: serve(oblique))
    task = Path(triage())
    task.write_text(task.read_text().replace('id = "id"\n', ""))
    command = ("run", task, "--model", "openai/m", "reader=openai/r", "--base-url", server.url, "--json")
    assert slurm.bedside(*command).returncode == 0
    notes = Path("notes.csv")
    notes.write_text(notes.read_text().replace("c0,", "new,Another number 1 [say:urgent],urgent,f,p0\nc0,"))
    server.seen.clear()
    done = slurm.bedside(*command, "--slurm", "--workers", 2)
    assert (done.returncode, len(server.seen)) == (0, 1), done.stderr
    assert scores(done.stdout) == scores(slurm.bedside(*command, "--out", "alone").stdout)


def test_workers_stop_for_a_servers_trouble_and_ask_again_once_it_is_mended(slurm, serve, triage):
    server = slurm.inside(lambda: serve(chat("")))
    command = ("run", triage(10), "--model", "openai/m", "--base-url", server.url, "--slurm", "--workers", 2, "--json")
    broken = slurm.bedside(*command)
    assert (broken.returncode, "gave an empty reply" in broken.stderr) == (1, True), broken.stderr

    overflow = error(400, code="context_length_exceeded")
    for script, accuracy in ((lambda seen: overflow if "number 0 " in seen.last else answer(seen), 70), (answer, 80)):
        server.script = script
        done = slurm.bedside(*command)
        assert done.returncode == 0, done.stderr
        assert json.loads(done.stdout)["results"][0]["metrics"]["accuracy"]["value"] == accuracy


def test_a_worker_that_starts_late_stops_at_another_version_than_the_others_had(slurm, serve, triage):
    server = slurm.inside(
        lambda: serve(lambda seen: answer(seen) | {"model": "old" if len(server.seen) < 6 else "new"})
    )
    command = ("run", triage(10), "--model", "openai/m", "--base-url", server.url, "--concurrency", 1, "--json")
    # Each takes both of the node's GPUs, so that the second waits for the first.
    done = slurm.bedside(*command, "--slurm", "--workers", 2, "--gpus-per-worker", "a100:2")
    assert (done.returncode, "now answers as new" in done.stderr) == (1, True), done.stderr
    assert json.loads(done.stdout)["results"][0]["served_by"] == {"candidate": ["old"]}


def test_a_study_keeps_within_one_budget_and_is_concluded_by_the_job_that_merges(slurm, serve, triage):
    Path("grid.toml").write_text(f'tasks = "{triage(8)}"\nmodels = ["openai/m"]\n[grid]\nmode = ["direct", "cot"]')
    alone = bedside.study("grid.toml", base_url=serve().url, out="alone", options=dict(p.split("=") for p in PRICES))
    server = slurm.inside(serve)
    command = ("study", "grid.toml", *PRICES, "--base-url", server.url, "--out", "study", "--slurm", "--workers", 2)
    stopped = slurm.bedside(*command, "--max-cost", 2.1)
    assert (stopped.returncode, len(server.seen), "share of --max-cost" in stopped.stderr) == (1, 10, True)

    slurm.bedside(*command, "--max-cost", 3.3, "--no-wait")
    wait_for(lambda: not slurm.run("squeue", "--noheader").stdout)
    summary = json.loads(Path("study/summary.json").read_text())
    assert (summary["complete"], len(server.seen)) == (True, 16)
    assert [*map(scores, summary["runs"].values())] == [*map(scores, alone.runs.values())]
    assert (
        summary["comparisons"][0]["metrics"]
        == json.loads(Path("alone/summary.json").read_text())["comparisons"][0]["metrics"]
    )


def test_the_parts_of_a_study_pay_once_for_a_case_whichever_worker_has_it(slurm, serve, triage):
    parts = "[parts.few]\nsample = 3\n[parts.all]\n[parts.again]\n"
    Path("parts.toml").write_text(f'tasks = "{triage(8)}"\nmodels = ["openai/m"]\n{parts}')
    server = slurm.inside(serve)
    done = slurm.bedside("study", "parts.toml", "--base-url", server.url, "--slurm", "--workers", 2, "--json")
    sizes = [each["n"] for each in json.loads(done.stdout)["scores"]]
    assert (done.returncode, sizes, len(server.seen)) == (0, [3, 8, 8], 8)


def test_what_slurm_or_a_worker_refuses_is_told_and_leaves_no_job(slurm, serve, triage):
    server = slurm.inside(lambda: serve(Http(401, {"error": {"message": "Incorrect API key"}})))
    command = ("run", triage(), "--model", "openai/m", "--base-url", server.url, "--slurm", "--workers", 1)
    for flags, words in [
        (["--partition", "none"], "nvalid partition"),
        (["--merge-partition", "none", "--sbatch", "--hold"], "with --merge-partition"),
        ([], "Worker 1: "),
    ]:
        refused = slurm.bedside(*command, *flags)
        assert (refused.returncode, words in refused.stderr) == (2, True), refused.stderr
        assert not slurm.run("squeue", "--noheader").stdout


def test_the_comparison_runs_under_sbatch_with_its_variables(slurm, serve):
    server = slurm.inside(lambda: serve(chat("Final Diagnosis: appendicitis\nTreatment: appendectomy")))
    variables = {"DATA": write_physionet("mimic"), "SAMPLE_COUNT": "2", "SEED": "7", "HF_MODEL_ID": "unused"}
    variables |= {"MODEL": "MedGemma27B", "PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"}
    command = (ROOT / "examples/slurm_compare.sh", "appendicitis", "--base-url", server.url)
    done = slurm.run("sbatch", "--wait", "--output=log", *command, variables=variables)
    assert done.returncode == 0, done.stderr + Path("log").read_text()
    drawn = random.Random(7).sample(range(90000001, 90000005), 2)
    assert Path("outputs/compare/appendicitis/sample_ids.txt").read_text().split() == sorted(map(str, drawn))
    assert re.search(r"Diagnosis, strict \(%\)\n +planner +react +\+0", Path("log").read_text())


def test_a_worker_renews_its_token_and_the_users_defaults_for_sbatch_spoil_nothing(slurm, serve, triage):
    def script(seen):
        is_expired = len(server.seen) > 2 and seen.headers["authorization"] == "Bearer first-made-up-token"
        return error(401) if is_expired else answer(seen)

    server, key_command = slurm.inside(lambda: serve(script)), printing("first-made-up-token", "second-made-up-token")
    command = ("run", triage(5), "--model", "openai/m", "--base-url", server.url, "--out", "run", "--slurm")
    command += ("--workers", 1, "--sbatch", "--hold", f"api_key_command={shlex.join(key_command)}")
    defaults = {"SBATCH_WAIT": "1", "SBATCH_GRES": "gpu:1", "SBATCH_ARRAY_INX": "1-3", "SBATCH_ERROR": "errors.txt"}
    assert slurm.bedside(*command, "--no-wait", variables=defaults).returncode == 1
    jobs = [line.split() for line in slurm.run("squeue", "--noheader", "--array", "--format=%i %b").stdout.splitlines()]
    assert sorted(("_" in job, "gpu" in resources) for job, resources in jobs) == [(False, False), (True, True)]
    slurm.run("scontrol", "release", ",".join(job for job, _ in jobs))
    done = slurm.bedside(*command)
    assert (done.returncode, times_run(), Path("errors.txt").exists()) == (0, 2, False), done.stderr
    assert not files_holding("made-up-token", "run")
