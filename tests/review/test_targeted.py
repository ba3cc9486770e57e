"""Reviews of mistakes alone. The cases and replies are model-written, and the ratings model-labelled."""

import csv
import json
import shlex
import shutil
from pathlib import Path

import pytest

import bedside
from bedside import BedsideError, review
from tests.support.reviews import grid, items, rate, save, two_runs
from tests.viewer.client import Client

KINDS = "wrong,unreadable,undecided"
MISREAD = "Answer: urgent\nOops, routine."
# Each case's reference and reply.
TRIAGE = {
    "right": ("urgent", "urgent"),
    "mistaken": ("urgent", "routine"),
    "misread": ("routine", MISREAD),
    "unread": ("urgent", "Send them in tonight."),
    "evasive": ("routine", "I would rather not say."),
}
DIAGNOSES = {
    "right": ("Appendicitis", "Appendicitis"),
    "open-1": ("Vexmoor syndrome", "Quillfeather disease"),
    "open-2": ("Brindlewick fever", "Tarnhollow palsy"),
    "wrong": ("Appendicitis", "Pneumonia"),
}


def scored(cases, out, keys='answer = "label"\nlabels = ["urgent", "routine"]', **options):
    save("cases.csv", [("id", "text", "gold"), *((case, f"Case {case}.", gold) for case, (gold, _) in cases.items())])
    save("replies.csv", [("id", "output"), *((case, reply) for case, (_, reply) in cases.items())])
    Path("task.toml").write_text(
        f'data = "cases.csv"\nid = "id"\nprompt = "{{{{ text }}}}"\nreference = "gold"\n{keys}'
    )
    return bedside.score("task.toml", "replies.csv", out=f"runs/{out}", **options)


def accuracy(run):
    return bedside.show(run).results[0].metrics["accuracy"].value


def calls_right(*cases, question="same_answer", rater="rater-1"):
    """Has a rater call these cases' answers right, and all others wrong."""
    key = json.loads(Path("review/review.json").read_text())["key"]
    right = {source["item"] for source in key if source["case"] in cases}
    rate(rater, lambda row: {question: "yes" if row["item"] in right else "no"})


def sheet_rows(path):
    with Path(path).open(encoding="utf-8-sig", newline="") as file:
        return {row["id"]: row for row in csv.DictReader(file)}


@pytest.mark.parametrize(
    ("only", "answers"),
    [("wrong", {"routine", MISREAD}), (["unreadable"], {"Send them in tonight.", "I would rather not say."})],
)
def test_only_the_named_kinds_are_drawn(only, answers):
    review.draw(scored(TRIAGE, "a"), out="review", only=only)
    assert sorted(item.answers["answer"] for item in items()) == sorted(answers)


def test_the_commands_that_draw_prints_take_the_verdicts_into_each_run(cli):
    scored(TRIAGE, "a")
    scored(TRIAGE | {"misread": ("routine", "routine"), "right": ("urgent", "routine")}, "b c")
    told = cli("review", "runs/a", "runs/b c", "--out", "review", "--only", KINDS).stderr
    calls_right("misread", "unread")
    commands = [shlex.split(line)[1:] for line in told.partition("to correct the runs:\n")[2].splitlines()]
    assert [cli(*command).exit_code for command in commands] == [0] * 4
    assert (accuracy("runs/a"), accuracy("runs/b c")) == (60, 40)
    made = json.loads(cli("correct", "runs/a", "--json").stdout)["manual_corrections"]
    assert {(each["case"], each["now"], each["made"]["by"]) for each in made} == {
        ("misread", "routine", "rater-1"),
        ("unread", "urgent", "rater-1"),
    }
    with pytest.raises(BedsideError, match="Already scored as the raters say: 4 answers"):
        review.corrections("review", "runs/a", out="again.csv")


def test_undecided_diagnoses_are_settled_either_way_and_a_wrong_one_is_overruled():
    run = scored(DIAGNOSES, "a", 'answer = "diagnosis"')
    review.draw(run, out="review", only=KINDS)
    calls_right("open-1", "wrong", question="same_diagnosis")
    rows = sheet_rows(review.corrections("review", run, out="sheet.csv"))
    assert {case: (row["right"], row["answer"]) for case, row in rows.items()} == {
        "open-1": ("yes", ""),
        "open-2": ("no", ""),
        "wrong": ("yes", ""),
    }
    bedside.correct(run, "sheet.csv")
    assert accuracy(run) == 75
    with pytest.raises(BedsideError, match="is undecided, so there is nothing to rate"):
        review.draw(run, out="other", only="undecided")


