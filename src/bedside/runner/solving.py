"""Solving one case: its way through `solve` and `assess`, and the keys of its calls.

The caller says where replies come from: a model, the journal, or the placeholders of a dry run.
"""

import asyncio
from collections.abc import Awaitable, Callable, Iterator
from dataclasses import dataclass
from typing import Any

from bedside.core.benchmark_task import BenchmarkTask
from bedside.core.calls import Outcome, Reply, Request, Slot, replace_fields, worst
from bedside.core.encoding import as_stored, digest
from bedside.core.errors import BedsideError, CallFailedError, RunStoppedError, SessionLostError, describe_bug
from bedside.core.roles import CANDIDATE, CONFIDENCE, CONFIDENCE_STEP, SHARED_LIST_STEP, Roles
from bedside.core.task import Case
from bedside.models.model import Model
from bedside.models.tokens import ESTIMATED_COUNT, estimate_tokens
from bedside.runner.confidence import follow_up, follows_up
from bedside.runner.part import Part
from bedside.runner.request_digests import RequestDigests
from bedside.runner.selection import items_digest
from bedside.runner.sessions import EarlierSessionError, Sessions
from bedside.store.journal import Call, CaseRecord

Answerer = Callable[[Call], Awaitable[Reply]]
TokenCounter = Callable[[Model, str], Awaitable[int | None]]

# Each pays for the conversation so far.
_RESTARTS_AFTER_FAULTS = 2


@dataclass(frozen=True, slots=True)
class Attempt:
    """One repeat of one selected case."""

    index: int
    case: Case[Any]
    digest: str
    repeat: int


def attempts_of(part: Part) -> Iterator[Attempt]:
    """Every repeat of every selected case, in the data's order."""
    for index, case, fingerprint in part.selection.cases(part.task):
        yield from (Attempt(index, case, fingerprint, repeat) for repeat in range(part.repeats))


async def count_offline(model: Model, text: str) -> int | None:
    return model.count_offline(text)


class Calls:
    """The calls of one case. It gives each a key, and remembers how it ended even if the task swallows an exception."""

    def __init__(
        self, part: Part, attempt: Attempt, answer: Answerer, count: TokenCounter, sessions: Sessions | None = None
    ) -> None:
        self._part = part
        # Without them, an agent that keeps state is told the whole conversation in each call.
        self._sessions = sessions
        self._attempt = attempt
        self._answer = answer
        self._count = count
        self._turns: dict[str, int] = {}
        self._asked: dict[tuple[str, str, str], int] = {}
        self._digests = RequestDigests()
        self.keys: list[str] = []
        self.outcomes: list[Outcome] = []
        # Whether the candidate's last call gave an answer, and that call with its reply.
        self.answered = True
        self.last: tuple[Request, Reply] | None = None
        # If the candidate gave no answer, the calls of `assess` are not sent.
        self.nothing_to_judge = False
        self.remarks: dict[str, None] = {}
        self.in_flight = 0
        self.idle: asyncio.Event | None = None
        self.error: Exception | None = None

    def _keyed(self, role: str, step: str, request: Request) -> Call:
        """The call with its key: a hash of the case, the step, the model and the request."""
        case, repeat = self._part.key_id(role, self._attempt.case.id), self._attempt.repeat
        if step == SHARED_LIST_STEP:
            repeat = 0
        asked = self._digests.of(request)
        # The same question put twice, as for a vote, is two calls. Others keep their key in any order of arrival.
        times = self._asked[role, step, asked] = self._asked.get((role, step, asked), 0) + 1
        slot = Slot(case, step if times == 1 else f"{step}#{times}", repeat, self._turns.get(role, 0))
        if case != self._attempt.case.id:
            slot = slot._replace(new_id=self._attempt.case.id)
        self._turns[role] = slot.turn + 1
        decoding = self._part.decoding(role, request.decoding, slot)
        key = digest([case, slot.step, repeat, role, self._part.model_digests[role], asked, decoding], 20)
        if self._sessions and self._sessions.restarts:
            key = digest([key, self._sessions.restarts], 20)
        return Call(key=key, role=role, slot=slot, request=replace_fields(request, decoding=decoding))

    def _remember(self, error: Exception) -> None:
        """Keep the error. One that stops the run takes the place of a call that merely failed."""
        if self.error is None or isinstance(self.error, CallFailedError):
            self.error = error

    async def call(self, role: str, step: str, request: Request, /) -> Reply:
        # Nothing more is paid for once the case is lost, also if the task tries again in a loop.
        if self.error:
            raise self.error
        if self.nothing_to_judge:
            return Reply(outcome=Outcome.EMPTY, detail="not sent, since the candidate gave no answer")
        if self._part.asks_logprobs and role == CANDIDATE:
            request = replace_fields(request, logprobs=True)
        call = self._keyed(role, step, request)
        self.keys.append(call.key)
        self.in_flight += 1
        try:
            reply = await self._answer_in_session(call)
        except Exception as error:
            self._remember(error)
            raise
        finally:
            self.in_flight -= 1
            if self.idle and not self.in_flight:
                self.idle.set()
        if role not in self._part.task.simulated_roles:
            self.outcomes.append(reply.outcome)
        # The call that was made last, whichever came back last.
        if role == CANDIDATE and call.slot.turn == self._turns[role] - 1:
            self.answered, self.last = reply.answered, (request, reply)
        return reply

    async def _answer_in_session(self, call: Call) -> Reply:
        if self._sessions is None:
            return await self._answer(call)
        model = self._part.models[call.role]
        reply = await self._answer(self._sessions.continued(model, call))
        self._sessions.note(model, call, reply)
        return reply

    async def count_tokens(self, role: str, text: str, /) -> int:
        try:
            count = await self._count(self._part.models[role], text)
        except Exception as error:
            self._remember(error)
            raise
        if count is None:
            self.remark(ESTIMATED_COUNT)
            return estimate_tokens(text)
        return count

    def remark(self, text: str, /) -> None:
        self.remarks[text] = None

    async def drain(self) -> None:
        """Wait for the calls that are still in flight. They are paid for, and must reach the journal."""
        if self.in_flight:
            self.idle = asyncio.Event()
            await self.idle.wait()


