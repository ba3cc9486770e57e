"""A case from the journal in the form that a view takes: with its score, its texts and its conversation."""

import json
from collections import Counter, deque
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import count
from typing import Any, NamedTuple

from rapidfuzz.distance import Prefix

from bedside.core.case_view import Exchange, Passage, ScoredCase, SentMessage
from bedside.store.deltas import WHOLE_CALLS, Bases, Span
from bedside.store.journal import CallRecord, CaseRecord
from bedside.store.records import Records
from bedside.store.rows import TallyRow
from bedside.store.run import StoredPart

_LONG_INSTRUCTIONS, _LONG_MESSAGE = 400, 3000
_KEPT_OPENING, _KEPT_ENDING = 500, 1500
_LONG_REPETITION = 200
_KEPT_OF_REPETITION = 100
_LONG_RETELLING = 4
_COMPARED_MESSAGES = 64
_FOLLOWED_CONVERSATIONS = 16

_Messages = Sequence[Mapping[str, Any]]


@dataclass(slots=True)
class _Turn:
    """A message in the tree of a case's calls, in which calls that begin alike share a branch."""

    following: dict[tuple[str, str, str], "_Turn"] = field(default_factory=dict)
    ends_a_call: bool = False


class _EarlierCalls:
    """The messages of a case's calls so far."""

    def __init__(self) -> None:
        self._root = _Turn()
        # With these, a call that goes on from another need not climb the tree from its root.
        self._latest: deque[tuple[_Messages, _Turn]] = deque(maxlen=_FOLLOWED_CONVERSATIONS)

    def add(self, messages: _Messages) -> int:
        """Add a call, and say how many of its messages repeat an earlier one."""
        continued = ((len(sent), last) for sent, last in self._latest if messages[: len(sent)] == sent)
        start, turn = next(continued, (0, self._root))
        repeated = None
        for place, message in enumerate(messages[start:], start):
            said = message["role"], message["content"], repr(message.get("tool_calls"))
            if said not in turn.following:
                if repeated is None:
                    # What follows all of an earlier call is its reply, though perhaps trimmed or with its prefill.
                    repeated = place + (turn.ends_a_call and message["role"] == "assistant")
                turn.following[said] = _Turn()
            turn = turn.following[said]
        turn.ends_a_call = True
        self._latest.appendleft((messages, turn))
        return len(messages) if repeated is None else repeated


def _whole_lines(text: str) -> str:
    return text[: text.rfind("\n") + 1]


def _with_middle_folded(text: str) -> Iterator[Passage]:
    if len(text) > _LONG_MESSAGE:
        start = len(_whole_lines(text[:_KEPT_OPENING])) or _KEPT_OPENING
        end = len(text) - _KEPT_ENDING
        end = max(len(_whole_lines(text[:end])), end - _KEPT_OPENING)
        yield from (Passage(text[:start].rstrip()), Passage(text[start:end], f"{end - start:,} more characters"))
        text = text[end:]
    yield Passage(text)


def _without_repetitions(text: str, spans: Mapping[int, Span]) -> Iterator[Passage]:
    """A text that has only the two ends of each long span that it repeats, so that a page grows as its turns do."""
    done = 0
    for start, span in spans.items():
        end = start + span.end - span.start
        if end - start > _LONG_MESSAGE:
            yield from _with_middle_folded(text[done:start])
            ends = f"{text[start : start + _KEPT_OF_REPETITION]}\n…\n{text[end - _KEPT_OF_REPETITION : end]}"
            yield Passage(ends, f"{end - start:,} characters as in an earlier message")
            done = end
    yield from _with_middle_folded(text[done:])


