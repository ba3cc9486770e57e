"""The quick permutation test gives the gaps that its definition gives."""

import random
from collections import Counter

import numpy as np
import pytest

from bedside.core.metrics import Metric
from bedside.scoring import tallies
from bedside.stats import label_tables, permutation, units
from bedside.stats.intervals import SEED
from bedside.stats.label_tables import LabelTables
from bedside.stats.permutation import drawn_gaps
from bedside.stats.units import FIRST, SECOND, Units, freeze

LABELS = [f"c{number:03d}" for number in range(150)]
METRICS = {
    **tallies.micro_metrics(),
    **tallies.macro_metrics(LABELS),
    "of_some": Metric.ratio("tp", ["tp", "fn"], scale=1).macro(LABELS[20:]),
    "where_defined": Metric(top={"tp": 1}, bottom={"tp": 1, "fp": 1}, labels=tuple(LABELS)),
}
DRAWS = 40


def coded(chance, wanted, repeats):
    """The mean tally of a case, with a few common labels and many rare ones."""
    total = Counter()
    for _ in range(repeats):
        given = {label if chance.random() < 0.6 else chance.choice(LABELS[:140]) for label in sorted(wanted)}
        total.update(tallies.pooled_counts(given, wanted) | tallies.label_counts(given, wanted, LABELS))
    return {name: value / repeats for name, value in total.items()}


def sample(seed, repeats=1, copies=1, patients=None):
    chance, cases = random.Random(seed), []
    for case in range(40):
        wanted = set(chance.choices(LABELS, [1 / rank for rank in range(1, 151)], k=3))
        both = {side + n: v for side in (FIRST, SECOND) for n, v in coded(chance, wanted, repeats).items()}
        cases += [(patients and case % patients, freeze(both))] * (copies if case < 3 else 1)
    return Units.of(cases)


def value(metric, sums):
    ratios = []
    for suffix in [""] if metric.labels is None else [f":{label}" for label in metric.labels]:
        top, bottom = (sum(w * sums[n + suffix] for n, w in side.items()) for side in (metric.top, metric.bottom))
        ratios.append(metric.scale * top / bottom if bottom else metric.if_undefined)
    return np.mean([ratio for ratio in ratios if ratio is not None])


def by_definition(table):
    """Exchange the two systems' tallies in the units that NumPy's own binomial draws, and score both anew."""
    matrix = table.matrix if isinstance(table.matrix, np.ndarray) else table.matrix.toarray()
    gaps = {name: [] for name in METRICS}
    for swapped in np.random.default_rng(SEED).binomial(table.counts, 0.5, size=(DRAWS, len(table.counts))):
        sides = {FIRST: Counter(), SECOND: Counter()}
        for name, kept, moved in zip(table.columns, (table.counts - swapped) @ matrix, swapped @ matrix, strict=True):
            sides[name[0]][name[1:]] += kept
            sides[SECOND if name[0] == FIRST else FIRST][name[1:]] += moved
        for name, metric in METRICS.items():
            gaps[name].append(value(metric, sides[SECOND]) - value(metric, sides[FIRST]))
    return gaps


@pytest.mark.parametrize("is_sparse", [False, True])
@pytest.mark.parametrize("design", [{}, {"repeats": 3}, {"copies": 7}, {"copies": 70}, {"patients": 15}], ids=str)
def test_each_draw_has_the_gap_of_its_definition(design, is_sparse, monkeypatch):
    monkeypatch.setattr(label_tables, "_LABELS_IN_BLOCK", 50)
    monkeypatch.setattr(permutation, "_DRAWS_AT_ONCE", 15)
    if is_sparse:
        monkeypatch.setattr(units, "_DENSE_CELLS", 0)
    table = sample(int(is_sparse), **design)
    drawn = drawn_gaps(METRICS, table, DRAWS)
    for name, expected in by_definition(table).items():
        assert drawn[name] == pytest.approx(expected, abs=1e-11), name


def test_only_the_common_labels_are_worked_out_in_each_draw():
    others = LabelTables(tallies.macro_metrics(LABELS), tuple(LABELS), sample(0), DRAWS).other_labels
    assert "c000" in others
    assert len(others) < 10


def test_systems_that_never_differ_have_no_gap():
    same = Units.of([(None, freeze({"atp:c001": 1, "btp:c001": 1, "atp": 1, "btp": 1}))] * 3)
    assert [gaps.any() for gaps in drawn_gaps(METRICS, same, DRAWS).values()] == [False] * len(METRICS)
