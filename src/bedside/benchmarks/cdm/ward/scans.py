"""From a request for imaging to a modality and a region."""

import re
from collections.abc import Mapping
from typing import Any

from bedside.benchmarks.cdm.resources import facts

_Patterns = dict[str, list[re.Pattern[str]]]


def broad(modality: str) -> str:
    return str(facts("imaging")["broad_modality"].get(modality, modality))


def _compiled(*tables: tuple[Mapping[str, Any], bool]) -> _Patterns:
    """From tables of patterns, each with whether it matches whole words."""
    patterns: _Patterns = {}
    for table, whole in tables:
        for name, written in table.items():
            bounded = (r"\b(?:" + each.replace(".*", r".*\b") + r")\b" if whole else each for each in written)
            patterns.setdefault(name, []).extend(re.compile(each, re.I) for each in bounded)
    return patterns


def _commonest(patterns: _Patterns, text: str) -> tuple[str | None, int]:
    """The name with the most hits, and their number. Of equals, the one mentioned first."""
    starts = {name: [hit.start() for each in own for hit in each.finditer(text)] for name, own in patterns.items()}
    ranked = sorted((-len(places), min(places), name) for name, places in starts.items() if places)
    return (ranked[0][2], -ranked[0][0]) if ranked else (None, 0)


class ScanReader:
    """Finds the modality and the region that a request names, as MIMIC-CDM's own code does."""

    def __init__(self) -> None:
        known = facts("imaging")

        def tables(kind: str) -> _Patterns:
            return _compiled((known[f"{kind}_word"], True), (known[f"{kind}_substring"], False))

        self._special = _compiled((known["modality_special"], False))
        self._modalities, self._regions = tables("modality"), tables("region")
        self.modalities, self.regions = sorted({*self._special, *self._modalities}), sorted(self._regions)

    def modality(self, text: str) -> tuple[str | None, int]:
        special = (name for name, patterns in self._special.items() if any(each.search(text) for each in patterns))
        return (name, 1) if (name := next(special, None)) else _commonest(self._modalities, text)

    def region(self, text: str) -> tuple[str | None, int]:
        return _commonest(self._regions, text)

    def hits(self, text: str) -> int:
        return self.modality(text)[1] + self.region(text)[1]

    def read(self, text: str) -> dict[str, str] | None:
        modality = self.modality(text)[0]
        region = self.region(text)[0] or facts("imaging")["implied_region"].get(modality)
        return {"modality": modality, "region": region} if modality and region else None
