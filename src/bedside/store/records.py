"""Reading a part's journals: an index of places in them, from which single records are fetched."""

import math
from array import array
from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import ExitStack
from functools import partial
from pathlib import Path
from typing import IO, Any, NamedTuple, Self, TypeVar

import numpy as np

from bedside.core.calls import Message, Outcome, Reply, Request, TokenLogprob, Tool, ToolCall, Usage
from bedside.core.encoding import digest, from_json, text_digest
from bedside.core.errors import BedsideError
from bedside.core.roles import CANDIDATE, READER
from bedside.store.deltas import SHORTEST_SHARED
from bedside.store.journal import JOURNALS, CallRecord, CaseRecord, StageRecord, StoredReply
from bedside.store.manifest import ManualCorrection, PartSpec
from bedside.store.manual_corrections import as_run, by_case, corrected_case
from bedside.store.spending import Meter
from bedside.store.texts import LOST_MESSAGE, LOST_TEXT, Recent, messages_in, text_in, with_content

_Stored = TypeVar("_Stored", Message, Reply, Request, TokenLogprob, Tool, ToolCall, Usage)

_TEXT_LINES = (b'{"type":"text"', b'{"type":"conversation"')
_TEXT_OPENING = b'{"type":"text","id":"'
_OFFSET_BITS = 44  # A place is a journal's number above an offset into it.
_ABSENT = -1
_MOST_UNSORTED = 20_000
# All that a verdict has if the judges did no more than settle what a rule left undecided.
_OF_SETTLING = {"type", "jury", "case", "repeat", "index", "of", "calls", "ratings", "asked", "deviations"}
# The outcomes that a mended server may change.
_MENDABLE = (Outcome.EMPTY, Outcome.TOO_LONG)


def journal_sizes(folder: Path) -> dict[str, int]:
    """The size in bytes of each journal in a part's folder, by its name."""
    return {path.name: path.stat().st_size for path in sorted(folder.glob(JOURNALS))}


def judged_digest(case: CaseRecord, kind: str) -> str:
    """A hash of a case and its result. A record of the `kind` "verdict" or "reading" counts while this is the same.

    A reader never sees the reference, so a correction of that leaves its reading in force.
    """
    return digest([(as_run(case) if kind == "reading" else case)["digest"], case["result"]])


def restored(kind: type[_Stored], fields: Mapping[str, Any]) -> _Stored:
    """A dataclass from its stored fields, without those that a later release has added."""
    known = kind.__dataclass_fields__
    return kind(**{name: value for name, value in fields.items() if name in known})


def reply_from(stored: StoredReply) -> Reply:
    """A stored reply as the `Reply` that it was."""
    values: dict[str, Any] = {"raw": stored.get("text", ""), **stored}
    values["outcome"], values["usage"] = Outcome(stored["outcome"]), restored(Usage, stored["usage"])
    values["tool_calls"] = tuple(restored(ToolCall, call) for call in stored.get("tool_calls", ()))
    values["logprobs"] = tuple(restored(TokenLogprob, token) for token in stored.get("logprobs", ()))
    values["deviations"], values["tokens"] = tuple(stored.get("deviations", ())), tuple(stored.get("tokens", ()))
    values["items"] = tuple(stored["items"]) if "items" in stored else None
    values["citations"] = tuple(stored.get("citations", ()))
    return restored(Reply, values)


class BlankCall(NamedTuple):
    """A call whose last reply was empty, or whose prompt was too long."""

    role: str
    outcome: Outcome
    payments: int
    """How often it has been billed."""
    deviations: Sequence[str]


class _CompactPlaces:
    """From a key to its place in a journal, in 16 bytes where a dictionary takes 150."""

    def __init__(self) -> None:
        self._hashes, self._places = np.empty(0, np.int64), np.empty(0, np.int64)
        self._recent: dict[int, int] = {}

    def __bool__(self) -> bool:
        return bool(self._recent) or bool(self._hashes.size)

    def get(self, key: str) -> int | None:
        wanted = hash(key)
        if wanted in self._recent:
            return self._recent[wanted]
        at = self._hashes.searchsorted(wanted)
        if at < len(self._hashes) and self._hashes[at] == wanted:
            return int(self._places[at])
        return None

    def __setitem__(self, key: str, place: int) -> None:
        self._recent[hash(key)] = place
        if len(self._recent) >= _MOST_UNSORTED:
            hashes, places = np.array(sorted(self._recent.items()), np.int64).T
            # Each goes before any equal one, so the later place is found.
            at = self._hashes.searchsorted(hashes)
            self._hashes, self._places = np.insert(self._hashes, at, hashes), np.insert(self._places, at, places)
            self._recent.clear()

    def setdefault(self, key: str, place: int) -> None:
        if self.get(key) is None:
            self[key] = place


