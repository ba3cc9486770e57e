"""A review's result in a terminal."""

import shlex

from bedside.analysis.rater_feedback import RaterFeedback
from bedside.analysis.ratings import CriterionResult, ReviewResult
from bedside.core.errors import pluralize
from bedside.output.document import Table
from bedside.output.tables import METRIC, SCORE
from bedside.output.tables import reviews as tables
from bedside.output.terminal import print_notes, render, say

_MOST_DISAGREEMENTS = 20


def _print_criterion(review: ReviewResult, feedback: RaterFeedback, criterion: CriterionResult) -> None:
    def own_rows(table: Table) -> Table:
        return table.where(tables.CRITERION, criterion.name).without(tables.CRITERION, tables.UNIT)

    say(f"\n{criterion.name}: {criterion.question}", "bold")
    render(own_rows(tables.rating_scores_table(review)).with_headings({SCORE: tables.unit_of(review, criterion)}))
    render(own_rows(tables.rating_differences_table(review)))
    render(tables.rater_means_table(review, feedback, criterion))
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
    if review.waiting_for:
        waiting = (f"{rater} ({count:,} of {review.items:,} rated)" for rater, count in review.waiting_for.items())
        say(f"Waiting for {', '.join(waiting)}.")
    if review.waiting_for and review.rated == review.items:
        say(f"To go on without a rater: bedside review excuse {shlex.quote(str(review.path))} NAME", "dim")


def _print_disagreements(review: ReviewResult, feedback: RaterFeedback) -> None:
    if feedback.disagreements:
        say(f"\nRaters disagree on {pluralize(len(feedback.disagreements), 'item')}, the widest first:", "bold")
        render(tables.disagreements_table(review, feedback.disagreements[:_MOST_DISAGREEMENTS]))
    if rest := feedback.disagreements[_MOST_DISAGREEMENTS:]:
        say(f"--json, the viewer and the export have the other {len(rest):,} too.", "dim")


def _print_comments(review: ReviewResult, feedback: RaterFeedback, *, quote: bool) -> None:
    if not feedback.comments:
        return
    say(
        f"\nComments and sentences marked as wrong, on {pluralize(len({c.item for c in feedback.comments}), 'item')}:",
        "bold",
    )
    if not quote:
        say("They may quote restricted case text. Add --comments to print them, or see the viewer or the export.")
        return
    for each in feedback.comments:
        say(f"\n{each.rater} on {each.case} ({tables.systems_in_words(each.systems, choice=review.choice)}):")
        for line in (*each.text.splitlines(), *(f"Wrong: {sentence}" for sentence in each.wrong_sentences)):
            say(f"  {line}")
    say()


def print_review(review: ReviewResult, feedback: RaterFeedback, *, quote: bool) -> None:
    """Print a review's result. Only with `quote` does that include the raters' comments."""
    print_standing(review)
    if review.raters:
        for criterion in review.criteria:
            _print_criterion(review, feedback, criterion)
        for note in tables.correction_notes([each for criterion in review.criteria for each in criterion.corrected]):
            say(note, "dim")
    render(tables.verdict_counts_table(feedback))
    _print_disagreements(review, feedback)
    _print_comments(review, feedback, quote=quote)
    print_notes(review.notes)
    if review.credit:
        say(f"Data: {review.credit}", "dim")
