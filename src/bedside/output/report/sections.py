"""A report's sections of results. Each puts notices, tables and figures together, and holds aggregates only."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace

from bedside.analysis.comparisons import Comparison
from bedside.analysis.findings.differences import Differences
from bedside.analysis.findings.findings import Findings
from bedside.analysis.findings.lineups import MOST_FOR_ALL_PAIRS, Lineup
from bedside.analysis.ratings import ReviewResult
from bedside.analysis.sharing.gate import RULE
from bedside.core.errors import pluralize, some_of
from bedside.core.metrics import Estimate
from bedside.output.document import Block, Column, Figure, Row, Section, Table, Text, file_name
from bedside.output.report import figures
from bedside.output.report.evidence import Evidence
from bedside.output.report.terms import explained_metrics
from bedside.output.tables import SCORE
from bedside.output.tables import comparisons as comparison_tables
from bedside.output.tables import results as result_tables
from bedside.output.tables import reviews as review_tables

_MODEL, _VARIANT = Column("Model"), Column("Variant")
# More scores with their intervals do not fit side by side on a page.
_MOST_SCORES_IN_A_ROW = 4
_LEFT_OUT_OF_DIFFERENCES = (
    *(comparison_tables.FIRST_SCORE, comparison_tables.SECOND_SCORE),
    *(comparison_tables.TEST, comparison_tables.FLIPPED),
)


def _notices_on_scores(evidence: Evidence) -> Iterator[Text]:
    tasks_by_doubt = defaultdict[tuple[str, str], list[str]](list)
    for evaluation in evidence.evaluations:
        for doubt in evaluation.result.doubts:
            if doubt.text:
                tasks_by_doubt[evaluation.name, doubt.text].append(evaluation.part.task)
    for (name, text), tasks in tasks_by_doubt.items():
        yield Text(f"On {some_of(tasks, 3)}, {name} {text}.", "notice")
    for evaluation in evidence.evaluations:
        for correction in evaluation.result.corrections:
            if correction.moved:
                yield Text(f"{evaluation.name} on {evaluation.part.task}: {correction}", "notice")


def _scores_figures(results: result_tables.Results, *, of_one_task: bool) -> Iterator[Figure]:
    series = defaultdict[str, dict[str, Estimate]](dict)
    for system, result in results:
        legend, row = ("", system) if of_one_task else (system, result.task)
        series[legend][row] = result.metrics[result.primary]
    metrics = {result.descriptions[result.primary].label for _, result in results}
    axis = metrics.pop() if len(metrics) == 1 else "Primary metric"
    panel = figures.Panel(axis, series, limits=figures.percent_limits(series))
    return figures.forest_plots("scores", "Each task's primary metric, with its 95% interval.", [panel])


def _models_by_variants(lineup: Lineup, evidence: Evidence, name: str) -> Iterator[Table]:
    """A lineup's scores with a row for each model and a column for each variant, if any model has several."""
    systems = [system for system in lineup.systems if not system.is_baseline]
    names = [evidence.names[system.evaluations[0].part] for system in systems]
    if not any(each.variant for each in names):
        return
    rows: list[Row] = [
        {
            _MODEL: each.model if each.variant else str(each),
            _VARIANT: each.column or "default",
            SCORE: system.score or "withheld" * bool(system.evaluations[0].result.withheld),
        }
        for system, each in zip(systems, names, strict=True)
    ]
    table = Table(name, f"{lineup.task}: {lineup.description.label} of each model under each variant.", rows)
    table = table.pivot(_VARIANT, SCORE)
    variants = table.columns[1:]
    for number, start in enumerate(range(0, len(variants), _MOST_SCORES_IN_A_ROW), 1):
        part = table.only(_MODEL, *variants[start : start + _MOST_SCORES_IN_A_ROW])
        yield replace(part, name=f"{name}-{number}") if start else part


def _scored(evidence: Evidence) -> result_tables.Results:
    return [(system, result) for system, result in evidence.results() if result.stand_in or not result.withheld]


