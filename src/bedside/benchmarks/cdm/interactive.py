"""`cdm`: an agent works each case up on the ward."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any

from bedside.benchmarks.cdm.agents.planner_judge import PLANNER
from bedside.benchmarks.cdm.agents.registry import choose_agent
from bedside.benchmarks.cdm.base import CohortTask, WardTask
from bedside.benchmarks.cdm.options import BUILT_IN_AGENTS, InteractiveOptions
from bedside.benchmarks.cdm.resolver.vocabulary import vocabulary
from bedside.benchmarks.cdm.resources import DATA
from bedside.benchmarks.cdm.scoring.conduct import read_prices
from bedside.benchmarks.cdm.scoring.scorer import WorkUpScorer
from bedside.benchmarks.cdm.sources.patients import Admission, Findings, NamedReport
from bedside.benchmarks.cdm.ward.chart import Chart, PatientChart, Services
from bedside.benchmarks.cdm.ward.corrected_chart import CorrectedChart
from bedside.benchmarks.cdm.ward.labs import LabReader
from bedside.benchmarks.cdm.ward.scans import ScanReader
from bedside.benchmarks.cdm.ward.ward import MOST_STEPS, Ward
from bedside.core.benchmark_task import Limits
from bedside.core.errors import BedsideError
from bedside.core.roles import Roles
from bedside.core.task import Case

BUILT_IN_PRICES = "test_cost is from Bedside's illustrative prices. Give your own as prices=FILE."


class AgentTask(WardTask):
    """A task in which the chosen agent works each case up on the ward."""

    version = 2
    roles: Sequence[str] = (PLANNER,)
    offered_rubric = "diagnosis"

    def prepare(self) -> None:
        super().prepare()
        if not self._rules.resolves_orders:
            self.version = 1  # The paper's ward is as it always was.
        self._agent = choose_agent(self.options)
        if self.options.agent in BUILT_IN_AGENTS and not self._planned:
            self.roles = ()  # The original command line names a planner for every agent.
        if self.options.prices is None:
            self._remarks.append(BUILT_IN_PRICES)

    @property
    def _planned(self) -> bool:
        return bool(self.options.agent == "PlannerJudge")

    @property
    def _ward_scoring(self) -> dict[str, Any]:
        """The scorer's settings that say what the ward records."""
        return {"records_not_understood": True} if self._rules.resolves_orders else {}

    def fit_to_limits(self, limits: Limits | None) -> None:
        super().fit_to_limits(limits)
        if limits and limits.person:
            if "agent" in self.options.model_fields_set and self.options.agent not in ("ZeroShot", "ToolCalling"):
                raise BedsideError("A person works the ward alone. Leave out agent=.")
            self.options = self.options.model_copy(update={"agent": "ToolCalling"})
            self._agent = choose_agent(self.options)

    async def _work_up(self, chart: Chart, models: Roles, *, with_criteria: bool = False) -> dict[str, Any]:
        steps = self.options.planner_max_steps if self._planned else MOST_STEPS
        rules = self._rules
        ward = Ward(
            chart,
            self._prompts,
            rules.read_turn,
            with_criteria=with_criteria,
            steps=steps,
            states_limits=rules.states_limits,
        )
        final = await self._agent.make(self._model_context(models)).work_up(ward, models)
        if not isinstance(final, str | None):
            raise BedsideError(f"The agent returned a {type(final).__name__}. Return the final answer's text, or None.")
        return {"final": final, "steps": ward.steps, "turns": ward.turns, **ward.log}

    def _agents_solving(self, **more: Any) -> dict[str, Any]:
        tables = ["ward", *self._agent.prompts]
        if self._rules.resolves_orders:
            tables.append("corrected")
            more["vocabulary"] = vocabulary().digest
        return self._solving(tables, agent=self._agent.fingerprint, **more)

    def read_as(self) -> str:
        return "agent=PlannerJudge" if self._planned else ""


class Interactive(AgentTask, CohortTask):
    name = "cdm"
    description = "Work up a patient with abdominal pain: examine, order tests, diagnose and treat."
    Options = InteractiveOptions
    options: InteractiveOptions

    def prepare(self) -> None:
        super().prepare()
        self._services = Services(
            labs=LabReader(self._dictionary),
            scans=ScanReader(),
            style=self._style,
            criteria=self._criteria,
            prompts=self._prompts,
        )
        labs = self._labs if self._rules.resolves_orders else self._services.labs
        prices = read_prices(self.options.prices, labs, self._services.scans.modalities)
        self._spec = self._scoring("cdm", planned=self._planned) | {"prices": prices} | self._ward_scoring
        self._scorer = WorkUpScorer(self._spec)
        self.metrics = self._scorer.metrics

    def cases(self) -> Iterator[Case[Findings]]:
        return (self._case(admission, self._findings(admission)) for admission in self._admissions)

    def _findings(self, admission: Admission) -> Findings:
        """Only the resolver reads a scan's own name, so it is no part of the case under the paper's rules."""
        findings = admission.findings
        if not (self._rules.resolves_orders and admission.exams):
            return findings
        named = zip(findings.reports, admission.exams, strict=True)
        return replace(findings, reports=[NamedReport(r.modality, r.region, r.text, exam) for r, exam in named])

    async def solve(self, case: Case[Findings], models: Roles) -> dict[str, Any]:
        chart = PatientChart(case.input, self._services)
        if self._rules.resolves_orders:
            chart = CorrectedChart(case.input, self._services, self._labs)
        return await self._work_up(chart, models, with_criteria=self.options.provide_diagnostic_criteria)

    def request_definition(self) -> Mapping[str, Any]:
        criteria = self.options.provide_diagnostic_criteria and self._criteria
        return self._agents_solving(dictionary=self._dictionary_digest, criteria=criteria)

    def probed_passage(self, case: Case[Findings]) -> str:
        return case.input.history


class DemoWorkUp(Interactive):
    name = "demo/work-up"
    description = "Work up an invented patient on MIMIC-CDM's ward."
    access = "open"
    credit = "Model-written and model-labelled."
    data = DATA / "demo.jsonl"
    # A small model may never stop.
    _longest_reply = 48
