"""The classification as a grid: a code for each *subject*, such as the kidney, and each *process*, such as a cyst.

A row of `data/subjects/` is `name < parent, parent: word; root-; -ending; process,process=CODE`. The name is a word of
the subject too, unless it begins with "@". A subject inherits the codes of its parents. `nerve/injury=S84` is the code
for a nerve at this site. Codes are ICD-10-CM's, and are as long as it takes to find the right category of ICD-9-CM.
"""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cache

from bedside.benchmarks.clinibench.icd.codes import undotted
from bedside.benchmarks.clinibench.icd.tables import own_rows

# Each has a file. Of the subjects in one phrase, that of the earliest kind leads.
KINDS = ("devices", "analytes", "tissues", "organs", "regions", "drugs")
SITES = frozenset({"tissues", "organs", "regions"})
ANY_SITE, NO_SITE = "any site", "no site"


@dataclass(frozen=True, kw_only=True)
class Concept:
    """A subject, a process or an aspect: one row of a data file."""

    name: str
    kind: str
    parents: tuple[str, ...]
    words: tuple[str, ...]
    roots: tuple[str, ...]
    endings: tuple[str, ...]
    # What stands on each side of an "=".
    cells: Mapping[str, str]


def _concepts(file: str, kind: str) -> Iterator[Concept]:
    for key, values in own_rows(file):
        name, _, parents = key.partition(" < ")
        cells = [value.split("=") for value in values if "=" in value]
        words = [value for value in (name, *values) if "=" not in value and not value.startswith("@")]
        yield Concept(
            name=name.removeprefix("@"),
            kind=kind,
            parents=tuple(parents.split(", ")) if parents else (),
            words=tuple(word for word in words if word == word.strip("-")),
            roots=tuple(word[:-1] for word in words if word.endswith("-")),
            endings=tuple(word[1:] for word in words if word.startswith("-")),
            cells={process.strip(): code for several, code in cells for process in several.split(",")},
        )


@cache
def subjects() -> dict[str, Concept]:
    return {concept.name: concept for kind in KINDS for concept in _concepts(f"subjects/{kind}.txt", kind)}


@cache
def processes() -> dict[str, Concept]:
    """The processes, and after them the aspects, in their order of precedence."""
    rows = [*_concepts("processes.txt", "process"), *_concepts("aspects.txt", "aspect")]
    return {concept.name: concept for concept in rows}


def _lineage(name: str, concepts: Mapping[str, Concept]) -> list[str]:
    names = [name, *(older for parent in concepts[name].parents for older in _lineage(parent, concepts))]
    # An ancestor that two parents share comes after both.
    return list(dict.fromkeys(reversed(names)))[::-1]


@cache
def subject_lineage(name: str) -> tuple[str, ...]:
    """A subject, and then those that it inherits from."""
    everywhere = [ANY_SITE] if subjects()[name].kind in SITES else []
    return (*_lineage(name, subjects()), *everywhere)


@cache
def process_lineage(name: str) -> tuple[str, ...]:
    """A process, and then the broader ones."""
    return tuple(_lineage(name, processes()))


def _cells(lead: str, others: Iterable[str], wanted: Sequence[str]) -> Iterator[tuple[str, str]]:
    places = [place for other in (*others, lead) for place in subject_lineage(other)]
    for process in wanted:
        for name in subject_lineage(lead):
            yield from ((place, f"{name}/{process}") for place in places)
        yield from ((name, process) for name in subject_lineage(lead))


def code_for(named: Sequence[str], wanted: Sequence[str]) -> str | None:
    """The code of the first subject that has one for any of the `wanted` processes, of which the first counts."""
    for place, lead in enumerate(named):
        for name, cell in _cells(lead, named[place + 1 :], wanted):
            if code := subjects()[name].cells.get(cell):
                return undotted(code)
    return None
