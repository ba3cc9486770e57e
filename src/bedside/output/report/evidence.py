"""The runs and reviews that a report is about: read, passed through the gate, and named."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from bedside.analysis.chosen_metric import led_by
from bedside.analysis.common_references import with_common_references
from bedside.analysis.error_costs import ErrorCosts
from bedside.analysis.findings.lineups import Evaluation
from bedside.analysis.ratings import ReviewResult
from bedside.analysis.results import Result, Run, read_run, scoring_of
from bedside.analysis.sharing.gate import Gate
from bedside.analysis.summaries import Summary
from bedside.core.errors import BedsideError
from bedside.output.redaction import without_folders, without_paths
from bedside.output.report.names import SystemName, system_names, with_chosen_names
from bedside.store.manifest import Manifest
from bedside.store.run import StoredPart, open_run, system_options
from bedside.store.study import runs_in


@dataclass(frozen=True)
class Evidence:
    """All that a report is about. `runs` and `manifests` are by the run's folder.

    Its results and reviews have passed the `gate`, and so must whatever else is worked out from its parts.
    """

    evaluations: list[Evaluation]
    names: dict[StoredPart, SystemName]
    runs: dict[Path, Run]
    manifests: dict[Path, Manifest]
    reviews: list[ReviewResult]
    withheld_reviews: list[str]
    """The task of each review that is of too few patients."""
    gate: Gate

    @cached_property
    def by_task(self) -> dict[str, list[Evaluation]]:
        tasks = defaultdict[str, list[Evaluation]](list)
        for each in self.evaluations:
            tasks[each.part.task].append(each)
        return dict(tasks)

    def results(self) -> list[tuple[str, Result]]:
        """Each result with its system's name, task by task."""
        return [(each.name, each.result) for own in self.by_task.values() for each in own]

    def summaries(self) -> Iterator[tuple[str, Summary]]:
        """Each benchmark's summary with its system's name."""
        for folder, run in self.runs.items():
            of_run = [each for each in self.evaluations if each.part.run.folder == folder]
            for summary in run.summaries:
                options = system_options(summary.options)
                own = (each for each in of_run if each.part.model == summary.model)
                yield next(each.name for each in own if system_options(each.part.spec.options) == options), summary

    def model_name(self, model: str) -> str:
        """What the report calls the model that its runs call so."""
        return next(name.model for part, name in self.names.items() if part.model == model)

    def reviewed_name(self, system: str) -> str:
        """What the report calls a system of a review, whose name is its model and then any options."""
        for part, name in self.names.items():
            if name.model != without_folders(part.model) and f"{system} ".startswith(f"{part.model} "):
                return name.model + without_paths(system.removeprefix(part.model))
        return without_paths(system)


def _distinct(folders: Iterable[Path]) -> list[Path]:
    return list({folder.resolve(): folder for folder in folders}.values())


def gather(
    paths: Sequence[Path],
    reviews: list[ReviewResult],
    *,
    rules: str | None,
    costs: ErrorCosts | None,
    metric: str | None,
    names: Mapping[str, str],
    private: bool,
) -> Evidence:
    """Read all the runs in these folders. `names` are those that the user chose."""
    folders = _distinct(folder for path in paths for folder in runs_in(path))
    if not folders:
        raise BedsideError("A report needs at least one run. Name its folder, or a study's.")
    stored = [open_run(folder) for folder in folders]
    parts = dict(
        zip(folders, led_by(metric, with_common_references([run.parts(rules) for run in stored]), costs), strict=True)
    )
    every = [part for own in parts.values() for part in own]
    gate = Gate(every, costs, private=private)
    runs = {folder: read_run(folder, own, costs=costs, screen=gate.result) for folder, own in parts.items()}
    if costs:
        costs.check_applied()
    screened = [(review, gate.review(review)) for review in reviews]
    results = [result for run in runs.values() for result in run.results]
    named = dict(zip(every, with_chosen_names(every, system_names(every, results), names), strict=True))
    return Evidence(
        evaluations=[
            Evaluation(part, str(named[part]), result, scoring_of(part, costs).metrics)
            for part, result in zip(every, results, strict=True)
        ],
        names=named,
        runs=runs,
        manifests={run.folder: run.manifest for run in stored},
        reviews=[shared for _, shared in screened if shared],
        withheld_reviews=[review.task for review, shared in screened if not shared],
        gate=gate,
    )
