"""Bringing a run up to date with its edited data, without a call to any model.

Each case that is now selected is solved, read and judged again from the stored replies. What they do not cover stays
open, and is asked like any other open case.
"""

from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from bedside.core.calls import Outcome, Reply
from bedside.core.errors import BedsideError, CallFailedError, pluralize, some_of
from bedside.core.roles import CANDIDATE
from bedside.models.replay import MajorityBaseline, Replay
from bedside.models.tokens import ESTIMATED_COUNT
from bedside.runner.edits.carried_corrections import corrections_after_edit, on_ended
from bedside.runner.edits.matching import (
    CaseMarks,
    Matching,
    asked_ids,
    is_same_question,
    match,
    present_marks,
    stored_marks,
)
from bedside.runner.event_loop import run_to_end
from bedside.runner.part import Part
from bedside.runner.resume_check import has_other_data
from bedside.runner.solving import attempts_of, solve_case
from bedside.runner.stages import stages_of
from bedside.store.draft import Draft
from bedside.store.journal import Call
from bedside.store.manifest import PartSpec, Revision, now
from bedside.store.records import Records, records_of

_NOTHING_DONE = "Nothing was changed or sent."


@dataclass(frozen=True, kw_only=True)
class RevisedPart:
    """A part as it is to be stored, with its new journal."""

    spec: PartSpec
    draft: Draft
    summary: str
    """What changed and what was reused, for the user."""


class _Replayer:
    """Fills a draft with all the records that the stored replies allow."""

    def __init__(self, part: Part, draft: Draft) -> None:
        self._part, self._draft = part, draft
        self.reused: set[str] = set()
        self.finished: set[str] = set()
        # Whether a count of tokens had to be estimated, which the model's server may give exactly.
        self.estimated = False

    async def _answer(self, call: Call) -> Reply:
        model = self._part.models[call.role]
        if reply := self._draft.reply(call.key):
            if model.generates or model.is_person:
                self.reused.add(call.key)
            return reply
        if not isinstance(model, Replay | MajorityBaseline):
            raise CallFailedError("it has not been asked yet")
        reply = await model.complete(call.request, call.slot)
        self._draft.journal.add_call(call, reply)
        return reply

    async def replay(self) -> None:
        part, draft = self._part, self._draft
        for attempt in attempts_of(part):
            record = await solve_case(part, attempt, self._answer, is_stored=lambda key: draft.call(key) is not None)
            if record["outcome"] is not Outcome.FAILED:
                draft.journal.add_case(record, part.task.kept_texts(attempt.case))
                self.finished.add(attempt.case.id)
                self.estimated |= ESTIMATED_COUNT in record.get("deviations", ())
        for stage in stages_of(part):
            for attempt, case in stage.due(draft):
                taken = await stage.take(attempt, case, draft, self._answer)
                if "error" not in taken:
                    draft.journal.add_record(taken)


def _next_folder(earlier: PartSpec) -> str:
    """A revised part gets a new folder, so that the run is whole both before and after its manifest is replaced."""
    first, _, number = earlier.folder.partition("+")
    return f"{first}+{int(number) + 1 if number.isdecimal() else 1}"


@dataclass(frozen=True, kw_only=True)
class _Changes:
    """What an edit did to the cases that had been run, by their ids."""

    relabelled: list[str]
    with_other_items: list[str]
    edited: list[str]
    removed: list[str]
    renumbered: int
    added: int

    @classmethod
    def of(cls, matching: Matching, earlier: PartSpec, part: Part, replayed: Collection[str]) -> "_Changes":
        """`replayed` has the ids of the cases that the stored replies were enough for."""

        def is_edited(before: CaseMarks, now: CaseMarks) -> bool:
            # A persona or a test result shows only in later requests, which then have no reply.
            is_labelled_alike = (before.id, before.reference, before.items) == (now.id, now.reference, now.items)
            shows_later = is_labelled_alike and before.digest != now.digest and now.id not in replayed
            return shows_later or not is_same_question(before, now)

        same = [(before, now) for before, now in matching.pairs if not is_edited(before, now)]
        return cls(
            relabelled=[now.id for before, now in same if before.reference != now.reference],
            with_other_items=[now.id for before, now in same if before.items != now.items],
            edited=[now.id for before, now in matching.pairs if is_edited(before, now)],
            removed=[case.id for case in matching.removed],
            renumbered=sum(before.id != now.id for before, now in same),
            added=max(len(part.selection) - earlier.data.selected + len(matching.removed), 0),
        )

    def revision(self, earlier: PartSpec, reused: int) -> Revision:
        return Revision(
            time=now(),
            earlier_folder=earlier.folder,
            relabelled=len(self.relabelled),
            edited=len(self.edited),
            renumbered=self.renumbered,
            added=self.added,
            removed=len(self.removed),
            reused=reused,
        )

    def phrases(self) -> Iterator[str]:
        for ids, noun, verb in (
            (self.relabelled, "reference", "changed"),
            (self.with_other_items, "case", "with other criteria or facts"),
            (self.edited, "case", "edited"),
            (self.removed, "case", "removed"),
        ):
            if ids:
                yield f"{pluralize(len(ids), noun)} {verb} (id {some_of(ids, 3)})"
        if self.added:
            yield f"{pluralize(self.added, 'case')} added"
        if self.renumbered:
            yield f"{pluralize(self.renumbered, 'case')} with another id"


