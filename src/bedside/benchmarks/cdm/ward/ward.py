"""The ward: one patient, the tools, and the record of what was ordered."""

import asyncio
from collections.abc import Callable, Collection
from typing import Any

from bedside.benchmarks.cdm.ward.chart import Chart
from bedside.benchmarks.cdm.ward.orders import (
    ASK,
    CRITERIA,
    EXAMINATION,
    IMAGING,
    INVALID,
    LABORATORY,
    NOT_UNDERSTOOD,
    Conclusion,
    Order,
)
from bedside.benchmarks.cdm.ward.questions import has_action, question_in
from bedside.core.errors import BedsideError
from bedside.files.prompts import Prompts
from bedside.interviews.patient import Patient

MOST_STEPS = 10

TESTS = (EXAMINATION, LABORATORY, IMAGING)

_DESCRIPTIONS = {
    ASK: "interview.ask",
    EXAMINATION: "ward.examination",
    LABORATORY: "ward.laboratory",
    IMAGING: "ward.imaging",
    CRITERIA: "ward.criteria",
}
# A question that the patient's model failed on is given back, but a model that always fails must not prolong a case.
_MOST_GIVEN_BACK = 5


class Ward:
    """One patient, and the tools with which an agent finds out more.

    Each method takes one of the `steps_left`, and returns the observation. An unclear request takes one too.
    Only `ask` takes none, but one of the `questions_left`.
    """

    def __init__(
        self,
        chart: Chart,
        prompts: Prompts,
        read_turn: Callable[[str, Chart], Order | Conclusion],
        *,
        tools: Collection[str] = TESTS,
        steps: int = MOST_STEPS,
        states_limits: bool = False,
        patient: Patient | None = None,
        questions: int = 0,
        briefing: str = "",
        bias: str = "",
    ) -> None:
        self._chart, self._prompts, self._read_turn, self._most_steps = chart, prompts, read_turn, steps
        self._states_limits = states_limits
        self.steps: list[dict[str, Any]] = []
        # What the built-in agents keep besides: their turns as they were read, and the planner's log.
        self.turns: list[str] = []
        self.log: dict[str, Any] = {}
        self._patient, self._most_questions, self._bias = patient, questions, bias
        self._briefing = briefing
        self._offered = [tool for tool in _DESCRIPTIONS if tool in tools or (tool == ASK and patient)]
        self._asking = asyncio.Lock()
        self.is_bias_unused = bool(bias)

    @property
    def history(self) -> str:
        """The patient's history. In an interview it is the complaint alone, and any question that the case puts."""
        if self._patient is None:
            return self._chart.history
        return f"{self._patient.interview['complaint']}\n\n{self._briefing}".strip()

    @property
    def tools(self) -> dict[str, str]:
        """The name and the description of each tool on offer."""
        return {tool: self._prompts(_DESCRIPTIONS[tool]) for tool in self._offered}

    @property
    def steps_left(self) -> int:
        if self._offered == [ASK] and not self.questions_left:
            return 0
        return self._most_steps - len(self.steps)

    @property
    def questions_left(self) -> int:
        """The questions that may still be asked. There are none without a patient, or once the steps are used up."""
        if self._patient is None or len(self.steps) >= self._most_steps:
            return 0
        turns = self._patient.interview["turns"]
        return self._most_questions - len(turns) + min(sum("failed" in turn for turn in turns), _MOST_GIVEN_BACK)

    def with_bias(self, prompt: str) -> str:
        """An agent's instructions, with the doctor's bias= if there is one."""
        self.is_bias_unused = False
        return f"{prompt}\n\n{self._bias}".strip() if self._bias else prompt

    def with_limits(self, prompt: str, *, steps: bool = True) -> str:
        """An agent's instructions, with the limit on `steps` and the cost of tests where the rules state them.

        The rules of an interview and the doctor's bias are added too.
        """
        if not self._states_limits:
            return self.with_bias(prompt)
        keys = []
        if self._offered != [ASK]:
            keys += ["corrected.steps", "corrected.cost"] if steps else ["corrected.cost"]
        if self._patient:
            keys.append("interview.rules")
        limits = " ".join(self._prompts(key, steps=self._most_steps, questions=self._most_questions) for key in keys)
        return self.with_bias(f"{prompt}\n\n{limits}".strip())

    async def ask(self, question: str) -> str:
        """The patient's answer. It must be awaited, since a model gives it."""
        if self._patient is None:
            raise BedsideError("The agent calls ward.ask, and no model plays the patient. Add patient=MODEL.")
        # Questions that are put at once are answered in order, so the limit holds and a resume finds the same calls.
        async with self._asking:
            return await self.perform(self.order(ASK, question))

    def examine(self) -> str:
        return self.carry_out(Order(EXAMINATION))

    def laboratory(self, tests: str) -> str:
        """The results of the tests in a request such as "CBC, lipase"."""
        return self.carry_out(self.order(LABORATORY, tests))

    def imaging(self, scan: str) -> str:
        """A modality and a region, such as "CT abdomen"."""
        return self.carry_out(self.order(IMAGING, scan))

    def criteria(self, diseases: str) -> str:
        return self.carry_out(self.order(CRITERIA, diseases))

    def order(self, tool: str, text: str) -> Order:
        """The order that these words make for a tool. It takes no step until it is carried out."""
        if tool == ASK:
            return Order(ASK, text.strip()) if text.strip() else Order(INVALID)
        return Order(tool) if tool == EXAMINATION else self._chart.order(tool, text, 0)

    def read_turn(self, turn: str) -> Order | Conclusion:
        """What an agent's turn orders or concludes, as the rules read it."""
        read = self._read_turn(turn, self._chart)
        if self._patient is None or isinstance(read, Conclusion):
            return read
        # Where there is no test, the answer to a whole history needs no label either.
        if self._offered == [ASK] and not self.steps_left and not has_action(turn):
            return Conclusion(turn)
        return read if (question := question_in(turn)) is None else self.order(ASK, question)

    async def perform(self, order: Order) -> str:
        """Put a question to the patient, or `carry_out` any other order."""
        if not (order.tool == ASK and self._patient and self.questions_left):
            return self.carry_out(order)
        turn = await self._patient.answer(order.input)
        turn["after_steps"] = len(self.steps)
        ending = "" if self.questions_left else f"\n{self._prompts('interview.last_question')}\n"
        return f"Patient:\n{turn['answer']}\n{ending}"

    def carry_out(self, order: Order) -> str:
        """Take a step, and return the observation."""
        if not self.steps_left:
            return self._prompts("ward.no_steps")
        if order.tool == ASK and self._patient:
            # It takes a step, so that an agent that will not stop asking comes to an end.
            status, observation = "invalid", self._prompts("interview.no_questions")
        elif order.tool in self._offered:
            status, observation = self._result(order)
        else:
            message = "ward.invalid" if order.tool == INVALID else "ward.not_offered"
            status, observation = "invalid", self._prompts(message, tool=order.tool, tools=", ".join(self._offered))
        step = {"tool": order.tool, "input": order.input, "custom_parsings": order.repairs, "status": status}
        if order.not_understood:
            step[NOT_UNDERSTOOD] = list(order.not_understood)
        if self._patient:
            step["observation"] = observation.strip()
        self.steps.append(step)
        return observation

    def _result(self, order: Order) -> tuple[str, str]:
        unclear = "".join(f"{self._prompts('corrected.not_understood', name=name)}\n" for name in order.not_understood)
        if unclear and not (order.input or order.names):
            return NOT_UNDERSTOOD, f"{order.tool}:\n{unclear}"
        status, observation = self._chart.result(order)
        return status, observation + unclear
