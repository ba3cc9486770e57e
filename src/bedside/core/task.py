"""A task is cases, an async `solve`, an optional async `assess` and a pure `score`."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, ClassVar, Generic, Literal, Protocol, TypeGuard, TypeVar, runtime_checkable

from bedside.core import options as _options
from bedside.core.calls import Decoding
from bedside.core.items import Item
from bedside.core.metrics import Metric, Tally
from bedside.core.roles import Roles
from bedside.core.undecided import Question, Undecided

Access = Literal["open", "restricted"]
Rules = Literal["corrected", "paper"]

Input = TypeVar("Input")


@dataclass(frozen=True, slots=True, kw_only=True)
class Case(Generic[Input]):
    """One case. `solve` gets it with `id` and `input` alone. Without a reference it is run but not scored."""

    id: str
    input: Input
    reference: Any = None
    groups: Mapping[str, Any] = field(default_factory=dict)
    patient: str | None = None
    # What judges check an answer against, under the rubrics of these names.
    criteria: Sequence[Item] = ()
    facts: Sequence[Item] = ()


@dataclass(frozen=True, slots=True, kw_only=True)
class Score:
    """The answer as it was read (None if it was unreadable) and the case's named numbers. `details` go to exports."""

    answer: Any
    tally: Tally
    details: Mapping[str, Any] | None = None
    # Where the answer is None: why, in words that go on from "The reply" and quote nothing of it.
    why_unreadable: str | None = None
    # What the rule could not decide. The tally counts it as wrong.
    undecided: Undecided | None = None

    def settled(self, verdicts: Mapping[Question, bool]) -> "Score":
        """The score given verdicts from outside the rule, such as a judge's. It stays undecided if some are lacking."""
        if self.undecided is None:
            return self
        tally, undecided = self.undecided.after(verdicts)
        return replace(self, tally=tally, undecided=undecided)

    def settled_as(self, *, right: bool) -> "Score":
        """The score given one verdict on all that is undecided."""
        return self.settled(dict.fromkeys(self.undecided.questions if self.undecided else (), right))


class Scorer(Protocol):
    """The part of a task that a finished run still needs."""

    @property
    def metrics(self) -> Mapping[str, Metric]:
        """The metrics by name, the primary one first."""

    def score(self, result: Any, reference: Any, /) -> Score: ...


@dataclass(frozen=True, slots=True, kw_only=True)
class ForReader:
    """What a model is shown when it reads a reply that the rules could not. None of it comes from a reference."""

    reply: str
    # The form of an answer, as in "one number".
    form: str
    # The allowed answers, where they can be listed, each with what it stands for if that is not plain.
    allowed: Mapping[str, str] = field(default_factory=dict)
    # Whether an answer is a list.
    several: bool = False
    # For a list of mentions, the types that each may have.
    types: Sequence[str] = ()
    # For a record, the fields that are to be read, each as if it were the whole answer.
    fields: Mapping[str, "ForReader"] = field(default_factory=dict)


@runtime_checkable
class ReplyScorer(Protocol):
    """A scorer that reads its answer from one reply, so that how the reply ended matters and a model can read it."""

    def score_reply(self, result: Any, reference: Any, /, *, cut_off: bool) -> Score:
        """As `score`, knowing whether the reply stopped at the token limit."""

    def for_reader(self, result: Any, /) -> ForReader | None:
        """What a reader is shown, or None if there is nothing that a model could read out of it."""

    def with_reading(self, result: Any, answer: str, /) -> Any:
        """The result as it would be if the reply had been just this answer. Several come as a JSON list of texts."""


def reads_replies(scorer: object) -> TypeGuard[ReplyScorer]:
    """Whether it is a `ReplyScorer`. This is asked for every case, and `isinstance` on a protocol is slow."""
    return hasattr(scorer, "score_reply") and hasattr(scorer, "for_reader")


class UnlabelledScorer(Protocol):
    """A scorer that can read the answer of a case that has no reference."""

    needs_no_reference: bool
    """Whether the task has no reference at all, so that such a case is scored, and goes to readers and judges."""

    def score_unlabelled(self, result: Any, /, *, cut_off: bool) -> Score: ...


def reads_unlabelled(scorer: object) -> TypeGuard[UnlabelledScorer]:
    return hasattr(scorer, "score_unlabelled")


class Task:
    """A set of cases, with how to solve and score each.

    Give a subclass `name`, `cases`, `solve`, `score` and `metrics`.

    Results and references are stored as JSON, and `score` gets them back in that form.
    """

    name: str
    version: int = 1
    description: str = ""
    access: Access = "restricted"
    credit: str = ""
    # Roles besides the candidate; each becomes an option, ROLE=MODEL.
    roles: Sequence[str] = ()
    decoding: Decoding = {"temperature": 0.0, "max_tokens": 512}
    # The primary metric comes first.
    metrics: Mapping[str, Metric]
    Options: ClassVar[type[_options.Options]] = _options.Options

    # Set from the command before `prepare` is called.
    options: Any
    data: Path | None = None
    rules: Rules = "corrected"
    seed: int = 0

    def prepare(self) -> None:
        """Load and check whatever the other methods need."""

    def cases(self) -> Iterable[Case[Any]]:
        """Every case, in the same order each time. It is called more than once."""
        raise NotImplementedError

    async def solve(self, case: Case[Any], models: Roles) -> Any:
        raise NotImplementedError

    async def assess(self, case: Case[Any], result: Any, models: Roles) -> Any:
        """The result that is scored. Unlike `solve`, it sees the reference, and it may call a judge.

        Where the candidate's last reply held no answer, no judge is paid: every call here gets an empty reply.
        """
        return result

    def score(self, result: Any, reference: Any, /) -> Score:
        raise NotImplementedError
