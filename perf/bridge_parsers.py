"""How the CPU time of BRIDGE's parsers grows with a long, repetitive answer. Linear growth gives a ratio near 1.

Run it from the checkout: python perf/bridge_parsers.py
"""

import time

from bedside.benchmarks.bridge.scorer import parser_for, scorer_for
from bedside.benchmarks.bridge.table import table, task_key

SHORT, GROWTH = 5_000, 16
# Every family, and every variant of a record's shapes.
TASKS = (
    *(
        "MIMIC-III Outcome.LoS",
        "MedSTS",
        "MIMIC-IV DiReCT.PDD",
        "CARES-ICD10 Chapter",
        "CARES ICD10 Block",
        "CBLUE-CDN",
    ),
    *("Medication extraction", "Cantemis-NER", "CHIP-CDEE", "CAS-label", "n2c2 2018-ADE&medication"),
    *("MIMIC-IV BHC", "CAS-evidence"),
)
UNITS = (
    *" \n:,;.'\"*[0a咳",
    *(": ", ", ", ":,", ":[", "],", "; ", ". ", ".)", "a:b,", "x: y, ", "\n ", "1.", "m51/", "not ", "or ", "“"),
    *("result:", "\nResult ", "analysis:", "<think>", "</think>"),
)


def answers(form, length):
    cue = f"{form.cue or form.prefix or (form.fields or ['a'])[0]}:"
    for unit in (*UNITS, cue, f"{cue} ", f"{cue} x, ", *(f"{label} " for label in form.labels[:1])):
        body = unit * (length // len(unit))
        yield from (f"{lead}{body}{tail}" for lead, tail in (("", ""), (cue, "x"), ("Analysis: 4.", "x")))


def seconds(work, text):
    times = []
    for _ in range(2):
        started = time.process_time()
        work(text)
        times.append(time.process_time() - started)
    return min(times)


def worst_growth(task, rules):
    card = table()[task_key(task)]
    spec = {"format": card.format, "repairs": card.repairs, "cot": True, "language": "en", "bertscore": False}
    parser = parser_for(spec, rules)
    scorer = parser.form.family == "text" and scorer_for(spec, rules)
    work = (lambda text: scorer.score({"pred": text}, "bhc: he went home.")) if scorer else parser.answer
    pairs = zip(answers(parser.form, SHORT), answers(parser.form, SHORT * GROWTH), strict=True)
    timed = [(seconds(work, short), seconds(work, long), short[:24]) for short, long in pairs]
    # Below 0.1 ms, the clock says more than the parser.
    growth, text = max((long / max(short, 1e-4) / GROWTH, text) for short, long, text in timed)
    return growth, max(long for _, long, _ in timed), text


if __name__ == "__main__":
    print(f"CPU per character at {SHORT * GROWTH:,} characters over that at {SHORT:,}; quadratic would be {GROWTH}")
    for task in TASKS:
        for rules in ("paper", "corrected"):
            growth, slowest, text = worst_growth(task, rules)
            print(f"{task:26} {rules:10} worst ratio {growth:4.1f} on {text!r:32} slowest {1000 * slowest:5.0f} ms")
