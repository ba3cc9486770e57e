"""The dispatcher: it sends each call within the limits on concurrency and cost, and journals it when it ends."""

import asyncio
import time
from collections.abc import Sequence
from contextlib import AbstractAsyncContextManager, nullcontext
from dataclasses import replace

from bedside.core.calls import Outcome, Reply, Request, replace_fields
from bedside.core.deviations import ROOM_GIVEN
from bedside.core.errors import BedsideError, CallFailedError, RunStoppedError, SessionLostError
from bedside.models.model import Model
from bedside.runner.blanks import BlankWatch
from bedside.runner.budget import Budget
from bedside.runner.same_model import VersionWatch
from bedside.runner.thinking import ThinkingRoom
from bedside.store.journal import Call, Journal
from bedside.store.spending import Meter

_FAILURES_THAT_STOP = 10


def _failed_reply(error: CallFailedError) -> Reply:
    """What the journal keeps of a failed call."""
    cause = error.detail or str(error.__cause__ or "")[:2000]
    return Reply(outcome=Outcome.FAILED, detail=": ".join(filter(None, [str(error), cause])), usage=error.usage)


def _without_room_to_finish(reply: Reply) -> Reply:
    """What the journal keeps of a reply that is to be asked for again with more room: its reasoning and its cost."""
    detail = "reasoning used up the token limit, so the call is made again with more room"
    return replace_fields(reply, outcome=Outcome.FAILED, text="", detail=detail, deviations=())


