"""One admission, split into what a model may find out and what only the scorer sees, and the numbers in its cells."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

from bedside.benchmarks.cdm.ward.dictionary import LabDictionary
from bedside.core.errors import BedsideError
from bedside.files.cells import is_missing, number_in
from bedside.files.tables import as_id

_LONGEST_ITEM_ID = 18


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


@dataclass(frozen=True, slots=True)
class NamedReport(Report):
    """A report with the scan's own name, such as "LIVER OR GALLBLADDER US"."""

    exam: str


@dataclass(kw_only=True)
class Findings:
    """What a model may find out about a patient."""

    history: str
    examination: str
    labs: list[LabResult] = field(default_factory=list)
    microbiology: list[LabResult] = field(default_factory=list)
    reports: list[Report] = field(default_factory=list)


@dataclass(kw_only=True)
class FindingsWithComplaint(Findings):
    """Findings with the words that an interview begins with."""

    complaint: str


@dataclass(kw_only=True)
class Course:
    """How an admission ended. Only the scorer sees it."""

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
    # The name of each report's scan, where the data has them.
    exams: list[str] = field(default_factory=list)
    groups: dict[str, Any] = field(default_factory=dict)
    patient: str | None = None
    # What an interview begins with, where the data has it.
    complaint: str = ""


@dataclass(frozen=True)
class Cohort:
    """The admissions in the data, with the dictionary of their laboratory tests."""

    admissions: list[Admission]
    dictionary: LabDictionary
    own_patients: bool = False
    """Whether they come from a user's file of patients, and not from MIMIC-CDM's tables or pickles."""


def first_per_item(results: list[LabResult]) -> dict[int, LabResult]:
    first: dict[int, LabResult] = {}
    for result in results:
        first.setdefault(result.itemid, result)
    return first


def item_id(value: Any, place: str) -> int:
    if not (text := as_id(value)).isdecimal() or len(text) > _LONGEST_ITEM_ID:
        raise BedsideError(f"{place}: the item id is not a whole number.\nCorrect it, or download the file again.")
    return int(text)


def bound(value: Any, place: str, has_decimal_commas: Callable[[], bool] = bool) -> float | None:
    subject = f"{place}: a bound of the reference range"
    if (number := number_in(value, subject, has_decimal_commas)) is None and not is_missing(value):
        raise BedsideError(f"{subject} is not a number.\nCorrect or blank it.")
    return number


def icd9_code(value: Any) -> str:
    """A procedure's code in one form, in which "47.01", "4701" and 4701.0 are the same."""
    return as_id(value).replace(".", "").lstrip("0")
