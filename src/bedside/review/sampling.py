"""The systems under review, and the seeded sample of their answers. A larger sample holds every smaller one."""

import heapq
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from bedside.analysis.common_references import with_common_references
from bedside.analysis.comparable import Conditions
from bedside.catalog.installed import package_code
from bedside.catalog.registry import scoring_version
from bedside.core.benchmark import Check, CheckItem
from bedside.core.calls import Outcome
from bedside.core.case_view import Material, ScoredCase
from bedside.core.encoding import digest
from bedside.core.errors import BedsideError, did_you_mean, pluralize, some_of
from bedside.core.roles import JUDGE, follows_the_answers
from bedside.core.undecided import is_open
from bedside.output.formatting import option_text
from bedside.review.folder import Answer, Population
from bedside.review.own_questions import OwnQuestions, items_by_name
from bedside.review.population import jury_name, population_of
from bedside.scoring.judging.judge import material_for
from bedside.scoring.judging.rubric import Rubric
from bedside.scoring.judging.verdicts import PREFIX
from bedside.scoring.version import FIRST_SCORING_VERSION
from bedside.stats.metrics import case_value, pooled
from bedside.store.journal import CaseRecord
from bedside.store.manifest import PartSpec
from bedside.store.rows import TallyRow
from bedside.store.run import StoredPart, open_run
from bedside.store.stored_case import scored_case, scored_cases

_LONGEST_OPTIONS = 60

CASES = 50


def model_names(spec: PartSpec) -> list[str]:
    """Every name of the models that answered. One from bedside.toml stands for another, and an agent has several."""
    described = {role: model.to_dict() for role, model in spec.models.items()}
    models = (*described.items(), *spec.settings.models.items())
    names = (model.get(key) for role, model in models if not follows_the_answers(role) for key in ("name", "id"))
    return [name for name in names if isinstance(name, str)]


def _task_of(runs: Sequence[tuple[Path, list[str]]], wanted: str | None) -> str:
    common = [task for task in dict.fromkeys(runs[0][1]) if all(task in tasks for _, tasks in runs)]
    if not common:
        held = "; ".join(f"{folder} has {some_of(tasks)}" for folder, tasks in runs)
        raise BedsideError(f"The runs have no task in common: {held}.\nName runs of one task.")
    chosen = [task for task in common if wanted in (None, task, task.partition("/")[2])]
    if len(chosen) != 1:
        problem = (
            f'There is no task "{wanted}" here.{did_you_mean(wanted, common)}' if wanted else "A review has one task."
        )
        raise BedsideError(f"{problem} Give --task one of: {some_of(common, 10)}.")
    return chosen[0]


def _names(parts: Sequence[StoredPart]) -> list[str]:
    """Each part's model, and where that is not enough the options that differ, or else its run or its number."""
    names = []
    for part in parts:
        alike = [other.spec.options for other in parts if other.model == part.model]
        own = part.spec.options.items()
        differing = " ".join(f"{k}={option_text(v)}" for k, v in own if any(other.get(k) != v for other in alike))
        if len(differing) > _LONGEST_OPTIONS:
            differing = ""
        names.append(f"{part.model} {differing}".strip())
    names = _told_apart(names, [part.run.folder.resolve().name for part in parts])
    return _told_apart(names, range(1, len(parts) + 1))


def _told_apart(names: Sequence[str], marks: Sequence[object]) -> list[str]:
    counts = Counter(names)
    return [f"{name} ({mark})" if counts[name] > 1 else name for name, mark in zip(names, marks, strict=True)]


def systems_of(folders: Sequence[Path], task: str | None, *, common_references: bool) -> dict[str, StoredPart]:
    """The parts that ran the `task`, or the one task that the runs have in common, by their names.

    With `common_references`, a reference that was corrected in one of them counts in all.
    """
    if not folders:
        raise BedsideError("A review needs at least one run. Name its folder.")
    if twice := [folder for folder, count in Counter(folder.resolve() for folder in folders).items() if count > 1]:
        raise BedsideError(f"{twice[0]} is named twice. Name each run once.")
    runs = [open_run(folder) for folder in folders]
    chosen = _task_of([(run.folder, [part.task for part in run.parts()]) for run in runs], task)
    parts = [part for run in runs for part in run.parts() if part.task == chosen]
    if common_references:
        (parts,) = with_common_references([parts])
    if len({part.spec.settings.version for part in parts}) > 1:
        raise BedsideError(f"The runs ran different versions of {chosen}. Run them all with one version.")
    return dict(zip(_names(parts), parts, strict=True))


@dataclass(frozen=True, kw_only=True)
class Sampled:
    """One system's answer to one case, not yet blinded. The texts are by their headings."""

    case: str
    patient: str | None
    context: dict[str, str]
    texts: dict[str, str]
    answer: Answer
    questions: dict[str, str] = field(default_factory=dict)
    reference: str = ""
    """The case's reference, whether or not raters see it."""


def place_in_draw(seed: int, task: str, case: str, key: str) -> str:
    """What orders the items of a benchmark's own check. A sample takes the first ones."""
    return digest([seed, task, case, key])


