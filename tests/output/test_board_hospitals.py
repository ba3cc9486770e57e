"""Summaries from several hospitals: their names, what stands side by side, and what is pooled."""

import json
import shutil
from pathlib import Path

import pytest

import bedside
from bedside.stats.pooling import pool_means, pool_shares
from tests.output.test_board import pages_of
from tests.support import board as made
from tests.support.bridge import row as bridge_row
from tests.support.cdm import write_cohort
from tests.support.hospitals import hospital, write_task, wrong_on_the_first

REVERSED = ["routine", "urgent"]


def section_of(*paths, **flags):
    (section,) = pages_of(*paths, **flags)["tasks"]["sections"]
    return section


def by_hospital(table, row=0, metric="accuracy"):
    entries = zip(table["hospitals"], table["rows"][row]["cells"][metric]["hospitals"], strict=True)
    return {column["name"]: entry and (entry.get("status") or round(entry["score"][0], 2)) for column, entry in entries}


def pooled(table, row=0, metric="accuracy"):
    return table["rows"][row]["cells"][metric]["pooled"]


def site_text():
    return "".join(file.read_text() for file in Path("site").rglob("*.*"))


def test_hospitals_stand_side_by_side_under_their_own_names_whatever_the_order_of_their_labels():
    north = hospital("North", 100, {"a": 10, "b": 30}, folder="jsmith", prompt="urgent or routine? {{ note }}")
    south = hospital(
        "South", 60, {"b": 6, "a": 24}, folder="Downloads", labels=REVERSED, prompt="routine or urgent?\n{{note}}"
    )
    section = section_of(north, south)
    (table,) = section["hospitals"]
    assert [row["name"] for row in table["rows"]] == ["a", "b"]
    assert [by_hospital(table, row) for row in (0, 1)] == [{"North": 90, "South": 60}, {"North": 70, "South": 90}]
    expected = pool_shares([0.9, 0.6], [100, 60])
    assert pooled(table)["score"] == pytest.approx([100 * expected.value, *(100 * x for x in expected.interval), None])
    assert (pooled(table)["range"], pooled(table)["differ"]) == (pytest.approx([60, 90]), True)
    assert pooled(table, 0, "sensitivity")["score"][0] == pytest.approx(100 * pool_shares([0.9, 0.6], [50, 30]).value)
    assert [(each["site"], each["reasons"]) for each in section["tables"]] == [("North", []), ("South", [])]
    assert not {"jsmith", "Downloads"} & set(site_text().replace("\\", " ").replace('"', " ").split())


def test_the_same_cases_rank_together_whatever_the_order_of_their_labels_and_synonyms():
    for name, labels, synonyms in (("a", REVERSED, '["stat", "now"]'), ("b", REVERSED[::-1], '["now", "stat"]')):
        task = write_task("north", 40, labels=labels, extra=f"synonyms.urgent = {synonyms}")
        bedside.run(task, wrong_on_the_first(4), model_name=name)
    assert [len(table["rows"]) for table in section_of("runs")["tables"]] == [2]


def test_a_summary_without_a_name_gets_a_number_and_is_not_pooled(caplog):
    files = [hospital(None, 40, {"a": 4}, folder=folder) for folder in ("jsmith", "Downloads")]
    files[1] = files[1].rename("mjones.json")
    (table,) = section_of(*files)["hospitals"]
    assert (by_hospital(table), pooled(table)) == ({"Summary 1": 90, "Summary 2": 90}, None)
    assert not [name for name in ("jsmith", "Downloads", "mjones") if name in site_text()]
    assert 'mjones.json names no hospital, so it is shown as "Summary 2"' in caplog.text
    for file, name in zip(files, ("North", "South"), strict=True):
        file.write_text(file.read_text().replace('"results"', f'"hospital": "{name}", "results"'))
    assert pooled(section_of(*files)["hospitals"][0])["hospitals"] == 2


