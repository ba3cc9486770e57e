"""Applying a sheet of corrections to stored runs: all of it, or nothing."""

import logging
from collections import Counter, defaultdict
from collections.abc import Sequence
from contextlib import ExitStack, suppress
from dataclasses import dataclass
from pathlib import Path

from bedside.analysis.results import under_other_rules
from bedside.core.corrector import BadValueError
from bedside.core.errors import BedsideError, did_you_mean, pluralize, some_of
from bedside.files.tables import column_key
from bedside.runner.folder import editing
from bedside.store.correction_sheet import COLUMNS, NOTHING_CHANGED, SheetRow, read_sheet
from bedside.store.ledger import Ledger
from bedside.store.manifest import FORMAT, Signature, now, write_manifest
from bedside.store.records import records_of
from bedside.store.run import StoredPart, StoredRun
from bedside.store.tallies import store_scoring, stored_scorer, update_tallies

_log = logging.getLogger("bedside")

_NOUNS = {"reference": "reference", "answer": "answer", "right": "verdict"}


def _refusal_of(part: StoredPart) -> str | None:
    """Why no case of the part can be corrected, if none can."""
    if part.spec.scorer is None:
        return (
            f"{part.task} is scored by its own Python code, which a stored run does not have; "
            "correct the references in its data and repeat the run's command, which reuses the replies"
        )
    if part.rules != "corrected":
        return "the paper rules reproduce the original code and data; repeat the run's command with --rules corrected"
    return None


class _Parts:
    """The parts that a sheet may be about. A part is read only once a row could be about it."""

    def __init__(self, runs: Sequence[StoredRun], stack: ExitStack) -> None:
        self._stack = stack
        self._all = [part for run in runs for part in run.parts()]
        self._by_task = defaultdict[str, list[StoredPart]](list)
        for part in self._all:
            for name in {column_key(part.task), column_key(part.task.rpartition("/")[2])}:
                self._by_task[name].append(part)
        self._tasks = list(dict.fromkeys(part.task for part in self._all))
        self._ids_without_zeros: set[str] | None = None
        self.ledgers: dict[StoredPart, Ledger] = {}

    def _ledger(self, part: StoredPart) -> Ledger:
        if part not in self.ledgers:
            records = self._stack.enter_context(records_of(part.run.folder, part.spec, all_calls=True))
            self.ledgers[part] = Ledger(part, records)
        return self.ledgers[part]

    def with_case(self, row: SheetRow) -> list[Ledger]:
        """The ledgers of the parts that have a row's case. They are all of one task."""
        if not row.id:
            raise BadValueError("the id is blank")
        parts = self._by_task.get(column_key(row.task), []) if row.task else self._all
        if not parts:
            hint = did_you_mean(row.task, self._tasks)
            raise BadValueError(f"the `task` is not one of: {some_of(self._tasks)}.{hint}".rstrip("."))
        if refusal := next(filter(None, map(_refusal_of, parts)), None):
            raise BadValueError(refusal if len({part.task for part in parts}) == 1 else "add a column `task`")
        found = [ledger for part in parts if (ledger := self._ledger(part)).has(row.id)]
        if not found:
            raise BadValueError(self._why_unknown(row.id))
        if len(tasks := {ledger.task for ledger in found}) > 1:
            raise BadValueError(f"{some_of(sorted(tasks))} each have a case with this id; say which in a column `task`")
        if len(found) > 1 and len({ledger.digest_of(row.id) for ledger in found}) > 1:
            raise BadValueError("the runs have different cases with this id; correct them one by one")
        return found

    def _why_unknown(self, case: str) -> str:
        if self._ids_without_zeros is None:
            self._ids_without_zeros = {each.lstrip("0") for ledger in self.ledgers.values() for each in ledger.ids}
        unknown = f'no case that was run has the id "{case[:40]}"'
        if case.isdecimal() and case.lstrip("0") in self._ids_without_zeros:
            return f"{unknown}, but one differs only in its leading zeros; format the column as text, and type them"
        return f"{unknown}; use the ids that `bedside export` gives"


@dataclass(frozen=True, kw_only=True)
class _Fault:
    row: int
    problem: str


