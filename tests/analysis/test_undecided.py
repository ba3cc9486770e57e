"""Undecided diagnoses give a score a range wherever it goes, until a judge or a person settles them."""

import csv
import json
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

import bedside
from bedside.analysis.undecided import bounded_differences
from bedside.core.metrics import Estimate, Metric, Range
from bedside.output.board.summary import read_summary
from bedside.stats.intervals import gap
from bedside.stats.paired import differences
from bedside.stats.units import with_case_count
from tests.support.speed import examples

# Against the reference "Gout". No terminology has the last two.
RIGHT, WRONG, OPEN, OTHER_OPEN = "Acute gout", "Asthma", "Quillon disease", "Tarn syndrome"


def task(cases, access="open"):
    rows = "".join(f"{number},Note {number},Gout,{'ab'[number % 2]}\n" for number in range(cases))
    Path("cases.csv").write_text(f"id,note,diagnosis,ward\n{rows}")
    Path("dx.toml").write_text(
        f'data = "cases.csv"\nid = "id"\nprompt = "{{{{ note }}}}"\nreference = "diagnosis"\nanswer = "diagnosis"\n'
        f'group_by = ["ward"]\naccess = "{access}"\n'
    )
    return "dx.toml"


def scored(name, answers, access="open", **options):
    Path(f"{name}.jsonl").write_text("".join(json.dumps({"id": n, "output": a}) + "\n" for n, a in enumerate(answers)))
    return bedside.score(task(len(answers), access), f"{name}.jsonl", model_name=name, out=name, **options)


class Judge:
    """Says yes to some answers, and keeps what it was asked."""

    def __init__(self, *same, otherwise="no"):
        self.asked = []

        def judge(messages):
            self.asked.append(json.loads(messages[1]["content"])["answer"])
            return "yes" if self.asked[-1] in same else otherwise

        self.model = judge


ANSWERS = [*[RIGHT] * 10, *[WRONG] * 5, *[OPEN] * 3, *[OTHER_OPEN] * 2]


def test_the_range_goes_to_the_terminal_the_json_the_groups_and_the_exports(cli, exported):
    run = scored("m", ANSWERS)
    (result,) = bedside.show(run, by="ward").results
    score = result.metrics["accuracy"]
    assert (score.value, score.if_right, result.undecided, result.open_cases) == (50, 75, 5, 5)
    # Wilson's lower end for 10 of 20, and his upper end for 15 of 20.
    assert (score.low, score.high) == pytest.approx((29.93, 88.81), abs=0.01)
    assert [(each.metrics["accuracy"].value, each.metrics["accuracy"].if_right) for each in result.groups] == [
        (50, 70),
        (50, 80),
    ]
    shown = " ".join(cli("show", run.path).output.split())
    assert "50.00–75.00" in shown
    assert "Undecided: 5 cases." in shown
    assert "Add judge=MODEL" in shown
    assert json.loads(cli("show", run.path, "--json").stdout)["results"][0]["metrics"]["accuracy"]["if_right"] == 75
    rows = exported(run)
    assert [row.get("undecided", False) for row in rows] == [each in (OPEN, OTHER_OPEN) for each in ANSWERS]
    assert rows[-1]["scores"] == {"accuracy": 0, "top3_accuracy": 0, "top5_accuracy": 0}
    with bedside.export(run, out="cases-out.csv").open(encoding="utf-8-sig") as file:
        assert sum(bool(row["undecided"]) for row in csv.DictReader(file)) == 5


@pytest.mark.slow
def test_the_range_passes_the_gate_into_a_summary_a_board_and_a_report():
    run = scored("m", ANSWERS, access="restricted")
    (summary,) = read_summary(bedside.export(run, format="summary", out="summary.json"), "")
    assert (summary.metrics["accuracy"].value, summary.metrics["accuracy"].if_right, summary.open_cases) == (50, 75, 5)
    data = (bedside.board("summary.json", out="site").parent / "assets/data.js").read_text()
    assert "null,75.0]" in data.replace(" ", "")
    page = bedside.report(run, out="report").read_text("utf-8")
    assert "50.00–75.00" in page
    assert "5 undecided" in page
    assert any("75.0" in path.read_text("utf-8-sig") for path in Path("report").rglob("scores.csv"))


def test_a_judge_is_asked_about_just_the_undecided_and_its_verdicts_make_the_headline(exported):
    judge = Judge(OPEN)
    scored("m", ANSWERS)
    forecast = scored("m", ANSWERS, judge=judge.model, dry_run=True)
    assert [each.calls for role, each in forecast.roles.items() if role.startswith("judge")] == [5]
    run = scored("m", ANSWERS, judge=judge.model)
    (result,) = run.results
    assert sorted(judge.asked) == [*[OPEN] * 3, *[OTHER_OPEN] * 2]
    assert (result.primary, result.metrics["accuracy"].value, result.settled, result.undecided) == (
        "accuracy",
        65,
        5,
        0,
    )
    assert not isinstance(result.metrics["accuracy"], Range)
    assert result.metrics["judge_same_diagnosis"] == result.metrics["accuracy"]
    assert [row.get("settled", False) for row in exported(run)] == [each in (OPEN, OTHER_OPEN) for each in ANSWERS]
    scored("m", ANSWERS, judge=judge.model)
    assert len(judge.asked) == 5


