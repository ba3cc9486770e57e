"""All that BRIDGE adds to Bedside."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from bedside.core.benchmark import Benchmark, BoardPage, BoardTerms, Export, StoredTask

if TYPE_CHECKING:
    from bedside.catalog.published import OpenSet
    from bedside.core.benchmark_task import BenchmarkTask
    from bedside.core.case_view import CaseView
    from bedside.core.corrector import Corrector
    from bedside.core.task import Scorer


class Bridge(Benchmark):
    scorer_kinds = ("bridge",)
    glossary = Path(__file__).with_name("metrics.toml")
    has_two_readings = True
    board_options = ("layout", "language")

    def tasks(self) -> Iterable[BenchmarkTask]:
        from bedside.benchmarks.bridge.task_set import BridgeTasks

        return [BridgeTasks()]

    def member(self, name: str) -> BenchmarkTask | None:
        family, _, only = name.partition("/")
        if family != "bridge":
            return None
        from bedside.benchmarks.bridge.task_set import BridgeTasks

        return BridgeTasks(only)

    def demos(self) -> Iterable[BenchmarkTask]:
        from bedside.benchmarks.bridge import demo

        return demo.tasks()

    def data_sets(self) -> Iterable[OpenSet]:
        from bedside.benchmarks.bridge import leaderboard

        return [leaderboard.data_set()]

    def scorer(self, settings: Mapping[str, Any], rules: str) -> Scorer:
        from bedside.benchmarks.bridge.scorer import scorer_for

        return scorer_for(settings, rules)

    def corrector(self, scorer: Scorer) -> Corrector | None:
        from bedside.benchmarks.bridge.corrector import ClassificationCorrector
        from bedside.benchmarks.bridge.scorer import Classification

        return ClassificationCorrector(scorer) if isinstance(scorer, Classification) else None

    def uses_readers(self, kind: str, rules: str) -> bool:
        return rules != "paper"

    def view(self, task: StoredTask) -> CaseView:
        from bedside.benchmarks.bridge.view import BridgeView

        return BridgeView(task)

    def pages(self) -> Sequence[BoardPage]:
        from bedside.benchmarks.bridge.board import PAGE

        return [PAGE]

    def board_terms(self, task: StoredTask, metrics: Iterable[str]) -> BoardTerms:
        from bedside.benchmarks.bridge.options import bridge_mode

        return BoardTerms(by_reference=True, mode=bridge_mode(task.options["mode"], task.options["shots"]))

    def exports(self) -> Mapping[str, Export]:
        from bedside.benchmarks.bridge.export import SubmissionExport

        return {"bridge": SubmissionExport()}
