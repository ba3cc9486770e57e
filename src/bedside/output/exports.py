"""`bedside export`: a run with one row a case as JSON Lines, CSV, XLSX or Parquet, or in one of the other formats."""

import logging
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any, cast

from bedside.analysis.doubts import CaseCounts
from bedside.catalog.installed import package_code
from bedside.catalog.registry import built_in_benchmarks, package_of
from bedside.core.benchmark import Export
from bedside.core.calls import Outcome
from bedside.core.errors import BedsideError, did_you_mean
from bedside.core.metrics import LABEL_MARK
from bedside.core.roles import CANDIDATE
from bedside.files.output import whole_file, writing_to
from bedside.files.table_writer import Rows, Writer, write_csv, write_json_lines, write_parquet, write_xlsx
from bedside.output.board.aggregates import aggregates_of
from bedside.output.board.summary import summary_text
from bedside.output.destination import refuse_to_replace_input
from bedside.output.inspect_log import write_inspect_logs
from bedside.store.blanks import prevailing_blank
from bedside.store.journal import CaseRecord
from bedside.store.manifest import PartSpec
from bedside.store.records import Records
from bedside.store.rows import TallyRow, unscored_row, why_unreadable
from bedside.store.run import StoredPart, StoredRun, open_run
from bedside.store.tallies import Scoring

_log = logging.getLogger("bedside")

_NESTED = ("scores", "groups")
_OF_AGENTS = ("citations", "trace")
_INCOMPLETE = "run_incomplete"
_TYPES: dict[str, type] = {
    "repeat": int,
    "confidence": float,
    "listed": bool,
    "read_by_reader": bool,
    _INCOMPLETE: bool,
}


def _without_reply(calls: list[dict[str, Any]]) -> dict[str, Any]:
    return {"output": None, "output_outcome": None, "reasoning": None, "messages": [], "calls": calls or None}


def _transcript(records: Records, case: CaseRecord) -> dict[str, Any]:
    """The candidate's last conversation and its reply; with more than one call, every call too."""
    listed: list[dict[str, Any]] = [
        {
            "step": call["step"],
            "role": call["role"],
            "messages": records.messages(call),
            "reply": call["reply"],
        }
        for call in records.calls_of(case)
    ]
    own = [call for call in listed if call["role"] == CANDIDATE]
    if not own:
        return _without_reply(listed)
    reply = own[-1]["reply"]
    said = {"role": "assistant", "content": reply.get("text", "")} | {
        key: reply[key] for key in ("tool_calls",) if key in reply
    }
    failed = reply["outcome"] == Outcome.FAILED
    return {
        "output": None if failed else reply.get("items", reply.get("text", "")),
        "output_outcome": None if failed else reply["outcome"],
        "reasoning": reply.get("reasoning"),
        **{key: value for key in _OF_AGENTS if (value := reply.get(key)) is not None},
        "messages": [*own[-1]["messages"], *([] if failed else [said])],
        "calls": listed if len(listed) > 1 or "logprobs" in reply else None,
    }


def _turns(result: Any, spec: PartSpec, calls: list[dict[str, Any]] | None) -> list[str] | None:
    """An agent's turns, so that it can be scored again. A built-in agent keeps them as it read them."""
    if spec.scorer and isinstance(result, dict):
        return result.get("turns") or None
    own = [call["reply"].get("text", "") for call in calls or () if call["role"] == CANDIDATE]
    return own if len(own) > 1 and spec.scorer is None else None


def _row(spec: PartSpec, row: TallyRow, result: Any, reference: Any, transcript: dict[str, Any]) -> dict[str, Any]:
    return {
        "task": spec.task,
        "model": spec.model,
        "access": spec.access,
        "read_as": spec.read_as,
        "id": row["case"],
        "repeat": row["repeat"],
        "patient": row.get("patient"),
        "groups": row.get("groups", {}),
        "outcome": row["outcome"],
        "error": row.get("error"),
        "deviations": row.get("deviations"),
        "output": (output := transcript.pop("output")),
        "output_outcome": transcript.pop("output_outcome"),
        "listed": isinstance(output, list),
        "outputs": _turns(result, spec, transcript["calls"]),
        "answer": row.get("answer"),
        "why_unreadable": why_unreadable(row),
        **({"read_by_reader": "read_by_reader" in row} if spec.reader is not None else {}),
        **({"confidence": row.get("confidence")} if spec.confidence_is_in_calls else {}),
        "details": row.get("details"),
        "reference": reference,
        **({"corrected": "; ".join(row.get("corrected", ())) or None} if spec.manual_corrections else {}),
        "scores": {name: value for name, value in row.get("tally", {}).items() if LABEL_MARK not in name},
        **transcript,
    }


def _what_is_missing(part: StoredPart) -> str | None:
    """What an incomplete part lacks, in words."""
    scoring, counts = part.scoring(), CaseCounts()
    for row in scoring.rows:
        counts.add(row)
    if scoring.stale:
        return "its scores are not those of its journal as it now stands"
    if counts.finished < part.size:
        return f"only {counts.finished:,} of its {part.size:,} cases have finished"
    if prevailing_blank(part.spec, counts.blanks, counts.finished):
        return "most of its cases have no answer at all"
    return None if counts.are_complete(part.spec) else "a reader or a judge has yet to see some of its cases"


def _check_complete(parts: Sequence[StoredPart]) -> bool:
    """Whether all the parts are complete. Each that is not gets a warning."""
    lacking = {part: missing for part in parts if (missing := _what_is_missing(part))}
    for part, missing in lacking.items():
        _log.warning(
            "%s in %s is incomplete, and so is this export: %s. Repeat the run's command, and export it again.",
            part.task,
            part.run.folder,
            missing,
        )
    return not lacking


