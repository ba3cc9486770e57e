"""judges/diagnosis. The small file's cases are model-written, and its counts model-labelled."""

import csv
import json
from collections import Counter
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import bedside
from bedside import BedsideError
from bedside.benchmarks.judges.counts import CountAgreement

TASK = "judges/diagnosis"
# The five diagnoses, the reference and the count.
CASES = [
    (["shingles"] * 3 + ["zoster"] * 2, "Herpes zoster", "5"),
    (["eczema"] * 4 + ["none"], "Scabies", "0"),
    (["wart", "wart", "corn", "corn", "corn"], "Verruca vulgaris", "2"),
    (["acne"] * 5, "Rosacea", ""),
]
# How many of CRAFT-MD's cases have each count by its dermatologist (rows) and by its GPT-4 grader (columns).
PUBLISHED_COUNTS = [
    [72, 3, 0, 2, 3, 6],
    [0, 11, 0, 0, 0, 1],
    [1, 1, 11, 1, 0, 0],
    [0, 0, 1, 7, 2, 2],
    [1, 0, 0, 1, 8, 2],
    [1, 2, 3, 0, 8, 160],
]


def write_file(cases=CASES):
    names = ["", *(f"trial_{number}" for number in range(5)), "correct_ans", "dermatologist_accuracy"]
    columns = [names, *([f"case_{number}", *five, *rest] for number, (five, *rest) in enumerate(cases))]
    with Path("validation_graderai.csv").open("w", newline="") as file:
        csv.writer(file).writerows([["Question: how many?"], [""], *zip(*columns, strict=True)])
    return "validation_graderai.csv"


def judge_of(sent):
    def judge(messages):
        sent.append(messages)
        answer = json.loads(messages[-1]["content"])["answer"]
        return "Hard to say" if answer == "none" else json.dumps({"same_diagnosis": answer in ("shingles", "wart")})

    return judge


def values(run):
    return {name: each.value for name, each in run.results[0].metrics.items()}


def test_verdicts_are_held_against_the_counts_and_a_repeated_diagnosis_is_paid_for_once():
    sent = []
    run = bedside.run(TASK, judge_of(sent), data=write_file(), progress=False)
    assert len(sent) == 6
    assert values(run) == pytest.approx(
        {
            "balanced_f1": 100 * (6 / 8 + 8 / 11) / 2,
            "count_agreement": 100 * (1 - 3 / 15),
            "accuracy": 70,
            "sensitivity": 60,
            "specificity": 80,
            "verdicts_missing": 1,
        }
    )
    assert any("more specific" in note for note in run.results[0].notes)
    bedside.export(run.path, out="out.jsonl")
    with pytest.raises(BedsideError, match="each_trial=false"):
        bedside.score(TASK, predictions="out.jsonl", data=write_file())
    again = bedside.score(TASK, predictions="out.jsonl", data=write_file(), each_trial=False)
    assert values(again) == values(run)


def test_the_prompt_is_that_of_real_judging():
    checked, real = [], []
    bedside.run(TASK, judge_of(checked), data=write_file(), limit=1, progress=False)
    Path("dx.csv").write_text("id,note,dx\n1,A band of blisters.,Herpes zoster\n")
    Path("dx.toml").write_text('data = "dx.csv"\nid = "id"\nprompt = "{{ note }}"\nreference = "dx"\nanswer = "text"\n')
    bedside.run("dx.toml", lambda _: "shingles", judge=judge_of(real), rubric="diagnosis", progress=False)
    assert real == checked[:1]


@pytest.mark.parametrize("case", [(["a"] * 5, "b", "6"), (["a"] * 5, "", "1"), (["a", "", "a", "a", "a"], "b", "1")])
def test_a_damaged_case_is_named_by_its_column(case):
    with pytest.raises(BedsideError, match=r"validation_graderai\.csv, column 3: a case needs"):
        bedside.run(TASK, judge_of([]), data=write_file([CASES[0], case]), progress=False)


@settings(max_examples=60, derandomize=True, deadline=None)
@given(st.lists(st.sampled_from(["yes", "no", None]), min_size=5, max_size=5), st.integers(0, 5), st.booleans())
def test_a_judge_gains_nothing_by_giving_no_verdict(verdicts, right, says_yes):
    def agreed(given):
        return CountAgreement(positive="yes").score(given, right).tally["within_count"]

    assert 0 <= agreed(verdicts) <= agreed([each or ("yes" if says_yes else "no") for each in verdicts]) <= 5


def test_craft_mds_grader_gets_its_published_agreement(open_data):
    """Its verdicts are the published ones for the cases at hand, and for the others follow from the table."""
    folder = open_data / "craft-md/results"
    with (folder / "expert_annotations/validation_graderai.csv").open(encoding="utf-8-sig", newline="") as file:
        rows = list(csv.reader(file))
    counts = {case: int(count) for case, count in zip(rows[2][1:], rows[9][1:], strict=True) if count}
    left = [Counter(dict(enumerate(row))) for row in PUBLISHED_COUNTS]
    verdicts = {}
    for path in folder.glob("gpt4_1106/*.json"):
        if (case := path.stem) in counts:
            trials = json.loads(path.read_bytes())
            verdicts[case] = [int(trials[f"trial_{number}"]["evaluation_vignette_frq"]) for number in range(5)]
            left[counts[case]][sum(verdicts[case])] -= 1
    unplaced = [row.elements() for row in left]
    for case in sorted(counts.keys() - verdicts):
        right = next(unplaced[counts[case]])
        verdicts[case] = [1] * right + [0] * (5 - right)
    lines = ({"id": case, "outputs": ["yes" if each else "no" for each in five]} for case, five in verdicts.items())
    Path("grader.jsonl").write_text("\n".join(map(json.dumps, lines)))
    run = bedside.score(TASK, predictions="grader.jsonl", data=open_data)
    assert (run.results[0].n, round(values(run)["count_agreement"], 2)) == (310, 93.35)
