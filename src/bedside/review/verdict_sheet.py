"""The raters' verdicts in a targeted review, as a sheet for `bedside correct`."""

import shlex
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from bedside.core.blocks import as_line
from bedside.core.corrector import BadValueError
from bedside.core.encoding import digest
from bedside.core.errors import BedsideError, pluralize, some_of
from bedside.core.roles import CANDIDATE
from bedside.core.undecided import UNDECIDED
from bedside.files.table_writer import Rows, as_cell
from bedside.files.tables import as_text
from bedside.review.blinding import mentions
from bedside.review.folder import Mistake, Review
from bedside.review.form import COMMENT
from bedside.review.mistakes import RIGHT, Standings, identity_of
from bedside.review.ratings import Ratings
from bedside.scoring.answers.record.record import NOT_STATED
from bedside.scoring.text.lexicon import VALUES
from bedside.scoring.text.numerals import number_places, plain_numbers
from bedside.scoring.text.prose import Prose
from bedside.store.correction_sheet import CHECK, Cell, SheetRow, check_of
from bedside.store.journal import CaseRecord
from bedside.store.ledger import Ledger
from bedside.store.manifest import Column, Signature
from bedside.store.records import Records, records_of
from bedside.store.rows import TallyRow, scored_row
from bedside.store.run import StoredPart, StoredRun
from bedside.store.tallies import stored_scorer

_COLUMNS = (
    "task", "id", "repeat", "field", "raters_say", "read_as", "present_reference",
    "reference", "answer", "right", "why", "by", "output", CHECK,
)  # fmt: skip
_TRIAL = Signature(by="", time="", why="")

_FILLED, _AGREED, _UNRATED = "filled", "agreed", "unrated"
_DISPUTED, _UNFIT, _CHANGED = "disputed", "unfit", "changed"
_ONE_SIDED = "Answers that were scored as right were not checked, so such corrections can only raise a score."
_OUTCOMES = {
    _FILLED: "Filled in from the raters' verdicts: {}.",
    _AGREED: "Already scored as the raters say: {}.",
    _DISPUTED: "Left blank for you to settle, since the raters disagree: {}.",
    _UNFIT: (
        "Left blank, since the verdict does not say what to correct: {}. "
        "Where the reply was misread, fill in `answer`, and where the reference is wrong, `reference`."
    ),
    _CHANGED: "Left out, since the reply or the reference has changed since the draw: {}.",
    _UNRATED: "Without a verdict so far: {}.",
}


def _reply_of(records: Records, case: CaseRecord) -> Any:
    replies = [call["reply"] for call in records.calls_of(case) if call["role"] == CANDIDATE]
    return replies[-1].get("items", replies[-1].get("text")) if replies else ""


def _names(reply: str, value: Any) -> bool:
    """Whether a reply has this number or these words anywhere. A list is never named, since it may have more."""
    if isinstance(value, int | float) and not isinstance(value, bool):
        return any(place.value == value for place in number_places(Prose(plain_numbers(reply), VALUES)))
    return isinstance(value, str) and mentions(reply, value)


class _Trial:
    """Finds the cells that give a case the raters' verdict, by trying them in memory as `bedside correct` would."""

    def __init__(self, part: StoredPart, records: Records) -> None:
        self._part, self._records = part, records
        self.standings, self._ledger = Standings(part), Ledger(part, records)
        self._scorer = stored_scorer(part.run.folder, part.spec, part.rules)
        self._fields = self.standings.corrector.fields if self.standings.corrector else ()

    def _fields_at_stake(self, row: TallyRow, *, right: bool) -> list[str | None]:
        """What a verdict on the whole answer is about. Of a record, "wrong" names a field only if just one is open."""
        if not self._fields:
            return [None]
        if right:
            return [name for name in self._fields if row["tally"].get(f"{name}_accuracy") == 0]
        undecided: list[str | None] = [name for name in self._fields if f"{UNDECIDED}{name}_accuracy" in row["tally"]]
        return undecided if len(undecided) == 1 else []

    def _is_accepted(self, case: CaseRecord, cell: Cell) -> bool:
        blank = dict.fromkeys(("run", "task", "field", "why", "by", "check", "output"), "")
        row = SheetRow(
            number=0,
            id=case["case"],
            repeat=str(case["repeat"]),
            cells=[cell],
            is_doubtful=False,
            exported=None,
            **blank,
        )
        try:
            self._ledger.correct(row, cell, _TRIAL)
        except BadValueError:
            return False
        return True

    def _cell(self, case: CaseRecord, row: TallyRow, column: Column, field: str | None, *, right: bool) -> Cell | None:
        if column == "right":
            return Cell(column=column, field=field, value="yes" if right else "no")
        corrector = self.standings.corrector
        answer = corrector.right_answer(case["reference"]) if corrector else case["reference"]
        value = answer[field] if field else answer
        # A "yes" to a reply that plainly says something else may mean "near enough", or that the reference is wrong.
        # To store the reference as what it says would falsify errors, confusions and any later change of the label.
        if "unreadable" not in row and not _names(as_text(as_cell(_reply_of(self._records, case))), value):
            return None
        return Cell(column=column, field=field, value=NOT_STATED if value is None else as_text(as_cell(value)))

    def cells_for(self, case: CaseRecord, row: TallyRow, *, right: bool) -> list[Cell]:
        """The cells after which the case is scored as the raters say. There are none if no cell does that."""
        assert self._scorer
        fields = self._fields_at_stake(row, right=right)
        # A verdict alone claims least. The ledger may take one that moves only a judge's score, so the answer is next.
        attempts: list[list[Column]] = [["right", "answer"], ["answer"]] if right else [["right"]]
        for columns in attempts:
            cells = []
            for field in fields:
                offered = (self._cell(case, row, column, field, right=right) for column in columns)
                if cell := next((each for each in offered if each and self._is_accepted(case, each)), None):
                    cells.append(cell)
            corrected = self._ledger.corrected(case["case"], case["repeat"])
            rescored = scored_row(corrected, self._records, self._scorer, self._part.spec, self._part.rules)
            if _is_scored_as(self.standings.of(rescored), right=right):
                return cells
        return []


