"""Hospitals that score models on notes of their own, and hand in a summary. All notes are model-written."""

import json
import re
from pathlib import Path

import bedside

TASK = 'data = "notes.csv"\nid = "id"\nreference = "label"\nanswer = "label"\n'
LABELS = ("urgent", "routine")


def write_task(folder, cases, *, labels=LABELS, positive="urgent", prompt="{{ note }}", urgent=None, extra=""):
    """Every other case is urgent, or else the first `urgent` ones."""
    Path(folder).mkdir(parents=True, exist_ok=True)
    wanted = (LABELS[number % 2 if urgent is None else number >= urgent] for number in range(cases))
    rows = (f"{number},{folder} case {number} is {label},{label}\n" for number, label in enumerate(wanted))
    Path(folder, "notes.csv").write_text("id,note,label\n" + "".join(rows))
    keys = {"labels": labels, "positive": positive, "prompt": prompt}
    written = "".join(f"{key} = {json.dumps(value)}\n" for key, value in keys.items())
    (task := Path(folder, "triage.toml")).write_text(TASK + written + extra)
    return task


def wrong_on_the_first(mistakes):
    def reply(messages):
        number, label = re.search(r"case (\d+) is (\w+)", messages[-1]["content"]).groups()
        return LABELS[label == "urgent"] if int(number) < mistakes else label

    return reply


def hospital(name, cases, mistakes, *, folder=None, options=None, **task):
    """The summary of a hospital, at which each model makes so many `mistakes`. A model with None is a baseline."""
    folder = folder or name
    file = write_task(folder, cases, **task)
    for number, (model, count) in enumerate(mistakes.items()):
        out = Path(folder, "runs", str(number))
        if count is None:
            bedside.run(file, model, out=out)
        else:
            bedside.run(file, wrong_on_the_first(count), model_name=model, out=out, **options or {})
    return bedside.export(Path(folder, "runs"), format="summary", out=Path(folder, "summary.json"), hospital=name)
