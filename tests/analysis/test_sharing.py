"""The gate, seen from outside: what a reader of a whole report, summary or board can learn. Cases are model-written."""

import csv
import json
import random
import re
import stat
from itertools import product
from pathlib import Path

import numpy as np
import pytest

import bedside
from bedside import BedsideError, Metric, review
from bedside.analysis.sharing.calibration import shareable_calibration
from bedside.analysis.sharing.joining import joined_names
from bedside.analysis.sharing.overlap import exposed_cell
from bedside.stats.intervals import Z
from tests.output.test_board import pages_of
from tests.output.test_report import all_text, table
from tests.support.reports import _no_drawing  # noqa: F401
from tests.support.reviews import by_merit, rate, two_runs
from tests.support.scripted import echo, error

URGENT, ROUTINE = "urgent", "routine"
TASK = """
data = "notes.csv"
id = "id"
prompt = "{{ note }}"
reference = "label"
answer = "label"
labels = ["urgent", "routine"]
positive = "urgent"
"""


pytestmark = pytest.mark.usefixtures("_no_drawing")


def cases(number, label=None, *, right=True, **fields):
    """Without a label, every other case is urgent."""
    labels = [label or (URGENT, ROUTINE)[index % 2] for index in range(number)]
    other = {URGENT: ROUTINE, ROUTINE: URGENT}
    return [{"label": each, "output": each if right else other[each], **fields} for each in labels]


# The system alerts on 6 of 60 urgent cases, and on 2 of 240 routine ones.
FEW_ALERTS = cases(6, URGENT) + cases(54, URGENT, right=False) + cases(238, ROUTINE) + cases(2, ROUTINE, right=False)


def scored(rows, out="r", extra="", **options):
    rows = [{"id": f"c{index}", "note": f"Note {index}", **row} for index, row in enumerate(rows)]
    with Path("notes.csv").open("w", newline="") as file:
        writer = csv.DictWriter(file, rows[0])
        writer.writeheader()
        writer.writerows(rows)
    fields = [
        name for name in rows[0] if name not in ("id", "note", "label", "output", "error", "person", "confidence")
    ]
    patient = 'patient = "person"\n' if "person" in rows[0] else ""
    Path("t.toml").write_text(f"{TASK}group_by = {json.dumps(fields)}\n{patient}{extra}")
    return bedside.score("t.toml", predictions="notes.csv", out=out, **{"model_name": out, **options})


def summary(run="r"):
    (result,) = json.loads(bedside.export(run, format="summary", out="s.json").read_text())["results"]
    return result


def groups(by, metric="accuracy"):
    if not Path(f"report/tables/by-{by.replace('_', '-')}.csv").exists():
        return {}
    rows = (row for row in table(f"by-{by.replace('_', '-')}") if row["Metric"] == metric)
    return {row[by].removesuffix(" (small)"): (int(row["Cases"]), round(float(row["Score"]))) for row in rows}


def metrics():
    return {row["Metric"] for row in table("all-metrics")}


@pytest.mark.parametrize("rows", [cases(1), cases(10), [row | {"person": i % 7} for i, row in enumerate(cases(47))]])
def test_a_run_of_too_few_patients_gives_only_the_reason(rows):
    scored(rows, limit=len(rows))
    result = summary()
    assert (result["n"], result["metrics"], result["terms"]["cases"]) == (0, {}, "")
    assert (result["withheld"], "limit" in result["options"]) == ("under 11 patients were scored", False)
    (row,) = pages_of("s.json")["tasks"]["sections"][0]["unranked"]
    assert (row["n"], row["score"]) == (None, None)
    assert row["reason"] == "Its score is withheld, since under 11 patients were scored."
    bedside.report("r", out="report")
    assert [(row["Cases"], row["Score"], row["Doubts"]) for row in table("scores")] == [("", "", "score withheld")]
    assert set(table("flow")[0].values()) == {"t", "r", ""}
    assert "withheld, since under 11 patients were scored" in all_text()
    assert not [words for words in (f"{len(rows)} case", f"{len(rows)} of t", "--limit 1") if words in all_text()]


def test_a_score_that_is_withheld_for_failed_calls_keeps_their_count(triage, serve):
    server = serve(lambda seen: error(400) if re.search(r"number 1\d ", seen.last) else echo(seen))
    result = summary(bedside.run(triage(13), "openai/m", base_url=server.url))
    assert (result["metrics"], result["unanswered"], "tokens" in result) == ({}, {"failed": 3}, False)


