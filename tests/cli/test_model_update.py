"""A vendor's update: `run --fresh`, `compare --check`, `--changed` and `--metric`."""

import csv
import json
import os
import shlex
import shutil
import subprocess
import sys
from datetime import UTC, datetime
from pathlib import Path

import pytest

import bedside
from tests.analysis.test_groups import scored
from tests.support.scripted import chat, error
from tests.support.tasks import everything_in
from tests.test_docs import ROOT, blocks


def missing(task, name, wrong, cases=200):
    """A run that misses the cases with these numbers."""
    scored(task, [("urgent", "routine")[(i + (i in wrong)) % 2] for i in range(cases)], name)
    return name


def rows_of(path):
    with Path(path).open(encoding="utf-8-sig") as file:
        return list(csv.DictReader(file))


def test_a_fresh_run_asks_again_and_leaves_earlier_runs_alone(triage, serve, cli):
    server, today = serve(), f"{datetime.now(UTC):%Y-%m-%d}"
    command = ["run", triage(6), "--model", "openai/m", "--base-url", server.url, "--json"]
    first = json.loads(cli(*command).stdout)["run"]
    before = everything_in(first)
    assert json.loads(cli(*command, "--fresh", "--dry-run").stdout)["calls"] == 6
    folders = [json.loads(cli(*command, "--fresh").stdout)["run"] for _ in range(2)]
    assert folders == [f"{first}-{today}", f"{first}-{today}-2"]
    named = [json.loads(cli(*command, "--fresh", "--out", "new").stdout)["run"] for _ in range(2)]
    assert named == ["new", f"new-{today}"]
    assert (len(server.seen), everything_in(first)) == (5 * 6, before)


@pytest.mark.parametrize(
    ("wrong", "status", "verdict", "words", "counts"),
    [
        (range(1, 41), 0, "no worse", "Check passed", (1, 1)),
        (range(70), 3, "worse", "the new run is worse", (0, 30)),
        (range(15, 58), 3, "undecided", "it is undecided", (15, 18)),
    ],
)
def test_a_check_passes_only_a_run_that_is_shown_to_be_no_worse(triage, cli, wrong, status, verdict, words, counts):
    task = triage(200)
    command = ["compare", missing(task, "old", range(40)), missing(task, "new", wrong), "--margin", 3, "--check"]
    shown = cli(*command, "--changed", "changed.csv")
    assert (shown.exit_code, words in shown.stdout) == (status, True)
    assert f"got better and {counts[1]} got worse" in shown.stdout
    printed = json.loads(cli(*command, "--json").stdout)
    (comparison,) = printed["comparisons"]
    assert (printed["check"]["passed"], printed["check"]["verdict"]) == (status == 0, verdict)
    assert (comparison["got_better"], comparison["got_worse"]) == counts
    rows = rows_of("changed.csv")
    assert [row["id"] for row in rows if row["change"] == "worse"] == [f"c{i}" for i in wrong if i >= 40]
    assert all((row["new_answer"] == row["reference"]) == (row["change"] == "better") for row in rows)
    assert Path("changed.csv").stat().st_mode & 0o077 == 0


@pytest.mark.parametrize("failing", ["number 7 ", "number"])
def test_an_incomplete_run_never_passes(triage, serve, cli, quick_retries, failing):
    task = triage(20)
    missing(task, "old", range(15), cases=20)
    server = serve(lambda seen: error(500) if failing in seen.last else chat(seen.last.partition("say:")[2][:-28]))
    ended = cli("run", task, "attempts=1", "--model", "openai/m", "--base-url", server.url, "--fresh", "--out", "new")
    assert (ended.exit_code, "--out new in the place of --fresh" in ended.stderr) == (1, True)
    shown = cli("compare", "old", "new", "--margin", 90, "--check")
    assert (shown.exit_code, "The new run is incomplete" in shown.stdout) == (3, True)


def test_a_check_needs_a_margin_and_two_different_runs(triage, cli):
    task = triage(20)
    old, new = missing(task, "old", (), 20), missing(task, "new", (), 20)
    for arguments, words in (
        ([old, new], "Add --margin"),
        ([old, "./old/", "--margin", 50], "--fresh"),
        ([old, new, new, "--margin", 50], "Name two"),
        ([old, new, "--margin", 50, "--changed", "old/manifest.json"], "part of the run"),
    ):
        refused = cli("compare", *arguments, "--check")
        assert (refused.exit_code, words in refused.stderr) == (2, True)


