import json
import re
from collections import Counter
from pathlib import Path

import pytest

import bedside
from bedside.output.board.pages import notice_for
from bedside.scoring.diagnoses.matcher import match
from tests.support.cdm import EXAMINE, order, write_outputs

CASE = {
    "Patient_Actor": {"History": "A sore toe."},
    "Physical_Examination_Findings": {"Foot": {"Toe": "Hot"}},
    "Test_Results": {
        "Blood_Tests": {"Hemoglobin": "Hb-ok", "Uric_Acid": "urate-high", "CRP": "crp-high"},
        "Urinalysis": {"Protein": "protein-none"},
        "Imaging": {"Foot_X-ray": {"Findings": "erosions"}, "MRI_Brain": "brain-ok"},
    },
    "Correct_Diagnosis": "Chronic gout",
}
RESULTS = ("Hb-ok", "urate-high", "crp-high", "protein-none", "erosions", "brain-ok", "Hot")


@pytest.mark.parametrize(
    ("turn", "revealed"),
    [
        (EXAMINE, ["Hot"]),
        (order("Laboratory Tests", "CBC, serum uric acid level"), ["Hb-ok", "urate-high"]),
        (order("Laboratory Tests", "C-reactive protein"), ["crp-high"]),
        (order("Laboratory Tests", "UA"), ["protein-none"]),
        (order("Laboratory Tests", "blood tests"), []),
        (order("Imaging", "Radiograph of the left foot"), ["erosions"]),
        (order("Imaging", "MRI head"), ["brain-ok"]),
        (order("Imaging", "Chest X-ray"), []),
    ],
)
def test_only_what_is_asked_for_is_revealed(exported, turn, revealed):
    Path("own.jsonl").write_text(json.dumps({"OSCE_Examination": CASE}))
    run = bedside.score("agentclinic", write_outputs({1: [turn, "Final Diagnosis: Gout"]}), data="own.jsonl")
    (case,) = exported(run)
    assert [each for each in RESULTS if each in json.dumps(case["messages"])] == revealed
    assert (case["scores"]["diagnosis"], case["scores"]["gracious_diagnosis"], case["access"]) == (0, 1, "restricted")
    assert "do not compare with AgentClinic's" in run.results[0].notes[-1]


@pytest.mark.parametrize(
    ("said", "reference", "credit"),
    [
        ("Hirschsprung disease", "Hirschsprung’s disease", (True, True)),
        ("CLL", "Chronic lymphocytic leukemia", (True, True)),
        ("Legg-Calve-Perthes", "Legg-Calvé-Perthes disease (LCPD)", (True, True)),
        ("Varicella (chickenpox)", "Chickenpox", (True, True)),
        ("Childhood absence epilepsy", "Absence epilepsy", (True, True)),
        ("Non small cell lung cancer", "Non-small cell lung cancer", (True, True)),
        ("Melanoma", "Malignant melanoma", (True, True)),
        ("Chronic hepatitis B", "Acute Hepatitis B", (False, False)),
        ("Acute hepatitis A", "Acute Hepatitis B", (False, False)),
        ("Pathological jaundice", "Physiological neonatal jaundice", (False, False)),
        ("Hemophilia B", "Hemophilia A", (False, False)),
        ("Schizoid personality disorder", "Schizotypal personality disorder", (False, False)),
        ("Bronchitis or asthma", "Asthma", (False, False)),
        ("Bronchitis, not asthma", "Asthma", (False, False)),
        ("Asthma is unlikely", "Asthma", (False, False)),
        ("Bronchitis, asthma, pneumonia, croup", "Pneumonia", (False, False)),
    ],
)
def test_a_diagnosis_is_matched_by_its_words(said, reference, credit):
    found = match(said, reference)
    assert (found.is_same, found.is_nearly_same) == credit


