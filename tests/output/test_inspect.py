"""The Inspect export, read back by Inspect itself. That has an environment of its own, as it needs an older fsspec."""

import json
import shutil
import subprocess
import zipfile
from pathlib import Path

import pytest

import bedside
from bedside import BedsideError
from tests.support.bridge import marked
from tests.support.conversations import countdown, talker, tools, two_roles
from tests.support.scripted import chat
from tests.support.tasks import Asking
from tests.viewer import material

INSPECT = Path(__file__).parents[2] / ".tools/inspect/bin/python"
READER = """
import json, sys
from pathlib import Path
from inspect_ai.log import list_eval_logs, read_eval_log, read_eval_log_sample, read_eval_log_sample_summaries

logs = {}
for path in sorted(map(str, Path("logs").iterdir())):
    log = read_eval_log(path)
    last = log.samples[-1]
    assert read_eval_log(path, header_only=True).results == log.results
    assert read_eval_log_sample(path, last.id, last.epoch).target == last.target
    assert len(read_eval_log_sample_summaries(path)) == len(log.samples)
    logs[log.eval.task + Path(path).suffix] = log.model_dump(mode="json")
json.dump([logs, [each.task for each in list_eval_logs("logs")]], sys.stdout)
"""


def export(run, out="logs"):
    return bedside.export(run, format="inspect", out=out)


async def long_conversations(models):
    for conversation in (two_roles, countdown, tools):
        await conversation(models, 15)


def header(path):
    return json.loads(zipfile.ZipFile(path).read("header.json"))


@pytest.mark.slow
@pytest.mark.skipif(not INSPECT.exists(), reason="needs Inspect in .tools/inspect; `make test` installs it")
def test_inspect_reads_the_logs():
    triage = material.uneven_triage(10, judge="openai/judge")
    repeated = material.served(lambda _: chat("urgent \ud83d"), "demo/triage", "repeated", limit=3, repeats=2)
    stored = shutil.copytree(Path(__file__).parents[1] / "released/format-1", Path("released"))
    released = [stored / name / "run" for name in ("bridge", "python-task")]
    for run in (triage, repeated, material.tool_calling(), material.hostile(), *released):
        export(run)
    export(triage, "logs/triage.json")
    sent = []
    long = Asking(long_conversations, roles=("patient",))
    model = lambda messages: sent.append(messages) or talker(messages)  # noqa: E731
    for file in ("logs/long.eval", "logs/long.json"):
        export(bedside.run(long, model, patient=model, out="long"), file)
    read = subprocess.run([INSPECT, "-c", READER], capture_output=True, text=True)
    assert read.returncode == 0, read.stderr
    logs, listed = json.loads(read.stdout)
    assert (len(logs), len(listed), "demo-triage" in listed) == (10, 8, True)

    for log in (logs["asking.eval"], logs["asking.json"]):
        events = log["samples"][0]["events"]
        assert [[each["content"] for each in event["input"]] for event in events] == [
            [each["content"] for each in messages] for messages in sent
        ]
        assert [each["function"] for each in events[-1]["input"][2:9:2]] == ["test_0", "test_1", "test_2", "test_0"]

    for log in (logs["triage.eval"], logs["triage.json"]):
        assert (log["status"], log["eval"]["model"], log["results"]["completed_samples"]) == (
            "error",
            "openai/clinic-7b",
            9,
        )
        scores = {
            score["name"]: [each["value"] for each in score["metrics"].values()] for score in log["results"]["scores"]
        }
        for name, estimate in triage.results[0].metrics.items():
            assert scores[name] == pytest.approx([estimate.value / 100, estimate.low / 100, estimate.high / 100])
        right, unreadable, refused, failed, wrong, *_ = log["samples"]
        values = [sample["scores"]["accuracy"]["value"] for sample in log["samples"] if sample["scores"]]
        assert sum(values) / len(values) == pytest.approx(scores["accuracy"][0])
        assert (wrong["id"], wrong["target"], wrong["scores"]["accuracy"]["answer"]) == ("c4", "soon", "routine")
        assert (failed["scores"], failed["error"]["message"], failed["output"]["choices"]) == (None, "HTTP 400", [])
        assert (unreadable["metadata"]["unreadable"], unreadable["scores"]["accuracy"]["answer"]) == (True, None)
        assert refused["output"]["choices"][0]["stop_reason"] == "content_filter"
        assert ("Visit 0." in right["input"][0]["content"], right["output"]["completion"]) == (True, "urgent")
        assert right["messages"][-1]["content"][0]["reasoning"] == "Weighing the red flags."
        assert [event["role"] for event in right["events"]] == ["candidate", "judge openai/judge"]
        assert (right["metadata"]["groups"], right["model_usage"]["openai/judge"]["total_tokens"]) == (
            {"sex": "m"},
            110,
        )
        assert log["stats"]["model_usage"]["openai/clinic-7b"]["input_tokens"] == 900

    log = logs["demo/triage.eval"]
    assert (log["status"], log["eval"]["config"]["epochs"]) == ("success", 2)
    assert sorted(sample["epoch"] for sample in log["samples"]) == [1, 1, 1, 2, 2, 2]
    _, _, call, result, *_, last = logs["cdm.eval"]["samples"][0]["messages"]
    assert (call["tool_calls"][0]["id"], result["function"]) == (result["tool_call_id"], "physical_examination")
    assert last["tool_calls"][0]["arguments"] == {"diagnosis": "Appendicitis", "treatment": "Antibiotics"}
    assert logs["hostile.eval"]["eval"]["model"] == material.HOSTILE
    assert {sample["id"]: sample["target"] for sample in logs["hostile.eval"]["samples"]}["<b>c1</b>"] == "=1+1"


def test_restricted_logs_are_private_and_each_part_has_one(caplog):
    run = material.run([material.triage(3), "demo/triage"], lambda _: "urgent", "two", limit=3)
    logs = sorted(export(run).iterdir())
    assert [header(path)["eval"]["task"] for path in logs] == ["demo/triage", "triage"]
    assert [path.stat().st_mode & 0o777 for path in (Path("logs"), *logs)] == [0o700, 0o600, 0o600]
    assert caplog.text.count("holds restricted case text") == 1
    assert sorted(export(run).iterdir()) == logs
    with pytest.raises(BedsideError, match="has 2 parts, and an Inspect log holds one"):
        export(run, "one.eval")


def test_a_run_in_progress_is_no_success():
    with material.stepped(material.triage(5)) as advance:
        advance(2)
        log = header(export("runs/live", "live.eval"))
    assert (log["status"], log["results"]["completed_samples"], log["results"]["total_samples"]) == ("started", 2, 5)


def test_the_run_and_its_data_are_never_overwritten():
    task = Path(material.triage(1))
    Path("triage.json").write_text(json.dumps([{"id": 1, "note": "[[soon]]", "gold": "soon", "sex": "f"}]))
    task.write_text(task.read_text().replace("triage.csv", "triage.json"))
    run = material.run(task, marked, "one")
    refusals = {"runs/one/manifest.json": "part of the run", "triage.json": "holds the run's cases"}
    for out, refusal in (refusals | {"triage.toml": "other input"}).items():
        before = Path(out).read_bytes()
        with pytest.raises(BedsideError, match=refusal):
            export(run, out)
        assert Path(out).read_bytes() == before
