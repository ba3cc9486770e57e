"""A report's folder: one page, with its tables and figures as files beside it."""

import base64
import hashlib
import json
import logging
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from jinja2 import Environment, StrictUndefined

from bedside.analysis.error_costs import ErrorCosts
from bedside.analysis.groups import Grouping
from bedside.analysis.questions import Questions
from bedside.analysis.ratings import ReviewResult
from bedside.core.encoding import well_formed
from bedside.core.errors import BedsideError
from bedside.core.version import __version__
from bedside.files.output import make_folder, replacing, writing_to
from bedside.output.board.pages import notice_for
from bedside.output.board.site import ASSETS
from bedside.output.document import Section, Table, Text
from bedside.output.report import sections
from bedside.output.report.checklist import OPEN, PARTLY_OPEN, checklist
from bedside.output.report.evidence import Evidence, gather
from bedside.output.report.figures import saved
from bedside.output.report.methods import Methods
from bedside.output.report.private import MARK, WARNING, check_folder, make_private_folder, marked
from bedside.output.report.repeat_script import Script
from bedside.output.table_files import FORMATS, escaped_markdown
from bedside.store.manifest import find_runs, now

_log = logging.getLogger("bedside")

_HERE = Path(__file__).parent
_LEDGER = ".bedside-report.json"  # What was written, so that a later report replaces that and nothing else.


@dataclass(frozen=True, kw_only=True)
class Brief:
    """What the user asked of the report."""

    title: str
    rules: str | None
    groupings: Sequence[Grouping]
    costs: ErrorCosts | None
    metric: str | None
    questions: Questions
    private: bool
    """Whether it hides nothing, and so is restricted itself."""
    flags: Sequence[str]
    """The command's flags, for the script that repeats it."""


def _script(evidence: Evidence, flags: Sequence[str]) -> str:
    script = Script({finding.part for finding in evidence.findings if finding.result.lacks_counts})
    for folder, manifest in evidence.manifests.items():
        script.add([finding.part for finding in evidence.findings if finding.part.run.folder == folder], manifest)
    script.add_report(flags)
    return script.text()


def _credits(evidence: Evidence) -> list[Text]:
    """Who made the data, and the notices that its licences ask for."""
    credits = dict.fromkeys(finding.result.credit for finding in evidence.findings if finding.result.credit)
    notices = list(dict.fromkeys(filter(None, map(notice_for, evidence.by_task))))
    unnamed = [task for task, findings in evidence.by_task.items() if not findings[0].result.credit]
    if unnamed:
        notices.append(f"To do: name the source of {', '.join(unnamed)}. A task file's `credit` gives it.")
    return [*(Text(credit) for credit in credits), *(Text(notice, "notice") for notice in notices)]


def _page(brief: Brief, contents: Sequence[Section], stems: Mapping[int, str], files: Mapping[str, Any]) -> str:
    """The HTML, with the figures' SVG `files` in it. `stems` says, by a block's id, where its files are."""
    environment = Environment(autoescape=True, undefined=StrictUndefined, trim_blocks=True, lstrip_blocks=True)
    return environment.from_string((_HERE / "page.html").read_text(encoding="utf-8")).render(
        title=f"{MARK}: {brief.title}" if brief.private else brief.title,
        warning=WARNING if brief.private else "",
        sections=[section for section in contents if section.blocks],
        style="".join(path.read_text(encoding="utf-8") for path in (ASSETS / "base.css", _HERE / "page.css")),
        stem=lambda block: stems[id(block)],
        image=lambda block: base64.b64encode(files[f"{stems[id(block)]}.svg"]).decode(),
        still_open=(OPEN, PARTLY_OPEN),
        version=__version__,
        date=now()[:10],
    )


