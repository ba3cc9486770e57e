"""Outputs that were made elsewhere."""

from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from bedside.core.calls import Outcome
from bedside.core.encoding import list_digest

Output = str | Sequence[str]

_OUTCOMES = frozenset(Outcome)


@dataclass(frozen=True, slots=True, kw_only=True)
class Prediction:
    """A case's one output, which answers every call, or an agent's turns, which can run out."""

    output: Output | None = None
    turns: Sequence[str] = ()
    outcome: Outcome = Outcome.OK
    confidence: float | None = None
    beside: tuple[int, dict[str, Any]] | None = None
    """If its row also has an answer or a reference, which are not scored: the row's number and those cells."""

    def content(self) -> list[object]:
        return [self.output, self.turns, self.outcome.value, *([] if self.confidence is None else [self.confidence])]


ByAttempt = Mapping[tuple[str, int], Prediction]


@dataclass(frozen=True, kw_only=True)
class Predictions:
    """One system's outputs for one task, by case and repeat. `load` lets many such sets take turns in memory."""

    model: str
    ids: Collection[str]
    repeats: int
    fingerprint: str
    load: Callable[[], ByAttempt]
    has_answers: bool = False
    """Whether any of them has something `beside` it."""

    @classmethod
    def of(cls, model: str, given: ByAttempt, reload: Callable[[], ByAttempt] | None = None) -> "Predictions":
        return cls(
            model=model,
            ids={case for case, _ in given},
            repeats=1 + max(repeat for _, repeat in given),
            fingerprint=list_digest([key, *given[key].content()] for key in sorted(given)),
            load=reload or (lambda: given),
        )


def outcome_of(stated: str, *, blank: bool, has_error: bool) -> Outcome:
    """An output's outcome, from its row's `outcome` and `error`. Another kind, such as a patient's, is ignored."""
    name = stated.strip().casefold()
    if name in _OUTCOMES:
        return Outcome(name)
    return Outcome.FAILED if blank and (has_error or name in ("error", "failure", "timeout")) else Outcome.OK
