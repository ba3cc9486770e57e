"""The options of a multiple-choice case: found in its row, and put in the order in which the model sees them."""

import re
import string
from bisect import bisect_left
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from bedside.catalog.single_turn.variants import in_order
from bedside.core.errors import pluralize
from bedside.files.literals import cell_items, literal
from bedside.files.tables import as_id, as_text, column_key

OPTIONS = "options"

_LETTER = "[A-Za-zＡ-Ｚａ-ｚ]|[1-9][0-9]?"
# "(A)", "[A]", "A)", "A." or "A:" before an option. In "Rh(D)", "C.difficile" and "1.5" there is none.
_MARK = re.compile(
    rf"(?<![^\s;|,:：?？。；，])(?:[(（\[](?P<bracketed>{_LETTER})[)）\]]"
    rf"|(?P<bare>{_LETTER})(?P<sign>[.:](?![a-z0-9.])|[)）．：、]))"
)
# Japanese examinations, among others, set an option off from its letter by a space alone.
_BARE_MARK = re.compile(r"^[ \t\u3000]{0,8}([A-Za-zＡ-Ｚａ-ｚ])[ \t\u3000]", re.M)
# With fewer, "A positive" and "B positive" on two lines would lose their letters.
_FEWEST_BARE_MARKS = 3
_SEQUENCES = (list(string.ascii_uppercase), list(string.ascii_lowercase), [str(number) for number in range(1, 100)])
_LETTER_FIELDS = ("letter", "label", "key")
_TEXT_FIELDS = ("text", "content", "value")
# "None of the above" and "Both A and B" would mean something else in another place.
_POINTS_ABOVE = re.compile(
    r"\b(?:all|none|both|any|neither|either)\b[\w ]{0,20}\b(?:above|below|preceding|foregoing)\b|\bthe above\b"
    r"|\banteriores\b|ci-dessus|\bgenannten\b|перечисленн|以上(?:都|均|皆|全|各|すべて)|上記|上述",
    re.I,
)
_JOINING_WORDS = frozenset(
    (
        "and",
        "or",
        "both",
        "only",
        "but",
        "not",
        "nor",
        "neither",
        "either",
        "option",
        "options",
        "are",
        "true",
        "correct",
    )
)


class BadOptionsError(ValueError):
    """Says what is wrong with a row's options, without quoting them."""


@dataclass(frozen=True, slots=True)
class _Mark:
    letter: str
    start: int
    end: int
    # What precedes it on its line, or "" if it opens the line.
    after: str


def _marks_by_style(text: str) -> list[list[_Mark]]:
    """The possible letters of options in a text, for each style of lettering.

    One question letters all its options in one way.
    """
    styles = defaultdict[str, list[_Mark]](list)
    for found in _MARK.finditer(text):
        before = text[max(found.start() - 20, 0) : found.start()].rpartition("\n")[2].rstrip()
        styles[found["sign"] or "()"].append(
            _Mark(as_id(found["bracketed"] or found["bare"]), *found.span(), before[-1:])
        )
    return list(styles.values())


def _last_run(marks: Sequence[_Mark], sequence: Sequence[str]) -> list[_Mark]:
    """The marks A, B, C and so on. The question before them may have letters of its own, and an option may cite one."""
    by_letter = defaultdict[str, list[_Mark]](list)
    for mark in marks:
        by_letter[mark.letter].append(mark)

    def run_from(first: _Mark) -> list[_Mark]:
        run = [first]
        for letter in sequence[1:]:
            place = bisect_left(by_letter[letter], run[-1].end, key=lambda mark: mark.start)
            if place == len(by_letter[letter]):
                break
            run.append(by_letter[letter][place])
        return run

    runs = [run for first in by_letter[sequence[0]] if len(run := run_from(first)) > 1]
    set_apart = [run for run in runs if run[0].after in ":：?？"]
    return set_apart[-1] if set_apart else max(reversed(runs), key=len, default=[])


