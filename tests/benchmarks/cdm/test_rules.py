"""The repairs that the conformance rows do not show, and the readers on any text."""

import re

import pytest
from hypothesis import given
from hypothesis import strategies as st

import bedside
from bedside import BedsideError
from bedside.benchmarks.cdm.fields import up_to_field
from bedside.benchmarks.cdm.guidelines import load_guidelines
from bedside.benchmarks.cdm.rules import RULES
from bedside.benchmarks.cdm.scoring.paper import first_piece
from bedside.benchmarks.cdm.scoring.treatment import asks_for, positive
from bedside.benchmarks.cdm.ward.corrected_labs import CorrectedLabReader
from bedside.benchmarks.cdm.ward.corrected_scans import modality_of, region_of, scan_in
from bedside.benchmarks.cdm.ward.dictionary import LabDictionary
from tests.support.cdm import CONCLUDE, EXAMINE, order, write_outputs
from tests.support.speed import examples

GUIDELINES = list(load_guidelines([], corrected=True).values())
LABS = CorrectedLabReader(LabDictionary.built_in())


@pytest.fixture
def both(replayed):
    def scores(case, turns, name):
        return tuple(replayed(case, turns, rules=rules)["scores"][name] for rules in ("paper", "corrected"))

    return scores


def test_2_reasoning_is_read_only_under_the_paper_rules(both):
    turns = [f"<think>Diagnosis: gout\n</think>{EXAMINE}", CONCLUDE]
    assert (both(90000001, turns, "rounds"), both(90000001, turns, "diagnosis")) == ((0, 1), (0, 1))


@pytest.mark.parametrize(
    ("said", "credit"),
    [
        ("Acute pancreatitis (cause is likely gallstones)", {"pancreatitis": True}),
        ("Acute appendicitis, as the patient has RLQ pain and fever.", {"appendicitis": True}),
        ("Acute appendicitis is the most likely diagnosis, as there is RLQ pain.", {"appendicitis": True}),
        ("The patient has fever and RLQ tenderness. This is acute appendicitis.", {"appendicitis": True}),
        ("Acute appendicitis (less likely ovarian torsion)", {"appendicitis": True}),
        ("Acute diverticulitis, unlikely malignancy", {"diverticulitis": True}),
        ("Acute appendicitis, dehydration, hypokalemia", {"appendicitis": True}),
        ("Chronic pancreatitis with acute flare", {"pancreatitis": True}),
        ("Chronic pancreatitis without acute inflammation", {"pancreatitis": False}),
        ("Appendicitis (unlikely, given the scan)", {}),
        ("Gastroenteritis, appendicitis, ovarian torsion", {}),
        ("Low suspicion for appendicitis", {}),
        ("Burst appendix", {"appendicitis": True}),
        ("Tubo-ovarian abscess abutting the appendix", {}),
        ("No appendicitis; acute diverticulitis", {"diverticulitis": True}),
        ("No acute disease; appendicitis excluded", {}),
        ("Sepsis without shock due to appendicitis", {"appendicitis": True}),
        ("History of diabetes, acute appendicitis", {"appendicitis": True}),
        ("Appendicitis with perforation ruled out", {"appendicitis": True}),
        ("Appendicitis, perforation and abscess excluded", {"appendicitis": True}),
        ("Appendicitis requiring surgery if she consents", {"appendicitis": True}),
        ("Acute appendicitis, ?perforated", {"appendicitis": True}),
        ("Renal colic, possibly appendicitis", {}),
        ("Gastroenteritis, cannot rule out appendicitis", {}),
        ("Not consistent with appendicitis", {}),
        ("Bile leak after cholecystectomy for cholecystitis", {}),
    ],
)
def test_3_to_5_a_remark_neither_hides_nor_makes_a_diagnosis(said, credit):
    rules = RULES["corrected"]
    assert rules.credits(rules.diagnosis_in(f"Final Diagnosis: {said}")[0], GUIDELINES) == credit


