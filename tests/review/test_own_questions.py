"""Raters check each case's own criteria, facts and claims. The cases are model-written, the ratings model-labelled."""

import json
import shutil
from pathlib import Path

import numpy as np
import openpyxl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from playwright.sync_api import expect

import bedside
from bedside import BedsideError, review
from bedside.review.folder import read_review
from bedside.review.form import UNSURE, Form, QuestionKind
from bedside.review.sheets import value_in
from bedside.stats.correction import corrected_mean
from tests.support.criteria import StarJudge, write_task
from tests.support.fact_judge import FactJudge
from tests.support.reviews import filled, grid, items, rate, save
from tests.test_docs import ROOT
from tests.viewer.client import Client


def criteria_run(cases, star="*", **options):
    """The judge finds the first criterion met, the second in every other case, and never the fault."""
    cells = {
        f"c{n}": f"+3 Advises rest {n}{star}\n+1 Names a dose {n}{star * (n % 2)}\n-4 =Invents {n}"
        for n in range(cases)
    }
    options.setdefault("judge", StarJudge().model)
    return bedside.run(write_task(cells), lambda _: "Rest.", out="runs/a", progress=False, **options).path


def by_clinician(row):
    """The clinician agrees, but for the fault in every fifth case."""
    if not (text := row["statement"]):
        return {}
    return {"verdict": "yes" if "*" in text or ("Invents" in text and text[-1] in "05") else "Not met"}


def test_verdicts_on_criteria_are_scored_as_the_judges_are_and_correct_them():
    review.draw(criteria_run(50), out="review", sample=25)
    assert rate("rater-1", by_clinician) == 25
    result = review.show("review")
    (criterion,) = result.criteria
    drawn = {int(source.case[1:]) for source in read_review(Path("review")).key}
    numbers = np.array(sorted(range(50), key=lambda number: number not in drawn))
    judged = (3 + numbers % 2) / 4
    ratings = (judged - (numbers % 5 == 0))[:25]
    assert (result.rubric, result.complete, criterion.name, min(ratings)) == ("criteria", True, "criteria_score", -0.25)
    (score,), found = criterion.corrected, corrected_mean(ratings, judged, 1)
    assert (score.judge.value, score.clinicians.value) == pytest.approx((87.5, 100 * ratings.mean()))
    assert (score.corrected.value, score.corrected.low) == pytest.approx(
        (100 * found.mean, 100 * (found.mean - found.half_width))
    )
    (offset,) = (each.offset.value for each in criterion.metrics if each.offset)
    assert offset == pytest.approx(100 * (judged[:25] - ratings).mean())


def test_an_unsure_or_missing_verdict_is_never_taken_for_not_met():
    review.draw(criteria_run(3), out="review")
    odd = {"Advises rest 0*": {"verdict": "?"}, "Names a dose 2": {}}
    rate("rater-1", lambda row: odd.get(row["statement"], by_clinician(row)))
    result = review.show("review")
    assert (result.rated, [each.value for each in result.criteria[0].scores.values()]) == (2, [100])


def test_nothing_that_raters_get_depends_on_the_judges_verdicts():
    def contrary(messages):
        return json.dumps(
            {"1": {"reason": "Zebra.", "verdict": "not met" if "*" in messages[-1]["content"] else "met"}}
        )

    def handed_out(folder):
        with bedside.serve(folder, raters=["rater-1"]) as viewer:
            page = Client(viewer.rater_urls["rater-1"]).page("rate", item=items(folder)[0].code).text
        return page, grid(review.sheet(folder, rater="rater-1", out=f"{folder}.csv")), read_review(Path(folder)).form

    first = handed_out(review.draw(criteria_run(2), out="one"))
    assert first == handed_out(review.draw(criteria_run(2, judge=contrary), out="other"))
    assert "Advises rest" in first[0]
    assert {row[-3] for row in first[1] if "Invents" in row[-3]} == {"'=Invents 0", "'=Invents 1"}


def test_a_run_without_verdicts_says_how_to_get_them():
    review.draw(path := criteria_run(2), out="review", rubric="clinical")
    with pytest.raises(BedsideError, match="judge=MODEL rubric=facts"):
        review.draw(path, out="other", rubric="facts")
    with pytest.raises(BedsideError, match="Leave out --choice"):
        review.draw(path, shutil.copytree(path, "runs/b"), out="other", rubric="criteria", choice=True)


def vendors(judge=None):
    shutil.copytree(ROOT / "examples/facts", ".", dirs_exist_ok=True)
    with Path("scribe.toml").open("a") as task:
        task.write('facts = "key facts"\n')
    judge = judge or FactJudge()
    return [
        bedside.score("scribe.toml", predictions=f"vendor-{each}.csv", judge=judge, out=f"runs/{each}") for each in "ab"
    ]


def as_the_judge():
    """Fills in a sheet with the judge's own verdicts, which only the key has."""
    key = {source.item: source.answers[0].findings["facts"]["items"] for source in read_review(Path("review")).key}

    def verdict(row):
        same = (each for each in key[row["item"]] if each["text"] == row["statement"])
        found = [each for each in same if row["question"].startswith(each["question"])]
        return {"verdict": found[0]["by"]["jury"]["verdict"]} if found else {}

    return verdict


