"""A judge's mean, corrected by a few ratings: known values, and how often the interval holds the truth."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from bedside.stats.correction import as_equal_cases, corrected_mean
from tests.stats.judged_cases import CASES, LENIENT, WITH_LARGE_MISSES, WITH_SMALL_MISSES, coverage, drawn, simulated

DRAWS = 2000


def corrected(ratings, judged, others, span, patients=None):
    return corrected_mean(np.array(ratings, float), np.array([*judged, *others], float), span, patients)


# The weights and means are those of ppi-python 0.2.3.
@pytest.mark.parametrize(
    ("ratings", "judged", "others", "span", "expected"),
    [
        ("1101011001", "1111011011", "1" * 30 + "0" * 10, 1, (0.515789, 0.574211, 0.151349, 0.997072)),
        ("43524315", "54534435", "5" * 8 + "4" * 7 + "33332", 4, (0.888925, 3.352777, 1.705721, 4.999833)),
        ("101010", "010110", "1" * 7 + "0" * 5, 1, (0, 0.5, -0.396094, 1.396094)),
        ("1" * 9 + "000", "1" * 9 + "000", "1" * 150 + "0" * 50, 1, (0.938946, 0.75, 0.535891, 0.964109)),
    ],
)
def test_known_values(ratings, judged, others, span, expected):
    found = corrected(list(ratings), judged, others, span)
    ends = found.mean - found.half_width, found.mean + found.half_width
    assert (found.weight, found.mean, *ends) == pytest.approx(expected, abs=1e-6)


@pytest.mark.parametrize("value", [0, 0.1, 1])
def test_a_judge_that_always_says_the_same_changes_nothing(value):
    found = corrected([1, 0, 1, 1, 0, 1, 1], [value] * 7, [value] * 30, 1)
    assert (found.weight, found.mean) == (0, pytest.approx(5 / 7))


@settings(max_examples=40, derandomize=True, deadline=None)
@given(
    st.lists(st.tuples(st.integers(0, 4), st.integers(0, 4)), min_size=3, max_size=20),
    st.lists(st.integers(0, 4), min_size=2, max_size=20),
    st.integers(-3, 3),
)
def test_neither_leniency_nor_the_unit_nor_the_order_matters(pairs, others, leniency):
    (ratings, judged), others = np.array(pairs).T, np.array(others)
    plain = corrected(ratings, judged, others, 4)
    moved = corrected(25 * ratings[::-1], 25 * (judged[::-1] + leniency), 25 * (others + leniency), 100)
    assert (moved.mean, moved.half_width) == pytest.approx((25 * plain.mean, 25 * plain.half_width), abs=1e-9)
    assert 0 <= plain.weight <= 1
    assert plain.half_width > 0


@pytest.mark.parametrize("rated", [30, 50, 100])
@pytest.mark.parametrize("name", WITH_LARGE_MISSES)
def test_the_interval_covers_93_to_98_percent(name, rated):
    found, truth = simulated(WITH_LARGE_MISSES[name], rated, DRAWS)
    assert 93 <= coverage(found, truth) <= 98
    assert abs(found.mean.mean() - truth) < 0.015 * np.ptp(WITH_LARGE_MISSES[name][0][0])


@pytest.mark.parametrize("name", WITH_SMALL_MISSES)
def test_it_errs_on_the_wide_side_for_a_close_judge_and_for_differences(name):
    assert coverage(*simulated(WITH_SMALL_MISSES[name], 50, DRAWS)) >= 95


def test_the_cases_of_one_patient_do_not_pass_for_independent_ones():
    rng = np.random.default_rng(0)
    patients = rng.permutation(np.repeat(np.arange(50), 10))
    ratings, judged = (each[:, patients] for each in drawn(rng, LENIENT, (DRAWS, 50)))
    assert 93 <= coverage(corrected_mean(ratings[:, :60], judged, 1, patients), 0.6) <= 98
    assert coverage(corrected_mean(ratings[:, :60], judged, 1), 0.6) < 85


def test_a_share_of_all_facts_weighs_each_case_by_its_facts():
    rng = np.random.default_rng(0)
    facts = rng.choice([3, 30], (DRAWS, CASES))
    present = rng.binomial(facts, rng.beta(4, 4 * np.where(facts == 3, 1 / 9, 1)))
    by_judge = (present + rng.binomial(facts - present, 0.3)) / facts
    sizes, centre = facts / facts.mean(axis=1, keepdims=True), np.average(by_judge, weights=facts)
    ratings, judged = (as_equal_cases(each, sizes, centre) for each in (present / facts, by_judge))
    found, truth = corrected_mean(ratings[:, :50], judged, 1), (3 * 0.9 + 30 * 0.5) / 33
    assert found.mean.mean() == pytest.approx(truth, abs=0.005)
    assert coverage(found, truth) >= 95
