"""Which stored case each case of the edited data is.

An id does not settle that: where ids are row numbers, a new row renames all that follow it. So a case is also known by
its reference and by the first request that it makes.
"""

from collections import defaultdict, deque
from collections.abc import Callable, Hashable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from bedside.core.calls import Reply
from bedside.core.encoding import digest, text_digest
from bedside.core.errors import CallFailedError
from bedside.core.roles import follows_the_answers
from bedside.runner.part import Part
from bedside.runner.selection import items_digest
from bedside.runner.solving import Attempt, attempts_of, solve_case
from bedside.store.journal import Call
from bedside.store.manual_corrections import as_run
from bedside.store.records import Records


@dataclass(frozen=True, slots=True, kw_only=True)
class CaseMarks:
    """What a case is known by. All but its ids are hashes."""

    id: str
    key_id: str
    """The id in the keys of its calls, which is the one that it had when it was first asked."""
    digest: str
    reference: str
    items: str = ""
    """Its criteria and facts."""
    request: str | None
    """None if it asks nothing."""


@dataclass(frozen=True, kw_only=True)
class Matching:
    """The cases that are now selected, set against those that have a record in the journal."""

    pairs: list[tuple[CaseMarks, CaseMarks]]
    """Each stored case that is still there, and then what it is now."""
    removed: list[CaseMarks]
    former_ids: dict[str, str]
    """For each case whose replies are stored under another id than its own, that id."""


def _by_content(case: CaseMarks) -> tuple[Hashable, ...]:
    return case.request, case.reference


# From the surest sign that two cases are one to the least sure. A sign with a None in it is no sign.
_SIGNS: Sequence[Callable[[CaseMarks], tuple[Hashable, ...]]] = (
    lambda case: (case.digest,),
    lambda case: (case.id, case.request, case.reference),
    _by_content,
    lambda case: (case.id, case.request),
    lambda case: (case.request,),
    lambda case: (case.id,),
)


def match(stored: Sequence[CaseMarks], present: Sequence[CaseMarks], asked: Mapping[str, Sequence[str]]) -> Matching:
    """Pair the cases one to one. `asked` has, by request, the ids under which the journal holds a reply to it."""
    old, new = list(stored), list(present)
    pairs = []
    # While ids hold still, two cases with one request that have exchanged their references are not each other.
    shifted = _ids_have_shifted(stored, present)
    for sign in (each for each in _SIGNS if shifted or each is not _by_content):
        waiting = defaultdict[Hashable, deque[CaseMarks]](deque)
        for case in old:
            if None not in sign(case):
                waiting[sign(case)].append(case)
        found = [(alike.popleft(), case) for case in new if (alike := waiting.get(sign(case)))]
        pairs += found
        old_ids, new_ids = {before.id for before, _ in found}, {now.id for _, now in found}
        old, new = [case for case in old if case.id not in old_ids], [case for case in new if case.id not in new_ids]
    key_ids = _key_ids(pairs, present, asked)
    return Matching(pairs=pairs, removed=old, former_ids={now: was for now, was in key_ids.items() if was != now})


def _ids_have_shifted(stored: Iterable[CaseMarks], present: Iterable[CaseMarks]) -> bool:
    """Whether an id that is still in use has passed to a case with another stored case's request."""
    requests = {case.id: case.request for case in stored}
    known = set(requests.values())
    return any(case.request in known and requests.get(case.id, case.request) != case.request for case in present)


def _key_ids(
    pairs: Iterable[tuple[CaseMarks, CaseMarks]], present: Iterable[CaseMarks], asked: Mapping[str, Sequence[str]]
) -> dict[str, str]:
    """The id under which each case is to look for its replies.

    A case without a record may have replies too: it was half done, or it was removed and has been put back.
    """
    key_ids = {now.id: before.key_id for before, now in pairs if is_same_question(before, now)}
    # Rows with one text had a reply each, and keep them apart.
    taken = {(now.request, key_ids[now.id]) for _, now in pairs if now.id in key_ids}
    spare = {
        request: dict.fromkeys(each for each in ids if (request, each) not in taken) for request, ids in asked.items()
    }
    others = [case for case in present if case.id not in key_ids and case.request in spare]
    for case in others:
        if case.id in (own := spare[case.request or ""]):
            key_ids[case.id] = case.id
            del own[case.id]
    for case in others:
        if case.id not in key_ids and (own := spare[case.request or ""]):
            key_ids[case.id], _ = own.popitem()
    return key_ids


def is_same_question(before: CaseMarks, now: CaseMarks) -> bool:
    """Whether what a model is shown of the case is unchanged. Other examples before it do not count."""
    return before.digest == now.digest or (now.request is not None and before.request == now.request)


def _request_digest(messages: Iterable[Mapping[str, Any]]) -> str:
    """A hash of messages, which is the same whether each has its `content` or the id of that `text`."""
    return digest([[each["role"], each.get("text") or text_digest(each["content"])] for each in messages])


def stored_marks(records: Records, former_ids: Mapping[str, str]) -> Iterator[CaseMarks]:
    """The marks of each case that has a record, with the reference that the data gave it."""
    seen = set()
    for case in map(as_run, records.cases()):
        if case["case"] not in seen:
            seen.add(case["case"])
            first = records.call(case["calls"][0]) if case["calls"] else None
            yield CaseMarks(
                id=case["case"],
                key_id=former_ids.get(case["case"], case["case"]),
                digest=case["digest"],
                reference=digest(case["reference"]),
                items=case.get("items", ""),
                request=_request_digest(first["messages"]) if first else None,
            )


def asked_ids(records: Records) -> dict[str, list[str]]:
    """By request, the ids of the cases for which the journal holds a call with it that may have been their first."""
    asked = defaultdict[str, list[str]](list)
    for call in records.calls():
        if "messages" in call and not follows_the_answers(call["role"]):
            asked[_request_digest(call["messages"])].append(call["case"])
    return asked


async def _first_request(part: Part, attempt: Attempt) -> str | None:
    asked = []

    async def answer(call: Call) -> Reply:
        asked.append(_request_digest(message.to_dict() for message in call.request.messages))
        raise CallFailedError("there is no model")

    await solve_case(part, attempt, answer)
    return next(iter(asked), None)


async def present_marks(part: Part) -> list[CaseMarks]:
    """The marks of the part's selected cases."""
    return [
        CaseMarks(
            id=attempt.case.id,
            key_id=attempt.case.id,
            digest=attempt.digest,
            reference=digest(attempt.case.reference),
            items=items_digest(attempt.case),
            request=await _first_request(part, attempt),
        )
        for attempt in attempts_of(part)
        if attempt.repeat == 0
    ]
