"""One task's results as the tables that a page draws."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any

from bedside.catalog.glossary import describe
from bedside.core.benchmark import BoardSection
from bedside.core.errors import pluralize
from bedside.output.board.hospitals import side_by_side
from bedside.output.board.rankings import Ranking, rankings, site_of, why_unranked
from bedside.output.board.rows import Drawn, cells_of, ranked_row, unranked_rows, variants
from bedside.output.board.summary import Aggregate

_COLUMNS_OF_OTHER_TASKS = 2
_PARTS_OF_F1 = ("precision", "recall")


def _published(layout: BoardSection) -> Drawn | None:
    """The section's published figures as rows."""
    reference, by = layout.published, layout.by
    if reference is None:
        return None
    first, *others = reference["columns"]
    keys = [first, *(f"{by}:{key}" if by else key for key in others)]

    def row(figures: Sequence[Any], n: int) -> Drawn:
        cells = {key: [figure] for key, figure in zip(keys, figures[1:], strict=False)}
        return {"name": figures[0], "kind": "published", "variant": "", "n": n, "cells": cells}

    line = [row(reference["line"]["row"], reference["line"]["n"]) | {"line": True}] if "line" in reference else []
    return {"source": reference["source"], "rows": [*line, *(row(each, reference["n"]) for each in reference["rows"])]}


def _beginning_with(keys: Iterable[str], beginnings: Sequence[str]) -> list[str]:
    distinct = dict.fromkeys(keys)
    return [key for start in beginnings for key in distinct if key.startswith(start)]


def _beside_the_primary(primary: str, others: Sequence[str]) -> list[str]:
    """The columns of a task that names none. Precision and recall come last, unless they explain a primary F1."""
    if not primary.startswith("f1"):
        others = sorted(others, key=lambda name: name.startswith(_PARTS_OF_F1))
    return list(others[:_COLUMNS_OF_OTHER_TASKS])


def _facts(ranking: Ranking) -> list[str]:
    """What a table's caption says of all its rows."""
    first, terms = ranking.first, ranking.terms
    facts = [pluralize(first.n, "case"), f"{terms.rules} rules", f"version {terms.version}"]
    if terms.mode:
        facts.append(terms.mode)
    if terms.constrained:
        facts.append("constrained decoding")
    if terms.mapper:
        facts.append(f"codes mapped by {terms.mapper}")
    if "language" in first.options:
        facts.append(f"language {first.options['language']}")
    if terms.reader:
        facts.append("with a reader")
    if any(result.lacks_metrics for result in ranking.results):
        facts.append("metrics that would reveal too few patients are withheld")
    if any(not all(own.values()) or not own for result in ranking.results for own in result.groups.values()):
        facts.append("groups that would reveal too few patients are withheld")
    return facts