async def solve_case(
    part: Part,
    attempt: Attempt,
    answer: Answerer,
    count: TokenCounter = count_offline,
    *,
    is_stored: Callable[[str], bool] = lambda key: False,
    restarts: int = 0,
) -> CaseRecord:
    """Solve one case, and return its record. It begins again if an agent's session is lost.

    A failed call or a bug in the task fails this case alone. What must stop the run is raised.
    """
    faults = 0
    while True:
        calls = Calls(part, attempt, answer, count, Sessions(is_stored, restarts))
        record = await _solve_once(part, attempt, calls)
        if not isinstance(calls.error, EarlierSessionError):
            faults += 1
        if not isinstance(calls.error, SessionLostError) or faults > _RESTARTS_AFTER_FAULTS:
            break
        restarts += 1
    if restarts:
        record["restarts"] = restarts
    return record


async def _solve_once(part: Part, attempt: Attempt, calls: Calls) -> CaseRecord:
    task, case = part.task, attempt.case
    models = Roles(tuple(part.solvers), calls)
    record: CaseRecord = {
        "case": case.id,
        "repeat": attempt.repeat,
        "index": attempt.index,
        "digest": attempt.digest,
        "outcome": Outcome.FAILED,
        "answered": False,
        "result": None,
        "reference": case.reference,
        "calls": [],
    }
    try:
        result = await task.solve(Case(id=case.id, input=case.input), models)
        # Taken before `assess`: a judge's refusal is not the candidate's.
        record["outcome"], record["answered"] = worst(calls.outcomes), calls.answered
        if part.confidence and calls.answered and calls.last and follows_up(part.confidence, part.models[CANDIDATE]):
            await calls.call(CONFIDENCE, CONFIDENCE_STEP, follow_up(*calls.last))
        if task.assesses and case.reference is not None:
            calls.nothing_to_judge = task.has_one_answer and not calls.answered
            result = await task.assess(case, result, models)
        record["result"] = result if isinstance(result, str) else as_stored(result)
    except Exception as error:
        calls.error = calls.error or error
        await calls.drain()
    if isinstance(calls.error, BedsideError | RunStoppedError):
        raise calls.error
    if calls.error:
        record["outcome"], record["answered"], record["result"] = Outcome.FAILED, False, None
        record["error"] = _describe(calls.error, task)
    record["calls"] = calls.keys
    if items := items_digest(case):
        record["items"] = items
    if case.groups:
        record["groups"] = case.groups
    if case.patient:
        record["patient"] = case.patient
    if calls.remarks:
        record["deviations"] = list(calls.remarks)
    return record


def _describe(error: Exception, task: BenchmarkTask) -> str:
    """Why a case failed, for its record. An exception's words may quote the case, so only open data shows them."""
    quote = task.access == "open"
    if not isinstance(error, CallFailedError):
        return f"the task raised {describe_bug(error, quote=quote or 'cannot be stored as JSON' in str(error))}"
    if error.__cause__ is None:
        return str(error)
    summary = str(error).removesuffix(type(error.__cause__).__name__).strip()
    return f"{summary} {describe_bug(error.__cause__, quote=quote)}"