def test_no_hospital_and_no_cases_count_twice():
    north, south = hospital("St. Mary's", 100, {"a": 10}, folder="n"), hospital("South", 60, {"a": 24})
    alone = pooled(section_of(north, south)["hospitals"][0])
    again = [
        shutil.copy(north, "copy.json"),
        "n/runs",
        bedside.export("n/runs", format="summary", out="renamed.json", hospital="West"),
        hospital("st marys", 80, {"a": 0}, folder="last year"),
    ]
    sample = bedside.run("n/triage.toml", wrong_on_the_first(0), model_name="a", sample=50, out="sample")
    again.append(bedside.export(sample, format="summary", out="sample.json", hospital="East"))
    section = section_of(north, south, *again)
    (table,) = section["hospitals"]
    assert pooled(table) == alone
    assert by_hospital(table) == {"East, partial": 100, "South": 60, "St. Mary's": 100, "St. Mary's, West": 90}
    left_out = ["notPooled" in entry for entry in table["rows"][0]["cells"]["accuracy"]["hospitals"]]
    assert left_out == [True, False, True, False]
    assert [len(each["rows"]) for each in section["tables"]] == [1] * 4
    assert section_of(north, *again)["hospitals"] == []


@pytest.mark.parametrize(
    ("task", "reason"),
    [
        ({"positive": "routine"}, "other scoring settings"),
        ({"extra": 'primary = "sensitivity"'}, "other scoring settings"),
        ({"labels": [*REVERSED, "soon"]}, "other scoring settings"),
        ({"extra": "version = 2"}, "version 2 of the task"),
        ({"options": {"rules": "paper"}}, "paper rules"),
    ],
)
def test_a_score_that_means_something_else_is_not_beside_the_others(task, reason):
    files = [hospital(name, 60, {"a": 24}) for name in ("North", "South")]
    section = section_of(*files, hospital("West", 50, {"a": 24}, **task))
    (table,) = section["hospitals"]
    assert (list(by_hospital(table)), table["absent"]) == (["North", "South"], [f"West ({reason})"])
    assert [each["isMain"] for each in section["tables"]] == [True] * 3


@pytest.mark.parametrize(
    "other",
    [{"prompt": "Be careful. {{ note }}"}, {"options": {"mode": "cot"}}, {"options": {"label_order": "reversed"}}],
)
def test_another_system_under_the_same_name_is_not_pooled(other):
    same = {"prompt": "{{ labels }} {{ note }}"}
    files = [hospital(name, 40, {"a": 4}, **same) for name in ("North", "South")]
    (table,) = section_of(*files, hospital("West", 40, {"a": 8}, **same | other))["hospitals"]
    assert [by_hospital(table, row) for row in (0, 1)] == [
        {"North": 90, "South": 90, "West": None},
        {"North": None, "South": None, "West": 80},
    ]
    assert (pooled(table)["hospitals"], pooled(table, 1)) == (2, None)
    assert table["rows"][0]["variant"] != table["rows"][1]["variant"]


def test_a_withheld_figure_says_so_and_enters_no_pool():
    files = [hospital(name, 60, {"a": 24}) for name in ("North", "South")]
    section = section_of(*files, hospital("Rare", 60, {"a": 0}, urgent=3), hospital("Tiny", 5, {"a": 0}))
    (table,) = section["hospitals"]
    assert by_hospital(table) == {"North": 60, "Rare": 100, "South": 60, "Tiny": "withheld"}
    assert by_hospital(table, 0, "sensitivity") == {"North": 60, "Rare": "withheld", "South": 60, "Tiny": "withheld"}
    assert [pooled(table, 0, metric)["cases"] for metric in ("accuracy", "sensitivity")] == [180, 120]
    (rare,) = (each for each in section["tables"] if each["site"] == "Rare")
    assert {"sensitivity", "specificity"} == set(rare["columns"]) <= set(rare["rows"][0]["withheld"])
    assert [(row["site"], row["status"]) for row in section["unranked"]] == [("Tiny", "withheld")]


def test_the_runs_of_one_summary_pass_the_gate_together():
    task = write_task("north", 60)
    runs = [bedside.run(task, wrong_on_the_first(24), model_name="a", limit=limit) for limit in (60, 57)]
    stored = json.loads(bedside.export(*runs, format="summary", out="s.json", hospital="North").read_text())
    assert (stored["bedside_summary"], stored["hospital"]) == (2, "North")
    assert [bool(result["metrics"]) for result in stored["results"]] == [True, False]


