"""The cases that got better or worse from one run to another."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from math import isclose
from typing import Any, Literal

from bedside.analysis.cases import CaseScores, common_cases
from bedside.core.metrics import Better, Metric, Tally
from bedside.core.undecided import UNDECIDED, as_right
from bedside.stats.metrics import case_value, pooled
from bedside.store.run import StoredPart

# Those of `change_rows`.
CHANGE_COLUMNS = (
    "id", "change", "reference", "old_answer", "new_answer", "metric", "old_score", "new_score", "task", "old_run",
    "new_run",
)  # fmt: skip


@dataclass(frozen=True, slots=True)
class Change:
    """A case that two runs score differently. A score is None where the metric does not count that answer."""

    case: str
    got: Literal["better", "worse"]
    old: float | None
    new: float | None


def _may_be_unchanged(metric: Metric, before: Tally, after: Tally) -> bool:
    """Whether a case is undecided in either run, and its two ranges meet."""
    if UNDECIDED not in before and UNDECIDED not in after:
        return False
    one, other = ([case_value(metric, each) or 0.0 for each in (tally, as_right(tally))] for tally in (before, after))
    return max(min(one), min(other)) <= min(max(one), max(other))


def changes(old: CaseScores, new: CaseScores, name: str, better: Better) -> Iterator[Change]:
    """The common cases whose own value of the metric `name` differs between the runs, however any is settled."""
    metric, usual = pooled(old.metrics[name]), old.result.metrics.get(name)
    # An answer that the metric does not count, as a negative one in `ppv`, leaves the score where it was.
    neutral = usual.value if usual and usual.value is not None else metric.scale / 2
    for case in common_cases(old, new):
        before, after = old.cases[case], new.cases[case]
        old_tally, new_tally = before.mean(), after.mean()
        first, second = case_value(metric, old_tally), case_value(metric, new_tally)
        if (first is None and second is None) or _may_be_unchanged(metric, old_tally, new_tally):
            continue
        if first is None and before.silent:
            yield Change(case, "better", first, second)
        elif second is None and after.silent:
            yield Change(case, "worse", first, second)
        else:
            one, other = (neutral if value is None else value for value in (first, second))
            if not isclose(one, other, abs_tol=1e-9):
                yield Change(case, "better" if (other > one) == (better == "higher") else "worse", first, second)


def _answers(part: StoredPart, cases: set[str]) -> tuple[dict[str, Any], dict[str, Any]]:
    """By case, its answer and its reference. A case with repeats has a list of answers."""
    answers, references = defaultdict[str, list[Any]](list), {}
    with part.records() as records:
        for row in part.scoring().rows:
            if row["case"] in cases and "tally" in row:
                answers[row["case"]].append(row["answer"])
                references[row["case"]] = records.case(row["index"], row["repeat"])["reference"]
    has_repeats = part.spec.settings.repeats > 1
    return {case: given if has_repeats else given[0] for case, given in answers.items()}, references


def change_rows(old: CaseScores, new: CaseScores, name: str, found: Sequence[Change]) -> Iterator[dict[str, Any]]:
    """The rows that `--changed` writes for one pair of runs, with the cases that got worse first."""
    cases = {change.case for change in found}
    (old_answers, _), (new_answers, references) = _answers(old.part, cases), _answers(new.part, cases)
    for change in sorted(found, key=lambda each: each.got == "better"):
        yield {
            "id": change.case,
            "change": change.got,
            "reference": references[change.case],
            "old_answer": old_answers[change.case],
            "new_answer": new_answers[change.case],
            "metric": name,
            "old_score": change.old,
            "new_score": change.new,
            "task": new.part.task,
            "old_run": old.run,
            "new_run": new.run,
        }
