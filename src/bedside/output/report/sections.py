"""A report's sections of results. Each puts notices, tables and figures together, and holds aggregates only."""

import logging
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace

from bedside.analysis.cases import CaseScores
from bedside.analysis.compared_runs import Pair, compare_parts
from bedside.analysis.comparisons import Comparison
from bedside.analysis.error_costs import BESIDE_THE_PRIMARY, ErrorCosts
from bedside.analysis.groups import Grouping
from bedside.analysis.questions import Questions
from bedside.analysis.ratings import ReviewResult
from bedside.analysis.results import Analysis
from bedside.analysis.sharing.gate import RULE
from bedside.core.errors import pluralize, some_of
from bedside.core.metrics import Estimate
from bedside.output.document import Block, Figure, Section, Text, file_name
from bedside.output.redaction import without_folders, without_paths
from bedside.output.report import figures
from bedside.output.report.evidence import Evidence
from bedside.output.tables import comparisons as comparison_tables
from bedside.output.tables import results as result_tables
from bedside.output.tables import reviews as review_tables

_log = logging.getLogger("bedside")

_MOST_FIGURES = 6


def _notices_on_scores(evidence: Evidence) -> Iterator[Text]:
    tasks_by_doubt = defaultdict[tuple[str, str], list[str]](list)
    for finding in evidence.findings:
        for doubt in finding.result.doubts:
            if doubt.text:
                tasks_by_doubt[finding.name, doubt.text].append(finding.part.task)
    for (name, text), tasks in tasks_by_doubt.items():
        yield Text(f"On {some_of(tasks, 3)}, {name} {text}.", "notice")
    for finding in evidence.findings:
        for correction in finding.result.corrections:
            if correction.moved:
                yield Text(f"{finding.name} on {finding.part.task}: {correction}", "notice")


def _meanings(results: result_tables.Results) -> Iterator[Text]:
    """What the metrics in the table of scores mean."""
    for each in dict.fromkeys(result.descriptions[result.leading] for _, result in results):
        if each.meaning:
            yield Text(f"{each.title}: {each.meaning}")


def _scores_figure(results: result_tables.Results, *, of_one_task: bool) -> Figure:
    series = defaultdict[str, dict[str, Estimate]](dict)
    for system, result in results:
        legend, row = ("", system) if of_one_task else (system, result.task)
        series[legend][row] = result.metrics[result.primary]
    metrics = {result.descriptions[result.primary].label for _, result in results}
    axis = metrics.pop() if len(metrics) == 1 else "Primary metric"
    drawing = figures.forest(series, axis, limits=figures.percent_limits(series))
    return Figure("scores", "Each task's primary metric, with its 95% interval.", drawing)


def scores(evidence: Evidence) -> Section:
    """The scores with their doubts, the flow of cases, and the cost."""
    results = evidence.results()
    scored = [(system, result) for system, result in results if result.stand_in or not result.withheld]
    drawn = [(system, result) for system, result in results if not result.withheld]
    with_reader = any(finding.part.reader for finding in evidence.findings)
    blocks: list[Block] = [
        *_notices_on_scores(evidence),
        result_tables.overall_table([(name, each) for name, each in evidence.summaries() if each.tasks > 1]),
        result_tables.scores_table(results).without(result_tables.OUT_OF),
        *_meanings(results),
        *([_scores_figure(drawn, of_one_task=len(evidence.by_task) == 1)] if drawn else []),
        result_tables.mistakes_table(scored),
        result_tables.all_metrics_table(scored).without(result_tables.NAME),
        result_tables.glossary_table(scored),
        result_tables.flow_table(results, with_reader=with_reader),
        result_tables.usage_table(results),
    ]
    return Section.of("Scores", blocks)


def _sides(evidence: Evidence, comparison: Comparison) -> list[str]:
    """The names of the later system and of the one that it is compared with."""
    return [evidence.name_of(side, comparison.task) for side in (comparison.second, comparison.first)]


def _notices_on_differences(evidence: Evidence, comparisons: Sequence[Comparison]) -> Iterator[Text]:
    tasks_by_note = defaultdict[tuple[str, str], list[str]](list)
    for comparison in comparisons:
        for note in comparison.notes:
            tasks_by_note[" against ".join(_sides(evidence, comparison)), note].append(comparison.task)
    for (pair, note), tasks in tasks_by_note.items():
        yield Text(f"{pair}, on {some_of(tasks, 3)}: {note}", "notice")


