"""The example study, and two scripted models for it whose mistakes are known."""

import csv
import json
import shutil
from pathlib import Path

from tests.support.scripted import chat

EXAMPLE = Path(__file__).parents[2] / "examples/study"


def copy_example():
    """Put the example's files in the working directory, and return a script for a server that answers its cases.

    `small` gets every third case wrong, or every fourth after reasoning. With the labels reversed it also gives no
    answer to the first two. `large` gets only the last of BRIDGE's cases wrong.
    """
    shutil.copytree(EXAMPLE, ".", dirs_exist_ok=True)
    with Path("referrals.csv").open() as file:
        cases = {row["referral"]: (number, row["clinic"]) for number, row in enumerate(csv.DictReader(file), 1)}
    for path in Path("bridge-stand-in").glob("*.json"):
        cases |= {row["input"]: (row["id"], row["output"]) for row in json.loads(path.read_text())}

    def script(seen):
        asked, model = json.dumps(seen.body["messages"]), seen.body["model"]
        number, answer = next(known for text, known in cases.items() if text in seen.last)
        cue, _, label = answer.rpartition(": ")
        if model == "small" and "from: rheumatology" in asked and number <= 2:
            return chat("Hmm.") | {"model": model}
        is_wrong = number % (4 if "step by step" in asked else 3) == 0 if model == "small" else cue and number == 8
        if is_wrong:
            label = {"Yes": "No", "No": "Yes", "neurology": "cardiology"}.get(label, "neurology")
        return chat(f"Result: {cue}: {label}" if cue else f"Answer: {label}") | {"model": model}

    return script
