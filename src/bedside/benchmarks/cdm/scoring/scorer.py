"""The scores of `cdm` and `cdm-full`. Per-case names are the original ones, in snake case."""

import math
import re
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

from bedside.benchmarks.cdm.guidelines import Guideline
from bedside.benchmarks.cdm.rules import RULES
from bedside.benchmarks.cdm.scoring import adherence
from bedside.benchmarks.cdm.scoring.conduct import conduct_metrics, conduct_tally, inputs_of, per_error
from bedside.benchmarks.cdm.ward.orders import IMAGING, LABORATORY
from bedside.benchmarks.cdm.ward.scans import broad
from bedside.core.metrics import LABEL_MARK, Metric, Tally
from bedside.core.task import Score
from bedside.scoring import tallies
from bedside.scoring.diagnoses.scores import undecided_among

_FIRST_SCANS = ("CT", "Ultrasound", "MRI", "Radiograph")

Result = Mapping[str, Any]


def snake(name: str) -> str:
    return re.sub(r"\W+", "_", name.lower()).strip("_")


class DiagnosisScorer:
    """The scorer of `cdm-full`."""

    def __init__(self, spec: Mapping[str, Any]) -> None:
        self._spec, self._rules = spec, RULES[spec["rules"]]
        self._guidelines = {each["name"]: Guideline.model_validate(each) for each in spec["guidelines"]}
        self._pathologies: list[str] = spec["universe"]
        self.metrics = self._metrics()
        self.same_metric = "diagnosis_weighted" if self._rules.uncredited_match else None

    def _metrics(self) -> dict[str, Metric]:
        names = ("gracious_diagnosis", "diagnosis")
        # A disease without a scored case is left out of the mean, where a plain macro average would count it as 0.
        unweighted = {name: replace(Metric.ratio(name, "cases"), labels=tuple(self._pathologies)) for name in names}
        confident = self._spec["per_run"].get("probabilities")
        return {
            **(unweighted if len(self._pathologies) > 1 else {name: Metric.mean(name) for name in names}),
            **{f"{name}_weighted": Metric.mean(name, better="higher") for name in names},
            "f1_macro": replace(tallies.F1, labels=tuple(self._pathologies), if_undefined=None),
            **self._work_up_metrics(),
            "diagnosis_parsing": Metric.mean("diagnosis_parsing"),
            "patients_per_diagnosis_error": per_error("diagnosis_parsing"),
            **({"confidence": Metric.ratio("confidence", "has_confidence")} if confident else {}),
        }

    def _work_up_metrics(self) -> dict[str, Metric]:
        return {}

    def _work_up(self, result: Result, course: adherence.Course, tally: dict[str, float], diagnosis: str) -> Result:
        """Adds to the tally, and returns the details."""
        return {}

    def score(self, result: Result, reference: adherence.Course, /) -> Score:
        pathology = reference["pathology"]
        diagnosis, repaired = self._rules.diagnosis_in(result["final"] or "")
        credits = self._rules.credits(diagnosis, list(self._guidelines.values()))
        score = self._credited(result, reference, diagnosis, credits, repaired=repaired)
        if credits or self._rules.uncredited_match is None:
            return score
        found = self._rules.uncredited_match(diagnosis, self._guidelines[pathology])

        def tally_of(right: Sequence[bool]) -> Tally:
            credited = {pathology: True} if right[0] else {}
            return self._credited(result, reference, diagnosis, credited, repaired=repaired).tally

        undecided = undecided_among([diagnosis], [found], pathology, tally_of)
        return replace(score, details={**(score.details or {}), **found.details()}, undecided=undecided)

    def _credited(
        self,
        result: Result,
        reference: adherence.Course,
        diagnosis: str,
        credits: Mapping[str, bool],
        *,
        repaired: bool,
    ) -> Score:
        """The score if the diagnosis is credited with these diseases, each strictly or not."""
        pathology = reference["pathology"]
        right = {"gracious_diagnosis": pathology in credits, "diagnosis": credits.get(pathology, False)}
        tally: dict[str, float] = {
            **right,
            "diagnosis_parsing": repaired,
            **{f"{name}{LABEL_MARK}{pathology}": value for name, value in {**right, "cases": 1}.items()},
            **tallies.label_counts(set(credits), {pathology}, self._pathologies),
        }
        details = {"diagnosis": diagnosis, **self._work_up(result, reference, tally, diagnosis)}
        if probabilities := result.get("probabilities"):
            mean_log = sum(math.log(max(each, 1e-300)) for each in probabilities) / len(probabilities)
            tally |= {"confidence": math.exp(mean_log), "has_confidence": 1}
            details["probabilities"] = probabilities
        return Score(answer=diagnosis or None, tally=tally, details=details)


