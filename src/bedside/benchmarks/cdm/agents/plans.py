"""Reading a planner's plan and a judge's decision."""

import re
from typing import NamedTuple

from bedside.benchmarks.cdm.fields import spoken
from bedside.benchmarks.cdm.ward.orders import CRITERIA, EXAMINATION, IMAGING, LABORATORY

DECISIONS = ("proceed", "skip", "modify", "add", "stop")

_BLOCKS = (("<think>", "</think>"), ("<tool_call>", "</tool_call>"), ("```", "```"))
_STEP = re.compile(r"#?E(\d{1,6})\s*+[:=\-]\s*+(.+)")
_CALL = re.compile(r"(?P<tool>[^\[:]+?)(?:\[(?P<bracketed>.*)\].*|(?::| - )(?P<listed>.*))?")
_SCAN_WORDS = "imaging|{ct}|mri|ultrasound|radiograph|x-ray|xray"


class Step(NamedTuple):
    """`tool` is None where the name is no tool's."""

    tool: str | None
    input: str
    name: str

    def __str__(self) -> str:
        return f"{self.tool or self.name}[{self.input}]"


def step_of(name: str, text: str, *, corrected: bool) -> Step:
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


def read_plan(text: str, *, corrected: bool) -> list[Step]:
    """Empty if it has no step."""
    numbered = []
    for line in _without_blocks(text.split("## Plan", 1)[-1]).split("\n"):
        line = re.sub(r"^[-*\d.()\s]+", "", line.replace("**", "") if corrected else line).strip()
        if (step := _STEP.fullmatch(line)) and (call := _CALL.fullmatch(step[2][:500])):
            given = call["bracketed"] or call["listed"] or ""
            numbered.append((int(step[1]), step_of(call["tool"], given, corrected=corrected)))
    return [step for _, step in sorted(numbered, key=lambda pair: pair[0])]


class Verdict(NamedTuple):
    decision: str
    step: Step
    rationale: str


def read_verdict(text: str, *, corrected: bool) -> Verdict:
    text = spoken(text) if corrected else text

    def field(label: str) -> str:
        return next(reversed(re.findall(rf"\b{label}:[ \t]*+(.*)", text, re.I)), "").strip()

    decision = field("Decision").lower()
    if corrected:
        decision = next(reversed(re.findall(r"\bdecision:\W*+([a-z]+)", text.lower())), "")
    return Verdict(decision, step_of(field("Action"), field("Action Input"), corrected=corrected), field("Rationale"))
