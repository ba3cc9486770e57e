"""A report's folder: one page, with its tables and figures as files beside it."""

import hashlib
import json
import logging
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from bedside.analysis.error_costs import ErrorCosts
from bedside.analysis.findings.findings import findings_on
from bedside.analysis.findings.weak_groups import usual_groupings
from bedside.analysis.groups import Grouping
from bedside.analysis.questions import Questions
from bedside.analysis.ratings import ReviewResult
from bedside.core.encoding import well_formed
from bedside.core.errors import BedsideError, some_of
from bedside.core.version import __version__
from bedside.files.output import make_folder, replacing, writing_to
from bedside.output.board.pages import notice_for
from bedside.output.document import Block, Document, Figure, Section, Table, Text, Topics, one_line
from bedside.output.report import sections
from bedside.output.report.checklist import checklist
from bedside.output.report.evidence import Evidence, gather
from bedside.output.report.findings import findings_section
from bedside.output.report.groups import groups_section
from bedside.output.report.images import Images, images_of
from bedside.output.report.methods import Methods
from bedside.output.report.page import as_page
from bedside.output.report.private import MARK, WARNING, check_folder, make_private_folder, marked
from bedside.output.report.repeat_script import Script
from bedside.output.report.terms import terms_section
from bedside.output.report.word import as_word
from bedside.output.table_files import FORMATS, escaped_markdown
from bedside.output.tables import TASK
from bedside.store.manifest import find_runs, now

_log = logging.getLogger("bedside")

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
    names: Mapping[str, str]
    """By a model, a variant, a system or a run's folder, what to call it."""
    private: bool
    """Whether it hides nothing, and so is restricted itself."""
    flags: Sequence[str]
    """The command's flags, for the script that repeats it."""


def _script(evidence: Evidence, flags: Sequence[str]) -> str:
    script = Script({each.part: each.result for each in evidence.evaluations})
    for folder in evidence.runs:
        script.add([part for part in evidence.names if part.run.folder == folder])
    script.add_report(flags, evidence.names)
    return script.text()


def _credits(evidence: Evidence) -> list[Text]:
    """Who made the data, and the notices that its licences ask for."""
    credits = dict.fromkeys(each.result.credit for each in evidence.evaluations if each.result.credit)
    notices = list(dict.fromkeys(filter(None, map(notice_for, evidence.by_task))))
    unnamed = [task for task, evaluations in evidence.by_task.items() if not evaluations[0].result.credit]
    if unnamed:
        notices.append(f"To do: name the source of {', '.join(unnamed)}. A task file's `credit` gives it.")
    return [*(Text(credit) for credit in credits), *(Text(notice, "notice") for notice in notices)]


def _markdown(blocks: Sequence[Block], warning: str) -> str:
    """The words of these blocks."""
    paragraphs = [escaped_markdown(warning)] if warning else []
    for block in blocks:
        if isinstance(block, Text):
            paragraphs.append("## " * (block.style == "heading") + escaped_markdown(block.text))
        elif isinstance(block, Topics):
            for topic, points in block.points.items():
                first, *others = (escaped_markdown(one_line(str(point))) for point in points)
                paragraphs += [f"**{escaped_markdown(one_line(topic))}.** {first}", *others]
    return "\n\n".join(paragraphs) + "\n"


def _contents(evidence: Evidence, brief: Brief) -> tuple[Document, dict[str, str]]:
    """The report, and the texts that are also files of their own."""
    evaluations = evidence.evaluations
    findings = findings_on(
        evaluations,
        evidence.gate,
        groupings=brief.groupings or usual_groupings(evaluations),
        questions=brief.questions,
        costs=brief.costs,
    )
    results = [each.result for each in evaluations]
    methods = Methods(list(evidence.names), evidence.manifests, results, list(evidence.names.values()))
    compared = bool(findings.differences.by_task)
    paragraph = Text(methods.paragraph(compared=compared, tested_groups=bool(findings.tests)))
    opening, credits, script = findings_section(findings, evidence), _credits(evidence), _script(evidence, brief.flags)
    contents = [
        opening,
        terms_section(findings, evidence),
        sections.scores(findings, evidence),
        sections.differences(findings, brief.questions.margin),
        groups_section(findings, evidence),
        sections.calibration(evidence),
        sections.stability(evidence),
        sections.ratings(evidence),
        Section("Methods", [paragraph]),
        Section.of("Data and credit", credits),
        Section("To repeat it", [Text(script, "code")]),
        checklist(evidence, methods, compared=compared),
        sections.appendix(findings, evidence),
    ]
    document = Document(
        title=f"{MARK}: {brief.title}" if brief.private else brief.title,
        byline=(
            f"Written on {now()[:10]} by Bedside {__version__}. It holds aggregates only. These scores describe the "
            "cases tested, and do not show that a system is safe for patient care."
        ),
        warning=WARNING if brief.private else "",
        sections=[each for each in (marked(contents) if brief.private else contents) if each.blocks],
    )
    return document, {
        "findings.md": _markdown(opening.blocks, document.warning),
        "methods.md": _markdown([paragraph, *credits], document.warning),
        "repeat.sh": script,
    }


def _warn_of_missing_fonts(images: Sequence[Images]) -> None:
    if names := dict.fromkeys(name for each in images for name in each.key):
        _log.warning(
            "No font on this machine can draw %s, so figures/*.pdf have numbers in their place. So has report.docx, "
            "with a key, in a program that cannot draw SVG. The page and the SVG figures use the reader's fonts.\n"
            "Install a font that has them, such as Noto Sans CJK (apt install fonts-noto-cjk), and repeat the command.",
            some_of(names, 3),
        )


def _files(evidence: Evidence, brief: Brief) -> dict[str, str | bytes]:
    """The content of each of the report's files, by its path in the folder."""
    document, texts = _contents(evidence, brief)
    files: dict[str, str | bytes] = dict(texts)
    # Both are by a block's id, since two blocks may be equal.
    stems: dict[int, str] = {}
    images: dict[int, Images] = {}
    for block in (block for section in document.sections for block in section.blocks):
        if not isinstance(block, Table | Figure):
            continue
        stem = f"tables/{block.name}" if isinstance(block, Table) else f"figures/{block.name}"
        if stem in stems.values():  # Names in other scripts than Latin can come to the same file name.
            stem = f"{stem}-{len(stems)}"
        stems[id(block)] = stem
        if isinstance(block, Table):
            files |= {f"{stem}.{ending}": write(block) for ending, write in FORMATS.items()}
        else:
            own = images[id(block)] = images_of(block.drawing)
            files |= {f"{stem}.svg": own.svg, f"{stem}.pdf": own.pdf}
    _warn_of_missing_fonts(list(images.values()))
    # Where every row has the same task, that column would only push the scores off a phone or a sheet of paper.
    unshown = [TASK] if len({*evidence.by_task, *(review.task for review in evidence.reviews)}) == 1 else []
    files["report.docx"] = as_word(document, lambda figure: images[id(figure)], unshown)
    files["index.html"] = as_page(document, lambda block: stems[id(block)], lambda figure: images[id(figure)], unshown)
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
    evidence = gather(
        paths,
        reviews,
        rules=brief.rules,
        costs=brief.costs,
        metric=brief.metric,
        names=brief.names,
        private=brief.private,
    )
    files = _files(evidence, brief)
    encoded = {name: _encoded(content) for name, content in files.items()}
    if brief.costs:
        for note in brief.costs.notes():
            _log.warning("%s", note)
    with writing_to(out):
        if brief.private:
            make_private_folder(out)
        _write(out, encoded, private=brief.private)
