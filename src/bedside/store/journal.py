"""The journal: the kinds of record that it holds, and appending them."""

import dataclasses
import os
import time
from collections import defaultdict
from collections.abc import Mapping, Sequence
from operator import attrgetter
from pathlib import Path
from typing import Any, Literal, NotRequired, TypedDict, cast

from rapidfuzz.distance import Postfix, Prefix

from bedside.core.calls import Message, Reply, Request, Slot
from bedside.core.case_view import Exchange
from bedside.core.encoding import text_digest, to_json
from bedside.core.errors import RunStoppedError
from bedside.files.output import file_mode
from bedside.scoring.judging.findings import Findings
from bedside.scoring.judging.judge import Ratings
from bedside.store.deltas import SHORTEST_BASE, SHORTEST_SHARED, Bases, Span
from bedside.store.manifest import ManualCorrection

JOURNALS = "journal-*.jsonl"

# A call with no more messages lists them itself.
_FEW_MESSAGES = 6
_REMEMBERED_TEXTS = 50_000
_SYNC_SECONDS = 5.0
_REPLY_DEFAULTS = vars(Reply())
_MESSAGE_FIELDS = attrgetter(*(field.name for field in dataclasses.fields(Message)))


# The records are TypedDicts, since there are several for each case and they must cost no more than their JSON.


class StoredReply(TypedDict):
    """A `Reply` without the fields that are at their defaults."""

    outcome: str
    usage: dict[str, Any]
    seconds: float
    text: NotRequired[str]
    raw: NotRequired[str]
    """The content as it arrived, if that differs from `text`."""
    reasoning: NotRequired[str]
    hidden_reasoning: NotRequired[bool]
    items: NotRequired[list[str]]
    tool_calls: NotRequired[list[dict[str, Any]]]
    logprobs: NotRequired[list[dict[str, Any]]]
    tokens: NotRequired[list[int]]
    attempts: NotRequired[int]
    detail: NotRequired[str]
    deviations: NotRequired[list[str]]
    served_by: NotRequired[str]
    citations: NotRequired[list[Any]]
    trace: NotRequired[Any]
    session: NotRequired[str]


class CallRecord(TypedDict):
    """One request to a model, and its reply."""

    type: Literal["call"]
    case: str
    repeat: int
    step: str
    role: str
    key: str
    """A hash of the four fields above, the model's identity and the request. A resume finds the reply by it."""
    time: int
    """When the reply arrived, in seconds since 1970."""
    messages: NotRequired[list[dict[str, Any]]]
    """Each has its `content`, or in `text` the id of a text. `Records.messages` fills these in."""
    conversation: NotRequired[str]
    """In place of `messages`, the id of a conversation. A role's first call in a case never has one."""
    request: str
    """The id of a JSON text with the decoding, constraint, tools and prefill."""
    reply: StoredReply
    reused: NotRequired[bool]
    """Whether the reply is that of another run of the same study, which paid for it."""


class CaseRecord(TypedDict):
    """How one repeat of a case ended. Its line has the `type` "case"."""

    case: str
    """The case's id."""
    repeat: int
    index: int
    """Its position in the selection."""
    digest: str
    """A hash of the case."""
    outcome: str
    """The worst outcome of its calls."""
    answered: bool
    """Whether the candidate gave a reply that could hold an answer."""
    result: Any
    """What `solve` returned, or what `assess` made of that."""
    error: NotRequired[str]
    """Why it failed."""
    reference: Any
    items: NotRequired[str]
    """A hash of its criteria and facts."""
    calls: list[str]
    """The keys of its calls, in order."""
    groups: NotRequired[Mapping[str, Any]]
    patient: NotRequired[str]
    restarts: NotRequired[int]
    """How often it began again since an agent's session was lost. The keys of its calls hold this number."""
    deviations: NotRequired[list[str]]
    """How it departed from the protocol."""
    texts: NotRequired[dict[str, str]]
    """By name, the ids of the texts that a view or an export needs."""
    manual_corrections: NotRequired[list[ManualCorrection]]
    """Never stored. If it is there, the `reference` and the `digest` are as a person has corrected them."""
    exchanges: NotRequired[Sequence[Exchange]]
    """Never stored. In a dry run, the calls that no journal has."""
    as_run: NotRequired["CaseRecord"]
    """Never stored. With `manual_corrections`, the record without them."""


class AskedQuestion(TypedDict):
    """A question that a rule left undecided, and each judge's verdict on it by role: 1, 0, or None if unreadable."""

    answer: str
    reference: str
    verdicts: dict[str, int | None]


