"""The tables of a review by clinicians: scores, differences, and the agreement of raters and of metrics."""

from collections.abc import Callable, Iterator, Mapping, Sequence

from bedside.analysis.rater_feedback import Disagreement, RaterFeedback
from bedside.analysis.ratings import FEWEST_RATED, CorrectedScore, CriterionResult, MetricAgreement, ReviewResult
from bedside.core.errors import pluralize
from bedside.core.metrics import Estimate
from bedside.output.document import Column, Row, Table
from bedside.output.formatting import with_interval
from bedside.output.tables import AGAINST, CASES, DIFFERENCE, DOUBTS, METRIC, P_VALUE, SCORE, SYSTEM

CRITERION = Column("Criterion")
UNIT = Column("Unit")
GRADER = Column("Grader")
BY = Column("By")
WORTH = Column("Worth, in ratings", "count", optional=True)
RATER = Column("Rater")

_MOST_METRICS = 5


def unit_of(review: ReviewResult, criterion: CriterionResult) -> str:
    """What the scores on a criterion are."""
    if criterion.scale:
        return "Mean, {} to {}".format(*criterion.scale)
    if criterion.title:
        return f"{criterion.title}, %"
    return "Wins, %" if review.choice else "Yes, %"


def agreement_words(criterion: CriterionResult) -> str:
    """How well the raters agree on a criterion, as a sentence."""
    items = pluralize(criterion.rated_twice, "item")
    if not criterion.rated_twice:
        return "No item has two ratings, so the raters' agreement is not known."
    if criterion.alpha.value is None:
        return f"All ratings of the {items} rated twice are the same, so Krippendorff's alpha is undefined."
    return f"Raters' agreement: Krippendorff's alpha is {with_interval(criterion.alpha)}, over {items}."


def leading_metrics(criterion: CriterionResult) -> tuple[list[MetricAgreement], list[MetricAgreement]]:
    """The few metrics that agree best with the raters, with every judge of this criterion; and the other metrics."""
    leading = [each for place, each in enumerate(criterion.metrics) if place < _MOST_METRICS or each.offset]
    return leading, [each for each in criterion.metrics if each not in leading]


def rating_scores_table(review: ReviewResult, name_of: Callable[[str], str] = str) -> Table:
    rows: list[Row] = [
        {CRITERION: criterion.name, UNIT: unit_of(review, criterion), SYSTEM: name_of(system), SCORE: score}
        for criterion in review.criteria
        for system, score in criterion.scores.items()
    ]
    return Table("scores", "The raters' scores.", rows)


def rating_differences_table(review: ReviewResult, name_of: Callable[[str], str] = str) -> Table:
    rows: list[Row] = [
        {
            CRITERION: criterion.name,
            SYSTEM: name_of(gap.second),
            AGAINST: name_of(gap.first),
            CASES: gap.n,
            DIFFERENCE: gap.difference,
            P_VALUE: gap.p_value,
        }
        for criterion in review.criteria
        for gap in criterion.differences
    ]
    return Table("differences", "Paired differences in the ratings. The p-values are not corrected.", rows, folded=True)


def grader_of(score: CorrectedScore, name_of: Callable[[str], str] = str) -> str:
    return f"the {'rule' if score.is_rule else 'judge'} {name_of(score.grader)}"


def three_rows(score: CorrectedScore) -> Iterator[tuple[str, int, Estimate, float | None]]:
    """Each row's name, its number of cases, its estimate and what it is worth in ratings."""
    yield "Rule alone" if score.is_rule else "Judge alone", score.judged, score.judge, None
    yield "Clinicians alone", score.rated, score.clinicians, None
    if score.corrected:
        yield "Corrected", score.cases, score.corrected, score.worth


def correction_notes(scores: list[CorrectedScore]) -> Iterator[str]:
    """What a reader needs to know of these rows, in sentences."""
    if any(each.worth is not None for each in scores):
        yield (
            '"Corrected" is what the clinicians would give all the cases. Its worth is the number of cases that they '
            "would have to rate for so narrow an interval without the grader."
        )
    if any(each.worth is not None and round(each.worth) <= each.rated for each in scores):
        yield "Where that is no more than they did rate, the grader has not helped, and their own row is as good."
    if any(each.corrected and each.worth is None for each in scores):
        yield "Where the clinicians rated all the cases, or all but one patient's, the corrected score is theirs."
    if any(each.corrected is None for each in scores):
        yield f"A corrected score needs rated cases of at least {FEWEST_RATED} patients. Rate or draw more."
    if any(each.doubts for each in scores):
        yield (
            'Where drawn cases are unfinished or many are "unsure", the rated ones may not be a random sample, and '
            "then neither the clinicians' score nor the corrected one holds for all cases."
        )


