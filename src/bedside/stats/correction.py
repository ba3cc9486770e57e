"""A judge's mean, corrected by a random sample of ratings: PPI++ (Angelopoulos, Duchi and Zrnic, 2023).

The method's own interval is too narrow for a few dozen ratings, which often lack a judge's rare mistakes. So the
variance here includes one imagined disagreement that is as large as the scale.
"""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from bedside.stats.intervals import t_critical
from bedside.stats.units import Floats

Patients = NDArray[np.int64]


@dataclass(frozen=True, kw_only=True)
class Correction:
    """Each field has a number for each sample. The interval is not yet cut to the scale."""

    mean: Floats
    half_width: Floats
    weight: Floats
    """How far the judge is trusted, from 0 to 1. At 0 the mean is the raters' own."""


def _centred(values: Floats) -> Floats:
    return np.asarray(values - values.mean(axis=-1, keepdims=True))


def _by_patient(values: Floats, patients: Patients) -> Floats:
    order = np.argsort(patients, kind="stable")
    _, starts = np.unique(patients[order], return_index=True)
    return np.add.reduceat(values[..., order], starts, axis=-1)


def corrected_mean(ratings: Floats, judged: Floats, span: float, patients: Patients | None = None) -> Correction:
    """The mean that raters would give all the cases.

    `judged` has the judge's value for every case, and `ratings` the raters' value for the first of them. The last axis
    is the cases, and any others are samples. `span` is the range of the scale. The rated cases must be of at least
    three `patients`, and the others of at least two.
    """
    rated, cases = ratings.shape[-1], judged.shape[-1]
    patients = np.arange(cases) if patients is None else patients
    paired, unrated = judged[..., :rated], judged[..., rated:]
    covariance = (_centred(ratings) * _centred(paired)).mean(axis=-1)
    spread = judged.var(axis=-1, ddof=1) * cases / (cases - rated)
    # A judge that gives every case the same value says nothing, whatever rounding leaves of its variance.
    varies = np.ptp(judged, axis=-1) > 1e-9 * span
    weight = np.clip(np.where(varies, covariance, 0) / np.where(varies, spread, 1), 0, 1)
    residuals, predicted = ratings - weight[..., np.newaxis] * paired, weight[..., np.newaxis] * unrated

    # Each case's part in the mean's error. A patient's parts are added before they are squared.
    with_ratings, without = len(np.unique(patients[:rated])), len(np.unique(patients[rated:]))
    of_rated = _centred(residuals) / rated * np.sqrt(with_ratings / (with_ratings - 2))
    of_unrated = _centred(predicted) / (cases - rated) * np.sqrt(without / (without - 1))
    parts = _by_patient(np.concatenate([of_rated, of_unrated], axis=-1), patients)
    variance = (parts**2).sum(axis=-1) + span**2 / (with_ratings * (with_ratings - 2))
    return Correction(
        mean=predicted.mean(axis=-1) + residuals.mean(axis=-1),
        # Two degrees of freedom go, for the mean and for the weight.
        half_width=t_critical(with_ratings - 1) * np.sqrt(variance),
        weight=weight,
    )


def as_equal_cases(values: Floats, sizes: Floats, centre: float) -> Floats:
    """Values whose plain mean is that of these values weighted by `sizes`, which average 1 over all cases.

    A share of all facts is such a weighted mean of the cases' shares. Any `centre` gives the same mean over all cases,
    and one near it keeps the differences in size from adding to the variance.
    """
    return centre + sizes * (values - centre)
