"""All that the open data sets add to Bedside. Most are task files, which need no scorer or view of their own."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any

from bedside.core.benchmark import Benchmark, StoredTask

if TYPE_CHECKING:
    from bedside.catalog.published import OpenSet
    from bedside.core.benchmark_task import BenchmarkTask
    from bedside.core.case_view import CaseView
    from bedside.core.corrector import Corrector
    from bedside.core.task import Scorer


class OpenSets(Benchmark):
    scorer_kinds = ("medcalc", "medec")
    glossary = Path(__file__).with_name("metrics.toml")

    def tasks(self) -> Iterable[BenchmarkTask]:
        from bedside.benchmarks.open_sets.catalog import tasks

        return tasks()

    def data_sets(self) -> Iterable[OpenSet]:
        from bedside.benchmarks.open_sets.catalog import open_sets

        return open_sets().values()

    def scorer(self, settings: Mapping[str, Any], rules: str) -> Scorer:
        from bedside.benchmarks.open_sets import medcalc, medec

        restore = medcalc.restore_scorer if settings["kind"] == "medcalc" else medec.restore_scorer
        return restore(settings, rules)

    def corrector(self, scorer: Scorer) -> Corrector | None:
        from bedside.benchmarks.open_sets.correctors import corrector_for

        return corrector_for(scorer)

    def view(self, task: StoredTask) -> CaseView:
        from bedside.benchmarks.open_sets.views import MedCalcView, MedecView

        return MedCalcView(task) if task.kind == "medcalc" else MedecView(task)
