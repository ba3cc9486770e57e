"""`bedside export`: runs with one row a case as JSON Lines, CSV, XLSX or Parquet, or in one of the other formats."""

import logging
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import cast

from bedside.analysis.entries import Layout, is_one_run, open_layout
from bedside.catalog.installed import package_code
from bedside.catalog.registry import built_in_benchmarks, package_of
from bedside.core.benchmark import Export
from bedside.core.errors import BedsideError, did_you_mean
from bedside.files.output import whole_file, writing_to
from bedside.files.table_writer import Writer, write_csv, write_json_lines, write_parquet, write_xlsx, writer_for
from bedside.output.board.aggregates import aggregates_of
from bedside.output.board.summary import hospital_name, summary_text
from bedside.output.case_rows import CaseTable, check_complete
from bedside.output.destination import refuse_to_replace_input
from bedside.output.document import file_name
from bedside.output.fact_lists import fact_sheet
from bedside.output.inspect_log import write_inspect_logs
from bedside.store.run import StoredPart, StoredRun, open_run
from bedside.store.study import INDEX_FILE, SAMPLE_FILE, SUMMARY_FILE, is_study

_log = logging.getLogger("bedside")


@dataclass(frozen=True, kw_only=True)
class ExportRequest:
    """What `bedside export` was asked for."""

    parts: Sequence[StoredPart]
    layout: Layout | None
    """Only for a study or several runs."""
    format: str
    out: Path
    rules: str | None
    sample: int | None
    seed: int
    hospital: str

    @property
    def runs(self) -> list[StoredRun]:
        return list(dict.fromkeys(part.run for part in self.parts))

    @property
    def run(self) -> StoredRun:
        """The run, for a format that has no way to tell several apart."""
        first, *others = self.runs
        if others:
            raise BedsideError(f"--format {self.format} holds one run. Name one, such as {first.folder}.")
        return first

    @property
    def is_open(self) -> bool:
        return all(run.manifest.access == "open" for run in self.runs)

    def cases(self) -> CaseTable:
        return CaseTable.of_layout(self.layout) if self.layout else CaseTable(self.parts)

    def write_file(self, write: Callable[[Path], object], *, shareable: bool = False) -> None:
        """Have `write` make the file, which replaces `out` once it is whole. That of a restricted run is private."""
        out = self.out
        if out.is_dir():
            raise BedsideError(f"{out} is a folder. Give --out a file in it.")
        for run in self.runs:
            refuse_to_replace_input(run, out)
        if out.name in (INDEX_FILE, SUMMARY_FILE, SAMPLE_FILE) and is_study(out.parent):
            raise BedsideError(f"{out} is part of a study. Give another --out.")
        private = not self.is_open and not shareable
        with whole_file(out, private=private) as scratch:
            write(scratch)
        if private:
            _log.warning("%s holds restricted case text. Only you can read it; do not share it.", out)


class RunExport(Export):
    """A format that reads the run itself, and not only its rows."""

    takes_sample = False

    def export(self, request: ExportRequest) -> None:
        raise NotImplementedError


class _JsonLines(RunExport):
    def export(self, request: ExportRequest) -> None:
        rows = request.cases().rows()
        request.write_file(lambda path: write_json_lines(rows, path))


class _Table(RunExport):
    def __init__(self, write_table: Writer) -> None:
        self._write_table = write_table

    def export(self, request: ExportRequest) -> None:
        request.write_file(partial(self._write_table, request.cases().to_write()))


class _InspectLogs(RunExport):
    def export(self, request: ExportRequest) -> None:
        check_complete(request.parts)
        if request.layout is None:
            write_inspect_logs(request.run, request.out, request.rules)
            return
        if request.out.suffix.lower() in (".eval", ".json") and not request.out.is_dir():
            raise BedsideError("An Inspect log holds one run. Give --out a folder.")
        for number, run in enumerate(request.runs, 1):
            write_inspect_logs(run, request.out / file_name(str(number), run.folder.name), request.rules)


class _Summary(RunExport):
    def export(self, request: ExportRequest) -> None:
        def write(path: Path) -> None:
            path.write_bytes(summary_text(aggregates_of(request.parts), request.hospital))

        check_complete(request.parts)
        request.write_file(write, shareable=True)


class _Facts(RunExport):
    def export(self, request: ExportRequest) -> None:
        sheet = fact_sheet([part for part in request.parts if part.run is request.run])
        request.write_file(partial(writer_for(request.out), sheet))


class _OfPackage(RunExport):
    """An installed benchmark's format, which is given the rows of that benchmark's parts."""

    def __init__(self, export: Export, parts: Sequence[StoredPart]) -> None:
        self._export, self._parts = export, parts

    def export(self, request: ExportRequest) -> None:
        is_open = request.run.manifest.access == "open"
        rows = CaseTable(self._parts).rows()
        with package_code(self._parts[0].stored_task, "the export's write()", quote=is_open):
            request.write_file(lambda path: self._export.write(rows, path))


_GENERAL: dict[str, RunExport] = {
    "jsonl": _JsonLines(),
    # Programs read this one, and some would take a byte-order mark for part of the first heading.
    "csv": _Table(partial(write_csv, encoding="utf-8")),
    "xlsx": _Table(write_xlsx),
    "parquet": _Table(write_parquet),
    "inspect": _InspectLogs(),
    "summary": _Summary(),
    "facts": _Facts(),
}


def built_in_formats() -> dict[str, RunExport]:
    formats = dict(_GENERAL)
    for benchmark in built_in_benchmarks():
        formats |= cast(Mapping[str, RunExport], benchmark.exports())
    return formats


def _formats_of_packages(parts: Sequence[StoredPart]) -> dict[str, RunExport]:
    formats: dict[str, RunExport] = {}
    for name in dict.fromkeys(part.spec.benchmark for part in parts):
        own = [part for part in parts if part.spec.benchmark == name]
        if benchmark := package_of(own[0].stored_task):
            formats |= {format: _OfPackage(export, own) for format, export in benchmark.exports().items()}
    return formats


def _format_called(name: str, parts: Sequence[StoredPart]) -> RunExport:
    """Benchmarks are imported only for a format of their own, and a package cannot replace a built-in one."""
    if name in _GENERAL:
        return _GENERAL[name]
    formats = built_in_formats()
    if name in formats:
        return formats[name]
    formats |= _formats_of_packages(parts)
    if name not in formats:
        raise BedsideError(
            f'There is no format "{name}".{did_you_mean(name, formats)} Use one of: {", ".join(formats)}.'
        )
    return formats[name]


def export_runs(
    paths: Sequence[Path],
    format: str,
    out: Path,
    rules: str | None,
    sample: int | None,
    seed: int,
    hospital: str | None,
) -> None:
    if hospital is not None and format != "summary":
        raise BedsideError("--hospital names a summary. Add --format summary, or leave it out.")
    name = hospital_name(hospital, "--hospital")
    layout = None if is_one_run(paths) else open_layout(paths, rules)
    parts = layout.parts if layout else open_run(paths[0]).parts(rules)
    request = ExportRequest(
        parts=parts, layout=layout, format=format, out=out, rules=rules, sample=sample, seed=seed, hospital=name
    )
    export = _format_called(format, request.parts)
    if sample and not export.takes_sample:
        sampled = " or ".join(name for name, each in built_in_formats().items() if each.takes_sample)
        raise BedsideError(f"--sample is for --format {sampled}. Other formats hold every case; leave it out.")
    with writing_to(out):
        export.export(request)
