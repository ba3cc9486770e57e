"""Telling a server's blank replies from a model's own, and asking for them again on a resume."""

import asyncio
from collections.abc import Awaitable, Callable
from itertools import count

from bedside.core.calls import Message, Outcome, Reply, Request, replace_fields
from bedside.models.model import Model
from bedside.models.remote.exchange import HARMLESS_PROMPT
from bedside.runner.part import Part
from bedside.store.blanks import HOW_TO_ACCEPT, REMEDIES, prevailing_blank, suspect_outcomes
from bedside.store.journal import Call
from bedside.store.manifest import PartSpec
from bedside.store.records import Records

_CASES_THAT_STOP = 10
# A call that was billed this often without an answer is the model's own silence.
_MOST_PAYMENTS = 2

_SYMPTOMS = {
    Outcome.EMPTY: "an empty reply",
    Outcome.TOO_LONG: "the error that the prompt is too long",
    Outcome.CUT_OFF: "a reply that used up its token limit before any answer",
}


def _suspect_outcomes(model: Model) -> frozenset[Outcome]:
    return suspect_outcomes(model.identity(), accepted=model.settings.accept_unanswered)


def is_mostly_blank(spec: PartSpec, records: Records) -> bool:
    return prevailing_blank(spec, *records.blank_cases()) is not None


def reopen_blanks(part: Part, spec: PartSpec, records: Records) -> list[str]:
    """Have the empty and too-long calls of earlier commands made again, and return their keys.

    The server may have been mended since. To ask costs nothing while a prompt is still too long.
    """
    if not records.blank_calls:
        return []
    suspect = {role: _suspect_outcomes(model) for role, model in part.models.items()}
    insist = is_mostly_blank(spec, records)
    keys = [
        key
        for key, call in records.blank_calls.items()
        if call.outcome in suspect.get(call.role, ()) and (insist or call.payments < _MOST_PAYMENTS)
    ]
    records.ask_again(keys)
    return keys


class BlankWatch:
    """Watches one model's replies for blanks that are not the model's own doing."""

    def __init__(self, model: Model) -> None:
        self._model = model
        self._suspect = _suspect_outcomes(model)
        self._numbers = count()
        # The case of each blank call, or None if that blank was expected. They are numbered in the order of sending:
        # errors come back faster than answers, and would seem to be in a row by the order of arrival.
        self._blanks: dict[int, str | None] = {}
        self._last_answered: Request | None = None
        self._probing = asyncio.Lock()
        self._probes = 0
        self._fault: str | None = None

    def next_number(self) -> int:
        """The number of a call that is about to be sent."""
        return next(self._numbers)

    async def fault_behind(
        self, number: int, call: Call, reply: Reply, ask: Callable[[Request], Awaitable[Reply]], *, expected: bool
    ) -> str | None:
        """Why the run must stop at this reply, or None if the reply stands.

        A blank is `expected` if an earlier command got one too. `ask` sends a request to test the server.
        """
        if reply.answered:
            # Sent again as a test, it must not be heard in the session of its case.
            self._last_answered = replace_fields(call.request, session="")
            return None
        if reply.outcome not in self._suspect:
            return None
        self._blanks[number] = None if expected else call.slot.case
        # One prompt that is too long is no news, and not worth a paid request.
        is_one_of_several = not expected and not self._blanks.keys().isdisjoint((number - 1, number + 1))
        if self._cases_in_a_row(number) >= _CASES_THAT_STOP:
            self._blame(reply, f"for {_CASES_THAT_STOP} cases in a row")
        elif reply.outcome is Outcome.EMPTY or (reply.outcome is Outcome.TOO_LONG and is_one_of_several):
            await self._probe(call, reply, ask)
        return self._fault

    def _cases_in_a_row(self, number: int) -> int:
        """The number of cases in the unbroken row of unexpected blanks around this call."""
        cases: set[str] = set()
        for step in (-1, 1):
            at = number
            while (case := self._blanks.get(at)) is not None and len(cases) < _CASES_THAT_STOP:
                cases.add(case)
                at += step
        return len(cases)

    async def _probe(self, call: Call, reply: Reply, ask: Callable[[Request], Awaitable[Reply]]) -> None:
        """Blame the server if it does the same with requests that should get an answer."""
        if not (self._model.destinations() or self._model.starts_server):
            return
        probes_before = self._probes
        async with self._probing:
            # A probe that began after this reply came speaks for it too.
            if self._fault or self._probes != probes_before:
                return
            self._probes += 1
            decoding = {key: value for key, value in call.request.decoding.items() if key != "stop"}
            harmless = Request(messages=(Message("user", HARMLESS_PROMPT),), decoding=decoding)
            # A base model may have nothing to say to the harmless prompt.
            for control in filter(None, (harmless, self._last_answered)):
                if (await ask(control)).outcome is not reply.outcome:
                    return
            self._blame(reply, "even for a harmless prompt")

    def _blame(self, reply: Reply, when: str) -> None:
        notes = "".join(f" Note: {deviation}." for deviation in reply.deviations)
        self._fault = self._fault or (
            f"{self._model.name} gave {_SYMPTOMS[reply.outcome]} {when}.{notes} "
            f"{REMEDIES[reply.outcome]} {HOW_TO_ACCEPT}"
        )
