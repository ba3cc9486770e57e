"""Planner+Judge: one model plans the work-up; the candidate judges each step, and then diagnoses."""

import re
from collections import Counter
from dataclasses import replace
from typing import Any, NamedTuple

from bedside.benchmarks.cdm.agents.agent import FORECAST_QUESTION, Agent, forecasts_question, tool_list
from bedside.benchmarks.cdm.agents.react import THOUGHT
from bedside.benchmarks.cdm.context_window import MARGIN, ContextWindow
from bedside.benchmarks.cdm.fields import strip_reasoning_and_markdown
from bedside.benchmarks.cdm.options import WorkUpOptions
from bedside.benchmarks.cdm.ward.orders import ASK, CRITERIA, EXAMINATION, IMAGING, INVALID, LABORATORY, Order
from bedside.benchmarks.cdm.ward.questions import question_of
from bedside.benchmarks.cdm.ward.ward import Ward
from bedside.core.calls import Message, Reply
from bedside.core.roles import Roles

DECISIONS = ("proceed", "skip", "modify", "add", "stop")

_BLOCKS = (("<think>", "</think>"), ("<tool_call>", "</tool_call>"), ("```", "```"))
_STEP = re.compile(r"#?E(\d{1,6})\s*+[:=\-]\s*+(.+)")
_CALL = re.compile(r"(?P<tool>[^\[:]+?)(?:\[(?P<bracketed>.*)\].*|(?::| - )(?P<listed>.*))?")
_SCAN_WORDS = "imaging|{ct}|mri|ultrasound|radiograph|x-ray|xray"

PLANNER = "planner"

_NO_PLAN = "the planner's reply held no step, so the plan was one examination"


class Step(NamedTuple):
    """One step of a plan. `tool` is None where the name is no tool's."""

    tool: str | None
    input: str
    name: str

    def __str__(self) -> str:
        return f"{self.tool or self.name}[{self.input}]"


def step_of(name: str, text: str, *, corrected: bool, asks: bool = False) -> Step:
    if asks and (question := question_of(name, text)) is not None:
        return Step(ASK, question, name.strip())
    scans = _SCAN_WORDS.format(ct=r"\bct\b" if corrected else "ct")
    hits = {EXAMINATION: "physical", LABORATORY: "lab", CRITERIA: "diagnostic criteria", IMAGING: scans}
    tool = next((tool for tool, pattern in hits.items() if re.search(pattern, name, re.I)), None)
    # In "CT[abdomen]", the name is half of the input.
    whole = corrected and tool == IMAGING and "imaging" not in name.lower()
    return Step(tool, f"{name} {text}".strip() if whole else text.strip(), name.strip())


def _without_blocks(text: str) -> str:
    for opening, closing in _BLOCKS:
        kept, place = [], 0
        while (start := text.find(opening, place)) >= 0 and (end := text.find(closing, start + len(opening))) >= 0:
            kept.append(text[place:start])
            place = end + len(closing)
        text = "".join(kept) + text[place:]
    return text


def read_plan(text: str, *, corrected: bool, asks: bool = False) -> list[Step]:
    """The steps in a planner's reply, which may be none."""
    numbered = []
    for line in _without_blocks(text.split("## Plan", 1)[-1]).split("\n"):
        line = re.sub(r"^[-*\d.()\s]+", "", line.replace("**", "") if corrected else line).strip()
        if (step := _STEP.fullmatch(line)) and (call := _CALL.fullmatch(step[2][:500])):
            given = call["bracketed"] or call["listed"] or ""
            numbered.append((int(step[1]), step_of(call["tool"], given, corrected=corrected, asks=asks)))
    return [step for _, step in sorted(numbered, key=lambda pair: pair[0])]


class Verdict(NamedTuple):
    """The judge's decision on a planned step."""

    decision: str
    step: Step
    rationale: str


def read_verdict(text: str, *, corrected: bool, asks: bool = False) -> Verdict:
    text = strip_reasoning_and_markdown(text) if corrected else text

    def field(label: str) -> str:
        return next(reversed(re.findall(rf"\b{label}:[ \t]*+(.*)", text, re.I)), "").strip()

    decision = field("Decision").lower()
    if corrected:
        decision = next(reversed(re.findall(r"\bdecision:\W*+([a-z]+)", text.lower())), "")
    step = step_of(field("Action"), field("Action Input"), corrected=corrected, asks=asks)
    return Verdict(decision, step, field("Rationale"))