class StageRecord(TypedDict, total=False):
    """A jury's verdict on a finished case, or a reader's reading of it. An empty one stands for none."""

    type: Literal["verdict", "reading"]
    jury: str
    """In a verdict, the jury's key."""
    reader: str
    """In a reading, the reader's key."""
    case: str
    repeat: int
    index: int
    of: str
    """A hash of the result that was judged or read."""
    calls: list[str]
    ratings: dict[str, Ratings]
    """In a verdict, each judge's ratings by its role."""
    asked: list[AskedQuestion]
    """In a verdict, what the judges were asked to settle."""
    findings: dict[str, Findings]
    """In a verdict, by rubric, the case's items with what each judge said of them."""
    answer: Any
    """In a reading, the answer that was taken, or None if the reader found none. For names, each one's label."""
    error: str
    """Why there are no ratings or no answer. The case then stays due."""
    deviations: list[str]


class TextRecord(TypedDict):
    """A text that is stored once, and that calls and cases refer to by its id."""

    type: Literal["text"]
    id: str
    text: NotRequired[str]
    base: NotRequired[str]
    """The id of another text. Its first `head` characters go before `text`, and its last `tail` after it."""
    head: NotRequired[int]
    tail: NotRequired[int]
    pieces: NotRequired[list[str | tuple[int, int]]]
    """In place of `text`, `head` and `tail`: texts, and spans of the base."""


class ConversationRecord(TypedDict):
    """The messages of a call, without those that an earlier call of its case had."""

    type: Literal["conversation"]
    id: str
    base: NotRequired[str]
    """The id of another conversation."""
    pieces: list[dict[str, Any] | tuple[int, int]]
    """Messages in the form that a call has, and spans of the base."""


@dataclasses.dataclass(frozen=True, slots=True, kw_only=True)
class Call:
    """A request that is about to be answered, with its place in the run."""

    key: str
    role: str
    slot: Slot
    request: Request


def disk_trouble(path: Path, error: OSError) -> RunStoppedError:
    """The error that stops a run whose file cannot be written."""
    return RunStoppedError(f"{path} cannot be written: {error.strerror}. Free some space, or mend the disk.")


def _stored_reply(reply: Reply) -> StoredReply:
    stored = {name: value for name, value in vars(reply).items() if value != _REPLY_DEFAULTS[name]}
    stored |= {"outcome": reply.outcome, "raw": reply.raw, "seconds": round(reply.seconds, 3)}
    stored["usage"] = {name: value for name in reply.usage.__slots__ if (value := getattr(reply.usage, name))}
    if reply.raw == reply.text:
        del stored["raw"]
    return cast(StoredReply, stored)


class _OpenCase:
    """What the further calls of a case may build on: its latest texts, and each role's latest conversations."""

    def __init__(self) -> None:
        self.texts = Bases[str]()
        self.conversations = defaultdict[str, Bases[str]](Bases)