def test_a_patients_cases_weigh_as_one_patient():
    files = []
    for name, mistakes in (("North", 20), ("South", 60)):
        task = write_task(name, 200, extra='patient = "person"')
        header, *rows = (notes := task.with_name("notes.csv")).read_text().splitlines()
        notes.write_text("\n".join([f"{header},person", *(f"{row},p{at // 10}" for at, row in enumerate(rows))]))
        run = bedside.run(task, wrong_on_the_first(mistakes), model_name="a")
        files.append(bedside.export(run, format="summary", out=f"{name}.json", hospital=name))
    assert pool_shares([0.9, 0.7], [200, 200]).p < 0.001
    assert not pooled(section_of(*files)["hospitals"][0])["differ"]


def test_errors_are_pooled_as_means():
    files, errors = [], {"North": [1, 3] * 10, "South": [2, 6] * 10, "West": [3, 5] * 10}
    Path("dose.toml").write_text(
        'data = "dose.csv"\nprompt = "{{ note }}"\nreference = "dose"\nanswer = "number"\nprimary = "mae"'
    )
    for name, own in errors.items():
        Path("dose.csv").write_text("note,dose\n" + "".join(f"{name} {at},{10 + by}\n" for at, by in enumerate(own)))
        run = bedside.run("dose.toml", lambda _: "10", model_name="a", out=name)
        files.append(bedside.export(run, format="summary", out=f"{name}.json", hospital=name))
    expected = pool_means([2, 4, 4], [1 / 19, 4 / 19, 1 / 19])
    found = pooled(section_of(*files)["hospitals"][0], 0, "mae")
    assert found["score"][:3] == pytest.approx([expected.value, *expected.interval])
    assert (expected.prediction[0] < 0, found["prediction"][0]) == (True, 0)


def test_undecided_cases_give_the_pool_two_ends():
    files = []
    Path("dx.toml").write_text('data = "dx.csv"\nprompt = "{{ note }}"\nreference = "diagnosis"\nanswer = "diagnosis"')
    for name in ("North", "South"):
        answers = ["Gout"] * 20 + ["Quillon disease"] * 12 + ["Asthma"] * 8
        Path("dx.csv").write_text("note,diagnosis\n" + "".join(f"{name}: {each},Gout\n" for each in answers))
        run = bedside.run("dx.toml", lambda sent: sent[-1]["content"].split(": ")[1], model_name="a", out=name)
        files.append(bedside.export(run, format="summary", out=f"{name}.json", hospital=name))
    value, low, high, _, if_right = pooled(section_of(*files)["hospitals"][0])["score"]
    wrong, right = (pool_shares([share] * 2, [40] * 2) for share in (0.5, 0.8))
    assert [value, low, high, if_right] == pytest.approx([50, 100 * wrong.interval[0], 100 * right.interval[1], 80])


def test_your_own_runs_join_under_a_name(cli):
    north = hospital("North", 40, {"a": 4})
    hospital(None, 40, {"a": 8}, folder="ours")
    assert section_of(north, "ours/runs")["hospitals"] == []
    assert by_hospital(section_of(north, "ours/runs", hospital="Ours")["hospitals"][0]) == {"North": 90, "Ours": 80}
    for flags, words in {
        ("--out", "rows.csv", "--hospital", "North"): "Add --format summary",
        ("--out", "s.json", "--format", "summary", "--hospital", " "): "--hospital must be a name",
    }.items():
        refused = cli("export", "ours/runs", *flags)
        assert (refused.exit_code, words in refused.output, Path(flags[1]).exists()) == (2, True, False)


def test_one_hospitals_task_never_enters_anothers_mean_on_bridge():
    for name, task, output in (("North", "BrainMRI-AIS", "AIS: Yes"), ("South", "MedNLI", "relation: neutral")):
        Path(name).mkdir()
        cases = [bridge_row(at, output, input=f"{name} <{output}>") for at in range(12)]
        Path(name, f"{task}.SFT.json").write_text(json.dumps(cases))
        run = made.run("bridge", "mid-8b", lambda _, output=output: output, "unsure", data=name)
        bedside.export(run, format="summary", out=f"{name}.json", hospital=name)
    systems = pages_of("North.json", "South.json")["bridge"]["systems"]
    rows = {system["variant"]: list(system["cells"]) for system in systems if system["rules"] == "corrected"}
    assert rows == {"at North": ["BrainMRI-AIS"], "at South": ["MedNLI"]}


