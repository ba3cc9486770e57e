"""The owner's view of reviews: how far they are, and their results."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path

from bedside.core.errors import pluralize
from bedside.output.tables import reviews as tables
from bedside.review import show
from bedside.review.folder import read_review
from bedside.review.ratings import read_ratings
from bedside.review.results import progress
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
    rated, raters = progress(review, read_ratings(folder, review.form))
    about = f"{pluralize(len(review.systems), 'system')} on {review.task}, by the rubric {review.rubric}"
    return ReviewLine(name=name, about=about, size=len(review.form.items), rated=rated, raters=raters)


def review_lines(request: PageRequest) -> list[ReviewLine]:
    lines, cache = [], request.cache
    for name, folder in cache.reviews().items():
        try:
            work = partial(_line, name, folder)
            lines.append(cache.remembered(("review line", name), cache.review_mark(folder), work, may_lag=True))
        except Exception as error:
            lines.append(ReviewLine(name=name, error=error_message(error)))
    return lines


def one_review(request: PageRequest) -> Page:
    name, cache = request.get("name"), request.cache
    if (folder := cache.reviews().get(name)) is None:
        raise NotFoundError("There is no such review. It may have been moved or deleted.")
    result = cache.remembered(("review", name), cache.review_mark(folder), partial(show, folder), may_lag=True)
    request.keep_live()
    return "review.html", {"name": name, "result": result, "tables": tables}