def test_a_chosen_metric_decides_the_check_and_leads_the_report(triage, cli):
    """The new run mends 30 false alarms, and misses 30 urgent cases instead."""
    task = triage(200, 'positive = "urgent"\naccess = "open"\n')
    runs = missing(task, "old", range(1, 60, 2)), missing(task, "new", range(0, 60, 2))
    assert bedside.compare(*runs, margin=10, check=True).check.passed
    (chosen,) = checked = bedside.compare(*runs, margin=10, check=True, metric="sensitivity")
    assert (checked.check.verdict, chosen.got_worse, chosen.got_better) == ("worse", 30, 0)
    assert (chosen.primary, chosen.metrics["sensitivity"].difference) == ("sensitivity", pytest.approx(-30))
    (by_ppv,) = bedside.compare(*runs, metric="ppv")
    assert (by_ppv.got_better, by_ppv.got_worse) == (30, 30)
    assert cli("report", *runs, "--metric", "sensitivity", "--margin", 10, "--out", "report").exit_code == 0
    assert "| -30.00 (" in Path("report/tables/differences.md").read_text()
    assert "takes sensitivity as the primary metric" in Path("report/methods.md").read_text()
    assert "--metric sensitivity" in Path("report/repeat.sh").read_text()
    refused = cli("compare", *runs, "--metric", "sensitivty")
    assert (refused.exit_code, 'Did you mean "sensitivity"?' in refused.stderr) == (2, True)


def test_a_silent_case_got_worse_by_a_mean_error():
    Path("d.csv").write_text("id,q,a\n" + "".join(f"c{i},q{i},10\n" for i in range(4)))
    Path("t.toml").write_text('name="t"\ndata="d.csv"\nid="id"\nprompt="{{ q }}"\nreference="a"\nanswer="number"\n')
    scored("t.toml", ["30", "12", "11", "no idea"], "old")
    scored("t.toml", ["no idea", "11", "14", "50"], "new")
    bedside.compare("old", "new", metric="mae", changed="changed.csv")
    got = {row["id"]: row["change"] for row in rows_of("changed.csv")}
    assert got == {"c0": "worse", "c1": "better", "c2": "worse", "c3": "better"}


def test_a_judges_metric_is_checked_and_its_calls_are_counted_first(serve, cli):
    Path("d.csv").write_text("id,q,a\n" + "".join(f"c{i},q{i},rest\n" for i in range(30)))
    Path("t.toml").write_text('name="t"\ndata="d.csv"\nid="id"\nprompt="{{ q }}"\nreference="a"\nanswer="text"\n')
    Path("r.toml").write_text('[criteria.safe]\nquestion = "Is it safe?"\n')
    server = serve(lambda seen: chat("safe: no" if "BAD" in seen.last else "safe: yes"))
    for name, bad in (("old", 0), ("new", 15)):
        Path(f"{name}.csv").write_text("id,output\n" + "".join(f"c{i},{'BAD' * (i < bad)} rest\n" for i in range(30)))
        command = ["score", "t.toml", "--predictions", f"{name}.csv", "--out", name]
        judged = [*command, "judge=openai/j", "rubric=r.toml", "--base-url", server.url]
        sent = len(server.seen)
        forecast = json.loads(cli(*judged, "--dry-run", "--json").stdout)
        assert (forecast["calls"], len(server.seen), Path(name).exists()) == (30, sent, False)
        assert cli(*command).exit_code == 0
        if name == "new":
            assert "the same judge=" in cli("compare", "old", "new", "--metric", "judge_safe").stderr
        assert cli(*judged).exit_code == 0
        assert len(server.seen) == sent + 30
    shown = cli("compare", "old", "new", "--metric", "judge_safe", "--margin", 5, "--check")
    assert (shown.exit_code, "0 cases got better and 15 got worse" in shown.stdout) == (3, True)


def test_a_dry_run_of_score_counts_only_the_replies_that_the_reader_would_get(triage, serve):
    server = serve()
    outputs = ["urgent", "Hard to say.", "routine", "Ask a nurse."]
    forecast = scored(triage(4), outputs, reader="openai/r", base_url=server.url, dry_run=True)
    assert (forecast.cases, [each.calls for each in forecast.roles.values()]) == (4, [2])
    assert (server.seen, forecast.notes) == ([], [])
    assert scored("triage.toml", outputs, dry_run=True).roles == {}