def _tally_rows(scoring: Scoring, records: Records) -> Iterator[TallyRow]:
    """The scored rows, and then those of the journal's cases that only the task's own code could score."""
    if not scoring.stale:
        yield from scoring.rows
        return
    scored = set()
    for row in scoring.rows:
        scored.add((row["index"], row["repeat"]))
        yield row
    yield from (unscored_row(case) for case in records.cases() if (case["index"], case["repeat"]) not in scored)


def _rows(parts: Sequence[StoredPart], *, complete: bool) -> Iterator[dict[str, Any]]:
    """The parts' rows. Those of an incomplete run say so, since a warning does not travel with the file."""
    mark = {} if complete else {_INCOMPLETE: True}
    for part in parts:
        scoring = part.scoring()
        part.warn_about_version(scoring)
        with part.records(texts=True) as records:
            for row in _tally_rows(scoring, records):
                case = records.case(row["index"], row["repeat"])
                yield _row(part.spec, row, case["result"], case["reference"], _transcript(records, case)) | mark


def _given_by_agent(part: StoredPart) -> list[str]:
    """Which of citations and a trace the candidate gave. Only a function, an endpoint or a package's provider can."""
    identity = part.spec.settings.models[CANDIDATE]
    if identity["provider"] not in ("function", "endpoint") and "version" not in identity:
        return []
    with part.records(texts=True) as records:
        given = {key for call in records.calls() if call["role"] == CANDIDATE for key in call["reply"]}
    return [key for key in _OF_AGENTS if key in given]


def _outlines(parts: Sequence[StoredPart], *, complete: bool) -> Iterator[dict[str, Any]]:
    """One row for each set of columns that the rows have. Fresh tallies tell that, without the journal."""
    for part in parts:
        scoring, seen = part.scoring(), set()
        if scoring.stale:
            yield from _rows([part], complete=complete)
            continue
        for row in scoring.rows:
            names = (tuple(row.get("groups", ())), *(name for name in row.get("tally", ()) if LABEL_MARK not in name))
            if names not in seen:
                seen.add(names)
                yield _row(part.spec, row, None, None, _without_reply([]))
        yield dict.fromkeys(_given_by_agent(part))
    if not complete:
        yield {"task": None, "id": None, _INCOMPLETE: True}


def _flat(row: dict[str, Any]) -> dict[str, Any]:
    """`scores` and `groups` become a column each, such as `scores.accuracy`."""
    flat: dict[str, Any] = {}
    for key, value in row.items():
        if key in _NESTED:
            flat |= {f"{key}.{name}": item for name, item in value.items()}
        else:
            flat[key] = value
    return flat


def _columns(rows: Iterable[dict[str, Any]]) -> list[str]:
    names = dict.fromkeys(name for row in rows for name in _flat(row))
    long_ones = ("details", "reasoning", *_OF_AGENTS, "outputs", "messages", "calls")
    return sorted(names, key=lambda name: name in long_ones) or ["task", "id"]


@dataclass(frozen=True, kw_only=True)
class ExportRequest:
    """What `bedside export` was asked for."""

    run: StoredRun
    out: Path
    rules: str | None
    sample: int | None
    seed: int

    @property
    def parts(self) -> Sequence[StoredPart]:
        return self.run.parts(self.rules)

    def write_file(self, write: Callable[[Path], object], *, shareable: bool = False) -> None:
        """Have `write` make the file, which replaces `out` once it is whole. That of a restricted run is private."""
        out = self.out
        if out.is_dir():
            raise BedsideError(f"{out} is a folder. Give --out a file in it.")
        refuse_to_replace_input(self.run, out)
        private = self.run.manifest.access != "open" and not shareable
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
        rows = _rows(request.parts, complete=_check_complete(request.parts))
        request.write_file(lambda path: write_json_lines(rows, path))


class _Table(RunExport):
    def __init__(self, write_table: Writer) -> None:
        self._write_table = write_table

    def export(self, request: ExportRequest) -> None:
        parts, complete = request.parts, _check_complete(request.parts)
        columns = _columns(_outlines(parts, complete=complete))
        types = _TYPES | {name: float for name in columns if name.startswith("scores.")}
        table = Rows(map(_flat, _rows(parts, complete=complete)), columns, types)
        request.write_file(partial(self._write_table, table))


class _InspectLogs(RunExport):
    def export(self, request: ExportRequest) -> None:
        _check_complete(request.parts)
        write_inspect_logs(request.run, request.out, request.rules)


class _Summary(RunExport):
    def export(self, request: ExportRequest) -> None:
        def write(path: Path) -> None:
            path.write_bytes(summary_text(aggregates_of(request.run.parts(request.rules))))

        _check_complete(request.parts)
        request.write_file(write, shareable=True)


class _OfPackage(RunExport):
    """An installed benchmark's format, which is given the rows of that benchmark's parts."""

    def __init__(self, export: Export, parts: Sequence[StoredPart]) -> None:
        self._export, self._parts = export, parts

    def export(self, request: ExportRequest) -> None:
        is_open = request.run.manifest.access == "open"
        rows = _rows(self._parts, complete=_check_complete(self._parts))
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


def export_run(folder: Path, format: str, out: Path, rules: str | None, sample: int | None, seed: int) -> None:
    request = ExportRequest(run=open_run(folder), out=out, rules=rules, sample=sample, seed=seed)
    export = _format_called(format, request.parts)
    if sample and not export.takes_sample:
        sampled = " or ".join(name for name, each in built_in_formats().items() if each.takes_sample)
        raise BedsideError(f"--sample is for --format {sampled}. Other formats hold every case; leave it out.")
    with writing_to(out):
        export.export(request)
