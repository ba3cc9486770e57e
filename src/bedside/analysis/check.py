"""`compare --check`: whether a new run may take the place of an old one."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from bedside.analysis.comparisons import Comparison, Verdict
from bedside.analysis.doubts import CaseCounts
from bedside.core.errors import BedsideError, some_of
from bedside.store.run import StoredPart


@dataclass(frozen=True, kw_only=True)
class Check:
    """The outcome of a check. It passes only if the new run is complete, and no worse on every task of the old one."""

    verdict: Verdict
    reasons: list[str]
    """Why it did not pass, in sentences."""

    @property
    def passed(self) -> bool:
        return self.verdict == "no worse"


def require_old_and_new(runs: Sequence[Sequence[StoredPart]], margin: float | None) -> None:
    """Raises BedsideError unless these are two runs, with a margin to hold the second to."""
    if margin is None:
        raise BedsideError("--check needs a margin: how many points worse the new run may be. Add --margin POINTS.")
    if len(runs) != 2:
        raise BedsideError("--check holds one new run against one old run. Name two, the old one first.")
    old, new = (parts[0].run.folder for parts in runs)
    if old.samefile(new):
        raise BedsideError(
            f"{old} is both the old run and the new one. Repeating a command resumes its run, and asks nothing again.\n"
            "Make the new run with `bedside run --fresh`."
        )


def _is_complete(part: StoredPart) -> bool:
    scoring, counts = part.scoring(), CaseCounts()
    for row in scoring.rows:
        counts.add(row)
    return counts.are_complete(part.spec) and not scoring.stale


def gaps_in(old: Sequence[StoredPart], new: Sequence[StoredPart]) -> Iterator[str]:
    """What the new run lacks, in sentences."""
    if unfinished := dict.fromkeys(part.task for part in new if not _is_complete(part)):
        yield f"The new run is incomplete on {some_of(unfinished)}. Resume it, and check again."
    if absent := sorted({part.task for part in old} - {part.task for part in new}):
        yield f"The new run does not have {some_of(absent)}."


def check(comparisons: Sequence[Comparison], gaps: Sequence[str]) -> Check:
    """The outcome, from each task's comparison and the `gaps_in` the new run.

    Every task must pass, so no correction for their number is needed (Berger, 1982).
    """
    worse = [f"{each.task} ({each.primary})" for each in comparisons if each.verdict == "worse"]
    open_ones = [f"{each.task} ({each.primary})" for each in comparisons if each.verdict not in ("worse", "no worse")]
    reasons = list(gaps)
    if worse:
        reasons.append(f"It is worse on {some_of(worse)}.")
    if open_ones:
        reasons.append(f"On {some_of(open_ones)}, a loss as large as the margin is not ruled out.")
    if worse:
        return Check(verdict="worse", reasons=reasons)
    return Check(verdict="undecided" if reasons else "no worse", reasons=reasons)
