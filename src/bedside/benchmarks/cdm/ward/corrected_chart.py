"""An admission's record under the corrected rules, where the resolver reads each order."""

from collections.abc import Iterator
from functools import cached_property

from bedside.benchmarks.cdm.resolver.matching import Mentions, asks_for, ordered
from bedside.benchmarks.cdm.resolver.names import Name
from bedside.benchmarks.cdm.sources.patients import Findings, NamedReport, first_per_item
from bedside.benchmarks.cdm.ward.chart import PatientChart, Services
from bedside.benchmarks.cdm.ward.corrected_labs import CorrectedLabReader
from bedside.benchmarks.cdm.ward.corrected_scans import is_study, modality_of, region_of, scan_on_file
from bedside.benchmarks.cdm.ward.labs import culture_line
from bedside.benchmarks.cdm.ward.orders import IMAGING, INVALID, LABORATORY, Order, Test, requested_items


def _is_scan(name: Name) -> bool:
    return name.is_known and name.group == "scans"


class CorrectedChart(PatientChart):
    """The `Chart` that repairs defects 6 to 8. It tells a test that was never done from a name that it cannot read."""

    def __init__(self, findings: Findings, services: Services, labs: CorrectedLabReader) -> None:
        super().__init__(findings, services)
        self._labs = labs
        self._reports_shown: set[int] = set()

    def order(self, tool: str, text: str, repairs: int) -> Order:
        if tool not in (LABORATORY, IMAGING):
            return super().order(tool, text, repairs)
        if not (names := self._labs.names(text) if tool == LABORATORY else ordered(text)):
            return Order(INVALID, repairs=repairs)
        return self._lab_order(names, repairs) if tool == LABORATORY else self._scan_order(names, repairs)

    def _lab_order(self, names: list[Name], repairs: int) -> Order:
        tests, unclear, scans = [], [], []
        for name in names:
            if (items := self._labs.items(name)) or (name.is_known and not _is_scan(name)):
                tests.append(Test(name.title, items))
            elif name.is_known:
                scans.append(name)
            elif not name.is_aside:
                unclear.append(name.text)
        return Order(LABORATORY, tests, repairs, names=tuple(scans), not_understood=tuple(unclear))

    def _scan_order(self, names: list[Name], repairs: int) -> Order:
        scans = tuple(filter(is_study, names))
        if not scans and not any(name.is_known for name in names):
            return Order(IMAGING, repairs=repairs, not_understood=tuple(name.text for name in names))
        if not scans or (_is_scan(scans[0]) and not scans[0].places):
            return Order(INVALID, repairs=repairs)
        return Order(IMAGING, {"modality": modality_of(scans[0]), "region": region_of(scans[0])}, repairs, names=scans)

    def _lab_lines(self, order: Order) -> Iterator[str]:
        services, dictionary = self._services, self._labs.dictionary
        labs, cultures = first_per_item(self._findings.labs), first_per_item(self._findings.microbiology)
        for item in requested_items(order.input):
            if item in labs:
                yield services.style.line(labs[item], dictionary)
            elif item in cultures:
                yield culture_line(cultures[item], dictionary)
        for name, items in order.input:
            if not any(item in labs or item in cultures for item in items):
                yield services.prompts("corrected.not_done", name=name) + "\n"
        for scan in order.names:
            yield services.prompts("corrected.is_a_scan", name=scan.title) + "\n"

    @cached_property
    def _scans(self) -> list[Name | None]:
        return [
            scan_on_file(report.modality, report.region, report.exam if isinstance(report, NamedReport) else "")
            for report in self._findings.reports
        ]

    def _scan(self, order: Order) -> tuple[str, str]:
        prompts, reports, (wanted, *others) = self._services.prompts, self._findings.reports, order.names
        found = [
            place
            for place, (scan, report) in enumerate(zip(self._scans, reports, strict=True))
            if scan and asks_for(wanted, scan, Mentions.of(report.text))
        ]
        # The next report of each region: "CT chest and abdomen" may have been reported in two.
        shown: dict[str, int] = {}
        for place in found:
            if place not in self._reports_shown:
                shown.setdefault(reports[place].region, place)
        self._reports_shown.update(shown.values())
        modality, status = order.input["modality"], "ok"
        lines = [f"{region} {modality}: {reports[place].text}" for region, place in shown.items()]
        if not lines:
            status = "exhausted" if found else "unavailable"
            lines = [f"{order.input['region']} {modality}: {prompts(f'ward.{status}')}".lstrip()]
        lines += [prompts("corrected.one_scan", name=scan.title) for scan in others if not asks_for(scan, wanted)]
        return status, f"{IMAGING}:\n" + "".join(f"{line}\n" for line in lines)
