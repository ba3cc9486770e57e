"""The glossary of metrics: the plain title, unit and meaning of each, wherever it is shown.

A metric's own description comes first, then its benchmark's `metrics.toml`, and then the general one beside this file.
The words are looked up when a result is shown, so a stored run gets today's.
"""

import re
from collections.abc import Mapping
from dataclasses import replace
from functools import cache, lru_cache
from pathlib import Path

from bedside.catalog.registry import benchmark_of_kind
from bedside.core.metrics import PERCENT, Description, Metric
from bedside.files.text import read_toml

_GENERAL = Path(__file__).with_name("metrics.toml")
# In a name, it stands for any words, which the title and the meaning repeat.
_WILDCARD = "{}"


@cache
def _entries(path: Path) -> dict[str, Description]:
    """A glossary's entries. Those with a wildcard come last, in the file's order."""
    entries = {name: Description(**{"unit": PERCENT, **keys}) for name, keys in read_toml(path).items()}
    return dict(sorted(entries.items(), key=lambda entry: _WILDCARD in entry[0]))


def _words(name: str) -> str:
    return name.replace("_", " ")


def _capitalized(text: str) -> str:
    return text[:1].upper() + text[1:]


@lru_cache(maxsize=4096)
def _look_up(path: Path, name: str) -> Description | None:
    for key, entry in _entries(path).items():
        if found := re.fullmatch("(.+)".join(map(re.escape, key.split(_WILDCARD))), name):
            words = _words(found[1]) if found.groups() else ""
            title, meaning = (_capitalized(each.replace(_WILDCARD, words)) for each in (entry.title, entry.meaning))
            return replace(entry, title=title, meaning=meaning)
    return None


def describe(name: str, glossary: Path | None = None, *, percent: bool = True) -> Description:
    """A metric's entry in a benchmark's `glossary` or in the general one. Without either, its name is its title."""
    if glossary and (entry := _look_up(glossary, name)):
        return entry
    entry = _look_up(_GENERAL, name)
    if entry is None:
        return Description(title=_capitalized(_words(name)), unit=PERCENT if percent else "")
    # A user's own "accuracy", or a judge's rating, may be on another scale.
    return replace(entry, unit="") if entry.unit == PERCENT and not percent else entry


def descriptions_of(metrics: Mapping[str, Metric], kind: str | None) -> dict[str, Description]:
    """The descriptions of a task's metrics, given the kind of its scorer."""
    benchmark = benchmark_of_kind(kind)
    glossary = benchmark.glossary if benchmark else None
    return {
        name: metric.description or describe(name, glossary, percent=metric.scale == 100)
        for name, metric in metrics.items()
    }
