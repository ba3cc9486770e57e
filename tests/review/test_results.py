"""From ratings to scores and agreement."""

import json
from pathlib import Path
from statistics import fmean

import krippendorff
import pytest
from scipy import stats

import bedside
from bedside import BedsideError, review
from bedside.stats.agreement import ordinal_alpha
from tests.support import coding
from tests.support.reviews import (
    SCALES,
    TERSE,
    THOROUGH,
    by_length,
    by_merit,
    grid,
    items,
    merit,
    rate,
    run,
    save,
    terse,
    thorough,
    two_runs,
    visit_in,
)


def harsher(row):
    return dict.fromkeys(SCALES, max(1, merit(row["answer"]) - visit_in(row["answer"]) % 2))


def test_a_score_is_the_mean_over_raters_and_then_cases_and_agreement_is_krippendorffs(exported):
    runs = two_runs(12, 'patient = "person"')
    review.draw(*runs, out="review")
    rate("rater-1", by_merit)
    rate("rater-2", lambda row: harsher(row) if visit_in(row["answer"]) < 9 else {})
    result = review.show("review")
    assert (result.cases, result.items, result.rated, result.complete) == (12, 24, 24, False)
    assert result.raters == {"rater-1": 24, "rater-2": 18}
    answers = [system(n) for system in (thorough, terse) for n in range(12)]
    given = [[merit(text), *[harsher({"answer": text})["fluency"]] * (visit_in(text) < 9)] for text in answers]
    means, fluency = list(map(fmean, given)), result.criteria[0]
    assert [each.value for each in fluency.scores.values()] == pytest.approx([fmean(means[:12]), fmean(means[12:])])
    assert all(1 <= each.low < each.value < each.high <= 5 for each in fluency.scores.values())
    (gap,) = fluency.differences
    assert (gap.first, gap.second, gap.n) == (THOROUGH, TERSE, 12)
    assert gap.difference.value == pytest.approx(fmean(means[12:]) - fmean(means[:12]))
    assert gap.difference.low <= gap.difference.value <= gap.difference.high < 0
    assert gap.p_value < 0.1
    table = [[each[rater] if rater < len(each) else float("nan") for each in given] for rater in (0, 1)]
    assert fluency.alpha.value == pytest.approx(krippendorff.alpha(table, level_of_measurement="ordinal"))
    assert fluency.rated_twice == 18
    by_patient = [(visit_in(text) // 2, ratings) for text, ratings in zip(answers, given, strict=True)]
    assert fluency.alpha.low == pytest.approx(ordinal_alpha(by_patient).low)
    rouge = [row["scores"]["rouge1"] for each in runs for row in exported(each)]
    agreement = next(each for each in fluency.metrics if each.metric == "rouge1")
    assert agreement.pearson.value == pytest.approx(stats.pearsonr(rouge, means).statistic)
    assert agreement.spearman.value == pytest.approx(stats.spearmanr(rouge, means).statistic)


def test_what_is_unrated_or_unsure_is_in_no_score(cli):
    review.draw(*two_runs(4), out="review")
    assert all(each.value is None for each in review.show("review").criteria[0].scores.values())
    assert "None is rated yet" in cli("review", "show", "review").output
    marks = {0: dict.fromkeys(SCALES, "unsure"), 1: dict.fromkeys(SCALES, 3), 2: {"fluency": 5}}
    rate("rater-1", lambda row: marks.get(visit_in(row["answer"]), {}) if "unwell" in row["answer"] else {})
    shown = cli("review", "show", "review", "--json")
    result = json.loads(shown.stdout)
    assert (shown.exit_code, result["rated"], result["complete"]) == (1, 2, False)
    assert [each["scores"][TERSE]["value"] for each in result["criteria"]] == [4, 3, 3, 3]
    assert result["criteria"][0]["scores"][THOROUGH]["value"] is None
    assert (result["criteria"][0]["differences"], result["criteria"][0]["alpha"]["value"]) == ([], None)
    assert "4 times" in result["notes"][-1]
    assert "INCOMPLETE" in cli("review", "show", "review").output


def test_an_answer_that_two_systems_gave_is_rated_once_and_counts_for_both():
    first, _ = two_runs(4)
    review.draw(first, run("echo-1", lambda n: thorough(n) + "\r\n" if n else "", "echo"), out="review")
    assert sorted(item.answers["answer"] for item in items())[0] == "(no answer was given)"
    rate("rater-1", lambda row: dict.fromkeys(SCALES, 1 if "no answer" in row["answer"] else 5))
    result = review.show("review")
    assert (result.items, [each.value for each in result.criteria[0].scores.values()]) == (5, [5, 4])


def test_a_choice_is_credited_to_the_system_and_not_to_the_side():
    runs = (*two_runs(8), run("mixed-1", lambda n: thorough(n) if n < 4 else f"Visit {n}.", "mixed"))
    review.draw(*runs, out="review", choice=True)
    for rater in ("rater-1", "rater-2"):
        rate(rater, by_length)
    result = review.show("review")
    (better,) = result.criteria
    assert (result.items, "4 pairs" in result.notes[0]) == (16, True)
    scores = {system: each.value for system, each in better.scores.items()}
    assert scores == pytest.approx({THOROUGH: 100 * 14 / 16, TERSE: 100 * 4 / 16, "mixed-1": 100 * 6 / 16})
    assert [each.difference.value for each in better.differences] == pytest.approx([-100, -50, 0])
    assert better.alpha.value == 1
    assert all(each.n == 20 and each.spearman.value > 0.7 for each in better.metrics)


def test_a_rater_who_always_takes_the_first_answer_favours_no_system():
    review.draw(*two_runs(10), out="review", choice=True)
    rate("rater-1", lambda _: {"better": "A"})
    assert [each.value for each in review.show("review").criteria[0].scores.values()] == [50, 50]


def test_ties_that_nobody_rates_do_not_dilute_an_unfinished_choice():
    first, _ = two_runs(8)
    review.draw(first, run("mixed-1", lambda n: thorough(n) if n < 4 else "Seen.", "mixed"), out="review", choice=True)
    assert review.show("review").criteria[0].scores[THOROUGH].value is None
    rate("rater-1", lambda row: by_length(row) if visit_in(row["case"]) == 5 else {})
    assert review.show("review").criteria[0].scores[THOROUGH].value == 75


def test_each_judge_is_held_against_the_raters_also_if_it_judged_after_the_draw():
    def judging(shift):
        def judge(messages):
            return json.dumps(
                dict.fromkeys(SCALES, min(5, merit(json.loads(messages[-1]["content"])["answer"]) + shift))
            )

        judge.__name__ = judge.__qualname__ = f"shift{shift}"
        return judge

    review.draw(*two_runs(6), out="review")
    rate("rater-1", by_merit)
    review.draw(*two_runs(6, judge=[judging(0), judging(1)]), out="review")
    judges = {each.metric: each for each in review.show("review").criteria[0].metrics if each.offset}
    exact, lenient = (f"function/shift{shift}" for shift in (0, 1))
    offsets = {name.removeprefix("judge_fluency by "): each.offset.value for name, each in judges.items()}
    assert offsets == pytest.approx({exact: 0, lenient: 8 / 12, f"{exact} + {lenient}": 4 / 12})
    assert judges[f"judge_fluency by {exact}"].pearson.value == 1


def test_the_code_check_is_the_exports_sample_and_is_scored_by_diagnosis():
    def coded(name, *diagnoses):
        reply = json.dumps({"diagnoses": diagnoses})
        return bedside.run("clinibench", lambda _: reply, data="hosp-10", model_name=name, progress=False).path

    coding.write_partition()
    runs = coded("coder-1", "HTN", "qqq zzz"), coded("coder-2", "HTN", "Pneumonia")
    review.draw(runs[0], out="one", sample=4, seed=3)
    bedside.export(runs[0], format="code-check", sample=4, seed=3, out="bare.csv")
    header, *rows = grid("bare.csv")
    save("bare.csv", [header, *([*row[:-3], "yes" if row[2] == "HTN" else "no", "no", ""] for row in rows)])
    assert review.read("one", "bare.csv", rater="rater-1") == 4
    assert review.show("one").criteria[0].scores["coder-1"].value == 25 * sum(row[2] == "HTN" for row in rows)
    with pytest.raises(BedsideError, match="--sample and --seed"):
        review.read(review.draw(runs[0], out="fewer", sample=2, seed=3), "bare.csv", rater="rater-1")

    def check(row):
        mapped = row["mapped_to"] != "(unmapped)"
        return {"mapping_is_right": mapped, "matches_a_gold_diagnosis": row["mapped_to"] in row["gold_titles"]}

    review.draw(*runs, out="review")
    rate("rater-1", check)
    result = review.show("review")
    mapping, matching = result.criteria
    assert (result.rubric, result.items) == ("code-check", 9)
    assert [each.value for each in mapping.scores.values()] == [50, 100]
    assert [each.value for each in matching.scores.values()] == pytest.approx([100 / 6, 200 / 6])
    assert (matching.metrics[0].metric, matching.metrics[0].pearson.value) == ("code_in_gold", 1)
    classifier = bedside.run("clinibench", "baseline/majority", data="hosp-10", progress=False)
    with pytest.raises(BedsideError, match="no diagnoses in words"):
        review.draw(runs[0], classifier, out="other")


def test_the_result_holds_no_case_and_the_export_every_rating_with_its_system(cli):
    review.draw(*two_runs(3), out="review")
    assert "no ratings yet" in cli("review", "export", "review", "--out", "all.csv").output
    rate("rater-1", lambda row: by_merit(row) | {"comment": "=too short" * ("unwell" in row["answer"])})
    shown = cli("review", "show", "review").output + cli("review", "show", "review", "--json").output
    assert THOROUGH in shown
    assert not any(text in shown for text in ("Visit", "v1", "too short"))
    for name in ("all.jsonl", "all.csv", "all.csv"):
        assert cli("review", "export", "review", "--out", name).exit_code == 0
        assert Path(name).stat().st_mode & 0o077 == 0
    rows = [json.loads(line) for line in Path("all.jsonl").read_text().splitlines()]
    assert {(row["system"], row["id"], row["fluency"]) for row in rows} == {
        (name, f"v{n}", merit(answer(n))) for name, answer in ((THOROUGH, thorough), (TERSE, terse)) for n in range(3)
    }
    assert Path("all.csv").read_text("utf-8-sig").count(",'=too short,") == 3
    for precious in ("rater-1.csv", "review/ratings.jsonl"):
        assert "is not an export" in cli("review", "export", "review", "--out", precious).output


def test_a_line_cut_short_by_a_crash_costs_no_other_rating_and_is_reported():
    review.draw(*two_runs(2), out="review")
    rate("rater-1", by_merit)
    log = Path("review/ratings.jsonl")
    log.write_bytes(log.read_bytes()[:-30])
    rate("rater-2", by_merit)
    result = review.show("review")
    assert result.raters == {"rater-1": 3, "rater-2": 4}
    assert "damaged in line 4" in result.notes[-1]
