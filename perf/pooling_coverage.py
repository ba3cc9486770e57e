"""How often pooled intervals over hospitals hold the truth, by simulation: python perf/pooling_coverage.py"""

import numpy as np
from scipy.special import expit, logit

from bedside.stats.pooling import pool_means, pool_shares

SAMPLES = 1000
HOSPITALS = (2, 3, 5, 10)
# The true score of the median hospital, and the standard deviation of the hospitals' true log odds.
SHARES = [(0.7, 0), (0.7, 0.5), (0.9, 0), (0.9, 0.5), (0.9, 1), (0.98, 0), (0.98, 0.5), (0.98, 1), (0.998, 0.5)]


def sizes(random: np.random.Generator, hospitals: int) -> np.ndarray:
    return np.exp(random.uniform(np.log(30), np.log(1000), hospitals)).astype(int)


def of_shares(random: np.random.Generator, hospitals: int, truth: float, spread: float) -> tuple[bool, bool]:
    cases = sizes(random, hospitals + 1)
    scores = random.binomial(cases, expit(random.normal(logit(truth), spread, hospitals + 1))) / cases
    pooled = pool_shares(scores[1:], cases[1:])
    return pooled.interval[0] <= truth <= pooled.interval[1], pooled.prediction[0] <= scores[0] <= pooled.prediction[1]


def of_errors(random: np.random.Generator, hospitals: int, truth: float, spread: float) -> tuple[bool, bool]:
    scales = random.normal(truth, spread, hospitals + 1)
    new, *errors = (random.exponential(scale, n) for scale, n in zip(scales, sizes(random, hospitals + 1), strict=True))
    pooled = pool_means([each.mean() for each in errors], [each.var(ddof=1) / len(each) for each in errors])
    return pooled.interval[0] <= truth <= pooled.interval[1], pooled.prediction[0] <= new.mean() <= pooled.prediction[1]


def main() -> None:
    random = np.random.default_rng(0)
    designs = [(of_shares, *each) for each in SHARES] + [(of_errors, 10, 0), (of_errors, 10, 2)]
    for simulate, truth, spread in designs:
        cells = []
        for hospitals in HOSPITALS:
            held = 100 * np.mean([simulate(random, hospitals, truth, spread) for _ in range(SAMPLES)], axis=0)
            cells.append(f"{held[0]:.1f}, {held[1]:.1f}")
        print(f"| {simulate.__name__} {truth}, spread {spread} | {' | '.join(cells)} |")


if __name__ == "__main__":
    main()
