"""A patient's record as the ward uses it: what an order means, and what it brings."""

from collections import Counter
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Protocol

from rapidfuzz import fuzz

from bedside.benchmarks.cdm.resources import best, simplified
from bedside.benchmarks.cdm.sources.patients import Findings, first_per_item
from bedside.benchmarks.cdm.ward.labs import LabReader, LabStyle, split_names
from bedside.benchmarks.cdm.ward.orders import (
    CRITERIA,
    EXAMINATION,
    IMAGING,
    INVALID,
    LABORATORY,
    Order,
    requested_items,
)
from bedside.benchmarks.cdm.ward.scans import ScanReader, broad
from bedside.files.prompts import Prompts

_CLOSE_NAME = 80


class Chart(Protocol):
    """What the ward needs of a case."""

    @property
    def history(self) -> str: ...

    def order(self, tool: str, text: str, repairs: int) -> Order:
        """An invalid one if the text resolves to nothing."""

    def result(self, order: Order) -> tuple[str, str]:
        """The status, and the observation."""


def criteria_for(name: str, criteria: Mapping[str, str]) -> str | None:
    place, score = best(name, [simplified(disease) for disease in criteria], fuzz.WRatio)
    return list(criteria.values())[place] if score >= _CLOSE_NAME else None


@dataclass(frozen=True, kw_only=True)
class Services:
    """What all patients share. Nothing here depends on a patient's disease."""

    labs: LabReader
    scans: ScanReader
    style: LabStyle
    criteria: Mapping[str, str]
    prompts: Prompts


class PatientChart:
    """The `Chart` of an admission, as MIMIC-CDM's own code keeps it."""

    def __init__(self, findings: Findings, services: Services) -> None:
        self._findings, self._services = findings, services
        self._scans_asked: Counter[tuple[str, str]] = Counter()
        self.history = findings.history.strip()

    def hits(self, tool: str, text: str) -> int:
        """How many signs the text has of being an input for imaging, or for the laboratory."""
        return (self._services.scans if tool == IMAGING else self._services.labs).hits(text)

    def order(self, tool: str, text: str, repairs: int) -> Order:
        resolved: object
        if tool == LABORATORY:
            resolved, more = self._services.labs.read(text)
            repairs += more
            resolved = resolved if requested_items(resolved) else None
        else:
            resolved = self._services.scans.read(text) if tool == IMAGING else split_names(text)
        return Order(tool, resolved, repairs) if resolved else Order(INVALID, repairs=repairs)

    def result(self, order: Order) -> tuple[str, str]:
        if order.tool == IMAGING:
            return self._scan(order)
        if order.tool == EXAMINATION:
            return "ok", f"{EXAMINATION}:\n{self._findings.examination}\n"
        if order.tool == LABORATORY:
            return "ok", f"{LABORATORY}:\n{''.join(self._lab_lines(order))}"
        services = self._services
        texts = (
            criteria_for(n, services.criteria) or services.prompts("ward.no_criteria", name=n) for n in order.input
        )
        return "ok", f"{CRITERIA}:\n" + "".join(f"{text}\n" for text in texts)

    def _lab_lines(self, order: Order) -> Iterator[str]:
        labs = first_per_item(self._findings.labs)
        for item in requested_items(order.input):
            if isinstance(item, str):
                yield f"{item}: N/A\n"
            elif item in labs:
                yield self._services.style.line(labs[item], self._services.labs.dictionary)

    def _scan(self, order: Order) -> tuple[str, str]:
        modality, region = order.input["modality"], order.input["region"]
        reports = [
            r for r in self._findings.reports if r.region == region and modality in (r.modality, broad(r.modality))
        ]
        earlier = self._scans_asked[modality, region]
        self._scans_asked[modality, region] += 1
        status = "ok"
        if earlier >= len(reports):
            status = "exhausted" if reports else "unavailable"
        text = reports[earlier].text if status == "ok" else self._services.prompts(f"ward.{status}")
        return status, f"{IMAGING}:\n{region} {modality}: {text}\n"