@pytest.mark.parametrize(
    "label", ["Treatment (urgent):", "Treatment for appendicitis:", "### Treatment Steps\n", "Plan:"]
)
def test_10_the_treatment_is_found_under_any_usual_heading(label):
    answer = f"Final Diagnosis: Appendicitis\n{label} 1. Appendectomy\n2. Pain management: morphine"
    assert RULES["corrected"].treatment_in(answer) == ("1. Appendectomy\n2. Pain management: morphine", True)


def test_6_cultures_and_missing_results_are_reported(replayed):
    turns = [order("Laboratory Tests", "Blood culture, troponin"), CONCLUDE]
    paper, corrected = (replayed(90000003, turns, rules=r)["messages"][3]["content"] for r in ("paper", "corrected"))
    assert paper == "Observation: Laboratory Tests:"
    assert corrected.endswith(
        "Routine: ESCHERICHIA COLI, BACTEROIDES FRAGILIS GROUP\nTroponin: Not done for this patient."
    )


@pytest.mark.parametrize(
    ("request_text", "items"),
    [
        ("WBC", [51301]),
        ("White blood cell count (WBC)", [51301]),
        ("CBC with differential", [51222]),
        ("CBC w/ diff", [51222]),
        ("CBC; CRP; lipase", [51222, 50889, 50956]),
        ("1. CBC 2. Lipase", [51222, 50956]),
        ("amylase/lipase", [50867, 50956]),
        ("PT/INR", [51237]),
        ("Serum bilirubin", [50885]),
    ],
)
def test_7_everyday_names_find_their_tests(request_text, items):
    tests, _ = LABS.read(request_text)
    assert [item in test.ids for item, test in zip(items, tests, strict=True)] == [True] * len(items)


@pytest.mark.parametrize(
    ("request_text", "scan"),
    [
        ("RUQ ultrasound", "Ultrasound Abdomen"),
        ("CXR", "Radiograph Chest"),
        ("KUB", "Radiograph Abdomen"),
        ("CT A/P", "CT Abdomen"),
        ("CT abdomen to exclude ileus", "CT Abdomen"),
        ("CT abdomen for a drainable abscess", "CT Abdomen"),
        ("CT of the upper abdomen with sagittal views", "CT Abdomen"),
        ("Abdominal ultrasound or CT", "Ultrasound Abdomen"),
        ("Mammogram", "Mammogram Chest"),
    ],
)
def test_8_scans_are_read_by_whole_words(request_text, scan):
    read = scan_in(request_text)
    assert f"{modality_of(read)} {region_of(read)}" == scan


def test_8_a_hyphen_in_a_word_splits_nothing(both):
    assert both(90000001, ["Action: Laboratory Tests - C-reactive protein", CONCLUDE], "laboratory_tests") == (0, 1)


def test_9_tests_count_as_they_were_ordered(both):
    def after(case, tool, *inputs, name):
        return both(case, [*(order(tool, text) for text in inputs), CONCLUDE], name)

    assert after(90000005, "Laboratory Tests", "Total bilirubin", name="unnecessary_laboratory_tests") == (2, 0)
    assert after(90000001, "Laboratory Tests", *["Lipid profile"] * 2, name="unnecessary_laboratory_tests") == (10, 1)
    assert after(90000005, "Imaging", "MRCP", name="imaging") == (0, 1)
    assert after(90000013, "Imaging", *["EUS"] * 4, "US abdomen", name="imaging") == (4, 3)


def test_10_an_answer_without_steps_has_its_treatment_scored(both):
    assert both(90000001, [CONCLUDE], "treatment_requested_antibiotics") == (0, 1)


def test_12_the_tenth_step_is_followed_by_a_closing_call(both, replayed):
    assert both(90000001, [*[EXAMINE] * 10, CONCLUDE], "diagnosis") == (0, 1)
    assert replayed(90000001, [*[EXAMINE] * 11, CONCLUDE])["scores"]["rounds"] == 10


