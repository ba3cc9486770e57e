"""Which systems stand against each other, on a task or on a whole benchmark, and which pairs of them are compared."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import combinations

from bedside.analysis.compared_runs import OVERALL, Pair
from bedside.analysis.results import Result
from bedside.catalog.glossary import describe
from bedside.core.metrics import Better, Description, Estimate, Metric
from bedside.core.roles import CANDIDATE
from bedside.interviews.options import PATIENT
from bedside.models.replay import MAJORITY
from bedside.stats.intervals import mean_of
from bedside.store.run import StoredPart

# The pairs grow with the square of the systems. Beyond this many, each meets only the first and the highest scorer.
MOST_FOR_ALL_PAIRS = 10


@dataclass(frozen=True, eq=False)
class Evaluation:
    """One system on one task. Its `name` tells it from the task's other systems, and its `result` passed the gate."""

    part: StoredPart
    name: str
    result: Result
    metrics: Mapping[str, Metric]
    """How the task's metrics are defined."""

    @property
    def has_score(self) -> bool:
        return self.result.metrics[self.result.primary].value is not None

    @property
    def is_baseline(self) -> bool:
        """Whether it gives every case the commonest answer."""
        return self.part.model == MAJORITY

    @property
    def is_eligible(self) -> bool:
        """Whether it could be put to use, which neither the baseline nor a system that saw the references could."""
        return not (self.is_baseline or self.result.oracle)

    @property
    def cases_left_out(self) -> int:
        """The cases that a file of given outputs lacks. Whoever made the file chose them, and may have done so well."""
        settings = self.part.spec.settings
        if settings.models[CANDIDATE]["provider"] != "predictions" or settings.limit or settings.sample:
            return 0
        return self.result.cases - self.result.selected if self.result.of_sample else 0

    @property
    def patient(self) -> str:
        """The model that played the patient whom it had to ask. It is empty if it was given the whole case."""
        spec = self.part.spec
        return spec.models[PATIENT].name if PATIENT in spec.settings.models else ""

    @property
    def positive(self) -> str | None:
        """The label whose cases sensitivity counts."""
        settings = self.part.spec.scorer_settings
        label = settings.get("spec", settings).get("positive")
        return label if isinstance(label, str) else None


@dataclass(frozen=True, eq=False)
class System:
    """One system in a lineup, with an evaluation for each of the lineup's tasks that it ran."""

    name: str
    evaluations: Sequence[Evaluation]
    score: Estimate | None
    """None if it is withheld or undefined, or if the system is scored by another metric."""

    @property
    def is_baseline(self) -> bool:
        return all(each.is_baseline for each in self.evaluations)

    @property
    def is_eligible(self) -> bool:
        return all(each.is_eligible for each in self.evaluations)

    @property
    def model(self) -> str:
        return self.evaluations[0].part.model

    @property
    def scored_tasks(self) -> set[str]:
        return {each.part.task for each in self.evaluations if each.has_score}


@dataclass(frozen=True, eq=False)
class Lineup:
    """The systems that ran one task, or several tasks of one benchmark, in the order in which they were named."""

    task: str
    """The task's name, or the benchmark's."""
    metric: str
    description: Description
    better: Better | None
    systems: Sequence[System]
    is_benchmark: bool = False

    def by_patient(self) -> list["Lineup"]:
        """A lineup for each simulated patient, and one for the systems that had none.

        Nobody can choose to be handed the whole history, so a system that had it is no rival of one that had to ask.
        """
        settings = defaultdict[str, list[System]](list)
        for system in self.systems:
            settings[system.evaluations[0].patient].append(system)
        return [replace(self, systems=own) for own in settings.values()] if len(settings) > 1 else [self]

    def merit(self, system: System) -> float:
        """A system's score, with a sign such that more is better."""
        assert system.score
        assert system.score.value is not None
        return -system.score.value if self.better == "lower" else system.score.value

    def pairs(self) -> list[tuple[System, System]]:
        """The pairs to compare, each with the earlier system first. Those with the first system lead."""
        pairs = list(combinations(self.systems, 2))
        if len(self.systems) <= MOST_FOR_ALL_PAIRS:
            return pairs
        scored = (system for system in self.systems if system.score and system.is_eligible)
        anchors = {self.systems[0], max(scored, key=self.merit, default=self.systems[0])}
        return [pair for pair in pairs if anchors.intersection(pair)]

    def pairs_of_parts(self) -> Iterator[Pair]:
        for first, second in self.pairs():
            by_task = {each.part.task: each.part for each in second.evaluations}
            yield from ((each.part, by_task[each.part.task]) for each in first.evaluations if each.part.task in by_task)

    def pairs_left_out(self) -> int:
        """The number of pairs of systems that are not compared, since there are too many."""
        return len(self.systems) * (len(self.systems) - 1) // 2 - len(self.pairs())


def _of_task(task: str, evaluations: Sequence[Evaluation]) -> Lineup:
    deciding = [each for each in evaluations if each.is_eligible] or evaluations
    ((metric, _),) = Counter(each.result.primary for each in deciding).most_common(1)
    first = next(each.result for each in deciding if each.result.primary == metric)
    systems = []
    for each in evaluations:
        has_score = each.result.primary == metric and each.has_score
        systems.append(System(each.name, [each], each.result.metrics[metric] if has_score else None))
    return Lineup(task, metric, first.descriptions[metric], first.better, systems)


def _of_benchmark(benchmark: str, evaluations: Sequence[Evaluation]) -> Lineup | None:
    """None unless each system ran its tasks in one run, and so has an overall score."""
    by_name = defaultdict[str, list[Evaluation]](list)
    for each in evaluations:
        by_name[each.name].append(each)
    if any(len({each.part.system for each in own}) > 1 for own in by_name.values()):
        return None
    if all(len(own) == 1 for own in by_name.values()):
        return None
    systems = []
    for name, own in by_name.items():
        scores = [each.result.metrics[each.result.primary] for each in own if each.has_score]
        systems.append(System(name, own, mean_of(scores) if scores else None))
    directions = {each.result.better for each in evaluations}
    better = directions.pop() if len(directions) == 1 else None
    return Lineup(benchmark, OVERALL, describe(OVERALL), better, systems, is_benchmark=True)


def lineups_of(evaluations: Sequence[Evaluation]) -> list[Lineup]:
    """A lineup for each benchmark that has an overall score, and one for each other task."""
    # A benchmark's overall score is a mean of its own primary metrics.
    has_chosen_metric = any(each.part.chosen_metric for each in evaluations)
    families = defaultdict[str | None, list[Evaluation]](list)
    for each in evaluations:
        suite = None if has_chosen_metric else each.part.spec.suite
        families[suite.name if suite else None].append(each)
    lineups = []
    for benchmark, own in families.items():
        if benchmark and (lineup := _of_benchmark(benchmark, own)):
            lineups.append(lineup)
            continue
        by_task = defaultdict[str, list[Evaluation]](list)
        for each in own:
            by_task[each.part.task].append(each)
        lineups += [_of_task(task, of_task) for task, of_task in by_task.items()]
    return lineups