def test_open_data_hides_nothing():
    scored(cases(2, site="a") + cases(1, site="b"), extra='access = "open"')
    assert summary()["metrics"]["ppv"]["value"] == 100
    bedside.report("r", by="site", out="report")
    assert groups("site") == {"a": (2, 100), "b": (1, 100)}


@pytest.mark.parametrize(
    "rows",
    [
        cases(3, URGENT) + cases(40, ROUTINE) + cases(15, ROUTINE, right=False),
        cases(3, URGENT, right=False) + cases(40, ROUTINE) + cases(1, ROUTINE, right=False),
        cases(3, URGENT) + cases(40, ROUTINE) + cases(15, ROUTINE, right=False) + cases(2, ROUTINE, output="?"),
    ],
    ids=["few positives", "all positives missed", "and some unreadable"],
)
def test_a_small_denominator_goes_with_all_that_would_give_it_away(rows, caplog):
    whole = scored(rows).results[0]
    result = summary()
    assert {name: each["value"] for name, each in result["metrics"].items()} == {
        "accuracy": pytest.approx(whole.metrics["accuracy"].value)
    }
    assert result.get("unanswered", {}) == whole.unanswered
    assert "sensitivity, specificity" in caplog.text
    Path("costs.csv").write_text("reference,answer,cost\nurgent,routine,10\n*,*,1\n")
    bedside.report("r", costs="costs.csv", out="report")
    assert {"accuracy"} <= metrics() <= {"accuracy", "cost_of_errors"}
    assert "has some metrics withheld" in all_text()


def test_enough_patients_on_every_side_lose_nothing_and_few_mistakes_are_no_secret():
    whole = scored(cases(40) + cases(2, right=False) + cases(3, output="?")).results[0]
    result = summary()
    assert (list(result["metrics"]), result["unanswered"]) == (list(whole.metrics), {"unreadable": 3})
    assert result["best_score"] == pytest.approx(100 * 43 / 45)


def test_the_majoritys_score_is_withheld_where_it_counts_a_rare_label():
    scored(cases(3, URGENT) + cases(40, ROUTINE))
    assert summary(bedside.run("t.toml", "baseline/majority"))["metrics"] == {}


def scores(name="all-metrics", system="r", column="Score"):
    rows = (row for row in table(name) if row["System"] == system and row[column])
    return {row["Metric"]: round(float(row[column]), 2) for row in rows}


def failing(rows, *places):
    """The rows, with a failed call at these places."""
    failed = {"output": "", "error": "timeout"}
    return [row | (failed if place in places else {"error": ""}) for place, row in enumerate(rows)]


@pytest.mark.parametrize("primary", ["accuracy", "sensitivity", "ppv"])
def test_a_predictive_value_on_few_answers_is_withheld_alone(primary):
    scored(FEW_ALERTS, extra=f'primary = "{primary}"')
    bedside.report("r", out="report")
    shown = scores()
    assert (shown["sensitivity"], shown["specificity"], shown["npv"]) == (10, 99.17, 81.51)
    assert not shown.keys() & {"ppv", "precision_macro"}


def test_a_groups_predictive_value_does_not_take_its_sensitivity_along():
    women = cases(3, URGENT, sex="f") + cases(27, URGENT, right=False, sex="f") + cases(30, ROUTINE, sex="f")
    scored(women + cases(60, sex="m") + cases(2, right=False, sex="m"), extra='primary = "ppv"')
    bedside.report("r", by="sex", out="report")
    assert groups("sex", "sensitivity") == {"f": (60, 10), "m": (62, 97)}
    assert "f" not in groups("sex", "ppv")


MIXED = cases(80, sex="f") + cases(20, right=False, sex="f") + cases(90, sex="m") + cases(10, right=False, sex="m")


@pytest.mark.parametrize(
    ("primary", "headline"),
    [("accuracy", {"accuracy": 84.92}), ("f1_macro", {"f1_macro": 84.92}), ("sensitivity", {"accuracy": 84.92})],
)
def test_a_failed_call_tells_neither_its_patients_group_nor_label(primary, headline):
    scored(failing(MIXED, 0), "short", extra=f'primary = "{primary}"')
    scored(failing(MIXED), "full", extra=f'primary = "{primary}"')
    bedside.report("short", "full", by="sex", out="report")
    assert scores("scores", "short") == headline
    assert scores(system="short").keys() <= {"accuracy", "f1_macro"}
    assert (scores(system="full")["sensitivity"], groups("sex", primary)) == (85, {"f": (100, 80), "m": (100, 90)})
    assert {row["System"] for row in table("by-sex")} == {"full"}
    if primary == "accuracy":
        assert scores("all-differences", "full", "Difference") == {"accuracy": 0}
    else:
        assert not Path("report/tables/differences.csv").exists()
    bedside.report("short", by="sex", out="report")
    assert scores(system="short")["sensitivity"] == 84.85


