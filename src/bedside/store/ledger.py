"""A part's corrections while a sheet is applied to them: what each cell changes, and what it leaves as it is."""

from collections import Counter, defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from bedside.core.calls import Outcome
from bedside.core.corrector import BadValueError
from bedside.core.encoding import as_stored, digest
from bedside.core.errors import some_of
from bedside.core.roles import CANDIDATE
from bedside.core.task import Score, reads_unlabelled
from bedside.core.undecided import UNDECIDED, same_metric_of
from bedside.scoring.answers.text import Text
from bedside.store.cell_reader import HAS_FAILED, CellReader, is_same, words_of
from bedside.store.correction_sheet import CHECK, NOTHING, Cell, SheetRow, check_of
from bedside.store.journal import CaseRecord
from bedside.store.manifest import Column, Ending, ManualCorrection, Signature
from bedside.store.manual_corrections import as_run, corrected_case, part_of, verdict_column, with_verdicts
from bedside.store.records import Records
from bedside.store.rows import score_before_judges
from bedside.store.run import StoredPart


@dataclass(frozen=True)
class _Place:
    """What one correction is about. A reference is the same for all repeats, so it has none."""

    case: str
    column: Column
    field: str | None
    repeat: int | None


class Ledger:
    """All of a part's corrections, to which cells are added one by one. A cell that does not fit raises BadValueError.

    `records` must have all the calls. `changes` counts what was corrected, by its column, and what was "taken back".
    """

    def __init__(self, part: StoredPart, records: Records) -> None:
        self._part, self._spec, self._records = part, part.spec, records
        self._cells = CellReader(part)
        self._scorer, self._corrector = self._cells.scorer, self._cells.corrector
        self.corrections = list(part.spec.manual_corrections)
        self.changes = Counter[str]()
        # For each case, where in `corrections` those are that count.
        self._in_force = defaultdict[str, dict[_Place, int]](dict)
        for number, each in enumerate(self.corrections):
            if each.ending is None:
                self._in_force[each.case][_Place(each.case, each.column, each.field, each.repeat)] = number
        self._units = defaultdict[str, dict[int, int]](dict)
        for case in records.cases():
            self._units[case["case"]][case["repeat"]] = case["index"]
        self._last: tuple[CaseRecord, Score] | None = None
        self._typed: dict[_Place, tuple[int, Any]] = {}

    @property
    def task(self) -> str:
        return self._part.task

    @property
    def ids(self) -> Iterator[str]:
        return iter(self._units)

    def is_in(self, run: str) -> bool:
        """Whether the part is of the run that an export names so, which is by the end of its path."""
        return bool(run) and self._part.run.folder.resolve().as_posix().endswith("/" + run.strip("./"))

    def has(self, case: str) -> bool:
        return case in self._units

    def digest_of(self, case: str) -> str:
        """The digest that a case has in the data."""
        repeat, index = next(iter(self._units[case].items()))
        return as_run(self._records.case(index, repeat))["digest"]

    # Cases as they stand

    def corrected(self, case_id: str, repeat: int, *, without: tuple[Column, ...] = ()) -> CaseRecord:
        """A case with the corrections so far, `without` those of some columns."""
        stored = as_run(self._records.case(self._units[case_id][repeat], repeat))
        in_force = self._in_force[case_id].items()
        return corrected_case(stored, (self.corrections[at] for place, at in in_force if place.column not in without))

    def _repeat(self, row: SheetRow, column: Column) -> int:
        """The repeat that a cell is about. For a reference, any will do that has a reply."""
        repeats = self._units[row.id]
        if column == "reference":
            return max(repeats, key=lambda repeat: self._records.is_finished(repeats[repeat], repeat))
        if not row.repeat and self._spec.settings.repeats == 1:
            return 0
        if not (row.repeat.isascii() and row.repeat.isdigit() and len(row.repeat) < 5 and int(row.repeat) in repeats):
            raise BadValueError(f"the column `repeat` must say which reply is meant: {some_of(sorted(repeats))}")
        return int(row.repeat)

    def _score(self, case: CaseRecord) -> Score:
        """A case's score. The last is remembered, since a row has a cell for each field of a record."""
        assert self._scorer
        if self._last is None or self._last[0] != case:
            kind, with_reader = self._spec.scorer_kind, bool(self._part.reader)
            self._last = (
                case,
                score_before_judges(case, self._records, self._scorer, kind=kind, with_reader=with_reader),
            )
        return self._last[1]

    def _value(self, case: CaseRecord, column: Column) -> Any:
        """A case's whole reference or answer."""
        if column == "reference":
            return case["reference"]
        if case["reference"] is None and not reads_unlabelled(self._scorer):
            raise BadValueError("this case has no reference, and is in no score; give it a `reference`")
        return None if case["outcome"] == Outcome.FAILED else as_stored(self._score(case).answer)

    # Checks

    def _check_case(self, row: SheetRow, case: CaseRecord, column: Column) -> None:
        """Refuse a change to a case that has no reply, or that is not the one that the person saw."""
        if row.check and row.check != check_of(case):
            raise BadValueError(
                "the sheet was written for other data, in which this id may be another case; "
                f"write it again, or remove its column `{CHECK}` if the ids still hold"
            )
        later = self._spec.revisions[row.exported.revision :] if row.exported else ()
        if any(each.relabelled or each.edited or each.renumbered for each in later):
            raise BadValueError(
                "the run was exported before its data was edited, so this cell may be out of date; "
                "export it again, or copy the ids and the cells that you changed to a new sheet"
            )
        if case["outcome"] == Outcome.FAILED:
            raise BadValueError(HAS_FAILED)
        if column == "reference":
            return
        if column == "answer" and self._spec.item_rubrics and isinstance(self._scorer, Text):
            raise BadValueError(
                "the judges check the text as it was written, so their scores would not follow; "
                "to score another text, give it to `bedside score`"
            )
        if column == "right" and getattr(self._scorer, "needs_no_reference", False):
            raise BadValueError(
                "the task has no `reference`, so no answer is right or wrong; "
                "to have people check what a judge found, use `bedside review`"
            )
        if not case["answered"]:
            raise BadValueError("the model gave no reply to this case, so there is nothing to read or to judge")
        own = [call["reply"] for call in self._records.calls_of(case) if call["role"] == CANDIDATE]
        if row.output.strip() and own and words_of(row.output) != words_of(own[-1].get("items", own[-1].get("text"))):
            raise BadValueError(
                "the row's `output` is not this run's reply, and a reply cannot be corrected; "
                "export this run, and leave that column as it is"
            )

    def _check_agrees(self, row: SheetRow, place: _Place, value: Any) -> None:
        number, earlier = self._typed.setdefault(place, (row.number, value))
        if not is_same(earlier, value):
            raise BadValueError(f"row {number} gives this case another one; make the two agree")

    # Changes

    def _end(self, place: _Place, ending: Ending, signature: Signature) -> None:
        at = self._in_force[place.case].pop(place)
        self.corrections[at] = self.corrections[at].end(ending, signature)
        if ending == "taken back":
            self.changes[ending] += 1
        if place.column != "right":
            self._end_verdicts(place, signature)

    def _end_verdicts(self, changed: _Place, signature: Signature) -> None:
        """A verdict was on one answer against one reference, and ends when either is changed."""
        for place in list(self._in_force[changed.case]):
            is_on_it = changed.repeat in (None, place.repeat) and place.field in (None, changed.field)
            if place.column == "right" and is_on_it:
                self._end(place, "lapsed", signature.model_copy(update={"why": f"its {changed.column} was changed"}))

    def _set(
        self, place: _Place, case: CaseRecord, was: Any, now: Any, signature: Signature, *, doubtful: bool = False
    ) -> None:
        """Make `now` the value that counts. To give the value that it had without any correction takes that back."""
        is_original = is_same(was, now)
        if place in self._in_force[place.case]:
            self._end(place, "taken back" if is_original else "replaced", signature)
        if is_original:
            return
        if place.column != "right":
            self._end_verdicts(place, signature)
        about = ({"field": place.field} if place.field else {}) | ({"doubtful": True} if doubtful else {})
        of_reply = {} if place.repeat is None else {"repeat": place.repeat, "result": digest(case["result"])}
        what = {"case": place.case, "digest": as_run(case)["digest"], "column": place.column, **about, **of_reply}
        self._in_force[place.case][place] = len(self.corrections)
        self.corrections.append(ManualCorrection.model_validate({**what, "was": was, "now": now, "made": signature}))
        self.changes[place.column] += 1

    def _correct_value(self, row: SheetRow, cell: Cell, signature: Signature) -> None:
        column, field, repeat = cell.column, cell.field, self._repeat(row, cell.column)
        case = self.corrected(row.id, repeat)
        present = self._value(case, column)
        now = self._cells.read(cell, case, present)
        place = _Place(row.id, column, field, None if column == "reference" else repeat)
        # An export repeats a reference in each row of its case, and two people may each edit a copy of it.
        # A cell that nobody touched must neither contradict an edited one nor undo it.
        was_uncorrected = row.exported and column not in row.exported.corrected
        if is_same(part_of(present, field), now):
            if not was_uncorrected:
                self._check_agrees(row, place, now)
            return
        self._cells.needed_corrector()
        original = part_of(self._value(self.corrected(row.id, repeat, without=(column, "right")), column), field)
        if was_uncorrected and is_same(original, now):
            return
        self._check_agrees(row, place, now)
        self._check_case(row, case, column)
        self._set(place, case, original, now, signature, doubtful=row.is_doubtful and column == "reference")

    def _correct_verdict(self, row: SheetRow, cell: Cell, signature: Signature) -> None:
        if (right := cell.as_verdict()) is None:
            raise BadValueError("write yes or no")
        place = _Place(row.id, "right", self._cells.field(cell.field), repeat := self._repeat(row, "right"))
        self._check_agrees(row, place, right)
        if place in self._in_force[row.id] and self.corrections[self._in_force[row.id][place]].now == right:
            return
        case = self.corrected(row.id, repeat, without=("right",))
        self._check_case(row, case, "right")
        if case["reference"] is None:
            raise BadValueError("this case has no reference, and is in no score; give it a `reference`")
        self._set(place, case, self._verdict_before(case, place.field, right=right), right, signature)

    def _verdict_before(self, case: CaseRecord, field: str | None, *, right: bool) -> bool | None:
        """The rule's verdict on a case, or None if it has none that a person's would merely repeat."""
        score = self._score(case)
        if not field and verdict_column(self._spec.scales):
            return None
        if self._corrector and self._corrector.fields and not field:
            raise BadValueError("say which field it is of, in a column `field`")
        column = f"{field}_accuracy" if field else same_metric_of(self._scorer) or "accuracy"
        by_rule = bool(score.tally[column]) if column in score.tally else None
        if with_verdicts(score, case, self._corrector, {field: right}) is not None:
            is_open = score.undecided and (not field or UNDECIDED + column in score.undecided.gains())
            return None if is_open else by_rule
        if by_rule == right:
            return right
        if self._corrector is None:
            raise BadValueError(f"it settles a verdict that is undecided, and {self.task} has left none open here")
        raise BadValueError(
            "it settles a verdict that is undecided, and this one follows from the answer and the reference; "
            f"correct the `answer` or the `reference`, or write {NOTHING} as the answer if the reply gives none"
        )

    def correct(self, row: SheetRow, cell: Cell, signature: Signature) -> None:
        if cell.column == "right":
            self._correct_verdict(row, cell, signature)
        else:
            for each in self._cells.by_field(cell):
                self._correct_value(row, each, signature)

    def take_back(self, row: SheetRow, signature: Signature, *, only_references: bool) -> None:
        """End the corrections that a row's filled cells are about, or all of its case's if it has no such cell."""
        named = {(cell.column, self._cells.field(cell.field)) for cell in row.cells}
        field = self._cells.field(row.field or None)
        # Verdicts first, since they would otherwise lapse with their answers.
        for place in sorted(self._in_force[row.id], key=lambda place: place.column != "right"):
            is_named = not named.isdisjoint({(place.column, place.field), (place.column, None)})
            is_meant = is_named if named else field in (None, place.field)
            if (
                is_meant
                and (place.column == "reference" or not only_references)
                and place in self._in_force[row.id]
                and (place.repeat is None or row.repeat in ("", str(place.repeat)))
            ):
                self._end(place, "taken back", signature)
