"""One admission, split into what a model may find out and what only the scorer sees."""

from dataclasses import dataclass, field
from typing import Any

from bedside.benchmarks.cdm.ward.dictionary import LabDictionary


@dataclass(frozen=True, slots=True)
class LabResult:
    itemid: int
    value: str
    lower: float | None = None
    upper: float | None = None


@dataclass(frozen=True, slots=True)
class Report:
    modality: str
    region: str
    text: str


@dataclass(kw_only=True)
class Findings:
    history: str
    examination: str
    labs: list[LabResult] = field(default_factory=list)
    microbiology: list[LabResult] = field(default_factory=list)
    reports: list[Report] = field(default_factory=list)


@dataclass(kw_only=True)
class Course:
    pathology: str
    discharge_diagnosis: str = ""
    icd_diagnoses: list[str] = field(default_factory=list)
    procedures: list[str] = field(default_factory=list)
    icd9: list[str] = field(default_factory=list)
    icd10: list[str] = field(default_factory=list)


@dataclass(kw_only=True)
class Admission:
    id: str
    findings: Findings
    course: Course
    # The history and the examination without abbreviations, where the data has them.
    unabbreviated: tuple[str, str] | None = None
    groups: dict[str, Any] = field(default_factory=dict)
    patient: str | None = None


@dataclass(frozen=True)
class Cohort:
    admissions: list[Admission]
    dictionary: LabDictionary


def first_per_item(results: list[LabResult]) -> dict[int, LabResult]:
    first: dict[int, LabResult] = {}
    for result in results:
        first.setdefault(result.itemid, result)
    return first
