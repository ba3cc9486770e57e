"""MIMIC-IV-Ext-CDM 1.1, as PhysioNet gives it out."""

from collections.abc import Iterator
from functools import cache
from pathlib import Path

from bedside.benchmarks.cdm.sources.patients import (
    Admission,
    Course,
    Findings,
    LabResult,
    Report,
    bound,
    icd9_code,
    item_id,
)
from bedside.benchmarks.cdm.ward.scans import ScanReader
from bedside.core.errors import BedsideError, some_of
from bedside.files.cells import Spellings, shows_decimal_commas
from bedside.files.json_files import read_json
from bedside.files.tables import Row, as_id, as_text, read_rows, require_columns

HISTORIES, LABELS = "history_of_present_illness.csv", "pathology_ids.json"

_LABS, _BOUNDS = "laboratory_tests.csv", ("ref_range_lower", "ref_range_upper")
_SCANS = "radiology_reports.csv"
_REMEDY = "Download version 1.1 of MIMIC-IV-Ext-CDM from PhysioNet."


def _labels(path: Path) -> dict[str, str]:
    if not path.is_file():
        raise BedsideError(f"{path.parent} has no {LABELS}, as in version 1.0, which cannot be scored.\n{_REMEDY}")
    by_name = read_json(path, _REMEDY)
    if not (isinstance(by_name, dict) and all(isinstance(ids, list) for ids in by_name.values())):
        raise BedsideError(f"{path} should map each pathology to a list of hadm_ids.\n{_REMEDY}")
    listed = [(as_id(each), name) for name, ids in by_name.items() for each in ids]
    labels: dict[str, str] = {}
    for case_id, name in listed:
        if case_id in labels:
            raise BedsideError(f"{path} lists the hadm_id {case_id} twice. Keep it under one pathology.")
        labels[case_id] = name.strip().lower()
    return labels


class _Tables:
    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.labels = _labels(folder / LABELS)

    def rows(self, name: str, *columns: str) -> Iterator[tuple[str, Row, list[str]]]:
        """A table's rows for the labelled admissions: the id, the row, and these cells as text."""
        path = self.folder / name
        # A failed download would otherwise pass for patients without results.
        require_columns(path, ["hadm_id", *columns], _REMEDY)
        found = False
        for row in read_rows(path, ["hadm_id", *columns]):
            if (case_id := row.id("hadm_id")) in self.labels:
                found = True
                yield case_id, row, [as_text(row.get(column)) for column in columns]
        if not found and name in (_LABS, _SCANS):
            raise BedsideError(f"{path} has no row for any hadm_id of {LABELS}, so no order would find one.\n{_REMEDY}")

    def one_each(self, name: str, column: str) -> dict[str, Row]:
        found: dict[str, Row] = {}
        for case_id, row, _ in self.rows(name, column):
            if (first := found.setdefault(case_id, row)) is not row:
                raise BedsideError(f"{row.place}: {case_id} is also in row {first.number}. Keep one of the rows.")
        if lacking := [case_id for case_id in self.labels if case_id not in found]:
            raise BedsideError(
                f"{self.folder / name} has no row for the hadm_id {some_of(lacking)}, which {LABELS} lists.\n{_REMEDY}"
            )
        return found


def _admission(case_id: str, pathology: str, history: Row, examination: Row) -> Admission:
    texts = as_text(history.get("hpi_unabbreviated")), as_text(examination.get("pe_unabbreviated"))
    return Admission(
        id=case_id,
        findings=Findings(history=as_text(history.get("hpi")), examination=as_text(examination.get("pe"))),
        course=Course(pathology=pathology),
        unabbreviated=texts if all(texts) else None,
    )


def read_physionet(folder: Path) -> list[Admission]:
    tables = _Tables(folder)
    histories, examinations = tables.one_each(HISTORIES, "hpi"), tables.one_each("physical_examination.csv", "pe")
    cases = {key: _admission(key, name, histories[key], examinations[key]) for key, name in tables.labels.items()}
    labs = tables.rows(_LABS, "itemid", "valuestr", *_BOUNDS)
    commas = cache(lambda: shows_decimal_commas(cell for *_, cells in tables.rows(_LABS, *_BOUNDS) for cell in cells))
    for key, row, (item, value, lower, upper) in labs:
        place = row.place
        cases[key].findings.labs.append(
            LabResult(item_id(item, place), value, bound(lower, place, commas), bound(upper, place, commas))
        )
    for key, row, (item, value) in tables.rows("microbiology.csv", "test_itemid", "valuestr"):
        cases[key].findings.microbiology.append(LabResult(item_id(item, row.place), value))
    # An order reaches a report only under the ward's own spelling.
    scans = ScanReader()
    spelt = Spellings([*scans.modalities, *scans.regions]).of
    for key, row, (modality, region, text) in tables.rows(_SCANS, "modality", "region", "text"):
        cases[key].findings.reports.append(Report(spelt(modality), spelt(region), text))
        cases[key].exams.append(as_text(row.get("exam_name")))
    for key, _, (text,) in tables.rows("discharge_diagnosis.csv", "discharge_diagnosis"):
        cases[key].course.discharge_diagnosis += text
    for key, _, (text,) in tables.rows("icd_diagnosis.csv", "icd_diagnosis"):
        cases[key].course.icd_diagnoses.append(text)
    for key, _, (text,) in tables.rows("discharge_procedures.csv", "discharge_procedure"):
        cases[key].course.procedures.append(text)
    for key, row, (code, version) in tables.rows("icd_procedures.csv", "icd_code", "icd_version"):
        if as_id(version) not in ("9", "10"):
            raise BedsideError(f"{row.place}: icd_version is neither 9 nor 10.\n{_REMEDY}")
        course, ninth = cases[key].course, as_id(version) == "9"
        (course.icd9 if ninth else course.icd10).append(icd9_code(code) if ninth else code.strip().upper())
    return list(cases.values())
