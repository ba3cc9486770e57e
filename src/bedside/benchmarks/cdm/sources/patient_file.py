"""A hospital's own patients: one JSON object a line."""

from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path
from typing import Annotated, Any

from pydantic import BeforeValidator, Field

from bedside.benchmarks.cdm.sources.patients import Admission, Course, Findings, LabResult, Report, bound, icd9_code
from bedside.benchmarks.cdm.ward.corrected_scans import modality_of, region_of, scan_in
from bedside.benchmarks.cdm.ward.dictionary import LabDictionary
from bedside.benchmarks.cdm.ward.scans import ScanReader
from bedside.core.errors import BedsideError
from bedside.core.options import Options, validate
from bedside.files.cells import Spellings
from bedside.files.tables import as_id, as_text, read_rows

_Id = Annotated[str, BeforeValidator(as_id), Field(min_length=1)]
_Text = Annotated[str, BeforeValidator(as_text)]


class _Lab(Options):
    name: str = Field(min_length=1)
    value: _Text
    fluid: str = "Blood"
    lower: Any = None
    upper: Any = None


class _Culture(Options):
    name: str = Field(min_length=1)
    value: _Text


class _Scan(Options):
    modality: str
    region: str
    report: str


class _Patient(Options):
    id: _Id
    pathology: str = Field(min_length=1, description="It is the `name` of a guideline.")
    history: str = Field(min_length=1)
    complaint: _Text = ""
    examination: _Text = ""
    labs: list[_Lab] = []
    microbiology: list[_Culture] = []
    imaging: list[_Scan] = []
    discharge_diagnosis: _Text = ""
    icd_diagnoses: list[str] = []
    procedures: list[str] = []
    icd9_procedures: list[_Id] = []
    icd10_procedures: list[str] = []
    patient: _Id | None = None
    groups: dict[str, _Text] = {}


def _report(scan: _Scan, reader: ScanReader, place: str) -> Report:
    """A scan's report, under the modality and region by which an order finds it."""
    modality, region = reader.modality(scan.modality)[0], reader.region(scan.region)[0]
    if named := None if modality and region else scan_in(f"{scan.modality} {scan.region}"):
        modality, region = modality or modality_of(named), region or region_of(named)
    if not (modality and region):
        kind, known = ("region", reader.regions) if modality else ("modality", reader.modalities)
        raise BedsideError(f"{place}: a scan's {kind} is not known.\nUse one of: {', '.join(known)}.")
    return Report(modality, region, scan.report)


def read_patient_file(path: Path, dictionary: LabDictionary) -> Iterator[Admission]:
    """The admissions in a file. Tests that the dictionary lacks are added to it."""
    scans = ScanReader()
    spellings = defaultdict[str, Spellings](Spellings)
    for row in read_rows(path):
        given = validate(_Patient, {key: value for key, value in row.cells.items() if value is not None}, row.place)
        groups = {name: spellings[name].of(cell) for name, cell in given.groups.items()}
        findings = Findings(
            history=given.history,
            examination=given.examination,
            labs=[
                LabResult(
                    dictionary.item_for(lab.name, lab.fluid),
                    lab.value,
                    bound(lab.lower, row.place),
                    bound(lab.upper, row.place),
                )
                for lab in given.labs
            ],
            microbiology=[LabResult(dictionary.item_for(each.name, None), each.value) for each in given.microbiology],
            reports=[_report(scan, scans, row.place) for scan in given.imaging],
        )
        course = Course(
            pathology=as_id(given.pathology).lower(),
            discharge_diagnosis=given.discharge_diagnosis,
            icd_diagnoses=given.icd_diagnoses,
            procedures=given.procedures,
            icd9=[icd9_code(code) for code in given.icd9_procedures],
            icd10=[code.strip().upper() for code in given.icd10_procedures],
        )
        exams = [f"{scan.modality} {scan.region}" for scan in given.imaging]
        yield Admission(
            id=given.id,
            findings=findings,
            course=course,
            exams=exams,
            groups=groups,
            patient=given.patient,
            complaint=given.complaint.strip(),
        )