class WorkUpScorer(DiagnosisScorer):
    """The scorer of `cdm`."""

    def _work_up_metrics(self) -> dict[str, Metric]:
        present = [self._guidelines[name] for name in self._pathologies]
        categories = dict.fromkeys(snake(name) for each in present for name in each.lab_categories)
        treatments = dict.fromkeys(snake(name) for each in present for name in each.treatments)
        counts = ("laboratory_tests", "imaging")
        return {
            **conduct_metrics(self._spec),
            **{name: Metric.mean(name, scale=1) for name in counts},
            **{f"unnecessary_{name}": Metric.mean(f"unnecessary_{name}", scale=1, better="lower") for name in counts},
            **{
                f"lab_{name}": Metric.ratio(f"lab_{name}", f"lab_{name}_applies", better="higher")
                for name in categories
            },
            **{f"first_scan_{n}": Metric.mean(f"first_scan_{n}") for n in map(snake, (*_FIRST_SCANS, "other", "none"))},
            **{
                f"treatment_{n}": Metric.ratio(f"treatment_{n}", f"treatment_{n}_applies", better="higher")
                for n in treatments
            },
            "treatment_parsing": Metric.mean("treatment_parsing"),
            "patients_per_treatment_error": per_error("treatment_parsing"),
        }

    def _work_up(self, result: Result, course: adherence.Course, tally: dict[str, float], diagnosis: str) -> Result:
        guideline = self._guidelines[course["pathology"]]
        tally |= conduct_tally(result, self._spec["prices"], course["pathology"], diagnosed=bool(diagnosis))
        details = {**self._tests(result, guideline, course, tally), **self._treatment(result, guideline, course, tally)}
        return details | {key: value for key, value in result.items() if key not in ("final", "turns")}

    def _tests(self, result: Result, guideline: Guideline, course: adherence.Course, tally: dict[str, float]) -> Result:
        correct, unnecessary = adherence.judge_labs(inputs_of(result["steps"], LABORATORY), guideline, self._rules)
        scans, biliary = inputs_of(result["steps"], IMAGING), adherence.is_biliary(course, self._rules)
        points, right_scans, other_scans = adherence.judge_imaging(scans, guideline, self._rules, biliary=biliary)
        first = next((broad(scan["modality"]) for scan in scans if scan["region"] == guideline.imaging.region), "none")
        tally |= {
            "laboratory_tests": sum(map(bool, correct.values())),
            "imaging": points,
            "unnecessary_laboratory_tests": len(unnecessary),
            "unnecessary_imaging": len(other_scans),
            f"first_scan_{snake(first) if first in (*_FIRST_SCANS, 'none') else 'other'}": 1,
        }
        for name, items in correct.items():
            tally |= {f"lab_{snake(name)}": bool(items), f"lab_{snake(name)}_applies": 1}
        return {
            "correct_laboratory_tests": correct,
            "unnecessary_laboratory_tests": unnecessary,
            "correct_imaging": right_scans,
            "unnecessary_imaging": other_scans,
        }

    def _treatment(
        self, result: Result, guideline: Guideline, course: adherence.Course, tally: dict[str, float]
    ) -> Result:
        scored = result["steps"] or self._rules.scores_treatment_without_steps
        text, repaired = self._rules.treatment_in(result["final"] or "") if scored else (None, False)
        requested, required = adherence.judge_treatment(text, guideline, course, self._rules)
        tally["treatment_parsing"] = repaired
        for name in guideline.treatments:
            # A treatment's rate is over the cases that need it and were diagnosed rightly.
            item, applies = snake(name), required[name] and bool(tally["gracious_diagnosis"])
            tally |= {f"treatment_requested_{item}": requested[name], f"treatment_required_{item}": required[name]}
            tally |= {f"treatment_{item}": applies and requested[name], f"treatment_{item}_applies": applies}
        return {"treatment": text or "", "treatment_requested": requested, "treatment_required": required}
