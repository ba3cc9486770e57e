import itertools
import json
import random
import resource
import shutil
import signal
import subprocess
import sys
import threading
import time
import urllib.request
from pathlib import Path

import pytest

import bedside
from bedside import BedsideError
from tests.support.scripted import chat, echo
from tests.support.tasks import everything_in, interview, repeat_marker

FAULTS = [flag for fault in ("429", "500", "drop", "truncated", "null") for flag in (f"--fault-{fault}", "0.05")]


def stats(address):
    return json.load(urllib.request.urlopen(f"{address}/stats"))


def start(task, address, *flags, **process):
    command = [sys.executable, "-m", "bedside", "run", task, "--model", "openai/m", "--base-url", f"{address}/v1"]
    return subprocess.Popen(
        [*command, "--json", *flags], stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True, **process
    )


def finish(process):
    output, errors = process.communicate(timeout=300)
    assert process.returncode == 0, errors
    return json.loads(output)["results"][0]


def wait_for_answers(address, count, process):
    while stats(address)["answered_prompts"] < count:
        assert process.poll() is None, process.communicate()
        time.sleep(0.005)


@pytest.mark.slow
def test_five_faults_at_five_percent_change_no_score(triage, mock_llm, exported):
    faultless, faulty = mock_llm(), mock_llm(*FAULTS)
    expected = finish(start(triage(2000), faultless, "--out", "faultless"))
    found = finish(start("triage.toml", faulty, "--out", "faulty"))
    assert (found["metrics"], found["outcomes"]) == (expected["metrics"], {"ok": 2000})
    assert [row["output"] for row in exported("faulty")] == [row["output"] for row in exported("faultless")]
    assert found["metrics"]["accuracy"]["value"] == 80
    seen = stats(faulty)
    assert (seen["early_retries"], seen["paid_twice"], len(seen["outcomes"])) == (0, 0, 6)


@pytest.mark.slow
@pytest.mark.parametrize(("turns", "kills"), [(1, 20), (3, 8)])
def test_many_kills_end_in_the_same_score(triage, mock_llm, turns, kills):
    task, calls = (triage(2000), 2000) if turns == 1 else (interview(400), 1200)
    expected = finish(start(task, mock_llm(), "--out", "undisturbed"))
    address, draw, paid_twice = mock_llm("--latency", "0.02"), random.Random(turns), [0]
    for moment in sorted(draw.sample(range(calls - 300), kills)):
        process = start(task, address)
        wait_for_answers(address, moment, process)
        time.sleep(draw.random() / 50)
        process.kill()
        process.communicate()
        paid_twice.append(stats(address)["paid_twice"])
    found = finish(start(task, address))
    paid_twice.append(stats(address)["paid_twice"])
    assert (found["metrics"], found["outcomes"]) == (expected["metrics"], expected["outcomes"])
    assert max(after - before for before, after in itertools.pairwise(paid_twice)) <= 16


@pytest.mark.slow
@pytest.mark.parametrize("interruption", [signal.SIGINT, signal.SIGTERM])
def test_an_interrupted_run_exits_130_shows_as_incomplete_and_resumes(triage, mock_llm, interruption):
    address = mock_llm("--latency", "0.02")
    process = start(triage(200), address, "--concurrency", "2", "--out", "run")
    wait_for_answers(address, 10, process)
    process.send_signal(interruption)
    _, errors = process.communicate()
    assert (process.returncode, "Traceback" in errors, "resumes" in errors) == (130, False, True)
    partial = bedside.show("run")
    assert (partial.complete, partial.results[0].n >= 8) == (False, True)
    assert finish(start("triage.toml", address, "--out", "run"))["n"] == 200
    assert stats(address)["paid_twice"] <= 2


@pytest.mark.slow
def test_a_full_disk_stops_the_run_cleanly_and_it_resumes(triage, mock_llm):
    def small_disk():
        resource.setrlimit(resource.RLIMIT_FSIZE, (20_000, 20_000))

    address = mock_llm()
    process = start(triage(200), address, "--concurrency", "4", preexec_fn=small_disk)
    output, errors = process.communicate()
    assert (process.returncode, "Traceback" in errors, "Free some space" in errors) == (1, False, True)
    assert 0 < json.loads(output)["results"][0]["n"] < 200
    found = finish(start("triage.toml", address))
    assert (found["metrics"]["accuracy"]["value"], found["notes"]) == (80, [])
    assert stats(address)["paid_twice"] <= 4


def test_a_journal_cut_anywhere_resumes_at_that_turn(serve, exported):
    server = serve()
    whole = bedside.run(interview(2), "openai/m", base_url=server.url, concurrency=1, out="whole")
    journal = next(whole.path.glob("*/journal-0.jsonl")).read_bytes()
    for size in range(0, len(journal), 97):
        shutil.copytree("whole", f"cut{size}")
        next(Path(f"cut{size}").glob("*/journal-0.jsonl")).write_bytes(journal[:size])
        server.seen.clear()
        resumed = bedside.run("interview.py", "openai/m", base_url=server.url, out=f"cut{size}")
        saved = sum(line.startswith(b'{"type":"call"') for line in journal[:size].split(b"\n")[:-1])
        assert (len(server.seen), resumed.results[0].notes) == (6 - saved, [])
        assert [row["messages"] for row in exported(resumed)] == [row["messages"] for row in exported(whole)]


