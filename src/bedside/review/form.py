"""All that raters are given. Nothing in a `Form` says who wrote an answer, so their pages and sheets take only this."""

from collections.abc import Mapping
from functools import cached_property

from pydantic import BaseModel

from bedside.core.encoding import digest
from bedside.scoring.judging.rubric import SAME_DIAGNOSIS, Criterion

# A rating is a number, or this. It finishes the question, and is in no score.
UNSURE = "unsure"
COMMENT = "comment"
SAME_ANSWER = "same_answer"
NO_ANSWER = "(no answer was given)"

Value = int | str
# A rater's ratings of one item by criterion, and perhaps a comment.
Marks = Mapping[str, Value]

_VERDICTS = {1: "yes", 0: "no"}
# The share of the point that goes to answer B, in halves.
_PICKS = {0: "A", 1: "same", 2: "B"}


def verdict_question(criteria: Mapping[str, Criterion]) -> str | None:
    """The one of these criteria that asks whether an answer is the same as its reference."""
    return next((name for name in (SAME_ANSWER, SAME_DIAGNOSIS) if name in criteria and not criteria[name].scale), None)


class QuestionKind(BaseModel):
    """What is asked of each of an item's own criteria, facts or claims. A rating is a verdict's place."""

    question: str
    verdicts: dict[str, str]
    """Each with what it means."""


class Item(BaseModel):
    """One thing to rate. `context` and `answers` are texts by their headings. The items of one case share a `group`."""

    code: str
    group: str
    context: dict[str, str]
    answers: dict[str, str]
    questions: dict[str, str] = {}
    """The texts of its own questions, by their kind and number, as in "fact 3"."""

    @property
    def texts(self) -> dict[str, str]:
        return self.context | self.answers


class Form(BaseModel):
    """The questions and the items of a review."""

    instructions: str
    criteria: dict[str, Criterion]
    choice: bool
    items: list[Item]
    kinds: dict[str, QuestionKind] = {}

    @cached_property
    def by_code(self) -> dict[str, Item]:
        return {item.code: item for item in self.items}

    @property
    def verdict_question(self) -> str | None:
        """The criterion that asks whether an answer is right, if there is one."""
        return verdict_question(self.criteria)

    def kind_of(self, name: str) -> QuestionKind | None:
        """The kind of an item's own question. None for a criterion, whose name has no space."""
        kind, space, _ = name.partition(" ")
        return self.kinds.get(kind) if space else None

    def asked(self, item: Item) -> list[str]:
        """The names of all the questions about an item."""
        return [*item.questions, *self.criteria]

    def options(self, name: str) -> dict[int, str]:
        """The possible ratings on a question, and how each is written."""
        if kind := self.kind_of(name):
            return dict(enumerate(kind.verdicts))
        if scale := self.criteria[name].scale:
            return {number: str(number) for number in range(scale[0], scale[1] + 1)}
        return _PICKS if self.choice else _VERDICTS

    def written(self, name: str, value: Value | None) -> str:
        """A rating as a sheet has it."""
        if value is None:
            return ""
        return value if isinstance(value, str) else self.options(name)[value]

    def allowed(self, name: str) -> str:
        if kind := self.kind_of(name):
            *others, last = kind.verdicts
            return f"{', '.join(others)} or {last}"
        if scale := self.criteria[name].scale:
            return f"a whole number from {scale[0]} to {scale[1]}"
        return "A, B or same" if self.choice else "yes or no"

    def accepts(self, item: Item, name: str, value: object) -> bool:
        if name == COMMENT:
            return isinstance(value, str)
        is_asked = name in self.criteria or name in item.questions
        return is_asked and (value == UNSURE or (type(value) is int and value in self.options(name)))

    def is_done(self, item: Item, marks: Marks) -> bool:
        return all(name in marks for name in self.asked(item))

    def order_for(self, rater: str) -> list[Item]:
        """Each rater's own. A case's items stay together: it is read once, and an early stop favours no system."""
        name = rater.casefold()
        return sorted(self.items, key=lambda item: (digest([name, item.group]), digest([name, item.code])))