class PlannerJudge(Agent):
    """The agent that follows a planner's steps, and may change each."""

    def __init__(self, context: ContextWindow, options: WorkUpOptions) -> None:
        self._context, self._options, self._corrected = context, options, context.rules.repairs_planner
        self._evidence: list[str] = []
        self._executed: list[str] = []
        self._verdicts: list[dict[str, Any]] = []
        self._attempts = self._fallbacks = 0

    async def work_up(self, ward: Ward, models: Roles) -> str | None:
        plan = await self._plan(ward, models)
        pending = list(plan)
        while self._attempts < self._options.planner_max_steps and ward.steps_left and (pending or self._corrected):
            if pending and not self._evidence:
                await self._run(pending.pop(0), ward)
            elif not await self._follow(await self._judge(ward, plan, pending), pending, ward):
                break
        decisions = Counter(each["decision"] if each["decision"] in DECISIONS else "other" for each in self._verdicts)
        ward.log |= {
            "initial_plan": list(map(str, plan)),
            "executed_plan": self._executed,
            "judge_log": self._verdicts,
            "decisions": dict(decisions),
            "judge_fallbacks": self._fallbacks if self._corrected else 0,
        }
        messages = await self._messages(ward, "planner.answer", "planner.answer_user")
        return self._heard(await self._context.ask(messages, "answer", THOUGHT), ward, THOUGHT) or None

    def _heard(self, reply: Reply, ward: Ward, prefill: str = "") -> str:
        ward.turns.append(text := self._context.read(reply, prefill) if reply.raw or reply.text else "")
        return text

    async def _plan(self, ward: Ward, models: Roles) -> list[Step]:
        context, options = self._context, self._options
        system = Message("system", ward.with_limits(context.prompts("planner.system", **tool_list(ward))))
        messages = [system, Message("user", context.prompts("planner.user", history=ward.history))]
        sampling: dict[str, Any] = {"temperature": options.planner_temperature, "top_p": options.planner_top_p}
        if options.planner_reasoning_effort:
            sampling["reasoning_effort"] = options.planner_reasoning_effort
        if PLANNER in models:
            reply = await models[PLANNER].ask(messages, step="plan", **sampling)
        else:
            reply = await context.ask(messages, "plan", **sampling)
        plan = read_plan(self._heard(reply, ward), corrected=self._corrected, asks=ASK in ward.tools)
        if forecasts_question(reply, ward):
            plan = [Step(ASK, FORECAST_QUESTION, ASK)] * ward.questions_left
        models.remark(_NO_PLAN, applies=not plan)
        return plan or [Step(EXAMINATION, "", EXAMINATION)]

    async def _run(self, step: Step, ward: Ward) -> None:
        order = ward.order(step.tool, step.input) if step.tool in ward.tools and step.tool else Order(INVALID)
        if order.tool != ASK or not ward.questions_left:
            self._attempts += 1
        if order.tool != INVALID:
            observation = (await ward.perform(replace(order, repairs=0))).strip()
            self._executed.append(str(step))
            self._evidence.append(f"Step {len(self._executed)}: {step}\n{observation}")
        elif self._corrected:
            ward.carry_out(Order(INVALID))

    async def _follow(self, verdict: Verdict, pending: list[Step], ward: Ward) -> bool:
        """Carry out the verdict, and return whether the work-up goes on."""
        decision, own = verdict.decision, verdict.step.tool is not None
        if decision == "stop":
            return False
        if decision in ("add", "modify") and own:
            del pending[: decision == "modify"]
            await self._run(verdict.step, ward)
            return True
        if decision not in ("proceed", "skip"):
            self._fallbacks += 1
        if not pending:
            return False
        step = pending.pop(0)
        if decision != "skip":
            await self._run(step, ward)
        return True

    async def _judge(self, ward: Ward, plan: list[Step], pending: list[Step]) -> Verdict:
        step = str(pending[0]) if pending else self._context.prompts("planner.plan_used_up")
        listed = "\n".join(f"{number}. {each}" for number, each in enumerate(plan, 1))
        messages = await self._messages(ward, "planner.judge", "planner.judge_user", plan=listed, step=step)
        name, temperature = f"judge-{len(self._verdicts) + 1}", self._options.judge_temperature
        reply = await self._context.ask(messages, name, temperature=temperature)
        verdict = read_verdict(self._heard(reply, ward), corrected=self._corrected, asks=ASK in ward.tools)
        action = str(verdict.step) if verdict.step.tool else None
        planned = step if pending else None
        self._verdicts.append(
            {"step": planned, "decision": verdict.decision, "action": action, "rationale": verdict.rationale}
        )
        return verdict

    async def _messages(self, ward: Ward, system: str, user: str, **values: str) -> list[Message]:
        """A call's messages. The evidence is cut to fit. The paper's code counts only the history beside it."""
        context = self._context

        instructions = context.prompts(system, **tool_list(ward))
        # The judge orders tests too.
        instructions = ward.with_limits(instructions) if "step" in values else ward.with_bias(instructions)

        def written(evidence: str) -> list[Message]:
            request = context.prompts(user, history=ward.history, evidence=evidence, **values)
            return [Message("system", instructions), Message("user", request)]

        evidence = "\n\n".join(self._evidence)
        fixed = written("") if self._corrected else [Message("user", ward.history)]
        if await context.left(fixed, evidence) <= 2 * MARGIN:
            room = await context.left(fixed if self._corrected else []) - 2 * MARGIN
            evidence = await context.cut_case(evidence, room)
        return written(evidence)
