"""`craft-md` under the corrected rules: a case on the ward, whose one tool is to ask the patient."""

from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from bedside.benchmarks.cdm.craft_md.base import CraftTask
from bedside.benchmarks.cdm.craft_md.cases import ASKS_FOR, DIAGNOSIS, NAME, Vignette
from bedside.benchmarks.cdm.craft_md.history import history_of_vignette
from bedside.benchmarks.cdm.craft_md.options import CraftOptions
from bedside.benchmarks.cdm.craft_md.ward_scorer import WardScorer
from bedside.benchmarks.cdm.interactive import BUILT_IN_PRICES, AgentTask, notes_on_histories
from bedside.benchmarks.cdm.options import BUILT_IN_AGENTS
from bedside.benchmarks.cdm.ward.orders import INVALID, Order
from bedside.core.benchmark_task import Majority
from bedside.core.calls import Message
from bedside.core.conversation import SYSTEM, USER
from bedside.core.errors import BedsideError, pluralize
from bedside.core.roles import Roles
from bedside.core.task import Case
from bedside.interviews.options import DOCTOR

_PROTOCOL = "This is not CRAFT-MD's own protocol, so scores do not compare with its paper's. That is --rules paper."


@dataclass(frozen=True)
class _ChartWithoutTests:
    history: str

    def order(self, tool: str, text: str, repairs: int) -> Order:
        return Order(INVALID, repairs=repairs)

    def result(self, order: Order) -> tuple[str, str]:
        raise AssertionError("The ward offers no test here.")


class CraftWard(CraftTask, AgentTask):
    Options = CraftOptions
    options: CraftOptions
    offers_reader = True

    def prepare(self) -> None:
        if self.options.forms:
            raise BedsideError(
                "forms= chooses among the forms of CRAFT-MD's own protocol.\n"
                "Add --rules paper. For an interview under the corrected rules, give patient=MODEL instead."
            )
        super().prepare()
        self._remarks = [*self._load_cases(), _PROTOCOL, *(each for each in self._remarks if each != BUILT_IN_PRICES)]
        self._shows_choices = self.options.choices is not False
        # So that choices=true is the same run as the default.
        self.options = self.options.model_copy(update={"choices": None if self._shows_choices else False})
        if self._shows_choices:
            self.offered_rubric = None
        else:
            self._keep_diagnoses()
        if self._is_interview:
            self._remarks += notes_on_histories([history_of_vignette(case.input.history) for case in self._cases])
        self._spec = {"kind": NAME, "rules": self.rules, "per_run": self._per_run | {"choices": self._shows_choices}}
        self._scorer = WardScorer(self._spec)
        self.metrics = self._scorer.metrics

    def _keep_diagnoses(self) -> None:
        """A question such as "Which test is next?" has many answers without its choices, and none is a diagnosis."""
        self.ids_left_out = {case.id for case in self._cases if case.groups[ASKS_FOR] != DIAGNOSIS}
        self._cases = [case for case in self._cases if case.id not in self.ids_left_out]
        if self.ids_left_out:
            cases = pluralize(len(self.ids_left_out), "case")
            self._remarks.append(f"Left out without the choices: {cases} in which the question is not the diagnosis.")

    def _question(self, case: Vignette) -> str:
        if not self._shows_choices:
            return self._prompts("exam.without_choices")
        choices = "\n".join(f"{letter}. {text}" for letter, text in case.choices.items())
        return self._prompts("exam.with_choices", question=case.question, choices=choices)

    async def solve(self, case: Case[Vignette], models: Roles) -> dict[str, Any]:
        vignette, question = case.input, self._question(case.input)
        chart = _ChartWithoutTests(f"{vignette.history}\n\n{question}".strip())
        if self._is_interview:
            history, briefing = history_of_vignette(vignette.history), self._prompts("exam.asking", question=question)
            result = await self._work_up(chart, models, history, tools=(), briefing=briefing)
        elif self.options.agent in BUILT_IN_AGENTS:
            result = {"final": await self._answer_at_once(chart.history, models)}
        else:
            result = await self._work_up(chart, models, None, tools=())
        return result | {"question": vignette.question} | ({"choices": vignette.choices} if self._shows_choices else {})

    async def _answer_at_once(self, case: str, models: Roles) -> str:
        """With the whole history and no tool, a built-in agent has nothing to do but answer."""
        system = f"{self._prompts('exam.system')}\n\n{self.options.bias_of(DOCTOR)}".strip()
        messages = [Message(SYSTEM, system), Message(USER, self._prompts("exam.user", history=case))]
        return (await self._model_context(models).ask(messages, "answer")).text

    def request_definition(self) -> Mapping[str, Any]:
        return self._agents_solving(exam=self._prompts.used(["exam"]))

    def read_as(self) -> str:
        return " ".join(filter(None, [super().read_as(), "" if self._shows_choices else "choices=false"]))

    def majority_answer(self) -> Majority:
        if self._shows_choices:
            answers = (
                key for case in self._cases for key, text in case.input.choices.items() if text == case.reference
            )
        else:
            answers = (case.reference for case in self._cases)
        return Majority(output=f"Final Diagnosis: {Counter(answers).most_common(1)[0][0]}", oracle=True)
