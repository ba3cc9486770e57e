import re
from pathlib import Path

import bedside
from bedside.core.metrics import Estimate
from bedside.output.document import Column, Table
from bedside.output.table_files import as_csv, as_markdown
from bedside.output.terminal import render
from tests.analysis.test_groups import scored
from tests.output.test_report import all_text, table
from tests.support.scripted import echo, error

NAME, METRIC, SCORE = Column("Name"), Column("Metric"), Column("Score", "score")
REMARK = Column("Remark", optional=True)


def cells(line):
    return re.split(r" {2,}", line.strip())


def test_one_table_has_the_same_figures_in_every_format(capsys):
    row = {NAME: "a", SCORE: Estimate(200 / 3, 50, 80), Column("Cost", "money"): 0.00123, Column("p", "p"): None}
    scores = Table("t", "Scores.", [row])
    render(scores)
    assert cells(capsys.readouterr().out.strip().splitlines()[-1]) == ["a", "66.67", "50.00 to 80.00", "0.0012", "n/a"]
    assert as_markdown(scores).splitlines()[-1] == "| a | 66.67 (50.00 to 80.00) | 0.0012 | n/a |"
    assert as_csv(scores).splitlines()[-1] == "a,66.66666666666667,50,80,0.00123,"


def test_an_optional_column_appears_only_where_a_row_has_a_value_for_it():
    remarks = Table("t", "", [{NAME: "a", REMARK: ""}, {NAME: "b", REMARK: "late"}])
    assert remarks.texts() == [["a", ""], ["b", "late"]]
    assert remarks.where(NAME, "a").columns == [NAME]


def test_a_pivot_gives_each_name_a_column_in_the_place_of_the_values():
    long = [("a", "f1", 1), ("a", "mae", 2), ("b", "mae", 3)]
    rows = [{NAME: name, METRIC: metric, SCORE: Estimate(n, None, None), REMARK: "x"} for name, metric, n in long]
    wide = Table("t", "", rows).pivot(METRIC, SCORE)
    assert [column.heading for column in wide.columns] == ["Name", "f1", "mae", "Remark"]
    assert wide.texts() == [["a", "1.00", "2.00", "x"], ["b", "", "3.00", "x"]]


def test_a_field_may_have_the_name_of_one_of_the_tables_own_columns(triage, cli):
    scored(triage(4), ["urgent"] * 4)
    Path("more.csv").write_text("id,System\nc0,renal\nc1,renal\nc2,cardiac\nc3,cardiac\n")
    shown = cli("show", "r", "--by", "System", "--groups", "more.csv").stdout
    assert re.search(r"^renal \(small\) +2 +Accuracy \(%\) +50\.00", shown, re.M)


def test_a_results_doubts_go_with_it_into_comparisons_studies_and_reports(triage, serve, cli):
    def script(seen):
        if seen.body["model"] == "steady":
            return echo(seen)
        if "number 7 " in seen.last:
            return error(400, "rejected")
        return echo(seen) | {"model": "/secret/build-2" if "number 3" in seen.last else "/secret/build-1"}

    Path("s.toml").write_text(
        f'tasks = "{triage(40)}"\nmodels = ["openai/steady", "openai/shaky"]\n[options]\nsame_model = true'
    )
    studied = cli("study", "s.toml", "--base-url", serve(script).url, "--out", "study").stdout
    steady, shaky = (next(Path("study").glob(f"*{name}*")) for name in ("steady", "shaky"))
    assert bedside.show(steady).results[0].doubts == []
    assert bedside.show(shaky).results[0].served_by == {"candidate": ["/secret/build-1", "/secret/build-2"]}

    doubts = "incomplete, 1 failed, model changed"
    assert re.search(r"shaky +79\.49 \(.*\) \[1\]", studied)
    assert (f"[1] {doubts}" in studied, "shaky was served as build-1, build-2." in studied) == (True, True)
    assert f"({shaky}). Doubts: {doubts}." in cli("compare", steady, shaky).stdout
    bedside.report("study", out="report")
    assert [row["Doubts"] for row in table("scores")] == ["", doubts]
    assert [row["Doubts"] for row in table("differences")] == [f"openai/shaky: {doubts}"]
    assert "openai/shaky used a server that named more than one model" in all_text()
    assert "served as build-1, build-2" in all_text()
    assert "secret" not in all_text()