class Dispatcher:
    """Sends the calls of one run. Once `stop` is set, every further call raises it."""

    def __init__(self, models: Sequence[Model], concurrency: int, budget: Budget | None) -> None:
        self.stop: BedsideError | RunStoppedError | None = None
        # The errors by which a model itself could not go on, as when its server is off.
        self.model_errors: list[BedsideError | RunStoppedError] = []
        self._budget = budget
        self._blanks = {model: BlankWatch(model) for model in models}
        self._versions = {model: VersionWatch(model) for model in models}
        self._rooms = {model: ThinkingRoom(model) for model in models}
        # A slot is held until its reply is in the journal, so a kill loses no more replies than there are slots.
        self._slots = asyncio.Semaphore(concurrency)
        self._slots_by_model = {
            model: asyncio.Semaphore(model.settings.concurrency) for model in models if model.settings.concurrency
        }
        self._successes = dict.fromkeys(models, 0)
        self._failures_in_a_row = dict.fromkeys(models, 0)

    @property
    def replies(self) -> int:
        """The number of calls that got a reply."""
        return sum(self._successes.values())

    def recall(self, model: Model, earlier: Meter) -> None:
        """Note what the model's replies in earlier commands show: the names that it had, and whether it reasons."""
        self._versions[model].expect(earlier.served_by)
        self._rooms[model].reasons |= earlier.has_reasoned

    def admits(self, model: Model, reply: Reply) -> bool:
        """Whether another run's reply is from the version that has answered here. If so, later ones must be too."""
        return self._versions[model].fault_behind(reply) is None

    async def send(self, model: Model, call: Call, journal: Journal, *, was_blank: bool = False) -> Reply:
        """Wait for a free slot and for room in the budget, ask the model, and journal its reply or its failure.

        `was_blank` marks one of a few calls that got no answer before. It is no alarm if they get none again.
        """
        async with self._slots_by_model.get(model) or nullcontext(), self._slots:
            while True:
                async with self._rooms[model].after_first_reply():
                    if reply := await self._attempt(model, call, journal, was_blank=was_blank):
                        return reply
                if call.request.session:  # The agent has heard this turn.
                    raise SessionLostError("reasoning used up the token limit")

    def _reserving(self, model: Model, request: Request) -> AbstractAsyncContextManager[Request]:
        return self._budget.reserving(model, request) if self._budget else nullcontext(request)

    async def _attempt(self, model: Model, call: Call, journal: Journal, *, was_blank: bool) -> Reply | None:
        """Ask the model once. None if reasoning used up a limit that can be raised."""
        room = self._rooms[model]
        wanted = room.given_to(call.request)
        async with self._reserving(model, wanted) as request:
            if self.stop:
                raise self.stop
            successes_before = self._successes[model]
            try:
                number = self._blanks[model].next_number()
                reply = await self._complete(model, call, request)
                is_short_of_money = request.thinking_room < wanted.thinking_room
                lacked_room = room.learn_from(reply) and room.could_be_given_to(request)
                if reply.outcome is Outcome.CUT_OFF and (lacked_room or is_short_of_money):
                    self._record(model, call, _without_room_to_finish(reply), journal)
                    if self._budget and is_short_of_money:
                        raise self._budget.exhausted()
                    return None
                reply = await self._watched(model, call, reply, number, was_blank=was_blank)
            except CallFailedError as error:
                self._record(model, call, _failed_reply(error), journal)
                # Only calls begun since the last success count: a few bad cases among good ones stop nothing.
                if model.generates and successes_before == self._successes[model]:
                    self._count_failure(model, error)
                raise
            self._successes[model] += 1
            self._failures_in_a_row[model] = 0
            self._record(model, call, reply, journal)
            return reply

    async def send_unrecorded(self, model: Model, call: Call) -> Reply:
        """Ask the model within the budget, for a reply that is no answer of the run."""
        async with self._reserving(model, self._rooms[model].given_to(call.request)) as request:
            reply = await self._complete(model, call, request)
            if self._budget:
                self._budget.charge(model, reply.usage)
            return reply

    async def _watched(self, model: Model, call: Call, reply: Reply, number: int, *, was_blank: bool) -> Reply:
        """The reply, unless it shows a fault of the server. That fails its call, and stops the run."""
        blanks = self._blanks[model]
        usage = reply.usage

        async def probe(request: Request) -> Reply:
            nonlocal usage
            try:
                answer = await self._complete(model, call, request)
            except CallFailedError as error:
                message = f"there was no answer, and the request to test the server failed: {error}"
                raise CallFailedError(message, detail=error.detail, usage=usage + error.usage) from None
            except (BedsideError, RunStoppedError) as error:
                self.stop = self.stop or error
                raise CallFailedError("there was no answer, and the server is at fault", usage=usage) from None
            usage += answer.usage
            return answer

        if fault := self._versions[model].fault_behind(reply):
            failure = "the server answered as another model"
        elif fault := await blanks.fault_behind(number, call, reply, probe, expected=was_blank):
            failure = f"the outcome was {reply.outcome}, for which the server or a setting seems to be at fault"
        else:
            return reply if usage is reply.usage else replace(reply, usage=usage)
        self.stop = self.stop or RunStoppedError(fault)
        raise CallFailedError(failure, detail=reply.detail, usage=usage)

    def _count_failure(self, model: Model, error: CallFailedError) -> None:
        self._failures_in_a_row[model] += 1
        if self._failures_in_a_row[model] >= _FAILURES_THAT_STOP and not self.stop:
            self.stop = RunStoppedError(f"{_FAILURES_THAT_STOP} calls in a row to {model.name} failed ({error}).")

    async def _complete(self, model: Model, call: Call, request: Request) -> Reply:
        started = time.monotonic()
        try:
            reply = await model.complete(request, call.slot)
        except (BedsideError, RunStoppedError) as error:
            self.model_errors.append(error)
            raise
        except CallFailedError:
            raise
        except Exception as error:  # Whatever a reply has done to its reader, it costs one case.
            raise CallFailedError(f"reading the reply raised {type(error).__name__}") from None
        if request.thinking_room:
            reply = replace_fields(reply, deviations=(*reply.deviations, ROOM_GIVEN))
        if model.generates and not reply.seconds:
            return replace(reply, seconds=time.monotonic() - started)
        return reply

    def _record(self, model: Model, call: Call, reply: Reply, journal: Journal) -> None:
        journal.add_call(call, reply)
        if self._budget:
            self._budget.charge(model, reply.usage)