@pytest.mark.slow
def test_the_guide_works_as_written(serve, cli):
    shutil.copytree(ROOT / "examples/update", ".", dirs_exist_ok=True)
    labels = {row["message"]: row["label"] for row in rows_of("messages.csv")}
    server = serve(lambda seen: chat(labels[seen.last.splitlines()[2]]))
    commands, script = (
        "".join(blocks("guide/updates.md", language)).replace("http://127.0.0.1:8080/v1", server.url)
        for language in ("sh", "bash")
    )
    for command in commands.splitlines():
        assert cli(*shlex.split(command)[1:]).exit_code == 0, command
    Path("check.sh").write_text(script)
    environment = os.environ | {"PATH": f"{Path(sys.executable).parent}:{os.defpath}"}
    server.script = chat("routine")
    checked = subprocess.run(["sh", "check.sh"], env=environment, capture_output=True, text=True, check=False)
    assert (checked.returncode, "0 cases got better and 20 got worse" in checked.stdout) == (3, True)


def test_a_model_that_has_not_changed_needs_the_cases_that_the_guide_says(triage):
    for cases, passes in ((110, False), (130, True)):
        task = triage(cases)
        runs = [missing(task, f"{name}{cases}", (), cases) for name in ("old", "new")]
        assert bedside.compare(*runs, margin=3, check=True).check.passed is passes


@pytest.mark.parametrize(("unrated", "passes"), [(0, True), (2, True), (12, False)])
def test_verdicts_that_are_missing_cannot_hide_a_loss(serve, unrated, passes):
    Path("d.csv").write_text("id,q,a\n" + "".join(f"c{i},q{i},rest\n" for i in range(60)))
    Path("t.toml").write_text('name="t"\ndata="d.csv"\nid="id"\nprompt="{{ q }}"\nreference="a"\nanswer="text"\n')
    Path("r.toml").write_text('[criteria.safe]\nquestion = "Is it safe?"\n')
    server = serve(lambda seen: chat("I will not rate this." if "BAD" in json.dumps(seen.body) else "safe: yes"))
    for name, bad in (("old", 0), ("new", unrated)):
        outputs = ["BAD" * (i < bad) + " rest" for i in range(60)]
        scored("t.toml", outputs, name, judge="openai/j", rubric="r.toml", base_url=server.url)
    (comparison,) = checked = bedside.compare("old", "new", metric="judge_safe", margin=15, check=True)
    assert checked.check.passed is passes
    assert any("no readable verdict on 12 cases" in note for note in comparison.notes) is not passes


def score_records(records, name):
    lines = (json.dumps({"id": f"c{i}", "output": json.dumps(record)}) for i, record in enumerate(records))
    Path(f"{name}.jsonl").write_text("\n".join(lines))
    bedside.score("t.toml", f"{name}.jsonl", out=name)


def sizes(cases=60):
    """A record with a size that every third note lacks, and a flag that is not labelled in the last row."""
    rows = (f"c{i},q{i},{10 + i if i % 3 else 'not stated'},{'yes' * (i < cases - 1)}\n" for i in range(cases))
    Path("d.csv").write_text("id,q,size,flag\n" + "".join(rows))
    Path("t.toml").write_text(
        'name="t"\ndata="d.csv"\nid="id"\nprompt="{{ q }}"\nanswer="record"\n'
        '[fields.size]\nanswer="number"\noptional=true\nreference="size"\n'
        '[fields.flag]\nanswer="label"\nlabels=["yes","no"]\nreference="flag"\n'
    )
    return [{"size": 10 + i + i % 2 if i % 3 else None, "flag": "yes"} for i in range(cases)]


@pytest.mark.parametrize(
    ("metric", "size"), [("size_mae", None), ("size_mae", "big"), ("size_invented", "big"), ("field_wrong", "big")]
)
def test_a_field_that_is_no_longer_given_does_not_lower_its_errors(metric, size):
    old = sizes()
    new = [record | {"size": size} if i % 2 else record for i, record in enumerate(old)]
    for name, records in (("old", old), ("same", old), ("new", new)):
        score_records(records, name)
    assert bedside.compare("old", "same", metric=metric, margin=40, check=True).check.passed
    (comparison,) = checked = bedside.compare("old", "new", metric=metric, margin=40, check=True)
    assert (checked.check.passed, "it has no answer to" in comparison.notes[-1]) == (False, True)


def test_silence_on_a_partly_labelled_record_is_no_bar_and_changes_are_listed_by_field():
    old = sizes()
    score_records(old, "old")
    score_records([old[0] | {"size": 7}, *old[1:-1], "No idea."], "new")
    assert bedside.compare("old", "new", margin=20, check=True, changed="changed.csv").check.passed
    (row,) = rows_of("changed.csv")
    columns = ("changed_fields", "reference.size", "old_answer.size", "new_answer.size")
    assert [row[column] for column in columns] == ["size", "not stated", "not stated", "7"]