def test_a_damaged_line_costs_its_own_case_and_is_reported(serve, triage):
    run = bedside.run(triage(), "openai/m", base_url=(server := serve()).url, concurrency=1)
    journal = next(run.path.glob("*/journal-0.jsonl"))
    lines = journal.read_bytes().splitlines(keepends=True)
    journal.write_bytes(b"".join(b"\0\0\0\n" if b'"case":"c3"' in line else line for line in lines))
    assert not bedside.show(run).complete
    (result,) = bedside.run("triage.toml", "openai/m", base_url=server.url).results
    assert (result.n, len(server.seen), "could not be read" in result.notes[0]) == (10, 11, True)


@pytest.mark.slow
def test_two_processes_cannot_write_one_run(serve, triage, cli):
    def held(seen):
        arrived.set()
        release.wait(60)
        return echo(seen)

    arrived, release = threading.Event(), threading.Event()
    server = serve(held)
    first = start(triage(), server.address, "--out", "run")
    arrived.wait(60)
    second = cli("run", "triage.toml", "--model", "openai/m", "--base-url", server.url, "--out", "run")
    release.set()
    assert (second.exit_code, "Another process" in second.stderr) == (2, True)
    assert (finish(first)["n"], len(server.seen)) == (10, 10)


def replace_in(file, old, new):
    Path(file).write_text(Path(file).read_text().replace(old, new))


@pytest.mark.parametrize(
    ("change", "difference"),
    [
        (
            lambda: replace_in("triage.toml", "Is this", "Tell me: is this"),
            r"definition\.prompt: was .*Is this.*, now .*Tell me",
        ),
        (lambda: {"mode": "cot"}, 'mode: was "direct", now "cot"'),
        (lambda: {"limit": 3}, "limit: was unset, now 3"),
    ],
)
def test_other_settings_are_refused_with_the_difference(serve, triage, change, difference):
    bedside.run(triage(), "openai/m", base_url=(server := serve()).url, out="run")
    before, options = everything_in("run"), change() or {}
    with pytest.raises(BedsideError, match=difference) as refusal:
        bedside.run("triage.toml", "openai/m", base_url=server.url, out="run", **options)
    assert (everything_in("run"), len(server.seen), "Confidential" in str(refusal.value)) == (before, 10, False)


def test_scoring_keys_and_groups_can_change_without_a_call(serve, triage):
    first = bedside.run(triage(), "openai/m", base_url=(server := serve()).url)
    second = bedside.run(triage(extra='positive = "urgent"\ngroup_by = ["sex"]'), "openai/m", base_url=server.url)
    assert (second.path, len(server.seen), "sensitivity" in second.results[0].metrics) == (first.path, 10, True)
    assert [(group.value, group.n) for group in bedside.show(second, by="Sex").results[0].groups] == [
        ("f", 6),
        ("m", 4),
    ]


def test_a_python_task_may_change_its_scoring_but_not_its_questions(serve):
    options = {"base_url": (server := serve()).url}
    assert bedside.run(interview(5), "openai/m", **options).results[0].metrics["accuracy"].value == 80
    replace_in("interview.py", "return reply.text", "return 'other'")
    assert bedside.run("interview.py", "openai/m", **options).results[0].metrics["accuracy"].value == 20
    replace_in("interview.py", "Take a history", "Take a short history")
    with pytest.raises(BedsideError, match='case 0, step "turn-1" has changed'):
        bedside.run("interview.py", "openai/m", **options)
    assert len(server.seen) == 15


def test_data_that_changes_during_a_run_stops_it(triage, monkeypatch):
    monkeypatch.setattr("bedside.runner.ordering._WINDOW_ATTEMPTS", 10)

    def meddling(messages):
        # In place, since a reader could meet a file that is written anew half empty.
        with Path("notes.csv").open("r+b") as notes:
            changed = notes.read().replace(b"number 499 ", b"number 999 ")
            notes.seek(0)
            notes.write(changed)
        return repeat_marker(messages)

    with pytest.raises(BedsideError, match="changed while it ran"):
        bedside.run(triage(500, filler=" padding" * 40), meddling)


def test_a_folder_of_other_files_is_left_alone(triage):
    with pytest.raises(BedsideError, match="holds other files"):
        bedside.run(triage(), repeat_marker, out=".")
    assert sorted(path.name for path in Path().iterdir()) == ["notes.csv", "triage.toml"]


def test_a_run_may_gain_a_task_at_its_end(serve, triage):
    server = serve(chat("urgent"))
    for tasks, more in (([triage()], 10), (["triage.toml", "demo/triage"], 24)):
        before = len(server.seen)
        assert bedside.run(tasks, "openai/m", base_url=server.url, out="run", dry_run=True).cases == more
        assert bedside.run(tasks, "openai/m", base_url=server.url, out="run").complete
        assert len(server.seen) - before == more
