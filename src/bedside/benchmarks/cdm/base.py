"""What MIMIC-CDM's tasks share: prompts, decoding and, for most, the cohort with its guidelines."""

from collections import Counter
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from bedside.benchmarks.cdm.context_window import LONGEST_REPLY, ContextWindow
from bedside.benchmarks.cdm.guidelines import Guideline, load_guidelines
from bedside.benchmarks.cdm.options import from_hydra
from bedside.benchmarks.cdm.resources import load_prompts
from bedside.benchmarks.cdm.rules import RULES, RuleSet
from bedside.benchmarks.cdm.sources.cohort import load_cohort, read_id_list
from bedside.benchmarks.cdm.sources.patients import Admission
from bedside.benchmarks.cdm.ward.corrected_labs import CorrectedLabReader
from bedside.benchmarks.cdm.ward.labs import LabStyle
from bedside.core.benchmark_task import BenchmarkTask, Limits, Majority
from bedside.core.encoding import digest
from bedside.core.errors import BedsideError, did_you_mean, pluralize, some_of
from bedside.core.roles import Roles
from bedside.core.task import Case, Score, Scorer

# The names of a case's texts: what judges and raters read of the patient, and all that `cdm-full` shows.
HISTORY, FINDINGS = "history", "findings"

_SEED = 2023
_LIMITS = (
    "Every case has one of a few known diseases, and ____ marks where the true one was named. Both make the task "
    "easier than practice."
)
_NO_CONTEXT = "The model's context is not known, so nothing was summarised or cut. Give it as max_context_length=."


class WardTask(BenchmarkTask):
    """The base of MIMIC-CDM's tasks and of `agentclinic`: their prompts, decoding and scorer."""

    _scorer: Scorer
    _spec: dict[str, Any]
    _longest_reply = LONGEST_REPLY
    # What a guideline changes for the model shows in the cases or the definition.
    scoring_options = frozenset({"guidelines", "prices"})

    def translated_options(self, options: Mapping[str, Any]) -> Mapping[str, Any]:
        return from_hydra(options)

    @property
    def _rules(self) -> RuleSet:
        return RULES[self.rules]

    def prepare(self) -> None:
        self._prompts = load_prompts(self.options.prompts)
        self._remarks: list[str] = []
        self.run_suffix = self.options.run_descr or ""

    def fit_to_limits(self, limits: Limits | None) -> None:
        self._limits = limits
        sampled = self.options.self_consistency
        self.decoding = {
            "temperature": 0.7 if sampled else 0.0,
            "seed": None if sampled else _SEED,
            "max_tokens": self._longest_reply,
            "repetition_penalty": self._rules.repetition_penalty if limits and limits.in_process else None,
        }
        if limits and not limits.context and not limits.person:
            self._remarks.append(_NO_CONTEXT)

    def _model_context(self, models: Roles) -> ContextWindow:
        summarize = getattr(self.options, "summarize", False)
        return ContextWindow(models, self._prompts, self._rules, self._limits, summarize=summarize)

    def _solving(self, tables: Sequence[str], **more: Any) -> dict[str, Any]:
        """The rules change what the model sees, so they identify a run."""
        parts = {"prompts": self._prompts.used(tables), "context": self._limits and self._limits.context, **more}
        return {"rules": self.rules} | {name: part for name, part in parts.items() if part}

    def score(self, result: Any, reference: Any, /) -> Score:
        return self._scorer.score(result, reference)

    def scorer_spec(self) -> Mapping[str, Any]:
        return self._spec

    def notes_on_scores(self) -> Sequence[str]:
        return self._remarks


