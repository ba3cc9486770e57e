"""ratings.jsonl: a line for each change that a rater made. Lines are only ever added, and a later one counts."""

import json
import unicodedata
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from bedside.core.errors import BedsideError
from bedside.review.folder import RATINGS
from bedside.review.form import Form, Item, Value
from bedside.review.line_files import add_lines, read_lines
from bedside.review.sentences import Sentence

_LONGEST_NAME = 60
_WRONG_SENTENCES = "wrong_sentences"


def rater_name(given: object) -> str:
    name = " ".join(unicodedata.normalize("NFC", given).split()) if isinstance(given, str) else ""
    if not (0 < len(name) <= _LONGEST_NAME and name.isprintable()):
        raise BedsideError(f"A rater's name is 1 to {_LONGEST_NAME} printable characters. Use one such as rater-1.")
    return name


@dataclass(frozen=True)
class Change:
    """What a rater changed of one item. None takes a rating or the comment back."""

    rater: str
    item: str
    marks: Mapping[str, Value | None]
    wrong_sentences: Mapping[str, bool] = field(default_factory=dict)
    """By a sentence's name, whether it is now marked as wrong. No score depends on these."""

    def fits(self, form: Form, item: Item) -> bool:
        marks = (value is None or form.accepts(item, name, value) for name, value in self.marks.items())
        sentences = (Sentence.named(name, item) and isinstance(on, bool) for name, on in self.wrong_sentences.items())
        return all(marks) and all(sentences)


@dataclass
class Ratings:
    """The ratings by rater and item. Names that differ only in their capitals are one rater's."""

    by_rater: dict[str, dict[str, dict[str, Value]]] = field(default_factory=dict)
    damaged_lines: list[int] = field(default_factory=list)
    _sentences: defaultdict[tuple[str, str], set[str]] = field(default_factory=lambda: defaultdict(set))

    def known_as(self, rater: str) -> str:
        """The name with the capitals that it first had."""
        return next((name for name in self.by_rater if name.casefold() == rater.casefold()), rater)

    def of(self, rater: str) -> Mapping[str, Mapping[str, Value]]:
        return self.by_rater.get(self.known_as(rater), {})

    def wrong_sentences(self, rater: str, item: Item) -> list[Sentence]:
        """The sentences that a rater has marked in an item, in their order."""
        names = self._sentences.get((self.known_as(rater), item.code), ())
        return sorted(sentence for name in names if (sentence := Sentence.named(name, item)))

    def apply(self, change: Change) -> None:
        rater = self.known_as(change.rater)
        items = self.by_rater.setdefault(rater, {})
        marks = {**items.get(change.item, {}), **change.marks}
        items[change.item] = {name: value for name, value in marks.items() if value is not None}
        for name, is_wrong in change.wrong_sentences.items():
            if is_wrong:
                self._sentences[rater, change.item].add(name)
            else:
                self._sentences[rater, change.item].discard(name)

    def numbers(self, item: str, criterion: str) -> list[int]:
        values = (items.get(item, {}).get(criterion) for items in self.by_rater.values())
        return [value for value in values if isinstance(value, int)]


def _change_in(line: bytes) -> Change | None:
    try:
        stored = json.loads(line)
        marks, sentences = dict(stored["marks"]), dict(stored.get(_WRONG_SENTENCES, {}))
        return Change(rater_name(stored["rater"]), str(stored["item"]), marks, sentences)
    except (ValueError, LookupError, TypeError, RecursionError, BedsideError):
        return None


def stored_changes(folder: Path) -> Iterator[tuple[int, Change | None]]:
    """Each line's number and its change; None for one that is damaged."""
    return ((number, _change_in(line)) for number, line in read_lines(folder / RATINGS))


def read_ratings(folder: Path, form: Form) -> Ratings:
    ratings = Ratings()
    for number, change in stored_changes(folder):
        if change and (item := form.by_code.get(change.item)) and change.fits(form, item):
            ratings.apply(change)
        else:
            ratings.damaged_lines.append(number)
    return ratings


def _record(change: Change) -> dict[str, object]:
    record: dict[str, object] = {"rater": change.rater, "item": change.item, "marks": change.marks}
    # Beside the marks, and not among them, so that an earlier Bedside still reads the line's ratings.
    return record | {_WRONG_SENTENCES: change.wrong_sentences} if change.wrong_sentences else record


def add_ratings(folder: Path, changes: Sequence[Change]) -> None:
    """Store the changes. All of them are on the disk when this returns, and none if it raises."""
    add_lines(folder / RATINGS, map(_record, changes))