def _likelihood(run: Sequence[_Mark]) -> tuple[int, ...]:
    """A sort key for how likely a run of letters is to be the options.

    Numbered statements may come before the options, and an option may list small letters of its own.
    """
    first = run[0]
    own_lines = not any(mark.after for mark in run)
    return first.letter.isalpha(), own_lines, first.letter.isupper(), len(run), first.start


def _lettered(text: str) -> tuple[str, dict[str, str]] | None:
    """The text before the options, and the options. None if it has no lettered ones."""
    candidates = []
    for marks in _marks_by_style(text):
        opening_lines = [mark for mark in marks if not mark.after]
        for sequence in _SEQUENCES:
            by_lines, anywhere = _last_run(opening_lines, sequence), _last_run(marks, sequence)
            # Where options have a line each, a letter inside a line is part of a text: "B. Hepatitis C. Chronic".
            if by_lines:
                candidates.append((by_lines, opening_lines))
            elif anywhere:
                candidates.append((anywhere, marks))
    bare = [_Mark(as_id(found[1]), *found.span(), after="") for found in _BARE_MARK.finditer(text)]
    for sequence in _SEQUENCES:
        if len(run := _last_run(bare, sequence)) >= _FEWEST_BARE_MARKS:
            candidates.append((run, bare))
    if not candidates:
        return None
    run, marks = max(candidates, key=lambda candidate: _likelihood(candidate[0]))
    ends = [*(mark.start for mark in run[1:]), len(text)]
    for mark, end in zip(run, ends, strict=True):
        if any(other.letter == mark.letter and mark.start < other.start < end for other in marks):
            raise BadOptionsError(f"option {mark.letter} could begin in two places; put each on a line of its own")
    sequence = next(each for each in _SEQUENCES if run[0].letter in each)
    later = sequence[len(run) :]
    if any(other.letter in later and other.start > run[-1].start for other in marks):
        raise BadOptionsError(f"their letters skip {later[0]}; letter them in turn, or give them as a list")
    options = {mark.letter: text[mark.end : end].strip().rstrip(";|,；，") for mark, end in zip(run, ends, strict=True)}
    return text[: run[0].start].rstrip(), options


def _field(record: Mapping[Any, Any], names: Sequence[str]) -> Any:
    return next((value for key, value in record.items() if column_key(str(key)) in names), None)


def _keyed(value: Any) -> list[tuple[Any, Any]] | None:
    """The letters and texts of an object, or of a list of objects."""
    if isinstance(value, dict):
        letters, texts = _field(value, _LETTER_FIELDS), _field(value, _TEXT_FIELDS)
        if isinstance(letters, list) and isinstance(texts, list) and len(letters) == len(texts):
            return list(zip(letters, texts, strict=True))
        return list(value.items())
    if isinstance(value, list) and value and all(isinstance(item, dict) for item in value):
        return [(_field(item, _LETTER_FIELDS), _field(item, _TEXT_FIELDS)) for item in value]
    return None


def _without_own_letters(texts: Sequence[str]) -> dict[str, str] | None:
    """The options by letter, from a list such as ["A. Gout", "B. Asthma"]."""
    marks = [_MARK.match(text) for text in texts]
    letters = [as_id(mark["bracketed"] or mark["bare"]) for mark in marks if mark]
    if len(letters) == len(texts) and any(letters == sequence[: len(texts)] for sequence in _SEQUENCES):
        return {letter: _MARK.sub("", text, count=1) for letter, text in zip(letters, texts, strict=True)}
    return None


def _points_to_others(text: str, letters: Sequence[str]) -> bool:
    words = set(re.findall(r"\w+", text.casefold()))
    cited = words & {letter.casefold() for letter in letters}
    return bool(_POINTS_ABOVE.search(text)) or (len(cited) > 1 and words - cited <= _JOINING_WORDS)