def _parse_for_index(line: bytes) -> Any:
    """A line's record, but of a text only the id. The index needs no more, and texts are most of a journal."""
    if line.startswith(_TEXT_OPENING) and line.endswith(b'"}\n'):
        start = len(_TEXT_OPENING)
        return {"type": "text", "id": line[start : line.index(b'"', start)].decode()}
    return from_json(line)


class Records:
    """An index of a part's journals, which can follow them as they grow. It reads no line twice.

    It is empty until `read` or `catch_up` is called. A unit is the number of one repeat of one case.
    The last record of a case counts, except that a failure never replaces an answer. A case is open again once
    a call that left it blank has got another reply.
    """

    def __init__(
        self,
        folder: Path,
        cases: int,
        repeats: int,
        *,
        jury: str | None = None,
        reader: str | None = None,
        corrections: Iterable[ManualCorrection] = (),
        all_calls: bool = False,
        texts: bool = False,
        live: bool = False,
    ) -> None:
        """`jury` and `reader` are the keys of those whose verdicts and readings count. Cases come with their
        `corrections` applied.

        A resume needs neither texts nor the calls of cases that ended well, so these are indexed only on request:
        `all_calls` adds the calls, and `texts` adds both. So does `live`, which is for an index that stays in memory
        to follow a run. It is a tenth of the size, and takes a text's id without checking the rest of its line.
        """
        # The size of each journal when it was last looked at, and how much of it was whole lines and has been read.
        self.sizes: dict[str, int] = {}
        self.offsets: dict[str, int] = {}
        self.meters: defaultdict[str, Meter] = defaultdict(Meter)
        self.damaged_lines = 0
        self.blank_calls: dict[str, BlankCall] = {}
        self._units_of_blank_calls: dict[str, int] = {}
        self._blank_units: dict[int, str] = {}
        self._asked_again: set[str] = set()
        self._folder, self._repeats = folder, repeats
        self._jury, self._reader = jury, reader
        self._corrections = by_case(corrections)
        self._with_texts = texts or live
        self._all_calls = all_calls or self._with_texts
        self._live = live
        self._paths: list[Path] = []
        self._cases = array("q", [_ABSENT]) * (cases * repeats)
        self._finished = bytearray(cases * repeats)
        # By a hash of the unit and of what was judged, so that a verdict counts again if a correction is taken back.
        self._verdicts: dict[int, int] = {}
        self._readings: dict[int, int] = {}
        self._calls: dict[str, int] | _CompactPlaces = _CompactPlaces() if live else {}
        self._texts: dict[str, int] | _CompactPlaces = _CompactPlaces() if live else {}
        self._conversations: dict[str, int] | _CompactPlaces = _CompactPlaces() if live else {}
        self._recent_texts = Recent[str]()
        self._recent_conversations = Recent[list[dict[str, Any]]]()
        self._files: dict[int, IO[bytes]] = {}
        self._closing = ExitStack()

    @classmethod
    def unread(
        cls,
        folder: Path,
        spec: PartSpec,
        *,
        rules: str | None = None,
        all_calls: bool = False,
        texts: bool = False,
        live: bool = False,
    ) -> Self:
        """An index, still empty, for a part of the run in `folder`, under these `rules` or else its own."""
        return cls(
            folder / spec.folder,
            spec.data.selected,
            spec.settings.repeats,
            jury=spec.jury_key,
            reader=spec.reader_key,
            corrections=spec.corrections_under(rules or spec.rules),
            all_calls=all_calls,
            texts=texts,
            live=live,
        )

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        """Let go of the open files. They are opened again if another record is asked for."""
        self._files.clear()
        self._recent_texts.clear()
        self._recent_conversations.clear()
        self._closing.close()

    def read(self, shards: Collection[int] | None = None) -> Self:
        """Index the journals to their ends, or only those of these shards."""
        wanted = None if shards is None else {JOURNALS.replace("*", str(shard)) for shard in shards}
        for name, size in journal_sizes(self._folder).items():
            if wanted is None or name in wanted:
                self.sizes[name] = size
                # Not just up to its size, which a network file system may report late.
                self._read_journal(name, math.inf)
        return self

    def read_up_to(self, sizes: Mapping[str, int]) -> None:
        """Index the openings of the journals, such as those that stored tallies cover."""
        self.sizes = journal_sizes(self._folder)
        for name, size in self.sizes.items():
            self._read_journal(name, min(size, sizes.get(name, 0)))

    def catch_up(self) -> set[int]:
        """Index what has been appended, and return the units that have a new record, reading or verdict."""
        changed: set[int] = set()
        self.sizes = journal_sizes(self._folder)
        for name, size in self.sizes.items():
            self._read_journal(name, size, changed)
        return changed

    def _read_journal(self, name: str, end: float, changed: set[int] | None = None) -> None:
        path = self._folder / name
        if name not in self.offsets:
            self._paths.append(path)
            self.offsets[name] = 0
        offset = self.offsets[name]
        if offset >= end:
            return
        start = self._paths.index(path) << _OFFSET_BITS
        parse = _parse_for_index if self._live else from_json
        with path.open("rb") as file:
            file.seek(offset)
            for line in file:
                following = offset + len(line)
                # A last line without its end is still being written, or was cut short by a crash.
                if following > end or not line.endswith(b"\n"):
                    break
                if self._with_texts or not line.startswith(_TEXT_LINES):
                    try:
                        unit = self._index(parse(line), start + offset)
                        if changed is not None and unit is not None and self._cases[unit] != _ABSENT:
                            changed.add(unit)
                    except (ValueError, LookupError, TypeError):
                        if line.strip():
                            self.damaged_lines += 1
                offset = following
        self.offsets[name] = offset

    def _index(self, record: Any, place: int) -> int | None:
        """Note where a line is, and return its unit if it is a case, a verdict or a reading."""
        kind = record["type"]
        if kind == "call":
            self._index_call(record, place)
        elif kind == "case":
            return self._index_case(record, place)
        elif kind == "verdict" and record["jury"] == self._jury:
            unit = self._unit_of(record)
            self._verdicts[hash((unit, record["of"]))] = place
            return unit
        elif kind == "reading" and record[READER] == self._reader:
            unit = self._unit_of(record)
            self._readings[hash((unit, record["of"]))] = place
            return unit
        elif kind == "text":
            self._texts.setdefault(record["id"], place)
        elif kind == "conversation":
            self._conversations.setdefault(record["id"], place)
        return None

    def _index_call(self, call: CallRecord, place: int) -> None:
        reply = call["reply"]
        self.meters[call["role"]].add(reply, call["time"], reused="reused" in call)
        if reply["outcome"] != Outcome.FAILED:
            self._calls[call["key"]] = place
            self._note_blank_call(call)
        elif self._with_texts:  # A failure is shown, but is never a reply to resume from.
            self._calls.setdefault(call["key"], place)
        if self._with_texts and len(reply.get("text", "")) >= SHORTEST_SHARED:
            self._texts.setdefault(text_digest(reply["text"]), place)

    def _note_blank_call(self, call: CallRecord) -> None:
        key, reply = call["key"], call["reply"]
        before = self.blank_calls.pop(key, None)
        if before:  # That reply no longer counts, and neither does what was noted of it.
            self.meters[before.role].deviations -= Counter(before.deviations)
        if reply["outcome"] in _MENDABLE:
            is_billed = reply["outcome"] == Outcome.EMPTY or bool(reply["usage"])
            payments = (before.payments if before else 0) + is_billed
            self.blank_calls[key] = BlankCall(
                call["role"], Outcome(reply["outcome"]), payments, reply.get("deviations", ())
            )
        elif key in self._units_of_blank_calls:
            self._finished[self._units_of_blank_calls.pop(key)] = 0

    def _note_blank_case(self, case: CaseRecord, unit: int) -> None:
        outcome = case["outcome"]
        if outcome in _MENDABLE or (outcome == Outcome.CUT_OFF and not case["answered"]):
            self._blank_units[unit] = outcome
        else:
            self._blank_units.pop(unit, None)
        if self.blank_calls:
            for key in filter(self.blank_calls.__contains__, case["calls"]):
                self._units_of_blank_calls[key] = unit
                # A case that began again has paid under other keys too.
                if (call := self.blank_calls[key]).payments and "restarts" in case:
                    self.blank_calls[key] = call._replace(payments=max(call.payments, case["restarts"] + 1))

    def _index_case(self, case: CaseRecord, place: int) -> int:
        unit, finished = self._unit_of(case), case["outcome"] != Outcome.FAILED
        if finished or not self._finished[unit]:
            self._cases[unit], self._finished[unit] = place, finished
            self._note_blank_case(case, unit)
        # A case whose `assess` got a blank reply will be solved again, from its other calls.
        if case["outcome"] == Outcome.OK and not self._all_calls and self.blank_calls.keys().isdisjoint(case["calls"]):
            assert isinstance(self._calls, dict)  # A live index keeps all calls.
            for key in case["calls"]:
                self._calls.pop(key, None)
        return unit

    def _unit_of(self, record: CaseRecord | StageRecord) -> int:
        return record["index"] * self._repeats + record["repeat"]

    def _at(self, place: int) -> Any:
        number, offset = divmod(place, 1 << _OFFSET_BITS)
        if number not in self._files:
            self._files[number] = self._closing.enter_context(self._paths[number].open("rb"))
        self._files[number].seek(offset)
        return from_json(self._files[number].readline())

    @property
    def finished(self) -> int:
        """The number of units that have ended other than by a failure."""
        return self._finished.count(1)

    @property
    def recorded(self) -> int:
        """The number of units that have a record, if only of a failure."""
        return len(self._cases) - self._cases.count(_ABSENT)

    @property
    def holds_replies(self) -> bool:
        """Whether anything could be lost by discarding the journals."""
        return bool(self.finished or self._calls or self.damaged_lines)

    def is_finished(self, index: int, repeat: int) -> bool:
        return bool(self._finished[index * self._repeats + repeat])

    def reopen(self, index: int, repeat: int) -> None:
        """Count a finished case as unfinished, so that it is solved again."""
        self._finished[index * self._repeats + repeat] = 0

    def blank_cases(self) -> tuple[Counter[str], int]:
        """The number of blank cases by their outcome, and the number of finished cases that they are among."""
        reopened = sum(not self._finished[unit] for unit in self._blank_units)
        return Counter(self._blank_units.values()), self.finished + reopened

    def ask_again(self, keys: Iterable[str]) -> None:
        """Withhold the replies of these blank calls, and count their cases as unfinished."""
        for key in keys:
            self._asked_again.add(key)
            # The call is no longer its case's, if that has since begun again in a new session.
            if (unit := self._units_of_blank_calls.get(key)) is not None and key in self.unit(unit)["calls"]:
                self._finished[unit] = 0

    def asks_again(self, keys: Iterable[str]) -> bool:
        """Whether any of these calls is to be made again."""
        return not self._asked_again.isdisjoint(keys)

    def has_failed(self, index: int, repeat: int) -> bool:
        return self._cases[index * self._repeats + repeat] != _ABSENT and not self.is_finished(index, repeat)

    def unit(self, unit: int) -> CaseRecord:
        if self._cases[unit] == _ABSENT:
            raise BedsideError(
                f"The journal in {self._folder} has lost the record of case number {unit // self._repeats + 1}.\n"
                "Restore the folder from a copy, or repeat the run's command. Stored replies are not asked for again."
            )
        return self._case_at(self._cases[unit])

    def _case_at(self, place: int) -> CaseRecord:
        record: CaseRecord = self._at(place)
        corrections = self._corrections.get(record["case"])
        return corrected_case(record, corrections) if corrections else record

    def case(self, index: int, repeat: int) -> CaseRecord:
        return self.unit(index * self._repeats + repeat)

    def cases(self) -> Iterator[CaseRecord]:
        """The record of each case that has one, in the data's order."""
        return (self._case_at(place) for place in self._cases if place != _ABSENT)

    def last_outcome(self, case: CaseRecord) -> Outcome:
        """How the candidate's last reply ended. The case's own outcome is the worst of all its calls."""
        if case["outcome"] != Outcome.OK:
            for key in reversed(case["calls"]):
                if (call := self.call(key)) and call["role"] == CANDIDATE:
                    return Outcome(call["reply"]["outcome"])
        return Outcome(case["outcome"])

    def _about(self, case: CaseRecord, kind: str, places: Mapping[int, int]) -> StageRecord:
        """The verdict or the reading of a case, if it is of the case's present result."""
        if not places:
            return {}
        judged = judged_digest(case, kind)
        place = places.get(hash((self._unit_of(case), judged)))
        record: StageRecord = {} if place is None else self._at(place)
        return record if record.get("of") == judged else {}

    def verdict(self, case: CaseRecord) -> StageRecord:
        """The jury's last word on this result; empty if it has none."""
        verdict = self._about(case, "verdict", self._verdicts)
        if verdict or "as_run" not in case:
            return verdict
        # Ratings were given against the earlier reference. What judges were asked to settle names its own.
        earlier = self._about(case["as_run"], "verdict", self._verdicts)
        return earlier if earlier.keys() <= _OF_SETTLING and not any(earlier.get("ratings", {}).values()) else {}

    def reading(self, case: CaseRecord) -> StageRecord:
        """The reader's last word on this result; empty if it has none."""
        return self._about(case, "reading", self._readings)

    def calls_of(self, case: CaseRecord) -> list[CallRecord]:
        """A case's calls in the order in which they were made, the reader's and the judges' last."""
        keys = [*case["calls"], *self.reading(case).get("calls", ()), *self.verdict(case).get("calls", ())]
        return [call for key in keys if (call := self.call(key))]

    def reply(self, key: str) -> Reply | None:
        """The stored reply that a resume goes on from, if there is one."""
        call = None if key in self._asked_again else self.call(key)
        return reply_from(call["reply"]) if call else None

    def calls(self) -> Iterator[CallRecord]:
        """Each indexed call."""
        assert isinstance(self._calls, dict)  # A live index cannot list them.
        return map(self._at, self._calls.values())

    def call(self, key: str) -> CallRecord | None:
        place = self._calls.get(key)
        return None if place is None else self._at(place)

    def _record_in(self, places: dict[str, int] | _CompactPlaces, name: str) -> Any:
        place = places.get(name)
        return None if place is None else self._at(place)

    def text(self, text_id: str) -> str:
        """A whole text."""
        text = self._recent_texts.get(text_id, partial(self._record_in, self._texts), text_in)
        return LOST_TEXT if text is None else text

    def messages(self, call: CallRecord) -> list[dict[str, Any]]:
        """A call's messages, each with its `content`. Calls share them, so they must not be changed."""
        if "conversation" not in call:
            return [with_content(message, self.text) for message in call["messages"]]
        fetch, build = partial(self._record_in, self._conversations), partial(messages_in, text=self.text)
        return self._recent_conversations.get(call["conversation"], fetch, build) or [LOST_MESSAGE]

    def request(self, call: CallRecord) -> Request:
        """A call's request, as the task made it."""
        messages = tuple(
            restored(Message, turn | {"tool_calls": tuple(restored(ToolCall, c) for c in turn.get("tool_calls", ()))})
            for turn in self.messages(call)
        )
        fields = from_json(self.text(call["request"]).encode())
        fields["tools"] = tuple(restored(Tool, tool) for tool in fields.get("tools", ()))
        fields["choices"], fields["tokens"] = tuple(fields.get("choices", ())), tuple(fields.get("tokens", ()))
        # This is not stored. A server that took the schema before takes it again.
        return restored(Request, fields | {"messages": messages, "schema_if_possible": True})


def records_of(
    folder: Path,
    spec: PartSpec,
    *,
    rules: str | None = None,
    all_calls: bool = False,
    texts: bool = False,
    shards: Collection[int] | None = None,
) -> Records:
    """The journals of a part of the run in `folder`, as they now stand."""
    return Records.unread(folder, spec, rules=rules, all_calls=all_calls, texts=texts).read(shards)
