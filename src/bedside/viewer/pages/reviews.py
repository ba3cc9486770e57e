"""The owner's view of reviews: how far they are, their results, and what raters said of single items."""

from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Any

from bedside.core.errors import pluralize
from bedside.output.tables import reviews as tables
from bedside.review.folder import kinds_in_words, read_review
from bedside.review.rater_feedback import disputed_questions, items_with_systems, rater_feedback
from bedside.review.ratings import read_ratings
from bedside.review.results import review_result
from bedside.review.roster import Roster
from bedside.review.sentences import Sentence
from bedside.review.verdict_sheet import commands_for
from bedside.viewer.item_layout import layout_of
from bedside.viewer.rendering import Page, error_message
from bedside.viewer.request import NotFoundError, PageRequest


@dataclass(frozen=True, kw_only=True)
class ReviewLine:
    """A review in the list on the first page."""

    name: str
    about: str = ""
    size: int = 0
    rated: int = 0
    raters: Mapping[str, int] = field(default_factory=dict)
    error: str = ""


def _line(name: str, folder: Path) -> ReviewLine:
    review = read_review(folder)
    roster = Roster(folder, review.form, read_ratings(folder, review.form))
    about = f"{pluralize(len(review.systems), 'system')} on {review.task}, by the rubric {review.rubric}"
    if review.only:
        about += f", with only {kinds_in_words(review.only)} answers"
    raters = roster.begun | roster.waiting_for
    return ReviewLine(name=name, about=about, size=len(review.form.items), rated=roster.rated, raters=raters)


def review_lines(request: PageRequest) -> list[ReviewLine]:
    lines, cache = [], request.cache
    for name, folder in cache.reviews().items():
        try:
            work = partial(_line, name, folder)
            lines.append(cache.remembered(("review line", name), cache.review_mark(folder), work, may_lag=True))
        except Exception as error:
            lines.append(ReviewLine(name=name, error=error_message(error)))
    return lines


def _results(folder: Path) -> dict[str, Any]:
    review = read_review(folder)
    ratings = read_ratings(folder, review.form)
    return {
        "result": review_result(folder, review, ratings),
        "feedback": rater_feedback(review, ratings),
        "commands": commands_for(folder, review),
    }


def _one_item(folder: Path, code: str) -> dict[str, Any]:
    review = read_review(folder)
    form, ratings = review.form, read_ratings(folder, review.form)
    if not (behind := [each for each in items_with_systems(review) if each[0].code == code]):
        raise NotFoundError("There is no such item. The review may have been drawn anew.")
    item, case, _ = behind[0]
    raters = [rater for rater in sorted(ratings.by_rater) if code in ratings.of(rater)]
    marked_by = defaultdict[Sentence, list[str]](list)
    for rater in raters:
        for sentence in ratings.wrong_sentences(rater, item):
            marked_by[sentence].append(rater)
    return {
        "form": form,
        "item": item,
        "case": case,
        "systems": [tables.systems_in_words(systems, choice=form.choice) for _, _, systems in behind],
        "marks": {rater: ratings.of(rater)[code] for rater in raters},
        "marked_by": marked_by,
        "disputed": disputed_questions(form, item, ratings),
        "layout": layout_of(item, marked_by),
    }


def one_review(request: PageRequest) -> Page:
    name, cache = request.get("name"), request.cache
    if (folder := cache.reviews().get(name)) is None:
        raise NotFoundError("There is no such review. It may have been moved or deleted.")
    mark = cache.review_mark(folder)
    if code := request.get("item"):
        return "review_item.html", {"name": name, **_one_item(folder, code)}
    results = cache.remembered(("review", name), mark, partial(_results, folder), may_lag=True)
    request.keep_live()
    return "review.html", {"name": name, "tables": tables, **results}
