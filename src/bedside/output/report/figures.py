"""A report's figures: forest plots of scores with their intervals, and calibration."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial
from itertools import cycle
from typing import Any

from matplotlib.axes import Axes
from matplotlib.figure import Figure as Plot
from matplotlib.lines import Line2D
from rich.cells import cell_len
from rich.console import Console
from rich.text import Text

from bedside.analysis.calibration import Calibration
from bedside.core.metrics import Estimate
from bedside.output.document import Drawing, Figure, Lettering

# By the name in the legend, the estimate in each row.
Series = Mapping[str, Mapping[str, Estimate]]

# Okabe and Ito's hues, each with a shape of its own, for print and for colour-blind readers.
_COLOURS = ("#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9", "#000000")
_SHAPES = "osD^vPX<"
GREY, WARNING_COLOUR = "#59636e", "#9a4300"
_STRIPE = "#f4f4f2"
_RING: dict[str, Any] = {"marker": "o", "markersize": 11, "fillstyle": "none", "color": "#000000", "linestyle": "none"}
_WIDTH_INCHES = 7.2
# With its axis and legend, a figure then fits on a printed page.
_MOST_INCHES_OF_ROWS = 6.5
_MOST_LINES = 3
# Of one kind, where each task would have its own.
MOST_FIGURES = 6


@dataclass(frozen=True)
class Panel:
    """One axis of a forest plot. The first of its vertical `lines` is solid, and the others are dashed."""

    axis: str
    series: Series
    lines: Sequence[float] = ()
    limits: tuple[float, float] | None = None
    ringed: Collection[tuple[str, str]] = field(default=(), kw_only=True)
    """The series and the row of each estimate to draw a ring around."""


def _wrapped(name: str, width: int = 42) -> str:
    """A name on a few lines. A Chinese or Japanese character is as wide as two Latin ones."""
    lines = [name]
    if cell_len(name) > width:
        lines = [line.plain.rstrip() for line in Text(name).wrap(Console(), width)]
    return "\n".join(lines[:_MOST_LINES]) + " …" * (len(lines) > _MOST_LINES)


def _looks() -> Iterator[dict[str, Any]]:
    """A colour and a shape for each series in turn."""
    for colour, shape in zip(cycle(_COLOURS), cycle(_SHAPES)):
        yield {"color": colour, "marker": shape, "markersize": 4.5, "linewidth": 1.3}


def _values(estimates: Sequence[Estimate]) -> list[float]:
    return [each.value or 0.0 for each in estimates]


def _error_bars(estimates: Sequence[Estimate]) -> list[list[float]]:
    """The distances from each value down and up to the ends of its interval."""
    below = [abs((each.low or 0.0) - (each.value or 0.0)) for each in estimates]
    above = [abs((each.high or 0.0) - (each.value or 0.0)) for each in estimates]
    return [below, above]


def _legend(figure: Plot, entries: Sequence[tuple[str, Mapping[str, Any]]]) -> None:
    """Add a legend of these names and looks. The figure grows to make room for it."""
    columns = 4 if all(cell_len(name) <= 18 for name, _ in entries) else 2
    labels = [_wrapped(name) for name, _ in entries]
    lines = -(-len(entries) // columns) * max(label.count("\n") + 1 for label in labels)
    figure.set_figheight(figure.get_figheight() + 0.1 + 0.19 * lines)
    figure.legend([Line2D([], [], **looks) for _, looks in entries], labels, loc="outside lower center", ncols=columns)


def percent_limits(series: Series) -> tuple[float, float] | None:
    """The limits of an axis of percentages, on which a small difference looks small. None for a rating or a count."""
    scores = [score for rows in series.values() for score in rows.values()]
    ends = [end for score in scores for end in (score.low, score.high) if end is not None]
    if ends and min(ends) >= 0 and 10 < max(ends) <= 100:
        return 0, 100
    return None


def _draw_panel(axes: Axes, panel: Panel, rows: Sequence[str], looks: Mapping[str, Mapping[str, Any]]) -> None:
    for place, name in enumerate(looks):
        own = panel.series.get(name, {})
        shift = 0.76 * ((place + 0.5) / len(looks) - 0.5)  # The series share each row's height.
        heights = {row: at + shift for at, row in enumerate(rows) if row in own and own[row].value is not None}
        scores = [own[row] for row in heights]
        style = {**looks[name], "linestyle": "none", "clip_on": False}
        axes.errorbar(_values(scores), list(heights.values()), xerr=_error_bars(scores), **style)
        for row in heights:
            if (name, row) in panel.ringed:
                axes.plot(_values([own[row]]), [heights[row]], clip_on=False, **_RING)
    for place, value in enumerate(panel.lines):
        axes.axvline(value, color=GREY, linewidth=0.9, linestyle="--" if place else "-", zorder=1)
    for at in range(1, len(rows), 2) if len(looks) > 1 else []:
        axes.axhspan(at - 0.5, at + 0.5, color=_STRIPE, linewidth=0, zorder=0)
    if panel.limits:
        axes.set_xlim(panel.limits)
    axes.tick_params(axis="y", length=0, pad=7)
    axes.grid(axis="x")


def _row_inches(labels: Sequence[str], series: int) -> float:
    return max(0.12 + 0.11 * series, 0.1 + 0.16 * max(label.count("\n") + 1 for label in labels))


def _label_width(panels: Sequence[Panel]) -> int:
    return 42 if len(panels) == 1 else 22


def _draw_forest(panels: Sequence[Panel], rows: Sequence[str], names: Sequence[str], lettered: Lettering) -> Plot:
    labels = [_wrapped(lettered(row), _label_width(panels)) for row in rows]
    figure = Plot((_WIDTH_INCHES, 0.75 + _row_inches(labels, len(names)) * len(rows)), layout="constrained")
    looks = dict(zip(names, _looks(), strict=False))
    (every_axes,) = figure.subplots(1, len(panels), sharey=True, squeeze=False)
    for axes, panel in zip(every_axes, panels, strict=True):
        _draw_panel(axes, panel, rows, looks)
        axes.set_xlabel(_wrapped(lettered(panel.axis), 70 // len(panels)))
    every_axes[0].set_yticks(range(len(rows)), labels)
    every_axes[0].set_ylim(len(rows) - 0.5, -0.5)
    entries = [(lettered(name), own) for name, own in looks.items() if name]
    if any(row in rows for panel in panels for _, row in panel.ringed):
        entries.append(("Weak group", _RING))
    if entries:
        _legend(figure, entries)
    return figure


def forest_plots(name: str, caption: str, panels: Sequence[Panel], rows: Sequence[str] = ()) -> Iterator[Figure]:
    """A forest plot with these panels side by side, in as many parts as it takes for each to fit on a page.

    The `rows` come first and in that order. A series without a name is not in the legend.
    """
    series = list(dict.fromkeys(each for panel in panels for each in panel.series))
    rows = list(dict.fromkeys([*rows, *(row for panel in panels for own in panel.series.values() for row in own)]))
    if not (rows and panels):
        return
    inches = _row_inches([_wrapped(row, _label_width(panels)) for row in rows], len(series))
    size = max(int(_MOST_INCHES_OF_ROWS / inches), 1)
    parts = [rows[start : start + size] for start in range(0, len(rows), size)]
    for number, part in enumerate(parts[:MOST_FIGURES], 1):
        names = [*part, *series, *(panel.axis for panel in panels)]
        words = f"{caption} Part {number} of {len(parts)}." if len(parts) > 1 else caption
        if number == MOST_FIGURES < len(parts):
            words += " The table has the rest."
        drawing = Drawing(names, partial(_draw_forest, panels, part, series))
        yield Figure(f"{name}-{number}" if number > 1 else name, words, drawing)


def _draw_calibration(systems: Mapping[str, Calibration], lettered: Lettering) -> Plot:
    figure = Plot((_WIDTH_INCHES, 3.6), layout="constrained")
    reliability, coverage = figure.subplots(1, 2, sharey=True)
    reliability.plot((0, 100), (0, 100), color=GREY, linewidth=0.9, linestyle="--")
    every_look = dict(zip(systems, _looks(), strict=False))
    for name, each in systems.items():
        looks, right = every_look[name], [part.accuracy for part in each.reliability]
        means = [part.confidence for part in each.reliability]
        reliability.errorbar(means, _values(right), yerr=_error_bars(right), elinewidth=0.6, clip_on=False, **looks)
        kept, scores = [part.coverage for part in each.coverage], [part.accuracy for part in each.coverage]
        coverage.plot(kept, _values(scores), clip_on=False, **looks)
        lows, highs = ([getattr(score, end) for score in scores] for end in ("low", "high"))
        coverage.fill_between(kept, lows, highs, color=looks["color"], alpha=0.12, linewidth=0)
    reliability.set(title="Reliability", xlabel="Confidence, %", ylabel="Right, %")
    coverage.set(title="Accuracy against coverage", xlabel="Most confident answers kept, %")
    for axes in (reliability, coverage):
        axes.set(xlim=(0, 100), ylim=(0, 100))
        axes.grid()
    _legend(figure, [(lettered(name), looks) for name, looks in every_look.items()])
    return figure


def calibration(systems: Mapping[str, Calibration]) -> Drawing:
    """A reliability diagram, beside the accuracy of the most confident answers."""
    return Drawing(list(systems), partial(_draw_calibration, systems))
