"""Which metrics of a cohort may be shared together.

A reader is taken to learn both sums of each ratio, since an unrounded value and its interval give them away. A metric
is withheld if it divides by too few patients, and so is any other from whose sums those could be worked out. This is
the auditing of sum queries (Chin and Özsoyoglu, 1982): a sum is known once it is a linear combination of known ones.

How often the system gave an answer is no secret. A metric that divides by too few of those is withheld alone.
"""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import chain
from typing import Self

import numpy as np

from bedside.analysis.sharing.cohort import FEWEST_SHARED, Cohort, Mask, is_too_few
from bedside.analysis.sharing.denominators import answered_and_rated, counts_answers, counts_patients, is_over_all_cases
from bedside.core.metrics import Metric
from bedside.scoring.judging.verdicts import MISSING, PREFIX
from bedside.stats.metrics import over_occurring_labels, pooled
from bedside.stats.units import Floats

# From this many labels on, a mean over labels no longer gives away the ratio of any one.
_MANY_LABELS = 11
_ROUNDING = 1e-9


def stand_in_for(cohort: Cohort, primary: str, metrics: Mapping[str, Metric]) -> str:
    """The score to give where the `primary` one is withheld: the first share of all the cases, or else ""."""
    shares = [name for name, each in metrics.items() if name != primary and each.scale == 100 and each.direction(name)]
    means = (name for name in shares if is_over_all_cases(metrics[name]))
    # A record has no plain mean. The accuracy of a field that is labelled in every case is one in effect.
    of_fields = (
        name for name in shares if name.endswith("_accuracy") and (cohort.column(metrics[name].bottom) == 1).all()
    )
    return next(chain(means, of_fields), "")


def _ratios(cohort: Cohort, metric: Metric) -> list[Metric]:
    """The ratios that a metric gives away: itself, each of a few labels, or many labels as the rare and the rest."""
    if metric.labels is None:
        return [metric]
    labels = over_occurring_labels(metric, cohort.tallies.columns).labels or ()
    sets = [[label] for label in labels]
    if len(labels) >= _MANY_LABELS:
        sizes = dict(zip(labels, cohort.patients_by_label(metric.bottom, labels).tolist(), strict=True))
        sets = [[label] for label in labels if sizes[label]]
        if len(sets) >= _MANY_LABELS:
            rare = [label for label in labels if is_too_few(sizes[label])]
            sets = [rare, [label for label in labels if sizes[label] >= FEWEST_SHARED]]
    return [pooled(replace(metric, labels=tuple(each))) for each in sets]


def _left_out(cohort: Cohort, name: str, metric: Metric, bottom: Floats) -> Mask:
    """The cases that a denominator of cases does not count, whose number follows from its own.

    Those that the system did not answer, or a judge did not rate, say nothing of their patients.
    """
    counts_cases = metric.labels is None and not name.startswith(PREFIX) and np.isin(bottom, (0, 1)).all()
    return np.asarray((bottom == 0) & answered_and_rated(cohort) & counts_cases)


def bases(cohort: Cohort, name: str, metric: Metric) -> Iterator[Mask]:
    """The sets of rows, other than all, whose size or score a metric gives away."""
    if metric.bottom and not is_over_all_cases(metric):
        for ratio in _ratios(cohort, metric):
            bottom = cohort.column(ratio.bottom)
            yield bottom != 0
            yield _left_out(cohort, name, metric, bottom)


def _strata(cohort: Cohort, primary: Metric) -> list[Mask]:
    """The rows of each label of a primary metric that is a mean over labels, such as over diseases."""
    return [cohort.column(ratio.bottom) != 0 for ratio in _ratios(cohort, primary)] if primary.labels else []


def _small_sums(cohort: Cohort, name: str, metric: Metric, strata: Sequence[Mask]) -> Iterator[Floats]:
    """Those of a metric's sums that tell of too few patients."""
    if not metric.bottom or is_over_all_cases(metric) or counts_answers(metric):
        return
    for ratio in _ratios(cohort, metric):
        bottom = cohort.column(ratio.bottom)
        counted, left_out = bottom != 0, _left_out(cohort, name, metric, bottom)
        if is_too_few(cohort.patients(counted)):
            top = cohort.column(ratio.top) * counted
            yield from (bottom, top, bottom - top)
        elif counted.any():
            # A treatment that all but two patients with one disease need gives those two away.
            in_its_strata = np.any([stratum for stratum in strata if (stratum & counted).any()], axis=0)
            if is_too_few(cohort.patients(left_out)) or is_too_few(cohort.patients(left_out & in_its_strata)):
                yield bottom


def _rests_on_few_answers(cohort: Cohort, metric: Metric) -> bool:
    if not counts_answers(metric):
        return False
    return any(is_too_few(cohort.patients(cohort.column(ratio.bottom) != 0)) for ratio in _ratios(cohort, metric))


def _patient_counts(cohort: Cohort, name: str, metric: Metric) -> list[Floats]:
    """Those of a metric's sums that count a kind of patient, whatever the system did."""
    if not counts_patients(cohort, name, metric):
        return []
    return [cohort.column(ratio.bottom) for ratio in _ratios(cohort, metric)]


