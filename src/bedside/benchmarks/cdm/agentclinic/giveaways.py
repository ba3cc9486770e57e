"""Cases whose test results give the diagnosis away, as "consistent with seborrheic keratosis" does."""

from collections.abc import Iterator, Mapping
from typing import Any

from bedside.benchmarks.cdm.agentclinic.results import written
from bedside.benchmarks.cdm.scoring.treatment import positive
from bedside.interviews.lapses import quotations_of
from bedside.scoring.diagnoses.matcher import is_named_in


def _reports(value: Any) -> Iterator[str]:
    """The texts without their keys. A test may be named after the disease that it excludes."""
    if isinstance(value, Mapping):
        for inner in value.values():
            yield from _reports(inner)
    else:
        yield written(value)


def _is_quoted(report: str, diagnosis: str) -> bool:
    """Whether the diagnosis's own words stand within a longer finding: "L5-S1 disc herniation impinging on a root"."""
    return any(positive(report, run) for run in quotations_of(diagnosis, report))


def names_diagnosis(tests: Mapping[str, Any], diagnosis: str) -> bool:
    return any(is_named_in(report, diagnosis) or _is_quoted(report, diagnosis) for report in _reports(tests))
