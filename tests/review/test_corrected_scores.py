"""A judge's or a rule's score, corrected by ratings. The cases are model-written, and the ratings model-labelled."""

import json
from dataclasses import astuple
from pathlib import Path

import numpy as np
import pytest

import bedside
from bedside import review
from bedside.analysis.sharing.gate import Gate
from bedside.review.folder import read_review
from bedside.stats.correction import corrected_mean
from tests.support.reviews import TERSE, THOROUGH, rate, run, summary, two_runs, visit_in, write_task
from tests.viewer.client import Client

RUBRIC = '[criteria.safe]\nquestion = "Is it safe?"\n[criteria.clear]\nquestion = "How clear is it?"\nscale = [1, 5]\n'


def truth(answer):
    number, is_terse = visit_in(answer), "unwell" in answer
    return {"safe": int(number % 5 > is_terse), "clear": 1 + (number + is_terse) % 4}


def opinion(answer):
    """Lenient on both questions."""
    return {"safe": truth(answer)["safe"] | (visit_in(answer) % 3 == 0), "clear": truth(answer)["clear"] + 1}


def lenient(messages):
    return json.dumps(opinion(json.loads(messages[-1]["content"])["answer"]))


def judged_runs(cases=60, extra="", judge=lenient, **options):
    Path("safety.toml").write_text(RUBRIC)
    return two_runs(cases, extra, judge=judge, rubric="safety.toml", **options)


def rated_review(runs, sample=24, marks=lambda row: truth(row["answer"])):
    review.draw(*runs, out="review", rubric="safety.toml", sample=sample)
    rate("rater-1", marks)
    return review.show("review")


def drawn_first(cases):
    """The visits' numbers, the drawn ones first."""
    drawn = {int(source.case[1:]) for source in read_review(Path("review")).key}
    return sorted(range(cases), key=lambda number: number not in drawn)


def values(marks, name, numbers, is_terse):
    return np.array([marks(f"Visit {number} {'unwell' * is_terse}")[name] for number in numbers], float)


def with_ends(found, unit=1):
    return pytest.approx([unit * (found.mean + side * found.half_width) for side in (0, -1, 1)])


def test_three_rows_for_each_system_and_their_difference_reach_every_output(cli):
    runs = judged_runs(extra='access = "open"')
    safe, clear = rated_review(runs).criteria
    order = drawn_first(60)
    for criterion, span, unit in ((safe, 1, 100), (clear, 4, 1)):
        ratings, judged = ([values(by, criterion.name, order, side) for side in (0, 1)] for by in (truth, opinion))
        *systems, gap = criterion.corrected
        for side, (score, path) in enumerate(zip(systems, runs, strict=True)):
            own = bedside.show(path).results[0].metrics[f"judge_{criterion.name}"]
            assert (score.judge.value, score.clinicians) == (pytest.approx(own.value), criterion.scores[score.system])
            found = corrected_mean(ratings[side][:24], judged[side], span)
            assert list(astuple(score.corrected)) == with_ends(found, unit)
            alone = (score.clinicians.high - score.clinicians.low) / 2
            assert score.worth == pytest.approx(24 * (alone / unit / found.half_width) ** 2)
            assert (score.cases, score.judged, score.rated, score.doubts) == (60, 60, 24, [])
        found = corrected_mean((ratings[1] - ratings[0])[:24], judged[1] - judged[0], 2 * span)
        assert (gap.system, gap.against, gap.clinicians) == (TERSE, THOROUGH, criterion.differences[0].difference)
        assert list(astuple(gap.corrected)) == with_ends(found, unit)
    score = clear.corrected[0]
    assert score.corrected.low < 2.5 < score.corrected.high < score.judge.low
    shown = json.loads(cli("review", "show", "review", "--json").stdout)["criteria"][1]["corrected"][0]
    assert shown["corrected"]["value"] == score.corrected.value
    bedside.report(*runs, "review", out="report")
    with bedside.serve(".") as viewer:
        page = Client(viewer.url).page("review", name="review").text
    for text in (cli("review", "show", "review").output, page, Path("report/index.html").read_text()):
        assert all(words in text for words in ("Judge alone", "Clinicians alone", f"{score.corrected.low:.2f}"))


def test_too_few_ratings_give_no_figure_and_a_whole_run_the_clinicians_own(cli):
    runs = judged_runs(22)
    assert [(each.corrected, each.worth) for each in rated_review(runs, 19).criteria[0].corrected] == [(None, None)] * 3
    assert "at least 20 patients" in cli("review", "show", "review").output
    assert all(each.worth for each in rated_review(runs, 20).criteria[0].corrected)
    assert all(
        (each.corrected, each.worth) == (each.clinicians, None) for each in rated_review(runs).criteria[0].corrected
    )


def test_many_ratings_of_too_few_patients_give_no_figure():
    score = rated_review(judged_runs(38, 'patient = "person"'), 30).criteria[0].corrected[0]
    assert (score.rated, score.corrected) == (30, None)


