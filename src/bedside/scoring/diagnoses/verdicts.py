"""What the matcher can say of an answer, and why."""

from collections.abc import Iterable
from enum import Enum, StrEnum


class Verdict(StrEnum):
    SAME = "same"
    UNDECIDED = "undecided"
    DIFFERENT = "different"


class Match(Enum):
    """A verdict with its reason, in words that go on from "The answer". The best for the answer comes first."""

    SAME = Verdict.SAME, "names the same disease"
    MORE_SPECIFIC = Verdict.SAME, "names a more specific form of the disease"
    LACKS_QUALIFIER = Verdict.UNDECIDED, "leaves out a qualifier that may matter"
    NOT_LEADING = Verdict.UNDECIDED, "names the disease, but not plainly as the diagnosis"
    RELATED = Verdict.UNDECIDED, "names something related, which may or may not be the same disease"
    UNKNOWN = Verdict.UNDECIDED, "cannot be compared, since the terminology lacks one of the two names"
    FIRST_CHOICE = Verdict.DIFFERENT, "offers the disease as the first of several choices"
    NOT_CHOSEN = Verdict.DIFFERENT, "names the disease only beside its diagnosis"
    NOT_ASSERTED = Verdict.DIFFERENT, "denies or only supposes the disease, or says it of the past or of a relative"
    CONTRADICTS = Verdict.DIFFERENT, "names another type of the disease"
    LESS_SPECIFIC = Verdict.DIFFERENT, "names only a broader kind of disease"
    OTHER = Verdict.DIFFERENT, "names another disease"
    NOTHING = Verdict.DIFFERENT, "gives no diagnosis"

    def __init__(self, verdict: Verdict, reason: str) -> None:
        self.verdict, self.reason = verdict, reason

    @property
    def is_same(self) -> bool:
        return self.verdict is Verdict.SAME

    @property
    def is_undecided(self) -> bool:
        return self.verdict is Verdict.UNDECIDED

    @property
    def is_nearly_same(self) -> bool:
        """Whether it is right by the gracious standard of MIMIC-CDM's ward."""
        return self.is_same or self in (Match.LACKS_QUALIFIER, Match.FIRST_CHOICE)

    @property
    def rank(self) -> int:
        """0 for the match that is best for the answer."""
        return list(Match).index(self)

    def details(self) -> dict[str, str]:
        """What a score keeps of it."""
        return {"rule_verdict": self.verdict.value, "rule_reason": f"The answer {self.reason}."}


def best(matches: Iterable[Match]) -> Match:
    return min(matches, key=lambda match: match.rank, default=Match.NOTHING)