def _differences_figure(evidence: Evidence, comparisons: Sequence[Comparison], margin: float | None) -> Figure:
    series = defaultdict[str, dict[str, Estimate]](dict)
    for comparison in comparisons:
        gap, pair = comparison.metrics[comparison.primary], " minus ".join(_sides(evidence, comparison))
        legend, row = ("", pair) if len(evidence.by_task) == 1 else (pair, comparison.task)
        series[legend][row] = Estimate(gap.difference, gap.low, gap.high)
    lines, caption = [0.0], "Paired differences in the primary metric, with 95% intervals."
    if margin is not None:
        lines += {margin if each.better == "lower" else -margin for each in comparisons if each.better}
        caption += " The dashed line is the margin."
    return Figure("differences", caption, figures.forest(series, "Difference in points", lines=lines))


def _which_is_better(comparisons: Sequence[Comparison]) -> str:
    lower = dict.fromkeys(each.primary for each in comparisons if each.better == "lower")
    if not any(each.better for each in comparisons):
        return ""
    if lower:
        return f"A higher score is taken as better, except of {some_of(lower)}."
    return "A higher score is taken as better."


def differences(evidence: Evidence, questions: Questions, costs: ErrorCosts | None) -> Section:
    """Each system against the first one of its task."""
    names = {finding.part: finding.name for finding in evidence.findings}
    blocks: list[Block] = []

    def refused(pair: Pair) -> None:
        first, second = pair
        sides = f"{names[second]} is not compared with {names[first]} on {first.task}"
        blocks.append(Text(f"{sides}: their cases, rules or scoring differ. `bedside compare` says how.", "notice"))

    def screened(comparison: Comparison, first: CaseScores, second: CaseScores) -> Comparison | None:
        shared = evidence.gate.comparison(comparison, first, second)
        if shared is None:
            sides = f"{second.name} against {first.name} on {comparison.task}"
            blocks.append(Text(f"The difference of {sides} is withheld, since {RULE}.", "notice"))
        return shared

    pairs = [(first.part, other.part) for first, *others in evidence.by_task.values() for other in others]
    by_task = compare_parts(pairs, questions, costs, on_refusal=refused, names=names, screen=screened)
    comparisons = [*by_task.overall, *by_task]
    if not comparisons:
        return Section.of("Differences", blocks)

    tables = comparison_tables
    left_out = tables.FIRST_SCORE, tables.SECOND_SCORE, tables.TEST, tables.FLIPPED
    primary = tables.differences_table(comparisons, evidence.name_of).without(*left_out)
    if questions.margin is not None:
        primary = primary.with_headings({tables.NON_INFERIOR: f"Non-inferior at {questions.margin:g}"})
        primary = replace(primary, caption=f"{primary.caption} {_which_is_better(comparisons)}".strip())
    blocks += [
        *_notices_on_differences(evidence, comparisons),
        primary,
        _differences_figure(evidence, comparisons, questions.margin),
        tables.all_differences_table(by_task, evidence.name_of).without(*left_out),
        tables.cases_needed_table(comparisons, evidence.name_of),
    ]
    return Section.of("Differences", blocks)


def _group_figures(by: str, results: result_tables.Results) -> Iterator[Figure]:
    by_task = defaultdict[tuple[str, str], dict[str, dict[str, Estimate]]](dict)
    for system, result in results:
        for metric in dict.fromkeys([result.leading, result.primary]):
            if scored := [group for group in result.groups if metric in group.metrics]:
                of_groups = {result_tables.group_label(each): each.metrics[metric] for each in scored}
                by_task[result.task, metric][system] = of_groups
    drawn = set[str]()
    descriptions = {result.task: result.descriptions for _, result in results}
    for (task, metric), series in list(by_task.items())[:_MOST_FIGURES]:
        drawing = figures.forest(series, descriptions[task][metric].label, limits=figures.percent_limits(series))
        name = file_name("by", by, task, metric) if task in drawn else file_name("by", by, task)
        drawn.add(task)
        yield Figure(name, f"{task} by {by}, with 95% intervals.", drawing)


