"""A triage study to report on. Its cases are model-written, and its systems' answers are drawn at random."""

import csv
import io
import random
from pathlib import Path

import pytest
from PIL import Image

import bedside
from bedside.output.report.images import Images

URGENT, ROUTINE = "紧急", "routine"
SITES = ("北京协和医院", "さくらクリニック", "St Mary's")
TASK = f"""
data = "notes.csv"
id = "id"
prompt = "{{{{ note }}}}"
reference = "label"
answer = "label"
labels = ["{URGENT}", "{ROUTINE}"]
"""


@pytest.fixture
def _no_drawing(monkeypatch):
    """Saving figures takes most of a report's time, and they are drawn from the same scores as its tables."""
    Image.new("L", (8, 1)).save(blank := io.BytesIO(), "png")
    images = Images(svg=b"", pdf=b"", png=blank.getvalue())
    monkeypatch.setattr("bedside.output.report.folder.images_of", lambda drawing: images)


def write_rows(path, rows):
    with Path(path).open("w", newline="", encoding="utf-8") as file:
        writer = csv.DictWriter(file, rows[0])
        writer.writeheader()
        writer.writerows(rows)


def patients(number, extra=f'positive = "{URGENT}"', seed=0, *, groups=False):
    """Write triage.toml and its notes, and return those. A report takes twice as long on cases with `groups`."""
    chance = random.Random(seed)
    rows = [
        {
            "id": f"c{index}",
            "note": f"Confidential note {index}",
            "label": URGENT if chance.random() < 0.4 else ROUTINE,
            "age": chance.randint(18, 99),
            "sex": chance.choice("fm"),
            "site": chance.choice(SITES),
        }
        for index in range(number)
    ]
    write_rows("notes.csv", rows)
    Path("triage.toml").write_text(TASK + 'group_by = ["age", "sex", "site"]\n' * groups + extra, encoding="utf-8")
    return rows


def answer(row, skill, seed):
    """An answer that is right with the chance `skill`, which is a number or a function of the case."""
    is_right = random.Random(f"{seed} {row['id']}").random() < (skill(row) if callable(skill) else skill)
    return URGENT if is_right == (row["label"] == URGENT) else ROUTINE


def misses_the_old(row):
    return 0.24 if row["age"] >= 80 and row["label"] == URGENT else 0.86


def system(name, rows, skill, *, silent=0, failed=0, out=None, **options):
    """Score a system that gives no answer to the first `silent` cases, and whose calls fail on the last `failed`."""
    out = out or name
    outputs = [
        {
            "id": row["id"],
            "output": "?" if index < silent else answer(row, skill, out),
            "error": "failed" * (index >= len(rows) - failed),
        }
        for index, row in enumerate(rows)
    ]
    write_rows(f"{out}.csv", [each | {"output": ""} if each["error"] else each for each in outputs])
    return bedside.score("triage.toml", predictions=f"{out}.csv", model_name=name, out=out, **options)


def findings(*runs, **options):
    """The findings of a report on these runs, as plain text."""
    page = bedside.report(*runs, out=options.pop("out", "report"), **options)
    return page.with_name("findings.md").read_text(encoding="utf-8").replace("\\", "").replace("**", "")
