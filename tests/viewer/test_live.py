"""Runs in progress, and runs too large for one request."""

import os
import shutil
from pathlib import Path

import pytest

import bedside
from bedside.store import records
from bedside.store.records import Records
from tests.support.bridge import marked
from tests.support.sealed import wait_for
from tests.support.tasks import interview, repeat_marker
from tests.viewer.material import run, stepped, triage


def test_a_run_is_followed_from_its_first_case_to_its_end(view, monkeypatch):
    Path("runs").mkdir()
    viewer, parsed = view(), []
    assert "No runs yet" in viewer.page().text
    parse = records._parse_for_index
    monkeypatch.setattr(records, "_parse_for_index", lambda line: parsed.append(line) or parse(line))
    with stepped(triage(20)) as advance:
        assert "No case has ended yet" in viewer.page("cases", run="live").text
        advance(5)
        assert "● Running 5 of 20 Accuracy (%) 80.00" in viewer.page().text
        assert viewer.page("cases", run="live", q="chest").cases == ["c0", "c3"]
        advance(2)
        assert "Accuracy (%) so far 85.71" in viewer.page("scores", run="live").text
        assert viewer.page("cases", run="live", q="chest").cases == ["c0", "c3", "c6"]
        assert "Reference soon" in viewer.page("case", run="live", case=5).text
        assert viewer.page("case", run="live", case=8).status == 404
        assert parsed == Path("runs/live/1-triage/journal-0.jsonl").read_bytes().splitlines(keepends=True)
    ended = viewer.page("scores", run="live")
    assert ("✓ Complete" in ended.text, "accuracy 80.00" in ended.text) == (True, True)
    assert 'data-refresh="0"' in ended.html


def test_a_python_task_shows_its_progress_and_is_scored_only_by_its_own_command(view):
    with stepped(interview(5), repeat_marker) as advance:
        advance(7)
        viewer = view()
        Path("interview.py").unlink()
        assert "● Running 2 of 5" in viewer.page().text
        for name in ("scores", "cases", "confusion", "compare"):
            assert "Not scored yet: 2 cases. The task is scored by your own code" in viewer.page(name, run="live").text
        assert "Model w1x2" in viewer.page("case", run="live", case=2).text
    assert viewer.page("cases", run="live", show="wrong").cases == ["0"]


def test_half_a_line_waits_and_a_second_journal_joins(view):
    run(triage(10), marked, "live")
    Path("runs/live/1-triage/tallies-corrected.jsonl").unlink()
    journal = Path("runs/live/1-triage/journal-0.jsonl")
    lines = journal.read_bytes().splitlines(keepends=True)
    ends = [place + 1 for place, line in enumerate(lines) if line.startswith(b'{"type":"case"')]
    opening = b"".join(lines[: ends[5]])
    journal.write_bytes(opening[:-20])
    viewer = view()
    assert len(viewer.page("cases", run="live").cases) == 5
    with journal.open("ab") as file:
        file.write(opening[-20:] + b"garbled\n")
    journal.with_name("journal-1.jsonl").write_bytes(b"".join(lines[ends[5] :]))
    text = viewer.page("scores", run="live").text
    assert ("accuracy 80.00" in text, "1 line of the journal could not be read" in text) == (True, True)
    journal.with_name("journal-1.jsonl").unlink()
    assert len(viewer.page("cases", run="live").cases) == 6


def test_a_resumed_run_replaces_its_failures_and_gains_its_judge(view):
    def failing(messages):
        return marked(messages) if "Visit 2." not in messages[-1]["content"] else 1 / 0

    run(triage(4), failing, "live", model_name="m")
    viewer = view()
    assert "Incomplete 3 of 4 1 failed" in viewer.page().text
    assert viewer.page("cases", run="live", show="failed").cases == ["c2"]
    run("triage.toml", marked, "live", model_name="m", judge=lambda _: "yes")
    assert "✓ Complete 4 cases" in viewer.page().text
    assert "Same answer ✓ Yes" in viewer.page("case", run="live", case=3).text


@pytest.fixture
def unfinished():
    """A copy of a run in progress, with the heartbeat of another machine."""
    with stepped(triage(4)) as advance:
        advance(1)
        shutil.copytree("runs/live", "copy")
    assert list(Path("runs/live").glob(".heartbeat*")) == []
    Path("copy/.heartbeat-0").write_text("another machine")
    return Path("copy")


def test_a_run_on_another_machine_is_running_while_its_heart_beats_whatever_that_clock_says(unfinished, view):
    assert "● Running 1 of 4" in view(unfinished).page().text
    os.utime(unfinished / ".heartbeat-0", (0, 0))
    viewer = view(unfinished)
    assert "■ Stopped 1 of 4" in viewer.page().text
    assert "the same command resumes it" in viewer.page("scores", run="copy").text
    os.utime(unfinished / ".heartbeat-0", (5, 5))
    assert "● Running 1 of 4" in viewer.page().text


def test_a_slow_call_is_no_sign_of_a_death(view, monkeypatch):
    monkeypatch.setattr("bedside.store.heartbeat.SECONDS_BETWEEN_BEATS", 0.01)
    with stepped(triage(4)) as advance:
        advance(1)
        for path in Path("runs").rglob("*"):
            os.utime(path, (0, 0))
        wait_for(lambda: Path("runs/live/.heartbeat-0").stat().st_mtime)
        assert "● Running 1 of 4" in view().page().text


def test_an_earlier_releases_run_has_no_heartbeat_and_is_judged_by_its_files(unfinished, view):
    (unfinished / ".heartbeat-0").unlink()
    assert "● Running 1 of 4" in view(unfinished).page().text
    for path in unfinished.rglob("*"):
        os.utime(path, (0, 0))
    assert "No recent activity 1 of 4" in view(unfinished).page().text


def test_long_work_is_shown_in_part_and_continued(runs, view, monkeypatch):
    monkeypatch.setattr("bedside.viewer.request._PATIENCE_SECONDS", 0)
    viewer = view(runs)
    for target, meanwhile, finally_ in (
        ("cases?run=interview&q=w4x1", "Still searching: 4 cases to go", "All 1"),
        ("scores?run=hospital&rules=paper", "Scoring the journal: 1 case to go", "cda 50.00"),
        ("confusion?run=ward/full", "Still reading: 7 cases to go", "pancreatitis"),
        ("?q=ward", "Reading…", "Diagnosis, gracious (%) 25.00"),
    ):
        assert meanwhile in viewer.ask(viewer.prefix + target, Cookie=viewer.cookie).text
        ended = viewer.follow(viewer.prefix + target).text
        assert (finally_ in ended, meanwhile[:8] in ended) == (True, False)


def test_a_later_page_reads_only_its_own_cases(view, monkeypatch):
    monkeypatch.setattr(records, "_MOST_UNSORTED", 64)
    assert bedside.show(run(triage(1000), marked, "large")).complete
    viewer, reads = view(), []
    viewer.page("cases", run="large")
    at = Records._at
    monkeypatch.setattr(Records, "_at", lambda index, place: reads.append(place) or at(index, place))
    page = viewer.page("cases", run="large", page=17)
    assert page.cases == [f"c{n}" for n in range(800, 850)]
    assert all(f"Visit {n}." in page.text for n in range(800, 850))
    assert len(set(reads)) < 4 * 50
