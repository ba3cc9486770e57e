import json
import os
import random
import re
import subprocess
import sys
from pathlib import Path

import pytest

import bedside
from bedside import BedsideError
from tests.support.cdm import CONCLUDE, EXAMINE, write_physionet
from tests.support.scripted import Http, chat, echo, error
from tests.support.tiny_models import tiny_model

ROOT = Path(__file__).parents[2]
GRID = 'tasks = "../triage.toml"\nmodels = ["openai/a", "openai/b"]\nsample = 6\n[grid]\nmode = ["direct", "cot"]'


def calls(server):
    """The number of requests for cases, without those that only test the server."""
    return sum("Confidential" in seen.last for seen in server.seen)


@pytest.fixture
def grid(triage):
    triage()
    Path("plans").mkdir()
    Path("plans/grid.toml").write_text(GRID)
    return "plans/grid.toml"


def test_a_grid_runs_on_the_same_cases_resumes_and_ends_in_paired_comparisons(grid, serve, cli):
    down = {"b"}
    server = serve(lambda seen: error(400, "odd") if seen.body["model"] in down else echo(seen))
    command = ("study", grid, "--base-url", server.url, "--json")
    assert json.loads(cli(*command, "--dry-run").stdout)["forecasts"]["b/mode=cot"]["calls"] == 6
    assert (cli(*command).exit_code, calls(server)) == (1, 24)
    down.clear()
    study = json.loads(cli(*command).stdout)
    assert (study["complete"], calls(server)) == (True, 36)
    assert list(study["runs"]) == ["a/mode=direct", "a/mode=cot", "b/mode=direct", "b/mode=cot"]
    pairs = [[each[side]["run"].split("/", 2)[2] for side in ("first", "second")] for each in study["comparisons"]]
    assert pairs == [
        ["a/mode=direct", "a/mode=cot"],
        ["a/mode=direct", "b/mode=direct"],
        ["b/mode=direct", "b/mode=cot"],
    ]
    assert {(each["n"], each["metrics"]["accuracy"]["test"]) for each in study["comparisons"]} == {(6, "mcnemar")}
    assert json.loads(Path(study["study"], "summary.json").read_text()) == study


def test_a_slip_in_a_later_run_is_refused_before_any_call(grid, serve):
    server = serve()
    Path(grid).write_text(GRID.replace('"cot"', '"cto"'))
    with pytest.raises(BedsideError, match=r'run a/mode=cto: .*"mode"'):
        bedside.study(grid, base_url=server.url)
    with pytest.raises(BedsideError, match="varies mode"):
        bedside.study(grid, base_url=server.url, mode="cot")
    assert not server.seen


def test_max_cost_is_for_the_whole_study(grid, serve):
    server, prices = serve(), {"input_price": 1000, "output_price": 10_000, "max_tokens": 10}
    study = bedside.study(grid, base_url=server.url, max_cost=1.9, **prices)
    assert (study.complete, len(study.runs), len(server.seen)) == (False, 2, 9)


@pytest.mark.slow
def test_weights_are_loaded_once_whatever_the_decoding(grid, monkeypatch):
    from bedside.models.local.checkpoint import Checkpoint

    loads, load = [], Checkpoint.load
    monkeypatch.setattr(Checkpoint, "load", lambda self: loads.append(self.source.name) or load(self))
    Path(grid).write_text(f"{GRID}\ntemperature = [0, 0.8]")
    study = bedside.study(grid, models=[tiny_model("one"), tiny_model("two", seed=1)], max_tokens=2, sample=2)
    assert (study.complete, loads) == (True, ["one", "two"])
    assert [run.results[0].options["temperature"] for run in study.runs.values()] == [0, 0.8] * 4


def on_the_ward(seen):
    if "messages" not in seen.body:
        return Http(404)
    system = seen.body["messages"][0]["content"]
    if "Plan the work-up" in system:
        return chat("#E1 = Physical Examination\n#E2 = Imaging[CT abdomen]")
    if "supervise" in system:
        return chat("Decision: skip")
    return chat(EXAMINE if len(seen.body["messages"]) == 3 and "Action Input" in system else CONCLUDE)


@pytest.mark.slow
def test_the_slurm_wrapper_compares_react_with_the_planner_on_steers_sample(serve):
    settings = {"DATA": write_physionet("mimic"), "SAMPLE_COUNT": "3", "MODEL": "MedGemma27B"}
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    server = serve(on_the_ward)
    command = [ROOT / "examples/slurm_compare.sh", "appendicitis", "--base-url", server.url]
    done = subprocess.run(
        command, env=os.environ | settings | {"PATH": path}, capture_output=True, text=True, check=True
    )
    folder = Path("outputs/compare/appendicitis")
    drawn = random.Random(2023).sample(range(90000001, 90000005), 3)
    assert (folder / "sample_ids.txt").read_text().split() == sorted(map(str, drawn))
    assert bedside.show(folder / "planner").results[0].metrics["step_modification_rate"].value == 100
    assert bedside.show(folder / "react").results[0].metrics["rounds"].value == 1
    assert re.search(r"planner +react +\+0\.00 .* 1\.0000", done.stdout)
    assert "mcnemar" in (folder / "summary.json").read_text()
    efforts = {seen.body["model"]: seen.body.get("reasoning_effort") for seen in server.seen if "messages" in seen.body}
    assert efforts == {"google/medgemma-27b-text-it": None, "peterhan91/oss-20B-planner": "low"}


def test_the_slurm_wrapper_spreads_its_default_model_over_the_gpus():
    Path("bedside").write_text('#!/bin/sh\necho "$@"')
    Path("bedside").chmod(0o700)
    settings = {"DATA": "mimic", "HF_MODEL_ID": "openai/gpt-oss-20b", "PATH": f".{os.pathsep}{os.environ['PATH']}"}
    words = subprocess.check_output([ROOT / "examples/slurm_compare.sh", "--dry-run"], env=settings, text=True).split()
    wanted = {"hf/openai/gpt-oss-20b", "device_map=auto", "reasoning_effort=low", "pathology=cholecystitis"}
    assert wanted | {"--dry-run"} <= set(words)


@pytest.mark.parametrize(("name", "runs"), [("order", 6), ("quantity", 5), ("wording", 11), ("abnormal-labs", 2)])
def test_each_of_the_papers_analyses_varies_the_prompt(serve, name, runs):
    server = serve(chat("Appendicitis"))
    study = bedside.study(f"cdm/{name}", models="openai/m", base_url=server.url, data=write_physionet("mimic"), limit=1)
    assert (len(study.runs), len(study.comparisons), len(server.attempts)) == (runs, runs - 1, runs)
