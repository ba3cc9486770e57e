"""Choosing tasks: any of a filter's values, and all of the filters."""

import re
from collections.abc import Collection

from bedside.benchmarks.bridge.options import BenchmarkOptions
from bedside.benchmarks.bridge.table import FACETS, LANGUAGE_CODES, Card, facet_sizes, language_code, task_key
from bedside.core.errors import BedsideError, did_you_mean

_ACCESS = ("open", "restricted")
# Short forms, and the leaderboard's own spellings.
_ALIASES = {
    "ner": "Named Entity Recognition",
    "nli": "Natural Language Inference",
    "qa": "Question Answering",
    "summarisation": "Summarization",
    "procudureinformation": "Procedure information",
    "conceptstandarization": "Concept standardization",
    "openaccess": "open",
    "regulated": "restricted",
    **{code: name for name, code in LANGUAGE_CODES.items()},
}


def _value(facet: str, typed: str, known: Collection[str]) -> str:
    key = task_key(language_code(typed) if facet == "language" else typed)
    whole = [value for value in known if task_key(value) == key or value == _ALIASES.get(key)]
    by_word = [value for value in known if key in re.findall(r"\w+", value.casefold())]
    if len(found := whole or by_word) == 1:
        return found[0]
    raise BedsideError(
        f'{facet}="{typed.strip()}" does not name one {facet}.{did_you_mean(typed, known)}\n'
        f"Use one or more of: {', '.join(sorted(known))}."
    )


class Filters:
    def __init__(self, options: BenchmarkOptions) -> None:
        self._wanted = {
            facet: {
                _value(facet, one, _ACCESS if facet == "access" else facet_sizes(facet)) for one in typed.split(",")
            }
            for facet in (*FACETS, "access")
            if (typed := getattr(options, facet)) is not None
        }

    def admit(self, card: Card) -> bool:
        facets: dict[str, list[str]] = {**card.facets, "access": [card.access]}
        return all(wanted.intersection(facets.get(facet, ())) for facet, wanted in self._wanted.items())

    def __str__(self) -> str:
        return " ".join(f"{facet}={','.join(sorted(wanted))}" for facet, wanted in self._wanted.items())
