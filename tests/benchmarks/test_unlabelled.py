"""Rows that are not labelled yet, and tasks that have no reference at all."""

import json
from pathlib import Path

import pytest

import bedside
from bedside import BedsideError

KINDS = {
    "label": ('labels = ["yes", "no"]', "yes", "yes"),
    "labels": ('labels = ["fever", "rash"]\nblank = "unlabelled"', "fever", ["fever"]),
    "codes": ('blank = "unlabelled"', "I10", ["I10"]),
    "entities": ('blank = "unlabelled"', "gout", ["gout"]),
    "number": ("", "3", 3),
    "date": ("", "2024-03-28", "2024-03-28"),
    "text": ("", "rest", "rest"),
    "choice": ('options = ["a", "b"]', "B", "B"),
}


def task_with(answer, keys, references, reference='reference = "gold"'):
    rows = [{"note": f"note {number}", "a": "Gout", "b": "Flu", "gold": gold} for number, gold in enumerate(references)]
    Path("cases.jsonl").write_text("\n".join(map(json.dumps, rows)))
    prompt = "{{ note }} {{ a }} {{ b }}"
    Path("task.toml").write_text(f'data = "cases.jsonl"\nprompt = "{prompt}"\n{reference}\nanswer = "{answer}"\n{keys}')
    return "task.toml"


@pytest.mark.parametrize("answer", KINDS)
def test_a_blank_reference_is_run_and_read_but_not_scored(answer, exported):
    keys, gold, read = KINDS[answer]
    task = task_with(answer, keys, [gold, "", None, " \u200b", gold])
    (check,) = bedside.data.check(task)
    assert (check.cases, check.unlabelled, check.blank_unlabelled, check.blank_none) == (5, 3, {"gold": 3}, {})
    run = bedside.run(task, lambda _: gold)
    (result,) = run.results
    assert (result.n, result.complete, result.metrics[result.primary].value) == (2, True, 100)
    assert "Not scored for lack of a reference: 3 cases." in result.notes
    assert [(row["answer"], bool(row["scores"])) for row in exported(run)][:2] == [(read, True), (read, False)]
    assert bedside.run(task, "baseline/majority").results[0].metrics[result.primary].value == 100


@pytest.mark.parametrize("answer", KINDS)
def test_a_sheet_with_no_label_yet_has_no_score(answer, cli):
    keys, gold, _ = KINDS[answer]
    task = task_with(answer, keys, ["", ""])
    run = bedside.run(task, lambda _: gold)
    assert (run.complete, {score.value for score in run.results[0].metrics.values()}) == (True, {None})
    assert "Scored 0 of" in cli("show", run.path).output
    with pytest.raises(BedsideError, match="no commonest answer"):
        bedside.run(task, "baseline/majority")


@pytest.mark.parametrize(("key", "scored", "is_remarked"), [("", 3, True), ('blank = "none"', 3, False)])
def test_a_blank_list_is_an_empty_one_unless_the_task_says_otherwise(cli, key, scored, is_remarked):
    task = task_with("entities", key, ["gout", "", "none"])
    (result,) = bedside.run(task, lambda _: "None").results
    assert (result.n, result.metrics["accuracy"].value) == (scored, pytest.approx(200 / 3))
    assert any('blank = "unlabelled"' in note for note in result.notes) == is_remarked
    assert 'Blank cells where "none" is the right answer: gold 1.' in cli("data", "check", task).output


def test_none_is_still_an_answer_where_a_blank_is_unlabelled():
    (result,) = bedside.run(
        task_with("codes", 'blank = "unlabelled"', ["I10", "", "none", []]), lambda _: "None"
    ).results
    assert (result.n, result.metrics["accuracy"].value) == (3, pytest.approx(200 / 3))


def test_an_unlabelled_row_is_no_example():
    Path("train.csv").write_text("note,a,b,gold\nshort,x,y,\nsome other words,x,y,no\n")
    task = task_with("label", 'labels = ["yes", "no"]\nexamples = "train.csv"', ["yes"])
    messages = bedside.data.check(task, mode="few-shot")[0].messages
    assert [message["content"] for message in messages[:-1]] == ["some other words x y", "no"]


@pytest.mark.parametrize("answer", KINDS)
def test_a_task_without_a_reference_gives_its_answers(answer, exported):
    keys, reply, read = KINDS[answer]
    run = bedside.run(
        task_with(answer, keys, ["", ""], ""), lambda said: reply if "note 0" in said[0]["content"] else ""
    )
    (result,) = run.results
    assert ({name: score.value for name, score in result.metrics.items()}, result.better) == ({"readable": 50}, None)
    assert [(row["answer"], row["reference"]) for row in exported(run)] == [(read, None), (None, None)]


def test_without_a_reference_a_judge_needs_a_rubric_that_asks_for_none():
    task, shown = task_with("text", "", ["", ""], ""), []

    def judge(messages):
        shown.append(json.loads(messages[-1]["content"]))
        return '{"reason": "Plain.", "plain": "yes"}'

    with pytest.raises(BedsideError, match='The rubric "clinical" compares each answer with its reference'):
        bedside.run(task, lambda _: "Rest.", judge=judge)
    Path("plain.toml").write_text('instructions = "Rate `answer`."\ncriteria.plain.question = "Is it plain?"')
    (result,) = bedside.run(task, lambda _: "Rest.", judge=judge, rubric="plain.toml").results
    assert (result.metrics["judge_plain"].value, [each["answer"] for each in shown]) == (100, ["Rest.", "Rest."])


def test_without_a_reference_a_reader_still_reads(exported):
    task = task_with("label", 'labels = ["yes", "no"]', [""], "")
    reading = '{"quote": "Quite so", "writer": "answers", "answer": "yes"}'
    run = bedside.run(task, lambda _: "Quite so, I reckon.", reader=lambda _: reading)
    assert (run.results[0].read_by_reader, exported(run)[0]["answer"]) == (1, "yes")