class _EarlierMessages:
    """The messages of a case that have been shown so far."""

    def __init__(self) -> None:
        self._shown: deque[SentMessage] = deque(maxlen=_COMPARED_MESSAGES)
        self._texts = Bases[int]()
        self._conversations = Bases[int]()
        self._names = count()

    def add(self, messages: _Messages, *, whole: bool) -> list[SentMessage]:
        """A call's new messages with their passages. Unless they are to be `whole`, long repetitions are left out."""
        retold = self._retold(messages)
        new = []
        for place, message in enumerate(messages):
            role, text = message["role"], message["content"]
            passages = retold[place] if place in retold and not whole else list(self._passages(role, text, whole=whole))
            new.append(
                SentMessage(role=role, content=text, tool_calls=message.get("tool_calls", ()), passages=passages)
            )
        self._shown += new
        return new

    def _retold(self, messages: _Messages) -> dict[int, Sequence[Passage]]:
        """By place, the passages of the turns that are told again, as after instructions that have changed.

        The first of them stands for all, and the others have none.
        """
        delta = self._conversations.add(next(self._names), list(messages)) if len(messages) > _LONG_RETELLING else None
        retold: dict[int, Sequence[Passage]] = {}
        for place, (start, end) in delta.spans.items() if delta else ():
            if end - start > _LONG_RETELLING:
                retold |= dict.fromkeys(range(place, place + end - start), ())
                opening = messages[place]["content"][:_KEPT_OF_REPETITION]
                retold[place] = [
                    Passage(f"{opening} …", f"The first of {end - start:,} messages as in an earlier call")
                ]
        return retold

    def _passages(self, role: str, text: str, *, whole: bool) -> Iterator[Passage]:
        delta = self._texts.add(next(self._names), text) if len(text) > _LONG_MESSAGE else None
        if delta and not whole and any(end - start > _LONG_MESSAGE for start, end in delta.spans.values()):
            return _without_repetitions(text, delta.spans)
        return _passages(role, text, self._shown)


def _passages(role: str, text: str, shown: Iterable[SentMessage]) -> Iterator[Passage]:
    """A message in pieces, of which the long and the repeated ones are folded."""
    if role == "system" and len(text) > _LONG_INSTRUCTIONS:
        yield Passage(text, f"{' '.join(text.split()[:12])[:90]} …")
        return
    openings = (
        _whole_lines(text[: Prefix.similarity(text, each.content + "\n")]) for each in shown if each.role == role
    )
    if len(opening := max(openings, key=len, default="")) > _LONG_REPETITION:
        yield Passage(opening.rstrip(), "Begins as an earlier message")
        text = text[len(opening) :].lstrip("\n")
    yield from _with_middle_folded(text)


def _request(journal: Records, call: CallRecord) -> dict[str, Any]:
    try:
        return dict(json.loads(journal.text(call["request"])))
    except ValueError:  # The journal has lost that line.
        return {}


class SentCall(NamedTuple):
    """A call with its texts filled in."""

    role: str
    step: str
    messages: _Messages
    request: dict[str, Any]
    reply: Mapping[str, Any]


def stored_exchanges(journal: Records, case: CaseRecord) -> list[Exchange]:
    return as_exchanges(
        SentCall(call["role"], call["step"], journal.messages(call), _request(journal, call), call["reply"])
        for call in journal.calls_of(case)
    )


def as_exchanges(calls: Iterable[SentCall]) -> list[Exchange]:
    """A case's calls, each with only what the earlier ones did not already show."""
    sent, shown, counts = _EarlierCalls(), _EarlierMessages(), Counter[str]()
    listed: list[Exchange] = []
    for call in calls:
        counts[call.role] += 1
        repeated = sent.add(call.messages)
        new = shown.add(call.messages[repeated:], whole=counts[call.role] <= WHOLE_CALLS)
        # Turns that the model never took are examples, unless they retell a conversation that it did have.
        turns = [place for place, message in enumerate(new) if message.role == "assistant" and not listed]
        first, last = (int(new[0].role == "system"), turns[-1] + 1) if turns else (0, 0)
        listed.append(
            Exchange(
                number=len(listed) + 1,
                role=call.role,
                step=call.step,
                repeated=repeated,
                examples=new[first:last],
                messages=new[:first] + new[last:],
                request=call.request,
                reply=call.reply,
            )
        )
    return listed


def scored_case(journal: Records, record: CaseRecord, row: TallyRow) -> ScoredCase:
    """A case with its row of the tallies. Its texts and calls are read only if they are asked for."""
    return ScoredCase(
        id=record["case"],
        result=record["result"],
        reference=record["reference"],
        answer=row.get("answer"),
        tally=row.get("tally", {}),
        details=row.get("details", {}),
        read_texts=lambda: {name: journal.text(text_id) for name, text_id in record.get("texts", {}).items()},
        read_exchanges=lambda: stored_exchanges(journal, record),
    )


def scored_cases(part: StoredPart, rows: Iterable[TallyRow]) -> Iterator[ScoredCase]:
    """The cases of these rows of a part's tallies."""
    with part.records(texts=True) as journal:
        for row in rows:
            yield scored_case(journal, journal.case(row["index"], row["repeat"]), row)