def _with_reply(row: SheetRow, ledgers: Sequence[Ledger]) -> Ledger:
    """Of the ledgers that have a row's case, the one whose reply the row is about."""
    meant = ledgers if len(ledgers) == 1 else [ledger for ledger in ledgers if ledger.is_in(row.run)]
    if len(meant) != 1:
        raise BadValueError(
            "it is about one run's reply, and several runs have this case; "
            "name that run's folder, in the command or in a column `run`"
        )
    return meant[0]


def _apply_row(row: SheetRow, parts: _Parts, signature: Signature, *, undo: bool) -> None:
    ledgers = parts.with_case(row)
    if undo:
        for ledger in ledgers:
            ledger.take_back(
                row, signature, only_references=bool(row.run) and len(ledgers) > 1 and not ledger.is_in(row.run)
            )
        return
    # A verdict is on the answer and the reference as this row leaves them.
    for cell in sorted(row.cells, key=lambda cell: COLUMNS.index(cell.column)):
        try:
            for ledger in ledgers if cell.column == "reference" else [_with_reply(row, ledgers)]:
                ledger.correct(row, cell, signature)
        except BadValueError as error:
            raise BadValueError(f"`{cell.heading}` cannot be applied: {error}") from None


def _apply_sheet(sheet: Path, parts: _Parts, by: str, *, undo: bool) -> None:
    time, faults = now(), []
    for row in read_sheet(sheet, needs_values=not undo):
        try:
            _apply_row(row, parts, Signature(by=row.by or by, time=time, why=row.why), undo=undo)
        except BadValueError as error:
            faults.append(_Fault(row=row.number, problem=str(error)))
    if faults:
        first, *others = faults
        problem = first.problem if first.problem.endswith("?") else f"{first.problem}."
        rows = some_of((fault.row for fault in others), 20)
        more = f"\n{pluralize(len(others), 'more row')} cannot be applied either: {rows}." if others else ""
        raise BedsideError(f"{sheet}, row {first.row}: {problem}{more}\n{NOTHING_CHANGED}")


def _store(run: StoredRun, ledgers: dict[StoredPart, Ledger]) -> None:
    """Write a run's new corrections. The manifest has them all, so they come into force together."""
    own = {part: ledger for part, ledger in ledgers.items() if part.run is run and ledger.changes}
    if not own:
        return
    for part, ledger in own.items():
        part.spec.manual_corrections = ledger.corrections
    run.manifest.format = FORMAT
    write_manifest(run.folder, run.manifest)
    with suppress(OSError):  # Tallies that do not fit on the disk are worked out whenever the run is read.
        for each in (each for part in own for each in (part, *under_other_rules(part))):
            scorer = stored_scorer(run.folder, each.spec, each.rules)
            assert scorer
            store_scoring(run.folder, each.spec, scorer, each.rules)


def _summary(changes: Counter[str], runs: int) -> str:
    corrected = ", ".join(pluralize(changes[column], noun) for column, noun in _NOUNS.items() if changes[column])
    sentences = [f"Corrected: {corrected}."] if corrected else []
    if changes["taken back"]:
        sentences.append(f"Taken back: {pluralize(changes['taken back'], 'correction')}.")
    if sentences and runs > 1:
        sentences.append(f"These are the sums over {runs} runs.")
    return " ".join(sentences) or "The sheet changes nothing: each of its filled cells says what the run already has."


def apply_corrections(folders: Sequence[Path], sheet: Path, *, by: str, undo: bool) -> None:
    """Apply a sheet to each of the runs that has its cases, or with `undo` take back what it names."""
    try:
        with ExitStack() as stack:
            runs = [StoredRun(folder, stack.enter_context(editing(folder))) for folder in folders]
            for folder in folders:
                update_tallies(folder)
            parts = _Parts(runs, stack)
            _apply_sheet(sheet, parts, by, undo=undo)
            for run in runs:
                _store(run, parts.ledgers)
    except OSError as error:
        raise BedsideError(
            f"{error.filename or folders[0]} cannot be written: {error.strerror}.\n"
            "Free some space, or correct a copy of the run that you can write to."
        ) from None
    changed = {part.run for part, ledger in parts.ledgers.items() if ledger.changes}
    _log.info("%s", _summary(sum((ledger.changes for ledger in parts.ledgers.values()), Counter[str]()), len(changed)))
