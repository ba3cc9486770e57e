"""Every metric has a plain title, a unit and a sentence, wherever it is shown."""

import csv
import re
import shutil
from pathlib import Path

import pytest

import bedside
from bedside import Metric
from bedside.catalog.glossary import describe
from tests.support.tasks import Asking

RELEASED = Path(__file__).parents[1] / "released/format-1"


@pytest.mark.parametrize("name", sorted(path.parent.name for path in RELEASED.glob("*/run")))
def test_each_metric_of_a_stored_run_has_a_sentence_and_a_title_of_its_own(name):
    for result in bedside.show(shutil.copytree(RELEASED / name / "run", "run")).results:
        described = [result.descriptions[metric] for metric in result.metrics]
        assert [each for each in described if not each.meaning.endswith(".") or "{" in each.title] == []
        assert len({each.title for each in described}) == len(described)


def test_the_ward_leads_with_a_few_metrics_and_tells_points_from_percentages(cli):
    shutil.copytree(RELEASED / "cdm/run", "run")
    first_look, everything = (" ".join(cli("show", "run", *flags).stdout.split()) for flags in ([], ["--all-metrics"]))
    names = bedside.show("run").results[0].metrics
    assert 3 <= sum(f" {name} " in first_look for name in names) <= 10
    assert set(names) <= set(re.findall(r"\w+", everything))
    assert "Imaging (points) imaging" in first_look
    assert re.search(r"Examined at all \W*late_physical_examination", everything)


def test_a_name_that_the_glossary_lacks_is_its_own_title_and_a_rating_is_no_percentage():
    assert describe("dose_errors", percent=False).label == "Dose errors"
    assert describe("judge_fluency", percent=False).label == "Judge: fluency"
    assert describe("map@20").label == "MAP@20 (%)"


def test_a_tasks_own_words_reach_the_terminal_the_report_and_a_board_made_from_its_summary(cli):
    sentence = "The share of <b>cases</b> with any reply."
    task = Asking(
        lambda models: models.candidate.ask("Hello?"),
        cases=3,
        metrics={"answered": Metric.mean("answered", better="higher").described("Replied", sentence)},
    )
    bedside.run(task, lambda _: "Hello.", out="run")
    assert f"Replied: {sentence}" in cli("show", "run").stdout
    page = bedside.report("run", out="report").read_text()
    assert "<dt>Replied</dt><dd>The share of &lt;b&gt;cases" in page
    with Path("report/tables/scores.csv").open(encoding="utf-8-sig") as file:
        (row,) = csv.DictReader(file)
    assert (row["Metric"], row["Metric title"]) == ("answered", "Replied (%)")
    bedside.board(bedside.export("run", format="summary", out="summary.json"), out="site")
    assert any("Replied (%)" in path.read_text() for path in Path("site").rglob("*.*"))
