"""From runs and summaries to a folder of pages."""

import html
import json
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from string import Template

from bedside.core.encoding import well_formed
from bedside.core.errors import BedsideError
from bedside.core.version import __version__
from bedside.files.output import replacing, writing_to
from bedside.output.board.pages import OVERVIEW, draw_pages, pages_for
from bedside.output.board.rows import Drawn
from bedside.output.board.sources import results_in
from bedside.output.board.summary import hospital_name
from bedside.store.manifest import FILE_NAME, find_runs, now

_HERE = Path(__file__).parent
ASSETS = _HERE.parent / "assets"
_OURS = b'<meta name="generator" content="Bedside'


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


def write_site(paths: Sequence[Path], out: Path, published: Path | None, title: str, hospital: str | None) -> None:
    if (out / FILE_NAME).exists() or (out.is_dir() and find_runs(out)):
        raise BedsideError(f"{out} holds runs, whose case text would be published with it. Give --out another folder.")
    results = results_in(paths, hospital_name(hospital, "--hospital"))
    pages = pages_for(result.task for result in results)
    drawn = list(draw_pages(pages, results, published))
    if not drawn:
        where = f"There is no run or summary in {', '.join(map(str, paths))}" if paths else "No run was named"
        raise BedsideError(f"{where}. Name the folder of your runs. `bedside score` makes one of result files.")
    with writing_to(out):
        _write(out, dict(_files(title, drawn, [script for page in pages for script in page.scripts])))
