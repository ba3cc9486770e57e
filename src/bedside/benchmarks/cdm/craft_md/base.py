"""What the tasks behind `craft-md` share: the name, the options and the cases."""

from collections.abc import Iterable, Mapping
from pathlib import Path

from bedside.benchmarks.cdm.base import HISTORY
from bedside.benchmarks.cdm.craft_md.cases import CASES_FILE, NAME, Vignette, data_set, read_cases
from bedside.benchmarks.cdm.interactive import AgentTask
from bedside.core.benchmark_task import BenchmarkTask
from bedside.core.task import Access, Case


class CraftTask(BenchmarkTask):
    """A task on CRAFT-MD's cases, or on a file of a user's own in the same layout."""

    name = NAME
    version = AgentTask.version
    description = "Diagnose one of 2,004 exam cases from its whole history, or by interviewing a patient."
    access: Access = "open"

    def __init__(self) -> None:
        self._set = data_set()
        self.credit = f"{self._set.credit} Licence: {self._set.licence}."

    def _load_cases(self) -> list[str]:
        """Read the cases, and return what a reader of the scores should know of their file."""
        notes: list[str] = []
        self._path = self._set.obtain(self, CASES_FILE, notes)
        self._cases = list(read_cases(self._path, self.rules))
        return notes

    def cases(self) -> Iterable[Case[Vignette]]:
        return self._cases

    def cases_location(self) -> Path:
        return self._path

    def case_texts(self, case: Case[Vignette]) -> Mapping[str, str]:
        return {HISTORY: f"{case.input.history}\n\n{case.input.question}".strip()}

    def probed_passage(self, case: Case[Vignette]) -> str:
        return case.input.history or case.input.question
