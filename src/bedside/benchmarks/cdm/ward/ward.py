"""The ward: one patient, the tools, and the record of what was ordered."""

from collections.abc import Callable
from typing import Any

from bedside.benchmarks.cdm.ward.chart import Chart
from bedside.benchmarks.cdm.ward.orders import (
    CRITERIA,
    EXAMINATION,
    IMAGING,
    INVALID,
    LABORATORY,
    NOT_UNDERSTOOD,
    Conclusion,
    Order,
)
from bedside.files.prompts import Prompts

MOST_STEPS = 10

_DESCRIPTIONS = {EXAMINATION: "examination", LABORATORY: "laboratory", IMAGING: "imaging", CRITERIA: "criteria"}


class Ward:
    """One patient, and the tools with which an agent finds out more.

    Each method takes one of the `steps_left`, and returns the observation. An unclear request takes one too.
    """

    def __init__(
        self,
        chart: Chart,
        prompts: Prompts,
        read_turn: Callable[[str, Chart], Order | Conclusion],
        *,
        with_criteria: bool,
        steps: int = MOST_STEPS,
        states_limits: bool = False,
    ) -> None:
        self._chart, self._prompts, self._read_turn, self._most_steps = chart, prompts, read_turn, steps
        self._states_limits = states_limits
        self.steps: list[dict[str, Any]] = []
        # What the built-in agents keep besides: their turns as they were read, and the planner's log.
        self.turns: list[str] = []
        self.log: dict[str, Any] = {}
        self._offered = [tool for tool in _DESCRIPTIONS if with_criteria or tool != CRITERIA]

    @property
    def history(self) -> str:
        return self._chart.history

    @property
    def tools(self) -> dict[str, str]:
        """The name and the description of each tool on offer."""
        return {tool: self._prompts(f"ward.{_DESCRIPTIONS[tool]}") for tool in self._offered}

    @property
    def steps_left(self) -> int:
        return self._most_steps - len(self.steps)

    def with_limits(self, prompt: str, *, steps: bool = True) -> str:
        """An agent's instructions, with the limit on `steps` and the cost of tests where the rules state them."""
        if not self._states_limits:
            return prompt
        keys = ["corrected.steps", "corrected.cost"] if steps else ["corrected.cost"]
        limits = " ".join(self._prompts(key, steps=self._most_steps) for key in keys)
        return f"{prompt}\n\n{limits}".strip()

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
        return Order(tool) if tool == EXAMINATION else self._chart.order(tool, text, 0)

    def read_turn(self, turn: str) -> Order | Conclusion:
        """What an agent's turn orders or concludes, as the rules read it."""
        return self._read_turn(turn, self._chart)

    def carry_out(self, order: Order) -> str:
        """Take a step, and return the observation."""
        if not self.steps_left:
            return self._prompts("ward.no_steps")
        if order.tool in self._offered:
            status, observation = self._result(order)
        else:
            message = "ward.invalid" if order.tool == INVALID else "ward.not_offered"
            status, observation = "invalid", self._prompts(message, tool=order.tool, tools=", ".join(self._offered))
        step = {"tool": order.tool, "input": order.input, "custom_parsings": order.repairs, "status": status}
        if order.not_understood:
            step[NOT_UNDERSTOOD] = list(order.not_understood)
        self.steps.append(step)
        return observation

    def _result(self, order: Order) -> tuple[str, str]:
        unclear = "".join(f"{self._prompts('corrected.not_understood', name=name)}\n" for name in order.not_understood)
        if unclear and not (order.input or order.names):
            return NOT_UNDERSTOOD, f"{order.tool}:\n{unclear}"
        status, observation = self._chart.result(order)
        return status, observation + unclear
