"""The one gate for what is shared: no figure of restricted data rests on, names or reveals under 11 patients.

The rule is on sets of patients that their own data defines, and on whatever a figure divides by. How many answers were
wrong, unanswered or failed is a count of what the system did, out of all the patients, and is never hidden.
"""

import logging
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from functools import lru_cache
from pathlib import Path

from bedside.analysis.calibration import Calibration, Confidences
from bedside.analysis.cases import CaseScores, common_cases, left_out_for_silence
from bedside.analysis.comparable import INPUT_DIFFERS
from bedside.analysis.comparisons import Comparison
from bedside.analysis.error_costs import ErrorCosts
from bedside.analysis.groups import BLANK, Group, Grouping
from bedside.analysis.label_recall import MEAN_RECALL, label_groups, recall_of_each_label
from bedside.analysis.ratings import CorrectedScore, CriterionResult, ReviewResult
from bedside.analysis.results import Analysis, Result, analyse, scoring_of
from bedside.analysis.samples import units_of_rows
from bedside.analysis.sharing.calibration import shareable_calibration
from bedside.analysis.sharing.cohort import FEWEST_SHARED, Cohort, Mask, is_too_few, patient_of
from bedside.analysis.sharing.denominators import counts_answers, is_over_all_cases
from bedside.analysis.sharing.groups import Joins, SharedGroups, joins_for
from bedside.analysis.sharing.metrics import has_small_cell, shareable_metrics, stand_in_for
from bedside.analysis.sharing.rescoring import Rescoring
from bedside.analysis.sharing.selections import Selection, fuller_parts, selections_of
from bedside.analysis.stability import Stability, stability_of
from bedside.core.calls import Outcome
from bedside.core.errors import some_of
from bedside.core.metrics import Metric
from bedside.core.undecided import UNDECIDED
from bedside.stats.intervals import UNDEFINED
from bedside.stats.metrics import pooled
from bedside.store.manual_corrections import CorrectedCounts
from bedside.store.run import StoredPart
from bedside.store.spending import Spending

_log = logging.getLogger("bedside")

# Why a score is withheld, in words that go on from "since".
TOO_FEW_PATIENTS = f"under {FEWEST_SHARED} patients were scored"
SMALL_DENOMINATOR = f"its primary metric would rest on, or reveal, under {FEWEST_SHARED} patients"
NEARLY_SAME_CASES = f"its cases differ from those of another run of this model in under {FEWEST_SHARED} patients"
RULE = f"no figure may rest on, or reveal, under {FEWEST_SHARED} patients"

_MOST_NAMED = 20
_KEPT_PARTS = 4