def _corrected_rows(review: ReviewResult, name_of: Callable[[str], str], *, differences: bool) -> Iterator[Row]:
    for criterion in review.criteria:
        for score in (each for each in criterion.corrected if (each.against is not None) == differences):
            opening = {CRITERION: criterion.name, GRADER: grader_of(score, name_of), SYSTEM: name_of(score.system)}
            if score.against is not None:
                opening[AGAINST] = name_of(score.against)
            for place, (by, cases, estimate, worth) in enumerate(three_rows(score)):
                figures: Row = {BY: by, CASES: cases, DIFFERENCE if differences else SCORE: estimate, WORTH: worth}
                yield {**opening, **figures, DOUBTS: ", ".join(score.doubts) if place else ""}


def corrected_scores_table(review: ReviewResult, name_of: Callable[[str], str] = str) -> Table:
    rows = list(_corrected_rows(review, name_of, differences=False))
    return Table("corrected", "Scores by a judge or a rule, corrected by the raters.", rows)


def corrected_differences_table(review: ReviewResult, name_of: Callable[[str], str] = str) -> Table:
    rows = list(_corrected_rows(review, name_of, differences=True))
    return Table("corrected-differences", "Paired differences by a judge or a rule, corrected by the raters.", rows)


def rater_agreement_table(review: ReviewResult) -> Table:
    question, twice = Column("Question"), Column("Items rated twice", "count")
    alpha = Column("Krippendorff's alpha", "score")
    rows: list[Row] = [
        {CRITERION: each.name, question: each.question, twice: each.rated_twice, alpha: each.alpha}
        for each in review.criteria
    ]
    return Table("agreement", "Agreement between the raters.", rows)


def metric_agreement_table(review: ReviewResult) -> Table:
    n, spearman, pearson = Column("n", "count"), Column("Spearman", "score"), Column("Pearson", "score")
    offset = Column("Rates higher by", "difference", optional=True)
    rows: list[Row] = [
        {
            CRITERION: criterion.name,
            METRIC: each.metric,
            n: each.n,
            spearman: each.spearman,
            pearson: each.pearson,
            offset: each.offset,
        }
        for criterion in review.criteria
        for each in leading_metrics(criterion)[0]
    ]
    return Table("metrics", "The automatic metrics and judges that agree best with the raters.", rows, folded=True)


# For the review's owner alone, since these name raters and cases


def rater_means_table(review: ReviewResult, feedback: RaterFeedback, criterion: CriterionResult) -> Table:
    n, overall = Column("Items", "count"), Column("All answers", "number", optional=True)
    systems = {system: Column(system, "number") for system in review.systems}
    rows: list[Row] = []
    for each in (each for each in feedback.means if each.criterion == criterion.name):
        by_system: Row = {column: each.by_system.get(system) for system, column in systems.items()}
        # With one system, its column says the same.
        rows.append({RATER: each.rater, n: each.n, overall: each.mean if len(systems) > 1 else None, **by_system})
    return Table("raters", "Each rater's own mean.", rows)


def systems_in_words(systems: Sequence[str], *, choice: bool) -> str:
    """Who gave an item's answer, or in a choice its two answers."""
    return "A: {}, B: {}".format(*systems) if choice else ", ".join(systems)


def ratings_in_words(ratings: Mapping[str, str]) -> str:
    return ", ".join(f"{rating} by {rater}" for rater, rating in ratings.items())


def disagreements_table(review: ReviewResult, disagreements: Sequence[Disagreement]) -> Table:
    case, question, ratings = Column("Case"), Column("Question"), Column("Ratings")
    rows: list[Row] = [
        {
            case: each.case,
            SYSTEM: systems_in_words(each.systems, choice=review.choice),
            question: name,
            ratings: ratings_in_words(given),
        }
        for each in disagreements
        for name, given in each.ratings.items()
    ]
    return Table("disagreements", "The items on which raters disagree.", rows)


def verdict_counts_table(feedback: RaterFeedback) -> Table:
    drawn_as = Column("Scored as")
    counts = [Column(heading, "count") for heading in ("Raters: right", "Raters: wrong", "Disagree", "No verdict")]
    rows: list[Row] = [
        {
            SYSTEM: each.system,
            drawn_as: each.drawn_as,
            **dict(zip(counts, (each.right, each.wrong, each.disputed, each.no_verdict), strict=True)),
        }
        for each in feedback.verdicts
    ]
    return Table("verdicts", "What the raters made of the drawn answers.", rows)
