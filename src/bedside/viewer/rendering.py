"""What the viewer sends: pages from their templates, and its styles and scripts.

Everything from a run is escaped, and no template may say otherwise.
"""

import json
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import Any

from aiohttp import web
from aiohttp.typedefs import Handler
from jinja2 import Environment, PackageLoader, StrictUndefined

from bedside.analysis.groups import Group
from bedside.core.encoding import well_formed
from bedside.core.errors import BedsideError, describe_bug, pluralize
from bedside.core.metrics import leads
from bedside.output.formatting import interval, number, option_text, p_value, score
from bedside.viewer.request import Address, NotFoundError, PageRequest

# A template's name, and its values.
Page = tuple[str, Mapping[str, Any]]
View = Callable[[PageRequest], Page]


def error_message(error: Exception) -> str:
    """What a page says of an exception.

    A run's files may hold anything, so any fault in reading one is put down to that run alone.
    """
    if isinstance(error, BedsideError):
        return str(error)
    if isinstance(error, OSError):
        return f"A file of this run cannot be read: {error.strerror}. A restricted run opens for its owner alone."
    return f"This run cannot be read, and may be damaged ({describe_bug(error, quote=False)}). Restore it from a copy."


def _figure(value: float | None) -> str:
    return "n/a" if value is None or value != value else f"{value:,.2f}".removesuffix(".00")


def _outline(value: Any) -> str:
    """A citation or a trace as text to read: a line for each field, or indented JSON if it is nested."""
    if isinstance(value, dict) and not any(isinstance(item, dict | list) for item in value.values()):
        return "\n".join(f"{key}: {item}" for key, item in value.items())
    return value if isinstance(value, str) else json.dumps(value, indent=2, ensure_ascii=False)


def _widest_gap(groups: Sequence[Group], metric: str) -> float | None:
    """How far from zero the gaps' intervals reach, or None if the groups have no gaps."""
    gaps = [group.gaps[metric] for group in groups if metric in group.gaps]
    ends = (abs(end) for gap in gaps for end in (gap.value, gap.low, gap.high) if end is not None)
    return max(ends, default=0.0) if gaps else None


def _kind_words(kind: str, graded: bool) -> str:
    return "Not fully right" if graded and kind == "wrong" else kind.replace("_", " ").capitalize()


_TEMPLATES = Environment(
    loader=PackageLoader("bedside.viewer"),
    autoescape=True,
    undefined=StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
    auto_reload=False,
)
_TEMPLATES.globals |= {
    "interval": interval,
    "kind_words": _kind_words,
    "widest_gap": _widest_gap,
    "named": lambda names: {name: name for name in names},
    "titled": lambda names, labels: {name: labels[name] for name in names},
}
_TEMPLATES.tests["leads"] = leads
_TEMPLATES.filters |= {
    "score": number,
    "with_range": score,
    "figure": _figure,
    "thousands": "{:,}".format,
    "pluralize": pluralize,
    "option": option_text,
    "outline": _outline,
    "p_value": p_value,
    "words": lambda name: str(name).replace("_", " "),
    "json": lambda value: json.dumps(value, ensure_ascii=False, indent=1),
}


def render(request: Address, page: Page) -> str:
    return well_formed(_TEMPLATES.get_template(page[0]).render(page[1], request=request))


def respond(view: View, request: PageRequest) -> tuple[int, str]:
    """The status and the page."""
    try:
        return 200, render(request, view(request))
    except Exception as error:
        status = 404 if isinstance(error, NotFoundError) else 422
        return status, render(request, ("problem.html", {"message": error_message(error), "status": status}))
    finally:
        request.cache.close_files()


_OWN_ASSETS = Path(__file__).with_name("assets")
_ASSETS = (Path(__file__).parents[1] / "output/assets/base.css", *sorted(_OWN_ASSETS.iterdir()))
_TYPES = {".css": "text/css", ".js": "text/javascript", ".svg": "image/svg+xml"}


async def _asset(content: bytes, kind: str, _: web.Request) -> web.Response:
    return web.Response(body=content, content_type=kind, charset="utf-8")


def asset_handlers() -> dict[str, Handler]:
    return {f"assets/{path.name}": partial(_asset, path.read_bytes(), _TYPES[path.suffix]) for path in _ASSETS}
