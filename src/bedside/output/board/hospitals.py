"""One task's results at several hospitals, side by side, with each model's pooled score and its spread."""

from collections import Counter, defaultdict
from collections.abc import Hashable, Iterator, Sequence
from dataclasses import dataclass, field

from bedside.analysis.comparable import Terms
from bedside.core.errors import pluralize
from bedside.output.board.pooled import pooled_figure
from bedside.output.board.rankings import site_of, why_unranked
from bedside.output.board.rows import Drawn, cell, described, status_of, variants
from bedside.output.board.summary import Aggregate

# They are pooled beside the primary metric. Predictive values are not, since they follow each hospital's prevalence.
_ALSO_POOLED = ("sensitivity", "specificity")
# These options choose the cases, and make no other system.
_OF_SELECTION = ("seed", "sample", "limit")


@dataclass(eq=False)
class _Column:
    """The results on one set of cases. A score is never shown in the column of other cases."""

    results: list[Aggregate] = field(default_factory=list)

    @property
    def marks(self) -> set[str]:
        """Its hospitals, data and cases. Two columns that share any of these may hold the same patients."""
        return {mark for each in self.results for mark in (each.site, each.data, each.terms.cases)} - {""}

    @property
    def is_named(self) -> bool:
        return any(result.hospital for result in self.results)

    @property
    def note(self) -> str:
        first = self.results[0]
        if first.partial:
            return f"{first.selected:,} of {first.cases:,} cases"
        return pluralize(first.selected, "case") if first.selected else ""


def _apart_from_cases(result: Aggregate) -> Terms:
    """What results must share to stand side by side."""
    return result.ranking_terms.for_classifiers().model_copy(update={"cases": "", "scoring": result.measure})


def _system(result: Aggregate) -> Hashable:
    """What results must share to be pooled, given that they stand side by side."""
    options = frozenset((key, value) for key, value in result.options.items() if key not in _OF_SELECTION)
    terms = result.terms.model_copy(update={"cases": "", "scoring": "", "subset": ""})
    return result.model.name, result.model.served_as, result.setup or result.system, options, terms


def _columns(ranked: Sequence[Aggregate], unranked: Sequence[Aggregate]) -> list[_Column]:
    by_cases = defaultdict[str, _Column](_Column)
    for result in ranked:
        by_cases[result.terms.cases].results.append(result)
    columns = [column for column in by_cases.values() if site_of(column.results)]
    # These have no score to misplace, and a hash of only those cases that were scored.
    for result in filter(lambda each: each.site, unranked):
        own = [column for column in columns if {result.site, result.data} & column.marks]
        own.sort(key=lambda column: column.results[0].selected != result.selected)
        if own:
            own[0].results.append(result)
        else:
            columns.append(_Column([result]))
    return sorted(columns, key=lambda column: (site_of(column.results).casefold(), -column.results[0].n))


def _independent(columns: Sequence[_Column]) -> list[_Column]:
    """The columns without those that repeat the hospital or the data of a larger one."""
    kept, seen = [], set[str]()
    for column in sorted(columns, key=lambda column: -column.results[0].n):
        if seen.isdisjoint(marks := column.marks):
            kept.append(column)
            seen |= marks
    return kept


def _scores(name: str, results: dict[_Column, Aggregate], columns: Sequence[_Column]) -> Drawn:
    """One system's figures of one metric: that in each column, and the pooled one."""
    scored = {column: each for column, each in results.items() if not why_unranked(each) and name in each.metrics}
    counted = _independent([column for column in scored if column.is_named])

    def entry(column: _Column) -> Drawn | None:
        if (result := results.get(column)) is None:
            return None
        if column not in scored:
            return {"status": status_of(result) or ("withheld" if result.withholds(name) else "")}
        why = "has no name" if not column.is_named else "repeats a hospital or its data"
        return {"score": cell(result.metrics[name]), "cases": result.n} | (
            {} if column in counted else {"notPooled": why}
        )

    if pooled := pooled_figure([scored[column] for column in counted], name):
        pooled["partial"] = any(scored[column].partial for column in counted)
    return {"hospitals": list(map(entry, columns)), "pooled": pooled}


def _headings(columns: Sequence[_Column]) -> Iterator[Drawn]:
    """A CSV and a plot have only the name, so that of a sample says what it is."""
    seen = Counter[str]()
    for column in columns:
        seen[name := site_of(column.results) + (", partial" if column.results[0].partial else "")] += 1
        yield {"name": name if seen[name] == 1 else f"{name} ({seen[name]})", "note": column.note}


def _table(ranked: Sequence[Aggregate], columns: Sequence[_Column]) -> Drawn:
    systems = defaultdict[Hashable, dict[_Column, Aggregate]](dict)
    for column in columns:
        for result in column.results:
            # Of two runs of a system on the same cases the first counts, and never the better one.
            systems[_system(result)].setdefault(column, result)
    first = ranked[0]
    figures = {name: figure for result in ranked for name, figure in result.metrics.items()}
    names = list(dict.fromkeys([first.primary, *(name for name in _ALSO_POOLED if name in figures)]))
    examples = [next(iter(own.values())).model_copy(update={"hospital": "", "source": ""}) for own in systems.values()]
    return {
        "hospitals": list(_headings(columns)),
        "independent": len(_independent(columns)),
        "primary": first.primary,
        "rules": first.terms.rules,
        "mode": first.terms.mode,
        "metrics": names,
        "plain": [name for name in names if not figures[name].percent],
        "better": first.direction,
        "rows": [
            described(example) | {"variant": variant, "cells": {name: _scores(name, own, columns) for name in names}}
            for example, variant, own in zip(examples, variants(examples, _OF_SELECTION), systems.values(), strict=True)
        ],
    }


def _could_stand_with(result: Aggregate, terms: Terms) -> bool:
    """Whether an unranked result has these terms, as far as it tells. One of too few patients has no hashes."""
    own = _apart_from_cases(result)
    return own == (terms if own.scoring else terms.model_copy(update={"scoring": "", "subset": ""}))


def side_by_side(results: Sequence[Aggregate]) -> list[Drawn]:
    """A table for each way of scoring a task that two or more hospitals share, the one of the most hospitals first."""
    alike = defaultdict[Terms, list[Aggregate]](list)
    for result in results:
        if not why_unranked(result):
            alike[_apart_from_cases(result)].append(result)
    unranked = list(filter(why_unranked, results))
    columns = {
        terms: _columns(ranked, [each for each in unranked if _could_stand_with(each, terms)])
        for terms, ranked in alike.items()
    }
    widths = {terms: len(_independent(own)) for terms, own in columns.items()}
    shown = sorted((terms for terms in alike if widths[terms] > 1), key=lambda terms: -widths[terms])

    def absent(main: Terms) -> Iterator[str]:
        present = {result.site for column in columns[main] for result in column.results}
        for terms, own in alike.items():
            reasons = ["oracle"] if terms.oracle and not main.oracle else []
            reasons += [f"on {terms.subset or 'all cases'}"] if terms.subset != main.subset else []
            reasons += terms.differences(main, cases_are_explained=True)
            named = {result.hospital for result in own}
            # Two nameless summaries of the same cases are shown under one number.
            numbered = {site_of(column.results) for column in columns[terms] if not column.is_named}
            for site in sorted((named | numbered) - present - {""}):
                yield f"{site} ({'; '.join(reasons)})"

    return [
        _table(alike[terms], columns[terms])
        | {"absent": list(absent(terms)), "reasons": list(terms.differences(shown[0], cases_are_explained=True))}
        for terms in shown
    ]