@pytest.mark.parametrize(
    ("first", "second", "sensitivity"),
    [([0], [1], None), ([], [0, *range(1, 24, 2)], None), ([], range(24), 82.95), ([0], [0], 84.85)],
    ids=["each another", "one urgent among many", "enough of both labels", "the same"],
)
def test_the_labels_of_the_failed_calls_decide_on_a_sensitivity(first, second, sensitivity):
    scored(failing(MIXED, *first), "first")
    scored(failing(MIXED, *second), "second")
    bedside.report("first", "second", out="report")
    assert "sensitivity" in scores(system="first")
    assert scores(system="second").get("sensitivity") == sensitivity


def estimated(out, error, silent=0):
    """A run on 100 numbers that is off by `error`, and has no answer to the first `silent` of them."""
    rows = (f"c{index},Note {index},{index},{'?' if index < silent else index + error}" for index in range(100))
    Path("numbers.csv").write_text("\n".join(["id,note,label,output", *rows]))
    task = TASK.partition("answer =")[0].replace("notes.csv", "numbers.csv")
    Path("t.toml").write_text(f'{task}answer = "number"\nprimary = "mae"')
    bedside.score("t.toml", predictions="numbers.csv", out=out, model_name=out)


def test_no_difference_in_a_mean_error_leaves_a_few_patients_errors_over():
    silences = {"all": 0, "one": 1, "twelve": 12, "thirteen": 13, "thirty": 30}
    for name, silent in silences.items():
        estimated(name, 2 if silent else 5, silent)
    bedside.report(*silences, out="report")
    assert [float(row["Score"]) for row in table("scores")] == [5, 2, 2, 2, 2]
    # The first run's error on 88 cases, set against that on 87, would be one patient's.
    assert {(row["System"], row["Against"]): float(row["Difference"]) for row in table("differences")} == {
        **{(system, "all"): -3 for system in ("twelve", "thirty")},
        ("twelve", "one"): 0,
        **{("thirty", earlier): 0 for earlier in ("one", "twelve", "thirteen")},
    }


def test_accuracy_stands_in_for_a_sensitivity_that_the_groups_cannot_have():
    women = cases(5, URGENT, sex="f") + cases(40, URGENT, right=False, sex="f") + cases(55, ROUTINE, sex="f")
    men = cases(8, URGENT, sex="m") + cases(89, ROUTINE, sex="m") + cases(3, ROUTINE, right=False, sex="m")
    scored(women + men, extra='primary = "sensitivity"')
    bedside.report("r", by="sex", out="report")
    assert groups("sex") == {"f": (100, 60), "m": (100, 97)}
    assert {row["Metric"] for row in table("by-sex")} == {"accuracy"}
    assert scores("scores") == {"sensitivity": 24.53}


def test_accuracy_stands_in_for_a_macro_average_with_a_rare_label():
    women = cases(8, URGENT, right=False, sex="f") + cases(141, ROUTINE, sex="f")
    women += cases(1, ROUTINE, right=False, sex="f")
    scored(women + cases(150, ROUTINE, sex="m"), extra='primary = "f1_macro"')
    bedside.report("r", by="sex", out="report")
    assert scores("scores") == scores() == {"accuracy": 97}
    assert (table("scores")[0]["Doubts"], groups("sex")) == ("f1_macro withheld", {"f": (150, 94), "m": (150, 100)})
    assert list(summary()["metrics"]) == ["accuracy"]
    (row,) = pages_of("s.json")["tasks"]["sections"][0]["unranked"]
    assert (row["score"], row["reason"].endswith("Its accuracy is 97.00.")) == (None, True)


def always_routine(urgent, routine, **fields):
    return cases(urgent, URGENT, right=False, **fields) + cases(routine, ROUTINE, **fields)


@pytest.mark.parametrize("primary", ["accuracy", "sensitivity"])
def test_a_system_with_one_answer_does_not_count_a_rare_label(primary):
    extra = f'primary = "{primary}"'
    scored(always_routine(40, 60, sex="f") + always_routine(2, 98, sex="m"), extra=extra)
    bedside.report("r", by="sex", out="report")
    assert (scores()["accuracy"], scores()["sensitivity"], groups("sex")) == (79, 0, {})
    scored(always_routine(3, 40) + cases(1, ROUTINE, output="?"), "rare", extra=extra)
    assert summary("rare")["metrics"] == {}


