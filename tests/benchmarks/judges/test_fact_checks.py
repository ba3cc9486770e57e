"""K-QA and PriMock57, as tasks and as checks of a judge."""

import csv
import json
from pathlib import Path

import openpyxl
import pytest

import bedside
from bedside import BedsideError
from bedside.benchmarks.judges.agreement import Agreement, fleiss_kappa
from bedside.benchmarks.open_sets.primock_files import CHECKLISTS, Consultation, consultations
from tests.support.fact_judge import FactJudge

TURNS = {
    "doctor": [(0, ""), (1.5, "Any <UNSURE>fever</UNSURE>? <UNIN/>"), (10, 'Take ""plain"" paracetamol.')],
    "patient": [(2, "No fever,\r\nbut my left knee is swollen."), (9, "<INAUDIBLE_SPEECH/>")],
}
SHEET = [
    ["CHECKLIST", "Critical", None, "Note 1", " Correct / Incorrect", None, "Note 2", " Correct / Incorrect"],
    ["HPC", None, None, "No fever,", "c", None, "Not marked."],
    ["Knee swollen", "c", None, "↳ right knee swollen.", "i"],
    ["*left", " c", None, "Paracetamol.", "c"],
    ["**since Monday", "nc"],
    ["*red", "nc"],
    ["FH"],
    ["Gout", "nc"],
]


def values(run, *names):
    return [round(run.results[0].metrics[name].value, 2) for name in names]


@pytest.fixture
def primock():
    """One model-written consultation in the layout of PriMock57."""
    folder = Path("primock57")
    for part in ("notes", "transcripts", CHECKLISTS):
        (folder / part).mkdir(parents=True)
    for speaker, turns in TURNS.items():
        intervals = [f'xmin = {start} \r\nxmax = {start + 1} \r\ntext = "{text}" \r\n' for start, text in turns]
        grid = f"xmin = 0 \r\nxmax = 11 \r\nintervals: size = {len(turns)} \r\n{''.join(intervals)}"
        (folder / f"transcripts/day1_consultation02_{speaker}.TextGrid").write_bytes(grid.encode())
    (folder / "notes/day1_consultation02.json").write_text('{"note": "Left knee swollen."}')
    book = openpyxl.Workbook()
    for row in SHEET:
        book.active.append(row)
    book.save(folder / CHECKLISTS / "Day 1 Consultation 2 - Checklist.xlsx")
    return Consultation(folder, "day1_consultation02")


def test_a_consultation_is_read_from_its_files(primock):
    assert primock.transcript().splitlines() == [
        "Doctor: Any fever?",
        "Patient: No fever, but my left knee is swollen.",
        'Doctor: Take "plain" paracetamol.',
    ]
    assert primock.checklist() == [
        ("Knee swollen", True),
        ("Knee swollen: left", True),
        ("Knee swollen: left: since Monday", False),
        ("Knee swollen: red", False),
        ("Family history: Gout", False),
    ]
    assert primock.marked_notes() == {
        1: [("No fever,", "", True), ("right knee swollen.", "No fever,", False), ("Paracetamol.", "", True)]
    }


def test_a_transcript_that_is_cut_short_is_refused(primock):
    path = primock.transcript_files["Doctor"]
    path.write_bytes(path.read_bytes()[:-20])
    with pytest.raises(BedsideError, match="TextGrid is cut short"):
        bedside.data.check("primock57", data=".")


def test_primock57_is_judged_on_its_checklist_and_other_data_is_restricted(primock):
    judge = FactJudge()
    run = bedside.run("primock57", lambda _: "Left knee swollen. Gout.", data=".", judge=judge)
    assert run.results[0].primary == "fact_recall"
    assert values(run, "critical_recall", "fact_precision") == [100, 50]
    assert judge.count("facts") == 0
    assert bedside.data.check("primock57", data=".")[0].access == "restricted"


def test_a_judge_of_statements_needs_true_quotations(primock):
    def judge(messages):
        quotes = {"1": "No fever", "2": "my left knee", "3": "I advise paracetamol"}
        verdicts = {"1": "supported", "2": "contradicted", "3": "supported"}
        return json.dumps({number: {"quote": quotes[number], "verdict": verdicts[number]} for number in quotes})

    run = bedside.run("judges/statements", judge, data=".")
    assert values(run, "accuracy", "sensitivity", "specificity") == [66.67, 50, 100]