def has_small_cell(cohort: Cohort, metrics: Mapping[str, Metric]) -> bool:
    """Whether it has too few patients, or too few of a kind that one of the metrics counts."""
    if cohort.patients() < FEWEST_SHARED:
        return is_too_few(cohort.patients())
    of_patients = (name for name, metric in metrics.items() if counts_patients(cohort, name, metric))
    return any(list(_small_sums(cohort, name, metrics[name], ())) for name in of_patients)


def _is_small_count(cohort: Cohort, name: str, metric: Metric) -> bool:
    is_of_patients = not metric.bottom and not name.startswith(PREFIX)
    return is_of_patients and is_too_few(cohort.patients(cohort.column(pooled(metric).top) != 0))


def _bounds_few_cases(cohort: Cohort, name: str) -> bool:
    """Whether it is an end of the range that missing verdicts leave, and so gives away the score of too few cases."""
    return name.endswith(("_lowest", "_highest")) and is_too_few(cohort.patients(cohort.column({MISSING: 1}) != 0))


@dataclass(frozen=True)
class _Knowledge:
    """The sums that a reader knows, as an orthonormal `basis`, and the `secrets` that they leave unknown."""

    rows: Sequence[int]
    basis: Floats
    secrets: Floats
    """Of each secret, scaled to length 1, the part that lies outside the span of the basis."""

    @classmethod
    def of(cls, cohort: Cohort, among: Mask, secrets: Sequence[Floats]) -> Self:
        """What a reader knows who has only the number of cases. One row stands for all that have its tally."""
        rows = np.flatnonzero(among)[np.unique(cohort.tally[among], return_index=True)[1]].tolist()
        vectors = np.array(secrets)[:, rows]
        lengths = np.linalg.norm(vectors, axis=1, keepdims=True)
        scaled = vectors / np.where(lengths > 0, lengths, 1)
        return cls(rows, np.empty((0, len(rows))), scaled).learning([np.ones(len(among))])

    def learning(self, sums: Sequence[Floats]) -> Self:
        basis, secrets = self.basis, self.secrets
        for each in sums:
            if (new := _unexplained(each[self.rows], basis)) is not None:
                basis, secrets = np.vstack([basis, new]), secrets - np.outer(secrets @ new, new)
        return replace(self, basis=basis, secrets=secrets[np.linalg.norm(secrets, axis=1) > _ROUNDING])


def _unexplained(vector: Floats, basis: Floats) -> Floats | None:
    """The direction in which a vector leaves the span of an orthonormal basis. None if it lies within."""
    rest = vector - basis @ vector @ basis
    rest -= basis @ rest @ basis  # A second pass takes out what rounding left in the first.
    length = np.linalg.norm(rest)
    return np.asarray(rest / length) if length > _ROUNDING * np.linalg.norm(vector) else None


def _is_detail(metric: Metric) -> bool:
    return metric.description is not None and metric.description.is_detail


def shareable_metrics(
    cohort: Cohort, metrics: Mapping[str, Metric], foremost: str | None, *, hides_counts: bool = False
) -> set[str]:
    """The names of the metrics that may be shared together. The primary one comes first.

    The `foremost` one is withheld only if it is itself of too few patients. It may happen to equal a secret, as where
    a system misses just the three positive cases, but a reader cannot know that without a second metric.
    With `hides_counts`, the number of patients of each kind is a secret, however large it is.
    """
    if cohort.patients() < FEWEST_SHARED:
        return set()
    strata = _strata(cohort, next(iter(metrics.values())))
    small = {name: list(_small_sums(cohort, name, metric, strata)) for name, metric in metrics.items()}
    if hides_counts:
        small = {name: own + _patient_counts(cohort, name, metrics[name]) for name, own in small.items()}
    candidates = [
        name
        for name, metric in metrics.items()
        if not (small[name] or _is_small_count(cohort, name, metric) or _rests_on_few_answers(cohort, metric))
        and not _bounds_few_cases(cohort, name)
    ]
    secrets = [secret for own in small.values() for secret in own]
    if not secrets:
        return set(candidates)

    # A few unanswered cases blur a relation between metrics, but would not keep a reader from coming very close.
    readers = [_Knowledge.of(cohort, rows, secrets) for rows in (np.ones_like(cohort.answered), cohort.answered)]
    shared, foremost_is_a_clue = set(), False

    def precedence(name: str) -> tuple[bool, ...]:
        return name != foremost, not is_over_all_cases(metrics[name]), _is_detail(metrics[name])

    for name in sorted(candidates, key=precedence):
        if foremost_is_a_clue and not is_over_all_cases(metrics[name]):
            break
        sums = [cohort.column(side) for ratio in _ratios(cohort, metrics[name]) for side in (ratio.top, ratio.bottom)]
        wiser = [reader.learning(sums) for reader in readers]
        if all(len(after.secrets) == len(before.secrets) for before, after in zip(readers, wiser, strict=True)):
            shared.add(name)
            readers = wiser
        elif name == foremost:
            shared.add(name)
            foremost_is_a_clue = True
    return shared
