"""The sessions of agents that keep state.

Such an agent hears each turn once, so a conversation can go on only while it is certain what the agent has heard.
After a resume, or a fault in the middle of a conversation, it is not. The case then begins again in new sessions.
"""

from collections.abc import Callable, Sequence
from typing import NamedTuple

from bedside.core.calls import Message, Reply, replace_fields
from bedside.core.encoding import digest
from bedside.core.errors import SessionLostError
from bedside.models.conversation import already_heard
from bedside.models.model import Model
from bedside.store.journal import Call


class EarlierSessionError(SessionLostError):
    """The session is an earlier command's. It may have expired, or be a turn ahead of the journal."""


class _Session(NamedTuple):
    id: str
    is_earlier: bool


def _transcript(messages: Sequence[Message]) -> str:
    return digest([(message.role, message.content.strip()) for message in messages])


class Sessions:
    """The open sessions of one pass through a case, each by its model and all that has been said in it."""

    def __init__(self, is_stored: Callable[[str], bool], restarts: int) -> None:
        """`is_stored` tells whether the journal had a reply under a key. `restarts` counts the earlier passes."""
        self.restarts = restarts
        self._is_stored = is_stored
        self._open: dict[tuple[Model, str], list[_Session]] = {}

    def continued(self, model: Model, call: Call) -> Call:
        """The call, in the session that it continues. A session is continued once: a second branch gets none."""
        if not self._open:
            return call
        messages = call.request.messages
        heard = already_heard(messages)
        waiting = self._open.get((model, _transcript(messages[:heard])))
        if not waiting or heard == len(messages):
            return call
        session = waiting.pop()
        if session.is_earlier and not self._is_stored(call.key):
            raise EarlierSessionError("its session was begun by an earlier command")
        request = replace_fields(call.request, session=session.id)
        return Call(key=call.key, role=call.role, slot=call.slot, request=request)

    def note(self, model: Model, call: Call, reply: Reply) -> None:
        if reply.session:
            said = (*call.request.messages, Message("assistant", call.request.prefill + reply.text))
            session = _Session(reply.session, is_earlier=self._is_stored(call.key))
            self._open.setdefault((model, _transcript(said)), []).append(session)
