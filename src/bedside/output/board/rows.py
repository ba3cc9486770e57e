"""One result as a row that a page draws."""

from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from typing import Any

from bedside.analysis.unanswered import UNREADABLE
from bedside.catalog.registry import built_in_benchmarks
from bedside.output.board.rankings import why_unranked
from bedside.output.board.summary import Aggregate, Figure
from bedside.output.formatting import letter, option_text

Drawn = dict[str, Any]

# They say what a row is even if every row has them.
_ALWAYS = {"mode": "direct", "shots": 0, "operating_point": "top", "reader": None}
_OF_CLASSIFIERS = ("operating_point", "language", "split", "judge")
_DECODING = ("temperature", "max_tokens")


def cell(figure: Figure) -> list[float | None]:
    """A figure as a page's script takes it."""
    drawn = [figure.value, figure.low, figure.high, figure.n]
    return drawn if figure.if_right is None else [*drawn, figure.if_right]


def described(result: Aggregate) -> Drawn:
    """What a row says of its model."""
    model = result.model.model_dump(exclude_none=True)
    is_of_own_labels = result.terms.oracle and not result.ranking_terms.oracle
    return model | ({"note": "the commonest answer among these cases"} if is_of_own_labels else {})


def status_of(result: Aggregate) -> str:
    """The word that stands in place of an unranked result's score. It is empty for a ranked one."""
    if result.withheld:
        return "withheld"
    if not result.complete:
        return "incomplete"
    return "not ranked" if why_unranked(result) else ""


def unanswered_cells(result: Aggregate) -> Drawn:
    """A result's unanswered cases, as a page's script takes them."""
    counts = result.unanswered or {UNREADABLE: result.unreadable}
    return {
        "unanswered": {way: count for way, count in counts.items() if count},
        "unansweredShare": result.unanswered_share or result.unreadable / max(result.n, 1),
        "best": result.best_score,
    }


def variants(results: Sequence[Aggregate], ignored: Sequence[str] = ()) -> list[str]:
    """For each, the options in which it is not with the majority, or else its hospital. No two of a model are alike."""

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
    names = [result.model.name for result in results]
    hospitals = defaultdict[tuple[str, str], set[str]](set)
    for name, label, result in zip(names, labels, results, strict=True):
        hospitals[name, label].add(result.site)
    named = [
        (name, f"{label} at {result.site}".strip() if result.site and len(hospitals[name, label]) > 1 else label)
        for name, label, result in zip(names, labels, results, strict=True)
    ]
    # A summary has only a hash of the prompts and the other settings, so those get a letter.
    named = _lettered(named, "settings", [(result.system, result.setup) for result in results])
    named = _lettered(named, "version", [result.model.served_as for result in results])
    return [label for _, label in _lettered(named, "run", range(len(results)))]


def _lettered(named: Sequence[tuple[str, str]], key: str, values: Sequence[object]) -> list[tuple[str, str]]:
    """Models with their labels. Where several have the same and differ in their `values`, each gains `key=LETTER`."""
    distinct = defaultdict[tuple[str, str], list[object]](list)
    for name, value in zip(named, values, strict=True):
        if value not in distinct[name]:
            distinct[name].append(value)
    lettered = []
    for (model, label), value in zip(named, values, strict=True):
        own = distinct[model, label]
        lettered.append((model, f"{label} {key}={letter(own.index(value))}".strip() if len(own) > 1 else label))
    return lettered


def with_corrections(variant: str, results: Sequence[Aggregate]) -> str:
    """A row's variant, with what people corrected in its results."""
    corrected = [result.manual_corrections for result in results if result.manual_corrections]
    if not corrected:
        return variant
    what = corrected[0] if len(corrected) == 1 else f"cases of {len(corrected)} tasks"
    return f"{variant} ({what} corrected)".strip()


def cells_of(result: Aggregate) -> Drawn:
    """Its figures by their keys. A key with a colon is a group, whose figure is None if it is withheld."""
    groups = {f"{field}:{value}": each for field, own in result.groups.items() for value, each in own.items()}
    return {name: figure and cell(figure) for name, figure in {**result.metrics, **groups}.items()}


def ranked_row(result: Aggregate, variant: str, keys: Sequence[str]) -> Drawn:
    """A row of a ranking, whose table has these `keys`."""
    cells = cells_of(result)
    row = {"variant": with_corrections(variant, [result]), "n": result.n, "cells": cells, **unanswered_cells(result)}
    # All rows have the same cases, so a group that one lacks has patients, and was joined to another or hidden.
    lacking = (key for key in keys if not cells.get(key))
    if withheld := [key for key in lacking if (result.access != "open" if ":" in key else result.withholds(key))]:
        row["withheld"] = withheld
    if result.open_cases:
        row["undecided"] = result.open_cases
    if result.terms.reader:
        row["readByReader"] = result.read_by_reader
    usage = {"calls": result.calls, "tokens": result.tokens, "cost": result.cost} if result.tokens else {}
    return described(result) | row | usage


def unranked_rows(results: Sequence[Aggregate]) -> list[Drawn]:
    """A row for each of these results that is in no ranking, with the reason."""
    by_task_and_site = defaultdict[tuple[str, str], list[Aggregate]](list)
    for result in results:
        by_task_and_site[result.task, result.site].append(result)
    rows = []
    for own in by_task_and_site.values():
        if any(map(why_unranked, own)):
            labelled = zip(own, variants(own), strict=True)
            rows += [_unranked_row(each, variant, why) for each, variant in labelled if (why := why_unranked(each))]
    return rows


def _unranked_row(result: Aggregate, variant: str, reason: str) -> Drawn:
    score = result.metrics.get(result.primary)
    return described(result) | {
        "variant": variant,
        "task": result.task,
        "site": result.site,
        "n": result.n if result.selected else None,
        "score": score and cell(score),
        "status": status_of(result),
        "reason": reason,
        **unanswered_cells(result),
    }
