"""A rater's spreadsheet: writing it as .xlsx or .csv, and reading it back once it is filled in."""

import csv
import re
import unicodedata
from collections.abc import Iterator, Mapping, Sequence
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING

from bedside.catalog.registry import checks
from bedside.core.benchmark import Check
from bedside.core.errors import BedsideError, pluralize
from bedside.files.cells import escape_formula, unescape_formula
from bedside.files.tables import Row, as_text, column_key, read_rows
from bedside.review.blinding import tidy
from bedside.review.folder import Review
from bedside.review.form import COMMENT, UNSURE, Form, Item, Marks, Value
from bedside.review.ratings import Change, Ratings, rater_name

if TYPE_CHECKING:
    from openpyxl.worksheet.worksheet import Worksheet

ITEM, RATER = "item", "rater"
# Each of an item's own questions has a row, with its name, its text and the rater's answer.
QUESTION, STATEMENT, VERDICT = "question", "statement", "verdict"
# In a heading, between a criterion's name and its question.
ASKS = ":"

# Excel shows at most 409 points of a row, so a longer text goes on in the rows below.
_LINES_IN_A_ROW, _POINTS_A_LINE = 25, 15
_TEXT_WIDTH, _RATING_WIDTH, _COMMENT_WIDTH, _CODE_WIDTH, _TITLE_WIDTH = 48, 24, 36, 12, 120
_LONGEST_LIST = 11
_TO_FILL, _HEADING, _RULE = "FFF8E1", "E2F0F8", "9CA8B5"

_UNSURE = (UNSURE, "?", "-", "n/a", "na", "not sure", "cannot tell", "can't tell", "skip")
_VERDICTS = {**dict.fromkeys(("yes", "y", "true", "1", "是"), 1), **dict.fromkeys(("no", "n", "false", "0", "否"), 0)}
_PICKS = {
    **dict.fromkeys(("a", "answer a"), 0),
    **dict.fromkeys(("same", "s", "tie", "equal", "="), 1),
    **dict.fromkeys(("b", "answer b"), 2),
}
# Not "1.000", which may be a thousand.
_WHOLE = re.compile(r"([0-9]{1,3})(?:[.,]0{1,2}|(?:[.,]0+)?e\+?0+)?(?: ?/ ?([0-9]{1,3}))?")
_MOST_FAULTS = 10
_KEEP_COLUMNS = "Keep the row of column names as it was in the sheet that `bedside review sheet` wrote."


def _wrapped(text: str, width: int) -> Iterator[str]:
    """About as a spreadsheet breaks it into lines, with nothing lost."""
    start = used = 0
    for place, character in enumerate(text):
        used += 2 if unicodedata.east_asian_width(character) in "WF" else 1
        if character == "\n" or used >= width:
            end = place + 1 if character == "\n" else text.rfind(" ", start + 1, place + 1) + 1 or place + 1
            yield text[start:end]
            start, used = end, place + 1 - end
    if start < len(text):
        yield text[start:]


def _pieces(text: str) -> list[str]:
    lines = list(_wrapped(text, _TEXT_WIDTH))
    return ["".join(lines[at : at + _LINES_IN_A_ROW]).strip() for at in range(0, len(lines), _LINES_IN_A_ROW)]


