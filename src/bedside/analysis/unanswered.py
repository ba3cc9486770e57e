"""The cases that got no proper answer, and what they mean for a score."""

import re
from collections import Counter
from collections.abc import Iterable, Mapping
from statistics import fmean

from bedside.core.calls import Outcome
from bedside.core.metrics import CASES, Metric, Tally
from bedside.stats.metrics import best_value, case_value, pooled
from bedside.stats.units import Units
from bedside.store.rows import TallyRow

UNREADABLE = "unreadable"
# Above this share of unanswered cases, a score is given with the best that it could have been.
MOST_UNREMARKED = 0.05

# These divide by what the references hold, so a case that they do not count would not count with any answer.
_CHARGES_FOR_SILENCE = re.compile(r"(?:.*_)?(?:sensitivity|specificity|recall|f1)(?:_.*)?", re.I)
# So do the metrics of a record that divide by these columns.
_COUNTS_REFERENCES = re.compile(r"labelled_in_full|.+_(?:labelled|stated|unstated)")
# A silent case has omitted everything, which no answer could make worse.
_COUNTS_OMISSIONS = "critical_omitted"
_F1 = re.compile(r"(?:.*_)?f1(?:_.*)?", re.I)


def way_unanswered(row: TallyRow) -> str | None:
    """How a case went without a proper answer: its outcome, or else "unreadable". None if it has one."""
    if row["outcome"] != Outcome.OK:
        return row["outcome"]
    return UNREADABLE if "unreadable" in row else None


def is_silent(row: TallyRow) -> bool:
    """Whether a scored case has no answer at all. A reply that was cut off may still have given one."""
    return "unreadable" in row or row["outcome"] not in (Outcome.OK, Outcome.CUT_OFF)


def gains_on_f1(name: str, silent: int, cases: int) -> bool:
    """Whether the metric is an F1, and so many cases are silent that it may have gained from them.

    F1 charges a wrong answer as a miss and a false alarm. It charges silence as the miss alone, and not at all where
    nothing was to be found.
    """
    return bool(_F1.fullmatch(name)) and silent > MOST_UNREMARKED * cases


class SilenceRule:
    """Tells the cases in which a metric lets a system off for giving no answer.

    A mean error leaves such a case out, and a rate of harm counts it as harmless. A system could win on either by
    keeping silent.
    """

    def __init__(self, name: str, metric: Metric) -> None:
        self._metric = pooled(metric)
        self._better = metric.direction(name)
        self._charges = bool(_CHARGES_FOR_SILENCE.fullmatch(name))
        self._counts_omissions = _COUNTS_OMISSIONS in metric.top
        self._goes_by_references = bool(metric.bottom) and all(map(_COUNTS_REFERENCES.fullmatch, metric.bottom))

    def spares(self, tally: Tally) -> bool:
        """Whether a silent case with this tally costs less than the worst answer would."""
        if self._better is None or self._counts_omissions:
            return False
        value = case_value(self._metric, tally)
        if value is None and self._goes_by_references:
            return False
        if self._better == "lower":
            return value is None or self._metric.scale != 100 or value < 100
        return value is None and not self._charges


class Unanswered:
    """The unanswered cases of one part, as far as its rows have been added. Each repeat counts."""

    def __init__(self, primary: str, metric: Metric) -> None:
        self._primary, self._metric = primary, metric
        self._rule = SilenceRule(primary, metric)
        self._ways = Counter[str]()
        self._sums = Counter[str]()
        self._rows = 0
        self._silent = 0
        self._left_out = 0

    def add(self, row: TallyRow) -> None:
        self._rows += 1
        way = way_unanswered(row)
        if way is None:
            return
        self._ways[way] += 1
        if "tally" in row:
            self._sums.update({**row["tally"], CASES: 1})
            if is_silent(row):
                self._silent += 1
                self._left_out += self._rule.spares(row["tally"])

    def spared(self, *, in_suite: bool) -> int:
        """How many silent cases the primary metric lets the system off for.

        A task `in_suite` is one of a benchmark's many, and its F1 is ranked as that benchmark publishes it.
        """
        if not in_suite and gains_on_f1(self._primary, self._silent, self._rows):
            return self._silent
        return self._left_out

    @property
    def counts(self) -> dict[str, int]:
        return {way: self._ways[way] for way in (UNREADABLE, *(each.value for each in Outcome)) if self._ways[way]}

    @property
    def share(self) -> float:
        return self._ways.total() / max(self._rows, 1)

    def best_score(self, metric: Metric, units: Units) -> float | None:
        """The score on the primary `metric` if all these cases had been right. None where that cannot be told."""
        if metric.direction(self._primary) != "higher" or metric.scale != 100 or self._left_out or not units.size:
            return None
        totals = dict(zip(units.columns, units.totals()[0].tolist(), strict=True))
        return best_value(metric, totals, self._sums, unscored=self._ways[Outcome.FAILED])


def best_of_mean(tasks: Iterable[tuple[Mapping[str, int], float | None, float | None]]) -> float | None:
    """The best score of a mean over tasks, from each one's unanswered cases, best score and score.

    None if it cannot be told for some task.
    """
    bests = [best_score if unanswered else score for unanswered, best_score, score in tasks]
    known = [best for best in bests if best is not None]
    return fmean(known) if known and len(known) == len(bests) else None


def counts_in_words(counts: Mapping[str, int]) -> str:
    """As in "3 unreadable, 1 cut off"."""
    return ", ".join(f"{count:,} {way.replace('_', ' ')}" for way, count in counts.items())


def headline(share: float, best_score: float | None) -> str:
    """What stands beside a score of which many cases are unanswered. It is empty if few are."""
    if share <= MOST_UNREMARKED:
        return ""
    words = f"{100 * share:.1f}".removesuffix(".0") + "% unanswered"
    return words if best_score is None else f"{words}, at best {best_score:.2f}"
