"""Bedside measures how well a language model or agent does clinical work.

The names in `__all__`, and those of `bedside.data` and `bedside.review`, are public and stay working. Every other
module is private.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from bedside.core.version import __version__

if TYPE_CHECKING:
    from bedside import data, review
    from bedside.analysis.comparisons import Comparison
    from bedside.analysis.results import Result, Run
    from bedside.api.contamination import contamination
    from bedside.api.correct import correct, doubtful
    from bedside.api.demo import Demo, demo
    from bedside.api.report import report
    from bedside.api.results import board, compare, export, show
    from bedside.api.run import run, score
    from bedside.api.serve import Viewer, serve
    from bedside.api.study import study
    from bedside.api.tasks import TaskInfo, tasks
    from bedside.api.train import TrainedModel, train
    from bedside.benchmarks.cdm.agents.agent import Agent
    from bedside.benchmarks.cdm.ward.ward import Ward
    from bedside.benchmarks.clinicallab.ranking import roster
    from bedside.core.benchmark import Benchmark, BoardPage, BoardSection, Export, StoredTask
    from bedside.core.blocks import Mark, SideBySide, Table
    from bedside.core.calls import Message, Outcome, Reply, Tool, ToolCall, Usage
    from bedside.core.case_view import CaseView, Material, ScoredCase, StoredCase
    from bedside.core.errors import BedsideError
    from bedside.core.items import Item
    from bedside.core.metrics import Estimate, Metric
    from bedside.core.options import Options
    from bedside.core.provider import Provider
    from bedside.core.roles import Roles
    from bedside.core.task import Case, Score, Task
    from bedside.runner.cluster.settings import Ray, Slurm
    from bedside.runner.dry_run import Forecast
    from bedside.runner.studies.study import Study

__all__ = [
    "Agent", "BedsideError", "Benchmark", "BoardPage", "BoardSection", "Case", "CaseView", "Comparison", "Demo",
    "Estimate", "Export", "Forecast", "Item", "Mark", "Material", "Message", "Metric", "Options", "Outcome",
    "Provider", "Ray", "Reply", "Result", "Roles", "Run", "Score", "ScoredCase", "SideBySide", "Slurm", "StoredCase",
    "StoredTask", "Study", "Table", "Task", "TaskInfo", "Tool", "ToolCall", "TrainedModel", "Usage", "Viewer", "Ward",
    "__version__", "board", "compare", "contamination", "correct", "data", "demo", "doubtful", "export", "report",
    "review", "roster", "run", "score", "serve", "show", "study", "tasks", "train",
]  # fmt: skip

# Each name is imported on first use, so that `bedside --help` stays quick.
_HOMES = {
    "api.demo": ("Demo", "demo"),
    "api.tasks": ("TaskInfo", "tasks"),
    "api.contamination": ("contamination",),
    "api.correct": ("correct", "doubtful"),
    "api.results": ("board", "compare", "export", "show"),
    "api.report": ("report",),
    "api.run": ("run", "score"),
    "api.serve": ("Viewer", "serve"),
    "api.study": ("study",),
    "api.train": ("TrainedModel", "train"),
    "benchmarks.cdm.agents.agent": ("Agent",),
    "benchmarks.cdm.ward.ward": ("Ward",),
    "benchmarks.clinicallab.ranking": ("roster",),
    "core.benchmark": ("Benchmark", "BoardPage", "BoardSection", "Export", "StoredTask"),
    "core.blocks": ("Mark", "SideBySide", "Table"),
    "core.case_view": ("CaseView", "Material", "ScoredCase", "StoredCase"),
    "core.calls": ("Message", "Outcome", "Reply", "Tool", "ToolCall", "Usage"),
    "core.errors": ("BedsideError",),
    "core.items": ("Item",),
    "core.metrics": ("Estimate", "Metric"),
    "core.options": ("Options",),
    "core.provider": ("Provider",),
    "core.roles": ("Roles",),
    "core.task": ("Case", "Score", "Task"),
    "analysis.comparisons": ("Comparison",),
    "runner.cluster.settings": ("Ray", "Slurm"),
    "runner.dry_run": ("Forecast",),
    "analysis.results": ("Result", "Run"),
    "runner.studies.study": ("Study",),
}


def __dir__() -> list[str]:
    return __all__


if not TYPE_CHECKING:

    def __getattr__(name: str) -> Any:
        if name in ("data", "review"):
            return import_module(f"bedside.{name}")
        for module, names in _HOMES.items():
            if name in names:
                return getattr(import_module(f"bedside.{module}"), name)
        raise AttributeError(f"module 'bedside' has no attribute {name!r}")
