"""One set of references for runs that are shown together: what a person corrected in one of them counts in all.

Nothing is written. Alone, each run is scored as before.
"""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import TypeVar

from bedside.analysis.comparable import scorer_terms
from bedside.core.encoding import digest
from bedside.core.errors import BedsideError, pluralize, some_of
from bedside.store.journal import CaseRecord
from bedside.store.manifest import ManualCorrection
from bedside.store.manual_corrections import as_run, part_of
from bedside.store.run import StoredPart

_Part = TypeVar("_Part", bound=StoredPart)
# By the case's id, each corrected reference with a part that has it.
_Offers = dict[str, list[tuple[StoredPart, ManualCorrection]]]


def _references_of(part: StoredPart) -> list[ManualCorrection]:
    return [each for each in part.spec.corrections_under(part.rules) if each.column == "reference"]


def _offers(parts: Sequence[StoredPart]) -> _Offers:
    offers, seen = defaultdict[str, list[tuple[StoredPart, ManualCorrection]]](list), set()
    for part in parts:
        for each in _references_of(part):
            # One sheet is often applied to many runs.
            if (mark := digest([each.digest, each.field, each.now])) not in seen:
                seen.add(mark)
                offers[each.case].append((part, each))
    return dict(offers)


def _is_about(correction: ManualCorrection, case: CaseRecord, *, by_id: bool) -> bool:
    if correction.digest == case["digest"]:
        return True
    reference = part_of(case["reference"], correction.field)
    # Any two sets of unlabelled rows have the same references.
    return by_id and reference == correction.was and reference not in (None, {})


def _borrowed(part: StoredPart, offers: _Offers, *, by_id: bool) -> Iterator[ManualCorrection]:
    own = {(each.case, each.field): each for each in _references_of(part)}
    taken = {place: (part, each) for place, each in own.items()}
    disputes = defaultdict[tuple[StoredPart, StoredPart], dict[str, None]](dict)
    with part.records() as records:
        for case in map(as_run, records.cases()):
            for lender, each in offers.get(case["case"], ()):
                if _is_about(each, case, by_id=by_id):
                    holder, first = taken.setdefault(
                        (each.case, each.field), (lender, each.model_copy(update={"digest": case["digest"]}))
                    )
                    if first.now != each.now:
                        disputes[holder, lender][each.case] = None
    for (one, other), cases in disputes.items():
        raise BedsideError(
            f"{one.run.folder} and {other.run.folder} have different corrections of the reference for "
            f"{pluralize(len(cases), 'case')} of {part.task} (id {some_of(cases)}).\n"
            "Decide which is right, and give that sheet to `bedside correct` for both."
        )
    return (each for place, (_, each) in taken.items() if place not in own)


def with_common_references(runs: Sequence[Sequence[_Part]], *, by_id: bool = False) -> list[list[_Part]]:
    """The runs' parts, each with the references that were corrected in the others' parts of its task.

    A correction goes to a case that is the same in its id, input and reference, since two hospitals may have the same
    ids. With `by_id` the input may differ, which is for runs that the user has said are of the same cases.
    """
    alike = defaultdict[str, list[_Part]](list)
    if any(_references_of(part) for run in runs for part in run):
        for part in (part for run in runs for part in run if part.rules == "corrected"):
            alike[digest([part.task, scorer_terms(part.spec)])].append(part)
    replaced: dict[_Part, _Part] = {}
    for parts in alike.values():
        if len(parts) > 1 and (offers := _offers(parts)):
            for part in parts:
                if borrowed := list(_borrowed(part, offers, by_id=by_id)):
                    replaced[part] = replace(part, borrowed=[*part.borrowed, *borrowed])
    return [[replaced.get(part, part) for part in run] for run in runs]
