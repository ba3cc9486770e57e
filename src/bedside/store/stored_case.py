"""A case from the journal in the form that a view takes: with its score, its texts and its conversation."""

import json
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

from rapidfuzz.distance import Prefix

from bedside.core.case_view import Exchange, Passage, ScoredCase, SentMessage
from bedside.store.journal import CallRecord, CaseRecord
from bedside.store.records import Records
from bedside.store.rows import TallyRow
from bedside.store.run import StoredPart

_LONG_INSTRUCTIONS, _LONG_MESSAGE = 400, 3000
_KEPT_OPENING, _KEPT_ENDING = 500, 1500
_LONG_REPETITION = 200


def _overlap(messages: Sequence[SentMessage], earlier: Sequence[SentMessage]) -> int:
    """How many of the messages repeat an earlier call."""
    pairs = enumerate(zip(messages, earlier, strict=False))
    count = next((place for place, (one, other) in pairs if one != other), min(len(messages), len(earlier)))
    # What follows all of an earlier call is its reply, though perhaps trimmed or with its prefill.
    if count == len(earlier) < len(messages) and messages[count].role == "assistant":
        return count + 1
    return count


def _whole_lines(text: str) -> str:
    return text[: text.rfind("\n") + 1]


def _passages(message: SentMessage, shown: Sequence[SentMessage]) -> Iterator[Passage]:
    """A message in pieces, of which the long and the repeated ones are folded."""
    text = message.content
    if message.role == "system" and len(text) > _LONG_INSTRUCTIONS:
        yield Passage(text, f"{' '.join(text.split()[:12])[:90]} …")
        return
    openings = (
        _whole_lines(text[: Prefix.similarity(text, each.content + "\n")])
        for each in shown
        if each.role == message.role
    )
    if len(opening := max(openings, key=len, default="")) > _LONG_REPETITION:
        yield Passage(opening.rstrip(), "Begins as an earlier message")
        text = text[len(opening) :].lstrip("\n")
    if len(text) > _LONG_MESSAGE:
        start = len(_whole_lines(text[:_KEPT_OPENING])) or _KEPT_OPENING
        end = len(text) - _KEPT_ENDING
        end = max(len(_whole_lines(text[:end])), end - _KEPT_OPENING)
        yield from (Passage(text[:start].rstrip()), Passage(text[start:end], f"{end - start:,} more characters"))
        text = text[end:]
    yield Passage(text)


def _request(journal: Records, call: CallRecord) -> dict[str, Any]:
    try:
        return dict(json.loads(journal.text(call["request"])))
    except ValueError:  # The journal has lost that line.
        return {}


class SentCall(NamedTuple):
    """A call with its texts filled in."""

    role: str
    step: str
    messages: Sequence[Mapping[str, Any]]
    request: dict[str, Any]
    reply: Mapping[str, Any]


def stored_exchanges(journal: Records, case: CaseRecord) -> list[Exchange]:
    return as_exchanges(
        SentCall(call["role"], call["step"], journal.messages(call), _request(journal, call), call["reply"])
        for call in journal.calls_of(case)
    )


def as_exchanges(calls: Iterable[SentCall]) -> list[Exchange]:
    """A case's calls, each with only what the earlier ones did not already show."""
    sent: list[list[SentMessage]] = []
    shown: list[SentMessage] = []
    listed = []
    for call in calls:
        messages = [
            SentMessage(role=m["role"], content=m["content"], tool_calls=m.get("tool_calls", ())) for m in call.messages
        ]
        repeated = max((_overlap(messages, earlier) for earlier in sent), default=0)
        new = [replace(message, passages=list(_passages(message, shown))) for message in messages[repeated:]]
        # Turns that the model never took are examples, unless they retell a conversation that it did have.
        turns = [place for place, message in enumerate(new) if message.role == "assistant" and not sent]
        first, last = (int(new[0].role == "system"), turns[-1] + 1) if turns else (0, 0)
        listed.append(
            Exchange(
                number=len(sent) + 1,
                role=call.role,
                step=call.step,
                repeated=repeated,
                examples=new[first:last],
                messages=new[:first] + new[last:],
                request=call.request,
                reply=call.reply,
            )
        )
        sent.append(messages)
        shown += new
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