def scores(findings: Findings, evidence: Evidence) -> Section:
    """The scores with their doubts, the flow of cases, and the cost."""
    results, lineups = evidence.results(), findings.lineups
    drawn = [(system, result) for system, result in results if not result.withheld]
    with_reader = any(each.part.reader for each in evidence.evaluations)
    blocks: list[Block] = list(_notices_on_scores(evidence))
    for lineup in lineups:
        blocks += _models_by_variants(lineup, evidence, file_name("variants", lineup.task * (len(lineups) > 1)))
    blocks += [
        result_tables.overall_table([(name, each) for name, each in evidence.summaries() if each.tasks > 1]),
        result_tables.scores_table(results).without(result_tables.OUT_OF),
        *_scores_figures(drawn, of_one_task=len(evidence.by_task) == 1),
        result_tables.mistakes_table(_scored(evidence)),
        result_tables.flow_table(results, with_reader=with_reader),
        result_tables.usage_table(results),
    ]
    return Section.of("Scores", blocks)


def _sides(found: Differences, comparison: Comparison) -> list[str]:
    """The names of the later system and of the one that it is compared with."""
    return [found.name_of(side, comparison.task) for side in (comparison.second, comparison.first)]


def _notices_on_differences(found: Differences, lineups: Sequence[Lineup]) -> Iterator[Text]:
    for first, second in found.refused:
        sides = f"{second.name} is not compared with {first.name} on {first.part.task}"
        yield Text(f"{sides}: their cases, rules or scoring differ. `bedside compare` says how.", "notice")
    for first, second in found.withheld:
        sides = f"{second.name} against {first.name} on {first.part.task}"
        yield Text(f"The difference of {sides} is withheld, since {RULE}.", "notice")
    if crowded := [lineup.task for lineup in lineups if lineup.pairs_left_out()]:
        yield Text(
            f"With over {MOST_FOR_ALL_PAIRS} systems on {some_of(crowded, 3)}, each is compared only with the first "
            "and with the highest scorer. Holm's p of the primary metric still allows for every pair.",
            "notice",
        )
    # A note on one system comes with each of its pairs, and is given once.
    places = defaultdict[str, tuple[dict[str, None], dict[str, None]]](lambda: ({}, {}))
    for comparison in (*found.overall, *found.by_task):
        for note in comparison.notes:
            pairs, tasks = places[note]
            pairs[" against ".join(_sides(found, comparison))] = tasks[comparison.task] = None
    for note, (pairs, tasks) in places.items():
        yield Text(f"{some_of(pairs, 3)}, on {some_of(tasks, 3)}: {note}", "notice")


def _differences_figures(found: Differences, lineups: Sequence[Lineup], margin: float | None) -> Iterator[Figure]:
    """The difference of each pair on each lineup. A benchmark's single tasks are left to the table."""
    tasks = {lineup.task for lineup in lineups}
    comparisons = [each for each in (*found.overall, *found.by_task) if each.task in tasks]
    rows = {}
    for comparison in comparisons:
        gap, pair = comparison.metrics[comparison.primary], " minus ".join(_sides(found, comparison))
        rows[pair if len(tasks) == 1 else f"{comparison.task}: {pair}"] = Estimate(gap.difference, gap.low, gap.high)
    lines, caption = [0.0], "Paired differences in the primary metric, with 95% intervals."
    if margin is not None:
        lines += {margin if each.better == "lower" else -margin for each in comparisons if each.better}
        caption += " The dashed line is the margin."
    return figures.forest_plots("differences", caption, [figures.Panel("Difference in points", {"": rows}, lines)])


def _which_is_better(comparisons: Sequence[Comparison]) -> str:
    lower = dict.fromkeys(each.primary for each in comparisons if each.better == "lower")
    if not any(each.better for each in comparisons):
        return ""
    if lower:
        return f"A higher score is taken as better, except of {some_of(lower)}."
    return "A higher score is taken as better."


def differences(findings: Findings, margin: float | None) -> Section:
    """Each system against each earlier one of its task."""
    found, lineups, tables = findings.differences, findings.lineups, comparison_tables
    comparisons = [*found.overall, *found.by_task]
    primary = tables.differences_table(comparisons, found.name_of).without(*_LEFT_OUT_OF_DIFFERENCES)
    caption = "Each system against each earlier one, on the cases that both scored."
    if margin is not None:
        primary = primary.with_headings({tables.NON_INFERIOR: f"Non-inferior at {margin:g}"})
        caption = f"{caption} {_which_is_better(comparisons)}".strip()
    blocks: list[Block] = [
        *_notices_on_differences(found, lineups),
        replace(primary, caption=caption),
        *_differences_figures(found, lineups, margin),
    ]
    return Section.of("Differences", blocks)


