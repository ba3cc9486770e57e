"""A person's corrections, and edited data, in the open sets and the benchmarks."""

import csv
import json
from itertools import cycle
from pathlib import Path

import pytest

import bedside
from bedside import BedsideError
from tests.benchmarks.test_exam_sets import figures, medcalc_file, predictions
from tests.runner.test_manual_corrections import undecided
from tests.support.bridge import marked, row
from tests.support.coding import write_partition
from tests.support.scripted import chat
from tests.support.tasks import everything_in


def correct(run, *rows):
    with Path("fixes.csv").open("w", newline="") as file:
        csv.writer(file).writerows(rows)
    return bedside.correct(run, "fixes.csv")


def comes_back_unchanged(run):
    before = everything_in(run.path)
    bedside.correct(run, bedside.export(run, out="rows.csv"))
    return everything_in(run.path) == before


def test_a_calculation_is_corrected_by_the_rule_of_its_calculator(exported):
    data = medcalc_file((2, 10, 9.5, 10.5), (4, 3, 3, 3), (13, "01/02/2020", "", ""), (69, "(3 weeks, 1 days)", "", ""))
    run = bedside.score("medcalc", predictions(enumerate(["20.9", "4", "02/03/2021", "About a month"], 1)), data=data)
    assert (figures(run, "accuracy"), comes_back_unchanged(run)) == ([0], True)
    fixes = [[1, "20", ""], [2, "4", ""], [3, "2021-02-03", ""], [4, "", "3 weeks, 1 day"]]
    assert figures(correct(run, ["id", "reference", "answer"], *fixes), "accuracy") == [100]
    assert exported(run)[0]["reference"] == {"answer": 20, "lowest": 19, "highest": 21}
    with pytest.raises(BedsideError, match="not between `lowest` and `highest`"):
        correct(run, ["id", "reference"], [1, '{"answer": 30, "lowest": 19, "highest": 21}'])


def test_an_error_in_a_note_is_added_and_taken_away():
    columns = ["Text ID", "Sentences", "Error Type", "Error Flag", "Error Sentence ID", "Corrected Sentence"]
    with Path("notes.csv").open("w", newline="") as file:
        notes = [["a", "0 Give sugar.", "", 0, -1, ""], ["b", "0 Rest.", "plan", 1, 0, "Walk."]]
        csv.writer(file).writerows([columns, *notes])
    replies = [("a", "Error: yes\nSentence: 0\nCorrection: Give insulin."), ("b", "Error: no")]
    run = bedside.score("medec", predictions(replies), data="notes.csv")
    assert (figures(run, "flag_accuracy"), comes_back_unchanged(run)) == ([0], True)
    corrected = correct(run, ["id", "reference"], ["a", "0 Give insulin."], ["b", "no"])
    assert figures(corrected, "flag_accuracy", "sentence_accuracy", "correction_rouge1") == [100, 100, 100]
    with pytest.raises(BedsideError, match="needs its"):
        correct(run, ["id", "reference"], ["b", "Error: yes"])


def write_bridge(golds):
    said = cycle(("neutral", "entailment", "neutral"))
    pairs = enumerate(zip(golds, said, strict=False))
    rows = [row(at, f"relation: {gold}", input=f"Pair {at} [[relation: {answer}]]") for at, (gold, answer) in pairs]
    Path("data").mkdir(exist_ok=True)
    Path("data/MedNLI.SFT.json").write_text(json.dumps(rows))
    Path("data/icliniq-10k.SFT.json").write_text(json.dumps([row(0, "doctor: Rest.", input="Cold. [[doctor: Rest.]]")]))


def test_bridges_labels_are_corrected_under_the_corrected_rules_and_never_in_a_submission():
    write_bridge(("neutral", "neutral", "contradiction"))
    run = bedside.run("bridge", marked, data="data", out="run")
    assert comes_back_unchanged(run)
    with pytest.raises(BedsideError, match="say which in a column `task`"):
        correct(run, ["id", "reference"], [0, "entailment"])
    with pytest.raises(BedsideError, match="labels of this task are"):
        correct(run, ["id", "reference"], [1, "unrelated"])
    with pytest.raises(BedsideError, match="is not scored on one reference"):
        correct(run, ["task", "id", "reference"], ["icliniq-10k", 0, "doctor: Sleep."])
    correct(run, ["task", "id", "reference", "answer"], ["MedNLI", 1, "Entailment", ""], ["", 2, "", "contradiction"])
    scores = [figures(bedside.show(run, task="MedNLI", rules=rules), "accuracy") for rules in ("corrected", "paper")]
    assert (scores, figures(bedside.show(run, task="MedNLI"), "f1_macro")) == ([[100], [33.33]], [100])
    submitted = next(bedside.export(run, format="bridge", out="result").rglob("MedNLI*.json"))
    assert json.loads(submitted.read_text())[1]["output"] == "relation: neutral"


def test_bridges_page_of_the_board_says_what_was_corrected():
    write_bridge(["neutral"] * 12)
    run = correct(bedside.run("bridge", marked, data="data"), ["id", "reference"], [1, "entailment"])
    assert "(a few references corrected)" in everything_in(bedside.board(run, out="site").parent)


def test_one_edited_task_of_bridge_costs_no_call(serve):
    server = serve(lambda seen: chat(marked(seen.body["messages"])))
    write_bridge(("neutral", "neutral", "contradiction"))
    first = bedside.run("bridge", "openai/m", data="data", base_url=server.url)
    write_bridge(("neutral", "entailment", "neutral"))
    second = bedside.run("bridge", "openai/m", data="data", base_url=server.url)
    assert (second.path, sum("completions" in seen.path for seen in server.seen)) == (first.path, 4)
    assert figures(bedside.show(second, task="MedNLI"), "accuracy") == [100]


def test_clinibenchs_codes_are_corrected_within_its_label_space(exported):
    reply = json.dumps({"diagnoses": ["Pneumonia"]})
    run = bedside.run("clinibench", lambda _: reply, data=write_partition())
    assert comes_back_unchanged(run)
    fixes = [["a", "J18.1", ""], ["b", "", "I50.9; I48"], ["c", "J189", ""]]
    assert figures(correct(run, ["id", "reference", "answer"], *fixes), "micro_f1", "md_top1_acc") == [100, 100]
    assert [each["answer"] for each in exported(run)] == [["J18"], ["I50", "I48"], ["J18"]]
    with pytest.raises(BedsideError, match="B20 is not among the codes"):
        correct(run, ["id", "reference"], ["a", "B20"])


def test_a_work_up_has_no_reference_that_a_cell_could_hold(exported):
    run = bedside.run("demo/work-up", "baseline/majority")
    assert comes_back_unchanged(run)
    with pytest.raises(BedsideError, match="edit the data and repeat the run's command"):
        correct(run, ["id", "reference"], [exported(run)[0]["id"], "appendicitis"])


def test_a_verdict_settles_a_work_ups_undecided_diagnosis(exported):
    run = bedside.run("demo/work-up", lambda _: "Final Diagnosis: Qwerty fever\nTreatment: Rest", limit=2)
    first, second = (each["id"] for each in exported(run))
    assert undecided(run) == 2
    assert undecided(correct(run, ["id", "right"], [first, "yes"], [second, "no"])) == 0
    assert [each["scores"]["gracious_diagnosis"] for each in exported(run)] == [1, 0]