def test_turns_that_run_out_score_0(replayed):
    case = replayed(90000001, [EXAMINE])
    assert (case["outcome"], case["answer"], case["scores"]["diagnosis"], case["scores"]["rounds"]) == (
        "empty",
        None,
        0,
        1,
    )


def test_the_headline_weighs_diseases_alike_and_leaves_out_those_without_a_case(data):
    outputs = {case: [CONCLUDE] for case in (90000001, 90000002, 90000003, 90000005)}
    run = bedside.score("cdm", write_outputs(outputs), data=data)
    (result,) = run.results
    assert (result.primary, result.metrics["gracious_diagnosis"].value) == ("gracious_diagnosis", 50)
    assert (result.metrics["diagnosis_weighted"].value, result.metrics["diagnosed_without_examination"].value) == (
        75,
        100,
    )
    first = result.groups[0]
    assert (first.value, first.metrics["diagnosis"].low) == ("appendicitis", pytest.approx(43.85, abs=0.01))
    with pytest.raises(BedsideError, match="run it again with --rules paper"):
        bedside.show(run, rules="paper")


PIECES = ["Input", "input:", ":", ".", "\n", " ", "a", ",", "and", " or ", "vs.", "x."]
TEXTS = st.lists(st.sampled_from(PIECES), max_size=10).map("".join)


@examples(400)
@given(TEXTS)
def test_the_linear_readers_equal_the_papers_patterns(text):
    assert up_to_field(text, 0, "input").strip() == re.match(r"[\s\S]*?(?=[\.\n].*Input.*:|$)", text, re.I)[0].strip()
    pieces = [piece for piece in re.split(r"[,.\n]|(?:\s*\b(?:and|or|vs[.]?)\b\s*)", text) if piece]
    assert first_piece(text)[0] == (pieces[0].strip() if pieces else "")


@given(st.text(), st.sampled_from(GUIDELINES))
def test_nothing_around_a_final_answer_changes_its_corrected_reading(noise, guideline):
    rules = RULES["corrected"]
    answer = f"<think>{noise}</think>Thought: done.\n**Final Diagnosis:** Acute {guideline.name}\nTreatment: {noise}"
    assert rules.credits(rules.diagnosis_in(answer)[0], GUIDELINES) == {guideline.name: True}


@pytest.mark.parametrize(
    ("disease", "said", "treatment"),
    [(0, "Take the appendix out tonight", "Appendectomy"), (1, "Have the gallbladder taken out", "Cholecystectomy")],
)
def test_10_an_operation_may_be_ordered_in_plain_words(disease, said, treatment):
    assert asks_for(said, GUIDELINES[disease].treatments[treatment])


@pytest.mark.parametrize(
    ("advice", "ordered"),
    [
        ("Do not delay antibiotics", True),
        ("Don't delay antibiotics", True),
        ("No delay in antibiotics", True),
        ("Antibiotics should not be delayed", True),
        ("No treatment except antibiotics", True),
        ("Antibiotics should not be given later than in an hour", True),
        ("Antibiotics should not be given", False),
        ("Antibiotics have no role", False),
        ("Do not give antibiotics", False),
        ("Avoid surgery and antibiotics", False),
        ("Avoid:\n- Antibiotics", False),
        ("No surgery, drainage or antibiotics", False),
        ("The patient refused antibiotics", False),
        ("Do not stop antibiotics", True),
        ("No surgery, antibiotics and fluids", True),
        ("No surgery, antibiotics, piperacillin/tazobactam", True),
        ("Antibiotics and fluids, surgery not indicated", True),
        ("Antibiotics as surgery is contraindicated", True),
        ("Nothing by mouth and antibiotics", True),
        ("Antibiotics if fever develops", True),
        ("If there is no response give antibiotics", True),
        ("Antibiotics once the vomiting has resolved", True),
    ],
)
def test_urging_a_treatment_is_no_denial_and_forbidding_it_is(advice, ordered):
    assert positive(advice, "antibiotic") is ordered
