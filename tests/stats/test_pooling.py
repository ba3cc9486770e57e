"""Pooling over sites, against statsmodels and by simulation."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.special import expit, logit

from bedside.stats.intervals import wilson
from bedside.stats.pooling import cases_behind, pool_means, pool_shares

SITE = st.integers(11, 100_000).flatmap(lambda cases: st.tuples(st.integers(0, cases), st.just(cases)))


def pooled(sites):
    return pool_shares([right / cases for right, cases in sites], [cases for _, cases in sites])


@pytest.mark.parametrize(
    "sites",
    [
        [(280, 300), (144, 200), (109, 120)],
        [(45, 50), (610, 800)],
        [(30, 30), (97, 100), (880, 1000), (52, 60), (190, 200)],
        [(3, 90), (40, 400), (0, 25), (31, 150)],
    ],
)
def test_shares_that_differ_are_pooled_as_statsmodels_does(sites):
    from statsmodels.stats.meta_analysis import combine_effects

    right, cases = np.array(sites).T
    theirs = combine_effects(np.arcsin(np.sqrt(right / cases)), 1 / (4 * cases), method_re="iterated", atol=1e-8)
    *_, hartung_knapp = theirs.conf_int(use_t=True)
    ours = pooled(sites)
    assert theirs.tau2 > 0
    assert ours.value == pytest.approx(np.sin(theirs.mean_effect_re) ** 2)
    assert ours.interval == pytest.approx(np.sin(np.clip(hartung_knapp, 0, np.pi / 2)) ** 2)
    assert (ours.i_squared, ours.p) == pytest.approx((theirs.i2, theirs.test_homogeneity().pvalue))


def test_means_that_agree_keep_the_width_that_their_weights_give():
    from statsmodels.stats.meta_analysis import combine_effects

    means, variances = np.array([10.0, 10.1, 9.9]), np.array([1.0, 0.5, 2.0])
    _, by_weights, _, hartung_knapp = combine_effects(means, variances, method_re="iterated").conf_int(use_t=True)
    ours = pool_means(means, variances)
    assert (ours.interval, ours.i_squared) == (pytest.approx(by_weights), 0)
    assert ours.interval[0] < hartung_knapp[0]


def test_sites_without_a_mistake_claim_no_more_than_all_their_cases_together():
    found = pooled([(100, 100)] * 10)
    assert (found.value, found.interval) == (pytest.approx(1), pytest.approx(wilson(1000, 1000)))


@settings(derandomize=True, max_examples=60, deadline=None)
@given(st.lists(SITE, min_size=2, max_size=8))
def test_a_pool_lies_among_its_sites_whatever_their_order_and_mirrors_with_them(sites):
    found, shares = pooled(sites), [right / cases for right, cases in sites]
    assert min(shares) - 1e-9 <= found.value <= max(shares) + 1e-9
    assert 0 <= found.prediction[0] <= found.interval[0] <= found.value <= found.interval[1] <= found.prediction[1] <= 1
    mirrored = pooled([(cases - right, cases) for right, cases in reversed(sites)])
    assert [1 - mirrored.value, 1 - mirrored.interval[1]] == pytest.approx([found.value, found.interval[0]], abs=1e-6)


@settings(derandomize=True, max_examples=60)
@given(SITE)
def test_wilsons_interval_gives_back_its_number_of_cases(site):
    right, cases = site
    assert min(cases_behind(right / cases, bound) for bound in wilson(right, cases)) == pytest.approx(cases)


@pytest.mark.slow
@pytest.mark.parametrize(("sites", "truth", "spread"), [(2, 0.7, 1), (3, 0.9, 1), (5, 0.98, 0.5), (8, 0.005, 0.5)])
def test_the_intervals_hold_the_truth_and_the_next_site(sites, truth, spread):
    random, held = np.random.default_rng(1), []
    for _ in range(400):
        cases = random.integers(30, 500, sites + 1)
        new, *shares = random.binomial(cases, expit(random.normal(logit(truth), spread, sites + 1))) / cases
        found = pool_shares(shares, cases[1:])
        held.append(
            [found.interval[0] <= truth <= found.interval[1], found.prediction[0] <= new <= found.prediction[1]]
        )
    assert min(np.mean(held, axis=0)) > 0.925
