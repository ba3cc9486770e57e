"""A kind of rubric whose items differ from case to case, such as a case's own criteria or its facts."""

from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from pkgutil import resolve_name
from typing import Any, ClassVar, Self

from bedside.core.benchmark_task import BenchmarkTask
from bedside.core.blocks import Block, Mark
from bedside.core.case_view import Material, ScoredCase
from bedside.core.errors import BedsideError
from bedside.core.metrics import Metric, Tally
from bedside.core.task import Case
from bedside.scoring.judging.findings import Findings, JudgedItem, leading_verdicts, ways_to_break_ties
from bedside.scoring.judging.panel import Panel
from bedside.scoring.judging.questions import ItemQuestion

# By the name that rubric= takes. Each is imported when it is used.
ITEM_RUBRICS: dict[str, str] = {
    "criteria": "bedside.scoring.judging.criteria:Criteria",
    "facts": "bedside.scoring.judging.facts.rubric:Facts",
}

NO_VERDICT, TIED = Mark("plain", "No verdict"), Mark("part", "Judges differ")


class ItemRubric(ABC):
    """A rubric that makes its own calls, and has its own tally, metrics and blocks.

    Its `settings` are stored in the manifest, from which a finished run builds it again.
    """

    version: ClassVar[int]
    """Raised with any change to what is asked or to how it is read, so that old verdicts are not mixed with new."""
    questions: ClassVar[Mapping[str, ItemQuestion]]
    """By their names."""
    optional_metrics: ClassVar[Sequence[str]] = ()
    """Those that are shown only where their denominator is not 0."""

    bounds: ClassVar[Sequence[str]] = ()
    """The metrics that say how far missing verdicts could move the first. They are shown only if some are missing."""

    def __init__(self, settings: Mapping[str, Any]) -> None:
        self.settings = settings

    @classmethod
    @abstractmethod
    def for_task(cls, task: BenchmarkTask) -> Self:
        """The rubric for a prepared task. Raises BedsideError if the task lacks what it needs, before any call."""

    def key(self) -> Any:
        """What decides its verdicts beside the case and the judges. Only runs with the same key are compared on it."""
        return self.version

    def forecast_notes(self) -> list[str]:
        """What a dry run says of its count of this rubric's calls."""
        return []

    @abstractmethod
    async def judge(self, case: Case[Any], material: Material, panel: Panel) -> Findings:
        """Ask the judges about one answer. The `material` no longer names the system that wrote it."""

    @property
    @abstractmethod
    def metrics(self) -> Mapping[str, Metric]:
        """By name. The first one leads the result."""

    @abstractmethod
    def tally(self, findings: Findings, verdicts: Sequence[str | None]) -> Tally:
        """The case's tally if these were the verdicts on its items, whoever gave them. None is a missing verdict.

        It has `judge_missing` at 1 if a missing verdict leaves the case out of a score.
        """

    @abstractmethod
    def blocks(self, findings: Findings, case: ScoredCase) -> Iterator[Block]:
        """What the viewer shows of the findings."""

    def shared_items(self, findings: Findings) -> str:
        """A hash of the items that a judge listed for all systems. Runs are compared only where it is the same."""
        return ""

    def metrics_of_repeats(self, repeats: int) -> Mapping[str, Metric]:
        """More metrics for a run that solves each case so often."""
        return {}

    def tally_of_repeats(self, tallies: Sequence[Tally], repeats: int) -> Tally:
        """The columns of those metrics, from the tallies of one case's repeats. Each repeat's tally gets them."""
        return {}

    def jury_tally(self, findings: Findings) -> dict[str, float]:
        """The case's tally by the verdicts that most judges gave. Verdicts that are tied count in equal shares."""
        tallies = [self.tally(findings, verdicts) for verdicts in ways_to_break_ties(findings["items"])]
        totals = Counter[str]()
        for tally in tallies:
            totals.update(tally)
        return dict(tallies[0]) if len(tallies) == 1 else {name: total / len(tallies) for name, total in totals.items()}

    def mark(self, item: JudgedItem) -> Mark:
        """The jury's verdict on an item, as the viewer shows it."""
        leading = leading_verdicts(item)
        if len(leading) == 1:
            return self.questions[item["question"]].marks[leading[0]]
        return TIED if leading else NO_VERDICT


def item_rubric_kind(name: str) -> type[ItemRubric]:
    if name not in ITEM_RUBRICS:
        raise BedsideError(f'The run was judged by the rubric "{name}", which this Bedside lacks. Upgrade Bedside.')
    kind: type[ItemRubric] = resolve_name(ITEM_RUBRICS[name])
    return kind


def offered_item_metrics(task: BenchmarkTask, *, with_bounds: bool = True) -> list[str]:
    """The names of the metrics that a judge adds to a prepared task, under the item rubrics that the task offers."""
    names = (name.strip() for name in (task.offered_rubric or "").split(","))
    rubrics = [item_rubric_kind(name).for_task(task) for name in names if name in ITEM_RUBRICS]
    return [name for each in rubrics for name in each.metrics if with_bounds or name not in each.bounds]


def restore_item_rubrics(stored: Mapping[str, Mapping[str, Any]]) -> dict[str, ItemRubric]:
    """The rubrics that a manifest describes, by name."""
    return {name: item_rubric_kind(name)(settings) for name, settings in stored.items()}


def item_metrics(stored: Mapping[str, Mapping[str, Any]], repeats: int = 1) -> dict[str, Metric]:
    """The metrics of the rubrics that a manifest describes."""
    metrics: dict[str, Metric] = {}
    for rubric in restore_item_rubrics(stored).values():
        metrics |= {**rubric.metrics, **rubric.metrics_of_repeats(repeats)}
    return metrics
