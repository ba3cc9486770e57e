"""What a turn can come to: an order, or the conclusion."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any, NamedTuple

from bedside.benchmarks.cdm.resolver.names import Name

EXAMINATION, LABORATORY, IMAGING = "Physical Examination", "Laboratory Tests", "Imaging"
CRITERIA, FINAL, INVALID = "Diagnostic Criteria", "Final Diagnosis", "invalid"
ASK = "Ask"
NOT_UNDERSTOOD = "not_understood"


class Test(NamedTuple):
    """A laboratory test under the name that it resolved to. Its ids are None if it resolved to nothing."""

    name: str
    ids: tuple[int, ...] | None


@dataclass(frozen=True)
class Order:
    """What a turn asks of the ward."""

    tool: str
    # Tests, {"modality", "region"}, names or a question; None for an examination or a scan that was not understood.
    input: Any = None
    repairs: int = 0
    # Under the corrected rules: what the resolver read, for the chart to look up, and the words that it could not read.
    names: tuple[Name, ...] = ()
    not_understood: tuple[str, ...] = ()

    def described(self) -> str:
        if isinstance(self.input, str):
            return self.input
        if isinstance(self.input, dict):
            return f"{self.input['modality']}, {self.input['region']}"
        named = (each.name if isinstance(each, Test) else each for each in self.input or ())
        return ", ".join([*named, *self.not_understood])


@dataclass(frozen=True)
class Conclusion:
    """A turn that ends the work-up."""

    text: str


def requested_items(tests: Iterable[Any]) -> list[int | str]:
    """The ids, and the names that resolved to none, in order and without repeats."""
    return list(dict.fromkeys(item for name, ids in tests for item in ([name] if ids is None else ids)))
