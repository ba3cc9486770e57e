"""`cdm`: an agent works each case up on the ward."""

from collections.abc import Collection, Iterator, Mapping, Sequence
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
from bedside.benchmarks.cdm.sources.patients import Admission, Findings, FindingsWithComplaint, NamedReport
from bedside.benchmarks.cdm.ward.chart import Chart, PatientChart, Services
from bedside.benchmarks.cdm.ward.corrected_chart import CorrectedChart
from bedside.benchmarks.cdm.ward.histories import history_of_note
from bedside.benchmarks.cdm.ward.labs import LabReader
from bedside.benchmarks.cdm.ward.orders import CRITERIA
from bedside.benchmarks.cdm.ward.scans import ScanReader
from bedside.benchmarks.cdm.ward.ward import MOST_STEPS, TESTS, Ward
from bedside.core.benchmark_task import Limits, TaskContext
from bedside.core.errors import BedsideError, pluralize
from bedside.core.roles import Roles
from bedside.core.task import Case
from bedside.interviews.history import History
from bedside.interviews.options import DOCTOR, PATIENT, settled
from bedside.interviews.patient import patient_for
from bedside.interviews.record import INTERVIEW

BUILT_IN_PRICES = "test_cost is from Bedside's illustrative prices. Give your own as prices=FILE."
DEPENDS_ON_PATIENT = "The doctor had to ask for the history, so the scores depend on the patient's model too."
_BIAS_UNUSED = "the agent never called ward.with_limits or ward.with_bias, so bias= had no effect"


def notes_on_histories(histories: Sequence[History]) -> Iterator[str]:
    """What a reader of the scores should know of the histories that the doctor had to ask for."""
    of_all = f"of the data's {pluralize(len(histories), 'case')}"
    if reporting := sum(bool(history.withheld) for history in histories):
        yield f"In {reporting:,} {of_all}, the history tells of test results or findings, which the patient does not."
    if bare := sum(all(each in history.complaint for each in history.sentences) for history in histories):
        yield f"In {bare:,} {of_all}, the complaint is the whole history, so there is nothing to ask for."


class AgentTask(WardTask):
    """A task in which the chosen agent works each case up on the ward."""

    version = 2
    roles: Sequence[str] = (PLANNER, PATIENT)
    simulated_roles: Collection[str] = (PATIENT,)
    offered_rubric: str | None = "diagnosis"

    def configure(self, context: TaskContext) -> None:
        super().configure(context)
        self.options, self._is_interview = settled(self.options, context.roles)
        if self._is_interview and not self._rules.resolves_orders:
            raise BedsideError(
                "The paper rules reproduce MIMIC-CDM's own code, in which no patient is asked.\n"
                "Leave out patient= or --rules paper."
            )

    def prepare(self) -> None:
        super().prepare()
        if not self._rules.resolves_orders:
            self.version = 1  # The paper's ward is as it always was.
        self._agent = choose_agent(self.options)
        # The original command line names a planner for every agent.
        self.roles = [PLANNER] if self._planned or self.options.agent not in BUILT_IN_AGENTS else []
        if self._is_interview:
            self.roles = [*self.roles, PATIENT]
            self._remarks.append(DEPENDS_ON_PATIENT)
        if self.options.prices is None:
            self._remarks.append(BUILT_IN_PRICES)

    @property
    def _planned(self) -> bool:
        return bool(self.options.agent == "PlannerJudge")

    @property
    def _per_run(self) -> dict[str, Any]:
        """The scorer's settings that may differ between runs that are compared."""
        return {"planned": self._planned, **({INTERVIEW: self.options.patient_style} if self._is_interview else {})}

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

    async def _work_up(
        self, chart: Chart, models: Roles, history: History | None, tools: Collection[str] = TESTS, briefing: str = ""
    ) -> dict[str, Any]:
        """A case's result. With a `history`, the agent must ask for it, and starts with any `briefing` too."""
        patient = patient_for(history, models, self._prompts, self.options) if history else None
        steps = self.options.planner_max_steps if self._planned else MOST_STEPS
        rules = self._rules
        ward = Ward(
            chart,
            self._prompts,
            rules.read_turn,
            tools=tools,
            steps=steps,
            states_limits=rules.states_limits,
            patient=patient,
            questions=self.options.max_questions if patient else 0,
            briefing=briefing,
            bias=self.options.bias_of(DOCTOR),
        )
        final = await self._agent.make(self._model_context(models)).work_up(ward, models)
        if not isinstance(final, str | None):
            raise BedsideError(f"The agent returned a {type(final).__name__}. Return the final answer's text, or None.")
        models.remark(_BIAS_UNUSED, applies=ward.is_bias_unused)
        interview = {INTERVIEW: patient.interview} if patient else {}
        return {"final": final, "steps": ward.steps, "turns": ward.turns, **ward.log, **interview}

    def _agents_solving(self, **more: Any) -> dict[str, Any]:
        tables = ["ward", *self._agent.prompts]
        if self._rules.resolves_orders:
            tables.append("corrected")
            more["vocabulary"] = vocabulary().digest
        if self._is_interview:
            tables += [INTERVIEW, PATIENT]
        return self._solving(tables, agent=self._agent.fingerprint, **more)

    def read_as(self) -> str:
        needed = {"agent=PlannerJudge": self._planned, f"{PATIENT}=MODEL": self._is_interview}
        return " ".join(option for option, applies in needed.items() if applies)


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
        self._spec = self._scoring("cdm", **self._per_run) | {"prices": prices} | self._ward_scoring
        self._scorer = WorkUpScorer(self._spec)
        self.metrics = self._scorer.metrics
        if self._is_interview:
            self._remarks += notes_on_histories([self._history(self._findings(each)) for each in self._admissions])

    def cases(self) -> Iterator[Case[Findings]]:
        return (self._case(admission, self._findings(admission)) for admission in self._admissions)

    def _findings(self, admission: Admission) -> Findings:
        """Only the resolver reads a scan's own name, so it is no part of the case under the paper's rules."""
        findings = admission.findings
        if admission.complaint:
            findings = FindingsWithComplaint(**vars(findings), complaint=admission.complaint)
        if not (self._rules.resolves_orders and admission.exams):
            return findings
        named = zip(findings.reports, admission.exams, strict=True)
        return replace(findings, reports=[NamedReport(r.modality, r.region, r.text, exam) for r, exam in named])

    async def solve(self, case: Case[Findings], models: Roles) -> dict[str, Any]:
        chart = PatientChart(case.input, self._services)
        if self._rules.resolves_orders:
            chart = CorrectedChart(case.input, self._services, self._labs)
        tools = (*TESTS, CRITERIA) if self.options.provide_diagnostic_criteria else TESTS
        return await self._work_up(chart, models, self._history(case.input) if self._is_interview else None, tools)

    def _history(self, findings: Findings) -> History:
        """No disease of any guideline is named in the complaint, so it tells nothing of which is the patient's."""
        diseases = [name for each in self._guidelines.values() for name in (each.name, *each.names)]
        complaint = findings.complaint if isinstance(findings, FindingsWithComplaint) else None
        return history_of_note(findings.history, complaint, diseases, self._prompts("interview.no_complaint"))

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
