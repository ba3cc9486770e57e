"""One rater's reach into a review: the blinded form, and their own ratings."""

from collections.abc import Mapping, Sequence
from pathlib import Path

from bedside.core.errors import BedsideError
from bedside.review.folder import FILE_NAME, read_review
from bedside.review.form import Form, Item, Marks, Value
from bedside.review.ratings import Change, Ratings, add_ratings, rater_name, read_ratings
from bedside.review.roster import Roster
from bedside.review.sentences import Sentence


class OwnRatings:
    """What one rater has given so far."""

    def __init__(self, ratings: Ratings, rater: str) -> None:
        self._ratings, self._rater = ratings, rater

    def marks(self, item: Item) -> Marks:
        return self._ratings.of(self._rater).get(item.code, {})

    def wrong_sentences(self, item: Item) -> list[Sentence]:
        return self._ratings.wrong_sentences(self._rater, item)


class RaterSession:
    """One rater's access to a review. `standing` is how far they were when it began, and is for the review's owner."""

    def __init__(self, folder: Path, rater: str, *, key: str, standing: str) -> None:
        self.rater, self.key, self.standing, self._folder = rater, key, standing, folder
        self._form, self._version = read_review(folder).form, (0, 0)

    def form(self) -> Form:
        """The form as it is now, since the review's owner may have drawn more items."""
        status = (self._folder / FILE_NAME).stat()
        if (version := (status.st_ino, status.st_mtime_ns)) != self._version:
            self._form, self._version = read_review(self._folder).form, version
        return self._form

    def ratings(self) -> OwnRatings:
        return OwnRatings(read_ratings(self._folder, self.form()), self.rater)

    def save(self, item: Item, marks: Mapping[str, Value | None], wrong_sentences: Mapping[str, bool]) -> None:
        add_ratings(self._folder, [Change(self.rater, item.code, marks, wrong_sentences)])


def _standing(roster: Roster, rater: str, named_with: Sequence[str]) -> str:
    """How far a rater is. A new one may be a slip for someone who is not named this time."""
    present = {name.casefold() for name in named_with}
    absent = [name for name in roster.lookalikes(rater) if name.casefold() not in present]
    hints = "".join(f'; not the same as "{name}" ({roster.standing(name)})' for name in absent)
    return roster.standing(rater) + hints


def rater_sessions(folder: Path, raters: Sequence[str]) -> list[RaterSession]:
    """A session for each of these raters, for whom the review waits from now on."""
    if not (names := [rater_name(each) for each in raters]):
        return []
    if len({name.casefold() for name in names}) < len(names):
        raise BedsideError("Two raters have the same name, and would overwrite one another. Give each their own.")
    form = read_review(folder).form
    roster = Roster(folder, form, read_ratings(folder, form))
    roster.check_spelling(names)
    standings = {name: _standing(roster, name, names) for name in names}
    roster.name(names)
    return [RaterSession(folder, name, key=roster.key_of(name), standing=standings[name]) for name in names]