def test_a_record_that_raters_call_right_has_its_wrong_fields_corrected():
    save("cases.csv", [("id", "size", "dx"), ("1", "12", "Vexmoor syndrome"), ("2", "7", "Vexmoor syndrome")])
    replies = [json.dumps({"size": size, "long_axis": 12, "dx": "Quillfeather disease"}) for size in (120, 7)]
    save("replies.csv", [("id", "output"), *zip("12", replies, strict=True)])
    Path("task.toml").write_text(
        'data = "cases.csv"\nid = "id"\nprompt = "Case {{ id }}. {{ fields }}"\nanswer = "record"\n'
        'fields.size = {answer = "number", reference = "size"}\nfields.dx = {answer = "diagnosis", reference = "dx"}'
    )
    run = bedside.score("task.toml", "replies.csv", out="runs/a")
    review.draw(run, out="review", only=KINDS)
    calls_right("1")
    corrected = bedside.correct(run, review.corrections("review", run, out="sheet.csv")).results[0].metrics
    assert [corrected[name].value for name in ("accuracy", "size_accuracy", "dx_accuracy")] == [50, 100, 50]
    assert sheet_rows("sheet.csv")["2"]["right"] == "no"


@pytest.mark.parametrize(
    ("keys", "cases"),
    [
        ('answer = "number"', {"plain": ("12", "About 12.4"), "misread": ("1200", "1,200 it is.\nAnswer: 5")}),
        (
            'answer = "label"\nlabels = ["urgent", "routine"]',
            {"plain": TRIAGE["mistaken"], "misread": TRIAGE["misread"]},
        ),
    ],
    ids=["number", "label"],
)
def test_a_yes_never_records_as_the_answer_what_a_readable_reply_does_not_name(keys, cases, caplog):
    run = scored(cases, "a", keys)
    review.draw(run, out="review", only="wrong")
    calls_right(*cases)
    rows = sheet_rows(review.corrections("review", run, out="sheet.csv"))
    assert (rows["plain"]["answer"], rows["plain"]["raters_say"]) == ("", "rater-1: yes")
    assert "does not say what to correct: 1 answer" in caplog.text
    assert accuracy(bedside.correct(run, "sheet.csv")) == 50


def test_a_verdict_on_a_judged_text_overrules_the_judge_and_leaves_the_text():
    def judge(_):
        return '{"same_answer": "no"}'

    run = scored(TRIAGE, "a", 'answer = "text"', judge=judge, rubric="answer")
    review.draw(run, out="review", only="wrong")
    calls_right("unread")
    before = run.results[0].metrics
    after = bedside.correct(run, review.corrections("review", run, out="sheet.csv")).results[0].metrics
    assert (after["judge_same_answer"].value, after["rouge1"].value) == (20, before["rouge1"].value)


def test_a_dispute_is_left_to_the_lead_and_unsure_is_no_vote():
    run = scored(TRIAGE, "a")
    review.draw(run, out="review", only=KINDS)
    calls_right("misread", "unread")
    calls_right("unread", rater="rater-2")
    rate("rater-3", lambda row: {"same_answer": "?", "comment": "=Check the label" * (row["answer"] == "routine")})
    rows = sheet_rows(review.corrections("review", run, out="sheet.csv"))
    assert {case: row["answer"] for case, row in rows.items()} == {"misread": "", "unread": "urgent", "mistaken": ""}
    assert rows["misread"]["raters_say"] == "rater-1: yes; rater-2: no; rater-3: unsure"
    assert "rater-3: =Check the label" in rows["mistaken"]["why"]
    counts = {each.drawn_as: (each.right, each.wrong, each.disputed) for each in review.feedback("review").verdicts}
    assert counts == {"wrong": (0, 1, 1), "unreadable": (1, 1, 0)}
    bedside.correct(run, "sheet.csv")
    assert accuracy(run) == 40
    with pytest.raises(BedsideError, match="may hold your own corrections"):
        review.corrections("review", run, out="sheet.csv")


def test_a_verdict_goes_to_no_other_reply_and_no_other_reference():
    run, other = scored(TRIAGE, "a"), scored(TRIAGE | {"unread": ("urgent", "It can wait.")}, "b")
    review.draw(run, out="review", only="unreadable")
    calls_right("unread", "evasive")
    with pytest.raises(BedsideError, match=r"has no answer of .*runs/b"):
        review.corrections("review", other, out="sheet.csv")
    with pytest.raises(BedsideError, match="not this run's reply"):
        bedside.correct(other, review.corrections("review", run, out="sheet.csv"))
    moved = shutil.move("runs/a", "moved")
    bedside.correct(moved, save("labels.csv", [("id", "reference"), ("unread", "routine")]))
    assert list(sheet_rows(review.corrections("review", moved, out="later.csv"))) == ["evasive"]