class _Scores:
    """One system's finished cases, with what the rules and the judges made of each."""

    def __init__(self, name: str, part: StoredPart) -> None:
        self.name, self.part = name, part
        scoring = part.scoring()
        part.warn_about_version(scoring)
        self.conditions = Conditions.of(part, scoring)
        self._metrics = {name: pooled(metric) for name, metric in scoring.metrics.items() if metric.bottom}
        # Each case's first finished repeat. A failed call is no answer, so nobody is asked to rate it.
        self.rows: dict[str, TallyRow] = {}
        for row in scoring.rows:
            if row["outcome"] != Outcome.FAILED:
                self.rows.setdefault(row["case"], row)

    def rule_values(self, case: str) -> dict[str, float]:
        """The case's value on each metric that is not a judge's, and on which it is not undecided."""
        tally = self.rows[case].get("tally")
        if tally is None:
            return {}
        values = {}
        for name, metric in self._metrics.items():
            is_judged = self.part.spec.jury is not None and name.startswith(PREFIX)
            value = case_value(metric, tally)
            if value is not None and not is_judged and not is_open(metric, tally):
                values[name] = value
        return values

    def material(self, case: ScoredCase) -> Material:
        with package_code(self.part.stored_task, "material()", quote=self.part.spec.access == "open"):
            return self.part.view.material_for_raters(case)

    def judge_values(self, case: str) -> Iterator[tuple[str, str, float]]:
        """The criterion, who rated it, and the rating. A judge goes by its name, so that no two are ever pooled."""
        row, scales = self.rows[case], self.part.spec.scales
        if not scales:
            return
        by_role = row.get("details", {}).get("ratings", {})
        judges = {role.removeprefix(f"{JUDGE} "): ratings for role, ratings in by_role.items()}
        for criterion, scale in scales.items():
            for judge, ratings in judges.items():
                if ratings[criterion] is not None:
                    yield criterion, judge, ratings[criterion] * (1 if scale else 100)
            if len(judges) > 1:
                jury = case_value(self._metrics[PREFIX + criterion], row["tally"])
                if jury is not None:
                    yield criterion, " + ".join(sorted(judges)), jury


