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
from bedside.review.rater_feedback import disputed_questions, quoted_sentences, rater_means
from bedside.review.ratings import Ratings
from bedside.scoring.judging.findings import jury_verdict

_OPENINGS = (b"task,access,id,item,rater,", b'{"task":')


def _verdict_rows(form: Form, answer: Answer, marks: Marks) -> Iterator[dict[str, Any]]:
    for name, item in items_by_name(answer.findings).items():
        if name in marks:
            asked = {"question": name, "statement": item["text"], "points": item["points"]}
            yield asked | {"verdict": form.written(name, marks[name]), "judges_verdict": jury_verdict(item)}


def rating_rows(review: Review, ratings: Ratings) -> Iterator[dict[str, Any]]:
    form, means = review.form, list(rater_means(review, ratings))

    def means_for(rater: str, system: str, name: str = "rater_mean") -> dict[str, float | None]:
        return {f"{name}.{each.criterion}": each.by_system.get(system) for each in means if each.rater == rater}

    for source in (each for each in review.key if each.item):
        item = form.by_code[source.item or ""]
        disputed = ", ".join(disputed_questions(form, item, ratings)) or None
        for rater, items in sorted(ratings.by_rater.items()):
            marks, sentences = items.get(item.code, {}), quoted_sentences(form, item, ratings, rater)
            if not (marks or sentences):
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
            remarks = {"wrong_sentences": "\n".join(sentences) or None, "raters_disagree_on": disputed}
            rest = {**given, COMMENT: marks.get(COMMENT), **item.answers}
            if form.choice:
                a, b = (answer.system for answer in source.answers)
                own_means = means_for(rater, a, "rater_mean_a") | means_for(rater, b, "rater_mean_b")
                yield opening | {"system_a": a, "system_b": b} | rest | remarks | own_means
                continue
            for answer in source.answers:
                scores = {f"scores.{name}": value for name, value in answer.metrics.items()}
                drawn_as = {"drawn_as": answer.mistake.kind} if answer.mistake else {}
                own_means = means_for(rater, answer.system)
                yield opening | {"system": answer.system} | drawn_as | rest | scores | remarks | own_means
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
