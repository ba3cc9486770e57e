"""The hashes of one case's requests. A call that goes on from an earlier one hashes only its new messages."""

from typing import NamedTuple

from bedside.core.calls import Message, Request
from bedside.core.encoding import ListDigest, digest

_LENGTH = 32
# So few are hashed sooner all at once.
_FEW_MESSAGES = 12
_MOST_CONVERSATIONS = 8


class _Conversation(NamedTuple):
    messages: tuple[Message, ...]
    hashed: ListDigest


class RequestDigests:
    """Gives the `digest` of a request's messages, decoding and extras. Stored keys rely on it."""

    def __init__(self) -> None:
        self._latest: list[_Conversation] = []

    def of(self, request: Request) -> str:
        messages = request.messages
        if len(messages) <= _FEW_MESSAGES:
            return digest([[message.to_dict() for message in messages], request.decoding, request.extras()], _LENGTH)
        # The last message is often for this call alone, as a reminder of the turns that are left is.
        kept = self._continued(messages[:-1])
        whole = kept.hashed.extended([messages[-1].to_dict()])
        return whole.as_first_of([request.decoding, request.extras()], _LENGTH)

    def _continued(self, messages: tuple[Message, ...]) -> _Conversation:
        """Hash and remember these messages, in place of a conversation that they begin with."""
        known = next((each for each in self._latest if messages[: len(each.messages)] == each.messages), None)
        earlier, hashed = known or ((), ListDigest())
        conversation = _Conversation(messages, hashed.extended(each.to_dict() for each in messages[len(earlier) :]))
        self._latest = [conversation, *(each for each in self._latest if each is not known)][:_MOST_CONVERSATIONS]
        return conversation