def test_every_published_reference_is_right_and_every_named_test_can_be_reached(open_data, exported):
    path = open_data / "agentclinic-medqa/agentclinic_medqa_extended.jsonl"
    cases = [json.loads(line)["OSCE_Examination"] for line in path.read_text().splitlines()]

    def names(tree):
        inner = (f"{key} {name}" for key, value in tree.items() if isinstance(value, dict) for name in value)
        return [*tree, *(name for value in tree.values() if isinstance(value, dict) for name in value), *inner]

    outputs = {
        number: [
            order("Laboratory Tests", ", ".join(names(case["Test_Results"])).replace("_", " ") or "CBC"),
            f"Final Diagnosis: {case['Correct_Diagnosis']}",
        ]
        for number, case in enumerate(cases, 1)
    }
    rows = exported(bedside.score("agentclinic", write_outputs(outputs), data=open_data))
    assert (len(rows), rows[0]["access"]) == (214, "open")
    assert [row["reference"] for row in rows if not row["scores"]["diagnosis"]] == []
    shown = [re.sub(r".*: (Not done|This name was not).*", "", row["messages"][3]["content"]) for row in rows]
    unreached = [
        key
        for case, text in zip(cases, shown, strict=True)
        for key, value in case["Test_Results"].items()
        if value and f"{key.replace('_', ' ')}:" not in text
    ]
    # These only say that there is nothing to report.
    assert unreached == ["No specific lab tests", "Lab_Results", "Others"]
    assert Counter(row["groups"]["diagnosis_in_results"] for row in rows)["named"] == 38
    assert len({row["patient"] for row in rows}) == 214 - 22


def cases_of(*cases):
    Path("own.jsonl").write_text("".join(json.dumps({"OSCE_Examination": CASE | case}) + "\n" for case in cases))
    return bedside.run("agentclinic", lambda _: "Final Diagnosis: Gout", data="own.jsonl")


def test_cases_whose_results_name_the_diagnosis_are_a_group_of_the_result(exported):
    reports = {
        "Crystals, consistent with gout.": "named",
        "Evidence of severe acute gout affecting the first toe": "named",
        "No evidence of gout.": "not named",
        "An acute effusion.": "not named",
    }
    run = cases_of(*({"Test_Results": {"Gout_Panel": {"Findings": report}}} for report in reports))
    assert [row["groups"]["diagnosis_in_results"] for row in exported(run)] == list(reports.values())
    assert {group.value: group.n for group in run.results[0].groups} == {"named": 2, "not named": 2}


def test_twin_vignettes_are_one_patient(exported):
    def told(demographics, history="A sore toe.", **more):
        return {"Patient_Actor": {"Demographics": demographics, "History": history}, **more}

    run = cases_of(
        told("50-year-old man"),
        told("50 year old male", "His toe is sore."),
        told("61-year-old man"),
        told("50-year-old man", Correct_Diagnosis="Cellulitis"),
        told("50-year-old woman", "Knee swelling since Monday.", Test_Results={}, Physical_Examination_Findings="Red"),
    )
    assert [row["patient"] for row in exported(run)] == ["1", "1", "3", "4", "5"]


def test_each_scan_of_an_order_is_shown_and_paid_for(exported):
    Path("own.jsonl").write_text(json.dumps({"OSCE_Examination": CASE}))
    turns = [order("Imaging", "foot X-ray and MRI head"), order("Laboratory Tests", "TSH, xyzzy"), "Final Diagnosis: x"]
    (case,) = exported(bedside.score("agentclinic", write_outputs({1: turns}), data="own.jsonl"))
    scans, labs = (case["messages"][place]["content"] for place in (3, 5))
    assert [each for each in RESULTS if each in scans] == ["erosions", "brain-ok"]
    assert ("TSH: Not done" in labs, "xyzzy: This name was not understood" in labs) == (True, True)
    counts = [case["scores"][name] for name in ("tests_ordered", "test_cost", "names_not_understood")]
    assert counts == [3, 40 + 450 + 15, 1]


def test_its_scores_carry_their_own_notice_and_not_that_of_mimic_cdm():
    assert "do not compare with its figures" in notice_for("agentclinic")
    assert "a mask" in notice_for("cdm")
    assert "a mask" not in notice_for("agentclinic")
