import random

import numpy as np
import pytest
import scipy.stats
from hypothesis import given
from hypothesis import strategies as st
from statsmodels.stats.contingency_tables import mcnemar
from statsmodels.stats.proportion import proportion_confint

from bedside import Metric
from bedside.stats.intervals import estimate
from bedside.stats.paired import differences, newcombe
from bedside.stats.table import Units, with_case_count

MEAN = {"mean": Metric.mean("x")}


def mean_of(values, clusters=None):
    tallies = [with_case_count({"x": value}) for value in values]
    return estimate(MEAN, Units.of(zip(clusters or [None] * len(values), tallies, strict=True)))["mean"]


def paired(first, second, clusters=None):
    sides = ([with_case_count({"x": value}) for value in side] for side in (first, second))
    return differences(MEAN, zip(clusters or [None] * len(first), *sides, strict=True))["mean"]


@given(st.lists(st.integers(0, 1), min_size=1))
def test_a_proportion_gets_wilsons_interval(marks):
    found = mean_of(marks)
    expected = proportion_confint(sum(marks), len(marks), method="wilson")
    assert (found.low / 100, found.high / 100) == pytest.approx(expected, abs=1e-9)


def test_any_other_mean_gets_a_percentile_bootstrap():
    values = np.random.default_rng(1).beta(2, 5, 300)
    expected = scipy.stats.bootstrap([values], np.mean, method="percentile", rng=0).confidence_interval
    found = mean_of(values.tolist())
    assert (found.low, found.high) == pytest.approx((100 * expected.low, 100 * expected.high), abs=0.2)


@given(st.lists(st.tuples(st.floats(0, 1), st.sampled_from([None, "a", "b"])), min_size=1), st.randoms())
def test_the_order_of_cases_changes_nothing(cases, draw):
    found = mean_of(*zip(*cases, strict=True))
    assert found == mean_of(*zip(*draw.sample(cases, len(cases)), strict=True))
    assert found.low <= found.value <= found.high


def test_cases_of_one_patient_count_as_one_unit():
    marks = [mark for mark in [0, 1] * 20 for _ in range(10)]
    alone, clustered = mean_of(marks), mean_of(marks, [f"p{index // 10}" for index in range(400)])
    assert alone.high - alone.low == pytest.approx(9.8, abs=0.1)
    assert clustered.high - clustered.low == pytest.approx(31, abs=2)


def test_a_perfect_clustered_score_claims_no_certainty():
    assert mean_of([1] * 40, [f"p{index // 4}" for index in range(40)]) == mean_of([1] * 10)


def test_many_labels_take_the_sparse_path_to_the_same_numbers(monkeypatch):
    draw = random.Random(0)
    tallies = [(None, with_case_count({f"{draw.choice(['tp', 'fn'])}:{draw.randrange(30)}": 1})) for _ in range(200)]
    metrics = {"f1": Metric.f1().macro(map(str, range(30)))}
    dense = estimate(metrics, Units.of(tallies))
    monkeypatch.setattr("bedside.stats.table._DENSE_CELLS", 1000)
    assert estimate(metrics, Units.of(tallies)) == dense


def test_a_mean_over_labels_claims_no_certainty_for_a_model_with_one_answer():
    tallies = [(None, with_case_count({f"right:{label}": label == "a", f"n:{label}": 1})) for label in "abcd" * 5]
    found = estimate({"mean": Metric.ratio("right", "n").macro("abcd")}, Units.of(tallies))["mean"]
    low, high = proportion_confint(5, 20, method="wilson")
    assert (found.value, found.low, found.high) == pytest.approx((25, 100 * low, 100 * high))


@given(st.lists(st.tuples(st.integers(0, 1), st.integers(0, 1)), min_size=1))
def test_right_or_wrong_scores_get_mcnemars_exact_test(pairs):
    table = [[pairs.count((a, b)) for b in (0, 1)] for a in (0, 1)]
    found = paired(*zip(*pairs, strict=True))
    assert (found.test, found.p_value) == ("mcnemar", pytest.approx(mcnemar(table, exact=True).pvalue))
    assert -100.001 <= found.low <= found.difference + 1e-9 <= found.high + 2e-9 <= 100.001


def test_newcombes_interval_covers_the_true_difference():
    shares = [0.5, 0.08, 0.2, 0.22]
    intervals = [newcombe(*map(int, table)) for table in np.random.default_rng(0).multinomial(60, shares, 4000)]
    assert 0.94 <= np.mean([low <= shares[2] - shares[1] <= high for low, high in intervals]) <= 0.97


def test_other_scores_get_a_paired_permutation_test():
    draw = np.random.default_rng(2)
    first = draw.random(12)
    second = first + draw.normal(0.05, 0.1, 12)
    exact = scipy.stats.permutation_test([second, first], lambda a, b: np.mean(a - b), permutation_type="samples")
    found = paired(first.tolist(), second.tolist())
    assert (found.test, found.p_value) == ("permutation", pytest.approx(exact.pvalue, abs=0.01))
    assert found.difference == pytest.approx(100 * np.mean(second - first))


def test_one_patients_many_cases_do_not_make_a_difference_significant():
    first, second = [0] * 12 + [1] * 12, [1] * 24
    assert paired(first, second).p_value < 0.001
    assert paired(first, second, ["one"] * 12 + list("abcdefghijkl")).p_value == 1
