import csv
from pathlib import Path

import duckdb
import pytest

import bedside
from bedside import BedsideError
from tests.support.tasks import interview, repeat_marker


def test_an_export_has_one_row_a_case_in_the_datas_order(triage, exported):
    rows = exported(
        bedside.run(triage(12), lambda messages: f"<think>hm</think>**{repeat_marker(messages)}**", concurrency=4)
    )
    assert [row["id"] for row in rows] == [f"c{index}" for index in range(12)]
    expected = {
        "task": "triage",
        "outcome": "ok",
        "output": "**routine**",
        "answer": "routine",
        "scores": {"accuracy": 0},
    }
    assert rows[4].items() >= expected.items()
    assert [message["role"] for message in rows[4]["messages"]] == ["user", "assistant"]


def test_flat_exports_keep_text_as_text(triage):
    run = bedside.run(triage(2, 'group_by = ["sex"]'), lambda messages: '=HYPERLINK("x"), é\n"urgent"')
    with bedside.export(run, out="cases.csv").open(newline="", encoding="utf-8") as file:
        first = next(csv.DictReader(file))
    assert (first["output"], first["scores.accuracy"], first["groups.sex"]) == (
        '\'=HYPERLINK("x"), é\n"urgent"',
        "1",
        "m",
    )
    bedside.export(run, out="out/cases.parquet")
    rows = duckdb.sql("""SELECT id, output[1], "scores.accuracy" FROM 'out/cases.parquet'""").fetchall()
    assert (rows, [path.name for path in Path("out").iterdir()]) == (
        [("c0", "=", 1), ("c1", "=", 0)],
        ["cases.parquet"],
    )


@pytest.mark.parametrize(
    ("out", "message"),
    [("a.ods", "jsonl, csv, xlsx, parquet"), ("run", "is a folder"), ("notes.csv/a.csv", "cannot be written")],
)
def test_an_export_that_cannot_be_made_says_why(triage, out, message):
    with pytest.raises(BedsideError, match=message):
        bedside.export(bedside.run(triage(), repeat_marker, out="run"), out=out)


def test_runs_are_paired_on_their_common_cases(triage):
    baseline, model = bedside.run(triage(60), "baseline/majority"), bedside.run("triage.toml", repeat_marker, limit=50)
    (comparison,) = bedside.compare(baseline, model)
    accuracy = comparison.metrics["accuracy"]
    assert (comparison.n, accuracy.first, accuracy.second, accuracy.difference) == (50, 50, 80, pytest.approx(30))
    # 20 cases that only the model gets right, and 5 that only the baseline does.
    assert (accuracy.test, accuracy.p_value) == ("mcnemar", pytest.approx(0.004077, abs=1e-6))
    assert 0 < accuracy.low < 30 < accuracy.high
    assert (comparison.metrics["f1_macro"].test, "10 cases" in comparison.notes[0]) == ("permutation", True)


def test_runs_that_do_not_belong_together_are_refused(triage):
    first = bedside.run(triage(), repeat_marker)
    under_paper = bedside.run("triage.toml", repeat_marker, rules="paper")
    with pytest.raises(BedsideError, match="--rules"):
        bedside.compare(first, under_paper)
    assert bedside.compare(first, under_paper, rules="paper")[0].metrics["accuracy"].p_value == 1
    with pytest.raises(BedsideError, match="no task in common"):
        bedside.compare(first, bedside.run("demo/triage", "baseline/majority"))
    Path("notes.csv").write_text(Path("notes.csv").read_text().replace(",urgent,", ",routine,"))
    with pytest.raises(BedsideError, match="different references for 5 cases"):
        bedside.compare(first, bedside.run("triage.toml", repeat_marker))


def test_a_groups_macro_average_leaves_out_labels_that_it_never_meets(triage):
    run = bedside.run(triage(4, extra='group_by = "label"'), repeat_marker)
    assert [group.metrics["f1_macro"].value for group in bedside.show(run, by="label").results[0].groups] == [100, 100]


def test_a_comparison_says_when_the_scoring_code_differs():
    source = Path(interview(2)).read_text()
    first = bedside.run("interview.py", repeat_marker)
    Path("interview.py").write_text(source.replace("result == reference", "True or reference"))
    (comparison,) = bedside.compare(first, bedside.run("interview.py", repeat_marker))
    assert "score() differs" in comparison.notes[0]


@pytest.mark.parametrize("format", ["jsonl", "inspect"])
def test_an_export_never_replaces_the_examples(triage, format):
    Path("train.json").write_text(examples := '[{"note": "Chest pain", "label": "urgent"}]')
    run = bedside.run(triage(extra='examples = "train.json"'), "baseline/majority")
    with pytest.raises(bedside.BedsideError, match="would be lost"):
        bedside.export(run, format=format, out="train.json")
    assert Path("train.json").read_text() == examples
