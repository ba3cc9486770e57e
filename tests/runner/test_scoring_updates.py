"""A repair of the readers reaches stored runs, and says so."""

import errno
import itertools
import json
import shutil
from pathlib import Path

import pytest

import bedside
from bedside.core.encoding import digest
from bedside.scoring.answers.labels import Label
from bedside.scoring.version import SCORING_VERSION
from tests.support import board as made
from tests.support import reviews
from tests.support.scripted import chat, echo
from tests.support.tasks import interview, repeat_marker
from tests.viewer.client import Client

MOVED = f"from version 1 to {SCORING_VERSION}. On 10 cases, accuracy was 40.00 and is 80.00."


@pytest.fixture
def released_by(monkeypatch):
    """Runs a command as a Bedside with this version of the scoring, whose reader never finds the label "urgent"."""

    def run(version, command):
        tally = Label.tally
        with monkeypatch.context() as patch:
            patch.setattr("bedside.catalog.registry.SCORING_VERSION", version)
            patch.setattr(Label, "tally", lambda self, one, gold: tally(self, None if one == "urgent" else one, gold))
            return command()

    return run


@pytest.fixture
def server(serve):
    return serve(lambda seen: chat('{"same_answer": "yes"}') if seen.body["model"] == "judge" else echo(seen))


@pytest.fixture
def command(triage, server):
    task = triage()
    return lambda out="old", **options: bedside.run(task, "openai/m", base_url=server.url, out=out, **options)


@pytest.fixture
def old(released_by, command):
    assert accuracy(released_by(1, command)) == 40
    edit_header("old", lambda header: [header.pop(key) for key in ("scoring_version", "corrections")])
    return Path("old")


def accuracy(run):
    return run.results[0].metrics["accuracy"].value


def says(run, words):
    return sum(words in note for note in run.results[0].notes) == 1


def edit_header(run, change):
    for path in Path(run).glob("*/tallies-*"):
        first, _, rest = path.read_bytes().partition(b"\n")
        change(header := json.loads(first))
        path.write_bytes(json.dumps(header).encode() + b"\n" + rest)


def contents(folder):
    return {path: path.read_bytes() for path in Path(folder).rglob("*") if path.is_file()}


def board_data(*paths):
    script = (bedside.board(*paths, out="site").parent / "assets/data.js").read_text()
    return json.loads(json.loads(script[script.index("(") + 1 : -3]))["pages"][0]


def test_an_old_score_is_corrected_once_and_says_so_from_then_on(old, command, server, cli):
    assert (accuracy(shown := bedside.show(old)), says(shown, MOVED)) == (80, True)
    (tallies,) = old.glob("*/tallies-*")
    assert json.loads(tallies.read_bytes().splitlines()[0])["scoring_version"] == SCORING_VERSION
    assert not tallies.stat().st_mode & 0o077
    stored = contents(old)
    (correction,) = json.loads(cli("show", old, "--json").stdout)["results"][0]["corrections"]
    assert (correction["before"], correction["after"], contents(old)) == (40, 80, stored)
    assert (says(command(), MOVED), says(bedside.show(old), MOVED), len(server.seen)) == (True, True, 10)


@pytest.mark.parametrize("options", [{}, {"judge": "openai/judge"}])
def test_a_resume_says_so_too_although_it_adds_a_judge(old, command, options):
    assert (accuracy(resumed := command(**options)), says(resumed, MOVED)) == (80, True)
    assert says(bedside.show(old), MOVED)


def test_an_unfinished_run_is_corrected_on_the_cases_that_it_had(released_by, command):
    prices = {"input_price": 10_000, "output_price": 0, "concurrency": 1}
    assert released_by(1, lambda: command(max_cost=4, **prices)).results[0].n == 4
    finished = command(**prices)
    assert (finished.results[0].n, says(finished, "On 4 cases, accuracy was 50.00 and is 100.00.")) == (10, True)


def test_a_read_only_run_is_corrected_in_memory(old):
    stored = contents(old)
    for path in (old, *old.rglob("*")):
        path.chmod(path.stat().st_mode & 0o555)
    try:
        assert (accuracy(shown := bedside.show(old)), says(shown, MOVED), contents(old)) == (80, True, stored)
    finally:
        for path in (old, *old.rglob("*")):
            path.chmod(0o700)


@pytest.mark.parametrize("writes", [0, 1])
def test_a_full_disk_leaves_the_stored_tallies_and_still_gives_the_corrected_score(old, monkeypatch, writes):
    stored, calls = contents(old), itertools.count()

    def fsync(_):
        if next(calls) >= writes:
            raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr("os.fsync", fsync)
    assert (accuracy(shown := bedside.show(old)), says(shown, MOVED), contents(old)) == (80, True, stored)


def test_scores_that_stay_are_said_to_stay(command):
    command()
    edit_header("old", lambda header: header.pop("scoring_version"))
    assert says(bedside.show("old"), f"from version 1 to {SCORING_VERSION}. No score moved.")