def appendix(findings: Findings, evidence: Evidence) -> Section:
    """The long tables, which are for looking things up."""
    found, scored = findings.differences, _scored(evidence)
    explained = {metric.meaning for metric in explained_metrics(evidence.evaluations)}
    glossary = result_tables.glossary_table(scored)
    blocks = [
        result_tables.all_metrics_table(scored).without(result_tables.NAME),
        replace(glossary, rows=[row for row in glossary.rows if explained.isdisjoint(row.values())]),
        comparison_tables.all_differences_table(found.by_task, found.name_of).without(*_LEFT_OUT_OF_DIFFERENCES),
        comparison_tables.cases_needed_table([*found.overall, *found.by_task], found.name_of),
    ]
    return Section.of("Appendix", blocks)


def calibration(evidence: Evidence) -> Section:
    table = result_tables.calibration_table(evidence.results())
    drawn: list[Figure] = []
    for task, evaluations in evidence.by_task.items():
        systems = {each.name: each.result.calibration for each in evaluations if each.result.calibration}
        if systems and len(drawn) < figures.MOST_FIGURES:
            meanings = "; ".join(sorted({result_tables.meaning_of_right(each) for each in systems.values()}))
            caption = f"Calibration on {task}, with 95% intervals; {meanings}. The dashed line is perfect."
            drawn.append(Figure(file_name("calibration", task), caption, figures.calibration(systems)))
    return Section.of("Calibration", [table.without(result_tables.MEAN_CONFIDENCE, result_tables.SHARE_RIGHT), *drawn])


def stability(evidence: Evidence) -> Section:
    stabilities = evidence.gate.stability([evaluation.part for evaluation in evidence.evaluations])
    return Section.of("Stability", [comparison_tables.stability_table(stabilities, evidence.model_name)])


def review_in_words(review: ReviewResult) -> str:
    """How a review was done. Its raters are counted, and never named."""
    return (
        f"{pluralize(len(review.raters), 'rater')} rated {review.rated:,} of {pluralize(review.items, 'item')} from "
        f"{pluralize(review.cases, 'case')} of {review.task}, drawn with seed {review.seed} "
        "and shown blinded and shuffled."
    )


def _ratings_figures(review: ReviewResult, name: str, name_of: Callable[[str], str]) -> Iterator[Figure]:
    first = review.criteria[0]
    series = {
        name_of(system): {each.name: each.scores[system] for each in review.criteria if system in each.scores}
        for system in review.systems
    }
    axis = "Score, %" if first.title else review_tables.unit_of(review, first)
    panel = figures.Panel(axis, series, limits=first.scale or (0, 100))
    return figures.forest_plots(name, "The raters' scores, with 95% intervals.", [panel])


def _of_one_review(review: ReviewResult, name: str, name_of: Callable[[str], str]) -> Iterator[Block]:
    if review.complete:
        yield Text(review_in_words(review))
    else:
        yield Text(f"{review_in_words(review)} The review is incomplete.", "notice")
    if not review.raters:
        return
    if any(len(criterion.scores) < len(review.systems) for criterion in review.criteria):
        yield Text(f"Some of the raters' scores are withheld, since {RULE}.", "notice")
    tables = [
        review_tables.rating_scores_table(review, name_of),
        review_tables.rating_differences_table(review, name_of),
        review_tables.rater_agreement_table(review),
        review_tables.metric_agreement_table(review),
    ]
    first, *others = (replace(table, name=f"{name}-{table.name}") for table in tables)
    yield first
    has_one_axis = len({criterion.scale for criterion in review.criteria}) == 1
    if has_one_axis and first.rows:
        yield from _ratings_figures(review, name, name_of)
    for table in (review_tables.corrected_scores_table, review_tables.corrected_differences_table):
        corrected = table(review, name_of)
        yield replace(corrected, name=f"{name}-{corrected.name}")
    if notes := list(review_tables.correction_notes([each for one in review.criteria for each in one.corrected])):
        yield Text(" ".join(notes))
    yield from others


def ratings(evidence: Evidence) -> Section:
    """The clinicians' ratings in each review."""
    blocks: list[Block] = [
        Text(f"A review of {task} is withheld, since {RULE}.", "notice") for task in evidence.withheld_reviews
    ]
    for number, review in enumerate(evidence.reviews, 1):
        blocks += _of_one_review(review, f"review-{number}", evidence.reviewed_name)
    return Section.of("Ratings", blocks)