def test_the_ratings_are_in_no_estimate(cli):
    cases = {f"c{n}": ("urgent", "routine" if n % 2 else "urgent") for n in range(60)}
    run = scored(cases, "a")
    review.draw(run, out="review", only="wrong")
    calls_right("c1")
    result = review.show("review")
    assert (result.only, result.complete, result.criteria, review.feedback("review").means) == (["wrong"], True, [], [])
    # An earlier Bedside refuses this format, and still opens a random review.
    review.draw(run, out="random")
    assert [json.loads(Path(each, "review.json").read_text())["format"] for each in ("review", "random")] == [2, 1]
    with bedside.serve("review") as viewer:
        page = Client(viewer.url).page("review", name="review").text
    for shown in (page, cli("review", "show", "review").output):
        assert ("give no score" in shown, "bedside review corrections" in shown, "%" in shown) == (True, True, False)
    header = grid(review.export("review", out="ratings.csv"))[0]
    assert ("drawn_as" in header, [name for name in header if "." in name]) == (True, [])
    with pytest.raises(BedsideError, match="no estimate of the whole"):
        bedside.report("review", out="report")
    with pytest.raises(BedsideError, match="holds another review"):
        review.draw(run, out="review", sample=60)
    Path("review/review.json").unlink()
    with pytest.raises(BedsideError, match="holds another review"):
        review.draw(run, out="review", sample=60)


@pytest.mark.slow
def test_a_report_on_a_folder_leaves_a_targeted_review_out(caplog):
    review.draw(
        scored(TRIAGE, "a", 'access = "open"\nanswer = "label"\nlabels = ["urgent", "routine"]'),
        out="review",
        only="wrong",
    )
    calls_right("misread")
    assert "1 rater rated" not in bedside.report("runs", "review", out="report").read_text()
    assert "The report leaves it out" in caplog.text


def test_the_sample_can_be_raised_after_its_first_corrections():
    run = scored({f"c{n}": ("urgent", "routine") for n in range(6)}, "a")
    review.draw(run, out="review", only="wrong", sample=2)
    assert "--sample 6 takes them all" in review.show("review").notes[1]
    rate("rater-1", lambda _: {"same_answer": "yes"})
    bedside.correct(run, review.corrections("review", run, out="sheet.csv"))
    result = review.show(review.draw(run, out="review", only="wrong", sample=5))
    assert (result.items, result.rated) == (5, 2)


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"only": "right"}, "should be 'wrong', 'unreadable' or 'undecided'"),
        ({"only": "wrong", "rubric": "clinical"}, "Give --rubric answer"),
        ({"only": "wrong", "choice": True}, "Leave out --choice"),
        ({"only": "wrong", "reference": False}, "--no-reference"),
    ],
)
def test_what_cannot_give_corrections_is_refused_before_anyone_rates(options, words):
    with pytest.raises(BedsideError, match=words):
        review.draw(scored(TRIAGE, "a"), out="review", **options)
    assert not Path("review").exists()


def test_free_text_has_no_wrong_answers_and_a_random_review_no_corrections():
    runs = two_runs(2)
    with pytest.raises(BedsideError, match="as right or wrong"):
        review.draw(*runs, out="review", only="wrong")
    with pytest.raises(BedsideError, match="is of a random sample"):
        review.corrections(review.draw(*runs, out="review"), runs[0], out="sheet.csv")


def test_real_diagnoses_that_the_rule_left_open_are_settled_by_the_authors_labels(open_data):
    folder = open_data.parent / "replies/dx-dermatology"
    if not folder.is_dir():
        pytest.skip("needs the stored replies of capable models")
    labels = [json.loads(line) for line in (folder / "expected.jsonl").read_bytes().splitlines()]
    run = bedside.score("agentclinic", folder / "predictions.jsonl", data=folder / "cases.jsonl", out="runs/a")
    review.draw(run, out="review", only="undecided", sample=1000)
    calls_right(*(each["id"] for each in labels if each["same_as_gold"]), question="same_diagnosis")
    (count,) = review.feedback("review").verdicts
    before, after = run.results[0], bedside.correct(run, review.corrections("review", run, out="a.xlsx")).results[0]
    gain = after.metrics["diagnosis"].value - before.metrics["diagnosis"].value
    assert count.right > 0 < count.wrong
    assert gain == pytest.approx(100 * count.right / len(labels))
    assert "cannot change" in review.show(review.draw(run, out="other", only="wrong")).notes[-1]


def test_an_unreadable_calculation_that_raters_call_right_gets_the_references_value(open_data):
    data = open_data / "medcalc-verified"
    run = bedside.run("medcalc", lambda _: "See above.", data=data, sample=12, out="runs/a", progress=False)
    review.draw(run, out="review", only="unreadable")
    rate("rater-1", lambda _: {"same_answer": "yes"})
    bedside.correct(run, review.corrections("review", run, out="sheet.csv"))
    assert accuracy(run) == 100
