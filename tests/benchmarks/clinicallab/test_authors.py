"""The paper rules' formulas, against the figures that ClinicalLab's authors published."""

import json
import tomllib
from importlib.resources import files
from pathlib import Path

import pytest

import bedside
from bedside.benchmarks.clinicallab.authors import ACCEPTABILITY, AVERAGE, WRITTEN_TASKS, overall_columns
from bedside.stats.intervals import estimate
from bedside.stats.units import Units, with_case_count
from tests.support.clinicallab import answered, case, six_parts, write
from tests.support.coding import values
from tests.support.scripted import chat

BOARD = tomllib.loads((files("bedside.benchmarks.clinicallab") / "board.toml").read_text())
PUBLISHED = BOARD["clinicallab"]["tasks"]["clinicallab"]["published"]
ROWS = {name: dict(zip(PUBLISHED["columns"], figures, strict=False)) for name, *figures in PUBLISHED["rows"]}
MODELS = {name: row for name, row in ROWS.items() if "dwr" in row}
LISTED = [f"{name} department" for name in ("cardiovascular medicine", "neurology", "nephrology", "obstetrics")]
LISTED.append("hematology department")


def chinese(number=1, department="心内科"):
    return case(number, department, language="zh", clinical_case_summary="患者基本信息：男。主诉：胸痛。")


def doctor(three=LISTED[:3], five=LISTED):
    def model(messages):
        model.prompts.append(prompt := messages[-1]["content"])
        if "front desk" not in prompt:
            return six_parts()
        return "\n".join(three if "Which 3" in prompt else five if "Which 5" in prompt else LISTED[:1])

    model.prompts = []
    return model


def run(model, cases=None, **options):
    return bedside.run("clinicallab", model, data=write("cases.json", cases or [case()]), rules="paper", **options)


@pytest.mark.parametrize("row", MODELS.values(), ids=MODELS)
def test_the_published_acceptability_and_average_follow_from_the_published_columns(row):
    """Two cases with the row's means. They differ, and only one has imaging, so no formula by case would fit."""
    tallies = []
    for factor, tasks in ((1.2, WRITTEN_TASKS), (0.8, WRITTEN_TASKS[:-1])):
        own = {name: factor * figure / 100 for name, figure in row.items()}
        own["imaging_diagnosis_score"] = row["imaging_diagnosis_score"] / 100
        tallies.append(own | overall_columns(own, {task: own[f"{task}_score"] for task in tasks}, own["difr"]))
    units = Units.of((None, with_case_count(tally)) for tally in tallies)
    for name, score in estimate({"acceptability": ACCEPTABILITY, "average": AVERAGE}, units).items():
        assert score.value == pytest.approx(row[name], abs=0.01)


def test_the_published_win_rates_are_whole_points_over_23_departments():
    assert (len(MODELS), len(ROWS)) == (15, 18)
    assert [round(round(23 * row["dwr"]) / 23, 2) for row in MODELS.values()] == [row["dwr"] for row in MODELS.values()]


def test_the_board_has_the_figures_of_the_authors_files(open_data):
    if not (folder := open_data.parent / "clinicallab").is_dir():
        pytest.skip("needs the authors' result files in clinicallab/, beside BEDSIDE_TEST_DATA")
    keys = ["CDR", "Acceptability", "Avg", "Acc", "DIFR", "PD", "FD", "DB", "DD", "PT", "TP", "ID", "DWR"]
    models, agents = (json.loads((folder / f"clinical_{each}.json").read_text())["data"] for each in ("bench", "agent"))
    theirs = [[row["model"], *map(row.get, keys)] for row in models]
    theirs += [[row["model"].replace("Agent#", "ClinicalAgent "), *map(row.get, keys[:3])] for row in agents[-3:]]
    assert PUBLISHED["rows"] == theirs


@pytest.mark.parametrize(
    ("three", "five", "rates"),
    [
        (LISTED[:3], LISTED, [100, 100, 100, 100]),
        (LISTED[:2], LISTED, [0, 100, 100, 100]),
        (LISTED[:3], [*LISTED[:4], "Hematology"], [100, 100, 100, 0]),
        ([""], LISTED[:1] * 5, [0, 0, 0, 100]),
    ],
)
def test_difr_is_the_mean_of_four_rates_that_are_all_or_nothing(three, five, rates):
    scores = values(run(model := doctor(three, five)).results[0])
    assert [scores[f"difr_{name}"] for name in ("q_3", "n_3", "q_5", "n_5")] == rates
    assert (scores["difr"], scores["cda"], len(model.prompts)) == (sum(rates) / 4, 100, 5)


