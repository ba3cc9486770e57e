"""A report as one HTML page, which loads nothing from elsewhere."""

import base64
from collections.abc import Callable, Sequence
from pathlib import Path

from jinja2 import Environment, StrictUndefined

from bedside.core.version import __version__
from bedside.output.board.site import ASSETS
from bedside.output.document import Column, Document, Figure, Table
from bedside.output.report.checklist import FILLED
from bedside.output.report.images import Images

_HERE = Path(__file__).parent


def as_page(
    document: Document,
    stem: Callable[[Table | Figure], str],
    images: Callable[[Figure], Images],
    unshown: Sequence[Column],
) -> str:
    """The HTML, with the figures in it. `stem` says where a table's or a figure's own files are.

    Its tables lack the `unshown` columns.
    """
    environment = Environment(autoescape=True, undefined=StrictUndefined, trim_blocks=True, lstrip_blocks=True)
    return environment.from_string((_HERE / "page.html").read_text(encoding="utf-8")).render(
        document=document,
        style="".join(path.read_text(encoding="utf-8") for path in (ASSETS / "base.css", _HERE / "page.css")),
        stem=stem,
        unshown=unshown,
        image=lambda figure: base64.b64encode(images(figure).svg).decode(),
        filled=FILLED,
        version=__version__,
    )
