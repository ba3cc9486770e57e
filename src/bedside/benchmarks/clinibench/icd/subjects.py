"""The classification as a grid: a code for each *subject*, such as the kidney, and each *process*, such as a cyst.

A row of `data/subjects/` is `name < parent, parent: word; root-; -ending; process,process=CODE`. The name is a word of
the subject too, unless it begins with "@". A subject inherits the codes of its parents. `nerve/injury=S84` is the code
for a nerve at this site. Codes are ICD-10-CM's, and are as long as it takes to find the right category of ICD-9-CM.
"""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cache

from bedside.benchmarks.clinibench.icd.codes import undotted
from bedside.benchmarks.clinibench.icd.tables import own_rows

# Each has a file. Of the subjects in one phrase, that of the earliest kind leads.
KINDS = ("devices", "specimens", "analytes", "tissues", "organs", "regions", "drugs")
SITES = frozenset({"tissues", "organs", "regions"})
NO_SITE = "no site"
# The subject that all of a kind inherit from.
_BROADEST = dict.fromkeys(SITES, "any site") | {"analytes": "any measurement"}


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


def _lineage(name: str, parents_of: Callable[[str], Iterable[str]]) -> list[str]:
    names = [name, *(older for parent in parents_of(name) for older in _lineage(parent, parents_of))]
    # An ancestor that two parents share comes after both.
    return list(dict.fromkeys(reversed(names)))[::-1]


def _lies_in(name: str, parent: str) -> bool:
    """Whether a parent says where the subject is, and not what it is: the femur is a bone, and lies in the thigh."""
    region = subjects()[parent]
    return region.kind == "regions" and bool(region.words) and subjects()[name].kind != "regions"


@cache
def subject_lineage(name: str) -> tuple[str, ...]:
    """A subject, and then those that it inherits from."""
    names = _lineage(name, lambda each: (up for up in subjects()[each].parents if not _lies_in(each, up)))
    return tuple(dict.fromkeys((*names, _BROADEST.get(subjects()[name].kind, name))))


@cache
def regions_of(name: str) -> tuple[str, ...]:
    """The regions that an organ or a tissue lies in."""
    return tuple(up for each in subject_lineage(name) for up in subjects()[each].parents if _lies_in(each, up))


@cache
def process_lineage(name: str) -> tuple[str, ...]:
    """A process, and then the broader ones."""
    return tuple(_lineage(name, lambda each: processes()[each].parents))


def _cells(lead: str, others: Iterable[str], wanted: Sequence[str]) -> Iterator[tuple[str, str]]:
    places = [place for other in others for place in subject_lineage(other)]
    for process in wanted:
        for name in subject_lineage(lead):
            yield from ((place, f"{name}/{process}") for place in places)
            yield name, process


def code_for(named: Sequence[str], wanted: Sequence[str]) -> str | None:
    """The code of the first subject that has one for any of the `wanted` processes, of which the first counts."""
    # In "dislocation of the radial head", the forearm comes before the head.
    lying_in = [region for name in named for region in regions_of(name)]
    first_region = next((place for place, name in enumerate(named) if subjects()[name].kind == "regions"), len(named))
    named = [*named[:first_region], *lying_in, *named[first_region:]]
    for place, lead in enumerate(named):
        for name, cell in _cells(lead, named[place + 1 :], wanted):
            if code := subjects()[name].cells.get(cell):
                return undotted(code)
    return None
