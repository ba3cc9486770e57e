"""A roster for ClinicalAgent, from single models' runs."""

import logging
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from bedside.analysis.cases import CaseScores, common_cases, read_cases
from bedside.analysis.comparable import check_comparable
from bedside.benchmarks.clinicallab.roster import Roster, case_mark
from bedside.benchmarks.clinicallab.scorer import SCORER_KIND
from bedside.core.errors import BedsideError, pluralize, some_of
from bedside.files.output import replacing, writing_to
from bedside.files.paths import PathLike, expand_path
from bedside.runner.progress import show_messages
from bedside.store.run import open_run

_log = logging.getLogger("bedside")

# A doctor is told the department, so the guide's score says nothing of one.
_AS_DOCTOR = ("final_accuracy", "quality_rouge_l")
_HEADING = (
    "# Use it with: bedside run clinicallab agent=ClinicalAgent roster=FILE, on other cases than it was ranked on."
)


def _single_model(folder: Path) -> CaseScores:
    """A run's cases, in both languages even where the paper rules made a task of each."""
    parts = [part for part in open_run(folder).parts("corrected") if part.spec.scorer_kind == SCORER_KIND]
    if not parts or parts[0].spec.options["agent"] or parts[0].spec.oracle:
        raise BedsideError(f"{folder} is not a single language model's run of clinicallab. Leave it out.")
    sides = list(map(read_cases, parts))
    return replace(sides[0], cases={key: case for side in sides for key, case in side.cases.items()})


def _ranked(sides: Sequence[CaseScores], cases: Sequence[str], metrics: Sequence[str]) -> list[CaseScores]:
    """The best first. Ties keep their order."""

    def totals(side: CaseScores) -> list[float]:
        tallies = [side.cases[case].mean() for case in cases]
        return [-round(sum(tally.get(metric, 0) for tally in tallies), 9) for metric in metrics]

    return sorted(sides, key=totals)


def _write_roster(folders: Sequence[Path], out: Path) -> None:
    sides = sorted(map(_single_model, folders), key=lambda side: side.part.model)
    if len({side.part.model for side in sides}) < max(len(sides), 2):
        raise BedsideError("A roster ranks two or more models. Name one run of each.")
    cases, by_department = common_cases(*sides), defaultdict[str, list[str]](list)
    for side in sides[1:]:
        check_comparable(sides[0], side, cases)
        if side.result.scoring_version != sides[0].result.scoring_version:
            raise BedsideError(
                f"{sides[0].run} and {side.run} differ in their version of the scoring. Upgrade Bedside."
            )
    for case in cases:
        by_department[sides[0].cases[case].groups["department"]].append(case)
    overall = _ranked(sides, cases, _AS_DOCTOR)
    roster = Roster(
        guide=_ranked(overall, cases, ("guide_accuracy", "difr"))[0].part.model,
        imaging=_ranked(overall, cases, ("imaging_diagnosis_rouge_l",))[0].part.model,
        laboratory=overall[0].part.model,
        general=overall[0].part.model,
        ranked_on=sorted({case_mark(sides[0].cases[case].patient or "") for case in cases}),
        departments={
            key: [side.part.model for side in _ranked(overall, own, _AS_DOCTOR)]
            for key, own in sorted(by_department.items())
        },
    )
    remarks = {key: pluralize(len(own), "case") for key, own in by_department.items()}
    with writing_to(out):
        out.parent.mkdir(parents=True, exist_ok=True)
        with replacing(out, private=False) as scratch:
            scratch.write_text("\n".join([_HEADING, "", *roster.lines(remarks), ""]), encoding="utf-8")
    if unnamed := [side.part.model for side in sides if side.part.model.startswith(("predictions/", "function/"))]:
        _log.warning("%s cannot be called by that name. Put a model's name in its place in %s.", some_of(unnamed), out)


def roster(*runs: PathLike, out: PathLike) -> Path:
    """Rank the models of ClinicalLab runs in each department, and write them as a roster for ClinicalAgent."""
    show_messages()
    _write_roster([expand_path(run) for run in runs], expand_path(out))
    return expand_path(out)
