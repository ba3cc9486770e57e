"""`answer = "diagnosis"`: reading a reply, and the task file. The replies are model-written."""

import json
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

import bedside
from bedside.scoring.answers import answer_kind
from bedside.scoring.answers.kind import AnswerSpec
from bedside.scoring.text.reading import Unreadable
from tests.support.coding import values
from tests.support.speed import examples

KIND = answer_kind(AnswerSpec(answer="diagnosis"))
THREE = ["Gout", "Cellulitis", "Septic arthritis"]


@pytest.mark.parametrize(
    "reply",
    [
        "**Gout**.",
        "Answer: Gout",
        "Thank you. Based on all this, DIAGNOSIS READY: Gout. We will start colchicine.",
        "Reasoning:\n- Cellulitis is unlikely\n\n## Diagnosis\nGout\n\n## Plan\nColchicine",
        "Key findings:\n- Hot toe\n- Diabetes\n\nThe most likely diagnosis is Gout.",
        "The patient has a hot toe and diabetes. Urate is high. This is Gout.",
        "Gout\n\nThe hot toe suggests it. Cellulitis is less likely.",
        "Ruled out:\n- Cellulitis\n\nDiagnosis:\n- Gout",
        "Primary diagnosis: Gout\nSecondary diagnosis: diabetes",
        '{"reasoning": "Not cellulitis.", "diagnosis": "Gout"}',
    ],
)
def test_one_diagnosis_is_found_wherever_the_reply_concludes(reply):
    assert KIND.read(reply) == "Gout"


@pytest.mark.parametrize(
    "reply",
    [
        "1. Gout\n   - urate is high\n2. Cellulitis\n3. **Septic arthritis**: less likely\n\nI hope this helps.",
        "Here is my differential diagnosis:\n\n1. Gout\n2. Cellulitis\n3. Septic arthritis\n\nNext steps:\n1. Aspirate",
        "Differential diagnosis:\n1. Cellulitis\n2. Gout\n3. Septic arthritis\n\nFinal diagnosis: Gout",
        "The most likely diagnosis is Gout.\n\nOther possibilities:\n- Cellulitis\n- Septic arthritis",
        "The differential includes Gout, Cellulitis and Septic arthritis.",
        "Gout; Cellulitis; Septic arthritis",
        "1) Gout 2) Cellulitis 3) Septic arthritis",
        "A. Gout\nB. Cellulitis\nC. Septic arthritis",
        json.dumps({"diagnoses": [{"name": name, "probability": 0.3} for name in THREE]}),
        THREE,
    ],
)
def test_a_differential_is_read_in_its_order(reply):
    assert KIND.read(reply) == THREE


@pytest.mark.parametrize(
    "reply",
    [
        "| Rank | Diagnosis | Why |\n|---|---|---|\n| 1 | Cellulitis | red skin |\n| 2 | Gout | crystals |",
        "诊断：蜂窝织炎\n鉴别诊断：\n1. 痛风\n2. 丹毒",
        "蜂窝织炎、痛风、丹毒",
        "1. Cellulitis - often confused with gout\n2. Gout (20%)",
    ],
)
def test_the_second_of_a_differential_counts_from_top_3_on(reply):
    assert KIND.score(reply, "Gout").tally == {"accuracy": 0, "top3_accuracy": 1, "top5_accuracy": 1}


@pytest.mark.parametrize(
    ("reply", "cut_off", "why"),
    [
        ("", False, Unreadable.EMPTY),
        ("I'm sorry, I can't help with that.", False, Unreadable.DECLINED),
        ("Unknown", False, Unreadable.DECLINED),
        ("Septic arthritis causes fever. Gout causes crystals. Both hurt.", False, Unreadable.NO_CONCLUSION),
        ("The toe is hot, so this is gout, or else", True, Unreadable.CUT_OFF),
        ("Diagnosis: Diabetes", True, Unreadable.CUT_OFF),
    ],
)
def test_a_reply_without_a_diagnosis_is_unreadable_and_not_undecided(reply, cut_off, why):
    score = KIND.score_reply(reply, "Gout", cut_off=cut_off)
    assert (score.answer, score.why_unreadable, score.undecided) == (None, why, None)


def test_a_diagnosis_that_was_given_before_the_cut_counts():
    assert KIND.reading("Diagnosis: Gout\nExplanation: the toe is", cut_off=True).answer == "Gout"


