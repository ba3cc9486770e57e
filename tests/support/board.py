"""Runs of every benchmark by scripted models of unequal skill. All cases are model-written."""

import json
import random
import re
from pathlib import Path

import bedside
from tests.support.bridge import row as bridge_row
from tests.support.cdm import write_cohort
from tests.support.clinicallab import answered, case, six_parts, write
from tests.support.coding import write_partition

SKILLS = {"big-70b": 0.9, "mid-8b": 0.8, "tiny-1b": 0.3}
DESCRIBED = {
    "big-70b": {"size": 70, "domain": "medical", "licence": "MIT", "release_date": "2025-03-01"},
    "mid-8b": {"size": 8, "domain": "general", "licence": "Apache 2.0", "release_date": "2024-07-01"},
    "tiny-1b": {"size": 1},
}


def model(name, right, wrong):
    """Right by chance, as often as its skill says."""

    def reply(messages):
        text = messages[-1]["content"]
        return right(text) if random.Random(f"{name} {messages}").random() < SKILLS[name] else wrong

    return reply


def run(task, name, right, wrong, **options):
    return bedside.run(task, model(name, right, wrong), model_name=name, progress=False, **DESCRIBED[name], **options)


def bridge_data(rows=40):
    """Two of BRIDGE's tasks."""
    Path("bridge/example").mkdir(parents=True, exist_ok=True)
    for task, outputs in {
        "BrainMRI-AIS": ("AIS: Yes", "AIS: No"),
        "MedNLI": ("relation: neutral", "relation: entailment"),
    }.items():
        cases = [bridge_row(i, outputs[i % 2], input=f"Secret finding {i} <{outputs[i % 2]}>") for i in range(rows)]
        Path(f"bridge/{task}.SFT.json").write_text(json.dumps(cases))
        Path(f"bridge/example/{task}.example.json").write_text(json.dumps(cases[:5]))
    return "bridge"


def bridge_run(name, **options):
    return run(
        "bridge", name, lambda text: "Result: " + re.findall("<(.*?)>", text)[-1], "unsure", data="bridge", **options
    )


def cdm_runs():
    data = write_cohort("mimic")
    for name, disease in zip(SKILLS, ("appendicitis", "cholecystitis", "gout"), strict=True):
        answer = f"Thought: clear\nFinal Diagnosis: {disease}\nTreatment: antibiotics and surgery"
        run("cdm", name, lambda _, a=answer: a, "Action: Physical Examination\nAction Input: None", data=data)
        run("cdm-full", name, lambda _, d=disease: d, "pancreatitis", data=data, rules="paper")


def coding_runs():
    notes = [(f"n{i}", f"p{i}", "2150-01-01", f"secret {'cough' if i % 2 else 'pressure'}", [i % 2]) for i in range(30)]
    for version, codes in {9: ("4019", "486"), 10: ("I10", "J189")}.items():
        coded = [(*note[:4], [codes[note[4][0]]]) for note in notes]
        write_partition(f"built/hosp-{version}", coded, coded, prefix=str(version))
    for name in ("big-70b", "tiny-1b"):
        run("clinibench", name, lambda text: "Pneumonia" if "cough" in text else "Hypertension", "qqq", data="built")
    bedside.run("clinibench", "baseline/majority", data="built", progress=False)


def clinicallab_runs():
    wrong = "Flu, not golden disease"  # "Flu" alone would be undecided against an invented name.
    cases = [case(i, ("Cardiology", "Neurology", "Urology")[i % 3]) for i in range(33)]
    for name, skill in SKILLS.items():
        chance = random.Random(name)
        replies = [
            answered(c, c["clinical_department"], six_parts(wrong) if chance.random() > skill else None) for c in cases
        ]
        bedside.score("clinicallab", write(f"{name}.json", replies), model_name=name)
