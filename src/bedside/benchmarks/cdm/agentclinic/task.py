"""`agentclinic`: the cases, on MIMIC-CDM's ward."""

from collections.abc import Iterator, Mapping
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import Any

from bedside.benchmarks.cdm.agentclinic.chart import CaseChart
from bedside.benchmarks.cdm.agentclinic.giveaways import names_diagnosis
from bedside.benchmarks.cdm.agentclinic.history import history_of_actor
from bedside.benchmarks.cdm.agentclinic.results import written
from bedside.benchmarks.cdm.agentclinic.scorer import CaseScorer
from bedside.benchmarks.cdm.agentclinic.twins import patients_of
from bedside.benchmarks.cdm.base import HISTORY
from bedside.benchmarks.cdm.interactive import AgentTask
from bedside.benchmarks.cdm.options import WorkUpOptions
from bedside.benchmarks.cdm.resources import DATA, facts
from bedside.benchmarks.cdm.rules import RULES, RuleSet
from bedside.benchmarks.cdm.scoring.conduct import read_prices
from bedside.benchmarks.cdm.ward.corrected_labs import CorrectedLabReader
from bedside.benchmarks.cdm.ward.dictionary import LabDictionary
from bedside.benchmarks.cdm.ward.scans import ScanReader
from bedside.catalog.published import OpenSet
from bedside.core.benchmark_task import Majority
from bedside.core.errors import BedsideError
from bedside.core.roles import Roles
from bedside.core.task import Access, Case
from bedside.files.tables import read_rows

_PROTOCOL = (
    "This is not AgentClinic's protocol, in which models play the patient and judge the diagnosis. Here the history is "
    "given, findings are revealed on request, and a rule matches the diagnosis, so scores do not compare with its own."
)
_GIVEN_AWAY = "diagnosis_in_results"
_FIELDS = ("Patient_Actor", "Physical_Examination_Findings", "Test_Results", "Correct_Diagnosis")


def data_set() -> OpenSet:
    return OpenSet(name="agentclinic", file=DATA / "agentclinic.toml", **facts("agentclinic"))


class AgentClinic(AgentTask):
    name = "agentclinic"
    description = "Work up one of 214 exam cases from all of medicine, on MIMIC-CDM's ward."
    access: Access = "open"
    default_grouping = _GIVEN_AWAY
    Options = WorkUpOptions
    options: WorkUpOptions

    def __init__(self) -> None:
        self._set = data_set()
        self.credit = f"{self._set.credit} Licence: {self._set.licence}."

    @property
    def _rules(self) -> RuleSet:
        """The corrected rules always, since there is no original code whose defects could be kept."""
        return RULES["corrected"]

    def prepare(self) -> None:
        super().prepare()
        (file,) = self._set.source.files
        self._path, is_published = self._set.obtain(self.data, file)
        if not is_published:
            self.access = "restricted"
            self._remarks.append(f"{self._path.name} is not the published file, so it counts as restricted.")
        self._labs = CorrectedLabReader(LabDictionary.built_in())
        prices = read_prices(self.options.prices, self._labs, ScanReader().modalities)
        self._spec = {"kind": self.name, "prices": prices, "per_run": self._per_run} | self._ward_scoring
        self._scorer = CaseScorer(self._spec)
        self.metrics = self._scorer.metrics
        self._remarks.append(_PROTOCOL)

    def _read_cases(self) -> Iterator[Case[dict[str, Any]]]:
        for number, row in enumerate(read_rows(self._path), 1):
            case = row.get("OSCE_Examination")
            if not (
                isinstance(case, dict) and all(key in case for key in _FIELDS) and isinstance(case[_FIELDS[2]], dict)
            ):
                raise BedsideError(f"{row.place}: OSCE_Examination should hold {', '.join(_FIELDS)}. Correct the row.")
            history, examination, tests, diagnosis = (case[key] for key in _FIELDS)
            shown = {"history": history, "examination": examination, "tests": tests}
            groups = {_GIVEN_AWAY: "named" if names_diagnosis(tests, written(diagnosis)) else "not named"}
            yield Case(id=str(number), input=shown, reference=written(diagnosis), groups=groups)

    @cached_property
    def _cases(self) -> list[Case[dict[str, Any]]]:
        cases = list(self._read_cases())
        return [replace(case, patient=patient) for case, patient in zip(cases, patients_of(cases), strict=True)]

    def cases(self) -> Iterator[Case[dict[str, Any]]]:
        return iter(self._cases)

    async def solve(self, case: Case[dict[str, Any]], models: Roles) -> dict[str, Any]:
        history = history_of_actor(case.input["history"]) if self._is_interview else None
        return await self._work_up(CaseChart(case.input, self._labs, self._prompts), models, history)

    def request_definition(self) -> Mapping[str, Any]:
        return self._agents_solving() | {"rules": "corrected"}

    def cases_location(self) -> Path:
        return self._path

    def case_texts(self, case: Case[dict[str, Any]]) -> Mapping[str, str]:
        return {HISTORY: written(case.input)}

    def majority_answer(self) -> Majority:
        references = [case.reference for case in self.cases()]
        return Majority(output=f"Final Diagnosis: {max(references, key=references.count)}", oracle=True)