class Sampler:
    """Draws the cases for a review of these systems, by name. `notes` and `judged` fill as a sample is drawn."""

    def __init__(self, parts: Mapping[str, StoredPart], size: int | None, seed: int, own: OwnQuestions) -> None:
        systems = [_Scores(name, part) for name, part in parts.items()]
        self._systems, self._size, self._seed, self._own = systems, size, seed, own
        self._measures = own.measures()
        self.judged: dict[str, str] = {}
        self._common = [case for case in systems[0].rows if all(case in system.rows for system in systems)]
        if own.settings:  # No judge is asked about a case that is in no score.
            self._common = [case for case in self._common if all("tally" in each.rows[case] for each in systems)]
        if not self._common:
            folders = " and in ".join(str(part.run.folder) for part in parts.values())
            raise BedsideError(
                f"There is no case that is finished in {folders}.\n"
                "Finish the runs, on the same cases: the same data, --sample and --seed."
            )
        for system in systems:
            if unjudged := [case for case in self._common if own.findings_of(system.rows[case]) is None]:
                raise BedsideError(
                    f"{system.part.run.folder} lacks its judges' verdicts on {pluralize(len(unjudged), 'case')} "
                    f"({some_of(unjudged)}), and so the questions for raters.\nRepeat its command to finish it."
                )
        self.notes = list(self._on_the_runs())

    @property
    def scoring_version(self) -> int | None:
        """The oldest version of the scoring among the systems. None if no score depends on Bedside's readers."""
        versions = (
            system.conditions.scoring_version
            for system in self._systems
            if scoring_version(system.part.spec.scorer, system.part.rules) != FIRST_SCORING_VERSION
        )
        return min(versions, default=None)

    def _on_the_runs(self) -> Iterator[str]:
        for system in self._systems:
            if left_out := system.part.spec.data.selected - len(self._common):
                yield (
                    f"Left out of the draw, since they failed or are not finished in every run: "
                    f"{pluralize(left_out, 'case')} of {system.name}."
                )
            if system.part.spec.settings.repeats > 1:
                yield f"Of the repeats of {system.name}, the first that finished is shown."
            if system.part.spec.oracle:
                yield f"{system.name} is an oracle: it had help from the test labels."

    def _require_same_data(self, case: str, records: Sequence[CaseRecord]) -> None:
        # Options can change a case's input, but not its reference.
        marks = [each["digest"] if each["reference"] is None else each["reference"] for each in records]
        if other := next((system for system, mark in zip(self._systems, marks, strict=True) if mark != marks[0]), None):
            raise BedsideError(
                f"{self._systems[0].part.run.folder} and {other.part.run.folder} differ on what case {case} is, "
                "or on its reference, so they ran on different data.\nRun both on the same data and split."
            )

    def _stored(self, cases: Sequence[str]) -> Iterator[tuple[str, list[ScoredCase]]]:
        """Each of these cases as every system stored it."""
        journals = [system.part.records(texts=True) for system in self._systems]
        try:
            for case in cases:
                records, stored = [], []
                for system, journal in zip(self._systems, journals, strict=True):
                    row = system.rows[case]
                    records.append(journal.case(row["index"], row["repeat"]))
                    stored.append(scored_case(journal, records[-1], row))
                self._require_same_data(case, records)
                yield case, stored
        finally:
            for journal in journals:
                journal.close()

    def _metrics(self, system: _Scores, case: str, rubric: Rubric, *, alike: bool) -> dict[str, float]:
        values = system.rule_values(case)
        metrics = {name: value for name, value in values.items() if alike and name not in self._measures}
        for measure in (each for each in self._measures if each in values):
            metrics[name := f"{measure} by {jury_name(system.part)}"] = values[measure]
            self.judged[name] = measure
        for criterion, judge, value in system.judge_values(case):
            scale = system.part.spec.scales[criterion]
            rescaled = any(other.part.spec.scales.get(criterion, scale) != scale for other in self._systems)
            name = f"{PREFIX}{criterion} by {judge}"
            if rescaled:
                name += f" for {system.name}"
            metrics[name] = value
            if criterion in rubric.criteria and rubric.criteria[criterion].scale == (scale and tuple(scale)):
                self.judged[name] = criterion
        return metrics

    def _require_same_questions(self, case: str) -> None:
        first, *others = self._systems
        wanted = self._own.shared_items(first.rows[case])
        if other := next((each for each in others if self._own.shared_items(each.rows[case]) != wanted), None):
            raise BedsideError(
                f"{first.part.run.folder} and {other.part.run.folder} were held to different lists in case {case}, so "
                "their ratings would not compare.\nJudge both against the same list, or draw a review for each."
            )

    def population(self, rubric: Rubric) -> Population:
        parts = {system.name: system.part for system in self._systems}
        patients = {case: self._systems[0].rows[case].get("patient") for case in self._common}
        return population_of(parts, patients, rubric.criteria, self._own)

    def answers(self, rubric: Rubric, *, reference: bool) -> Iterator[Sampled]:
        cases = sorted(self._common, key=lambda case: digest([self._seed, case]))[: self._size or CASES]
        alike = all(system.conditions.scores_like(self._systems[0].conditions) for system in self._systems)
        reworded, blank = [], []
        for case, stored in self._stored(cases):
            self._require_same_questions(case)
            shown = [
                material_for(rubric, system.material(each)) for system, each in zip(self._systems, stored, strict=True)
            ]
            # One wording for all, since a prompt would tell its system.
            wordings = [each["case"] for each in shown if each.get("case", "").strip()]
            if len(set(wordings)) > 1:
                reworded.append(case)
            if "case" in shown[0] and not wordings:
                blank.append(case)
            context = {"case": wordings[0]} if wordings else {}
            if reference and shown[0]["reference"].strip():
                context["reference"] = shown[0]["reference"]
            for system, each in zip(self._systems, shown, strict=True):
                findings = self._own.findings_of(system.rows[case]) or {}
                metrics = self._metrics(system, case, rubric, alike=alike)
                yield Sampled(
                    case=case,
                    patient=self._systems[0].rows[case].get("patient"),
                    context=context,
                    texts={"answer": each["answer"]},
                    answer=Answer(system=system.name, metrics=metrics, findings=findings),
                    questions={name: item["text"] for name, item in items_by_name(findings).items()},
                    reference=each["reference"],
                )
        if not alike:
            self.notes.append("The runs were scored by different rules or settings, so their metrics are left out.")
        if reworded:
            self.notes.append(
                f"The runs word {pluralize(len(reworded), 'case')} differently. Raters see the first run's."
            )
        if blank:
            self.notes.append(f"The runs do not hold the text of {pluralize(len(blank), 'case')}, so raters see none.")

    def _drawn_items(self, system: _Scores, check: Check) -> list[CheckItem]:
        part = system.part
        items = check.items(part.stored_task, scored_cases(part, (system.rows[case] for case in self._common)))
        return heapq.nsmallest(
            self._size or check.sample,
            items,
            key=lambda item: place_in_draw(self._seed, part.task, item.case, item.key),
        )

    def items_of(self, check: Check) -> Iterator[Sampled]:
        """The items of a benchmark's own check, as many from each system."""
        drawn = {system.name: self._drawn_items(system, check) for system in self._systems}
        if lacking := [name for name, items in drawn.items() if not items]:
            raise BedsideError(check.lacking.format(systems=some_of(lacking)))
        cases = sorted({item.case for items in drawn.values() for item in items})
        # Reading the cases refuses runs on different data.
        patients = {case: self._systems[0].rows[case].get("patient") for case, _ in self._stored(cases)}
        for name, items in drawn.items():
            for item in items:
                yield Sampled(
                    case=item.case,
                    patient=patients[item.case],
                    context=item.context,
                    texts=item.texts,
                    answer=Answer(system=name, metrics=item.metrics),
                )