def test_k_qa_has_its_own_metrics():
    rows = [
        {"Must_have": ["Rest helps", "Keep the left knee raised", " "], "Nice_to_have": ["Bend the left knee"]},
        {"Must_have": ["Rest helps"], "Nice_to_have": ["Cold helps"]},
        {"Must_have": ["Rest helps"], "Nice_to_have": []},
    ]
    lines = [
        json.dumps({"Question": f"Question {n}?", "Free_form_answer": "Rest.", **row}) for n, row in enumerate(rows)
    ]
    Path("questions_w_answers.jsonl").write_text("\n".join(lines))
    Path("answers.csv").write_text("id,output\n1,Rest helps. Bend and keep the right knee raised.\n2,Rest helps.\n3,")
    judge = FactJudge()
    run = bedside.score("k-qa", predictions="answers.csv", data=".", judge=judge)
    assert run.results[0].primary == "comprehensiveness"
    assert values(run, "comprehensiveness", "hallucination") == [50, 66.67]
    assert [kind for kind, _ in judge.calls] == ["coverage"] * 2


def test_a_missing_verdict_counts_against_the_judge():
    scorer = Agreement(positive="yes")
    assert scorer.score([None, "no"], [["yes"], ["no"]]).tally == {
        "verdicts_missing": 1,
        "pairs": 2,
        "agreed": 1,
        "majorities": 2,
        "with_majority": 1,
        "missed:yes": 1,
        "hits:no": 1,
    }


def test_fleiss_kappa():
    # Two thirds of the pairs agree, and half would by chance.
    assert fleiss_kappa([["a", "a"], ["b", "b"], ["a", "b"]]) == pytest.approx(1 / 3)
    assert fleiss_kappa([["a", "a"]]) is None


def test_the_physicians_of_k_qa_agree_as_published(open_data):
    with (open_data / "k-qa/dataset/NLI_medical_annotator.csv").open(encoding="utf-8", newline="") as file:
        labels = {(row["answer"].strip(), row["claim"].strip()): row["majority_label"] for row in csv.DictReader(file)}

    def majority(messages):
        answer, items = json.loads(messages[1]["content"])["answer"], json.loads(messages[-1]["content"])
        return json.dumps({number: labels[answer, claim] for number, claim in items.items()})

    run = bedside.run("judges/entailment", majority, data=open_data)
    physicians = values(run, *(f"clinician_{number}_balanced_f1" for number in (1, 2, 3)))
    assert physicians == pytest.approx([85.3, 84.8, 87.1], abs=0.05)
    assert values(run, "accuracy", "verdicts_missing") == [100, 0]
    assert "Fleiss' kappa is 0.719" in " ".join(run.results[0].notes)


def test_the_published_sets_are_read_whole(open_data):
    all_of_them = consultations(open_data / "primock57")
    facts = [fact.critical for each in all_of_them for fact in each.checklist()]
    marks = [one.correct for each in all_of_them for note in each.marked_notes().values() for one in note]
    assert (facts.count(True), facts.count(False), marks.count(True), marks.count(False)) == (762, 325, 350, 88)
    checks = [bedside.data.check(task, data=open_data)[0] for task in ("primock57", "k-qa")]
    assert [(check.cases, check.access) for check in checks] == [(57, "open"), (201, "open")]


@pytest.mark.parametrize("task", ["aci-bench", "mts-dialog/summary"])
def test_facts_lead_the_result_of_a_judged_note(open_data, task):
    (result,) = bedside.run(task, lambda _: "No fever.", data=open_data, limit=1, judge=FactJudge()).results
    assert result.primary == "fact_recall"
    assert {"rouge1", "judge_fluency"} <= result.metrics.keys()


def test_the_physicians_labels_give_k_qas_comprehensiveness(open_data):
    with (open_data / "k-qa/dataset/NLI_medical_annotator.csv").open(encoding="utf-8", newline="") as file:
        rows = list(csv.DictReader(file))
    labels, cases = {}, {}
    for row in rows:
        labels[row["answer"].strip(), " ".join(row["claim"].split())] = row["majority_label"]
        blank = {"Question": row["Question"], "Free_form_answer": row["answer"], "Must_have": [], "Nice_to_have": []}
        cases.setdefault(row["Question"], blank)[row["category_x"]].append(row["claim"])
    Path("labelled.jsonl").write_text("\n".join(map(json.dumps, cases.values())))

    def majority(messages):
        answer, items = json.loads(messages[1]["content"])["answer"], json.loads(messages[-1]["content"])
        return json.dumps({number: labels[answer.strip(), claim] for number, claim in items.items()})

    answers = {question.strip(): case["Free_form_answer"] for question, case in cases.items()}
    run = bedside.run("k-qa", lambda messages: answers[messages[-1]["content"]], data="labelled.jsonl", judge=majority)
    assert values(run, "comprehensiveness", "hallucination") == [51.47, 24]
