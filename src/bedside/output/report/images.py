"""A figure's files: SVG for the page, PDF for a paper, and PNG for Word."""

import io
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any

import matplotlib
from matplotlib.figure import Figure

from bedside.core.encoding import well_formed
from bedside.output.document import Drawing, Lettering, one_line
from bedside.output.report.figures import GREY, WARNING_COLOUR
from bedside.output.report.fonts import OWN_FAMILY, Fonts, fonts_for

_DOTS_PER_INCH = 200
_STYLE: dict[str, Any] = {
    "font.size": 9,
    "font.sans-serif": ["DejaVu Sans", "Verdana", "Arial"],
    "text.parse_math": False,
    "svg.fonttype": "none",  # Text stays text, so the reader's own fonts supply any script.
    "svg.hashsalt": "bedside",
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.edgecolor": GREY,
    "axes.axisbelow": True,
    "grid.color": "#e0e0e0",
    "legend.frameon": False,
}


@dataclass(frozen=True, kw_only=True)
class Images:
    """One figure in each format. None has a date, so the same figure is the same file."""

    svg: bytes
    pdf: bytes
    png: bytes
    key: dict[str, str] = field(default_factory=dict)
    """By word, the number that stands for it in the PDF and the PNG, since no font here can draw it."""


@contextmanager
def _styled(fonts: Fonts) -> Iterator[None]:
    # Journals prefer type 42 to type 3, which draws the outlines of any font.
    of_fonts = {"font.family": [*fonts.families, "sans-serif"], "pdf.fonttype": 42 if fonts.are_truetype else 3}
    style: Any = _STYLE | of_fonts
    with matplotlib.rc_context(style), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing|Matplotlib currently does not support")
        yield


def _printable(name: str) -> str:
    return one_line(well_formed(name))


def _drawn(drawing: Drawing, lettering: Lettering) -> Figure:
    figure = drawing.draw(lettering)
    if drawing.stamp:
        figure.set_figheight(figure.get_figheight() + 0.25)
        figure.suptitle(drawing.stamp, color=WARNING_COLOUR, fontfamily=OWN_FAMILY, fontweight="bold", fontsize=9)
    return figure


def _saved(figure: Figure, format: str, **options: Any) -> bytes:
    with io.BytesIO() as file:
        figure.savefig(file, format=format, **options)
        figure.set_layout_engine("none")  # Laying it out takes half of the time, and once serves every format.
        return file.getvalue()


def images_of(drawing: Drawing) -> Images:
    words = list(dict.fromkeys(word for name in drawing.names for word in _printable(name).split()))
    fonts = fonts_for(words)
    undrawable = (word for word in words if not fonts.lacking.isdisjoint(word))
    key = {word: f"[{number}]" for number, word in enumerate(undrawable, 1)}
    with _styled(fonts):
        figure = _drawn(drawing, _printable)
        svg = _saved(figure, "svg", metadata={"Date": None})
        if key:
            figure = _drawn(drawing, lambda name: " ".join(key.get(word, word) for word in _printable(name).split()))
        pdf = _saved(figure, "pdf", metadata={"CreationDate": None})
        return Images(svg=svg, pdf=pdf, png=_saved(figure, "png", dpi=_DOTS_PER_INCH), key=key)
