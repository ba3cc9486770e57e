"""Hashes of what each built-in scorer makes of a fixed set of model-written replies.

`python -m tests.support.scoring_version` records them, once SCORING_VERSION has been raised. Add `--unreleased` if the
present number has not been released yet, or if only the replies here have changed.
"""

import json
import sys
from itertools import product
from pathlib import Path

from bedside.catalog.registry import restore_scorer
from bedside.core.encoding import digest
from bedside.scoring.answers import answer_kind
from bedside.scoring.answers.kind import AnswerSpec
from bedside.scoring.version import SCORING_VERSION
from tests.support import bridge
from tests.support.clinicallab import six_parts

TESTS = Path(__file__).parents[1]
RECORDED = TESTS / "scoring/scoring_version.json"

# Ways to put an answer {a} beside a rival {b}.
WORDINGS = (
    *("{a}", "**{a}**.", "Answer: {a}", "{a}\n\nThe findings do not fit {b}.", "{a} or {b}", "{a}, not {b}"),
    *("Not {a}.", "{b} rather than {a}", "{a} is ruled out.", "Low suspicion for {a}.", "Possibly {a}"),
    *("Her mother had {a}.", "History of {a}, now resolved.", "If it were {a}, we would act.", "- {a}\n- {b}"),
    *("One might think of {b}. On balance, it is {a}.", "First {b} comes to mind, and then {a}, because the"),
    *('{{"answer": "{a}"}}', '```json\n{{"reason": "not {b}", "answer": "{a}"}}\n```', "\\boxed{{{a}}}"),
    *("## Reasoning\n{b} is unlikely.\n\n## Conclusion\n{a}", "<answer>{a}</answer>", "Answer: {b}\nAnswer: {a}"),
    *("{b}ではない。\n【回答】{a}", "答案是{a}。", "Die Antwort ist {a}.", "No es {b}, sino {a}.", "Ответ: {a}"),
    *("I cannot say.", "N/A", "None", ""),
)
# A task file's keys, the right answer, and a rival.
KINDS = {
    "label": ({"answer": "label", "labels": ["urgent", "routine"]}, "urgent", "routine"),
    "letter": ({"answer": "label", "labels": list("ABCD")}, "A", "C"),
    "labels": ({"answer": "labels", "labels": ["fever", "cough", "rash"]}, "fever", "cough"),
    "codes": ({"answer": "codes"}, "I10", "E11.9"),
    "entities": ({"answer": "entities"}, "asthma", "gout"),
    "number": ({"answer": "number"}, "12.5", "40"),
    "date": ({"answer": "date"}, "28 March 2024", "2024-03-26"),
    "letters": ({"answer": "labels", "labels": list("abcd")}, "b", "d"),
    "diagnosis": ({"answer": "diagnosis"}, "myocardial infarction", "pericarditis"),
    "length": ({"answer": "number", "unit": "mm"}, "1.2 cm", "40 mm"),
    "text": ({"answer": "text"}, "rest and fluids", "surgery"),
}
# A stored scorer, the right answer, a rival, the reference, and what is stored of the question.
STORED = {
    "choice": (
        {"kind": "answers", "spec": {"answer": "choice"}, "universe": ["A"]},
        *("Gout", "A", "A", {"options": {"A": "Gout", "B": "Asthma"}, "order": ["B", "A"]}),
    ),
    "medcalc": ({"kind": "medcalc"}, "34 weeks, 3 days", "30 weeks", {"answer": "34 weeks, 3 days"}, {"rule": "weeks"}),
    "medec": ({"kind": "medec"}, "Error: no", "Error: yes", {"error": False, "sentence": -1, "correction": None}, {}),
}
# For each stored run of a benchmark: its right diagnosis, a rival, and the result of a case with such a wording.
BENCHMARKS = {
    "cdm": ("appendicitis", "gastritis", lambda text: {"final": f"Final Diagnosis: {text}\nTreatment: {text}"}),
    "clinicallab": ("Golden disease", "gout", lambda text: {"diagnosis": six_parts(text)}),
    "clinibench": ("pneumonia", "hypertension", lambda text: {"reply": text}),
}


def worded(right, rival):
    return [wording.format(a=right, b=rival) for wording in WORDINGS]


def _of_kind(keys, right, rival):
    kind = answer_kind(AnswerSpec(**keys))
    for reply, cut_off in product(worded(right, rival), (False, True)):
        yield kind.score_reply(reply, kind.reference(right), cut_off=cut_off)


def _of_stored(spec, right, rival, reference, question):
    scorer = restore_scorer(spec, "corrected")
    for reply, cut_off in product(worded(right, rival), (False, True)):
        yield scorer.score_reply({"output": reply, **question} if question else reply, reference, cut_off=cut_off)


def _of_benchmark(name, right, rival, result_with):
    run = TESTS / "released/format-1" / name / "run"
    (entry,) = json.loads((run / "manifest.json").read_bytes())["parts"]
    records = map(json.loads, (run / entry["folder"] / "journal-0.jsonl").read_bytes().splitlines())
    case = next(record for record in records if record["type"] == "case")
    scorer = restore_scorer(entry["scorer"], "corrected")
    return [scorer.score(case["result"] | result_with(text), case["reference"]) for text in worded(right, rival)]


def _of_bridge():
    for file in bridge.conformance():
        for _, _, gold, pred, *_ in file["rows"]:
            if isinstance(gold, str):
                yield bridge.scored(
                    file["task"], "corrected", gold, pred, cot=file["mode"] == "cot", language=file["language"]
                )


def _hash(scores):
    """Rounded, since the last digits of a sum may differ between machines."""
    return digest([[each.answer, {name: round(float(v), 6) for name, v in each.tally.items() if v}] for each in scores])


def present():
    hashes = {name: _hash(_of_kind(*case)) for name, case in KINDS.items()}
    hashes |= {name: _hash(_of_stored(*case)) for name, case in STORED.items()}
    hashes |= {name: _hash(_of_benchmark(name, *case)) for name, case in BENCHMARKS.items()}
    return {"version": SCORING_VERSION, "hashes": hashes | {"bridge": _hash(_of_bridge())}}


def recorded():
    return json.loads(RECORDED.read_bytes())


if __name__ == "__main__":
    now = present()
    if "--unreleased" not in sys.argv and now != recorded() and now["version"] <= recorded()["version"]:
        sys.exit("The scores have changed. Raise SCORING_VERSION in src/bedside/scoring/version.py first.")
    RECORDED.write_text(json.dumps(now, indent=1) + "\n")
