"""A run folder stands alone."""

import json
import shutil
from pathlib import Path

import pytest

import bedside
from bedside import BedsideError
from tests.support.scripted import chat
from tests.support.tasks import Asking, everything_in, interview, repeat_marker


def test_a_run_opens_elsewhere_without_its_task_data_or_tallies(triage, exported):
    run = bedside.run(triage(), repeat_marker, out="run")
    rows = exported(run)
    for file in ("triage.toml", "notes.csv", *run.path.glob("*/tallies-*")):
        Path(file).unlink()
    shutil.move("run", "moved")
    assert bedside.show("moved").results == run.results
    assert bedside.show("moved", rules="paper").results[0].rules == "paper"
    assert exported("moved") == rows


def test_a_python_tasks_run_opens_without_its_code(exported):
    run = bedside.run(interview(5), repeat_marker, out="run")
    Path("interview.py").unlink()
    assert bedside.show("run").results == run.results
    assert bedside.compare("run", "run")[0].metrics["accuracy"].difference == 0
    assert [call["step"] for call in exported("run")[0]["calls"]] == ["turn-1", "turn-2", "turn-3"]
    with pytest.raises(BedsideError, match="--rules paper"):
        bedside.show("run", rules="paper")


def test_scorings_under_both_rules_coexist():
    for rules in ("corrected", "paper"):
        bedside.run(interview(2), repeat_marker, out="run", rules=rules)
    assert [bedside.show("run", rules=rules).results[0].n for rules in ("corrected", "paper")] == [2, 2]
    assert bedside.show("run").results[0].usage["candidate"].calls == 6


def test_instructions_and_examples_are_stored_once(serve, triage, exported):
    rule = "Weigh each finding with great care, as the triage handbook of this hospital demands. "
    triage(30, f'system = "{rule.upper()}"\nexamples = "examples.csv"')
    Path("triage.toml").write_text(Path("triage.toml").read_text().replace("Is this", f"{rule}Is this"))
    Path("examples.csv").write_text("note,label\nA solved example about a sprained wrist,routine\n")
    run = bedside.run("triage.toml", "openai/m", base_url=(server := serve()).url, mode="few-shot", concurrency=1)
    journal = next(run.path.glob("*/journal-0.jsonl")).read_text()
    assert [journal.count(text) for text in (rule, rule.upper(), "sprained wrist")] == [1, 1, 1]
    assert [row["messages"][:-1] for row in exported(run)] == [seen.body["messages"] for seen in server.seen]


def test_earlier_turns_are_stored_once(serve, exported):
    async def talk(models):
        conversation = models.candidate.chat(user="An opening question that is long enough to be worth sharing.")
        for _ in range(4):
            await conversation.reply()
            conversation.say("Go on.")

    server = serve(lambda seen: chat(f"Reply number {len(seen.body['messages'])}, " + " and it goes on" * 5))
    run = bedside.run(Asking(talk), "openai/m", base_url=server.url)
    assert [everything_in(run).count(text) for text in ("opening question", "Reply number 1,")] == [1, 1]
    assert exported(run)[0]["messages"][1]["content"].startswith("Reply number 1,")


def test_the_manifest_says_what_ran(serve, triage):
    run = bedside.run(triage(), "openai/m", base_url=(server := serve()).url, sample=4, seed=7)
    manifest = json.loads((run.path / "manifest.json").read_text())
    (part,), (invocation,) = manifest["parts"], manifest["invocations"]
    assert (manifest["format"], part["settings"]["version"], part["settings"]["seed"]) == (3, 1, 7)
    assert (part["data"]["cases"], part["data"]["selected"], len(part["data"]["sha256"])) == (10, 4, 64)
    assert (invocation["versions"]["bedside"], invocation["models"]["candidate"]["address"]) == (
        bedside.__version__,
        server.url,
    )
    assert invocation["started"] <= invocation["ended"]


@pytest.mark.parametrize(
    ("manifest", "message"),
    [(None, "not a run folder"), ('{"format": 99}', "Upgrade Bedside"), ("{", "damaged"), ("[]", "damaged")],
)
def test_what_is_no_run_of_this_format_is_refused(manifest, message):
    Path("run").mkdir()
    if manifest:
        Path("run/manifest.json").write_text(manifest)
    with pytest.raises(BedsideError, match=message):
        bedside.show("run")