def test_a_system_with_one_answer_is_not_scored_again_without_a_failed_calls_patient():
    scored(failing([row | {"output": ROUTINE} for row in MIXED]), "constant")
    scored(failing(MIXED, 0), "short")
    bedside.report("constant", "short", out="report")
    assert (scores("scores", "constant"), scores("scores", "short")) == ({"accuracy": 50}, {"accuracy": 84.92})
    assert "The difference of short against constant on t is withheld" in all_text()


def test_groups_that_are_known_to_have_had_one_answer_do_not_count_a_rare_label():
    varied = cases(30, site="c") + cases(30, right=False, site="c")
    scored(always_routine(2, 98, site="a") + always_routine(30, 70, site="b") + varied)
    bedside.report("r", by="site", out="report")
    assert groups("site") == groups("site", "sensitivity") == {"c": (60, 50)}


def test_a_young_patient_joins_the_next_band_and_the_failing_band_stays(caplog):
    scored(cases(1, age=17) + cases(60, age=30) + cases(70, age=50) + cases(45, right=False, age=85))
    bedside.report("r", by="age_band", out="report")
    assert groups("age_band") == {"under 40": (61, 100), "40 to under 65": (70, 100), "80 and over": (45, 0)}
    assert groups("age_band", "sensitivity")["80 and over"] == (45, 0)
    assert "'under 18', '18 to under 40' as 'under 40'" in caplog.text
    assert "under 18" not in all_text()


def test_a_blank_cell_removes_nobody():
    scored(cases(50, sex="f") + cases(30, right=False, sex="m") + cases(1, sex=""))
    bedside.report("r", by="sex", out="report")
    assert groups("sex") == {"f + others": (51, 100), "m": (30, 0)}


def test_a_ward_is_joined_so_that_its_site_does_not_reveal_it():
    north = cases(30, site="north", ward="A") + cases(1, right=False, site="north", ward="Secret")
    scored(north + cases(40, site="south", ward="C") + cases(24, site="south", ward="D"))
    for fields in (["site", "ward"], ["ward", "site"]):
        bedside.report("r", by=fields, out="report")
        assert "Secret" not in all_text()
        assert groups("site") == {"north": (31, 97), "south": (64, 100)}
        assert groups("ward") == {"A + others": (31, 97), "C": (40, 100), "D": (24, 100)}


def test_the_small_wards_of_two_sites_each_stay_in_their_own_site():
    north = cases(30, site="north", ward="A") + cases(1, site="north", ward="B")
    scored(north + cases(20, site="south", ward="C") + cases(10, site="south", ward="E"))
    bedside.report("r", by=["site", "ward"], out="report")
    assert groups("ward") == {"A + others": (31, 100), "C + others": (30, 100)}


class Treating(bedside.Task):
    """Two diseases of 30 patients each. Surgery is for the first `operated` of them, and a drain for one."""

    name = "treating"
    metrics = {
        "accuracy": Metric.ratio("right", "cases").macro(["a", "b"]),
        "surgery": Metric.ratio("operated", "needs_surgery"),
        "drain": Metric.ratio("drained", "needs_drain"),
    }
    operated = 0

    def cases(self):
        return (bedside.Case(id=str(index), input={}, reference=index) for index in range(60))

    async def solve(self, case, models):
        return "treated"

    def score(self, result, reference):
        disease, needs_surgery = "ab"[reference >= 30], reference < self.operated
        tally = {f"cases:{disease}": 1, f"right:{disease}": reference % 3 > 0, "needs_surgery": needs_surgery}
        tally |= {"operated": needs_surgery and reference % 2, "needs_drain": reference == 59, "drained": 0}
        return bedside.Score(answer=result, tally=tally)


@pytest.mark.parametrize(("operated", "shown"), [(15, True), (30, True), (2, False), (28, False), (58, False)])
def test_a_treatment_that_a_few_patients_need_or_do_not_need_is_not_even_named(operated, shown):
    task = type("Treating", (Treating,), {"operated": operated})
    assert list(summary(bedside.run(task, lambda _: ""))["metrics"]) == ["accuracy", "surgery"][: 1 + shown]