def _by_one_field(evidence: Evidence, grouping: Grouping, analyses: Sequence[Analysis]) -> Iterator[Block]:
    """There is an analysis for each of the findings."""
    by, found = grouping.by, list(zip(evidence.findings, analyses, strict=True))
    grouping.check(some_of(map(str, evidence.runs), 3), {field for each in analyses for field in each.fields})
    remarks = (note for finding, each in found for note in each.result.notes if note not in finding.result.notes)
    for remark in dict.fromkeys(remarks):  # They name cases, so they are for the terminal.
        _log.warning("%s", remark)
    results = [(finding.name, each.result) for finding, each in found]
    lacking = dict.fromkeys(finding.name for finding, each in found if each.lacks_group_scores)
    of_tasks = result_tables.means_table(list(evidence.summaries()), by)
    of_cases = result_tables.groups_table(by, results)
    if not (of_tasks.rows or of_cases.rows or lacking):
        _log.warning("No scored case has a group by %s, so the report has none. Try `bedside show --by`.", by)
    yield of_tasks
    if any(each.has_joined_groups for each in analyses):
        yield Text(f"By {by}, some groups are joined to their neighbours, since {RULE}.", "notice")
    if lacking:
        yield Text(f"By {by}, some or all scores of {some_of(lacking)} are withheld, since {RULE}.", "notice")
    yield of_cases
    yield from _group_figures(by, results)


def groups(evidence: Evidence, groupings: Sequence[Grouping]) -> Section:
    """The scores of each group of cases, or of each kind of task where a benchmark divides its tasks by the field."""
    analyses = [evidence.gate.by_groups(finding.part, groupings, BESIDE_THE_PRIMARY) for finding in evidence.findings]
    blocks: list[Block] = []
    for place, grouping in enumerate(groupings):
        blocks += _by_one_field(evidence, grouping, [own[place] for own in analyses])
    return Section.of("Groups", blocks)


def calibration(evidence: Evidence) -> Section:
    table = result_tables.calibration_table(evidence.results())
    drawn: list[Figure] = []
    for task, findings in evidence.by_task.items():
        systems = {finding.name: finding.result.calibration for finding in findings if finding.result.calibration}
        if systems and len(drawn) < _MOST_FIGURES:
            meanings = "; ".join(sorted({result_tables.meaning_of_right(each) for each in systems.values()}))
            caption = f"Calibration on {task}, with 95% intervals; {meanings}. The dashed line is perfect."
            drawn.append(Figure(file_name("calibration", task), caption, figures.calibration(systems)))
    return Section.of("Calibration", [table.without(result_tables.MEAN_CONFIDENCE, result_tables.SHARE_RIGHT), *drawn])


def stability(evidence: Evidence) -> Section:
    stabilities = evidence.gate.stability([finding.part for finding in evidence.findings])
    return Section.of("Stability", [comparison_tables.stability_table(stabilities, without_folders)])


def review_in_words(review: ReviewResult) -> str:
    """How a review was done. Its raters are counted, and never named."""
    return (
        f"{pluralize(len(review.raters), 'rater')} rated {review.rated:,} of {pluralize(review.items, 'item')} from "
        f"{pluralize(review.cases, 'case')} of {review.task}, drawn with seed {review.seed} "
        "and shown blinded and shuffled."
    )


def _ratings_figure(review: ReviewResult, name: str) -> Figure:
    first = review.criteria[0]
    series = {
        without_paths(system): {each.name: each.scores[system] for each in review.criteria if system in each.scores}
        for system in review.systems
    }
    drawing = figures.forest(
        series, "Score, %" if first.title else review_tables.unit_of(review, first), limits=first.scale or (0, 100)
    )
    return Figure(name, "The raters' scores, with 95% intervals.", drawing)


def _of_one_review(review: ReviewResult, name: str) -> Iterator[Block]:
    if review.complete:
        yield Text(review_in_words(review))
    else:
        yield Text(f"{review_in_words(review)} The review is incomplete.", "notice")
    if not review.raters:
        return
    if any(len(criterion.scores) < len(review.systems) for criterion in review.criteria):
        yield Text(f"Some of the raters' scores are withheld, since {RULE}.", "notice")
    tables = [
        review_tables.rating_scores_table(review, without_paths),
        review_tables.rating_differences_table(review, without_paths),
        review_tables.rater_agreement_table(review),
        review_tables.metric_agreement_table(review),
    ]
    first, *others = (replace(table, name=f"{name}-{table.name}") for table in tables)
    yield first
    has_one_axis = len({criterion.scale for criterion in review.criteria}) == 1
    if has_one_axis and first.rows:
        yield _ratings_figure(review, name)
    for table in (review_tables.corrected_scores_table, review_tables.corrected_differences_table):
        corrected = table(review, without_paths)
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
        blocks += _of_one_review(review, f"review-{number}")
    return Section.of("Ratings", blocks)