def test_raters_who_agree_with_the_judge_on_every_fact_and_claim_give_the_runs_own_scores():
    runs = vendors()
    review.draw(*runs, out="review", rubric="facts,clinical")
    rate("rater-1", as_the_judge())
    result = review.show("review")
    assert [each.name for each in result.criteria[:4]] == [
        "fact_recall",
        "critical_recall",
        "fact_precision",
        "fluency",
    ]
    for criterion in result.criteria[:3]:
        own = [run.results[0].metrics[criterion.name].value for run in runs]
        for row in ("judge", "clinicians"):
            assert [getattr(each, row).value for each in criterion.corrected] == pytest.approx([*own, own[1] - own[0]])
    assert not result.complete
    rows = [json.loads(line) for line in review.export("review", out="all.jsonl").read_text().splitlines()]
    verdicts = [row for row in rows if "verdict" in row]
    assert len(verdicts) == sum(len(item.questions) for item in items())
    assert all(row["verdict"] == row["judges_verdict"] for row in verdicts)


def test_corrected_shares_of_facts_and_claims_are_pooled_as_the_runs_own_are():
    """The long visits lose most of their facts, so a mean over cases would be far higher than the share of facts."""
    facts = {f"v{n}": [f"Finding {n} number {k}." for k in range(10 if n % 2 else 2)] for n in range(60)}
    cases = ({"id": case, "talk": "\n".join(own), "facts": own} for case, own in facts.items())
    Path("cases.jsonl").write_text("\n".join(map(json.dumps, cases)))
    Path("t.toml").write_text(
        'data = "cases.jsonl"\nid = "id"\nprompt = "{{ talk }}"\nanswer = "text"\nfacts = "facts"'
    )
    runs = []
    for kept in (2, 3):
        notes = (
            {"id": case, "output": "" if case == f"v{kept}" else "\n".join(own[:kept])} for case, own in facts.items()
        )
        Path(f"{kept}.jsonl").write_text("\n".join(map(json.dumps, notes)))
        runs.append(
            bedside.score("t.toml", predictions=f"{kept}.jsonl", judge=FactJudge(), rubric="facts", out=f"runs/{kept}")
        )
    review.draw(*runs, out="review", sample=24)
    rate("rater-1", as_the_judge())
    recall, precision = (each for each in review.show("review").criteria if each.corrected)
    for score in (*recall.corrected, *precision.corrected):
        assert score.corrected.low < score.judge.value <= score.corrected.high
        assert score.corrected.value == pytest.approx(score.judge.value, abs=4)
    assert [each.cases for each in precision.corrected] == [59, 59, 60]


def test_a_workbook_is_read_back_and_a_misplaced_verdict_is_refused():
    review.draw(*vendors(), out="review")
    book = openpyxl.load_workbook(review.sheet("review", rater="rater-1", out="sheet.xlsx"))
    lists = {each.formula1 for each in book.active.data_validations.dataValidation}
    assert lists == {'"present,contradicted,omitted,unsure"', '"supported,contradicted,absent,unsure"'}
    for *_, question, _, verdict, _ in book.active.iter_rows(min_row=3):
        verdict.value = question.value and "Y"
    book.save("sheet.xlsx")
    assert review.read("review", "sheet.xlsx") == 6
    assert {score.value for each in review.show("review").criteria for score in each.scores.values()} == {100}
    title, header, text, first, second, *_ = grid(
        filled("rater-2", lambda row: {"verdict": "yes" * bool(row["question"])})
    )
    for row, words in (
        ([*text[:-2], "yes", ""], "names none of this item's"),
        ([*first[:-3], second[-3], "yes", ""], "the text of another question"),
        ([*first[:-2], "no", ""], "not present, contradicted or omitted"),
    ):
        with pytest.raises(BedsideError, match=rf"wrong\.csv, row 3: .*{words}"):
            review.read("review", save("wrong.csv", [title, header, row]))


def test_systems_that_met_different_facts_are_not_reviewed_together():
    first, _ = vendors()
    Path("visits.csv").write_text(Path("visits.csv").read_text().replace("Check INR today", "Check INR"))
    second = bedside.score("scribe.toml", predictions="vendor-b.csv", judge=FactJudge(), out="runs/c")
    with pytest.raises(BedsideError, match="case v1"):
        review.draw(first, second, out="review")


@settings(max_examples=100, derandomize=True, deadline=None)
@given(st.sampled_from([["met", "not met"], ["present", "contradicted", "omitted"]]), st.text(max_size=8))
def test_a_typed_verdict_is_one_of_the_kinds_or_none(verdicts, text):
    kind = QuestionKind(question="Is it so?", verdicts=dict.fromkeys(verdicts, ""))
    form = Form(instructions="", criteria={}, choice=False, items=[], kinds={"fact": kind})
    assert value_in(text, form, "fact 1") in (None, UNSURE, *range(len(verdicts)))
    assert value_in(".", form, "fact 1") is None
    for place, verdict in enumerate(verdicts):
        for typed in (verdict, f" {verdict.upper()}.", verdict.replace(" ", "_"), verdict[0]):
            assert value_in(typed, form, "fact 1") == place


@pytest.mark.slow
def test_a_rater_checks_facts_by_keyboard_beside_the_answer(page):
    review.draw(vendors()[0], out="review", sample=1)
    (item,) = items()
    facts = sum(name.startswith("fact") for name in item.questions)
    with bedside.serve("review", raters=["rater-1"]) as viewer:
        page.goto(viewer.rater_urls["rater-1"])
        page.get_by_role("link", name="Begin").click()
        expect(page.locator("fieldset.marked")).to_have_count(1, timeout=20_000)
        answer, form = (page.locator(each).bounding_box() for each in (".answer", "#rating"))
        assert answer["x"] + answer["width"] < form["x"]
        page.keyboard.type("xn?" + "y" * (len(item.questions) - 3))
        page.keyboard.press("Enter")
        expect(page.locator("h1")).to_have_text("All done. Thank you.", timeout=20_000)
    recall, _, precision = (next(iter(each.scores.values())).value for each in review.show("review").criteria)
    assert (recall, precision) == pytest.approx((100 * (facts - 3) / (facts - 1), 100))
