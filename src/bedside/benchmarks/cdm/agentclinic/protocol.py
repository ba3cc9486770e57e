"""AgentClinic's own protocol, in which models play the doctor, the patient, the measurements and the moderator.

It follows the original's commit b6570ede in Bedside's words, and keeps its defects.
"""

import re
from collections.abc import Mapping, Sequence
from typing import Any

from bedside.benchmarks.cdm.agentclinic.giveaways import shown_metrics, shown_tally
from bedside.benchmarks.cdm.agentclinic.history import history_of_actor
from bedside.benchmarks.cdm.agentclinic.results import written
from bedside.benchmarks.cdm.context_window import ends_the_case
from bedside.benchmarks.cdm.scoring.diagnosis import diagnosis_in
from bedside.core.calls import PLACEHOLDER, Decoding, Message
from bedside.core.metrics import Metric
from bedside.core.roles import Roles
from bedside.core.task import Score
from bedside.files.prompts import Prompts
from bedside.interviews.history import History
from bedside.interviews.options import DOCTOR, PATIENT, InterviewOptions
from bedside.interviews.patient import Patient
from bedside.interviews.record import INTERVIEW, Turn
from bedside.interviews.scores import interview_metrics, interview_tally

MEASUREMENT, MODERATOR = "measurement", "moderator"
PROTOCOL = "protocol"
DECODING: Decoding = {"temperature": 0.05, "max_tokens": 200}

# As in the original, both are case-sensitive.
_READY, _REQUEST = "DIAGNOSIS READY", "REQUEST TEST"
_NO_MEASUREMENT = "the measurement's model gave no result for a test"
_NOT_A_BARE_YES = 'the moderator said more than the bare word "yes", which AgentClinic counts as wrong'
_NO_VERDICT = "the moderator said neither yes nor no, which AgentClinic counts as wrong"


def _first_word(verdict: str) -> str:
    return "".join(re.findall(r"[a-z]+", verdict.lower())[:1])


class _Actor(Patient):
    """The patient, who hears the results too."""

    style = "plain"
    decoding = DECODING

    def __init__(self, case: Mapping[str, Any], models: Roles, prompts: Prompts, bias: str) -> None:
        super().__init__(
            History(case["objective"], history_of_actor(case["history"]).sentences), models, prompts, bias=bias
        )
        self._instructions = prompts("agentclinic.patient", history=written(case["history"]))
        self.heard: list[str] = []

    async def _try(self, question: str, step: str, *, again: bool) -> Turn | None:
        asked = self._prompts("agentclinic.patient_turn", dialogue="\n\n".join(self.heard), question=question)
        reply = await self._call([self._system(self._instructions), Message("user", asked)], step)
        if not (answer := reply.text.strip()):
            return None
        self.heard += [question, answer]
        return {"question": question, "answer": answer}


class Consultation:
    """One case. Each role gets what it has heard so far as one text."""

    def __init__(self, case: Mapping[str, Any], models: Roles, prompts: Prompts, options: InterviewOptions) -> None:
        self._case, self._models, self._prompts, self._options = case, models, prompts, options
        self._patient = _Actor(case, models, prompts, options.bias_of(PATIENT))
        self._heard_by_measurement: list[str] = []
        self._steps: list[dict[str, Any]] = []

    async def held(self) -> dict[str, Any]:
        """The result, whose `final` is the doctor's whole last turn, or None if no turn was marked as that."""
        most, final, news = self._options.max_questions, None, self._prompts("agentclinic.opening")
        turns: list[str] = []
        heard: list[str] = []
        for number in range(1, most + 1):
            if number == most:
                news = f"{news}\n{self._prompts('agentclinic.conclude')}".strip()
            reply = await self._models.candidate.ask(self._for_doctor(heard, news, number), step=f"turn-{number}")
            if ends_the_case(reply):
                break
            turns.append(turn := reply.text.strip())
            # A dry run forecasts the moderator too.
            if _READY in turn or (number == most and reply.detail == PLACEHOLDER):
                final = turn
                break
            heard += filter(None, [news, turn])
            if number < most:  # The original pays for an answer to the last turn, which nobody reads.
                news = await (self._measure(turn) if _REQUEST in turn else self._ask(turn))
        return {"final": final, "steps": self._steps, "turns": turns, INTERVIEW: self._patient.interview}

    def _for_doctor(self, heard: Sequence[str], news: str, number: int) -> list[Message]:
        prompts, most = self._prompts, self._options.max_questions
        instructions = prompts("agentclinic.doctor", history=self._case["objective"], turns=most, used=number - 1)
        asked = prompts("agentclinic.doctor_turn", dialogue="\n\n".join(heard), evidence=news)
        return [Message("system", f"{instructions}\n\n{self._options.bias_of(DOCTOR)}".strip()), Message("user", asked)]

    async def _ask(self, question: str) -> str:
        turn = await self._patient.answer(question)
        turn["after_steps"] = len(self._steps)
        self._heard_by_measurement.append(turn["answer"])
        return turn["answer"]

    async def _measure(self, request: str) -> str:
        on_file = written({"Examination": self._case["examination"], "Tests": self._case["tests"]})
        dialogue = "\n\n".join(self._heard_by_measurement)
        reply = await self._models[MEASUREMENT].ask(
            self._prompts("agentclinic.measurement_turn", dialogue=dialogue, question=request),
            system=self._prompts("agentclinic.measurement", evidence=on_file),
            step=f"test-{len(self._steps) + 1}",
        )
        result = reply.text.strip()
        self._models.remark(_NO_MEASUREMENT, applies=not result)
        self._heard_by_measurement += [request, result]
        self._patient.heard.append(result)
        self._steps.append({"tool": MEASUREMENT, "input": request, "observation": result})
        return result


async def moderated(result: Mapping[str, Any], reference: str, models: Roles, prompts: Prompts) -> Mapping[str, Any]:
    """The result with the moderator's reply, if the doctor gave a diagnosis."""
    if result["final"] is None:
        return result
    reply = await models[MODERATOR].ask(
        prompts("agentclinic.moderator_turn", reference=reference, reasoning=result["final"]),
        system=prompts("agentclinic.moderator"),
        step="verdict",
    )
    verdict = reply.text.strip()
    models.remark(_NOT_A_BARE_YES, applies=_first_word(verdict) == "yes" and verdict.lower() != "yes")
    models.remark(_NO_VERDICT, applies=_first_word(verdict) not in ("yes", "no"))
    return {**result, MODERATOR: verdict}


class ProtocolScorer:
    """The scorer of `agentclinic` under its own protocol."""

    def __init__(self) -> None:
        self.metrics = {
            "diagnosis": Metric.mean("diagnosis"),
            "moderator_agrees": Metric.mean("moderator_agrees", better="higher"),
            **interview_metrics("plain"),
            "tests_ordered": Metric.mean("tests_ordered", scale=1),
            **shown_metrics(),
        }

    def score(self, result: Mapping[str, Any], reference: str, /) -> Score:
        final, verdict = result["final"] or "", result.get(MODERATOR, "")
        is_right = verdict.lower() == "yes"
        tally = {
            "diagnosis": is_right,
            "moderator_agrees": _first_word(verdict) == "yes",
            "tests_ordered": len(result["steps"]),
            **interview_tally(result[INTERVIEW], reference),
            **shown_tally(result["steps"], reference)(is_right),
        }
        details = {key: value for key, value in result.items() if key not in ("final", "turns")}
        return Score(answer=diagnosis_in(final)[0] or final or None, tally=tally, details=details)
