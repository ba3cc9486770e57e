"""`agentclinic`: the cases, on MIMIC-CDM's ward."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import Any

from bedside.benchmarks.cdm.agentclinic.chart import CaseChart
from bedside.benchmarks.cdm.agentclinic.giveaways import names_diagnosis
from bedside.benchmarks.cdm.agentclinic.history import history_of_actor
from bedside.benchmarks.cdm.agentclinic.protocol import (
    DECODING,
    MEASUREMENT,
    MODERATOR,
    PROTOCOL,
    Consultation,
    ProtocolScorer,
    moderated,
)
from bedside.benchmarks.cdm.agentclinic.results import written
from bedside.benchmarks.cdm.agentclinic.scorer import CaseScorer
from bedside.benchmarks.cdm.agentclinic.twins import patients_of
from bedside.benchmarks.cdm.base import HISTORY
from bedside.benchmarks.cdm.interactive import BUILT_IN_PRICES, AgentTask
from bedside.benchmarks.cdm.options import WorkUpOptions
from bedside.benchmarks.cdm.resources import DATA, facts
from bedside.benchmarks.cdm.rules import RULES, RuleSet
from bedside.benchmarks.cdm.scoring.conduct import read_prices
from bedside.benchmarks.cdm.ward.corrected_labs import CorrectedLabReader
from bedside.benchmarks.cdm.ward.dictionary import LabDictionary
from bedside.benchmarks.cdm.ward.scans import ScanReader
from bedside.catalog.published import OpenSet
from bedside.core.benchmark_task import Limits, Majority
from bedside.core.errors import BedsideError
from bedside.core.roles import Roles
from bedside.core.task import Access, Case
from bedside.files.tables import read_rows
from bedside.interviews.options import PATIENT

_ON_THE_WARD = (
    "On the ward, tests are looked up and a rule matches the diagnosis, so these scores do not compare with "
    "AgentClinic's. For its own protocol, give --rules paper and patient=MODEL."
)
_OWN_PROTOCOL = (
    "This is AgentClinic's protocol in Bedside's words. Models report the tests and judge the diagnosis, so the scores "
    "depend on those too."
)
# The protocol has its own doctor and patient, and no prices.
_OF_THE_WARD = ("agent", "patient_style", "prices", "include_tool_use_examples", "self_consistency")
_OBJECTIVE = "Objective_for_Doctor"
_GIVEN_AWAY = "diagnosis_in_results"
_FIELDS = ("Patient_Actor", "Physical_Examination_Findings", "Test_Results", "Correct_Diagnosis")


def data_set() -> OpenSet:
    return OpenSet(name="agentclinic", file=DATA / "agentclinic.toml", **facts("agentclinic"))


class AgentClinic(AgentTask):
    name = "agentclinic"
    description = "Work up one of 214 exam cases from all of medicine, on MIMIC-CDM's ward."
    access: Access = "open"
    default_grouping = _GIVEN_AWAY
    roles: Sequence[str] = (*AgentTask.roles, MEASUREMENT, MODERATOR)
    simulated_roles: Collection[str] = (PATIENT, MEASUREMENT)
    stand_ins: Mapping[str, str] = {MEASUREMENT: PATIENT, MODERATOR: PATIENT}
    Options = WorkUpOptions
    options: WorkUpOptions

    def __init__(self) -> None:
        self._set = data_set()
        self.credit = f"{self._set.credit} Licence: {self._set.licence}."

    @property
    def _rules(self) -> RuleSet:
        """The ward's corrected rules always, since AgentClinic's own code has no ward."""
        return RULES["corrected"]

    @property
    def _follows_protocol(self) -> bool:
        return self._is_interview and self.rules == "paper"

    @property
    def assesses(self) -> bool:
        return self._follows_protocol

    def prepare(self) -> None:
        super().prepare()
        (file,) = self._set.source.files
        self._path = self._set.obtain(self, file, self._remarks)
        if self._follows_protocol:
            self._prepare_protocol()
        else:
            self._prepare_ward()
        self.metrics = self._scorer.metrics

    def _prepare_protocol(self) -> None:
        changed = self.options.model_dump(exclude_defaults=True)
        if given := [name for name in _OF_THE_WARD if name in changed]:
            raise BedsideError(f"AgentClinic's own protocol has no {given[0]}=. Leave that out, or --rules paper.")
        self.roles = (PATIENT, MEASUREMENT, MODERATOR)
        self._spec = {"kind": self.name, "rules": "paper", PROTOCOL: True}
        self._scorer = ProtocolScorer()
        self._remarks = [each for each in self._remarks if each != BUILT_IN_PRICES] + [_OWN_PROTOCOL]

    def _prepare_ward(self) -> None:
        if given := [role for role in (MEASUREMENT, MODERATOR) if role in self.context.roles]:
            raise BedsideError(
                f"{given[0]}= is a role of AgentClinic's own protocol.\n"
                "Give --rules paper and patient=MODEL too, or leave it out."
            )
        self.stand_ins = {}
        self._labs = CorrectedLabReader(LabDictionary.built_in())
        prices = read_prices(self.options.prices, self._labs, ScanReader().modalities)
        self._spec = {"kind": self.name, "prices": prices, "per_run": self._per_run} | self._ward_scoring
        self._scorer = CaseScorer(self._spec)
        self._remarks.append(_ON_THE_WARD)

    def fit_to_limits(self, limits: Limits | None) -> None:
        if self._follows_protocol:
            self._limits, self.decoding = None, DECODING  # The original fits nothing to a context.
        else:
            super().fit_to_limits(limits)

    def _read_cases(self) -> Iterator[Case[dict[str, Any]]]:
        for number, row in enumerate(read_rows(self._path), 1):
            case = row.get("OSCE_Examination")
            if not (
                isinstance(case, dict) and all(key in case for key in _FIELDS) and isinstance(case[_FIELDS[2]], dict)
            ):
                raise BedsideError(f"{row.place}: OSCE_Examination should hold {', '.join(_FIELDS)}. Correct the row.")
            history, examination, tests, diagnosis = (case[key] for key in _FIELDS)
            shown = {"history": history, "examination": examination, "tests": tests}
            if self._follows_protocol:
                if not (objective := written(case.get(_OBJECTIVE))):
                    raise BedsideError(f"{row.place}: {_OBJECTIVE} is missing, and the doctor starts with it. Add it.")
                shown["objective"] = objective
            groups = {_GIVEN_AWAY: "named" if names_diagnosis(tests, written(diagnosis)) else "not named"}
            yield Case(id=str(number), input=shown, reference=written(diagnosis), groups=groups)

    @cached_property
    def _cases(self) -> list[Case[dict[str, Any]]]:
        cases = list(self._read_cases())
        return [replace(case, patient=patient) for case, patient in zip(cases, patients_of(cases), strict=True)]

    def cases(self) -> Iterator[Case[dict[str, Any]]]:
        return iter(self._cases)

    async def solve(self, case: Case[dict[str, Any]], models: Roles) -> dict[str, Any]:
        if self._follows_protocol:
            return await Consultation(case.input, models, self._prompts, self.options).held()
        history = history_of_actor(case.input["history"]) if self._is_interview else None
        return await self._work_up(CaseChart(case.input, self._labs, self._prompts), models, history)

    async def assess(self, case: Case[dict[str, Any]], result: Any, models: Roles) -> Any:
        return await moderated(result, case.reference, models, self._prompts)

    def request_definition(self) -> Mapping[str, Any]:
        if self._follows_protocol:
            return self._solving([self.name, PATIENT])
        return self._agents_solving() | {"rules": "corrected"}

    def cases_location(self) -> Path:
        return self._path

    def case_texts(self, case: Case[dict[str, Any]]) -> Mapping[str, str]:
        return {HISTORY: written(case.input)}

    def majority_answer(self) -> Majority:
        references = [case.reference for case in self.cases()]
        return Majority(output=f"Final Diagnosis: {max(references, key=references.count)}", oracle=True)
