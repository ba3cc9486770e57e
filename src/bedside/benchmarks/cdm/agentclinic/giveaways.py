"""Cases whose test results give the diagnosis away, as "consistent with seborrheic keratosis" does."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

from bedside.benchmarks.cdm.agentclinic.results import written
from bedside.benchmarks.cdm.scoring.treatment import positive
from bedside.core.metrics import Metric, Tally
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


def names_diagnosis(tests: Mapping[Any, Any], diagnosis: str) -> bool:
    return any(is_named_in(report, diagnosis) or _is_quoted(report, diagnosis) for report in _reports(tests))


def _was_shown(steps: Sequence[Mapping[str, Any]], diagnosis: str) -> bool:
    lines = (line for step in steps for line in step["observation"].split("\n") if not line.endswith(":"))
    return names_diagnosis(dict(enumerate(line.split(": ", 1)[-1] for line in lines)), diagnosis)


def shown_tally(steps: Sequence[Mapping[str, Any]], diagnosis: str) -> Callable[[bool], Tally]:
    """The columns of the `shown_metrics`, given whether the answer is right."""
    group = "named" if _was_shown(steps, diagnosis) else "not_named"
    return lambda is_right: {f"shown_{group}": 1, f"right_if_{group}": is_right}


def shown_metrics() -> dict[str, Metric]:
    """Accuracy by whether a result that the doctor was shown names the diagnosis."""
    by_group = {
        f"diagnosis_if_{group}": Metric.ratio(f"right_if_{group}", f"shown_{group}", better="higher")
        for group in ("named", "not_named")
    }
    return {"named_in_results": Metric.mean("shown_named"), **by_group}
