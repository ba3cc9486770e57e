"""An AgentClinic case's test results. They are a freely nested tree, which is read here as a list of single results."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

from bedside.benchmarks.cdm.resolver.matching import Mentions, asks_for, is_answered_by, is_mentioned
from bedside.benchmarks.cdm.resolver.names import Name, names_on_file, sampled_from
from bedside.benchmarks.cdm.resolver.vocabulary import vocabulary
from bedside.files.tables import as_text


def written(value: Any, depth: int = 0) -> str:
    if not isinstance(value, Mapping):
        return "; ".join(written(item, depth) for item in value) if isinstance(value, list) else as_text(value)
    lines = []
    for key, inner in value.items():
        gap = "\n" if isinstance(inner, Mapping) else " "
        lines.append(f"{'  ' * depth}{key.replace('_', ' ')}:{gap}{written(inner, depth + 1)}")
    return "\n".join(lines)


@dataclass(frozen=True, kw_only=True)
class Result:
    """A leaf of the tree."""

    path: tuple[str, ...]
    value: Any
    # What its own key names. Under a key such as "Findings", it is what the nearest heading names.
    names: Sequence[Name]
    has_own_name: bool
    # The tests above it that it is a part of.
    headings: Sequence[Name]
    report: Mentions

    def answers(self, order: Name) -> bool:
        return any(asks_for(order, name, self.report) for name in self.headings) or any(
            is_answered_by(order, name, self.report) for name in self.names
        )

    def speaks_of(self, order: Name) -> bool:
        """Whether it is a remark, such as "Other findings", on the ordered test."""
        is_remark = not self.has_own_name and all(name.test in vocabulary().panels for name in self.names)
        return is_remark and is_mentioned(order, self.report)


def _named(key: str, above: Sequence[Name], specimen: str) -> list[Name]:
    """What a key names under its headings: the "Wrist" under "X-rays" is an X-ray of the wrist."""
    known, names = vocabulary(), []
    sited = [name for name in above if known.is_sited(name.test)]
    for name in names_on_file(key.replace("_", " "), specimen):
        if known.is_sited(name.test) and not name.places:
            names.append(replace(name, places=frozenset(place for each in sited for place in each.places)))
        elif name.test is None and name.places - known.specimens and sited:
            names += [replace(each, places=name.places, variants=each.variants | name.variants) for each in sited]
        elif name.test or name.words or name.variants:
            names.append(name)
    return names


def _still_include(headings: Sequence[Name], names: Sequence[Name]) -> list[Name]:
    """The headings whose order brings these tests. "X-rays", "Imaging" and "ESR and CRP" only collect tests."""
    if {name.test for name in names} & {heading.test for heading in headings} - {None}:
        return []
    return [each for each in headings if each.test not in vocabulary().vague and (each.test or each.words)]


def _leaves(
    tree: Mapping[str, Any], path: tuple[str, ...], above: Sequence[Name], headings: Sequence[Name], specimen: str
) -> Iterator[Result]:
    for key, value in tree.items():
        own = _named(key, above, specimen)
        kept = [*headings, *_still_include(above, own)] if own else headings
        if isinstance(value, Mapping):
            named = {place for name in names_on_file(key.replace("_", " ")) for place in name.specimens}
            yield from _leaves(value, (*path, key), own or above, kept, " and ".join(sorted(named)) or specimen)
        else:
            report = Mentions.of(written(value))
            yield Result(
                path=(*path, key), value=value, names=own or above, has_own_name=bool(own), headings=kept, report=report
            )


def _complaint(history: Any) -> str:
    symptoms = history.get("Symptoms") if isinstance(history, Mapping) else None
    return written(symptoms.get("Primary_Symptom")) if isinstance(symptoms, Mapping) else ""


def results_of(tests: Mapping[str, Any], history: Any) -> list[Result]:
    """The case's results. One that is only called "Biopsy" is placed by its report, or else by the rest of the case."""
    known = vocabulary()
    results = list(_leaves(tests, (), (), (), ""))
    examined = {place for each in results for name in each.names if known.is_sited(name.test) for place in name.places}
    examined -= known.specimens
    of_case = examined | Mentions.of(_complaint(history) or ("" if examined else written(history))).regions

    def placed(result: Result) -> Result:
        unplaced = [name for name in (*result.names, *result.headings) if known.is_sited(name.test) and not name.places]
        if not unplaced:
            return result
        places = result.report.regions or of_case
        if unplaced[0].group == "sampled":
            places = sampled_from(places)
        return replace(result, report=replace(result.report, places=frozenset(places)))

    return list(map(placed, results))


def tree_of(results: Iterable[Result]) -> dict[str, Any]:
    """Some results, each under its headings."""
    tree: dict[str, Any] = {}
    for result in results:
        *headings, key = result.path
        branch = tree
        for heading in headings:
            branch = branch.setdefault(heading, {})
        branch[key] = result.value
    return tree