class Sheet:
    """The instructions, the columns' names with their questions, and the rater's items with any ratings so far."""

    def __init__(self, form: Form, rater: str, marks: Mapping[str, Marks]) -> None:
        self._form, self._rater, self._marks = form, rater, marks
        widest = max(form.items, key=lambda item: len(item.texts))
        self._texts = list(dict.fromkeys(name for item in (widest, *form.items) for name in item.texts))
        own = [QUESTION, STATEMENT, VERDICT] if form.kinds else []
        self._columns = [ITEM, RATER, *self._texts, *own, *form.criteria, COMMENT]

    def _title(self) -> str:
        lines = [self._form.instructions]
        for name, kind in self._form.kinds.items():
            meanings = " ".join(f'"{verdict}": {meaning}.' for verdict, meaning in kind.verdicts.items())
            lines.append(f"Each {name}: {kind.question} {meanings}")
        how = (
            f'Fill in the columns on the right, with "{UNSURE}" where you cannot tell. '
            "A long text goes on in the rows below it; rate it once. You may send the sheet back unfinished."
        )
        return "\n".join([*lines, how])

    def _heading(self, column: str) -> str:
        criterion = self._form.criteria.get(column)
        return f"{column}{ASKS} {criterion.question} ({self._form.allowed(column)})" if criterion else column

    def _rows(self, item: Item) -> Iterator[dict[str, str]]:
        pieces, marks = {name: _pieces(text) for name, text in item.texts.items()}, self._marks.get(item.code, {})
        filled = {name: self._form.written(name, value) for name, value in marks.items()}
        for place in range(max(map(len, pieces.values()))):
            texts = {name: several[place] for name, several in pieces.items() if place < len(several)}
            yield {ITEM: item.code, RATER: self._rater, **texts, **({} if place else filled)}
        for name, text in item.questions.items():
            yield {ITEM: item.code, RATER: self._rater, QUESTION: name, STATEMENT: text, VERDICT: filled.get(name, "")}

    def _grid(self) -> Iterator[tuple[bool, list[str]]]:
        """Each row, and whether an item begins in it."""
        yield False, [self._title(), *[""] * (len(self._columns) - 1)]
        yield False, list(map(self._heading, self._columns))
        for item in self._form.order_for(self._rater):
            for place, row in enumerate(self._rows(item)):
                yield not place, [row.get(name, "") for name in self._columns]

    def write_csv(self, path: Path) -> None:
        # With a byte-order mark, without which Excel garbles accents.
        with path.open("w", encoding="utf-8-sig", newline="") as file:
            csv.writer(file).writerows(map(escape_formula, cells) for _, cells in self._grid())

    def _width(self, column: str) -> int:
        if column in (*self._form.criteria, VERDICT):
            return _RATING_WIDTH
        if column in (*self._texts, STATEMENT):
            return _TEXT_WIDTH + 4
        return _COMMENT_WIDTH if column == COMMENT else _CODE_WIDTH

    def _put_cells(self, sheet: "Worksheet") -> None:
        from openpyxl.styles import Alignment, Border, PatternFill, Side

        wrap, line = Alignment(wrap_text=True, horizontal="left", vertical="top"), Side("thin", color=_RULE)
        for number, (begins, cells) in enumerate(self._grid(), 1):
            asks = number > 2 and bool(self._form.kinds) and bool(cells[self._columns.index(QUESTION)])
            for place, (name, text) in enumerate(zip(self._columns, cells, strict=True), 1):
                cell, is_rating = sheet.cell(number, place), name in self._form.criteria
                cell.value, cell.alignment = int(text) if is_rating and text.isdecimal() else tidy(text) or None, wrap
                if isinstance(cell.value, str):
                    # Never a formula or an error, also after the cell has been edited.
                    cell.data_type, cell.quotePrefix = "s", escape_formula(text) != text
                if name == COMMENT:
                    cell.number_format = "@"
                if number > 1:
                    cell.border = Border(left=line, top=line if begins else None)
                if number == 2 or (begins and (is_rating or name == COMMENT)) or (asks and name == VERDICT):
                    cell.fill = PatternFill("solid", _HEADING if number == 2 else _TO_FILL)
            widths = [self._width(name) - 2 if number > 1 else _TITLE_WIDTH for name in self._columns]
            lines = max(len(list(_wrapped(text, width))) for text, width in zip(cells, widths, strict=True))
            sheet.row_dimensions[number].height = min(lines + 1, _LINES_IN_A_ROW + 2) * _POINTS_A_LINE

    def _offer_list(self, sheet: "Worksheet", name: str, cells: str) -> None:
        """Give the cells a list of the ratings that the question allows."""
        from openpyxl.worksheet.datavalidation import DataValidation

        if len(options := self._form.options(name)) <= _LONGEST_LIST:
            listed = DataValidation(type="list", formula1=f'"{",".join([*options.values(), UNSURE])}"', sqref=cells)
            listed.allow_blank, listed.showErrorMessage = True, True
            listed.error = f"Give {self._form.allowed(name)}, or {UNSURE}."
            sheet.add_data_validation(listed)

    def _shape_columns(self, sheet: "Worksheet") -> None:
        from openpyxl.utils import get_column_letter

        letters = {name: get_column_letter(place) for place, name in enumerate(self._columns, 1)}
        for name, letter in letters.items():
            sheet.column_dimensions[letter].width = self._width(name)
            if name in self._form.criteria:
                self._offer_list(sheet, name, f"{letter}3:{letter}{sheet.max_row}")
        for kind in self._form.kinds:
            rows = [cell.row for cell in sheet[letters[QUESTION]] if str(cell.value).startswith(f"{kind} ")]
            self._offer_list(sheet, f"{kind} 1", " ".join(f"{letters[VERDICT]}{row}" for row in rows))

    def write_xlsx(self, path: Path) -> None:
        import openpyxl

        from bedside.files.workbooks import workbook_bytes

        book = openpyxl.Workbook()
        book.properties.creator = "Bedside"
        sheet = book.worksheets[0]
        sheet.title, sheet.freeze_panes = "Ratings", "A3"
        self._put_cells(sheet)
        self._shape_columns(sheet)
        sheet.merge_cells("A1:D1")
        path.write_bytes(workbook_bytes(book))


