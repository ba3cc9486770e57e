"""A review's result in a terminal."""

from bedside.analysis.ratings import CriterionResult, ReviewResult
from bedside.core.errors import pluralize
from bedside.output.document import Table
from bedside.output.tables import METRIC, SCORE
from bedside.output.tables import reviews as tables
from bedside.output.terminal import print_notes, render, say


def _print_criterion(review: ReviewResult, criterion: CriterionResult) -> None:
    def own_rows(table: Table) -> Table:
        return table.where(tables.CRITERION, criterion.name).without(tables.CRITERION, tables.UNIT)

    say(f"\n{criterion.name}: {criterion.question}", "bold")
    render(own_rows(tables.rating_scores_table(review)).with_headings({SCORE: tables.unit_of(review, criterion)}))
    render(own_rows(tables.rating_differences_table(review)))
    say(tables.agreement_words(criterion))
    render(own_rows(tables.metric_agreement_table(review)).with_headings({METRIC: "Against the raters"}))
    _, weaker = tables.leading_metrics(criterion)
    if weaker:
        say(f"--json has {pluralize(len(weaker), 'weaker metric')} too.", "dim")
    for grader in dict.fromkeys(map(tables.grader_of, criterion.corrected)):
        say(f"\nWith {grader}:")
        for table in (tables.corrected_scores_table(review), tables.corrected_differences_table(review)):
            rows = own_rows(table.where(tables.GRADER, grader)).without(tables.GRADER)
            render(rows.with_headings({SCORE: tables.unit_of(review, criterion), tables.WORTH: "Worth"}))


def print_standing(review: ReviewResult) -> None:
    """Print what a review is of, and how far its raters are."""
    title, rated = f"{review.task}, review by the rubric {review.rubric}", "None is rated yet."
    if review.raters:
        raters = ", ".join(f"{rater}: {count:,}" for rater, count in review.raters.items())
        rated = f"Rated: {review.rated:,} ({raters})."
        if not review.complete:
            title += ": INCOMPLETE"
    say(title, "bold")
    say(
        f"{pluralize(review.items, 'item')} from {pluralize(review.cases, 'case')} and "
        f"{pluralize(len(review.systems), 'system')}, with seed {review.seed}. {rated}"
    )


def print_review(review: ReviewResult) -> None:
    print_standing(review)
    if review.raters:
        for criterion in review.criteria:
            _print_criterion(review, criterion)
        for note in tables.correction_notes([each for criterion in review.criteria for each in criterion.corrected]):
            say(note, "dim")
    print_notes(review.notes)
    if review.credit:
        say(f"Data: {review.credit}", "dim")
