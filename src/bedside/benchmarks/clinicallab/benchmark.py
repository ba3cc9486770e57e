"""All that ClinicalLab adds to Bedside."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from bedside.core.benchmark import Benchmark, BoardPage, BoardTerms, Condition, Export, StoredTask

if TYPE_CHECKING:
    import click

    from bedside.core.benchmark_task import BenchmarkTask
    from bedside.core.case_view import CaseView
    from bedside.core.task import Scorer


class ClinicalLab(Benchmark):
    scorer_kinds = ("clinicallab",)
    glossary = Path(__file__).with_name("metrics.toml")
    has_two_readings = True
    board_options = ("agent", "k", "n", "language")
    board_file_options = ("roster", "departments")
    # Those of its eval.py. The last two have no effect: the journal is the log, and Spark's HTTP API needs no app id.
    original_flags = (
        "model_name", "model_path", "api_key", "api_secret", "data_load_name", "cache_dir", "result_save_name",
        "log_save_name", "app_id",
    )  # fmt: skip

    def tasks(self) -> Iterable[BenchmarkTask]:
        from bedside.benchmarks.clinicallab.result_files import ClinicalLabTasks

        return [ClinicalLabTasks()]

    def demos(self) -> Iterable[BenchmarkTask]:
        from bedside.benchmarks.clinicallab.task import DemoCase

        return [DemoCase()]

    def commands(self) -> Sequence[click.Command]:
        from bedside.benchmarks.clinicallab.command_line import roster

        return [roster]

    def translate_flags(self, given: dict[str, str], flags: dict[str, Any], options: dict[str, str]) -> None:
        from bedside.benchmarks.clinicallab.command_line import translate

        translate(given, flags, options)

    def scorer(self, settings: Mapping[str, Any], rules: str) -> Scorer:
        from bedside.benchmarks.clinicallab.scorer import LabScorer

        return LabScorer(settings, rules)

    def view(self, task: StoredTask) -> CaseView:
        from bedside.benchmarks.clinicallab.view import HospitalView

        return HospitalView(task)

    def exports(self) -> Mapping[str, Export]:
        from bedside.benchmarks.clinicallab.export import ResultFileExport

        return {"clinicallab": ResultFileExport()}

    def pages(self) -> Sequence[BoardPage]:
        from bedside.output.board.pages import read_pages

        return read_pages(Path(__file__).with_name("board.toml"), self.glossary)

    def conditions(self, task: StoredTask) -> Sequence[Condition]:
        caution = (
            "The guides were asked for different numbers of departments, so guide_accuracy and difr do not compare."
        )
        return [Condition(value=task.scorer["per_run"]["k"], caution=caution)]

    def board_terms(self, task: StoredTask, metrics: Iterable[str]) -> BoardTerms:
        return BoardTerms(groups=["department", "language"], by_reference=True)

    def labels_board_row(self, option: str, options: Mapping[str, Any]) -> bool | None:
        """A panel is always named with its size."""
        return True if option in ("agent", "k", "n") and options.get("agent") == "ClinicalAgent" else None