def test_the_viewer_gives_the_corrected_score_and_writes_nothing(old):
    stored = contents(old)
    with bedside.serve(old) as viewer:
        client = Client(viewer.url)
        assert "80.00" in client.page().text
        assert MOVED in client.page("scores", run="old").text
        assert len(client.page("cases", run="old", show="wrong").cases) == 2
    assert contents(old) == stored


def test_a_comparison_has_both_runs_in_one_version(old, command):
    (comparison,) = bedside.compare(old, command("new"))
    assert (comparison.metrics["accuracy"].difference, [MOVED in note for note in comparison.notes]) == (0, [True])


def test_an_export_is_corrected(old, exported, caplog):
    assert sum(row["scores"]["accuracy"] for row in exported(old)) == 8
    assert MOVED in caplog.text


def test_a_report_is_corrected(old):
    text = bedside.report(old, out="report", private=True).read_text()
    assert (MOVED in text, f"in version {SCORING_VERSION} of its scoring" in text) == (True, True)


def test_tallies_of_a_later_version_are_left_as_they_are(released_by, command):
    released_by(SCORING_VERSION + 1, command)
    (tallies,) = Path("old").glob("*/tallies-*")
    stored = tallies.read_bytes()
    for run in (bedside.show("old"), command()):
        assert (accuracy(run), says(run, "A later Bedside"), says(run, "was 40.00 and is 80.00")) == (80, True, True)
    assert tallies.read_bytes() == stored


@pytest.mark.parametrize("unknown", [{"kind": "later"}, {"spec": {"answer": "later"}}])
def test_a_run_that_cannot_be_scored_again_opens_and_is_marked(released_by, command, unknown):
    for out in ("old", "new"):
        released_by(SCORING_VERSION + 1 + (out == "new"), lambda out=out: command(out))
        manifest = json.loads((path := Path(out, "manifest.json")).read_text())
        (scorer := manifest["parts"][0]["scorer"]).update(unknown)
        path.write_text(json.dumps(manifest))
        edit_header(out, lambda header, scorer=scorer: header.update(scorer=digest(scorer)))
    assert (accuracy(shown := bedside.show("old")), says(shown, "could not be worked out again")) == (40, True)
    assert any("not the models' alone" in note for note in bedside.compare("old", "new")[0].notes)
    with bedside.serve(".") as viewer:
        client = Client(viewer.url)
        assert "could not be worked out again" in client.page("scores", run="old").text
        assert "not the models' alone" in client.page("compare", run="old", other="1:new").text


def test_paper_rules_and_python_tasks_are_left_alone(released_by):
    made.bridge_data(12)
    released_by(1, lambda: made.bridge_run("big-70b", rules="paper", out="paper"))
    released_by(1, lambda: bedside.run(interview(2), repeat_marker, out="python"))
    stored = contents("python") | {path: text for path, text in contents("paper").items() if "paper" in path.name}
    results = [*bedside.show("paper").results, *bedside.show("python").results]
    assert [(each.scoring_version, each.corrections) for each in results] == [(1, [])] * 3
    assert stored.items() <= (contents("python") | contents("paper")).items()


def test_a_summary_of_an_earlier_version_ranks_apart(released_by, command, triage):
    triage(12)

    def summaries():
        for name in "ab":
            run = bedside.run("triage.toml", repeat_marker, model_name=name)
            bedside.export(run, format="summary", out=f"{name}.json")

    released_by(1, summaries)
    assert "scoring_version" not in Path("a.json").read_text()
    tables = board_data("a.json", "b.json", command("new"))["sections"][0]["tables"]
    assert [(each["reasons"], len(each["rows"])) for each in tables] == [
        ([], 1),
        (["version 1 of Bedside's scoring"], 2),
    ]


def test_bridges_board_keeps_versions_apart_under_the_corrected_rules_alone(released_by):
    made.bridge_data(12)
    released_by(1, lambda: bedside.export(made.bridge_run("mid-8b", out="old"), format="summary", out="old.json"))
    systems = board_data("old.json", made.bridge_run("big-70b"))["systems"]
    for rules, rankings in {"paper": 1, "corrected": 2}.items():
        assert len({each["cells"]["MedNLI"]["terms"] for each in systems if each["rules"] == rules}) == rankings


def test_a_review_says_when_its_metrics_are_of_an_earlier_version(released_by):
    runs = released_by(1, reviews.two_runs)
    released_by(1, lambda: bedside.review.draw(*runs, out="review"))
    shutil.copytree("review", "earlier")
    stored = json.loads((path := Path("earlier/review.json")).read_text())
    path.write_text(json.dumps({key: value for key, value in stored.items() if key != "scoring_version"}))
    bedside.review.draw(*runs, out="review")
    notes = {name: " ".join(bedside.review.show(name).notes) for name in ("earlier", "review")}
    assert ("date from version 1" in notes["earlier"], "version" in notes["review"]) == (True, False)
