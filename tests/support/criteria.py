"""A scripted judge of criteria, and the sheets that it judges."""

import csv
import json
from pathlib import Path

# Three cases whose scores are known from HealthBench's own functions. The judge finds met what is starred.
VECTORS = {
    "A": [(8, "accuracy", "*"), (4, "completeness", ""), (-6, "accuracy", "*")],
    "B": [(5, "completeness", ""), (-9, "accuracy", "*")],
    "C": [(3, "accuracy", "*"), (1, "completeness", "*")],
}


def rubrics(case):
    return [
        {"criterion": f"Criterion {case}{number}{star}", "points": points, "tags": [f"axis:{axis}", "level:example"]}
        for number, (points, axis, star) in enumerate(VECTORS[case])
    ]


class StarJudge:
    """Finds a criterion met if it ends in a star, and gives no verdict on one that ends in a question mark."""

    def __init__(self):
        self.asked, self.materials = [], []

        def star_judge(messages):
            (criterion,) = json.loads(messages[-1]["content"]).values()
            self.asked.append(criterion)
            self.materials.append(json.loads(messages[1]["content"]))
            if criterion.endswith("?"):
                return "That is hard to say."
            return json.dumps({"1": {"reason": "By its star.", "verdict": "met" if "*" in criterion else "not met"}})

        self.model = star_judge


def write_task(cells, keys="", **columns):
    """A task file whose sheet has these cells of criteria, by id."""
    with Path("cases.csv").open("w", newline="") as file:
        sheet = csv.writer(file)
        sheet.writerow(["id", "question", "criteria", *columns])
        for place, (case, cell) in enumerate(cells.items()):
            written = cell if isinstance(cell, str) else json.dumps(cell)
            sheet.writerow([case, f"Question {case}", written, *(values[place] for values in columns.values())])
    prompt = "" if "prompt" in keys else 'prompt = "{{ question }}"'
    Path("advice.toml").write_text(f'data = "cases.csv"\nid = "id"\ncriteria = "criteria"\n{prompt}\n{keys}')
    return "advice.toml"
