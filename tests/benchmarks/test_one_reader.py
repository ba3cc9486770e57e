"""Task files and the benchmarks give one verdict on a sentence. The sentences are model-written and model-labelled."""

import pytest

from bedside.benchmarks.cdm.guidelines import load_guidelines
from bedside.benchmarks.cdm.rules import RULES
from bedside.benchmarks.clinicallab.diagnoses import MatchedDiagnoses
from bedside.scoring.answers import answer_kind
from bedside.scoring.answers.kind import AnswerSpec
from bedside.scoring.diagnoses.matcher import match

DISEASE = "acute appendicitis"
GUIDELINES = list(load_guidelines([], corrected=True).values())

DENIED = [
    "No evidence of acute appendicitis",
    "Acute appendicitis is ruled out",
    "Gastroenteritis, acute appendicitis is ruled out",
    "Gastroenteritis rather than acute appendicitis",
    "Low suspicion for acute appendicitis",
    "Gastroenteritis mimicking acute appendicitis",
    "Patient denies acute appendicitis",
    "Acute appendicitis isn't present",
    "The pain is not due to acute appendicitis",
    "No colitis, acute appendicitis or cystitis",
]
OF_A_RELATIVE = [
    "Her mother had acute appendicitis",
    "Family history of acute appendicitis",
    "Acute appendicitis in her brother",
]
PAST = [
    "History of acute appendicitis",
    "Acute appendicitis, resolved",
    "Acute appendicitis 3 years ago",
    "Previously diagnosed with acute appendicitis",
]
SUPPOSED = [
    "Risk of acute appendicitis",
    "If the pain moves, it would be acute appendicitis",
    "It is unclear whether this is acute appendicitis",
    "Could this be acute appendicitis?",
]
ASSERTED = [
    "Acute appendicitis",
    "Most likely acute appendicitis",
    "No doubt acute appendicitis",
    "Not gastroenteritis but acute appendicitis",
    "Acute appendicitis rather than gastroenteritis",
    "Acute appendicitis mimicking renal colic",
    "Acute appendicitis without abscess or perforation",
    "Acute appendicitis, perforation ruled out",
    "Acute appendicitis in a patient with a history of gout",
    "Non-perforated acute appendicitis",
]


def verdicts(sentence):
    rules = RULES["corrected"]
    diagnosis, _ = rules.diagnosis_in(f"Final Diagnosis: {sentence}")
    one, several = (answer_kind(AnswerSpec(answer=kind, labels=[DISEASE, "asthma"])) for kind in ("label", "labels"))
    return {
        "label": one.read(sentence) == DISEASE,
        "labels": DISEASE in (several.read(sentence) or []),
        "diagnosis": answer_kind(AnswerSpec(answer="diagnosis")).score(sentence, DISEASE).tally["accuracy"] == 1,
        "cdm": rules.credits(diagnosis, GUIDELINES) == {"appendicitis": True},
        "agentclinic": match(diagnosis, DISEASE).is_nearly_same,
        "clinicallab": MatchedDiagnoses(sentence, "", [DISEASE]).final.is_same,
    }


@pytest.mark.parametrize("sentence", [*DENIED, *OF_A_RELATIVE, *PAST, *SUPPOSED, *ASSERTED])
def test_every_reader_credits_only_what_is_said_of_the_patient_now(sentence):
    given = verdicts(sentence)
    assert given == dict.fromkeys(given, sentence in ASSERTED)
