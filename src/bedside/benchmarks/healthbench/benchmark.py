"""All that HealthBench adds to Bedside. Its tasks are task files with criteria, and need no scorer or view."""

from __future__ import annotations

from collections.abc import Iterable
from typing import TYPE_CHECKING

from bedside.core.benchmark import Benchmark

if TYPE_CHECKING:
    from bedside.catalog.published import OpenSet
    from bedside.core.benchmark_task import BenchmarkTask


class HealthBenchSets(Benchmark):
    def tasks(self) -> Iterable[BenchmarkTask]:
        from bedside.benchmarks.healthbench import sets
        from bedside.benchmarks.healthbench.tasks import HealthBench, Professional

        return [*map(HealthBench, (sets.FULL, sets.HARD, sets.CONSENSUS)), Professional()]

    def data_sets(self) -> Iterable[OpenSet]:
        from bedside.benchmarks.healthbench import sets

        return [sets.FULL, sets.HARD, sets.CONSENSUS, sets.PROFESSIONAL, sets.LABELS]
