"""Warnings on hospitals that could stand side by side and do not, for whoever makes the board."""

import logging
from collections import defaultdict
from collections.abc import Mapping, Sequence
from pathlib import Path

from bedside.output.board.rankings import site_of
from bedside.output.board.summary import Aggregate

_log = logging.getLogger("bedside")


def _warn_of_no_name(file: Path, source: str, results: Sequence[Aggregate]) -> None:
    if own := next((result for result in results if result.source == source), None):
        on_its_cases = [each for each in results if own.terms.cases and each.terms.cases == own.terms.cases]
        _log.warning(
            '%s names no hospital, so it is shown as "%s" and is not pooled. Export it with --hospital NAME, '
            'or add "hospital": "NAME", before its "results".',
            *(file, site_of([*on_its_cases, own])),
        )


def _warn_of_format_1(file: Path, own: Sequence[Aggregate], results: Sequence[Aggregate]) -> None:
    """Its hashes change with the labels' order, and it has none of its prompt to set against a newer one's."""
    old = {result.task: result.terms for result in own if not result.setup and result.terms.cases}
    of_others = (each for each in results if each.task in old and each.site not in ("", own[0].site))
    elsewhere = (each for each in of_others if each.terms.cases not in ("", old[each.task].cases))
    if other := next((each for each in elsewhere if each.setup or each.terms.scoring != old[each.task].scoring), None):
        _log.warning(
            "%s is a summary of format 1, which cannot show that %s was run and scored there as at the other "
            "hospitals. Even another order of the labels keeps it apart. Export its runs again with --hospital NAME.",
            *(file, other.task),
        )


def _warn_of_renamed_tasks(results: Sequence[Aggregate]) -> None:
    """A task is named after its file, and a hospital's copy of that file may have been renamed."""
    hospitals = defaultdict[str, set[str]](set)
    alike = defaultdict[tuple[str, str], set[str]](set)
    for result in results:
        if result.hospital and result.setup and result.measure and result.model.kind == "language model":
            hospitals[result.task].add(result.hospital)
            alike[result.measure, result.setup].add(result.task)
    for tasks in sorted({tuple(sorted(tasks)) for tasks in alike.values() if len(tasks) > 1}):
        # A hospital that ran two of them knows them for different tasks.
        if len(sites := [name for task in tasks for name in hospitals[task]]) == len(set(sites)):
            _log.warning(
                "The tasks %s are scored alike, but have different names, so their hospitals are not pooled. If they "
                'are one task, give its files one `name`, or give it one "task" in the summaries.',
                " and ".join(f'"{task}"' for task in tasks),
            )


def warn_of_mismatches(summaries: Mapping[Path, Sequence[Aggregate]], results: Sequence[Aggregate]) -> None:
    """`summaries` has each file's results as they were read, and `results` are all those on the board."""
    for file, own in summaries.items():
        if own:
            _warn_of_no_name(file, own[0].source, results)
            _warn_of_format_1(file, own, results)
    _warn_of_renamed_tasks(results)
