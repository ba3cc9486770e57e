"""raters.jsonl: who was asked to rate, and how far each of them is."""

import json
import secrets
import unicodedata
from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path

import regex
from rapidfuzz.distance import OSA

from bedside.core.errors import BedsideError, did_you_mean, some_of
from bedside.review.folder import RATERS
from bedside.review.form import Form
from bedside.review.line_files import add_lines, read_lines
from bedside.review.ratings import Ratings, rater_name

_TITLES = frozenset({"dr", "dra", "doctor", "prof", "professor", "mr", "mrs", "ms", "md", "rn", "nurse"})
# In a shorter name, one other letter makes another name.
_SHORTEST_WITH_A_SLIP = 4


def _words(name: str) -> list[str]:
    """A name's words, without capitals, accents or punctuation."""
    bare = regex.sub(r"[\u0300-\u036f]", "", unicodedata.normalize("NFKD", name).casefold())
    return regex.findall(r"[\p{L}\p{M}\p{N}]+", bare) or [bare]


def _is_respelt(one: str, other: str) -> bool:
    """Whether two names differ, but only in punctuation, spaces or accents."""
    return one.casefold() != other.casefold() and "".join(_words(one)) == "".join(_words(other))


def _resembles(one: str, other: str) -> bool:
    """Whether one name is the other without a title or a surname, or with one slip of the keys."""
    first, second = ([word for word in _words(name) if word not in _TITLES] for name in (one, other))
    if not (first and second) or regex.findall(r"\d+", one) != regex.findall(r"\d+", other):
        return False
    if set(first) <= set(second) or set(second) <= set(first):
        return True
    spelt = "".join(first), "".join(second)
    return max(map(len, spelt)) >= _SHORTEST_WITH_A_SLIP and OSA.distance(*spelt) <= 1


class Roster:
    """A review's raters: all who were given an address or a sheet, and all who have rated."""

    def __init__(self, folder: Path, form: Form, ratings: Ratings) -> None:
        self._path, self._form, self._ratings = folder / RATERS, form, ratings
        begun = [rater for rater, items in sorted(ratings.by_rater.items()) if any(items.values())]
        # All by the name without its capitals.
        self._names = {rater.casefold(): rater for rater in begun}
        self._excused: dict[str, bool] = {}
        self._keys: dict[str, str] = {}
        for _, line in read_lines(self._path):
            # Half a line is left by a crash, before its rater was given anything.
            with suppress(ValueError, LookupError, TypeError, RecursionError, BedsideError):
                record = json.loads(line)
                self._take(rater_name(record["rater"]), str(record["key"]), excused=bool(record["excused"]))
        # An answer without any fact or claim has no question, and needs no rater.
        unasked = {item.code for item in form.items if not form.asked(item)}
        self._finished = {rater: unasked.union(self._finished_by(rater)) for rater in begun}

    def _take(self, rater: str, key: str, *, excused: bool) -> None:
        self._names.setdefault(rater.casefold(), rater)
        self._keys.setdefault(rater.casefold(), key)
        self._excused[rater.casefold()] = excused

    def _finished_by(self, rater: str) -> Iterator[str]:
        marks = self._ratings.of(rater)
        return (code for code in marks if self._form.is_done(self._form.by_code[code], marks[code]))

    def _record(self, raters: Sequence[str], *, excused: bool) -> None:
        changed = [rater for rater in raters if self._excused.get(rater.casefold()) != excused]
        keys = {rater: self._keys.get(rater.casefold()) or secrets.token_hex(32) for rater in changed}
        if changed:
            add_lines(self._path, ({"rater": rater, "excused": excused, "key": keys[rater]} for rater in changed))
        for rater in changed:
            self._take(rater, keys[rater], excused=excused)

    # How far they are

    @property
    def rated(self) -> int:
        """The number of items that some rater has finished."""
        return len(set[str]().union(*self._finished.values()))

    @property
    def begun(self) -> dict[str, int]:
        """Each rater who has begun, with the number of items that they have finished."""
        return {rater: len(codes) for rater, codes in self._finished.items()}

    @property
    def waiting_for(self) -> dict[str, int]:
        """Each rater who has neither finished nor been excused, with the number of items that they have finished."""
        counts = {rater: self.begun.get(rater, 0) for key, rater in self._names.items() if not self._excused.get(key)}
        return {rater: count for rater, count in sorted(counts.items()) if count < len(self._form.items)}

    def standing(self, rater: str) -> str:
        """Either "new", or as in "10 of 12 rated"."""
        known = self._names.get(rater.casefold())
        return f"{self.begun.get(known, 0):,} of {len(self._form.items):,} rated" if known else "new"

    def lookalikes(self, rater: str) -> list[str]:
        """The raters for whom a new name may have been meant."""
        is_new = rater.casefold() not in self._names
        return [name for name in self._names.values() if is_new and _resembles(rater, name)]

    def key_of(self, rater: str) -> str:
        """The key, in hexadecimal, with which a named rater's browser encrypts what it could not yet save."""
        return self._keys[rater.casefold()]

    # Changes

    def check_spelling(self, raters: Sequence[str]) -> None:
        """Refuse a new name that is another one spelt differently, since one person would then count as two."""
        for rater in (each for each in raters if each.casefold() not in self._names):
            if known := next((name for name in self._names.values() if _is_respelt(rater, name)), None):
                raise BedsideError(
                    f'The review has a rater "{known}" ({self.standing(known)}), and "{rater}" would be a second one.\n'
                    f'Write "{known}", or for another person give a name that differs in more than its punctuation.'
                )
            if twin := next((name for name in raters if _is_respelt(rater, name)), None):
                raise BedsideError(f'"{rater}" and "{twin}" are the same name. Give each rater their own.')

    def name(self, raters: Sequence[str]) -> None:
        """Record that these raters were asked, so that the review waits for them."""
        self._record(raters, excused=False)

    def excuse(self, raters: Sequence[str]) -> None:
        """Record that the review no longer waits for these raters. Their ratings still count."""
        known = list(self._names.values())
        for rater in (each for each in raters if each.casefold() not in self._names):
            raise BedsideError(
                f'The review has no rater "{rater}".{did_you_mean(rater, known)} '
                f"Its raters are: {some_of(known, 20) or 'none yet'}."
            )
        self._record(raters, excused=True)
