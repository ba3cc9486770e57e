"""All that ClinicalLab adds to Bedside."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

from bedside.core.benchmark import Benchmark, BoardPage, BoardTerms, Condition, Export, StoredTask

if TYPE_CHECKING:
    import click

    from bedside.core.benchmark_task import BenchmarkTask
    from bedside.core.case_view import CaseView
    from bedside.core.task import Scorer

# The tasks into which the paper rules divide cases of both languages.
_BY_LANGUAGE = {"clinicallab/en": "English", "clinicallab/zh": "Chinese"}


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

    def member(self, name: str) -> BenchmarkTask | None:
        if name not in _BY_LANGUAGE:
            return None
        from bedside.benchmarks.clinicallab.result_files import ClinicalLabTasks

        return ClinicalLabTasks(name.partition("/")[2])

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
        from bedside.benchmarks.clinicallab.authors import scorer_for

        return scorer_for(settings, rules)

    def view(self, task: StoredTask) -> CaseView:
        from bedside.benchmarks.clinicallab.view import HospitalView

        return HospitalView(task)

    def exports(self) -> Mapping[str, Export]:
        from bedside.benchmarks.clinicallab.export import ResultFileExport

        return {"clinicallab": ResultFileExport()}

    def pages(self) -> Sequence[BoardPage]:
        from bedside.output.board.pages import read_pages

        (page,) = read_pages(Path(__file__).with_name("board.toml"), self.glossary)
        whole = page.tasks["clinicallab"]
        matrices = {title: keys for title, keys in whole.matrices.items() if keys != ["language"]}
        apart = {name: replace(whole, title=title, matrices=matrices) for name, title in _BY_LANGUAGE.items()}
        return [replace(page, tasks={**page.tasks, **apart})]

    def conditions(self, task: StoredTask) -> Sequence[Condition]:
        caution = (
            "The guides were asked for different numbers of departments, so guide_accuracy and difr do not compare."
        )
        return [Condition(value=task.scorer["per_run"]["k"], caution=caution)]

    def board_terms(self, task: StoredTask, metrics: Iterable[str]) -> BoardTerms:
        from bedside.benchmarks.clinicallab.authors import FURTHER

        mode = "with the authors' formulas" if task.rules == "paper" and FURTHER in task.scorer["per_run"] else ""
        return BoardTerms(groups=["department", "language"], by_reference=True, mode=mode)

    def labels_board_row(self, option: str, options: Mapping[str, Any]) -> bool | None:
        """A panel is always named with its size."""
        return True if option in ("agent", "k", "n") and options.get("agent") == "ClinicalAgent" else None