def test_a_summary_of_format_1_ranks_with_runs_on_its_cases_and_counts_once_beside_its_own():
    summary = as_format_1(hospital(None, 40, {"a": 4, "b": 8}, folder="north", labels=REVERSED[::-1]))
    summary.write_text(summary.read_text().replace('"options": {', '"options": {"temperature": 0.0, '))
    (table,) = section_of(summary, "north/runs/0")["tables"]
    assert ([row["name"] for row in table["rows"]], table["site"]) == (["a", "b"], "")


def test_no_folder_of_a_function_or_an_agent_is_shared_even_from_a_summary_that_has_it():
    task = write_task("jsmith", 40)
    Path("jsmith/own.py").write_text(
        "import bedside\n"
        "def predict(messages): return 'urgent'\n"
        "class Mine(bedside.Agent):\n"
        "    async def work_up(self, ward, models): return 'Final Diagnosis: gout'\n"
    )
    model, agent = "jsmith/own.py:predict", f"{Path.cwd()}/jsmith/own.py:Mine"
    runs = [bedside.run(task, model), bedside.run("cdm", model, agent=agent, data=write_cohort("mimic"))]
    text = (summary := bedside.export(*runs, format="summary", out="s.json")).read_text()
    assert ('"own.py:predict"' in text, '"own.py:Mine"' in text, "jsmith" in text) == (True, True, False)
    summary.write_text(text.replace('"own.py', '"home/jsmith/own.py'))
    bedside.board(summary, out="site")
    assert ("own.py:Mine" in site_text(), "jsmith" in site_text()) == (True, False)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16"])
def test_a_summary_in_a_folder_is_found_whatever_the_order_of_its_keys(encoding):
    stored = json.loads(hospital("North", 40, {"a": 4}).read_text())
    Path("inbox").mkdir()
    Path("inbox/NORTH.JSON").write_text(json.dumps(dict(reversed(stored.items())), indent=2), encoding)
    Path("inbox/other.json").write_text(json.dumps({"note": 'The key is "bedside_summary".'}))
    assert [table["site"] for table in section_of("inbox")["tables"]] == ["North"]


def as_format_1(summary):
    stored = json.loads(summary.read_text())
    for result in stored["results"]:
        for key in ("measure", "setup", "data", "all_metrics"):
            result.pop(key, None)
    summary.write_text(json.dumps(stored | {"bedside_summary": 1}))
    return summary


def test_summaries_of_format_1_with_another_order_of_labels_stay_apart_and_are_told_why(caplog):
    files = [as_format_1(hospital(name, 40, {"a": mistakes})) for name, mistakes in (("North", 4), ("South", 8))]
    assert pooled(section_of(*files)["hospitals"][0])["hospitals"] == 2
    assert "format 1" not in caplog.text
    hospital(None, 40, {"a": 12, "b": 16}, folder="west", labels=REVERSED)
    files += [as_format_1(bedside.export(f"west/runs/{at}", format="summary", out=f"{at}.json")) for at in (0, 1)]
    (table,) = section_of(*files)["hospitals"]
    assert (by_hospital(table), table["absent"]) == ({"North": 90, "South": 80}, ["Summary 3 (other scoring settings)"])
    assert "1.json is a summary of format 1" in caplog.text
    assert '1.json names no hospital, so it is shown as "Summary 3"' in caplog.text


def test_a_renamed_copy_of_a_task_is_pointed_out(caplog):
    north, south = hospital("North", 40, {"a": 4}), hospital("South", 40, {"a": 8}, extra='name = "triage (1)"')
    assert len(pages_of(north, south)["tasks"]["sections"]) == 2
    assert 'The tasks "triage" and "triage (1)" are scored alike' in caplog.text
    caplog.clear()
    pages_of(north, south, hospital("North", 40, {"a": 8}, folder="more", extra='name = "triage (1)"'))
    south.write_text(south.read_text().replace("triage (1)", "triage"))
    assert (pooled(section_of(north, south)["hospitals"][0])["hospitals"], caplog.text) == (2, "")


def test_a_pool_says_that_it_has_a_sample_and_a_sample_is_no_further_hospital():
    north = hospital("North", 60, {"a": 6})
    south = [
        hospital("South", 60, {"a": 12, "b": 6}),
        hospital("North", 60, {"b": 3}, folder="n", options={"limit": 30}),
    ]
    (table,) = section_of(north, *south)["hospitals"]
    assert (list(by_hospital(table)), table["independent"]) == (["North", "North, partial", "South"], 2)
    assert [pooled(table, row)["partial"] for row in (0, 1)] == [False, True]