class Journal:
    """The writer of one journal file. Each line reaches the operating system before the run goes on.

    A line refers only to earlier lines of this writer. So a shard stands alone, and so does a journal that was cut off.
    """

    def __init__(self, folder: Path, *, private: bool, shard: int = 0) -> None:
        self._path = folder / JOURNALS.replace("*", str(shard))
        self._private = private
        self._file: int | None = None
        self._synced_at = time.monotonic()
        self._broken: RunStoppedError | None = None
        self._stored: dict[str, None] = {}
        self._bases: dict[tuple[str, str], tuple[str, str]] = {}
        self._open_cases = defaultdict[tuple[str, int], _OpenCase](_OpenCase)

    def add_call(self, call: Call, reply: Reply, *, reused: bool = False) -> None:
        lines: list[bytes] = []
        slot, request = call.slot, call.request
        # Most cases make one call, so nothing is remembered of the first.
        case = self._open_cases[slot.case_id, slot.repeat] if slot.turn else None
        sent: dict[str, Any]
        if case and len(request.messages) > _FEW_MESSAGES:
            sent = {"conversation": self._conversation_id(call, case, lines)}
        else:
            sent = {"messages": [self._message(message, slot.step, case, lines) for message in request.messages]}
        settings = to_json({"decoding": request.decoding, **request.extras()}).decode()
        record = {
            "type": "call",
            "case": slot.case,
            "repeat": slot.repeat,
            "step": slot.step,
            "role": call.role,
            "key": call.key,
            "time": int(time.time()),
            **sent,
            "request": self._text_id(settings, (slot.step, ""), lines),
            "reply": _stored_reply(reply),
        }
        if reused:
            record["reused"] = True
        self._append([*lines, to_json(record)])
        if len(reply.text) >= SHORTEST_SHARED:  # The next turn refers to it here.
            self._remember(text_digest(reply.text))

    def add_case(self, record: CaseRecord, texts: Mapping[str, str]) -> None:
        lines: list[bytes] = []
        self._open_cases.pop((record["case"], record["repeat"]), None)
        line = {"type": "case", **record}
        if texts:
            line["texts"] = {name: self._text_id(text, ("", name), lines) for name, text in texts.items()}
        self._append([*lines, to_json(line)])

    def add_record(self, record: StageRecord) -> None:
        """A verdict or a reading, which says its own `type`."""
        self._open_cases.pop((record["case"], record["repeat"]), None)
        self._append([to_json(record)])

    def _remember(self, text_id: str) -> None:
        if len(self._stored) >= _REMEMBERED_TEXTS:
            self._stored.clear()
        self._stored[text_id] = None

    def _message(self, message: Message, step: str, case: _OpenCase | None, lines: list[bytes]) -> dict[str, Any]:
        written = message.to_dict()
        if len(message.content) >= SHORTEST_SHARED:
            written["text"] = self._text_id(written.pop("content"), (step, message.role), lines, case)
        return written

    def _conversation_id(self, call: Call, case: _OpenCase, lines: list[bytes]) -> str:
        """Store a call's messages. Its key serves as their id, since that is a hash of them among other things."""
        messages = call.request.messages
        # Tuples compare ten times as fast as dataclasses.
        delta = case.conversations[call.role].add(call.key, list(map(_MESSAGE_FIELDS, messages)))
        if delta and delta.base == call.key:  # The call was made again.
            return call.key
        pieces: list[dict[str, Any] | tuple[int, int]] = []
        for piece in delta.pieces(messages) if delta else [messages]:
            if isinstance(piece, Span):
                pieces.append((piece.start, piece.end))
            else:
                pieces += (self._message(message, call.slot.step, case, lines) for message in piece)
        record: ConversationRecord = {"type": "conversation", "id": call.key, "pieces": pieces}
        if delta:
            record["base"] = delta.base
        lines.append(to_json(record))
        return call.key

    def _text_id(self, text: str, place: tuple[str, str], lines: list[bytes], case: _OpenCase | None = None) -> str:
        """Store a text once, and without what it shares with another.

        That is an earlier text of its `case`, or else one that had its place in another case, with which it may
        share an opening and an ending.
        """
        text_id = text_digest(text)
        if text_id in self._stored:
            return text_id
        base_id, base = self._bases.get(place, ("", ""))
        head = Prefix.similarity(text, base)
        tail = Postfix.similarity(text[head:], base[head:])
        delta = case.texts.add(text_id, text) if case and len(text) >= SHORTEST_BASE else None
        record: TextRecord
        if delta and delta.shared > head + tail and delta.base != text_id:
            pieces = [piece if isinstance(piece, str) else (piece.start, piece.end) for piece in delta.pieces(text)]
            record = {"type": "text", "id": text_id, "base": delta.base, "pieces": pieces}
        elif head + tail >= SHORTEST_SHARED:
            middle = text[head : len(text) - tail]
            record = {"type": "text", "id": text_id, "base": base_id, "head": head, "tail": tail, "text": middle}
        else:
            record = {"type": "text", "id": text_id, "text": text}
            self._bases[place] = text_id, text
        lines.append(to_json(record))
        self._remember(text_id)
        return text_id

    def _open(self) -> int:
        flags = os.O_RDWR | os.O_CREAT | os.O_APPEND | getattr(os, "O_BINARY", 0)
        file = os.open(self._path, flags, file_mode(self._private))
        # Half a line, left by a crash, would spoil the next one.
        os.ftruncate(file, _end_of_last_line(file))
        return file

    def _append(self, lines: list[bytes]) -> None:
        if self._broken:
            raise self._broken
        try:
            self._file = self._open() if self._file is None else self._file
            data = memoryview(b"\n".join([*lines, b""]))
            while data:
                data = data[os.write(self._file, data) :]
            if time.monotonic() - self._synced_at > _SYNC_SECONDS:
                os.fsync(self._file)
                self._synced_at = time.monotonic()
        except OSError as error:
            self._broken = disk_trouble(self._path, error)
            raise self._broken from None

    def close(self) -> None:
        file, self._file = self._file, None
        self._stored.clear()
        self._bases.clear()
        self._open_cases.clear()
        if file is not None:
            try:
                os.fsync(file)
            except OSError as error:
                raise disk_trouble(self._path, error) from None
            finally:
                os.close(file)


def _end_of_last_line(file: int) -> int:
    """The offset just after a file's last line break, or 0 if it has none."""
    end = os.fstat(file).st_size
    while end:
        start = os.lseek(file, max(end - 65536, 0), os.SEEK_SET)
        if (newline := os.read(file, end - start).rfind(b"\n")) >= 0:
            return start + newline + 1
        end = start
    return 0
