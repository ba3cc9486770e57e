"""All that CliniBench adds to Bedside, with CodiEsp's case reports under the same protocol."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from bedside.core.benchmark import Benchmark, BoardPage, BoardTerms, Check, Condition, Export, StoredTask

if TYPE_CHECKING:
    from bedside.core.benchmark_task import BenchmarkTask
    from bedside.core.case_view import CaseView
    from bedside.core.corrector import Corrector
    from bedside.core.task import Scorer


class CliniBench(Benchmark):
    scorer_kinds = ("clinibench",)
    glossary = Path(__file__).with_name("metrics.toml")
    has_two_readings = True
    board_options = ("retriever", "language", "operating_point", "num_predictions")

    def tasks(self) -> Iterable[BenchmarkTask]:
        from bedside.benchmarks.clinibench.codiesp import CodiEsp
        from bedside.benchmarks.clinibench.partitions import CliniBenchTasks

        return [CliniBenchTasks(), CodiEsp()]

    def member(self, name: str) -> BenchmarkTask | None:
        family, _, only = name.partition("/")
        if family != "clinibench":
            return None
        from bedside.benchmarks.clinibench.partitions import CliniBenchTasks

        return CliniBenchTasks(only)

    def demos(self) -> Iterable[BenchmarkTask]:
        from bedside.benchmarks.clinibench.demo import DemoCoding

        return [DemoCoding()]

    def builders(self) -> Mapping[str, Callable[..., Any]]:
        from bedside.benchmarks.clinibench.building.builder import build

        return {"clinibench": build}

    def scorer(self, settings: Mapping[str, Any], rules: str) -> Scorer:
        from bedside.benchmarks.clinibench.scorer import CodingScorer

        return CodingScorer(settings, rules)

    def corrector(self, scorer: Scorer) -> Corrector | None:
        from bedside.benchmarks.clinibench.corrector import CodingCorrector
        from bedside.benchmarks.clinibench.scorer import CodingScorer

        return CodingCorrector(scorer) if isinstance(scorer, CodingScorer) else None

    def scoring_loads_a_model(self, task: StoredTask) -> bool:
        mapper = task.scorer["per_run"]["mapper"]
        return bool(mapper != "terms" if mapper else task.rules == "paper")

    def view(self, task: StoredTask) -> CaseView:
        from bedside.benchmarks.clinibench.view import CodingView

        return CodingView(task)

    def checks(self) -> Mapping[str, Check]:
        from bedside.benchmarks.clinibench.code_check import NAME, CodeCheck

        return {NAME: CodeCheck()}

    def exports(self) -> Mapping[str, Export]:
        from bedside.benchmarks.clinibench.code_check import NAME, CodeCheckExport

        return {NAME: CodeCheckExport()}

    def pages(self) -> Sequence[BoardPage]:
        from bedside.benchmarks.clinibench.board import pages

        return pages(self.glossary)

    def conditions(self, task: StoredTask) -> Sequence[Condition]:
        mapping = task.options.get("mapper"), task.options.get("embedder")
        caution = (
            "The runs mapped their replies to codes in different ways, so the difference is not the models' alone."
        )
        return [Condition(value=mapping, caution=caution, of_replies_only=True)]

    def board_terms(self, task: StoredTask, metrics: Iterable[str]) -> BoardTerms:
        from bedside.output.redaction import without_folders

        mapping = [task.options.get("mapper"), without_folders(task.options.get("embedder") or "")]
        return BoardTerms(mapper=", ".join(filter(None, mapping)), has_words="failed_reply_rate" in metrics)
