"""A part's jury: the models that rate its answers, and their rubrics.

Judges read stored results, so they do not identify the run, and can be added to a finished one.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from bedside.catalog.registry import restore_scorer
from bedside.core.benchmark_task import BenchmarkTask
from bedside.core.encoding import as_stored, digest
from bedside.core.errors import BedsideError
from bedside.core.roles import JUDGE
from bedside.core.task import Scorer
from bedside.core.undecided import same_metric_of
from bedside.models.model import Model
from bedside.scoring.judging.item_rubric import ITEM_RUBRICS, ItemRubric, item_rubric_kind
from bedside.scoring.judging.judge import DECODING, VERSION
from bedside.scoring.judging.rubric import DIAGNOSIS, Rubric, load_rubrics
from bedside.store.manifest import JurySpec

RUBRIC = "rubric"


def listed(value: Any) -> list[Any]:
    """An option's value as a list. It may be names with commas between them, a list, one value, or `none`."""
    if isinstance(value, str):
        value = value.strip("[]").split(",")
    elif not isinstance(value, list | tuple):
        value = [value]
    items = [item.strip() if isinstance(item, str) else item for item in value]
    return [item for item in items if item not in (None, "", "none")]


def scorer_of(task: BenchmarkTask) -> Scorer:
    """A prepared task's scorer, as its run folder will rebuild it."""
    return restore_scorer(as_stored(task.scorer_spec()), task.rules) or task


def _refuse_comparing(names: Sequence[str], rubrics: Sequence[Rubric], task: BenchmarkTask) -> None:
    """Refuse a rubric that would have judges compare the answers with a reference that the task lacks."""
    for name, rubric in zip(names, rubrics, strict=True):
        if rubric.shows == "diagnosis" or "`reference`" in rubric.instructions:
            raise BedsideError(
                f'The rubric "{name}" compares each answer with its reference, and {task.name} has none.\n'
                "Give rubric= a file with `instructions` and criteria of its own, which need no reference."
            )


@dataclass(frozen=True, kw_only=True)
class Jury:
    """The judges of a part, and the rubrics on which each of them rates every answer.

    Where the task's rule may leave a diagnosis undecided, they settle that too, and are not asked about the diagnoses
    that the rule has decided.
    """

    # By role. Each judge's role has its name, so that one's calls are never charged at another's prices.
    judges: Mapping[str, Model]
    rubric_names: Sequence[str]
    rubrics: Sequence[Rubric]
    # By name, the rubrics whose items differ from case to case.
    item_rubrics: Mapping[str, ItemRubric]
    # The rubric by which they settle what is undecided, if the task can leave anything so.
    settling: Rubric | None

    @classmethod
    def of(cls, judges: Sequence[Model], rubric_names: Sequence[str], task: BenchmarkTask) -> "Jury":
        by_role: dict[str, Model] = {}
        for number, judge in enumerate(judges, 1):
            if not judge.generates or judge in by_role.values():
                raise BedsideError(f"{judge.name} cannot be a judge here. Name language models, and each only once.")
            role = f"{JUDGE} {judge.name}"
            if role in by_role:
                role += f" {number}"
            by_role[role] = judge
        item_rubrics = {name: item_rubric_kind(name).for_task(task) for name in rubric_names if name in ITEM_RUBRICS}
        names = [name for name in rubric_names if name not in item_rubrics]
        rubrics, settling = load_rubrics(names, list(ITEM_RUBRICS)), None
        if not task.has_references:
            _refuse_comparing(names, rubrics, task)
        elif same_metric_of(scorer_of(task)):
            (settling,) = load_rubrics([DIAGNOSIS])
            rubrics = [rubric for name, rubric in zip(names, rubrics, strict=True) if name != DIAGNOSIS]
        return cls(
            judges=by_role, rubric_names=rubric_names, rubrics=rubrics, item_rubrics=item_rubrics, settling=settling
        )

    @cached_property
    def key(self) -> str:
        """A hash of the judges and rubrics. Verdicts that are stored under another key do not count."""
        judges = [[role, judge.identity(), DECODING | judge.settings.decoding()] for role, judge in self.judges.items()]
        asked: list[Any] = [[rubric.model_dump(exclude_defaults=True) for rubric in self.rubrics]]
        if self.settling:
            asked += [self.settling.model_dump(exclude_defaults=True), DIAGNOSIS in self.rubric_names]
        if self.item_rubrics:
            asked.append({name: rubric.key() for name, rubric in self.item_rubrics.items()})
        return digest([VERSION, judges, *asked])

    def options(self) -> dict[str, str]:
        return {JUDGE: ",".join(judge.name for judge in self.judges.values()), RUBRIC: ",".join(self.rubric_names)}

    def spec(self) -> JurySpec:
        scales = {name: criterion.scale for rubric in self.rubrics for name, criterion in rubric.criteria.items()}
        spec = JurySpec(
            key=self.key, judges=list(self.judges), rubrics=as_stored(self.rubrics), scales=as_stored(scales)
        )
        if self.item_rubrics:
            settings = {name: as_stored(rubric.settings) for name, rubric in self.item_rubrics.items()}
            spec = spec.model_copy(update={"item_rubrics": settings})
        if self.settling and DIAGNOSIS in self.rubric_names:
            return spec.model_copy(update={"gives_same_diagnosis": True})
        return spec
