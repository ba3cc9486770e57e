"""Corrected runs beside others: one set of references for all, the doubtful labels, and what may be shared."""

import json
import re
from pathlib import Path

import pytest

import bedside
from bedside import BedsideError
from bedside.files.table_writer import Rows, write_table
from bedside.files.tables import read_rows
from tests.output.test_report import all_text
from tests.support.tasks import everything_in, repeat_marker

OTHER = {"urgent": "routine", "routine": "urgent"}


def erring_on(*numbers):
    """A model that turns round the marked word of these cases. The marks are wrong in c4, c9, c14 and so on."""

    def model(messages):
        said = repeat_marker(messages)
        return OTHER[said] if int(re.search(r"number (\d+)", messages[-1]["content"])[1]) in numbers else said

    return model


def runs(task="triage.toml", **models):
    return [bedside.run(task, model, model_name=name, out=name) for name, model in models.items()]


def correct(run, *lines, **more):
    Path("fixes.csv").write_text("\n".join(["id,reference,why", *lines]) + "\n")
    return bedside.correct(run, "fixes.csv", **more)


def accuracies(comparison):
    gap = comparison.metrics["accuracy"]
    return gap.first, gap.second


def summary_of(run):
    return json.loads(bedside.export(run, format="summary", out="summary.json").read_text())["results"][0]


@pytest.mark.parametrize("corrected", ["a", "b"])
def test_a_corrected_reference_counts_in_every_run_of_a_comparison_and_is_written_to_none(triage, corrected):
    runs(triage(), a=erring_on(), b=erring_on(4), c=erring_on(0))
    correct(corrected, "c4,routine,")
    before = everything_in("c")
    first, second = bedside.compare("a", "b", "c")
    assert (accuracies(first), accuracies(second)) == ((90, 80), (90, 80))
    assert "References that a person corrected in one run count in both." in first.notes
    assert not [note for note in first.notes if "input differs" in note]
    assert (bedside.show("c").results[0].metrics["accuracy"].value, everything_in("c")) == (70, before)


def test_runs_that_were_corrected_differently_are_not_compared(triage):
    Path(triage()).write_text(Path("triage.toml").read_text().replace('"routine"]', '"routine", "soon"]'))
    runs(a=erring_on(), b=erring_on(4))
    correct("a", "c4,routine,")
    correct("b", "c4,soon,")
    with pytest.raises(BedsideError, match=r"different corrections of the reference for 1 case of triage \(id c4\)"):
        bedside.compare("a", "b")


def test_a_corrected_run_compares_with_one_whose_data_has_the_correction(triage):
    runs(triage(), a=erring_on())
    correct("a", "c4,routine,")
    notes = Path("notes.csv")
    notes.write_text(notes.read_text().replace("4 [say:routine],urgent", "4 [say:routine],routine"))
    runs(b=erring_on(0))
    (comparison,) = bedside.compare("a", "b")
    assert (accuracies(comparison), comparison.notes) == ((90, 80), [])


def test_a_comparison_says_that_only_one_runs_answers_were_corrected(triage):
    runs(triage(), a=erring_on(), b=erring_on())
    Path("fixes.csv").write_text("id,answer\nc4,urgent\n")
    bedside.correct("b", "fixes.csv")
    (comparison,) = bedside.compare("a", "b")
    assert accuracies(comparison) == (80, 90)
    assert any("in only one of the runs" in note for note in comparison.notes)


def test_another_hospitals_case_with_the_same_id_is_corrected_only_where_the_user_compares_them(triage):
    runs(triage(40, 'access = "open"'), a=erring_on())
    runs(triage(40, 'access = "open"', filler=" elsewhere"), b=erring_on())
    correct("a", "c4,routine,")
    assert accuracies(bedside.compare("a", "b")[0]) == (82.5, 82.5)
    site = everything_in(bedside.board("a", "b", out="site").parent)
    assert (site.count("1 reference corrected"), "[82.5," in site, "[80.0," in site) == (1, True, True)


@pytest.mark.parametrize(("count", "shared", "stored"), [(2, "a few references", None), (12, "12 references", 12)])
def test_shared_outputs_count_corrections_without_names_reasons_or_small_numbers(triage, count, shared, stored):
    runs(triage(60), a=erring_on(), b=erring_on(0))
    lines = [f"c{at},{('routine', 'urgent')[at % 2]},Secret reason" for at in range(4, 5 * count, 5)]
    correct("a", *lines, by="Secret name")
    report = all_text(bedside.report("a", "b", out="report").parent)
    site = everything_in(bedside.board("a", "b", out="site").parent)
    assert f"the scores of a and b have {shared} that a person corrected after the run" in report
    assert site.count(f"({shared} corrected)") == 2
    assert summary_of("a")["manual_corrections"] == {"references": stored}
    assert f"({shared} corrected)" in everything_in(bedside.board("summary.json", out="other").parent)
    for shown in (report, site, Path("summary.json").read_text()):
        assert not re.search(r"Secret|\bc4\b|\b2 references", shown)


def test_doubtful_labels_are_those_that_most_runs_contradict(triage):
    runs(triage(15), a=erring_on(0, 1), b=erring_on(0, 9, 14), c=erring_on(14), d=erring_on(9, 14))
    bedside.run("triage.toml", "baseline/majority", out="majority")
    assert [(label.id, label.models) for label in bedside.doubtful("a", "b", "c", "d", "majority")] == [
        ("c4", ["a", "b", "c", "d"])
    ]
    assert [(label.id, label.reference, label.answer) for label in bedside.doubtful("a", "b", "c")] == [
        ("c4", "urgent", "routine"),
        ("c0", "urgent", "routine"),
        ("c9", "routine", "urgent"),
    ]
    with pytest.raises(BedsideError, match="no two runs have one task"):
        bedside.doubtful("a", "a", "majority")


@pytest.mark.parametrize("ending", ["csv", "xlsx"])
def test_the_sheet_of_doubtful_labels_comes_back_filled_in(triage, cli, caplog, ending):
    runs(triage(), a=erring_on(), b=erring_on(0))
    path = Path(f"doubtful.{ending}")
    assert cli("doubtful", "a", "b", "--out", path).exit_code == 0
    assert ("flatters the models" in caplog.text, path.stat().st_mode & 0o077) == (True, 0)
    rows = [row.cells for row in read_rows(path)]
    assert [(row["id"], row["present_reference"], row["models_say"]) for row in rows] == [
        ("c4", "urgent", "routine"),
        ("c9", "routine", "urgent"),
    ]
    assert rows[0]["case"].startswith("Confidential finding number 4")
    assert not bedside.correct("a", path).results[0].manual_corrections
    rows[0] |= {"reference": rows[0]["models_say"], "why": "Agreed"}
    write_table(path, Rows(rows, list(rows[0])), private=True)
    (result,) = bedside.correct("a", path).results
    assert (result.metrics["accuracy"].value, any("flatters the models" in note for note in result.notes)) == (90, True)
    assert "which favours the models" in everything_in(bedside.report("a", out="report", private=True).parent)
    with pytest.raises(BedsideError, match="someone has filled in"):
        bedside.doubtful("a", "b", out=path)
    assert [label.id for label in bedside.doubtful("b", "a")] == ["c9"]
