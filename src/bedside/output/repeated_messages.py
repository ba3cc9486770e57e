"""A case's calls in an export, with references in place of the messages that they repeat.

A role's first calls are always whole, which covers most tasks. So are a judge's and a reader's, which do not grow.
"""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from typing import Any

from bedside.core.roles import follows_the_answers
from bedside.store.deltas import SHORTEST_BASE, WHOLE_CALLS, Bases, Span

_Message = dict[str, Any]

# A call with more messages of its own is pooled whole, for the calls before it to refer to.
_MOST_OWN_MESSAGES = 8


class CallPieces:
    """The messages of one case's calls as rows hold them. It must be given every call, in order."""

    def __init__(self) -> None:
        self._calls = Counter[str]()
        self._conversations = defaultdict[str, Bases[int]](Bases)
        self._texts = Bases[tuple[int, int]]()

    def of(self, role: str, messages: list[_Message]) -> dict[str, Any]:
        """The next call's `messages`, or else its `pieces`."""
        number = self._calls.total()
        self._calls[role] += 1
        if self._calls[role] < WHOLE_CALLS or follows_the_answers(role):
            return {"messages": messages}
        pieces = list(self._pieces(number, role, messages))
        # The last whole call is what the first of the others refers to.
        return {"messages": messages} if self._calls[role] == WHOLE_CALLS else {"pieces": pieces}

    def _pieces(self, number: int, role: str, messages: list[_Message]) -> Iterator[dict[str, Any]]:
        delta = self._conversations[role].add(number, messages)
        place = 0
        for piece in delta.pieces(messages) if delta else [messages]:
            if delta and isinstance(piece, Span):
                yield {"call": delta.base, "start": piece.start, "end": piece.end}
                place += piece.end - piece.start
            else:
                yield from (self._shortened((number, at), message) for at, message in enumerate(piece, place))
                place += len(piece)

    def _shortened(self, place: tuple[int, int], message: _Message) -> _Message:
        """The message, whose `content` is a list of pieces if it repeats much of an earlier one's."""
        text = message["content"]
        delta = self._texts.add(place, text) if len(text) >= SHORTEST_BASE else None
        if not delta or delta.shared < max(SHORTEST_BASE, len(text) / 2):
            return message
        source = {"call": delta.base[0], "message": delta.base[1]}
        pieces = [piece if isinstance(piece, str) else source | piece._asdict() for piece in delta.pieces(text)]
        return message | {"content": pieces}


def pooled_messages(calls: Sequence[list[_Message]]) -> tuple[list[_Message], list[list[Span]]]:
    """One list of the calls' messages, and each call as spans of it. This is how Inspect stores a long conversation.

    It goes from the last call to the first, so that a conversation lies in one piece, and an earlier call is one span.
    """
    pool: list[_Message] = []
    bases = Bases[int]()
    spans: list[list[Span]] = []
    for messages in reversed(calls):
        delta = bases.closest(messages)
        if delta and len(messages) - delta.shared > _MOST_OWN_MESSAGES:
            delta = None
        if delta is None:
            bases.add(len(pool), messages)
        spans.append([])
        for piece in delta.pieces(messages) if delta else [messages]:
            if delta and isinstance(piece, Span):
                spans[-1].append(Span(delta.base + piece.start, delta.base + piece.end))
            else:
                spans[-1].append(Span(len(pool), len(pool) + len(piece)))
                pool += piece
    return pool, spans[::-1]
