"""One task's results as the tables that a page draws."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from bedside.analysis.unanswered import UNREADABLE
from bedside.catalog.glossary import describe
from bedside.catalog.registry import built_in_benchmarks
from bedside.core.benchmark import BoardSection
from bedside.core.errors import pluralize
from bedside.output.board.rankings import Ranking, rankings, why_unranked
from bedside.output.board.summary import Aggregate, Figure
from bedside.output.formatting import option_text

Drawn = dict[str, Any]

# They say what a row is even if every row has them.
_ALWAYS = {"mode": "direct", "shots": 0, "operating_point": "top", "reader": None}
_OF_CLASSIFIERS = ("operating_point", "language", "split", "judge")
_DECODING = ("temperature", "max_tokens")
_COLUMNS_OF_OTHER_TASKS = 2


def cell(figure: Figure) -> list[float | None]:
    drawn = [figure.value, figure.low, figure.high, figure.n]
    return drawn if figure.if_right is None else [*drawn, figure.if_right]


def unanswered_cells(result: Aggregate) -> Drawn:
    """A result's unanswered cases, as a page's script takes them."""
    counts = result.unanswered or {UNREADABLE: result.unreadable}
    return {
        "unanswered": {way: count for way, count in counts.items() if count},
        "unansweredShare": result.unanswered_share or result.unreadable / max(result.n, 1),
        "best": result.best_score,
    }


def variants(results: Sequence[Aggregate], ignored: Sequence[str] = ()) -> list[str]:
    """For each, the options in which it is not with the majority. No two of a model are the same."""

    def relevant(result: Aggregate) -> dict[str, Any]:
        generates = result.model.kind in ("language model", "person")
        return {k: v for k, v in result.options.items() if k not in ignored and (generates or k in _OF_CLASSIFIERS)}

    options = list(map(relevant, results))
    # A classifier has fewer options, and given replies have no decoding. Otherwise, to lack one is to differ.
    full = [own for own, result in zip(options, results, strict=True) if result.model.kind == "language model"]
    counts = {
        key: Counter(each.get(key) for each in options if key in each or (each in full and key not in _DECODING))
        for own in options
        for key in own
    }

    def tells(key: str, value: Any, own: Mapping[str, Any]) -> bool:
        for benchmark in built_in_benchmarks():
            if (labels_row := benchmark.labels_board_row(key, own)) is not None:
                return labels_row
        if key in _ALWAYS:
            return value != _ALWAYS[key] and not (key == "mode" and own.get("shots"))
        return any(other != value and count >= counts[key][value] for other, count in counts[key].items())

    labels = [" ".join(f"{k}={option_text(v)}" for k, v in own.items() if tells(k, v, own)) for own in options]
    named = list(zip((result.model.name for result in results), labels, strict=True))
    twins = Counter(named)
    return [
        f"{label} #{named[:place].count((name, label)) + 1}".strip() if twins[name, label] > 1 else label
        for place, (name, label) in enumerate(named)
    ]


def with_corrections(variant: str, results: Sequence[Aggregate]) -> str:
    """A row's variant, with what people corrected in its results."""
    corrected = [result.manual_corrections for result in results if result.manual_corrections]
    if not corrected:
        return variant
    what = corrected[0] if len(corrected) == 1 else f"cases of {len(corrected)} tasks"
    return f"{variant} ({what} corrected)".strip()


def _row(result: Aggregate, variant: str) -> Drawn:
    groups = {f"{field}:{value}": each for field, own in result.groups.items() for value, each in own.items()}
    cells = {name: figure and cell(figure) for name, figure in {**result.metrics, **groups}.items()}
    row = {"variant": with_corrections(variant, [result]), "n": result.n, "cells": cells, **unanswered_cells(result)}
    if result.open_cases:
        row["undecided"] = result.open_cases
    if result.terms.reader:
        row["readByReader"] = result.read_by_reader
    usage = {"calls": result.calls, "tokens": result.tokens, "cost": result.cost} if result.tokens else {}
    return result.model.model_dump(exclude_none=True) | row | usage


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


def _keys(rows: Sequence[Drawn], beginnings: Sequence[str]) -> list[str]:
    keys = dict.fromkeys(key for row in rows for key in row["cells"])
    return [key for start in beginnings for key in keys if key.startswith(start)]


