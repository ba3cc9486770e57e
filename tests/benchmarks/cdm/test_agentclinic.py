import json
from pathlib import Path

import pytest

import bedside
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
    assert "not AgentClinic's protocol" in run.results[0].notes[-1]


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
        return [name for key, value in tree.items() for name in [key, *(value if isinstance(value, dict) else ())]]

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
    unreached = [
        key
        for case, row in zip(cases, rows, strict=True)
        for key, value in case["Test_Results"].items()
        if value
        and not any(
            name.replace("_", " ") + ":" in row["messages"][3]["content"].replace(": N/A", "")
            for name in names({key: value})
        )
    ]
    assert unreached == []