def test_a_finished_run_needs_only_the_two_further_calls_and_keeps_its_corrected_scores(serve):

    server = serve(lambda seen: chat(doctor(three=LISTED[:1])(seen.body["messages"])))
    options = {"data": write("cases.json", [case()]), "base_url": server.url, "out": "run"}
    corrected = bedside.run("clinicallab", "openai/m", **options).results[0]
    paper = bedside.run("clinicallab", "openai/m", rules="paper", **options).results[0]
    assert (len(server.seen), values(corrected)["difr"], values(paper)["difr"]) == (5, 100, 75)
    assert bedside.show("run", rules="corrected").results[0].metrics == corrected.metrics
    assert "acceptability" not in paper.metrics
    assert any("Add bertscore=true" in note for note in paper.notes)


def test_the_panels_guide_makes_the_further_calls():
    assert values(run(doctor(five=LISTED[:4]), agent="ClinicalAgent").results[0])["difr"] == 75


def test_result_files_keep_the_further_replies_and_others_have_no_difr():
    done = run(doctor(three=LISTED[:2]))
    file = bedside.export(done, format="clinicallab", out="result.json")
    assert bedside.score("clinicallab", file, rules="paper").results[0].metrics == done.results[0].metrics
    assert values(bedside.score("clinicallab", file).results[0])["cda"] == 100
    (original,) = bedside.score("clinicallab", write("r.json", [answered(case())]), rules="paper").results
    assert ("difr" in original.metrics, values(original)["cda"]) == (False, 100)
    assert any("for 3 and for 5 departments" in note for note in original.notes)


def test_two_languages_are_two_results_and_are_never_pooled():
    cases = [case(), chinese()]
    expected = {"clinicallab/en": 100, "clinicallab/zh": 0}

    def guides(done):
        return {result.task: values(result)["guide_accuracy"] for result in done.results}

    done = run(doctor(), cases)
    assert guides(done) == expected
    file = bedside.export(done, format="clinicallab", out="result.json")
    assert guides(bedside.score("clinicallab", file, rules="paper")) == expected
    pooled = bedside.score("clinicallab", file)
    assert guides(pooled) == {"clinicallab": 50}
    rows = bedside.export(pooled, format="jsonl", out="rows.jsonl")
    assert guides(bedside.score("clinicallab", rows, data="cases.json", rules="paper")) == expected
    assert guides(bedside.run("clinicallab/zh", doctor(), data="cases.json")) == {"clinicallab/zh": 0}


def test_a_roster_is_ranked_on_both_languages():
    for name, wrong in (("a", []), ("b", ["Flu"])):
        english, other = (
            answered(case()),
            answered(chinese(2, "神经内科"), "神经内科", *wrong),
        )
        bedside.score("clinicallab", write(f"{name}.json", [english, other]), rules="paper", model_name=name, out=name)
    roster = tomllib.loads(Path(bedside.roster("a", "b", out="roster.toml")).read_text())
    assert list(roster["departments"]) == ["cardiology", "neurology"]


def test_the_win_rate_is_points_for_rank_under_the_paper_rules_alone(cli):
    cases = [case(1), case(2, "Neurology")]
    for name, right in (("a", [1, 1]), ("b", [1, 0]), ("c", [0, 0])):
        replies = [
            answered(each, each["clinical_department"], six_parts() if is_right else "Flu")
            for each, is_right in zip(cases, right, strict=True)
        ]
        bedside.score("clinicallab", write(f"{name}.json", replies), rules="paper", out=name)

    def rates(**options):
        first, second = bedside.compare("a", "b", "c", **options)
        return [side.department_win_rate["cda"].value for side in (first.first, first.second, second.second)]

    assert (rates(), rates(rules="corrected")) == ([3, (3 + 2) / 2, (1 + 2) / 2], [75, 25, 0])
    assert "points for rank from 1 to 3" in cli("compare", "a", "b", "c").output


@pytest.mark.slow
def test_a_written_tasks_score_acceptability_and_the_average():
    cases = [case(1, diagnostic_basis="basis"), case(2, diagnosis="Flu", imageological_examination="None")]
    options = {"bertscore": True, "bertscore_model": "distilbert/distilbert-base-uncased"}
    scores = values(run(doctor(five=LISTED[:4]), cases, **options).results[0])
    written = [scores[f"{task}_score"] for task in WRITTEN_TASKS]
    parts = [[scores[f"{task}_{part}"] for part in ("bleu", "rouge_l", "bertscore")] for task in WRITTEN_TASKS]
    assert written == pytest.approx([sum(three) / 3 for three in parts])
    assert scores["acceptability"] == pytest.approx(0.5 * sum(written) / 5)
    assert scores["average"] == pytest.approx((100 + 75 + 50 + 50 + sum(written)) / 9)
