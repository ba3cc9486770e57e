"""Room for reasoning. A task's token limit is meant for the answer, but a model's reasoning counts towards it."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import AbstractAsyncContextManager, asynccontextmanager, nullcontext

from bedside.core.calls import Reply, Request
from bedside.core.deviations import THINKING_ROOM
from bedside.models.completion import has_reasoned
from bedside.models.model import Model


class ThinkingRoom:
    """Adds to one model's token limits, once it is known to reason. A limit that the user chose is never changed."""

    def __init__(self, model: Model) -> None:
        self._may_be_given = model.takes_token_limit and "max_tokens" not in model.settings.decoding()
        self.reasons = model.settings.thinking
        is_billed = bool(model.destinations()) and not model.settings.serve
        self._awaits_first_reply = self._may_be_given and is_billed
        self._first_call = asyncio.Lock()

    def could_be_given_to(self, request: Request) -> bool:
        """Whether the request has a task's limit, and no room beside it yet."""
        return self._may_be_given and "max_tokens" in request.decoding and not (request.tokens or request.thinking_room)

    def given_to(self, request: Request) -> Request:
        """The request, with room if the model is known to reason or is asked to."""
        if self.could_be_given_to(request) and (self.reasons or request.asks_for_reasoning):
            return request.with_thinking_room(THINKING_ROOM)
        return request

    def learn_from(self, reply: Reply) -> bool:
        """Whether the model reasoned in this reply. If so, its later calls get room."""
        reasoned = reply.hidden_reasoning or has_reasoned(reply.reasoning)
        self.reasons |= reasoned
        return reasoned

    def after_first_reply(self) -> AbstractAsyncContextManager[None]:
        """Let the first call go alone, so that only one is paid for that turns out to need room."""
        return self._first_alone() if self._awaits_first_reply else nullcontext()

    @asynccontextmanager
    async def _first_alone(self) -> AsyncIterator[None]:
        async with self._first_call:
            if self._awaits_first_reply:
                try:
                    yield
                finally:
                    self._awaits_first_reply = False
                return
        yield
