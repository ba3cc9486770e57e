"""A part's scores case by case, which is what pairing it with other runs needs."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

from bedside.analysis.answers import answer_key, commonest
from bedside.analysis.error_costs import ErrorCosts
from bedside.analysis.results import Result, analyse, scoring_of
from bedside.analysis.unanswered import SilenceRule, is_silent
from bedside.core.encoding import digest
from bedside.core.metrics import CASES, Better, Estimate, Metric, Tally
from bedside.scoring.judging.findings import FINDINGS
from bedside.scoring.judging.item_rubric import restore_item_rubrics
from bedside.stats.intervals import estimate
from bedside.stats.metrics import case_value, pooled
from bedside.stats.units import Units, with_case_count
from bedside.store.rows import TallyRow
from bedside.store.run import StoredPart
from bedside.store.tallies import Scoring


@dataclass(kw_only=True, slots=True)
class CaseTallies:
    """One case, with a tally and an `answer_key` for each of its repeats."""

    digest: str
    """A hash of the case."""
    reference: str
    """A hash of its reference alone."""
    items: str = ""
    """A hash of its criteria and facts, if it has any."""
    listed: str = ""
    """A hash of the wanted facts against which it was judged, if it was."""
    patient: str | None
    groups: Mapping[str, Any]
    tallies: list[Tally] = field(default_factory=list)
    answers: list[str | None] = field(default_factory=list)
    silent: tuple[Tally, ...] = ()
    """The tallies of those repeats that gave no answer."""

    @property
    def answer(self) -> str | None:
        """The key of the answer that its repeats gave most often."""
        return commonest(self.answers)[0]

    def mean(self) -> dict[str, float]:
        """The mean tally of its repeats, so that each case weighs the same in every run."""
        if len(self.tallies) == 1:
            return dict(self.tallies[0])
        names = {name for tally in self.tallies for name in tally}
        return {name: sum(tally.get(name, 0) for tally in self.tallies) / len(self.tallies) for name in names}


@dataclass(frozen=True, kw_only=True, eq=False)
class CaseScores:
    """A part's result, with the scored cases behind it by their ids."""

    part: StoredPart
    result: Result
    cases: Mapping[str, CaseTallies]
    metrics: Mapping[str, Metric]
    """The metrics on which it is to be compared."""
    scoring: Scoring
    """The tallies that it was read from. Their rows are used up."""
    run: str
    """What comparisons and errors call its run."""
    name: str
    """What notes call it."""


def read_cases(part: StoredPart, costs: ErrorCosts | None = None, name: str | None = None) -> CaseScores:
    """A part's result and its cases, in one pass over its tallies. Without a `name`, notes call it by its folder."""
    scoring = scoring_of(part, costs)
    cases: dict[str, CaseTallies] = {}
    rubrics = restore_item_rubrics(part.spec.item_rubrics)

    def collected_rows() -> Iterator[TallyRow]:
        with part.records() as records:
            for row in scoring.rows:
                yield row
                if "tally" not in row:
                    continue
                if row["case"] not in cases:
                    record = records.case(row["index"], row["repeat"])
                    cases[row["case"]] = CaseTallies(
                        digest=row["digest"],
                        reference=digest(record["reference"]),
                        items=record.get("items", ""),
                        patient=row.get("patient"),
                        groups=row.get("groups", {}),
                    )
                if rubrics and (found := row.get("details", {}).get(FINDINGS)):
                    cases[row["case"]].listed = "".join(each.shared_items(found[key]) for key, each in rubrics.items())
                cases[row["case"]].tallies.append(row["tally"])
                cases[row["case"]].answers.append(answer_key(row["answer"]))
                if is_silent(row):
                    cases[row["case"]].silent += (row["tally"],)

    result = analyse(part.spec, replace(scoring, rows=collected_rows())).result
    run = str(part.run.folder)
    return CaseScores(
        part=part, result=result, cases=cases, metrics=scoring.metrics, scoring=scoring, run=run, name=name or run
    )


def common_cases(*sides: CaseScores) -> list[str]:
    """The ids of the cases that all sides have scored, in the first side's order."""
    return [case for case in sides[0].cases if all(case in side.cases for side in sides)]


def counted_cases(side: CaseScores, metric: Metric, cases: Sequence[str]) -> list[str]:
    """Those of the cases that give the metric something to divide by."""
    metric = pooled(metric)
    return [case for case in cases if any(case_value(metric, tally) is not None for tally in side.cases[case].tallies)]


def spared_cases(side: CaseScores, name: str, cases: Sequence[str]) -> set[str]:
    """Those of the cases that have no answer, and that the metric `name` does not count against the system."""
    silent = [case for case in cases if side.cases[case].silent]
    if not silent:
        return set()
    rule = SilenceRule(name, side.metrics[name])
    return {case for case in silent if any(map(rule.spares, side.cases[case].silent))}


def direction_of(first: CaseScores, second: CaseScores, name: str) -> Better | None:
    """Which end of a metric of two runs is the better one. The later run's task may have declared it since."""
    return second.metrics[name].better or first.metrics[name].direction(name)


def left_out_for_silence(
    first: CaseScores, second: CaseScores, name: str, primary: str, common: Sequence[str]
) -> set[str]:
    """The common cases on which two runs are not compared by the metric `name`, since one did not answer them.

    Otherwise the run that kept silent on the hard cases would win. The rule is for the `primary` metric, and for any
    error that is measured on the answers alone.
    """
    is_error_of_answers = direction_of(first, second, name) == "lower" and CASES not in first.metrics[name].bottom
    if name != primary and not is_error_of_answers:
        return set()
    return spared_cases(first, name, common) | spared_cases(second, name, common)


def share_of_cases(sides: Sequence[CaseScores], holds: Callable[[list[CaseTallies]], bool]) -> Estimate:
    """The percentage of the common cases of which `holds` is true, given each side's scores of the case."""
    cases = ([side.cases[case] for side in sides] for case in common_cases(*sides))
    units = Units.of((each[0].patient, with_case_count({"holds": holds(each)})) for each in cases)
    return estimate({"": Metric.mean("holds")}, units)[""]
