"""Each rater's means, their comments and their disagreements, worked out from the ratings."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from itertools import product
from statistics import fmean

from bedside.analysis.rater_feedback import Comment, Disagreement, RaterFeedback, RaterMean, VerdictCount
from bedside.review.folder import Review
from bedside.review.form import COMMENT, Form, Item
from bedside.review.rated import Rated, Share
from bedside.review.ratings import Ratings

# Ratings on a scale disagree when they are further apart than this share of it. From 1 to 5, that is two points.
_NEAR = 0.25


def _gap(form: Form, name: str, numbers: list[int]) -> float:
    """How far apart some ratings are, from 0 to 1. Any two verdicts are wholly apart, and "same" is between A and B."""
    if len(set(numbers)) < 2:
        return 0
    options = form.options(name)
    return 1 if form.kind_of(name) else (max(numbers) - min(numbers)) / (max(options) - min(options))


def disputed_questions(form: Form, item: Item, ratings: Ratings) -> dict[str, float]:
    """The questions about an item on which raters disagree, each with how widely. "Unsure" disagrees with nothing."""
    gaps = {name: _gap(form, name, ratings.numbers(item.code, name)) for name in form.asked(item)}
    return {name: gap for name, gap in gaps.items() if gap > _NEAR}


def _mean_of(rated: Rated, shares: Iterable[Share]) -> float:
    values, weights = zip(*shares, strict=True)
    return rated.scale.start + rated.scale.width * fmean(values, weights)


def rater_means(review: Review, ratings: Ratings) -> Iterator[RaterMean]:
    """What the review's scores would be with each rater alone. A targeted review has no scores."""
    for name in () if review.only else (*review.measures, *review.form.criteria):
        for rater, items in sorted(ratings.by_rater.items()):
            rated = Rated(review, Ratings({rater: items}), name)
            if not (given := [share for shares in rated.given.values() for share in shares]):
                continue
            shares = {
                system: [share for some in rated.by_case(system).values() for share in some]
                for system in review.systems
            }
            yield RaterMean(
                criterion=name,
                rater=rater,
                n=len(given),
                mean=None if review.form.choice else _mean_of(rated, given),
                by_system={system: _mean_of(rated, own) for system, own in shares.items() if own},
            )


def items_with_systems(review: Review) -> Iterator[tuple[Item, str, list[str]]]:
    """Each item with its case and systems. In a choice, an item may stand for several pairs."""
    for source in review.key:
        if source.item:
            systems = list(dict.fromkeys(answer.system for answer in source.answers))
            yield review.form.by_code[source.item], source.case, systems


def _disagreements(review: Review, ratings: Ratings) -> list[Disagreement]:
    found, form = [], review.form
    for item, case, systems in items_with_systems(review):
        if gaps := disputed_questions(form, item, ratings):
            marks = {rater: items.get(item.code, {}) for rater, items in sorted(ratings.by_rater.items())}
            given = {
                name: {rater: form.written(name, own[name]) for rater, own in marks.items() if name in own}
                for name in gaps
            }
            width = max(gaps.values()), len(gaps)
            found.append((width, Disagreement(item=item.code, case=case, systems=systems, ratings=given)))
    return [each for _, each in sorted(found, key=lambda pair: pair[0], reverse=True)]


def quoted_sentences(form: Form, item: Item, ratings: Ratings, rater: str) -> list[str]:
    """The sentences that a rater marked as wrong. In a choice, each has its side before it."""
    return [
        f"{each.heading[-1].upper()}: {each.text_in(item)}" if form.choice else each.text_in(item)
        for each in ratings.wrong_sentences(rater, item)
    ]


def _comments(review: Review, ratings: Ratings) -> Iterator[Comment]:
    for item, case, systems in items_with_systems(review):
        for rater, items in sorted(ratings.by_rater.items()):
            text = str(items.get(item.code, {}).get(COMMENT, ""))
            sentences = quoted_sentences(review.form, item, ratings, rater)
            if text or sentences:
                yield Comment(
                    item=item.code, case=case, systems=systems, rater=rater, text=text, wrong_sentences=sentences
                )


def _verdict_counts(review: Review, ratings: Ratings) -> Iterator[VerdictCount]:
    counts = defaultdict[tuple[str, str], Counter[frozenset[int]]](Counter)
    for source in review.key if review.only else ():
        verdicts = frozenset(ratings.numbers(source.item or "", review.form.verdict_question or ""))
        for answer in source.answers:
            if answer.mistake:
                counts[answer.system, answer.mistake.kind][verdicts] += 1
    for system, kind in product(review.systems, review.only):
        if own := counts.get((system, kind)):
            yield VerdictCount(
                system=system,
                drawn_as=kind,
                right=own[frozenset({1})],
                wrong=own[frozenset({0})],
                disputed=own[frozenset({0, 1})],
                no_verdict=own[frozenset()],
            )


def rater_feedback(review: Review, ratings: Ratings) -> RaterFeedback:
    return RaterFeedback(
        means=list(rater_means(review, ratings)),
        disagreements=_disagreements(review, ratings),
        comments=list(_comments(review, ratings)),
        verdicts=list(_verdict_counts(review, ratings)),
    )
