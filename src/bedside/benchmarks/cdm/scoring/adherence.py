"""A work-up and its treatment against the true disease's guideline. A request counts even without a result."""

from collections.abc import Mapping, Sequence
from typing import Any

from bedside.benchmarks.cdm.guidelines import Guideline, Procedure
from bedside.benchmarks.cdm.rules import RuleSet
from bedside.benchmarks.cdm.sources.patients import icd9_code
from bedside.benchmarks.cdm.ward.orders import requested_items
from bedside.benchmarks.cdm.ward.scans import broad

Course = Mapping[str, Any]
Scan = Mapping[str, str]


def is_biliary(course: Course, rules: RuleSet) -> bool:
    texts = (course["discharge_diagnosis"], *course["icd_diagnoses"])
    return any(rules.positive(text, word) for text in texts for word in rules.biliary_words)


def judge_labs(orders: Sequence[Any], guideline: Guideline, rules: RuleSet) -> tuple[dict[str, list[Any]], list[Any]]:
    """The right items by category, and the unnecessary ones."""
    correct: dict[str, list[Any]] = {name: [] for name in guideline.lab_categories}
    known, unnecessary = set(guideline.labs), []
    for item in (item for tests in orders for item in requested_items(tests)):
        if category := next((name for name, items in guideline.lab_categories.items() if item in items), None):
            correct[category].append(item)
        elif item not in known:
            unnecessary.append(item)
    if rules.counts_orders:
        # A name that the ward could not read may well have been a needed test.
        understood = ((name, ids) for tests in orders for name, ids in tests if ids is not None)
        unnecessary = list(dict.fromkeys(name for name, ids in understood if known.isdisjoint(ids)))
    return correct, unnecessary


def judge_imaging(
    scans: Sequence[Scan], guideline: Guideline, rules: RuleSet, *, biliary: bool
) -> tuple[int, list[Scan], list[Scan]]:
    """The points, the right scans and the unnecessary ones."""
    imaging, points, bonus = guideline.imaging, 0, 0
    correct: list[Scan] = []
    unnecessary: list[Scan] = []
    for scan in scans:
        modality, in_region = scan["modality"], scan["region"] == imaging.region
        earns_bonus = in_region and modality == imaging.biliary_bonus_modality
        fallback = imaging.points.get(broad(modality), 0) if rules.counts_orders and modality != "ERCP" else 0
        earned = imaging.points.get(modality, fallback) if in_region and not earns_bonus else 0
        if earns_bonus and rules.counts_orders:
            bonus = biliary
        else:
            points = points + biliary if earns_bonus else points or earned
        accepted = (earned or earns_bonus) and scan not in correct
        (correct if accepted else unnecessary).append(scan)
    return points + bonus, correct, unnecessary


def _was_done(procedure: Procedure, course: Course, rules: RuleSet) -> bool:
    def noted(words: Sequence[str]) -> bool:
        return any(rules.positive(text, word) for text in course["procedures"] for word in words)

    coded = set(course["icd9"]) & set(map(icd9_code, procedure.icd9)) or set(course["icd10"]) & set(procedure.icd10)
    return bool(coded) or (noted(procedure.keywords) and (not procedure.locations or noted(procedure.locations)))


def judge_treatment(
    text: str | None, guideline: Guideline, course: Course, rules: RuleSet
) -> tuple[dict[str, bool], dict[str, bool]]:
    """What was requested, and what the case required. Without a text, the treatment is not scored."""
    requested, required = {}, {}
    for name, item in guideline.treatments.items():
        needed = is_biliary(course, rules) if item.required == "biliary" else _was_done(item.procedure, course, rules)
        required[name] = item.required == "always" or (text is not None and needed)
        requested[name] = bool(text and rules.asks_for(text, item) and (required[name] or not item.only_if_required))
    return requested, required
