"""Simulated cases with a clinician's and a judge's value, for which the clinicians' true mean is known."""

import numpy as np

from bedside.stats.correction import corrected_mean

CASES = 500
FIVE = np.arange(1, 6)


def yes_or_no(truth, sensitivity, specificity):
    """The values, and the chance of each pair of a rating (rows) and a judge's value (columns)."""
    return np.arange(2), np.array([[specificity, 1 - specificity], [1 - sensitivity, sensitivity]]) * [
        [1 - truth],
        [truth],
    ]


def one_to_five(truth, leniency, noise, blind=0.0):
    """The judge misses the rating by normal noise, and in a `blind` share of the cases gives 5 whatever it is."""
    near = np.exp(-(((FIVE - FIVE[:, None] - leniency) / noise) ** 2) / 2)
    judge = (1 - blind) * near / near.sum(axis=1, keepdims=True) + blind * (FIVE == 5)
    return FIVE, np.array(truth)[:, None] * judge


def drawn(rng, population, shape):
    values, chances = population
    cells = rng.choice(chances.size, shape, p=chances.ravel() / chances.sum())
    return values[cells // len(values)] * 1.0, values[cells % len(values)] * 1.0


def truth_of(population):
    values, chances = population
    return values @ chances.sum(axis=1) / chances.sum()


def coverage(found, truth):
    return 100 * np.mean(abs(found.mean - truth) <= found.half_width)


def simulated(populations, rated, draws):
    """The correction of each sample, and the truth: for one system, or for the second less the first."""
    rng = np.random.default_rng(0)
    signs = [-1, 1][-len(populations) :]
    ratings, judged = sum(
        sign * np.array(drawn(rng, each, (draws, CASES))) for sign, each in zip(signs, populations, strict=True)
    )
    span = sum(np.ptp(values) for values, _ in populations)
    return corrected_mean(ratings[:, :rated], judged, span), np.dot(signs, list(map(truth_of, populations)))


LENIENT = yes_or_no(0.6, 0.95, 0.7)
CLOSE = one_to_five([0.1, 0.2, 0.3, 0.25, 0.15], 0.3, 0.7)
BLIND = one_to_five([0.06, 0.02, 0.02, 0.1, 0.8], 0.3, 0.5, blind=0.6)
# Here a judge is sometimes wrong by the whole scale.
WITH_LARGE_MISSES = {
    "Yes or no: 60% right, a lenient judge": [LENIENT],
    "Yes or no: 90% right, a judge that passes 40% of the faults": [yes_or_no(0.9, 0.97, 0.6)],
    "Yes or no: a useless judge": [yes_or_no(0.5, 0.6, 0.5)],
    "1 to 5: rare grave faults, most of which the judge misses": [BLIND],
    "1 to 5: a judge that gives half the cases 5, whatever they are": [
        one_to_five([0.05, 0.05, 0.1, 0.3, 0.5], 0.3, 0.6, blind=0.5)
    ],
}
# Here it hardly ever is, so the imagined disagreement makes the interval wider than it need be.
WITH_SMALL_MISSES = {
    "1 to 5: a judge that is within a point or two": [CLOSE],
    "1 to 5: the same, with nearly all cases at 5": [one_to_five([0, 0.01, 0.04, 0.15, 0.8], 0.3, 0.5)],
    "A difference, yes or no": [LENIENT, yes_or_no(0.7, 0.95, 0.7)],
    "A difference, 1 to 5": [CLOSE, BLIND],
}
NEARLY_ALL_RIGHT = {"Yes or no: 95% right, a judge that passes half the faults": [yes_or_no(0.95, 0.98, 0.5)]}
