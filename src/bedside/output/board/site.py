"""From runs and summaries to a folder of pages."""

import html
import json
import logging
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from string import Template

from bedside.analysis.common_references import with_common_references
from bedside.analysis.sharing.gate import Gate
from bedside.core.encoding import well_formed
from bedside.core.errors import BedsideError, first_line_of
from bedside.core.version import __version__
from bedside.files.output import replacing, writing_to
from bedside.output.board.aggregates import aggregates_of
from bedside.output.board.pages import OVERVIEW, draw_pages, pages_for
from bedside.output.board.summary import Aggregate, is_summary, read_summary
from bedside.output.board.tables import Drawn
from bedside.output.board.unscreened import screened
from bedside.store.manifest import FILE_NAME, find_runs, now
from bedside.store.run import StoredPart, open_run

_log = logging.getLogger("bedside")

_HERE = Path(__file__).parent
ASSETS = _HERE.parent / "assets"
_OURS = b'<meta name="generator" content="Bedside'


@contextmanager
def _left_off_if_damaged(folder: Path, named: Sequence[Path]) -> Iterator[None]:
    """A run that cannot be read is an error only if it was named itself."""
    try:
        yield
    except BedsideError as error:
        if folder in named:
            raise
        _log.warning("Left off the board: %s", first_line_of(error))


def _runs_in(paths: Sequence[Path]) -> list[Aggregate]:
    runs: dict[Path, Sequence[StoredPart]] = {}
    for path in paths:
        if not path.exists():
            raise BedsideError(f"{path}: there is no such run, folder or summary. Check the path.")
        for folder in find_runs(path):
            with _left_off_if_damaged(folder, paths):
                runs[folder] = open_run(folder).parts()
    runs = dict(zip(runs, with_common_references(list(runs.values())), strict=True))
    gate, results = Gate(part for parts in runs.values() for part in parts), []
    for folder, parts in runs.items():
        with _left_off_if_damaged(folder, paths):
            results += aggregates_of(parts, gate)
    return results


def _summaries_in(paths: Sequence[Path]) -> Iterator[Aggregate]:
    """A summary is named after its folder where they lie in several, and otherwise after its file."""
    inside = (file for path in paths for file in sorted(path.rglob("*.json")) if file.is_file() and is_summary(file))
    files = [*(path for path in paths if path.is_file()), *inside]
    in_folders = len({file.resolve().parent for file in files}) > 1
    for file in files:
        for result in read_summary(file, file.resolve().parent.name if in_folders else file.stem):
            yield result if result.access else screened(result, file)


def _links(titles: Mapping[str, str], current: str) -> str:
    links = []
    for page, title in titles.items():
        is_current = " aria-current=page" if page == current else ""
        links.append(f'<a href="{html.escape(page)}.html"{is_current}>{html.escape(title)}</a>')
    return "".join(links)


def _files(title: str, pages: Sequence[Drawn], scripts: Sequence[Path]) -> Iterator[tuple[str, str]]:
    """The site's files, each with its name. `scripts` are the benchmarks' own."""
    template = Template((_HERE / "page.html").read_text(encoding="utf-8"))
    titles = {OVERVIEW: "Overview", **{page["id"]: page["title"] for page in pages}}
    for page, name in titles.items():
        text = template.substitute(
            page=html.escape(page),
            name=html.escape(name),
            title=html.escape(title),
            links=_links(titles, page),
            scripts="\n".join(f'<script src="assets/{script.name}"></script>' for script in scripts),
            version=__version__,
            date=now()[:10],
        )
        yield f"{page}.html", text
    for file in (*sorted(ASSETS.glob("*.*s")), *scripts):
        yield f"assets/{file.name}", file.read_text(encoding="utf-8")
    data = json.dumps({"title": title, "pages": pages}, separators=(",", ":")).replace("<", "\\u003c")
    # Parsed and not evaluated, so that a key such as __proto__ is a key like any other.
    yield "assets/data.js", f"const BOARD = JSON.parse({json.dumps(data)});\n"
    yield ".nojekyll", ""


def _write(out: Path, files: dict[str, str]) -> None:
    earlier = {file for file in out.glob("*.html") if _OURS in file.read_bytes()[:1000]}
    foreign = [out / name for name in files if (out / name).exists()] if not earlier else []
    foreign += [
        out / name for name in files if name.endswith(".html") and (out / name).exists() and out / name not in earlier
    ]
    if foreign := [file for file in foreign if file.stat().st_size]:
        raise BedsideError(f"{foreign[0]} is not Bedside's, and would be replaced. Give --out another folder.")
    (out / "assets").mkdir(parents=True, exist_ok=True)
    for name, text in files.items():
        with replacing(out / name, private=False) as scratch:
            scratch.write_text(well_formed(text), encoding="utf-8")
    for stale in earlier - {out / name for name in files}:
        stale.unlink()


def write_site(paths: Sequence[Path], out: Path, published: Path | None, title: str) -> None:
    if (out / FILE_NAME).exists() or (out.is_dir() and find_runs(out)):
        raise BedsideError(f"{out} holds runs, whose case text would be published with it. Give --out another folder.")
    # A run that is named twice, or beside its own summary, counts once.
    found = [*_runs_in(paths), *_summaries_in(paths)]
    results = list({result.model_dump_json(): result for result in found}.values())
    pages = pages_for(result.task for result in results)
    drawn = list(draw_pages(pages, results, published))
    if not drawn:
        where = f"There is no run or summary in {', '.join(map(str, paths))}" if paths else "No run was named"
        raise BedsideError(f"{where}. Name the folder of your runs. `bedside score` makes one of result files.")
    with writing_to(out):
        _write(out, dict(_files(title, drawn, [script for page in pages for script in page.scripts])))