def test_a_dry_run_counts_one_question_for_each_answer_to_come():
    forecast = bedside.run(task(4), lambda _: RIGHT, judge=Judge().model, dry_run=True)
    assert [each.calls for each in forecast.roles.values()] == [4, 4]
    assert any("only those that the rule leaves undecided" in note for note in forecast.notes)


@pytest.mark.parametrize(
    "jury", [[Judge(otherwise="Hard to say.")], [Judge(OPEN), Judge()]], ids=["unreadable", "tied"]
)
def test_a_jury_without_a_verdict_leaves_the_range(cli, jury):
    run = scored("m", [RIGHT, OPEN], judge=[each.model for each in jury])
    (result,) = run.results
    shown = " ".join(cli("show", run.path).output.split())
    assert ("given no clear verdict" in shown, "Add judge=MODEL" in shown) == (True, False)
    score = result.metrics["accuracy"]
    assert (score.value, score.if_right, result.open_cases, result.settled, result.complete) == (50, 100, 1, 0, True)


def test_in_a_differential_the_judge_is_asked_only_while_it_matters():
    judge = Judge(OPEN)
    ranked = [
        f"1. {OPEN}\n2. {OTHER_OPEN}",  # Settled by the first verdict.
        f"1. {WRONG}\n2. {OTHER_OPEN}\n3. {RIGHT}",  # The second can change no metric.
        f"1. {WRONG}\n2. Croup\n3. Measles\n4. {OPEN}",
    ]
    (result,) = scored("m", ranked, judge=judge.model).results
    assert judge.asked == [OPEN, OPEN]
    right = [round(3 * result.metrics[name].value / 100) for name in ("accuracy", "top3_accuracy", "top5_accuracy")]
    assert right == [1, 2, 3]


def test_a_person_settles_a_case_and_overrules_the_rule():
    run = scored("m", [RIGHT, RIGHT, OPEN, OTHER_OPEN])
    Path("verdicts.csv").write_text("id,right\n0,no\n2,yes\n3,no\n")
    bedside.correct(run, "verdicts.csv")
    (result,) = bedside.show(run).results
    assert (result.metrics["accuracy"].value, result.undecided) == (50, 0)


def test_a_comparison_claims_no_more_than_the_undecided_cases_allow():
    unclear = scored("unclear", [*[RIGHT] * 10, *[OPEN] * 20])
    clear = scored("clear", [*[RIGHT] * 25, *[WRONG] * 5])
    (comparison,) = bedside.compare(unclear, clear, margin=5)
    difference = comparison.metrics["accuracy"]
    assert (difference.difference, difference.least, difference.most) == pytest.approx((50, -100 / 6, 50))
    assert (difference.p_value, comparison.verdict, comparison.got_better) == (1, "undecided", 0)
    assert difference.low < difference.least
    assert any("will lie between -16.67 and +50.00" in note for note in comparison.notes)


def test_the_same_undecided_answer_in_both_runs_widens_nothing():
    first, second = (scored(name, [*[RIGHT] * 30, *[OPEN] * 30]) for name in "ab")
    (comparison,) = bedside.compare(first, second, margin=10)
    assert (comparison.metrics["accuracy"].least, comparison.verdict) == (None, "no worse")


def test_a_gap_between_groups_covers_both_ranges():
    open_ended, exact = Range(20, 20, 80, 80), Estimate(50, 50, 50)
    assert gap(open_ended, exact) == Estimate(-30, -30, 30)


_TALLIES = {"right": {"x": 1}, "wrong": {"x": 0}, "open": {"x": 0, "?": 1, "?x": 1}}
_CASE = st.tuples(st.sampled_from(list(_TALLIES)), st.booleans())


@examples(40)
@given(st.lists(st.tuples(_CASE, _CASE), min_size=2, max_size=12))
def test_however_they_are_settled_the_difference_stays_within_the_bounds(cases):
    metrics = {"x": Metric.mean("x")}

    def of_tallies(own, pairs):
        return differences(own, ((None, with_case_count(one), with_case_count(other)) for one, other in pairs))

    def truth(state, is_right):
        return {"x": int(is_right)} if state == "open" else _TALLIES[state]

    paired = [(_TALLIES[one], _TALLIES[other], False) for (one, _), (other, _) in cases]
    bounded = bounded_differences(metrics, paired, of_tallies)["x"]
    settled = of_tallies(metrics, [(truth(*one), truth(*other)) for one, other in cases])["x"]
    assert bounded.low - 1e-9 <= settled.difference <= bounded.high + 1e-9
    assert bounded.p_value >= 0.05 or settled.p_value < 0.05
