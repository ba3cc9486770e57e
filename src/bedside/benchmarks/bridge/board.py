"""BRIDGE's page. Its means and ranks follow the filters, so the browser gets each system's score on each task."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from pathlib import Path

from bedside.benchmarks.bridge.formats import Format
from bedside.benchmarks.bridge.leaderboard import BOARDS, PublishedRow, data_set, read_leaderboard
from bedside.benchmarks.bridge.scorer import EXPECTED_ACCURACY
from bedside.benchmarks.bridge.table import Card, table, task_key
from bedside.benchmarks.bridge.task import CREDIT
from bedside.core.encoding import digest
from bedside.output.board.pages import DrawnPage
from bedside.output.board.rankings import why_unranked
from bedside.output.board.rows import Drawn, described, unanswered_cells, unranked_rows, variants, with_corrections
from bedside.output.board.summary import Aggregate

# A file may lack a few of the paper's rows, such as those with a blank output.
_NEARLY_ALL = 0.95


def _card_of(result: Aggregate) -> Card | None:
    family, _, name = result.task.partition("/")
    return table().get(task_key(name)) if family == "bridge" and result.terms.mode else None


def _cell(result: Aggregate, card: Card) -> Drawn:
    figure = result.metrics.get(EXPECTED_ACCURACY) or result.metrics[result.primary]
    terms, size = result.ranking_terms, card.test_size or 0
    return {
        "score": [figure.value, figure.low, figure.high, result.n],
        "withoutFallback": result.metrics[result.primary].value,
        "terms": digest([terms.version, terms.cases, terms.scoring, terms.scoring_version], 8),
        "partial": result.partial,
        "fewer": result.n < _NEARLY_ALL * size,
        "oracle": terms.oracle,
        "cost": result.cost,
        **unanswered_cells(result),
        "readByReader": result.read_by_reader,
    }


def _takes_reader(result: Aggregate) -> bool:
    card = _card_of(result)
    return card is not None and Format.model_validate(card.format).group == "classification"


def _fits(result: Aggregate, system: dict[str, Aggregate]) -> bool:
    """Whether a result can join a system. A task that takes no reader goes with those that had one."""
    first = next(iter(system.values()))
    has_other_reader = _takes_reader(result) and result.options.get("reader") != first.options.get("reader")
    is_elsewhere = len({each.source for each in (result, *system.values())} - {""}) > 1
    return result.task not in system and not has_other_reader and not is_elsewhere


def _systems(results: Sequence[Aggregate]) -> Iterator[Drawn]:
    """The page's systems, each one model with one set of settings, at one hospital.

    A second result for a task begins another.
    """
    by_system = defaultdict[tuple[object, ...], list[dict[str, Aggregate]]](list)
    # A system's first result then says whether it had a reader.
    for result in sorted(results, key=_takes_reader, reverse=True):
        terms = result.terms
        key = (result.hospital, result.system, terms.mode, terms.rules, terms.scoring_version)
        if (system := next((each for each in by_system[key] if _fits(result, each)), None)) is None:
            by_system[key].append(system := {})
        system[result.task] = result
    by_board = defaultdict[tuple[str, str], list[list[Aggregate]]](list)
    found = (list(system.values()) for systems in by_system.values() for system in systems)
    # Two hospitals may hand in one and the same run.
    for own in {frozenset(result.fingerprint for result in own): own for own in found}.values():
        by_board[own[0].terms.mode, own[0].terms.rules].append(own)
    for (mode, rules), systems in by_board.items():
        for own, variant in zip(
            systems, variants([own[0] for own in systems], ("mode", "shots", "judge", "rubric")), strict=True
        ):
            yield described(own[0]) | {
                "variant": with_corrections(variant, own),
                "system": digest([own[0].hospital, own[0].system], 8),
                "board": mode,
                "rules": rules,
                "reader": own[0].terms.reader,
                "scoringVersion": own[0].terms.scoring_version,
                "cells": {card.name: _cell(result, card) for result in own if (card := _card_of(result))},
            }


def _published(row: PublishedRow) -> Drawn:
    facts = {key: getattr(row, key) for key in ("domain", "licence", "accessibility", "size")}
    fixed = {"kind": "published", "variant": "", "rules": "paper"}
    cells = {task: {"score": [score]} for task, score in row.scores.items()}
    return {"name": row.model, "system": row.model, "board": row.mode, "cells": cells, **facts, **fixed}


def _task(card: Card) -> Drawn:
    listings = {"access-2025-06": card.open_in_june_2025, "access-2025-11": card.access == "open"}
    access = {key: ["Open Access" if is_open else "Regulated"] for key, is_open in listings.items()}
    return {"name": card.name, "facets": {**card.facets, **access}}


class BridgePage(DrawnPage):
    """The page that ranks systems by their mean over tasks, beside BRIDGE's published rows."""

    def shows(self, result: Aggregate) -> bool:
        return _card_of(result) is not None

    def draw(self, results: Sequence[Aggregate], published: Path | None) -> Drawn | None:
        rows = read_leaderboard(published) if published else []
        if not (results or rows):
            return None
        systems = [*_systems([each for each in results if not why_unranked(each)]), *map(_published, rows)]
        modes = dict.fromkeys([*BOARDS, *sorted(result.terms.mode for result in results)])
        corrected = [result for result in results if result.terms.rules == "corrected"]
        return {
            "id": self.name,
            "title": self.title,
            "about": f"{len(table())} clinical text tasks in nine languages. {self.about}",
            "boards": {mode: BOARDS.get(mode, mode) for mode in modes},
            "tasks": list(map(_task, table().values())),
            "systems": systems,
            "unranked": [
                row | {"board": mode}
                for mode in modes
                for row in unranked_rows([each for each in corrected if each.terms.mode == mode])
            ],
            "credits": [CREDIT, f"Published rows: {data_set().credit}"] if rows else [CREDIT],
        }


PAGE = BridgePage(
    name="bridge",
    title="BRIDGE",
    about="A model's score is the plain mean over tasks.",
    scripts=[
        Path(__file__).with_name("assets") / name
        for name in ("bridge-scores.js", "bridge-filters.js", "bridge-analysis.js", "bridge.js", "bridge-overview.js")
    ],
)