def _plain(text: str) -> str:
    visible = "".join(each for each in unicodedata.normalize("NFKC", text) if unicodedata.category(each) != "Cf")
    return " ".join(visible.casefold().split())


def _verdict_in(word: str, verdicts: Sequence[str]) -> int | None:
    """The place of a verdict that is given as itself, by how it begins, or as a yes or a no."""
    if word in _VERDICTS:
        # Among three verdicts, "no" does not say which of two is meant.
        return 0 if _VERDICTS[word] else 1 if len(verdicts) == 2 else None
    spelt = re.sub(r"[ _-]+", " ", word)
    places = [place for place, verdict in enumerate(verdicts) if verdict.startswith(spelt)]
    return places[0] if len(places) == 1 else None


def value_in(text: str, form: Form, name: str) -> Value | None:
    """A rating on a question as a person types it; None if it is none."""
    word = _plain(text).removeprefix("'").removesuffix(".")
    if word in _UNSURE:
        return UNSURE
    if kind := form.kind_of(name):
        return _verdict_in(word, list(kind.verdicts))
    scale = form.criteria[name].scale
    found = _WHOLE.fullmatch(word)
    if scale is None:
        return (_PICKS if form.choice else _VERDICTS).get(found[1] if found and not found[2] else word)
    fits = found and scale[0] <= int(found[1]) <= scale[1] and found[2] in (None, str(scale[1]))
    return int(found[1]) if found and fits else None


def _letters(text: str) -> str:
    """What is left of a text however it was saved."""
    return re.sub(r"[\W_]+", "", _plain(text))


def _by_bare_names(row: Row) -> Row:
    cells = {column_key(heading.partition(ASKS)[0]): cell for heading, cell in row.cells.items()}
    if len(cells) < len(row.cells):
        raise BedsideError(f"{row.place}: two columns have the same name before their colon. Keep one of them.")
    return Row(row.path, row.number, cells)


