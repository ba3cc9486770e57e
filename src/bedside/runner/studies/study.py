"""A study's result: its runs, the table of their scores, and their comparisons. A dry run has forecasts instead."""

from collections.abc import Mapping
from dataclasses import asdict, dataclass, field, replace
from pathlib import Path
from typing import Any

from bedside.analysis.compared_runs import Comparisons
from bedside.analysis.display import WithFrames
from bedside.analysis.entries import Entry, Layout
from bedside.analysis.error_costs import ErrorCosts
from bedside.analysis.results import Run
from bedside.analysis.stability import Stability
from bedside.analysis.study_results import Contrast, EntryScores, contrasts_of, scores_of, stabilities_of
from bedside.core.errors import BedsideError
from bedside.runner.dry_run import Forecast
from bedside.runner.studies.totals import total_of_forecasts


@dataclass(frozen=True, kw_only=True, repr=False)
class Study(WithFrames):
    """The result of a study, or several runs side by side."""

    path: Path
    complete: bool
    runs: dict[str, Run] = field(default_factory=dict)
    """Those begun so far, by name. A task that is the same in several variants is in the first one's run alone."""
    forecasts: dict[str, Forecast] = field(default_factory=dict)
    """In a dry run, what is left to do in each run."""
    parts: dict[str, str] = field(default_factory=dict)
    """In a dry run, the part of the study that each run belongs to."""
    layout: Layout | None = field(default=None, compare=False)
    """Where its entries are stored. A dry run has none."""
    entries: list[EntryScores] = field(default_factory=list, compare=False)
    contrasts: list[Contrast] = field(default_factory=list, compare=False)
    stabilities: list[tuple[Entry, Stability]] = field(default_factory=list, compare=False)

    @property
    def is_study(self) -> bool:
        """False for runs that were only named together, which are not compared."""
        return self.layout is None or self.layout.is_study

    @property
    def comparisons(self) -> Comparisons:
        """One for each task and pair of runs, once all the runs are complete. Its `overall` has benchmarks' means."""
        comparisons = Comparisons(each.comparison for each in self.contrasts if not each.first.is_overall)
        comparisons.overall = [each.comparison for each in self.contrasts if each.first.is_overall]
        return comparisons

    @property
    def stability(self) -> list[Stability]:
        return [stability for _, stability in self.stabilities]

    @property
    def total(self) -> Forecast | None:
        """In a dry run, the sum of the forecasts."""
        return total_of_forecasts(self.path, self.forecasts.values()) if self.forecasts else None

    def __fspath__(self) -> str:
        if not self.is_study:
            raise BedsideError(
                "Runs that were shown together have no folder of their own. Give `*shown.runs.values()`."
            )
        return str(self.path)

    def to_dict(self) -> dict[str, Any]:
        """What `--json` prints, and what summary.json holds."""
        return {
            "study": str(self.path),
            "complete": self.complete,
            "scores": [each.to_dict() for each in self.entries],
            "runs": {name: run.to_dict() for name, run in self.runs.items()},
            "comparisons": [comparison.to_dict() for comparison in self.comparisons],
            "overall": [comparison.to_dict() for comparison in self.comparisons.overall],
            "stability": [asdict(each) for each in self.stability],
            "forecasts": {name: each.to_dict() for name, each in self.forecasts.items()},
            "total": self.total and self.total.to_dict(),
        }


def study_of(layout: Layout, runs: Mapping[str, Run], costs: ErrorCosts | None = None) -> Study:
    """The study with this layout, given the results of its runs."""
    complete = not layout.lacks_runs and all(run.complete for run in runs.values())
    compared = layout.entries if complete and layout.is_study else ()
    return Study(
        path=layout.folder,
        complete=complete,
        runs=dict(runs),
        layout=layout,
        entries=scores_of(layout, runs, costs),
        contrasts=contrasts_of(compared, costs),
        stabilities=list(stabilities_of(compared)),
    )


def narrowed_to(task: str, study: Study) -> Study:
    """The study's results on one task, or on each task of one benchmark. Holm's correction stays that of the whole."""
    assert study.layout
    layout = study.layout.of_task(task)
    tasks = {part.task for part in layout.parts}
    runs = {
        name: replace(run, results=[result for result in run.results if result.task in tasks], summaries=[])
        for name, run in study.runs.items()
        if name in layout.runs
    }
    return replace(
        study,
        runs=runs,
        layout=layout,
        entries=scores_of(layout, runs),
        contrasts=[contrast for contrast in study.contrasts if contrast.first.task in tasks],
        stabilities=[(entry, stability) for entry, stability in study.stabilities if entry.task in tasks],
    )