def _table(ranking: Ranking, among: Sequence[Ranking], layout: BoardSection, published: Drawn | None) -> Drawn:
    first, facts, main = ranking.first, _facts(ranking), ranking.main_among(among)
    # Two hospitals may hand in one and the same run, which would then tie with itself.
    results = list({result.fingerprint: result for result in ranking.results}.values())
    figures = {name: figure for result in results for name, figure in result.metrics.items()}
    # A withheld metric keeps its column, so that its cells can say so.
    names = list(dict.fromkeys(name for result in results for name in (*result.all_metrics, *result.metrics)))
    keys = list(dict.fromkeys([*names, *(key for result in results for key in cells_of(result))]))
    rows = [ranked_row(result, variant, keys) for result, variant in zip(results, variants(results), strict=True)]
    others = [name for name in names if name != first.primary]
    chosen = layout.columns or [
        *([] if layout.by else _beside_the_primary(first.primary, others)),
        *_beginning_with(names, ["judge_same"]),
    ]
    by_group = sorted(_beginning_with(keys, [f"{layout.by}:"])) if layout.by else []
    directions = {result.direction for result in ranking.results} - {None}
    better = directions.pop() if len(directions) == 1 else None
    if better == "lower":
        facts.append("lower is better")
    elif better is None:
        facts.append(f"not ranked: its task does not say whether a higher or a lower {first.primary} is better")
    columns = [name for name in dict.fromkeys(chosen) if name in others]
    if published and layout.published:
        rows += published["rows"]
        keys += [key for row in published["rows"] for key in row["cells"]]
        columns = list(dict.fromkeys([*layout.published.get("shown", ()), *columns]))
    matrices = {
        title: [key for key in _beginning_with(keys, starts) if key not in layout.hidden]
        for title, starts in layout.matrices.items()
    }
    return {
        "primary": first.primary,
        "columns": [*by_group, *columns],
        "plain": [name for name, figure in figures.items() if not figure.percent],
        "facts": facts,
        "better": better,
        "site": site_of(ranking.results),
        "hospitals": sorted(ranking.sites),
        "isMain": ranking is main,
        "rules": ranking.terms.rules,
        "mode": ranking.terms.mode,
        # A hospital's main ranking says how it differs from the first hospital's.
        "reasons": list(ranking.differences(among[0] if ranking is main else main)),
        "rows": rows,
        "source": published and published["source"],
        "matrices": {title: own for title, own in matrices.items() if own},
        "metrics": names,
    }


def _may_stand_beside(ranking: Ranking, published: Drawn, reference: Mapping[str, Any]) -> bool:
    """A mean over some of the diseases is no match for one over all, so a run needs every published column."""
    theirs, ours = published["rows"][0]["cells"], cells_of(ranking.first)
    same_kind = ranking.terms.rules == "paper" and not ranking.terms.oracle
    is_complete = "shown" in reference or theirs.keys() <= ours.keys()
    same_mode = ranking.terms.mode == reference.get("mode", ranking.terms.mode)
    return same_kind and same_mode and ranking.first.primary in theirs and is_complete


def _tables(results: Sequence[Aggregate], layout: BoardSection) -> Iterator[Drawn]:
    found, published, reference = rankings(results), _published(layout), layout.published or {}
    # Published rows stand beside the first ranking under their own rules, and otherwise alone.
    beside = next((each for each in found if published and _may_stand_beside(each, published, reference)), None)
    for ranking in found:
        yield _table(ranking, found, layout, published if ranking is beside else None)
    if published and found and not beside:
        keys = list(published["rows"][0]["cells"])
        primary = reference.get("primary", keys[0])
        empty: Drawn = {"plain": [], "facts": ["paper rules"], "matrices": {}, "metrics": []}
        columns = [key for key in keys if key != primary]
        yield published | empty | {"primary": primary, "columns": columns, "reasons": ["published figures"]}


def _with_titles(table: Drawn, results: Sequence[Aggregate], layout: BoardSection) -> Drawn:
    """The table with what a reader is told of each of its metrics. A key with a colon is a group."""
    own = {name: each for result in results for name, each in result.descriptions.items()}
    keys = (key for row in table["rows"] for key in row["cells"] if ":" not in key)
    names = dict.fromkeys([*table["metrics"], *keys])
    described = {
        name: own.get(name) or describe(name, layout.glossary, percent=name not in table["plain"]) for name in names
    }
    return table | {
        "titles": {name: {"label": each.label, "meaning": each.meaning} for name, each in described.items()}
    }


def section(task: str, results: Sequence[Aggregate], layout: BoardSection) -> Drawn:
    ranked = [result for result in results if not why_unranked(result)]
    return {
        "task": task,
        "title": layout.title or task,
        "about": layout.about,
        "hospitals": [_with_titles(table, ranked, layout) for table in side_by_side(results)],
        "tables": [_with_titles(table, ranked, layout) for table in _tables(ranked, layout)],
        "unranked": unranked_rows(results),
        "credits": sorted({result.credit for result in results} - {""}),
    }