def _files(evidence: Evidence, brief: Brief) -> dict[str, str | bytes]:
    """The content of each of the report's files, by its path in the folder."""
    findings = evidence.findings
    methods = Methods([each.part for each in findings], evidence.manifests, [each.result for each in findings])
    differences = sections.differences(evidence, brief.questions, brief.costs)
    compared = any(isinstance(block, Table) for block in differences.blocks)
    paragraph = Text(methods.paragraph(compared=compared))
    credits, script = _credits(evidence), _script(evidence, brief.flags)
    contents = [
        sections.scores(evidence),
        differences,
        sections.groups(evidence, brief.groupings),
        sections.calibration(evidence),
        sections.stability(evidence),
        sections.ratings(evidence),
        Section("Methods", [paragraph]),
        Section.of("Data and credit", credits),
        Section("To repeat it", [Text(script, "code")]),
        checklist(evidence, methods, compared=compared),
    ]
    methods_file = [paragraph, *credits]
    if brief.private:
        contents, methods_file = marked(contents), [Text(WARNING), *methods_file]
    files: dict[str, str | bytes] = {}
    stems: dict[int, str] = {}
    for block in (block for section in contents for block in section.blocks if not isinstance(block, Text)):
        stem = f"tables/{block.name}" if isinstance(block, Table) else f"figures/{block.name}"
        if stem in stems.values():  # Names in other scripts than Latin can come to the same file name.
            stem = f"{stem}-{len(stems)}"
        stems[id(block)] = stem
        if isinstance(block, Table):
            files |= {f"{stem}.{ending}": write(block) for ending, write in FORMATS.items()}
        else:
            files |= {f"{stem}.{ending}": saved(block.drawing, ending) for ending in ("svg", "pdf")}
    files["methods.md"] = "\n\n".join(escaped_markdown(each.text) for each in methods_file) + "\n"
    files["repeat.sh"] = script
    files["index.html"] = _page(brief, contents, stems, files)
    return files


def _encoded(content: str | bytes) -> bytes:
    return well_formed(content).encode() if isinstance(content, str) else content


def _checksum(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()


def _earlier(out: Path) -> dict[str, str]:
    """The checksums of an earlier report's files that nobody has changed since."""
    try:
        ledger = json.loads((out / _LEDGER).read_bytes())
        inside = {
            str(path.relative_to(out).as_posix())
            for pattern in ("*", "*/*")
            for path in out.glob(pattern)
            if path.is_file()
        }
        present = {name: _checksum((out / name).read_bytes()) for name in inside & ledger.keys()}
        return {name: checksum for name, checksum in present.items() if checksum in ledger[name].split()}
    except (FileNotFoundError, NotADirectoryError, ValueError, AttributeError):
        return {}


def _put(path: Path, content: bytes, *, private: bool) -> None:
    make_folder(path.parent, private=private)
    with replacing(path, private=private) as scratch:
        scratch.write_bytes(content)


def _write(out: Path, files: Mapping[str, bytes], *, private: bool) -> None:
    earlier = _earlier(out)
    for name, content in files.items():
        path = out / name
        if name not in earlier and path.exists() and path.read_bytes() != content:
            raise BedsideError(
                f"{path} was edited, or is not Bedside's, and would be replaced. Move it, or give another --out."
            )
    checksums = {name: _checksum(content) for name, content in files.items()}
    # Writing may stop at any file. Until it ends, both the earlier and the new content of each count as Bedside's.
    either = {name: f"{earlier.get(name, '')} {checksums.get(name, '')}" for name in earlier | checksums}
    _put(out / _LEDGER, json.dumps(either, indent=1).encode(), private=private)
    for name, content in files.items():
        _put(out / name, content, private=private)
    for stale in earlier.keys() - files.keys():
        (out / stale).unlink()
    _put(out / _LEDGER, json.dumps(checksums, indent=1).encode(), private=private)


def write_report(paths: Sequence[Path], reviews: list[ReviewResult], out: Path, brief: Brief) -> None:
    """Write the report on the runs in `paths`. It replaces only an earlier report's files that nobody has edited."""
    if out.is_dir() and find_runs(out):
        raise BedsideError(f"{out} holds runs, whose case text would be shared with it. Give --out another folder.")
    check_folder(out, private=brief.private)
    files = _files(gather(paths, reviews, brief.rules, brief.costs, brief.metric, private=brief.private), brief)
    encoded = {name: _encoded(content) for name, content in files.items()}
    if brief.costs:
        for note in brief.costs.notes():
            _log.warning("%s", note)
    with writing_to(out):
        if brief.private:
            make_private_folder(out)
        _write(out, encoded, private=brief.private)
