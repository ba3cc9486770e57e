"""Stored runs and summaries open."""

import json
import shutil
from pathlib import Path

import pytest

import bedside
from bedside.output.board.summary import read_summary
from tests.output.test_board import pages_of
from tests.support.departures import departures

# The tasks whose version has been raised since their run was stored.
ASKED_DIFFERENTLY = {"cdm"}
STORED = sorted(Path(__file__).parent.glob("format-*/*/arguments.json"))


@pytest.fixture(params=STORED, ids=lambda path: "/".join(path.parts[-3:-1]))
def stored(request):
    """A run as a release wrote it, with its data, its command, and what that release showed and exported."""
    shutil.copytree(request.param.parent, ".", dirs_exist_ok=True)
    return json.loads(request.param.read_text())


def scores_in(shown):
    """A release may improve on intervals and notes. An interval must still be there, and hold its value."""
    if isinstance(shown, list):
        return [scores_in(each) for each in shown]
    if not isinstance(shown, dict):
        return shown
    kept = {key: scores_in(value) for key, value in shown.items() if key != "notes"}
    if shown.get("low") is not None:
        kept["low"] = kept["high"] = shown["low"] - 1e-9 <= shown["value"] <= shown["high"] + 1e-9
    return kept


def test_a_stored_run_opens_whole(stored, exported):
    now, then = bedside.show("run").to_dict(), json.loads(Path("shown.json").read_text())
    assert departures(scores_in(now), scores_in(then)) == []
    assert all(set(old["notes"]) <= set(new["notes"]) for new, old in zip(now["results"], then["results"], strict=True))
    rows = [json.loads(line) for line in Path("exported.jsonl").read_bytes().splitlines()]
    assert departures(exported("run"), rows) == []


def test_a_stored_run_resumes_from_its_replies_without_a_call(stored, serve, cli):
    server, before = serve(), bedside.show("run")
    for journal in Path("run").glob("*/journal-0.jsonl"):
        lines = journal.read_bytes().splitlines(keepends=True)
        journal.write_bytes(b"".join(line for line in lines if not line.startswith(b'{"type":"case"')))
    resumed = cli(*stored, "--base-url", server.url, "same_model=true")
    if stored[1] in ASKED_DIFFERENTLY:
        # Half a run on the old prompts and half on the new would be a score of neither.
        assert (resumed.exit_code, "opens but cannot be resumed" in " ".join(resumed.output.split()), server.seen) == (
            2,
            True,
            [],
        )
        return
    assert resumed.exit_code == 0
    assert not [seen for seen in server.seen if "completions" in seen.path]
    assert [result.metrics for result in bedside.show("run").results] == [result.metrics for result in before.results]


def test_no_test_has_scored_a_stored_run_again_in_place():
    """Opening a run corrects its tallies, so a test must open a copy."""
    tallies = list(Path(__file__).parent.glob("format-1/*/run/*/tallies-*"))
    assert tallies
    assert [path for path in tallies if b'"scoring_version"' in path.read_bytes()] == []


def test_a_stored_study_opens_whole_and_resumes_without_a_call(serve, exported):
    shutil.copytree(Path(__file__).parent / "study-1", ".", dirs_exist_ok=True)
    then = json.loads(Path("study/summary.json").read_text())
    shown = bedside.show("study")
    assert [each["value"] for each in shown.to_dict()["scores"]] == [75, 50]
    assert [each.metrics["accuracy"].difference for each in shown.comparisons] == [-25]
    assert [row["options"]["label_order"] for row in exported("study")] == ["given"] * 4 + ["reversed"] * 4
    server = serve()
    resumed = bedside.study("plan.toml", out="study", base_url=server.url, same_model=True)
    for name, run in then["runs"].items():
        (now,), (stored,) = resumed.runs[name].to_dict()["results"], run["results"]
        assert departures(scores_in(now["metrics"]), scores_in(stored["metrics"])) == []
    assert not [seen for seen in server.seen if "completions" in seen.path]


@pytest.mark.parametrize(
    "file", sorted(Path(__file__).parent.glob("summary-*/*.json")), ids=lambda path: "/".join(path.parts[-2:])
)
def test_a_stored_summary_opens_whole(file):
    results, stored = read_summary(file, ""), json.loads(file.read_text())
    assert departures([result.model_dump() for result in results], stored["results"]) == []
    assert {result.hospital for result in results} == {stored.get("hospital", "")}
    (page,) = pages_of(file).values()
    (section,) = page["sections"]
    rows = [*(row for table in section["tables"] for row in table["rows"]), *section["unranked"]]
    assert {row["name"] for row in rows} == {result.model.name for result in results}


def test_stored_summaries_are_pooled():
    (table,) = pages_of(Path(__file__).parent / "summary-2")["tasks"]["sections"][0]["hospitals"]
    assert [each["name"] for each in table["hospitals"]] == ["North General", "Süd"]
    assert table["rows"][0]["cells"]["accuracy"]["pooled"]["range"] == [60, 90]