class SheetReader:
    """Gathers what the sheets say and the review does not yet hold."""

    def __init__(self, review: Review, stored: Ratings, *, rater: str | None, replace: bool) -> None:
        self._review, self._form = review, review.form
        self._stored, self._rater, self._replace = stored, rater, replace
        self._found: dict[tuple[str, str, str], tuple[str, Value, str]] = {}
        self._faults: list[str] = []
        self._check = checks().get(review.rubric)

    @cached_property
    def _texts(self) -> dict[str, dict[str, str]]:
        return {item.code: {name: _letters(text) for name, text in item.texts.items()} for item in self._form.items}

    @cached_property
    def _statements(self) -> set[str]:
        return {_letters(text) for item in self._form.items for text in item.questions.values()} - {""}

    def _check_of(self, row: Row) -> Check | None:
        """The review's check, if the row is from a benchmark's own table, which names an item by its case and key."""
        check = self._check
        return check if check and row.has("id") and row.has(check.key_column) else None

    def _item_by_key(self, row: Row, check: Check) -> Item:
        case, key, heading = row.id("id"), as_text(row.get(check.key_column)), check.key_heading
        items = (self._form.by_code[source.item] for source in self._review.key if source.item and source.case == case)
        alike = [item for item in items if self._texts[item.code][heading] == _letters(key)]
        exact = [item for item in alike if item.answers[heading] == unescape_formula(key).strip()]
        if len(found := exact or alike) != 1:
            raise BedsideError(
                f"{row.place}: the review does not have this {heading} exactly once. "
                "Draw it from the export's run alone, with the export's --sample and --seed."
            )
        return found[0]

    def _item(self, row: Row) -> Item:
        if check := self._check_of(row):
            return self._item_by_key(row, check)
        item = self._form.by_code.get(_plain(as_text(row.get(ITEM))))
        if item is None:
            raise BedsideError(
                f"{row.place}: the item's code is {'not of this review' if row.get(ITEM) else 'missing'}. "
                "Restore the code, or name the review that this sheet came from."
            )
        for name, own in self._texts[item.code].items():
            shown = _letters(as_text(row.get(name)))
            if shown not in own and any(shown in texts.get(name, "") for texts in self._texts.values()):
                raise BedsideError(
                    f'{row.place}: "{name}" holds the text of another item, so the rating could go to the wrong one. '
                    "Some columns were sorted or moved without the others; undo that."
                )
        return item

    def _own_question(self, row: Row) -> str:
        """The name of the question that a row's verdict answers."""
        questions, name = self._item(row).questions, _plain(as_text(row.get(QUESTION)))
        if name not in questions:
            raise BedsideError(
                f'{row.place}: there is a "{VERDICT}", but "{QUESTION}" names none of this item\'s. '
                f"Put the verdict in the row of its {STATEMENT}, and leave that column as it was."
            )
        shown = _letters(as_text(row.get(STATEMENT)))
        if shown != _letters(questions[name]) and shown in self._statements:
            raise BedsideError(
                f'{row.place}: "{STATEMENT}" holds the text of another question, so the verdict could go to the wrong '
                "one. Some columns were sorted or moved without the others; undo that."
            )
        return name

    def _marks(self, row: Row) -> Iterator[tuple[str, Value]]:
        columns = {name: name for name in self._form.criteria}
        if self._form.kinds and _plain(as_text(row.get(VERDICT))):
            columns[self._own_question(row)] = VERDICT
        for name, column in columns.items():
            if _plain(text := as_text(row.get(column))):
                if (value := value_in(text, self._form, name)) is None:
                    # The cell is not quoted: it may hold case text.
                    raise BedsideError(
                        f'{row.place}: "{column}" is not {self._form.allowed(name)}. Correct it, or write {UNSURE}.'
                    )
                yield name, value
        if comment := tidy(unescape_formula(as_text(row.get(COMMENT)))):
            yield COMMENT, comment

    def _rater_of(self, row: Row) -> str:
        try:
            return self._rater or rater_name(unescape_formula(as_text(row.get(RATER))))
        except BedsideError:
            raise BedsideError(
                f"{row.place}: the rater's name is missing or unfit. Fill it in, or give --rater."
            ) from None

    def _add(self, row: Row) -> bool:
        if not (marks := dict(self._marks(row))):
            return False
        item, rater = self._item(row), self._rater_of(row)
        for name, value in marks.items():
            _, earlier, place = self._found.get(key := (rater.casefold(), item.code, name), (rater, value, row.place))
            if name == COMMENT and earlier != value:
                value = earlier if str(value) in str(earlier) else f"{earlier}\n{value}"
            elif earlier != value:
                raise BedsideError(
                    f'{row.place}: {rater} gave this item another "{name}" in {place}. '
                    "Keep one. If two people filled in copies of one sheet, read each with its own --rater."
                )
            self._found[key] = rater, value, row.place
        return True

    def read(self, path: Path) -> None:
        filled = False
        asked = [QUESTION, VERDICT, *self._form.criteria] if self._form.kinds else list(self._form.criteria)
        for row in map(_by_bare_names, read_rows(path, [ITEM, RATER, *asked, COMMENT])):
            for column in ("id" if self._check_of(row) else ITEM, *asked):
                row.require(column, _KEEP_COLUMNS)
            try:
                filled |= self._add(row)
            except BedsideError as error:
                filled = True
                self._faults.append(str(error))
        if not filled:
            self._faults.append(f"{path} holds no rating. Name the sheet as the rater saved it.")

    def changes(self) -> Sequence[Change]:
        new: dict[tuple[str, str], dict[str, Value]] = {}
        for (_, code, name), (rater, value, place) in self._found.items():
            stored = self._stored.of(rater).get(code, {}).get(name)
            if stored is not None and _plain(str(stored)) == _plain(str(value)):
                continue
            if stored is not None and not self._replace:
                self._faults.append(
                    f'{place}: the review holds another "{name}" by {rater} for this item. '
                    "Give --replace to take the sheet's, or --rater if someone else filled it in."
                )
            new.setdefault((rater, code), {})[name] = value
        if self._faults:
            more = [f"And {pluralize(rest, 'more fault')}."] if (rest := len(self._faults[_MOST_FAULTS:])) else []
            raise BedsideError("\n".join([*self._faults[:_MOST_FAULTS], *more, "Nothing was read."]))
        return [Change(rater, code, marks) for (rater, code), marks in new.items()]
