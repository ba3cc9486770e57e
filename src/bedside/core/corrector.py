"""What a kind of scorer must provide, so that a person can correct its references and answers."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from bedside.core.task import Score


class BadValueError(ValueError):
    """A cell of a sheet of corrections that does not fit. The message says why, and quotes no long text."""


def settled(score: Score, verdicts: Mapping[str | None, bool]) -> Score | None:
    """The score with a verdict on the whole answer, if the rule left that undecided."""
    return score.settled_as(right=verdicts[None]) if score.undecided and None in verdicts else None


class Corrector(ABC):
    """Reads what a person typed, and scores a case with it. `result` is always the case's stored result.

    Where an answer has `fields`, it and its reference are dictionaries, and a cell may be about one `field`.
    """

    fields: Sequence[str] = ()

    @abstractmethod
    def reference(self, cell: Any, result: Any, field: str | None) -> Any:
        """The reference in a cell, as a case stores it. Raises BadValueError."""

    @abstractmethod
    def answer(self, cell: Any, result: Any, field: str | None) -> Any:
        """The answer in a cell, as a `Score` has it. Raises BadValueError."""

    @abstractmethod
    def score(self, answer: Any, result: Any, reference: Any) -> Score:
        """The score if the reply had been read as this answer, which is None for no answer."""

    def right_answer(self, reference: Any) -> Any:
        """What to write as the `answer` of a reply that says the same as this reference."""
        return reference

    def with_verdicts(self, score: Score, reference: Any, verdicts: Mapping[str | None, bool]) -> Score | None:
        """The score once a person has called the answer, or some fields, right or wrong. None if they have no say."""
        return settled(score, verdicts)

    def settings(self, settings: Mapping[str, Any], references: Iterable[Any], *, are_all: bool) -> Mapping[str, Any]:
        """The scorer's settings, given the run's corrected references. With `are_all`, the data has no others.

        A mean over labels is over those that the references have, and a correction can add one or take its last away.
        """
        return settings