class CohortTask(WardTask):
    """A task on MIMIC-CDM's patients, or on a hospital's own, with a guideline for each disease."""

    credit = "MIMIC-CDM: Paul Hager, Friederike Jungmann, Daniel Rueckert and others (Nature Medicine 30, 2024)."
    default_grouping: str | None = "pathology"

    def cases_location(self) -> Path:
        if path := self.data or self.options.base_mimic:
            return Path(path)
        raise BedsideError(
            "MIMIC-CDM's cases need PhysioNet credentials, so Bedside cannot download them.\n"
            "Give --data the folder of MIMIC-IV-Ext-CDM 1.1, or your own patients as a .jsonl file."
        )

    def prepare(self) -> None:
        super().prepare()
        data = self.cases_location()
        cohort = load_cohort(data, self.options.lab_test_mapping_path)
        self._dictionary, self._own_patients = cohort.dictionary, cohort.own_patients
        beside = (data if data.is_dir() else data.parent) / "guidelines"
        places = []
        if self.options.guidelines:
            places.append(self.options.guidelines)
        elif beside.is_dir():
            places.append(beside)
        guidelines = load_guidelines(places, corrected=self._rules.corrected_lists)
        self._labs = CorrectedLabReader(self._dictionary)
        self._guidelines = {name: _with_item_ids(each, self._labs) for name, each in guidelines.items()}
        self._admissions = self._chosen(cohort.admissions)
        self._remarks.append(_LIMITS)
        if added := self._dictionary.added:
            self._remarks.append(
                f"Not in the laboratory dictionary, and known only by these names: {some_of(added, 20)}."
            )

    def _chosen(self, admissions: list[Admission]) -> list[Admission]:
        options, data = self.options, self.cases_location()
        present, ids = dict.fromkeys(each.course.pathology for each in admissions), {each.id for each in admissions}
        wanted = options.pathology.split(",") if options.pathology else list(present)
        for name in wanted:
            if name not in present:
                raise BedsideError(
                    f'{data} has no case of "{name}".{did_you_mean(name, present)} It has: {some_of(present, 20)}.'
                )
            if name not in self._guidelines:
                raise BedsideError(
                    f'{data} has cases of "{name[:60]}", and no guideline has that name.'
                    f"{did_you_mean(name, self._guidelines)}\n"
                    "Add one with guidelines=FILE, or choose other diseases with pathology=."
                )
        chosen = [each for each in admissions if each.course.pathology in wanted]
        if options.first_patient:
            if options.first_patient not in (order := [each.id for each in chosen]):
                raise BedsideError(f"first_patient={options.first_patient} is not among the chosen cases. Correct it.")
            chosen = chosen[order.index(options.first_patient) :]
        if options.patient_list_path:
            listed = set(read_id_list(options.patient_list_path))
            if unknown := sorted(listed - ids):
                self._remarks.append(
                    f"Listed, but not in the data: {pluralize(len(unknown), 'id')} ({some_of(unknown)})."
                )
            chosen = [each for each in chosen if each.id in listed]
        if not chosen:
            raise BedsideError(f"No case of {data} is left. Check pathology=, first_patient= and patient_list_path=.")
        return chosen

    def _case(self, admission: Admission, shown: Any) -> Case[Any]:
        groups = {**admission.groups, "pathology": admission.course.pathology}
        return Case(id=admission.id, input=shown, reference=admission.course, groups=groups, patient=admission.patient)

    @property
    def _style(self) -> LabStyle:
        options = self.options
        return LabStyle(
            with_range=options.include_ref_range,
            as_level=options.bin_lab_results,
            only_abnormal=getattr(options, "only_abnormal_labs", False),
            as_abnormal=getattr(options, "bin_lab_results_abnormal", False),
        )

    @property
    def _criteria(self) -> dict[str, str]:
        return {name: guideline.criteria for name, guideline in self._guidelines.items() if guideline.criteria}

    @property
    def _dictionary_digest(self) -> str:
        return digest(self._dictionary.entries)

    def _scoring(self, kind: str, **per_run: Any) -> dict[str, Any]:
        """The scorer's settings. `per_run` holds what may differ between runs that are compared."""
        return {
            "kind": kind,
            "rules": self.rules,
            "guidelines": [each.model_dump(exclude={"criteria"}) for each in self._guidelines.values()],
            "universe": sorted({each.course.pathology for each in self._admissions}),
            "per_run": per_run,
        }

    def case_texts(self, case: Case[Any]) -> Mapping[str, str]:
        return {HISTORY: self.probed_passage(case)}

    def majority_answer(self) -> Majority:
        commonest = Counter(each.course.pathology for each in self._admissions).most_common(1)[0][0]
        return Majority(output=f"Final Diagnosis: {commonest}", oracle=True)


def _with_item_ids(guideline: Guideline, reader: CorrectedLabReader) -> Guideline:
    def ids(items: Sequence[int | str]) -> list[int | str]:
        tests = [
            (item, [item]) if isinstance(item, int) else next(iter(reader.read(item)[0]), (item, None))
            for item in items
        ]
        if unknown := [name for name, found in tests if found is None]:
            raise BedsideError(
                f'The guideline for {guideline.name} names the laboratory test "{unknown[0]}", which neither the '
                "dictionary nor any patient has.\nCorrect its name, or remove it."
            )
        return [item for _, found in tests for item in found or ()]

    categories = {name: ids(items) for name, items in guideline.lab_categories.items()}
    return guideline.model_copy(update={"lab_categories": categories, "neutral_labs": ids(guideline.neutral_labs)})
