"""The methods, the checklist and the board state the settings that took effect, and not those that were asked for."""

import csv
import itertools
import json
from pathlib import Path

import pytest

import bedside
from tests.support.scripted import chat, echo, error, said
from tests.support.tasks import Asking, everything_in
from tests.support.vendors import claude, claude_error, gemini


def told(run):
    """The methods, and the checklist's answers by their item."""
    bedside.report(run, out="report")
    with next(Path("report").rglob("tripod-llm.csv")).open(encoding="utf-8-sig", newline="") as file:
        answers = {row[0]: row[-1] for row in csv.reader(file)}
    return next(Path("report").rglob("methods.md")).read_text(), answers


def no_temperature(seen):
    return (
        claude_error("`temperature` is deprecated for this model.")
        if "temperature" in seen.body
        else claude(said(seen))
    )


def test_a_rejected_temperature_is_stated_nowhere_and_its_repeats_are_not_greedy(serve, triage, cli):
    command = ("--model", "anthropic/m", "--base-url", serve(no_temperature).address, "--out", "run", "repeats=2")
    printed = cli("run", triage(24), *command).stdout
    methods, answers = told("run")
    bedside.board("run", out="board")
    for text in (methods, answers["6c"]):
        assert "with sampling left to the model's own defaults" in text
        assert "In some or all calls to anthropic/m, the server takes no temperature here, so it was left out." in text
    assert all("served as claude-20270101" in text for text in (methods, answers["6a"]))
    assert not any(word in text for word in ("temperature=0", "greed") for text in (printed, methods, answers["6c"]))
    assert '"temperature"' not in everything_in("board")
    bedside.export("run", format="inspect", out="log.json")
    log = json.loads(Path("log.json").read_text())
    calls = [event for sample in log["samples"] for event in sample["events"] if event["event"] == "model"]
    assert [event["config"].get("temperature") for event in calls] == [None] * 48


@pytest.mark.parametrize(
    ("model", "version", "is_ignored"),
    [
        ("gemini-3.7-flash", "", True),
        ("gemini-3.10-flash", "", True),
        ("gemini-3.5-flash-lite", "", True),
        ("gemini-flash-latest", "gemini-4-flash", True),
        ("gemini-3.5-flash", "", False),
        ("gemini-2.5-pro", "", False),
    ],
)
def test_a_temperature_that_gemini_ignores_did_not_take_effect(serve, triage, model, version, is_ignored):
    server = serve(gemini("urgent", modelVersion=version))
    (scored,) = bedside.run(triage(1), f"gemini/{model}", base_url=server.address, repeats=2).results
    assert ("temperature" not in scored.applied_options, "greedily" not in " ".join(scored.notes)) == (is_ignored,) * 2


def test_repeats_that_differ_at_temperature_0_are_not_called_greedy(serve, triage):
    words = itertools.cycle(["urgent", "routine"])
    run = bedside.run(
        triage(2), "openai/m", base_url=serve(lambda seen: chat(next(words))).url, repeats=2, concurrency=1
    )
    notes = " ".join(run.results[0].notes)
    assert ("not deterministic" in notes, "greedily" in notes) == (True, False)


def test_reasoning_that_could_not_be_switched_off_and_its_room_are_stated(serve, triage):
    server = serve(lambda seen: chat(said(seen), reasoning="Hmm."))
    methods, _ = told(bedside.run(triage(24), "openai/m", base_url=server.url, enable_thinking=False))
    assert "enable_thinking=false" not in methods
    assert "reasoned although it was told not to" in methods
    assert "up to 16,384 tokens were added" in methods


def test_fields_that_replace_a_setting_are_stated_as_they_were_sent(serve, triage):
    extra = json.dumps({"temperature": 0.9, "min_p": 0.1})
    run = bedside.run(triage(24), "openai/m", base_url=serve().url, extra_body=extra, repeats=2)
    assert "temperature=0.9, with min_p added to each request." in told(run)[0]
    assert "greedily" not in " ".join(run.results[0].notes)


def test_another_roles_deviation_is_not_the_candidates(serve, triage):
    reader = serve(lambda seen: error(400, param="temperature") if "temperature" in seen.body else chat("{}"))
    Path("bedside.toml").write_text(f'[models.clerk]\nmodel = "openai/r"\nbase_url = "{reader.url}"')
    server = serve(lambda seen: chat("Hard to say.") if "number 0 " in seen.last else echo(seen))
    methods, _ = told(bedside.run(triage(24), "openai/m", base_url=server.url, reader="clerk"))
    assert "temperature=0.0." in methods
    assert "calls to clerk, the server takes no temperature" in methods


def test_a_python_tasks_own_remarks_stay_out_of_the_report(serve):
    def work(models):
        models.remark("Mrs Confidential was left out")
        return models.candidate.ask("[say:x]")

    methods, _ = told(bedside.run(Asking(work, 24), "openai/m", base_url=serve().url))
    assert ("departed from its protocol" in methods, "Confidential" in everything_in("report")) == (True, False)