class Gate:
    """Screens the figures of one output, which is about these `parts`. It tells the analyst, in the log, what it did.

    Open data passes as it is, and so does everything in a `private` output.
    """

    def __init__(self, parts: Iterable[StoredPart], costs: ErrorCosts | None = None, *, private: bool = False) -> None:
        self._costs, self._private = costs, private
        self._by_task = defaultdict[str, list[StoredPart]](list)
        for part in filter(self.guards, parts):
            self._by_task[part.task].append(part)
        self._selections: dict[tuple[Path, int], Selection] = {}
        self._fuller: dict[tuple[Path, int], list[StoredPart]] = {}
        self._rescorings = defaultdict[StoredPart, Rescoring](Rescoring)
        self._joins: dict[tuple[Selection, tuple[str, ...]], list[Joins]] = {}
        self._results: dict[StoredPart, Result] = {}
        self._told: set[str] = set()
        # A part passes many checks in a row. A board has thousands of parts, so only the latest are kept.
        self._latest_cohorts = lru_cache(_KEPT_PARTS)(lambda part: Cohort.read(part.task, scoring_of(part, costs)))
        self._latest_metrics = lru_cache(_KEPT_PARTS)(lambda part: scoring_of(part, costs).metrics)

    def guards(self, part: StoredPart) -> bool:
        """Whether the rule holds for this part."""
        return not self._private and part.spec.access != "open"

    def _tell(self, message: str) -> None:
        if message not in self._told:
            self._told.add(message)
            _log.warning("%s", message)

    def _cohort(self, part: StoredPart, groupings: Sequence[Grouping] = ()) -> Cohort:
        if groupings:
            return Cohort.read(part.task, scoring_of(part, self._costs), groupings)
        return self._latest_cohorts(part)

    def _metrics(self, part: StoredPart) -> dict[str, Metric]:
        return self._latest_metrics(part)

    def _selection(self, part: StoredPart) -> Selection:
        if (part.run.folder, part.number) not in self._selections:
            for selection in selections_of(self._by_task[part.task]):
                self._selections |= {(each.run.folder, each.number): selection for each in selection.parts}
                self._fuller |= fuller_parts(selection)
        return self._selections[part.run.folder, part.number]

    def _fuller_parts(self, part: StoredPart) -> list[StoredPart]:
        """The runs on its selection that scored other cases than it did, and whose figures go before its own."""
        self._selection(part)
        return self._fuller.get((part.run.folder, part.number), [])

    # Results

    def result(self, part: StoredPart, result: Result) -> Result:
        """A part's result as it may be shared, but for its notes. Ask for it before anything else about the part."""
        if not self.guards(part):
            return result
        shared = self._screened(part, replace(result, groups=[], breakdowns=[]))
        if result.manual_corrections:
            shared = replace(shared, manual_corrections=self._corrected(part))
        who = f"{result.model} on {result.task}"
        if shared.withheld:
            instead = f" Its {shared.stand_in} stands in for it." if shared.stand_in else ""
            self._tell(f"The score of {who} is withheld, since {shared.withheld}. `bedside show` gives it.{instead}")
        elif shared.lacks_metrics:
            names = (name for name, each in result.metrics.items() if each.value is not None)
            lacking = some_of((name for name in names if name not in shared.metrics), _MOST_NAMED)
            self._tell(f"Withheld for {who}, since {RULE}: {lacking}. `bedside show` gives them.")
        self._results[part] = shared
        return shared

    def _screened(self, part: StoredPart, result: Result) -> Result:
        cohort, primary = self._cohort(part), result.primary
        if cohort.patients() < FEWEST_SHARED:
            unused = {role: _as_if_unused(used) for role, used in result.usage.items()}
            result = replace(_without_scores(result, TOO_FEW_PATIENTS), usage=unused)
            # Where it is the failed calls that left so few, the counts must say so.
            rows = (row for row in part.scoring().rows if "tally" in row or row["outcome"] == Outcome.FAILED)
            were_run = {patient_of(row) for row in rows}
            return result if len(were_run) >= FEWEST_SHARED else _without_counts(result)
        metrics = self._metrics(part)
        nearly_same = self._selection(part).nearly_same
        if any(other.model == part.model for other in nearly_same):
            return _without_scores(result, NEARLY_SAME_CASES)
        hides_counts = bool(nearly_same) or self._lacks_a_small_cell(part, cohort)

        def shareable(foremost: str) -> set[str]:
            names = shareable_metrics(cohort, metrics, _foremost(cohort, foremost), hides_counts=hides_counts)
            names = {name for name in names if name == foremost or not _range_tells_of_few(cohort, metrics[name])}
            # Any other denominator, set against the other run's, would tell of the few patients.
            return {name for name in names if not nearly_same or is_over_all_cases(metrics[name])}

        shared = shareable(primary)
        if primary not in shared:
            stand_in = stand_in_for(cohort, primary, metrics)
            return _with_stand_in(result, stand_in, shareable(stand_in) - {primary})
        # A metric without patients goes too. Otherwise one that is missing would be known to have a few.
        defined = {name for name, score in result.metrics.items() if score.value is not None or name == primary}
        return replace(
            result,
            metrics={name: score for name, score in result.metrics.items() if name in shared & defined},
            lacks_metrics=not shared >= defined,
            best_score=result.best_score if _best_score_tells_nothing(cohort, metrics[primary]) else None,
            calibration=self._calibration(part, result.calibration),
            corrections=[
                replace(each, moved=[name for name in each.moved if name in shared])
                for each in result.corrections
                if each.n >= FEWEST_SHARED and not is_too_few(abs(result.n - each.n))
            ],
        )

    def _corrected(self, part: StoredPart) -> CorrectedCounts:
        """The counts of a person's corrections. One that is of a few patients says only that."""
        cohort = self._cohort(part)

        def count(cases: set[str]) -> int | None:
            return len(cases) if cohort.patients(cohort.among(cases)) >= FEWEST_SHARED else None

        return CorrectedCounts.of(part.spec.corrections_under(part.rules), count)

    def _lacks_a_small_cell(self, part: StoredPart, cohort: Cohort) -> bool:
        """Whether its counts of patients, set against a fuller run's, would tell of the few whose calls failed."""
        for fuller in self._fuller_parts(part):
            theirs = self._cohort(fuller)
            for owner, one, other in ((fuller, theirs, cohort), (part, cohort, theirs)):
                if has_small_cell(one.where(~one.among(set(other.case))), self._metrics(owner)):
                    return True
        return False

    def _calibration(self, part: StoredPart, calibration: Calibration | None) -> Calibration | None:
        if calibration is None:
            return None
        scoring = scoring_of(part, self._costs)
        confidences = Confidences.for_part(part.spec, scoring.metrics)
        assert confidences
        for row in scoring.rows:
            if "tally" in row:
                confidences.add(row)
        shared = shareable_calibration(calibration, confidences.claims())
        if shared is None:
            self._tell(f"The calibration of {part.model} on {part.task} is withheld, since {RULE}.")
        return shared

    # Groups

    def by_groups(self, part: StoredPart, groupings: Sequence[Grouping], beside: Sequence[str] = ()) -> list[Analysis]:
        """The part's analysis by each of the output's fields, of which only the groups may be shared.

        They have the primary metric and those `beside` it, as far as each may be shared.
        """
        if not self.guards(part):
            return [analyse(part.spec, scoring_of(part, self._costs), grouping) for grouping in groupings]
        if not groupings:
            return []
        whole, selection = self._results[part], self._selection(part)
        cohort, metrics = self._cohort(part, groupings), self._metrics(part)
        screen = SharedGroups(cohort, metrics, whole.metrics, whole.primary, beside)
        # The groups of two runs on different cases could be subtracted.
        may_have_groups = not (selection.overlaps_a_larger or self._fuller_parts(part))
        analyses = []
        for grouping, values, joins in zip(groupings, cohort.values, self._joined(selection, groupings), strict=True):
            analysis = analyse(part.spec, scoring_of(part, self._costs), grouping, joins)
            found, shared = analysis.result.groups, []
            is_joined = any(joins.get(value) != value for value in set(values))
            has_names = joins.keys() >= set(values) and (len(found) > 1 or not is_joined)
            if found and has_names and may_have_groups:
                order = {name: place for place, name in enumerate(dict.fromkeys(joins.values()))}
                found = sorted(found, key=lambda group: order[group.value])
                shared = screen.screened(found, [joins[value] for value in values])
            is_whole = len(shared) == len(found) and all(map(screen.is_whole, shared))
            if found and not is_whole and (whole.stand_in or not whole.withheld):
                which = f"{part.model} on {part.task} by {grouping.by}"
                self._tell(f"Some or all scores of {which} are withheld, since {RULE}. `bedside show` gives them.")
            stand_in = screen.stand_in if any(screen.stand_in in group.metrics for group in shared) else ""
            analyses.append(
                replace(
                    analysis,
                    result=replace(analysis.result, groups=shared, stand_in=stand_in),
                    has_joined_groups=bool(shared) and is_joined,
                    lacks_group_scores=not is_whole,
                )
            )
        return analyses

    def _joined(self, selection: Selection, groupings: Sequence[Grouping]) -> list[Joins]:
        """The joins for all runs on these cases. If each had its own, their groups could be subtracted."""
        key = selection, tuple(grouping.by for grouping in groupings)
        if key not in self._joins:
            cohorts = (self._cohort(part, groupings) for part in selection.parts)
            fullest = max(cohorts, key=lambda each: (sum(len(set(own)) for own in each.values), each.patients()))
            self._joins[key] = joins_for(fullest)
            for grouping, joins in zip(groupings, self._joins[key], strict=True):
                self._tell_of_joins(f"On {selection.parts[0].task} by {grouping.by}", joins)
        return self._joins[key]

    def _tell_of_joins(self, where: str, joins: Joins) -> None:
        members = defaultdict[str, list[str]](list)
        for value, name in joins.items():
            members[name].append(repr(value) if value else BLANK)
        joined = [f"{some_of(own, _MOST_NAMED)} as {name!r}" for name, own in members.items() if len(own) > 1]
        if joined and len(members) > 1:
            self._tell(f"{where}, groups were joined, since {RULE}: {'; '.join(joined)}.")

    def by_label(self, part: StoredPart) -> list[Group]:
        """A group for each label, with its recall. There are none unless those of all the labels may be shared."""
        metrics = self._metrics(part)
        recalls = {f"{MEAN_RECALL} {label}": each for label, each in recall_of_each_label(metrics).items()}
        if not recalls or (self.guards(part) and not self._may_share_labels(part, recalls)):
            return []
        units = units_of_rows(part.spec, scoring_of(part, self._costs).rows)
        return label_groups(metrics, units, part.spec.settings.repeats)

    def _may_share_labels(self, part: StoredPart, recalls: dict[str, Metric]) -> bool:
        whole = self._results[part]
        # As with groups, the labels of two runs on different cases could be subtracted.
        if MEAN_RECALL not in whole.metrics or self._selection(part).overlaps_a_larger or self._fuller_parts(part):
            return False
        cohort = self._cohort(part)
        shared = shareable_metrics(cohort, self._metrics(part) | recalls, _foremost(cohort, whole.leading))
        return shared >= {*whole.metrics, *recalls} - {whole.primary}

    # Several runs together

    def comparison(self, comparison: Comparison, first: CaseScores, second: CaseScores) -> Comparison | None:
        """A comparison as it may be shared. None if its primary difference may not be."""
        sides = [side for side in (first, second) if self.guards(side.part)]
        if not sides:
            return comparison
        common = common_cases(first, second)
        same_cases = len(sides) == 2 and self._selection(first.part) is self._selection(second.part)
        shared = set(comparison.metrics)
        spared = {name: left_out_for_silence(first, second, name, comparison.primary, common) for name in shared}
        compared: list[tuple[StoredPart, str, Mask]] = []
        for side in sides:
            result, cohort = self._results[side.part], self._cohort(side.part)
            rows = cohort.among(set(common))
            shared &= set() if result.withheld else result.metrics.keys()
            foremost = _foremost(cohort, comparison.primary)
            shared &= shareable_metrics(cohort.where(rows), side.metrics, foremost)
            # The run's own score gives away its score on the other cases. A few failed calls are judged below.
            if not (rows.all() or (same_cases and is_too_few(cohort.patients(~rows)))):
                shared &= shareable_metrics(cohort.where(~rows), side.metrics, foremost)
            for name in list(shared):
                metric, own = side.metrics[name], rows & ~cohort.among(spared[name]) if spared[name] else rows
                has_enough = not spared[name] or shareable_metrics(cohort.where(own), {name: metric}, name)
                if has_enough and self._rescorings[side.part].allows(cohort, name, metric, own):
                    compared.append((side.part, name, own))
                else:
                    shared.remove(name)
        if comparison.primary not in shared:
            return None
        for part, name, rows in compared:
            if name in shared:
                self._rescorings[part].add(name, rows)
        first_side, second_side = (
            replace(side, best_score=result.best_score, doubts=result.doubts) if result else side
            for side, result in (
                (comparison.first, self._results.get(first.part)),
                (comparison.second, self._results.get(second.part)),
            )
        )
        corrections = tuple(str(each) for side in sides for each in side.result.corrections)
        notes = [
            f"{INPUT_DIFFERS} some cases." if note.startswith(INPUT_DIFFERS) else note
            for note in comparison.notes
            if not note.endswith(corrections)
        ]
        metrics = {name: gap for name, gap in comparison.metrics.items() if name in shared}
        return replace(comparison, first=first_side, second=second_side, metrics=metrics, notes=notes)

    def stability(self, parts: Sequence[StoredPart]) -> Iterator[Stability]:
        """The stability of each model, over those of its runs that have a shared score on the same cases."""
        yield from stability_of(part for part in parts if not self.guards(part))
        variants = defaultdict[tuple[str, Selection], list[StoredPart]](list)
        for part in filter(self.guards, parts):
            if not (self._results[part].withheld or self._selection(part).overlaps_a_larger):
                variants[part.model, self._selection(part)].append(part)
        for own in variants.values():
            for stability in stability_of(own):
                common = set.intersection(*(set(self._cohort(part).case) for part in own))
                if all(self._may_share(part, common, stability.metric) for part in own):
                    yield stability

    def _may_share(self, part: StoredPart, cases: set[str], metric: str) -> bool:
        cohort, metrics = self._cohort(part), self._metrics(part)
        rows = cohort.among(cases)
        shared = shareable_metrics(cohort.where(rows), metrics, _foremost(cohort, metric))
        if metric not in shared or metric not in self._results[part].metrics:
            return False
        return self._rescorings[part].allows(cohort, metric, metrics[metric], rows)

    # Reviews

    def review(self, review: ReviewResult) -> ReviewResult | None:
        """A review as it may be shared. None if it is of too few patients."""
        if self._private or review.access == "open":
            return review
        if review.patients < FEWEST_SHARED:
            self._tell(f"The review in {review.path} is withheld, since {RULE}. `bedside review show` gives it.")
            return None
        criteria = [_shareable_criterion(criterion) for criterion in review.criteria]
        if any(result.withheld and result.task == review.task for result in self._results.values()):
            # A grader's own row would be the score that is withheld.
            criteria = [replace(criterion, corrected=[]) for criterion in criteria]
        if any(shared.corrected != own.corrected for shared, own in zip(criteria, review.criteria, strict=True)):
            self._tell(
                f"Some corrected scores of {review.path} are withheld, since {RULE}. `bedside review show` gives them."
            )
        return replace(review, criteria=criteria)


