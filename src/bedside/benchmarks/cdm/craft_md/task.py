"""The name `craft-md`, which stands for the ward, for the paper's protocol or for the original's result files."""

from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import TypeVar

from bedside.benchmarks.cdm.agents.planner_judge import PLANNER
from bedside.benchmarks.cdm.craft_md.base import CraftTask
from bedside.benchmarks.cdm.craft_md.grader import GRADER
from bedside.benchmarks.cdm.craft_md.options import CraftOptions
from bedside.benchmarks.cdm.craft_md.protocol import SUMMARIZER, CraftProtocol
from bedside.benchmarks.cdm.craft_md.published import PublishedTrials
from bedside.benchmarks.cdm.craft_md.result_files import result_files_in
from bedside.benchmarks.cdm.craft_md.ward_task import CraftWard
from bedside.core.benchmark_task import BenchmarkTask, Submission, TaskSet
from bedside.core.errors import BedsideError
from bedside.interviews.options import PATIENT

_Member = TypeVar("_Member", bound=CraftTask)


class CraftMd(CraftTask, TaskSet):
    Options = CraftOptions
    roles: Sequence[str] = (PATIENT, PLANNER, SUMMARIZER, GRADER)
    offered_rubric = "diagnosis"
    offers_reader = True

    def _configured(self, task: _Member) -> _Member:
        if self.rules != "paper" and (unused := sorted({SUMMARIZER, GRADER}.intersection(self.context.roles))):
            raise BedsideError(
                f"{unused[0]}= is a role of CRAFT-MD's own protocol. Add --rules paper, or leave it out.\n"
                "Under the corrected rules, judge=MODEL settles the diagnoses that the matcher leaves undecided."
            )
        task.configure(self.context)
        return task

    def members(self) -> Sequence[BenchmarkTask]:
        return [self._configured(CraftProtocol() if self.rules == "paper" else CraftWard())]

    def submissions(self, path: Path, model: str | None) -> Iterable[Submission] | None:
        if (files := result_files_in(path)) is None:
            return None
        task = self._configured(PublishedTrials(files))
        return [Submission(task, lambda: task.predictions(model))]
