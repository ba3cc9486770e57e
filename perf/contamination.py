"""The contamination check on a small real model, before and after it is fine-tuned on half of some real dialogues.

Run it from the checkout: python -m perf.contamination [MTS_DIALOG_FOLDER]
"""

import csv
import json
import sys
import tempfile
from itertools import islice
from pathlib import Path

import bedside
from tests.support.memorising import memorise

MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"
EACH, STEPS = 20, 20
TASK = """
data = "cases.jsonl"
prompt = "{{ text }}"
reference = "half"
answer = "text"
group_by = "half"
access = "open"
"""

if __name__ == "__main__":
    data = Path(sys.argv[1]) if sys.argv[1:] else bedside.data.fetch("mts-dialog")
    with next(data.rglob("MTS-Dialog-ValidationSet.csv")).open(encoding="utf-8") as file:
        dialogues = (row["dialogue"].strip() for row in csv.DictReader(file))
        texts = list(islice((text for text in dialogues if len(text.split()) >= 40), 2 * EACH))
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        rows = ({"text": text, "half": "fresh" if number % 2 else "trained"} for number, text in enumerate(texts))
        (folder / "cases.jsonl").write_text("\n".join(map(json.dumps, rows)))
        (folder / "task.toml").write_text(TASK)
        tuned = memorise(MODEL, texts[::2], folder / "tuned", steps=STEPS, rate=3e-4)
        for stage, model in (("before", f"hf/{MODEL}"), ("after", tuned)):
            run = bedside.contamination(folder / "task.toml", model, out=folder / stage, progress=False)
            for group in bedside.show(run, by="half").results[0].groups:
                scores = (f"{name} {e.value:.0f} ({e.low:.0f} to {e.high:.0f})" for name, e in group.metrics.items())
                print(f"{stage:7}{group.value:8} n={group.n}", *scores, sep="  ")