def shareable_over(part: StoredPart, cases: set[str]) -> set[str]:
    """The metrics of a restricted part that may be shared for these cases, beside its scores on all its cases."""
    scoring = part.scoring()
    metrics, cohort = scoring.metrics, Cohort.read(part.task, scoring)
    rows, foremost = cohort.among(cases), _foremost(cohort, next(iter(metrics)))
    shared = set(metrics)
    for some in (rows, ~rows):
        if is_too_few(cohort.patients(some)):
            return set()
        if some.any():
            shared &= shareable_metrics(cohort.where(some), metrics, foremost)
    return shared


def _foremost(cohort: Cohort, primary: str) -> str | None:
    """The metric that others must give way to. None for a system with one answer, whose score is a label's share."""
    return None if cohort.has_one_answer() else primary


def _with_stand_in(result: Result, stand_in: str, shared: set[str]) -> Result:
    """A result whose primary metric is withheld. It keeps the `shared` ones if its `stand_in` is among them."""
    bare = _without_scores(result, SMALL_DENOMINATOR)
    scores = {name: score for name, score in result.metrics.items() if name in shared and score.value is not None}
    return replace(bare, metrics=bare.metrics | scores, stand_in=stand_in) if stand_in in scores else bare


def _without_scores(result: Result, reason: str) -> Result:
    scores = {result.primary: UNDEFINED}
    return replace(result, withheld=reason, metrics=scores, best_score=None, calibration=None, corrections=[])