def _table(ranking: Ranking, main: Ranking, layout: BoardSection, published: Drawn | None) -> Drawn:
    first, terms = ranking.first, ranking.terms
    rows = list(map(_row, ranking.results, variants(ranking.results)))
    metrics = {name: figure for result in ranking.results for name, figure in result.metrics.items()}
    others = [name for name in metrics if name != first.primary]
    chosen = layout.columns or [
        *others[: 0 if layout.by else _COLUMNS_OF_OTHER_TASKS],
        *_keys(rows, ["judge_same"]),
    ]
    by_group = sorted(_keys(rows, [f"{layout.by}:"])) if layout.by else []
    facts = [pluralize(first.n, "case"), f"{terms.rules} rules", f"version {terms.version}"]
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
    sources = {result.source for result in ranking.results}
    directions = {result.direction for result in ranking.results} - {None}
    better = directions.pop() if len(directions) == 1 else None
    if better == "lower":
        facts.append("lower is better")
    elif better is None:
        facts.append(f"not ranked: its task does not say whether a higher or a lower {first.primary} is better")
    columns = [name for name in dict.fromkeys(chosen) if name in others]
    if published and layout.published:
        rows += published["rows"]
        columns = list(dict.fromkeys([*layout.published.get("shown", ()), *columns]))
    matrices = {
        title: [key for key in _keys(rows, starts) if key not in layout.hidden]
        for title, starts in layout.matrices.items()
    }
    return {
        "primary": first.primary,
        "columns": [*by_group, *columns],
        "plain": [name for name, figure in metrics.items() if not figure.percent],
        "facts": facts,
        "better": better,
        "site": sources.pop() if len(sources) == 1 else "",
        "reasons": list(ranking.caveats() if ranking is main else ranking.differences(main)),
        "rows": rows,
        "source": published and published["source"],
        "matrices": {title: keys for title, keys in matrices.items() if keys},
        "metrics": list(metrics),
    }


def unranked_row(result: Aggregate, reason: str) -> Drawn:
    score = result.metrics.get(result.primary)
    return {
        "name": result.model.name,
        "task": result.task,
        "n": result.n if result.selected else None,
        "score": score and cell(score),
        "reason": reason,
        **unanswered_cells(result),
    }


def _may_stand_beside(ranking: Ranking, published: Drawn, reference: Mapping[str, Any]) -> bool:
    """A mean over some of the diseases is no match for one over all, so a run needs every published column."""
    theirs, ours = published["rows"][0]["cells"], _row(ranking.first, "")["cells"]
    same_kind = ranking.terms.rules == "paper" and not ranking.terms.oracle
    is_complete = "shown" in reference or theirs.keys() <= ours.keys()
    same_mode = ranking.terms.mode == reference.get("mode", ranking.terms.mode)
    return same_kind and same_mode and ranking.first.primary in theirs and is_complete


def _tables(results: Sequence[Aggregate], layout: BoardSection) -> Iterator[Drawn]:
    found, published, reference = rankings(results), _published(layout), layout.published or {}
    # Published rows stand beside the first ranking under their own rules, and otherwise alone.
    beside = next((each for each in found if published and _may_stand_beside(each, published, reference)), None)
    for ranking in found:
        yield _table(ranking, found[0], layout, published if ranking is beside else None)
    if published and found and not beside:
        keys = list(published["rows"][0]["cells"])
        primary = reference.get("primary", keys[0])
        empty: Drawn = {"plain": [], "facts": ["paper rules"], "matrices": {}, "metrics": []}
        columns = [key for key in keys if key != primary]
        yield published | empty | {"primary": primary, "columns": columns, "reasons": ["published figures"]}


def _with_titles(table: Drawn, results: Sequence[Aggregate], layout: BoardSection) -> Drawn:
    """The table with what a reader is told of each of its metrics. A key with a colon is a group."""
    own = {name: each for result in results for name, each in result.descriptions.items()}
    names = dict.fromkeys(key for row in table["rows"] for key in row["cells"] if ":" not in key)
    described = {
        name: own.get(name) or describe(name, layout.glossary, percent=name not in table["plain"]) for name in names
    }
    return table | {
        "titles": {name: {"label": each.label, "meaning": each.meaning} for name, each in described.items()}
    }


def section(task: str, results: Sequence[Aggregate], layout: BoardSection) -> Drawn:
    reasons = list(map(why_unranked, results))
    ranked = [each for each, why in zip(results, reasons, strict=True) if not why]
    return {
        "task": task,
        "title": layout.title or task,
        "about": layout.about,
        "tables": [_with_titles(table, ranked, layout) for table in _tables(ranked, layout)],
        "unranked": [unranked_row(each, why) for each, why in zip(results, reasons, strict=True) if why],
        "credits": sorted({result.credit for result in results} - {""}),
    }
