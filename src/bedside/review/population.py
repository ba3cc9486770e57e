"""What judges and rules gave all the cases that a sample was drawn from, on the questions that raters are asked too."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from statistics import fmean

from bedside.analysis.sharing.gate import shareable_over
from bedside.catalog.registry import restore_scorer
from bedside.core.encoding import digest
from bedside.core.metrics import CASES, Metric, Tally
from bedside.core.roles import JUDGE
from bedside.core.undecided import same_metric_of
from bedside.review.folder import Graded, Population
from bedside.review.form import SAME_ANSWER
from bedside.review.own_questions import OwnQuestions
from bedside.scoring.judging.rubric import SAME_DIAGNOSIS, Criterion
from bedside.scoring.judging.verdicts import PREFIX
from bedside.stats.metrics import pooled
from bedside.store.rows import TallyRow
from bedside.store.run import StoredPart

_ACCURACY = "accuracy"


def jury_name(part: StoredPart) -> str:
    return " + ".join(sorted(role.removeprefix(f"{JUDGE} ") for role in part.spec.judges))


def sums_of(metric: Metric, tally: Tally) -> tuple[float, float]:
    """What a case adds to a metric's numerator, and to its denominator."""
    columns = {**tally, CASES: 1}
    top, bottom = (
        sum(weight * columns.get(name, 0) for name, weight in side.items()) for side in (metric.top, metric.bottom)
    )
    return top, bottom


class _System:
    """One system's scored repeats of each case, and the metrics that answer the raters' questions."""

    def __init__(self, name: str, part: StoredPart, cases: Sequence[str]) -> None:
        self._name, self._part, self._cases = name, part, cases
        scoring = part.scoring()
        self._metrics = scoring.metrics
        self._rows = defaultdict[str, list[TallyRow]](list)
        for row in scoring.rows:
            if "tally" in row:
                self._rows[row["case"]].append(row)
        self._shareable = None if part.spec.access == "open" else shareable_over(part, set(cases))

    def _rule_for(self, criterion: str) -> str | None:
        """The rule's metric that asks what a built-in rubric asks."""
        spec = self._part.spec
        of_diagnosis = same_metric_of(restore_scorer(spec.scorer, self._part.rules))
        names = {SAME_ANSWER: (_ACCURACY, of_diagnosis), SAME_DIAGNOSIS: (of_diagnosis, _ACCURACY)}.get(criterion, ())
        # A Python task's "accuracy" may mean anything.
        return next((name for name in names if spec.scorer and name in self._metrics), None)

    def on_criterion(self, name: str, criterion: Criterion) -> Iterator[Graded]:
        scales, jury = self._part.spec.scales, jury_name(self._part)
        if name in scales and tuple(scales[name] or ()) == (criterion.scale or ()):
            yield self._graded(name, PREFIX + name, jury, is_rule=False, scale=criterion.scale)
        if criterion.scale is None and (rule := self._rule_for(name)):
            is_settled = bool(jury) and any("settled" in row for rows in self._rows.values() for row in rows)
            yield self._graded(name, rule, f"{rule}, settled by {jury}" if is_settled else rule, is_rule=True)

    def on_measures(self, own: OwnQuestions) -> Iterator[Graded]:
        for name, measure in own.measures().items():
            if name in self._metrics:
                tallies = (own.full_tally(self._rows[case][0], measure.rubric) for case in self._cases)
                sizes = [sums_of(self._metrics[name], tally)[1] for tally in tallies]
                graded = self._graded(name, name, jury_name(self._part), is_rule=False)
                yield graded.model_copy(update={"sizes": sizes})

    def _graded(
        self, question: str, name: str, grader: str, *, is_rule: bool, scale: tuple[int, int] | None = None
    ) -> Graded:
        metric, (lowest, highest) = pooled(self._metrics[name]), scale or (0, 1)
        shares, weights = list[float | None](), []
        for case in self._cases:
            sums = [sums_of(metric, row["tally"]) for row in self._rows[case]] or [(0, 0)]
            top, bottom = map(fmean, zip(*sums, strict=True))
            shares.append((top / bottom - lowest) / (highest - lowest) if bottom else None)
            weights.append(bottom)
        return Graded(
            question=question,
            system=self._name,
            grader=grader,
            is_rule=is_rule,
            shares=shares,
            weights=weights,
            sizes=[float(bool(self._rows[case])) for case in self._cases],
            may_be_shared=self._shareable is None or name in self._shareable,
        )


def population_of(
    parts: Mapping[str, StoredPart],
    patients: Mapping[str, str | None],
    criteria: Mapping[str, Criterion],
    own: OwnQuestions,
) -> Population:
    """`patients` has every case that could have been drawn."""
    graded = list[Graded]()
    for name, part in parts.items():
        if part.spec.jury or criteria.keys() & {SAME_ANSWER, SAME_DIAGNOSIS}:
            system = _System(name, part, list(patients))
            graded += (each for pair in criteria.items() for each in system.on_criterion(*pair))
            graded += system.on_measures(own)
    corrections = [each for part in parts.values() for each in part.spec.corrections_under(part.rules)]
    return Population(
        patients=dict(patients) if graded else {}, graded=graded, corrections=digest(corrections) if corrections else ""
    )