def test_patients_are_the_units():
    score, order = rated_review(judged_runs(extra='patient = "person"'), 36).criteria[1].corrected[0], drawn_first(60)
    ratings, judged = (values(by, "clear", order, False) for by in (truth, opinion))
    assert list(astuple(score.corrected)) == with_ends(corrected_mean(ratings[:36], judged, 4, np.array(order) // 2))


def test_a_case_that_the_judge_could_not_grade_keeps_its_rating():
    def silent_on_faults(messages):
        return lenient(messages) if truth(json.loads(messages[-1]["content"])["answer"])["safe"] else "I cannot say."

    score = rated_review(judged_runs(judge=silent_on_faults)).criteria[0].corrected[0]
    assert (score.judge.value, score.judged, score.cases, score.rated) == (100, 48, 60, 24)
    assert score.corrected.value == pytest.approx(score.clinicians.value)
    assert score.corrected.value < 100


def test_cases_that_raters_passed_over_are_a_doubt_on_the_rows():
    def marks(row):
        if "unwell" in row["answer"]:
            return truth(row["answer"]) if visit_in(row["answer"]) % 6 else {}
        return truth(row["answer"]) | ({} if visit_in(row["answer"]) % 5 else {"safe": "unsure"})

    safe, clear = rated_review(judged_runs(), 45, marks).criteria
    assert [each.doubts for each in safe.corrected] == [["many unsure"], ["unfinished"], ["unfinished", "many unsure"]]
    assert [each.doubts for each in clear.corrected] == [[], ["unfinished"], ["unfinished"]]


def test_systems_with_different_judges_are_corrected_apart():
    def other(messages):
        return lenient(messages)

    first, _ = judged_runs(24)
    second = run(TERSE, summary, "other", judge=other, rubric="safety.toml")
    scores = rated_review([first, second]).criteria[0].corrected
    assert [(each.system, each.against) for each in scores] == [(THOROUGH, None), (TERSE, None)]
    assert len({each.grader for each in scores}) == 2


def test_a_rule_is_corrected_too_but_not_after_the_rated_cases_were_mended_by_hand():
    write_task(60)
    rows = (f"v{n},Visit {n}: how many days?,{n + 2}" for n in range(60))
    Path("visits.csv").write_text("\n".join(["id,talk,note", *rows]))
    Path("visits.toml").write_text(Path("visits.toml").read_text().replace('"text"', '"number"'))
    path = run(THOROUGH, lambda n: str(n + 2 + (n % 3 == 0)), "days")
    review.draw(path, out="review", sample=30)
    rate("rater-1", lambda row: {"same_answer": int(visit_in(row["case"]) % 6 > 0)})
    (score,) = review.show("review").criteria[0].corrected
    order = np.array(drawn_first(60))
    found = corrected_mean(1.0 * (order[:30] % 6 > 0), 1.0 * (order % 3 > 0), 1)
    assert (score.is_rule, score.grader, score.judge.value) == (True, "accuracy", pytest.approx(200 / 3))
    assert score.corrected.value == pytest.approx(100 * found.mean)
    Path("mended.csv").write_text("\n".join(["id,answer", *(f"v{n},{n + 2}" for n in order[:30] if n % 6 == 3)]))
    bedside.correct(path, "mended.csv")
    after = review.show(review.draw(path, out="review", sample=30))
    assert after.criteria[0].corrected == [score]
    assert any("corrected by hand" in note for note in after.notes)


def test_a_rule_that_judges_settled_is_one_grader_and_its_repeats_are_averaged():
    Path("dx.csv").write_text("\n".join(["id,note,dx", *(f"v{n},Visit {n},Psoriasis" for n in range(4))]))
    Path("dx.toml").write_text(
        'data = "dx.csv"\nid = "id"\nprompt = "{{ note }}"\nreference = "dx"\nanswer = "diagnosis"'
    )
    replies = {n: ["cholecystitis" if n else "psoriasis", "a scaly plaque disorder"] for n in range(4)}

    def agreeable(messages):
        return json.dumps({"same_diagnosis": "cholecystitis" not in messages[-1]["content"]})

    path = run(THOROUGH, lambda n: replies[n].pop(), "dx", "dx.toml", judge=agreeable, repeats=2)
    (score,) = review.show(review.draw(path, out="review", rubric="diagnosis")).criteria[0].corrected
    assert (score.grader.partition(" by ")[0], score.judge.value) == ("accuracy, settled", 62.5)


def test_a_review_from_before_corrected_scores_gains_them_by_a_new_draw():
    runs = judged_runs(22)
    rated_review(runs, 20)
    stored = json.loads(Path("review/review.json").read_text())
    del stored["population"]
    Path("review/review.json").write_text(json.dumps(stored))
    before = review.show("review")
    assert (before.criteria[0].corrected, "bedside review draw" in before.notes[-1]) == ([], True)
    after = review.show(review.draw(*runs, out="review", rubric="safety.toml", sample=20))
    assert (after.notes, after.criteria[0].corrected[0].rated) == ([], 20)


@pytest.mark.parametrize(("sample", "failing", "is_shared"), [(24, 0, True), (52, 0, False), (24, 3, False)])
def test_a_report_gives_no_rows_that_tell_of_a_few_patients(sample, failing, is_shared):
    first, second = judged_runs()
    if failing:
        second = run(TERSE, summary, "fewer", judge=lenient, rubric="safety.toml", limit=60 - failing)
    result = rated_review([first, second], sample)
    own, shared = result.criteria[0].corrected, Gate([]).review(result)
    assert len(own) == 3
    assert any(each.system == THOROUGH for each in shared.criteria[0].corrected) == is_shared
    assert Gate([], private=True).review(result).criteria[0].corrected == own
