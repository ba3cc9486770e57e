"""The runs and reviews that a report is about, read and named."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from bedside.analysis.chosen_metric import led_by
from bedside.analysis.common_references import with_common_references
from bedside.analysis.comparisons import Side
from bedside.analysis.error_costs import ErrorCosts
from bedside.analysis.ratings import ReviewResult
from bedside.analysis.results import Result, Run, read_run
from bedside.analysis.sharing.gate import Gate
from bedside.analysis.summaries import Summary
from bedside.core.errors import BedsideError
from bedside.output.formatting import options_text
from bedside.output.redaction import shareable_options, without_folders
from bedside.store.manifest import Manifest
from bedside.store.run import StoredPart, open_run, system_options
from bedside.store.study import runs_in


@dataclass(frozen=True)
class Finding:
    """One part of a run. `name` tells its system from the others in the report."""

    part: StoredPart
    name: str
    result: Result


@dataclass(frozen=True)
class Evidence:
    """All that a report is about. `runs` and `manifests` are by the run's folder.

    Its results and reviews have passed the `gate`, and so must whatever else is worked out from its parts.
    """

    findings: list[Finding]
    runs: dict[Path, Run]
    manifests: dict[Path, Manifest]
    reviews: list[ReviewResult]
    withheld_reviews: list[str]
    """The task of each review that is of too few patients."""
    gate: Gate

    @cached_property
    def by_task(self) -> dict[str, list[Finding]]:
        tasks = defaultdict[str, list[Finding]](list)
        for finding in self.findings:
            tasks[finding.part.task].append(finding)
        return dict(tasks)

    def results(self) -> list[tuple[str, Result]]:
        """Each result with its system's name, task by task."""
        return [(finding.name, finding.result) for findings in self.by_task.values() for finding in findings]

    def summaries(self) -> Iterator[tuple[str, Summary]]:
        """Each benchmark's summary with its system's name."""
        for folder, run in self.runs.items():
            for summary in run.summaries:
                options = system_options(summary.options)
                own = _of_model(self.findings, str(folder), summary.model)
                yield next(each.name for each in own if system_options(each.part.spec.options) == options), summary

    def name_of(self, side: Side, task: str) -> str:
        """The name of one side of a comparison on a task, or on a whole benchmark."""
        own = _of_model(self.by_task.get(task, self.findings), side.run, side.model)
        return next((each for each in own if each.result.options == side.options), own[0]).name


def _of_model(findings: Iterable[Finding], run: str, model: str) -> list[Finding]:
    return [each for each in findings if str(each.part.run.folder) == run and each.part.model == model]


def _distinct(folders: Iterable[Path]) -> list[Path]:
    return list({folder.resolve(): folder for folder in folders}.values())


def _names(parts: Sequence[StoredPart]) -> Iterator[str]:
    """A name for each part's system: its model, with the options in which that model's runs of any task differ."""
    options = [shareable_options(part.spec) | {"rules": part.rules} for part in parts]
    alike = defaultdict[tuple[str, str], list[dict[str, object]]](list)
    for part, own in zip(parts, options, strict=True):
        alike[part.model, part.task].append(own)
    varied = {
        (model, key)
        for (model, _), runs in alike.items()
        for key in set[str]().union(*runs)
        if len({repr(own.get(key)) for own in runs}) > 1
    }
    seen = Counter[tuple[str, str]]()
    for part, own in zip(parts, options, strict=True):
        differing = options_text({key: value for key, value in own.items() if (part.model, key) in varied})
        name = f"{without_folders(part.model)} {differing}".strip()
        seen[name, part.task] += 1
        number = seen[name, part.task]
        yield name if number == 1 else f"{name} (run {number})"


def gather(
    paths: Sequence[Path],
    reviews: list[ReviewResult],
    rules: str | None,
    costs: ErrorCosts | None,
    metric: str | None,
    *,
    private: bool,
) -> Evidence:
    """Read all the runs in these folders."""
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
    results = (result for run in runs.values() for result in run.results)
    return Evidence(
        findings=[Finding(*each) for each in zip(every, _names(every), results, strict=True)],
        runs=runs,
        manifests={run.folder: run.manifest for run in stored},
        reviews=[shared for _, shared in screened if shared],
        withheld_reviews=[review.task for review, shared in screened if not shared],
        gate=gate,
    )