def _without_counts(result: Result) -> Result:
    """A result that does not even say how many its cases were."""
    return replace(
        result,
        n=0,
        selected=0,
        cases=0,
        outcomes={},
        unreadable=0,
        why_unreadable={},
        read_by_reader=0,
        undecided=0,
        open_cases=0,
        settled=0,
        unanswered={},
        unanswered_share=0.0,
        spared=0,
    )


def _as_if_unused(used: Spending) -> Spending:
    """Calls would count a few patients, and tokens measure their records."""
    counts = replace(used, calls=0, retries=0, input_tokens=0, cached_tokens=0, cache_write_tokens=0, output_tokens=0)
    return replace(counts, cost=None, median_latency=None, p95_latency=None)


def _range_tells_of_few(cohort: Cohort, metric: Metric) -> bool:
    """Whether a few undecided patients move a denominator. Its two ends would tell, say, what treatment they needed."""
    if UNDECIDED not in cohort.tallies.columns or counts_answers(metric):
        return False
    gains = {UNDECIDED + column: weight for column, weight in pooled(metric).bottom.items()}
    return is_too_few(cohort.patients(cohort.column(gains) != 0))


def _best_score_tells_nothing(cohort: Cohort, metric: Metric) -> bool:
    """Whether the best score follows from the counts, or is of enough patients. A sensitivity's gives their labels."""
    if not is_too_few(cohort.patients(~cohort.answered)):
        return True
    return is_over_all_cases(metric) and not cohort.column(metric.top)[~cohort.answered].any()


def _may_share_correction(score: CorrectedScore) -> bool:
    """The grader's scores on all the cases and on the rated ones give away its score on the others."""
    has_enough = min(score.patients_rated, score.patients_judged) >= FEWEST_SHARED
    return score.may_be_shared and has_enough and not is_too_few(score.patients_unrated)


def _shareable_criterion(criterion: CriterionResult) -> CriterionResult:
    scores = {system: score for system, score in criterion.scores.items() if not is_too_few(criterion.patients[system])}
    allowed = list(filter(_may_share_correction, criterion.corrected))
    alone = {(each.grader, each.system) for each in allowed if each.against is None}
    return replace(
        criterion,
        corrected=[
            each
            for each in allowed
            if alone >= {(each.grader, each.system), (each.grader, each.against or each.system)}
        ],
        scores=scores,
        differences=[
            each
            for each in criterion.differences
            if each.patients >= FEWEST_SHARED and scores.keys() >= {each.first, each.second}
        ],
        alpha=UNDEFINED if is_too_few(criterion.patients_rated_twice) else criterion.alpha,
        metrics=[each for each in criterion.metrics if each.patients >= FEWEST_SHARED],
    )
