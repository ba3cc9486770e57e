"""One score over a benchmark's tasks: the plain mean of their primary metrics, in all and for each kind of task."""

import dataclasses
from collections import Counter, defaultdict
from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import partial
from statistics import fmean
from typing import TYPE_CHECKING, Any

from bedside.analysis.unanswered import best_of_mean, headline
from bedside.core.metrics import Estimate, Metric
from bedside.stats.intervals import estimate, mean_of
from bedside.stats.metrics import over_occurring_labels
from bedside.stats.units import Units
from bedside.store.manifest import PartSpec, Suite
from bedside.store.run import StoredPart

if TYPE_CHECKING:
    from bedside.analysis.results import Result

EXPECTED = "paper_expected"

_TalliesByRules = Mapping[str, tuple[Mapping[str, Metric], Units]]


@dataclass(frozen=True, kw_only=True)
class Mean:
    """The mean over the tasks that have one `value` of a `field`: `tasks` were scored, `of` those there are.

    `score` is of the primary metric, and `others` of any that the benchmark reports beside it. Under the paper rules,
    `others` also has `paper_expected`, which is the figure to set beside published ones.
    """

    field: str
    value: str
    tasks: int
    of: int
    score: Estimate
    others: dict[str, Estimate] = dataclasses.field(default_factory=dict)


@dataclass(frozen=True, kw_only=True)
class Summary:
    """One model and set of options on a benchmark, of whose tasks it covers `tasks`, `of` all.

    `overall` has the score under each set of rules. `means` follow `rules`.
    """

    benchmark: str
    model: str
    rules: str
    options: dict[str, Any]
    tasks: int
    of: int
    n: int
    complete: bool
    overall: dict[str, Estimate]
    means: list[Mean]
    unanswered: dict[str, int] = field(default_factory=dict)
    """The sum of its tasks' unanswered cases."""
    unanswered_share: float = 0.0
    """The mean of its tasks' shares of those, since each task weighs the same in the overall score."""
    best_score: float | None = None
    """The overall score under `rules` if all those cases had been right."""

    @property
    def headline(self) -> str:
        """What must stand beside the score if over 5% of the cases are unanswered. Otherwise it is empty."""
        return headline(self.unanswered_share, self.best_score)


@dataclass
class _Total:
    """The scores that go into one mean."""

    scores: list[Estimate] = field(default_factory=list)
    others: dict[str, list[Estimate]] = field(default_factory=dict)


def _score(metric: Metric, units: Units, *, of_sample: bool) -> Estimate:
    if of_sample:
        metric = over_occurring_labels(metric, units.columns)
    return estimate({"": metric}, units)[""]


@dataclass
class _System:
    """One model and set of options on one benchmark, as far as its tasks have been added."""

    spec: PartSpec
    suite: Suite
    rules: str
    n: int = 0
    complete: bool = True
    unanswered: Counter[str] = field(default_factory=Counter)
    unanswered_shares: list[float] = field(default_factory=list)
    for_best_score: list[tuple[Mapping[str, int], float | None, float | None]] = field(default_factory=list)
    overall: defaultdict[str, _Total] = field(default_factory=lambda: defaultdict(_Total))
    facets: defaultdict[tuple[str, str, int], _Total] = field(default_factory=lambda: defaultdict(_Total))

    def add_to_facets(self, suite: Suite, score: Estimate, others: Mapping[str, Estimate]) -> None:
        """Count one task's scores in the mean of each kind of task that its `suite` says it is."""
        for facet, sizes in suite.facets.items():
            for value, size in sizes.items():
                total = self.facets[facet, value, size]
                total.scores.append(score)
                for name, other in others.items():
                    total.others.setdefault(name, []).append(other)

    def summary(self, by: str | None) -> Summary:
        suite = self.suite
        order = list(suite.facets)
        # In the order of the fields, and within each the values with the most tasks first.
        facets = sorted(self.facets.items(), key=lambda item: (order.index(item[0][0]), -item[0][2], item[0][1]))
        return Summary(
            benchmark=suite.name,
            model=self.spec.model,
            rules=self.rules,
            options=self.spec.options,
            tasks=len(self.overall[self.rules].scores),
            of=suite.tasks,
            n=self.n,
            complete=self.complete,
            overall={name: mean_of(total.scores) for name, total in sorted(self.overall.items())},
            means=[
                Mean(
                    field=name,
                    value=value,
                    tasks=len(total.scores),
                    of=size,
                    score=mean_of(total.scores),
                    others={metric: mean_of(other) for metric, other in total.others.items()},
                )
                for (name, value, size), total in facets
                if by is None or name == by.casefold()
            ],
            unanswered=dict(self.unanswered),
            unanswered_share=fmean(self.unanswered_shares or [0]),
            best_score=best_of_mean(self.for_best_score) if self.unanswered else None,
        )


class Summaries:
    """Collects a run's parts into a summary for each system on each benchmark.

    The tasks' cases are taken as independent, and the choice of tasks as given.
    """

    def __init__(self) -> None:
        self._systems: dict[tuple[str, str], _System] = {}

    def add(self, part: StoredPart, suite: Suite, tallies: _TalliesByRules, result: "Result") -> None:
        system = self._systems.setdefault((suite.name, part.system), _System(part.spec, suite, part.rules))
        system.complete = system.complete and result.complete
        if result.withheld:  # It could be worked out from the mean.
            return
        system.n += result.n
        system.unanswered.update(result.unanswered)
        system.unanswered_shares.append(result.unanswered_share)
        if not result.n:
            return
        system.for_best_score.append((result.unanswered, result.best_score, result.metrics[result.primary].value))
        score_of = partial(_score, of_sample=result.of_sample)
        for rules, (metrics, units) in tallies.items():
            score = score_of(next(iter(metrics.values())), units)
            system.overall[rules].scores.append(score)
            others = {}
            if rules == "paper" and suite.expected:
                expected = metrics.get(suite.expected)
                others[EXPECTED] = score_of(expected, units) if expected else score
                system.overall[EXPECTED].scores.append(others[EXPECTED])
            if rules == part.rules:
                others |= {name: score_of(metrics[name], units) for name in suite.others if name in result.metrics}
                system.add_to_facets(suite, score, others)

    def all(self, by: str | None) -> list[Summary]:
        """The summaries, with the means for every field or only for the field `by`."""
        return [system.summary(by) for system in self._systems.values()]