def test_the_ordinary_group_gives_way_when_a_sensitivity_must_be_withheld():
    few = cases(2, URGENT, site="few") + cases(30, ROUTINE, site="few")
    scored(few + cases(40, site="ordinary") + cases(40, right=False, site="failing") + cases(60, site="usual"))
    bedside.report("r", by="site", out="report")
    assert len(groups("site")) == 4
    assert groups("site", "sensitivity") == {"failing": (40, 0), "usual": (60, 100)}
    assert groups("site", "specificity").keys() == {"failing", "usual"}


def test_two_runs_on_nearly_the_same_cases_do_not_reveal_the_difference():
    rows = cases(60, sex="f") + cases(30, sex="m")
    scored(rows, "all", model_name="m")
    scored(rows, "most", model_name="m", limit=88)
    scored(rows, "other", limit=87)
    scored(rows, "half", limit=40)
    bedside.report("all", "most", "other", "half", by="sex", out="report")
    assert [row["Score"] for row in table("scores")] == ["100.0", "", "100.0", "100.0"]
    assert {row["Metric"] for row in table("all-metrics") if row["System"] == "other"} == {"accuracy"}
    assert [(row["System"], row["Against"]) for row in table("differences")] == [
        ("half", "m"),
        ("half", "other"),
    ]
    assert {row["System"] for row in table("by-sex")} == {"m"}
    (row,) = pages_of("most", "all")["tasks"]["sections"][0]["unranked"]
    assert "differ from those of another run" in row["reason"]


def test_a_review_of_too_few_patients_is_withheld():
    runs = two_runs(8)
    review.draw(*runs, out="review")
    rate("rater-1", by_merit)
    bedside.report(*runs, "review", out="report")
    assert not list(Path("report/tables").glob("review*"))
    assert "A review of" in all_text()


def test_a_private_report_hides_nothing_and_is_kept_as_restricted(cli):
    scored(cases(4, site="a") + cases(1, right=False, site="b"))
    assert cli("report", "r", "--by", "site", "--private", "--out", "report").exit_code == 0
    assert (groups("site"), "ppv" in metrics()) == ({"a": (4, 100), "b": (1, 0)}, True)
    assert {row["Access"] for name in ("scores", "by-site") for row in table(name)} == {"restricted"}
    assert all("RESTRICTED" in Path("report", name).read_text() for name in ("index.html", "methods.md"))
    assert {stat.S_IMODE(path.stat().st_mode) for path in (Path("report"), *Path("report").rglob("*"))} == {
        0o600,
        0o700,
    }
    assert Path("report/.gitignore").read_text().endswith("*\n")
    bedside.report("r", private=True, out="report")
    with pytest.raises(BedsideError, match="holds a private report"):
        bedside.report("r", out="report")
    with pytest.raises(BedsideError, match="must lie apart"):
        bedside.report("r", private=True, out=bedside.report("r", out="shared").parent)


@pytest.mark.parametrize(
    ("rows", "shown"),
    [
        (cases(3), set()),
        (cases(3, URGENT) + cases(60, ROUTINE), {"accuracy"}),
        (FEW_ALERTS, {"accuracy", "sensitivity", "specificity", "npv", "f1_macro"}),
        (cases(80), {"accuracy", "sensitivity", "specificity", "ppv", "npv", "f1_macro"}),
    ],
)
def test_a_summary_that_passed_no_gate_is_screened_by_the_board(rows, shown):
    scored(rows, extra='access = "open"')
    result = summary()
    del result["access"]
    result["groups"] = {"department": {"secret": None}}
    Path("s.json").write_text(json.dumps({"bedside_summary": 1, "results": [result]}))
    (section,) = pages_of("s.json")["tasks"]["sections"]
    cells = {name for each in section["tables"] for name in each["rows"][0]["cells"]}
    assert cells - {"precision_macro", "recall_macro"} == shown
    assert "secret" not in Path("site/assets/data.js").read_text()


def test_no_bin_or_step_of_a_calibration_has_too_few_patients(monkeypatch):
    shared = []

    def kept(calibration, claims):
        shared.append(shareable_calibration(calibration, claims))
        return shared[-1]

    monkeypatch.setattr("bedside.analysis.sharing.gate.shareable_calibration", kept)
    chance = random.Random(0)
    rows = [row | {"confidence": round(chance.betavariate(4, 1), 3)} for row in cases(117) + cases(3, right=False)]
    whole = scored(rows, confidence="stated").results[0].calibration
    bedside.report("r", out="report")
    bins, steps = shared[0].reliability[::-1], [each.n for each in shared[0].coverage]
    assert min(each.n for each in whole.reliability) < 11
    assert sum(each.n * each.accuracy.value for each in bins) == pytest.approx(100 * 117)
    assert min(np.diff(sorted({0, *np.cumsum([each.n for each in bins]), *steps}))) >= 11
    assert [(float(row["ECE"]), row["AUROC"]) for row in table("calibration")] == [(whole.ece.value, "")]