class _ShownOptions(dict[str, str]):
    """A case's options as a template has them.

    In a template it is one option a line, or can be looped over with `.items()`.
    """

    def __str__(self) -> str:
        return "\n".join(f"{letter}. {text}" for letter, text in self.items())


@dataclass(frozen=True, kw_only=True)
class Choices:
    """Where a task's options are, and how they are shown."""

    columns: Sequence[str]
    # The options' letters, where the data has none and they are not to be A, B, C.
    letters: Sequence[str]
    order: str
    seed: int

    def _in_turn(self, cells: Sequence[Any]) -> dict[str, str]:
        texts = [as_text(cell).strip() for cell in cells]
        while texts and not texts[-1]:
            texts.pop()
        if own := _without_own_letters(texts):
            return own
        letters = self.letters or string.ascii_uppercase
        if len(texts) > len(letters):
            raise BadOptionsError(f"it has {len(texts)} options, and `labels` has letters for {len(letters)}")
        return dict(zip(letters, texts, strict=False))

    def _in_one_cell(self, cell: Any) -> tuple[str | None, dict[str, str]]:
        if isinstance(cell, str) and (value := literal(cell)) is not None:
            cell = value
        if (pairs := _keyed(cell)) is not None:
            options = {as_id(letter).strip("()[].:"): as_text(text) for letter, text in pairs}
            if len({letter.casefold() for letter in options}) < len(pairs) or not all(map(str.isalnum, options)):
                raise BadOptionsError('each option needs a letter of its own, as in {"A": "Gout", "B": "Asthma"}')
            return None, options
        if isinstance(cell, str) and (found := _lettered(cell)):
            return found
        # A comma is no separator here: it is too often part of an option.
        has_list = isinstance(cell, list) or any(mark in as_text(cell) for mark in "\n|;")
        separator = next((mark for mark in "\n|" if mark in as_text(cell)), ";")
        return None, self._in_turn(cell_items(cell, separator) if has_list else [cell])

    def _found(self, cells: Mapping[str, Any]) -> tuple[str | None, dict[str, str]]:
        own = [cells[column_key(column)] for column in self.columns]
        stem, options = self._in_one_cell(own[0]) if len(own) == 1 else (None, self._in_turn(own))
        options = {letter: text.strip() for letter, text in options.items() if text.strip()}
        if len(options) < 2:
            raise BadOptionsError(
                f"it has {pluralize(len(options), 'option')}, and needs at least two. One column may hold them as a "
                'list, one on each line, or lettered as in "(A) Gout (B) Asthma"'
            )
        return stem, options

    def options(self, cells: Mapping[str, Any]) -> dict[str, str]:
        """Each option's text by its letter in the data; raises BadOptionsError."""
        return self._found(cells)[1]

    def share_a_cell_with_the_question(self, cells: Mapping[str, Any]) -> bool:
        return self._found(cells)[0] is not None

    def keep_their_order(self, cells: Mapping[str, Any]) -> bool:
        options = self.options(cells)
        return self.order == "given" or any(_points_to_others(text, list(options)) for text in options.values())

    def question(self, case_id: str, cells: Mapping[str, Any]) -> dict[str, Any]:
        """What `Choice.for_case` needs."""
        options = self.options(cells)
        if self.keep_their_order(cells):
            return {"options": options}
        return {"options": options, "order": in_order(list(options), self.order, f"{self.seed} {case_id}")}

    def for_template(self, case_id: str | None, cells: Mapping[str, Any]) -> dict[str, Any]:
        """The cells with `options` as shown. A cell that ends in lettered options keeps what comes before them.

        Without an id, the options stay in the data's order.
        """
        stem, options = self._found(cells)
        order = options if case_id is None else self.question(case_id, cells).get("order", options)
        shown = _ShownOptions(zip(options, (options[letter] for letter in order), strict=True))
        question = {} if stem is None else {column_key(self.columns[0]): stem}
        return {**cells, **question, OPTIONS: shown}
