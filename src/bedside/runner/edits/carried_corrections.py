"""What becomes of a person's corrections when the data is edited afterwards. The later word counts.

A correction follows its case to a new id. It ends if the data now has another value for the reference that it
corrected, or if the case is gone or asks something else.
"""

from collections.abc import Iterator, Sequence
from typing import Any

from bedside.core.encoding import as_stored
from bedside.core.errors import pluralize, some_of
from bedside.runner.edits.matching import CaseMarks, Matching, is_same_question
from bedside.runner.part import Part
from bedside.store.manifest import Ending, ManualCorrection, PartSpec, Signature, now
from bedside.store.manual_corrections import part_of


def _ending(
    correction: ManualCorrection, before: CaseMarks, present: CaseMarks, reference: Any, *, is_relabelled: bool
) -> tuple[Ending, str] | None:
    """How and why a correction ends, or None if it stands. `reference` is what the data has now."""
    value = part_of(reference, correction.field)
    if correction.column == "reference" and value == correction.now:
        return "in the data", "the data now has this reference"
    if not is_same_question(before, present):
        return "lapsed", "the case was edited"
    if correction.column == "reference":
        return None if value == correction.was else ("lapsed", "the data now has another reference")
    if before.request != present.request:
        return "lapsed", "the case was asked again"
    return ("lapsed", "the data now has another reference") if correction.column == "right" and is_relabelled else None


def corrections_after_edit(
    corrections: Sequence[ManualCorrection], matching: Matching, part: Part
) -> list[ManualCorrection]:
    """All of a part's corrections, in their order, as they stand to the data that it now has."""
    corrected = {each.case for each in corrections}
    pairs = {before.id: (before, present) for before, present in matching.pairs if before.id in corrected}
    wanted = {present.id for _, present in pairs.values()}
    references = {
        case.id: as_stored(case.reference) for _, case, _ in part.selection.cases(part.task) if case.id in wanted
    }
    in_force = {
        (each.case, each.field): each for each in corrections if each.column == "reference" and each.ending is None
    }

    def is_relabelled(case: str, field: str | None) -> bool:
        """Whether the reference that counts is another than before. To copy a correction into the data leaves it."""
        before, present = pairs[case]
        own = in_force.get((case, field))
        if own is None:
            return before.reference != present.reference
        return part_of(references[present.id], field) not in (own.was, own.now)

    def carried(each: ManualCorrection) -> ManualCorrection:
        if each.case not in pairs:
            return each if each.ending else each.end("lapsed", Signature(by="", time=now(), why="the case was removed"))
        before, present = pairs[each.case]
        if each.ending and each.digest != before.digest:  # It was about another case that once had this id.
            return each
        moved = each.model_copy(update={"case": present.id, "digest": present.digest})
        relabelled = is_relabelled(each.case, each.field)
        if each.ending or not (
            ending := _ending(each, before, present, references[present.id], is_relabelled=relabelled)
        ):
            return moved
        return moved.end(ending[0], Signature(by="", time=now(), why=ending[1]))

    return list(map(carried, corrections))


def on_ended(earlier: PartSpec, spec: PartSpec) -> Iterator[str]:
    """What the user is told of the corrections that an edit has ended."""
    ended = [
        present
        for before, present in zip(earlier.manual_corrections, spec.manual_corrections, strict=True)
        if present.ending and not before.ending
    ]
    if absorbed := sum(each.ending == "in the data" for each in ended):
        yield f"The data now has {pluralize(absorbed, 'reference')} that had been corrected in the run."
    if lapsed := [each.case for each in ended if each.ending == "lapsed"]:
        yield (
            f"The edit is later than {pluralize(len(lapsed), 'correction')} of the same cases, and takes "
            f"{'its' if len(lapsed) == 1 else 'their'} place (id {some_of(dict.fromkeys(lapsed), 3)})."
        )