def _is_scored_as(standing: str | None, *, right: bool) -> bool:
    return standing == RIGHT if right else standing in ("wrong", "unreadable")


@dataclass(frozen=True)
class VerdictSheet:
    """The sheet's rows, and for each way in which a drawn answer can end, a sentence with their number."""

    table: Rows
    summary: list[str]


def _part_in(run: StoredRun, drawn: Sequence[tuple[str, str, Mistake]]) -> StoredPart:
    identities = {mistake.part for _, _, mistake in drawn}
    part = next((each for each in run.parts() if identity_of(each) in identities), None)
    if part is None:
        runs = some_of(dict.fromkeys(mistake.run for _, _, mistake in drawn))
        raise BedsideError(f"The review has no answer of {run.folder}. Name a run that it has answers of: {runs}.")
    if part.spec.scorer is None or part.rules != "corrected":
        raise BedsideError(
            f"`bedside correct` cannot change {run.folder}, which is of a Python task or under the paper rules.\n"
            "`bedside review export` gives the ratings."
        )
    return part


class _Sheet:
    def __init__(self, review: Review, ratings: Ratings, part: StoredPart, records: Records) -> None:
        self._review, self._ratings, self._part, self._records = review, ratings, part, records
        self._trial = _Trial(part, records)
        self.outcomes = Counter[str]()
        # Whether a verdict overturns a wrong answer, rather than settles an open one.
        self.overturns = False

    def _by_rater(self, item: str, name: str) -> dict[str, Any]:
        marks = ((rater, items.get(item, {})) for rater, items in sorted(self._ratings.by_rater.items()))
        return {rater: each[name] for rater, each in marks if name in each}

    def _outcome(self, case: CaseRecord, row: TallyRow, verdicts: set[bool]) -> tuple[str, list[Cell]]:
        if len(verdicts) != 1:
            return _DISPUTED if verdicts else _UNRATED, []
        (right,) = verdicts
        if _is_scored_as(self._trial.standings.of(row), right=right):
            return _AGREED, []
        cells = self._trial.cells_for(case, row, right=right)
        return _FILLED if cells else _UNFIT, cells

    def rows_for(self, case_id: str, item: str, mistake: Mistake) -> Iterator[Mapping[str, Any]]:
        """A row for each cell to fill in, or one for the lead if there is a dispute or a comment."""
        row = self._trial.standings.rows.get((case_id, mistake.repeat))
        case = row and self._records.case(row["index"], row["repeat"])
        if not (row and case and digest([case["digest"], case["result"]]) == mistake.seen):
            self.outcomes[_CHANGED] += 1
            return
        form, question = self._review.form, self._review.form.verdict_question or ""
        given, comments = self._by_rater(item, question), self._by_rater(item, COMMENT)
        verdicts = {rater: bool(value) for rater, value in given.items() if isinstance(value, int)}
        outcome, cells = self._outcome(case, row, set(verdicts.values()))
        self.outcomes[outcome] += 1
        self.overturns |= bool(cells) and all(verdicts.values()) and mistake.kind != "undecided"
        about = {
            "task": self._part.task,
            "id": case_id,
            "repeat": mistake.repeat,
            "raters_say": "; ".join(f"{rater}: {form.written(question, value)}" for rater, value in given.items()),
            "read_as": as_line(row.get("answer")),
            "present_reference": as_line(case["reference"]),
            "why": " ".join(["Rated in a review.", *(f"{rater}: {text}" for rater, text in comments.items())]),
            # With these two, `bedside correct` refuses the sheet for any other run or data.
            "output": _reply_of(self._records, case),
            CHECK: check_of(case),
        }
        for cell in cells:
            yield about | {"field": cell.field, cell.column: cell.value, "by": ", ".join(verdicts)}
        if outcome in (_DISPUTED, _UNFIT) or (comments and not cells):
            yield about


def verdict_sheet(review: Review, ratings: Ratings, run: StoredRun) -> VerdictSheet:
    """The corrections of one run on which all the raters who gave a verdict agree."""
    drawn = [
        (source.case, source.item or "", answer.mistake)
        for source in review.key
        for answer in source.answers
        if answer.mistake
    ]
    part = _part_in(run, drawn)
    identity = identity_of(part)
    with records_of(run.folder, part.spec, all_calls=True) as records:
        sheet = _Sheet(review, ratings, part, records)
        rows = [row for each in drawn if each[2].part == identity for row in sheet.rows_for(*each)]
    counts = sheet.outcomes
    summary = [words.format(pluralize(counts[each], "answer")) for each, words in _OUTCOMES.items() if counts[each]]
    if sheet.overturns:
        summary.append(_ONE_SIDED)
    return VerdictSheet(Rows(rows, _COLUMNS), summary)


def commands_for(folder: Path, review: Review) -> list[str]:
    """The commands that take a targeted review's verdicts into its runs. A random review has none."""
    runs = dict.fromkeys(answer.mistake.run for source in review.key for answer in source.answers if answer.mistake)
    commands = []
    for number, run in enumerate(runs, 1):
        sheet = f"corrections-{number}.xlsx"
        commands.append(shlex.join(["bedside", "review", "corrections", str(folder), run, "--out", sheet]))
        commands.append(shlex.join(["bedside", "correct", run, sheet]))
    return commands
