"""The simulated patient: a model that answers a doctor's questions from a history."""

import re
from collections.abc import Mapping, Sequence
from functools import cache
from pathlib import Path
from typing import Any, ClassVar

from bedside.core.calls import PLACEHOLDER, Decoding, Message, Outcome, Reply, Request
from bedside.core.roles import Roles, caller_of
from bedside.files.prompts import Prompts
from bedside.files.text import read_toml
from bedside.interviews.history import History
from bedside.interviews.lapses import refuses
from bedside.interviews.options import PATIENT, InterviewOptions
from bedside.interviews.record import NO_USABLE_REPLY, Style, Turn, answered_turns, dialogue, new_interview
from bedside.interviews.selection import SENTENCES, read_selection
from bedside.scoring.answers.kind import object_schema
from bedside.scoring.text.loose_json import json_objects

MOST_SENTENCES = 3

_SAYS = "says"
_WITHOUT_BRACES = re.compile(rf'\s*"?{_SAYS}"? ?:')
_NUMBERS = {"type": "array", "items": {"type": "integer"}}


@cache
def prompt_tables() -> dict[str, Any]:
    """The table `patient`, which a task's `Prompts` must include."""
    return read_toml(Path(__file__).with_name("prompts.toml"))


class Patient:
    """One case's patient. It keeps the record of what it was asked in `interview`."""

    style: ClassVar[Style]
    # The patient is an instrument, so it takes none of the sampling that the task gives the doctor.
    decoding: ClassVar[Decoding] = {"temperature": 0.0, "max_tokens": 256, "repetition_penalty": None}

    def __init__(self, history: History, models: Roles, prompts: Prompts, *, bias: str = "") -> None:
        self.interview = new_interview(history, self.style)
        self._history, self._models, self._prompts, self._bias = history, models, prompts, bias

    async def answer(self, question: str) -> Turn:
        """Put a question, and return its turn, which is now the record's last."""
        step = f"question-{len(self.interview['turns']) + 1}"
        turn = await self._try(question, step, again=False) or await self._try(question, f"{step}-again", again=True)
        if turn is None:
            self._models.remark(NO_USABLE_REPLY)
            turn = {"question": question, "answer": self._prompts("patient.not_caught"), "failed": True}
        self.interview["turns"].append(turn)
        return turn

    async def _try(self, question: str, step: str, *, again: bool) -> Turn | None:
        """The turn, or None if the model's reply is of no use."""
        raise NotImplementedError

    async def _call(self, messages: Sequence[Message], step: str, schema: Mapping[str, Any] | None = None) -> Reply:
        request = Request(messages=tuple(messages), decoding=self.decoding, schema=schema, schema_if_possible=True)
        return await caller_of(self._models).call(PATIENT, step, request)

    def _system(self, instructions: str) -> Message:
        return Message("system", f"{instructions}\n\n{self._bias}".strip())

    @property
    def _answered(self) -> list[Turn]:
        return answered_turns(self.interview["turns"])


class _CitingPatient(Patient):
    """A patient whose model is given the history as numbered sentences, and replies with some of their numbers."""

    _instructions: ClassVar[str]
    _fields: ClassVar[Mapping[str, Any]]
    _turns_remembered: ClassVar[int]

    async def _try(self, question: str, step: str, *, again: bool) -> Turn | None:
        prompts, sentences = self._prompts, self._history.sentences
        numbered = "\n".join(f"{number}. {text}" for number, text in enumerate(sentences, 1))
        asked = prompts("patient.question", question=" ".join(question.split()))
        # The second try leaves the conversation out, which may have been what filled a small context.
        if again:
            asked += prompts("patient.again", count=len(sentences))
        elif earlier := self._answered[-self._turns_remembered :]:
            told = sorted({number for turn in self._answered for number in turn.get("sentences", ())})
            asked = prompts("patient.earlier", told=told, dialogue=dialogue(earlier)) + asked
        system = self._system(prompts(self._instructions, history=numbered, most=MOST_SENTENCES))
        reply = await self._call([system, Message("user", asked)], step, object_schema(**self._fields))
        if reply.detail == PLACEHOLDER:  # It stands for an answer, so that a dry run forecasts no second try.
            return {"question": question, "answer": max(sentences, key=len, default=""), "sentences": []}
        return self._read(question, reply) if reply.outcome is Outcome.OK else None

    def _read(self, question: str, reply: Reply) -> Turn | None:
        raise NotImplementedError


class SelectingPatient(_CitingPatient):
    """The patient who can only say sentences of the history. No word of its model's reaches the doctor."""

    style = "select"
    _instructions = "patient.select"
    _fields: ClassVar[Mapping[str, Any]] = {SENTENCES: _NUMBERS}
    # Enough to tell what "it" is in "When did it start?".
    _turns_remembered = 2

    def _read(self, question: str, reply: Reply) -> Turn | None:
        sentences = self._history.sentences
        if (chosen := read_selection(reply.text, sentences)) is None:
            return None
        numbers = sorted(chosen[:MOST_SENTENCES])
        answer = "\n".join(sentences[number - 1] for number in numbers) or self._prompts("patient.unknown")
        turn: Turn = {"question": question, "answer": answer, "sentences": numbers}
        if len(chosen) > MOST_SENTENCES:
            turn["answer"] += f"\n{self._prompts('patient.too_much')}"
            turn["capped"] = True
        return turn


class FreePatient(_CitingPatient):
    """The patient who answers in its own words, and tells the record which sentences they draw on."""

    style = "free"
    _instructions = "patient.speak"
    _fields: ClassVar[Mapping[str, Any]] = {_SAYS: {"type": "string"}, SENTENCES: _NUMBERS}
    _turns_remembered = 20

    def _read(self, question: str, reply: Reply) -> Turn | None:
        text = f"{{{reply.text}}}" if _WITHOUT_BRACES.match(reply.text) else reply.text
        if "{" not in text:  # It spoke, and left the form out.
            is_speech = any(map(str.isalpha, text)) and not refuses(text)
            return {"question": question, "answer": text.strip()} if is_speech else None
        said = next((each[_SAYS] for each in json_objects(text) if _SAYS in each), None)
        if not (isinstance(said, str) and said.strip()) or refuses(said):
            return None
        turn: Turn = {"question": question, "answer": said.strip()}
        if (numbers := read_selection(text, self._history.sentences)) is not None:
            turn["sentences"] = sorted(numbers)
        return turn


class PlainPatient(Patient):
    """The patient who just talks, under instructions that hold its history, as in published protocols."""

    style = "plain"

    def __init__(self, history: History, models: Roles, prompts: Prompts, instructions: str, *, bias: str = "") -> None:
        super().__init__(history, models, prompts, bias=bias)
        self._instructions = instructions

    async def _try(self, question: str, step: str, *, again: bool) -> Turn | None:
        messages = [self._system(self._instructions)]
        for turn in () if again else self._answered:
            messages += [Message("user", turn["question"]), Message("assistant", turn["answer"])]
        reply = await self._call([*messages, Message("user", question)], step)
        has_spoken = reply.text.strip() and reply.outcome is not Outcome.REFUSED
        return {"question": question, "answer": reply.text.strip()} if has_spoken else None


def patient_for(history: History, models: Roles, prompts: Prompts, options: InterviewOptions) -> Patient:
    """The patient that the options ask for."""
    kind = FreePatient if options.patient_style == "free" else SelectingPatient
    return kind(history, models, prompts, bias=options.bias_of(PATIENT))
