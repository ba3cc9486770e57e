"""A metric that is the product of two run-level figures, and points for rank."""

from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from bedside.core.metrics import Metric
from bedside.stats.intervals import estimate
from bedside.stats.metrics import case_value
from bedside.stats.paired import differences
from bedside.stats.units import Units, with_case_count
from bedside.stats.win_rate import rank_points
from tests.support.speed import examples

PRODUCT = replace(Metric.mean("quality"), times={"right": 1.0})


@pytest.fixture(autouse=True, scope="module")
def few_draws():
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("bedside.stats.win_rate._DRAWS", 20)
        yield


def estimated(tallies):
    return estimate({"product": PRODUCT}, Units.of((None, with_case_count(each)) for each in tallies))["product"]


def drawn(random, size):
    """Right cases are the better written, so the mean of the products is not the product of the means."""
    right = random.random(size) < 0.4
    return [{"right": float(one), "quality": 0.2 + 0.4 * one + 0.2 * random.random()} for one in right]


def test_it_is_the_product_of_the_means_and_not_the_mean_of_the_products():
    tallies = [{"right": 1, "quality": 0.8}, {"right": 0, "quality": 0.2}]
    assert estimated(tallies).value == pytest.approx(25)
    assert [case_value(PRODUCT, each) for each in tallies] == pytest.approx([80, 0])


def test_its_interval_holds_the_true_value_as_often_as_it_says():
    random, truth = np.random.default_rng(0), 100 * 0.4 * (0.3 + 0.4 * 0.4)
    intervals = [estimated(drawn(random, 80)) for _ in range(300)]
    assert np.mean([each.low <= truth <= each.high for each in intervals]) >= 0.93
    width, spread = np.mean([each.high - each.low for each in intervals]), np.std([each.value for each in intervals])
    assert width == pytest.approx(2 * 1.96 * spread, rel=0.15)


def test_a_paired_difference_sees_a_change_in_the_factor_alone():
    first = drawn(np.random.default_rng(1), 60)
    second = [each | {"right": 1.0} for each in first]
    pairs = [(None, with_case_count(one), with_case_count(other)) for one, other in zip(first, second, strict=True)]
    gap = differences({"product": PRODUCT}, pairs, permutations=199)["product"]
    assert gap.difference == pytest.approx(estimated(second).value - estimated(first).value)
    assert 0 < gap.low < gap.difference < gap.high
    assert (gap.test, gap.p_value < 0.01) == ("permutation", True)


def test_points_for_rank_run_from_one_to_the_number_of_systems_and_ties_stay_whole():
    scores = [[1, 1, 1, 0], [0, 1, 1, 1], [0, 0, 1, 1]]
    tallies = [[{"right": each} for each in own] for own in scores]
    points = rank_points(Metric.mean("right"), tallies, ["a", "a", "b", "b"], range(4))
    assert [each.value for each in points] == [(3 + 1) / 2, (2 + 3) / 2, (1 + 3) / 2]


@examples(20)
@given(st.lists(st.permutations([0.1, 0.2, 0.3]), min_size=1, max_size=3))
def test_without_ties_each_group_gives_out_each_number_of_points_once(by_group):
    tallies = [[{"score": each} for each in own] for own in zip(*by_group, strict=True)]
    names = list(map(str, range(len(by_group))))
    points = rank_points(Metric.mean("score"), tallies, names, names)
    assert [each.value for each in points] == pytest.approx(10 * np.mean(by_group, axis=0))
