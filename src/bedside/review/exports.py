"""The ratings with their key: one row for each rater and answer, or pair of answers.

Each of an answer's own criteria, facts and claims has a further row.
"""

import csv
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from bedside.core.encoding import to_json, well_formed
from bedside.files.cells import escape_formula
from bedside.review.folder import Answer, Review
from bedside.review.form import COMMENT, Form, Marks
from bedside.review.own_questions import items_by_name
from bedside.review.ratings import Ratings
from bedside.scoring.judging.findings import jury_verdict

_OPENINGS = (b"task,access,id,item,rater,", b'{"task":')


def _verdict_rows(form: Form, answer: Answer, marks: Marks) -> Iterator[dict[str, Any]]:
    for name, item in items_by_name(answer.findings).items():
        if name in marks:
            asked = {"question": name, "statement": item["text"], "points": item["points"]}
            yield asked | {"verdict": form.written(name, marks[name]), "judges_verdict": jury_verdict(item)}


def rating_rows(review: Review, ratings: Ratings) -> Iterator[dict[str, Any]]:
    form = review.form
    for source in review.key:
        for rater, items in sorted(ratings.by_rater.items()):
            if not (source.item and (marks := items.get(source.item))):
                continue
            opening = {
                "task": review.task,
                "access": review.access,
                "id": source.case,
                "item": source.item,
                "rater": rater,
            }
            given = {
                name: marks.get(name) if each.scale else form.written(name, marks.get(name)) or None
                for name, each in form.criteria.items()
            }
            rest = {**given, COMMENT: marks.get(COMMENT), **form.by_code[source.item].answers}
            if form.choice:
                yield opening | {"system_a": source.answers[0].system, "system_b": source.answers[1].system} | rest
                continue
            for answer in source.answers:
                scores = {f"scores.{name}": value for name, value in answer.metrics.items()}
                yield opening | {"system": answer.system} | rest | scores
                yield from (opening | {"system": answer.system} | row for row in _verdict_rows(form, answer, marks))


def is_export(path: Path) -> bool:
    with path.open("rb") as file:
        first = file.readline(1 << 16).removeprefix(b"\xef\xbb\xbf")
    return first.startswith(_OPENINGS) and b"rater" in first


def write_jsonl(rows: list[dict[str, Any]], path: Path) -> None:
    path.write_bytes(b"".join(to_json(row) + b"\n" for row in rows))


def write_csv(rows: list[dict[str, Any]], path: Path) -> None:
    with path.open("w", encoding="utf-8-sig", newline="") as file:
        writer = csv.DictWriter(file, list(dict.fromkeys(name for row in rows for name in row)))
        writer.writeheader()
        for row in rows:
            writer.writerow(
                {name: escape_formula(well_formed(v)) if isinstance(v, str) else v for name, v in row.items()}
            )