def _has_other_examples(earlier: PartSpec, part: Part) -> bool:
    return bool(earlier.settings.definition.get("examples") != part.settings["definition"].get("examples"))


def _summary(earlier: PartSpec, part: Part, changes: _Changes, reused: int, left: int) -> str:
    what = "; ".join(changes.phrases()) or "no prompt or reference of the cases that were run is affected"
    sentences = [f"The data of {part.task.name} has changed: {what}."]
    if _has_other_examples(earlier, part):
        sentences.append("It now has other examples, and they are part of every request.")
    if part.sample and (changes.removed or changes.edited or changes.added):
        sentences.append("The sample is drawn from the data as it is now, by the cases' ids.")
    if reused or left:
        replies = "1 stored reply is" if reused == 1 else f"{reused:,} stored replies are"
        sentences.append(f"{replies} reused, which leaves {pluralize(left, 'case')} to ask.")
    return " ".join(sentences)


def _check_same_outputs(folder: Path, matching: Matching, stored: Records, draft: Draft) -> None:
    """Refuse outputs made elsewhere that answer the run's cases differently. They are another system's."""
    ids = {before.id: now.id for before, now in matching.pairs if is_same_question(before, now)}

    def outputs(records: Records) -> Iterator[tuple[str, int, list[str]]]:
        for case in records.cases():
            if case["outcome"] != Outcome.FAILED:
                own = [call["reply"] for call in records.calls_of(case) if call["role"] == CANDIDATE]
                yield case["case"], case["repeat"], [str(reply.get("items", reply.get("text"))) for reply in own]

    present = {(case, repeat): texts for case, repeat, texts in outputs(draft)}
    kept = [(case, present.get((ids.get(case, ""), repeat)), texts) for case, repeat, texts in outputs(stored)]
    differing = [case for case, given, texts in kept if given not in (None, texts)]
    if differing or not ids:
        cases = f" to {pluralize(len(differing), 'case')} (id {some_of(differing)})" if differing else ""
        raise BedsideError(
            f"{folder} holds a run with other outputs{cases}.\nTo score these, give another --out. {_NOTHING_DONE}"
        )


async def _revised(folder: Path, earlier: PartSpec, part: Part) -> RevisedPart:
    spec = part.spec(_next_folder(earlier))
    with records_of(folder, earlier, all_calls=True) as stored:
        matching = match(list(stored_marks(stored, earlier.former_ids)), await present_marks(part), asked_ids(stored))
        part.former_ids = matching.former_ids
        if matching.former_ids:
            spec.former_ids = matching.former_ids
        if earlier.manual_corrections:
            spec.manual_corrections = corrections_after_edit(earlier.manual_corrections, matching, part)
        with Draft.of(folder, earlier, spec) as draft:
            replayer = _Replayer(part, draft)
            await replayer.replay()
            if earlier.settings.models[CANDIDATE].get("outputs") != part.identities[CANDIDATE].get("outputs"):
                _check_same_outputs(folder, matching, stored, draft)
    part.models[CANDIDATE].release()
    if replayer.estimated:
        spec.stamp = None
    changes, reused = _Changes.of(matching, earlier, part, replayer.finished), len(replayer.reused)
    spec.revisions = [*earlier.revisions, changes.revision(earlier, reused)]
    summary = [_summary(earlier, part, changes, reused, part.size - draft.finished), *on_ended(earlier, spec)]
    return RevisedPart(spec=spec, draft=draft, summary=" ".join(summary))


def _is_another_run(earlier: PartSpec, part: Part, revised: RevisedPart) -> bool:
    """Whether a part has replies that were paid for, of which none would serve, and no examples explain that."""
    candidate = part.models[CANDIDATE]
    if not (candidate.generates or candidate.is_person) or _has_other_examples(earlier, part):
        return False
    return not revised.spec.revisions[-1].reused and any(revised.draft.calls())


def revised_parts(folder: Path, specs: Sequence[PartSpec], parts: Sequence[Part]) -> dict[int, RevisedPart]:
    """The stored parts whose data has changed as they are to be, by their place in the run. Nothing is written.

    A run that would keep none of its replies is refused, since that is other data and not an edit.
    """
    revised = {
        place: run_to_end(_revised(folder, spec, part))
        for place, (spec, part) in enumerate(zip(specs, parts, strict=False))
        if has_other_data(spec, part)
    }
    if len(revised) == len(specs) and all(_is_another_run(specs[at], parts[at], each) for at, each in revised.items()):
        raise BedsideError(
            f"{folder} holds a run on other data: none of its replies answers a request that {parts[0].task.name} "
            f"makes now.\nTo resume it, restore the data. To start a new run, give another --out, or move this "
            f"folder away. {_NOTHING_DONE}"
        )
    return revised
