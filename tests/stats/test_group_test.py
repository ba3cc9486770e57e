"""The test of a group against the rest: its agreement with SciPy, and how rarely it finds what is not there."""

from itertools import pairwise

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.stats import fisher_exact

from bedside.core.metrics import Estimate, Metric, Range
from bedside.stats.group_test import p_of_doing_worse
from bedside.stats.intervals import estimate, gap
from bedside.stats.paired import holm
from bedside.stats.units import Units, with_case_count


def score_of(values, scale=100, cases_a_patient=1):
    tallies = ((index // cases_a_patient, with_case_count({"x": value})) for index, value in enumerate(values))
    return estimate({"": Metric.mean("x", scale=scale)}, Units.of(tallies))[""]


def p_of(group, others, better="higher", scale=100, cases_a_patient=1):
    score, rest = (score_of(each, scale, cases_a_patient) for each in (group, others))
    sizes = {"cases": len(group), "patients": len(group) // cases_a_patient}
    return p_of_doing_worse(score, gap(score, rest), better, is_share=scale == 100, **sizes)


@settings(derandomize=True, max_examples=60, deadline=None)
@given(st.integers(0, 30), st.integers(1, 30), st.integers(1, 150), st.integers(0, 40))
def test_on_right_or_wrong_cases_it_is_fishers_exact_test(right, wrong, others_right, others_wrong):
    group, others = [1] * right + [0] * wrong, [1] * others_right + [0] * others_wrong
    exact = fisher_exact([[right, wrong], [others_right, others_wrong]], alternative="less").pvalue
    expected = min(1, 2 * exact) if right * len(others) < others_right * len(group) else 1
    assert p_of(group, others) == pytest.approx(expected, rel=1e-6)
    assert p_of([1 - each for each in group], [1 - each for each in others], "lower") == pytest.approx(
        expected, rel=1e-6
    )


def test_a_larger_error_is_worse_only_where_lower_is_better():
    large, small = [8, 9, 10, 11] * 5, [1, 2, 3] * 20
    assert p_of(large, small, "lower", scale=1) < 1e-6
    assert p_of(large, small, "higher", scale=1) == p_of(small, large, "lower", scale=1) == 1


def test_undecided_cases_count_in_the_groups_favour():
    as_wrong, as_right, rest = (
        score_of([1] * 10 + [0] * 30),
        score_of([1] * 36 + [0] * 4),
        score_of([1] * 90 + [0] * 10),
    )
    sizes = {"cases": 40, "patients": 40, "is_share": True}
    open_score = Range(as_wrong.value, as_wrong.low, as_right.high, as_right.value)
    assert p_of_doing_worse(as_wrong, gap(as_wrong, rest), "higher", **sizes) < 1e-6
    assert p_of_doing_worse(open_score, gap(open_score, rest), "higher", **sizes) > 0.5
    assert p_of_doing_worse(as_wrong, Estimate(None, None, None), "higher", **sizes) is None


# Each draws the cases' values, with the metric's better end, its scale and the cases of each patient.
NULLS = {
    "right or wrong": (lambda chance, n: chance.random(n) < 0.9, "higher", 100, 1),
    "a patient's cases alike": (lambda chance, n: np.repeat(chance.random(n // 3) < 0.8, 3), "higher", 100, 3),
    "a skewed overlap": (lambda chance, n: chance.beta(1.2, 5, n).round(2), "higher", 100, 1),
    "a skewed error": (lambda chance, n: chance.exponential(5, n).round(), "lower", 1, 1),
    "a rating": (lambda chance, n: chance.choice([1, 3, 4, 5], n, p=[0.05, 0.1, 0.25, 0.6]), "higher", 1, 1),
}


def false_alarms(kind, studies):
    """The share of studies in which any of five groups, which truly score alike, is called weak."""
    draw, *of_metric = NULLS[kind]
    chance, edges, alarms = np.random.default_rng(0), np.cumsum([0, 12, 15, 24, 39, 60]), 0
    for _ in range(studies):
        values = draw(chance, edges[-1]).astype(float).tolist()
        ends = pairwise(edges)
        alarms += min(holm([p_of(values[a:b], values[:a] + values[b:], *of_metric) for a, b in ends])) < 0.05
    return alarms / studies


@pytest.mark.slow
@pytest.mark.parametrize("kind", NULLS)
def test_groups_that_truly_score_alike_are_rarely_called_weak(kind):
    assert false_alarms(kind, 60) <= 0.05
