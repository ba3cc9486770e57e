"""The pickles that MIMIC-CDM's own code builds, and the pandas values in them, read without pandas."""

from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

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
from bedside.core.errors import BedsideError
from bedside.files.pickles import NUMPY_KINDS, Placeholder, SafeUnpickler, array_values, placeholder_for, read_pickle
from bedside.files.tables import as_id, as_text

_PANDAS_KINDS = (
    *("DataFrame", "BlockManager", "_unpickle_block", "_new_Index", "Index", "RangeIndex", "Int64Index"),
    *("StringArray", "StringDtype", "__pyx_unpickle_NDArrayBacked", "Timestamp", "_unpickle_timestamp"),
    *("IntegerArray", "Int64Dtype"),
)

ENDING = "_hadm_info_first_diag.pkl"


class PandasUnpickler(SafeUnpickler):
    """An unpickler that also takes a pandas table, and gives it as a list of rows."""

    def find_class(self, module: str, name: str) -> Any:
        package = module.partition(".")[0]
        if (package, name) == ("pandas", "NA"):
            return None
        if package == "pandas" and name in _PANDAS_KINDS:
            return placeholder_for(name)
        return super().find_class(module, name)

    def rebuild(self, held: Placeholder) -> Any:
        return _table(held) if held.kind == "DataFrame" else _array(held)


def _array(held: Placeholder) -> list[Any]:
    """An array of pandas or NumPy as nested lists."""
    if held.kind == "__pyx_unpickle_NDArrayBacked":
        return _array(next(part for part in held.state if getattr(part, "kind", "") == "_reconstruct"))
    if held.kind == "IntegerArray":
        cells = zip(_array(held.state["_data"]), _array(held.state["_mask"]), strict=True)
        return [None if missing else value for value, missing in cells]
    return array_values(held)


def _table(frame: Placeholder) -> list[dict[str, Any]]:
    manager = frame.state["_mgr"]
    if manager.arguments:
        blocks, axes = [block.arguments[:2] for block in manager.arguments[0]], manager.arguments[1]
    else:
        stored = manager.state[3]["0.14.1"]
        blocks, axes = [(block["values"], block["mgr_locs"]) for block in stored["blocks"]], stored["axes"]
    names = _array(axes[0].arguments[1]["data"])
    columns: dict[str, list[Any]] = {}
    for values, placement in blocks:
        places = range(len(names))[placement] if isinstance(placement, slice) else _array(placement)
        cells = _array(values) if values.kind in NUMPY_KINDS else [_array(values)]
        columns |= {names[place]: column for place, column in zip(places, cells, strict=True)}
    return [dict(zip(columns, row, strict=True)) for row in zip(*columns.values(), strict=True)]


def _admission(case_id: str, pathology: str, keys: Mapping[str, Any], place: str) -> Admission:
    """An admission from a pickle's keys. `Discharge`, the whole note, is never read: it gives the diagnosis away."""

    def texts(key: str) -> list[str]:
        return [as_text(each) for each in keys.get(key) or ()]

    lower, upper = (keys.get(f"Reference Range {side}") or {} for side in ("Lower", "Upper"))
    whole = as_text(keys.get("Patient History Unabbreviated")), as_text(keys.get("Physical Examination Unabbreviated"))
    findings = Findings(
        history=as_text(keys["Patient History"]),
        examination=as_text(keys["Physical Examination"]),
        labs=[
            LabResult(
                item_id(item, place), as_text(value), bound(lower.get(item), place), bound(upper.get(item), place)
            )
            for item, value in (keys.get("Laboratory Tests") or {}).items()
        ],
        microbiology=[LabResult(item_id(i, place), as_text(v)) for i, v in (keys.get("Microbiology") or {}).items()],
        reports=[
            Report(*(as_text(report[key]) for key in ("Modality", "Region", "Report")))
            for report in keys.get("Radiology") or ()
        ],
    )
    course = Course(
        pathology=pathology,
        discharge_diagnosis=as_text(keys.get("Discharge Diagnosis")),
        icd_diagnoses=texts("ICD Diagnosis"),
        procedures=texts("Procedures Discharge"),
        icd9=[icd9_code(code) for code in texts("Procedures ICD9")],
        icd10=texts("Procedures ICD10"),
    )
    exams = [as_text(report.get("Exam Name")) for report in keys.get("Radiology") or ()]
    return Admission(
        id=case_id, findings=findings, course=course, unabbreviated=whole if all(whole) else None, exams=exams
    )


def read_pickles(paths: Sequence[Path]) -> Iterator[Admission]:
    for path in paths:
        if not isinstance(cases := read_pickle(path, PandasUnpickler), dict):
            raise BedsideError(f"{path} does not map hadm_ids to cases. Build it again, or use PhysioNet's CSV files.")
        for key, fields in cases.items():
            place = f"{path}, hadm_id {as_id(key)[:20]}"
            try:
                yield _admission(as_id(key), path.name.removesuffix(ENDING).lower(), fields, place)
            except (KeyError, AttributeError, TypeError) as error:
                problem = f"there is no {error}" if isinstance(error, KeyError) else "a field has another layout"
                raise BedsideError(f"{place}: {problem}.\nBuild it again, or use PhysioNet's CSV files.") from None
