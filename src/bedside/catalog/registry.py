"""The registry of benchmarks. All other code finds a benchmark here, and imports none.

A built-in benchmark is registered as an installed one is, by the place of its `Benchmark` class.
"""

from __future__ import annotations

import logging
from collections.abc import Mapping
from functools import cache
from pkgutil import resolve_name
from typing import TYPE_CHECKING, Any

from bedside.core.benchmark import Benchmark, Check, StoredTask
from bedside.scoring.version import FIRST_SCORING_VERSION, SCORING_VERSION

if TYPE_CHECKING:
    from bedside.core.case_view import CaseView
    from bedside.core.corrector import Corrector
    from bedside.core.task import Scorer

_log = logging.getLogger("bedside")

_BUILT_IN = "bedside.benchmarks:ENTRY_POINTS"
# These have no tasks of their own. They score and present the runs of task files and of the contamination check.
_GENERAL = tuple(f"bedside.catalog.general:{name}" for name in ("TaskFiles", "Conversations", "ContaminationChecks"))


@cache
def built_in_benchmarks() -> tuple[Benchmark, ...]:
    """In the order in which their tasks and pages are listed."""
    return tuple(resolve_name(place)() for place in (*resolve_name(_BUILT_IN), *_GENERAL))


def installed_benchmark(name: str) -> Benchmark | None:
    """The benchmark of the entry point with this name, whose package is imported now."""
    from bedside.catalog.installed import InstalledBenchmark
    from bedside.files.plugins import TASKS, find_plugin

    plugin = find_plugin(TASKS, name)
    return InstalledBenchmark(plugin) if plugin else None


def benchmark_of_kind(kind: str | None) -> Benchmark | None:
    """The benchmark that has this kind of scorer. A Python task has none, and a later release may add kinds."""
    return next((each for each in built_in_benchmarks() if kind in each.scorer_kinds), None)


def restore_scorer(settings: Mapping[str, Any] | None, rules: str) -> Scorer | None:
    """The scorer that a manifest describes. None for a Python task: scoring a stored run never runs a user's code."""
    if not settings or (benchmark := benchmark_of_kind(settings["kind"])) is None:
        return None
    return benchmark.scorer(settings, rules)


def corrector_of(kind: str | None, scorer: Scorer) -> Corrector | None:
    """The corrector for a scorer of this kind, if its benchmark has one."""
    benchmark = benchmark_of_kind(kind)
    return benchmark.corrector(scorer) if benchmark else None


def scoring_version(settings: Mapping[str, Any] | None, rules: str) -> int:
    """The version of the scoring that this scorer has now. One that uses none of Bedside's readers keeps the first."""
    if settings is None:
        return FIRST_SCORING_VERSION
    benchmark = benchmark_of_kind(settings["kind"])
    if benchmark and not benchmark.uses_readers(settings["kind"], rules):
        return FIRST_SCORING_VERSION
    return SCORING_VERSION


@cache
def _warn_of_missing(name: str) -> None:
    _log.warning("The package of the benchmark %s is not installed, so its view and its exports are missing.", name)


def package_of(task: StoredTask) -> Benchmark | None:
    """The installed benchmark that a stored task came from, if it is installed here."""
    if task.benchmark is None:
        return None
    benchmark = installed_benchmark(task.benchmark)
    if benchmark is None:
        _warn_of_missing(task.benchmark)
    return benchmark


def view_of(task: StoredTask) -> CaseView:
    """The view that its package gives a task, or else that of its kind of scorer, or else a general one."""
    from bedside.core.case_view import CaseView, ReplyView

    for benchmark in (package_of(task), benchmark_of_kind(task.kind)):
        if benchmark and (view := benchmark.view(task)):
            return view
    return CaseView(task) if task.benchmark else ReplyView(task)


def checks() -> dict[str, Check]:
    """The benchmarks' own kinds of review, by name."""
    return {name: check for benchmark in built_in_benchmarks() for name, check in benchmark.checks().items()}