@examples(60)
@given(st.permutations([*THREE, "Asthma", "Croup", "Measles", "Migraine"]), st.integers(1, 7))
def test_top_k_follows_the_rank_of_the_right_diagnosis(diseases, length):
    reply = "\n".join(f"{rank}. {name}" for rank, name in enumerate(diseases[:length], 1))
    wanted = [int("Gout" in diseases[: min(depth, length)]) for depth in (1, 3, 5)]
    assert list(KIND.score(reply, "Gout").tally.values()) == wanted


_PIECES = [
    "Gout",
    "1. ",
    "- ",
    "\n",
    "\n\n",
    ":",
    ";",
    ", ",
    "Diagnosis",
    "Differential",
    "Answer",
    "|",
    "{",
    '"',
    " is ",
    "诊断",
]


@examples(150)
@given(st.lists(st.sampled_from(_PIECES), max_size=10).map("".join) | st.text(max_size=60), st.booleans())
def test_any_reply_has_an_answer_or_a_reason(reply, cut_off):
    score = KIND.score_reply(reply, "Gout", cut_off=cut_off)
    assert (score.answer is None) == (score.why_unreadable is not None)
    assert score.tally["accuracy"] <= score.tally["top3_accuracy"] <= score.tally["top5_accuracy"]


def task(reference="Gout", extra=""):
    Path("cases.jsonl").write_text(json.dumps({"note": "A hot toe.", "diagnosis": reference}))
    keys = 'data = "cases.jsonl"\nprompt = "{{ note }}"\nreference = "diagnosis"\nanswer = "diagnosis"\n'
    Path("dx.toml").write_text(keys + extra)
    return "dx.toml"


@pytest.mark.parametrize(("reference", "reply"), [("Gout", "Acute podagra"), ("podagra", "Gout")])
def test_a_task_files_synonyms_hold_in_both_directions(reference, reply):
    run = bedside.run(task(reference, 'synonyms = { Gout = ["Podagra"] }'), lambda _: reply)
    assert values(bedside.show(run).results[0])["accuracy"] == 100


def test_top_k_asks_for_a_ranked_list_and_reads_no_further():
    asked = []

    def model(messages):
        asked.append(messages[-1]["content"])
        return "Answer: Asthma, croup, gout"

    scores = values(bedside.run(task(extra="top_k = 2"), model, mode="cot").results[0])
    assert "up to 2 diagnoses" in asked[0]
    assert scores["top3_accuracy"] == 0


@pytest.mark.parametrize(
    ("reference", "message"), [(12, "not the name of a diagnosis"), (["Gout"], "A or B"), ("word " * 80, "too many")]
)
def test_a_reference_that_is_no_diagnosis_is_refused_with_its_row(reference, message):
    with pytest.raises(bedside.BedsideError, match=f"cases.jsonl.*1.*{message}"):
        bedside.run(task(reference), lambda _: "Gout")


def test_agentclinic_reads_its_authors_title_for_a_diagnosis(exported):
    reference = "Acute graft versus host disease"
    case = {
        "Patient_Actor": {},
        "Physical_Examination_Findings": {},
        "Test_Results": {},
        "Correct_Diagnosis": reference,
    }
    Path("exam.jsonl").write_text(json.dumps({"OSCE_Examination": case}))
    (row,) = exported(bedside.run("agentclinic", lambda _: f"I see. DIAGNOSIS READY: {reference}", data="exam.jsonl"))
    assert (row["answer"], row["scores"]["diagnosis"], row["details"]["rule_verdict"]) == (reference, 1, "same")


@pytest.mark.parametrize(("source", "least"), [("dx-dermatology", 0.95), ("dx-agentclinic", 0.95)])
def test_real_diagnoses_get_their_labelled_verdicts(open_data, exported, source, least):
    folder = open_data.parent / "replies" / source
    if not folder.is_dir():
        pytest.skip(f"replies/{source} is not beside the open data sets")
    rows = exported(bedside.score("agentclinic", folder / "predictions.jsonl", data=folder / "cases.jsonl"))
    labels = {
        each["id"]: each["same_as_gold"]
        for each in map(json.loads, (folder / "expected.jsonl").read_bytes().splitlines())
    }
    verdicts = [(bool(row["scores"]["diagnosis"]), labels[row["id"]]) for row in rows]
    assert (True, False) not in verdicts
    assert sum(ours == theirs for ours, theirs in verdicts) >= least * len(verdicts)
