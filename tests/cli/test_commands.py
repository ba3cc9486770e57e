import json
import os
import pty
import subprocess
import sys
from pathlib import Path

import pytest

BEDSIDE = [sys.executable, "-m", "bedside"]


def test_json_is_all_that_run_and_show_print(serve, triage, cli):
    ran = cli("run", triage(), "demo/triage", "mode=cot", "--model", "baseline/majority", "--limit", 4, "--json")
    printed = json.loads(ran.stdout)
    first, second = printed["results"]
    expected = {"task": "triage", "model": "baseline/majority", "rules": "corrected", "n": 4, "outcomes": {"ok": 4}}
    assert (ran.exit_code, printed["complete"], printed["run"][:5], second["task"]) == (0, True, "runs/", "demo/triage")
    assert first.items() >= (expected | {"unreadable": 0, "primary": "accuracy", "oracle": True}).items()
    defaults = {"shots": 0, "prompt": None, "facts": None, "constrain": False, "label_order": "given", "swap": None}
    assert first["options"] == {"mode": "cot", **defaults}
    assert first["metrics"]["accuracy"].keys() == {"value", "low", "high"}
    assert json.loads(cli("show", printed["run"], "--json").stdout) == printed


def test_every_command_prints_its_table(cli):
    cli("run", "demo/triage", "--model", "baseline/majority", "--out", "run")
    for command, words in {
        "tasks": "rumedbench/top3",
        "tasks mts-dialog/sections": "few-shot",
        "show run --by sex": "female",
        "compare run run": "mcnemar",
        "export run --format csv --out cases.csv": "Wrote",
        "data list": "CC BY 4.0",
        "data check demo/triage shots=1": "crushing chest pain",
    }.items():
        outcome = cli(*command.split())
        assert (outcome.exit_code, words in outcome.output) == (0, True), command
    for command in ("tasks", "tasks demo", "compare run run", "data list", "data check demo"):
        assert json.loads(cli(*command.split(), "--json").stdout)


@pytest.mark.parametrize(
    ("command", "words"),
    [
        ("run mts-dialog/section --model baseline/majority", '"mts-dialog/sections"'),
        ("run demo --model baseline/majorty", '"baseline/majority"'),
        ("run demo --model opnai/m", '"openai/m"'),
        ("run demo --model Qwen/Qwen3-8B", '"hf/Qwen/Qwen3-8B"'),
        ("run demo --model Qwen/Qwen3-8B --base-url http://127.0.0.1:1", '"openai/Qwen/Qwen3-8B"'),
        ("run demo --model azure/m", "AZURE_OPENAI_ENDPOINT"),
        ("run demo --model openai/m --base-url localhost:8000", "http://127.0.0.1:8000/v1"),
        ("run demo --model baseline/majority mod=cot", '"mode"'),
        ("run demo --model baseline/majority limit=3", "--limit"),
        ("run demo --model ollama/m dtype=float16", "does not apply"),
        ("run demo --model ollama/m temperature=warm", "valid number"),
        ("run demo --model baseline/majority --limit 1 --sample 1", "one of them"),
        ("run mode=cot --model baseline/majority", "Name a task"),
        ("run demo", "--model"),
        ("score demo/triage --predictions absent.csv", "no such file"),
        pytest.param(f"board {'x' * 300} --out site", "Check the path", id="a path that the system refuses"),
        ("show absent", "not a run folder"),
        ("compare absent", "two runs"),
        ("data fetch mts", "mts-dialog"),
    ],
)
def test_bad_usage_exits_2_with_a_remedy(cli, command, words):
    outcome = cli(*command.split())
    assert (outcome.exit_code, outcome.stdout, words in outcome.stderr) == (2, "", True)


def test_a_file_in_the_wrong_place_is_named_for_what_it_is(triage, cli):
    Path(triage()).rename("triage.toml.txt")
    Path("cdm.zip").touch()
    assert "Rename it to triage.toml" in cli("data", "check", "triage.toml.txt").stderr
    assert "Unpack it" in cli("data", "check", "cdm", "--data", "cdm.zip").stderr
    Path("task.toml").write_text(cli("data", "check", "notes.csv").stderr.split("\n\n")[1])
    assert "10 cases, all valid" in cli("data", "check", "task.toml").stdout


def imported_by(*arguments):
    trace = subprocess.run([sys.executable, "-X", "importtime", *arguments], capture_output=True, text=True, check=True)
    return {line.rpartition("|")[2].strip() for line in trace.stderr.splitlines()}


def test_reading_runs_imports_neither_the_runner_nor_the_board():
    assert not imported_by("-c", "from bedside import compare, show") & {"aiohttp", "jinja2"}


def test_help_imports_nothing_heavy():
    imported = imported_by("-m", "bedside", "--help")
    assert ("click" in imported, imported & {"numpy", "pydantic", "aiohttp", "torch", "rich"}) == (True, set())


@pytest.mark.slow
def test_progress_is_a_bar_on_a_terminal_and_plain_lines_in_a_log(triage, mock_llm):
    command = [
        *BEDSIDE,
        "run",
        triage(20),
        "--model",
        "openai/m",
        "--base-url",
        mock_llm("--latency", "0.05"),
        "--concurrency",
        "1",
    ]
    log = subprocess.run([*command, "--out", "logged"], capture_output=True, text=True).stderr
    assert ("20/20 cases" in log, "\x1b" in log, "\r" in log) == (True, False, False)

    ours, theirs = pty.openpty()
    with subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=theirs, env=os.environ | {"TERM": "xterm"}):
        screen = b""
        while b"20/20" not in screen:
            screen += os.read(ours, 4096)
    os.close(ours)
    os.close(theirs)
    assert all(part in screen.decode(errors="replace") for part in ("━", "/s", " left"))
