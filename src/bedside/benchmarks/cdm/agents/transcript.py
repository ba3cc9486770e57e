"""A work-up's conversation, and what becomes of it near the token limit."""

import re
from dataclasses import dataclass, field

from bedside.benchmarks.cdm.context_window import MARGIN, ContextWindow
from bedside.benchmarks.cdm.ward.orders import ASK, EXAMINATION, Order
from bedside.benchmarks.cdm.ward.ward import Ward
from bedside.core.calls import Message
from bedside.models.conversation import merged


@dataclass
class Transcript:
    """The conversation of one work-up."""

    context: ContextWindow
    ward: Ward
    system: str
    examples: str = ""
    turns: list[Message] = field(default_factory=list)
    # Each step with its turn and its observation.
    steps: list[tuple[Order, str, str]] = field(default_factory=list)

    def opening(self, history: str | None = None) -> list[Message]:
        request = self.context.prompts("react.user", history=self.ward.history if history is None else history)
        return [Message("system", self.system), Message("user", self.examples + request)]

    async def carry_out(self, order: Order, turn: str) -> str:
        self.steps.append((order, turn, observation := (await self.ward.perform(order)).strip()))
        return observation

    async def fitted(self, beside: str, *, closing: bool) -> tuple[list[Message], bool]:
        """The messages to send, and whether they demand the final answer. `beside` also takes room."""
        context, turns = self.context, self.turns
        demand = [Message("user", context.prompts("react.conclude"))]

        async def fits() -> bool:
            return await context.left([*self.opening(), *turns, *demand * closing], beside) > MARGIN

        if context.summarize and self.steps and not await fits():
            turns = await self._summarised()
        if await fits():
            # Many chat templates refuse two user turns in a row.
            return list(merged([*self.opening(), *turns, *demand * closing])), closing
        room = await context.left([*self.opening(), Message("assistant", ""), *demand], beside) - MARGIN
        if room > 0 and turns:
            text = turns[0].content if turns is not self.turns else "\n".join(m.content for m in turns if m.content)
            return [*self.opening(), Message("assistant", await context.cut(text, room)), *demand], True
        room = await context.left([*self.opening(""), *demand], beside) - 2 * MARGIN
        return list(merged([*self.opening(await context.cut_case(self.ward.history, room)), *demand])), True

    async def _summarised(self) -> list[Message]:
        """The steps without their thoughts, and with each observation shortened."""
        prompts, lines = self.context.prompts, []
        for order, turn, observation in self.steps:
            if order.tool in self.ward.tools:
                lines.append(f"Action: {order.tool}")
                if order.tool != EXAMINATION:
                    lines.append(f"Action Input: {order.described()}")
                # An answer is as short as its summary would be.
                shortened = observation if order.tool == ASK else await self.context.summary(observation)
                lines.append(f"Observation: {shortened}")
            else:
                action = re.search("action:", turn, re.I)
                lines.append(prompts("summary.invalid", text=turn[action.start() if action else 0 :]))
        last, _, observation = self.steps[-1]
        reminder = prompts("summary.go_on") if last.tool in self.ward.tools else observation
        return [Message("assistant", "\n".join([prompts("summary.heading"), *lines])), Message("user", reminder)]