def fewest_singled_out(sets):
    """The fewest cases that a sum or difference of these sets holds, by trying them all."""
    cells, sizes = np.unique(np.array(sets, dtype=np.int64), axis=1, return_counts=True)
    weights = np.array(list(product((-1, 0, 1), repeat=len(sets))))
    held = (weights @ cells != 0) @ sizes
    return held[held > 0].min()


@pytest.mark.parametrize("seed", range(30))
def test_no_sum_or_difference_of_joined_groups_has_too_few_patients(seed):
    chance = random.Random(seed)
    first = [chance.choice("aabbc") for _ in range(chance.randint(25, 160))]
    earlier = []
    for _ in range(3):
        # A field that nearly repeats another is what singles patients out.
        noise = chance.choice((0.02, 0.1, 0.9))
        values = [chance.choice("abc") if chance.random() < noise else value for value in first]
        names = joined_names(range(len(first)), values, earlier)
        earlier.append([names[value] for value in values])
    assert fewest_singled_out([[each == name for each in field] for field in earlier for name in set(field)]) >= 11


def test_fields_that_cross_freely_are_not_joined_however_small_their_cells():
    chance = random.Random(0)
    fields = [[chance.choice(values) for _ in range(220)] for values in ("fm", "12345", "uvwxyz")]
    assert exposed_cell(range(220), fields) is None
    assert exposed_cell([patient % 10 for patient in range(220)], fields) is not None


def test_numbers_are_joined_into_ranges_that_name_no_patients_value():
    values = [f"{1 + index / 8 + 0.003:.3f}" for index in range(35)]
    names = joined_names(range(35), values, [])
    assert list(dict.fromkeys(names.values())) == ["under 2.3", "2.3 to under 3.7", "3.7 and over"]


def denominator(row):
    """What a share divides by, as a reader gets it from Wilson's interval."""
    value, low, high = (float(row[key]) / 100 for key in ("Score", "Score low", "Score high"))
    end = low if value > 0.5 else high
    return round(Z**2 * end * (1 - end) / (value - end) ** 2)


@pytest.mark.parametrize("seed", range(8))
def test_no_small_cell_can_be_recovered_from_a_whole_report(seed):
    chance, rows = random.Random(seed), []
    prevalence = chance.choice((0.04, 0.15, 0.5))
    for _ in range(chance.randint(60, 240)):
        site = chance.choices(["north", "south", "Rare"], [10, 10, 0.4])[0]
        ward = chance.choice("AB") if chance.random() < chance.choice((0.05, 0.5)) else "AB"[site == "north"]
        label = URGENT if chance.random() < prevalence else ROUTINE
        rows += cases(1, label, right=chance.random() < 0.8, site=site, ward=ward)
    scored(rows)
    bedside.report("r", by=["site", "ward"], out="report")

    def members(by, name):
        """A group's cases. Those of a value that no group names are in the one that has "others"."""
        named = {word for each in groups(by) for word in each.split(" + ")}
        words = name.removesuffix(" (small)").split(" + ")
        return np.array([(row[by] if row[by] in named else "others") in words for row in rows])

    urgent = np.array([row["label"] == URGENT for row in rows])
    counted = {"accuracy": np.ones_like(urgent), "sensitivity": urgent, "specificity": ~urgent}
    published = [(row, np.ones_like(urgent)) for row in table("all-metrics")]
    published += [(row, members(by, row[by])) for by in ("site", "ward") if groups(by) for row in table(f"by-{by}")]
    for metric, among in counted.items():
        own = [(row, group & among) for row, group in published if row["Metric"] == metric and row["Score"]]
        assert [denominator(row) for row, _ in own] == [group.sum() for _, group in own]
        if own:
            assert fewest_singled_out([group for _, group in own]) >= 11
    assert all(denominator(row) >= 11 for row, _ in published if row["Metric"] in ("ppv", "npv"))
    if min(urgent.sum(), (~urgent).sum()) in range(1, 11):
        assert metrics() == {"accuracy"}
    assert ("Rare" in all_text()) <= (sum(row["site"] == "Rare" for row in rows) >= 11)
    assert sum(size for size, _ in groups("site").values()) == len(rows)
