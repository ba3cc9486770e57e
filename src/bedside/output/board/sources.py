"""The results on a board, gathered from runs and summaries, with the hospital that each came from."""

import logging
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from bedside.analysis.common_references import with_common_references
from bedside.analysis.sharing.gate import Gate
from bedside.core.errors import BedsideError, first_line_of
from bedside.output.board.aggregates import aggregates_of
from bedside.output.board.mismatches import warn_of_mismatches
from bedside.output.board.summary import Aggregate, hospital_key, is_summary, read_summary
from bedside.output.board.unscreened import screened
from bedside.store.manifest import find_runs
from bedside.store.run import StoredPart, open_run

_log = logging.getLogger("bedside")


@contextmanager
def _left_off_if_damaged(folder: Path, named: Sequence[Path]) -> Iterator[None]:
    """A run that cannot be read is an error only if it was named itself."""
    try:
        yield
    except BedsideError as error:
        if folder in named:
            raise
        _log.warning("Left off the board: %s", first_line_of(error))


def _runs_in(paths: Sequence[Path]) -> list[Aggregate]:
    runs: dict[Path, Sequence[StoredPart]] = {}
    for path in paths:
        if not path.exists():
            raise BedsideError(f"{path}: there is no such run, folder or summary. Check the path.")
        for folder in find_runs(path):
            with _left_off_if_damaged(folder, paths):
                runs[folder] = open_run(folder).parts()
    runs = dict(zip(runs, with_common_references(list(runs.values())), strict=True))
    gate, results = Gate(part for parts in runs.values() for part in parts), []
    for folder, parts in runs.items():
        with _left_off_if_damaged(folder, paths):
            results += aggregates_of(parts, gate)
    return results


def _summaries_in(paths: Sequence[Path]) -> dict[Path, list[Aggregate]]:
    """By file, the results of each summary. A path can hold a user's name, so one without a name gets a number."""
    candidates = (file for path in paths for file in sorted(path.rglob("*.[Jj][Ss][Oo][Nn]")))
    inside = (file for file in candidates if file.is_file() and is_summary(file))
    files = {file.resolve(): file for file in (*(path for path in paths if path.is_file()), *inside)}
    return {
        file: [each if each.access else screened(each, file) for each in read_summary(file, f"Summary {number}")]
        for number, file in enumerate(files.values(), 1)
    }


def _with_one_spelling(results: Sequence[Aggregate]) -> Iterator[Aggregate]:
    spellings: dict[str, str] = {}
    for result in results:
        name = spellings.setdefault(hospital_key(result.hospital), result.hospital)
        yield result.model_copy(update={"hospital": name})


def _with_one_scoring_for_each_measure(results: Sequence[Aggregate]) -> Iterator[Aggregate]:
    """Results that measure the same, as under two orders of the labels, get one hash of their scoring.

    A summary of format 1 has no measure, and takes that of a result whose scoring has the same hash.
    """
    known = {result.terms.scoring: result for result in results if result.measure}
    for result in results:
        if alike := known.get(result.terms.scoring):
            terms = result.terms.model_copy(update={"scoring": alike.measure + alike.fact_lists})
            yield result.model_copy(update={"terms": terms, "measure": alike.measure})
        else:
            yield result.model_copy(update={"measure": result.terms.scoring})


def _each_once(results: Sequence[Aggregate]) -> Iterator[Aggregate]:
    """A run that is given twice, or beside its own summary, counts once, and keeps its hospital's name."""
    copies = defaultdict[str, dict[str, Aggregate]](dict)
    for result in results:
        copies[result.fingerprint].setdefault(result.hospital, result)
    for by_hospital in copies.values():
        yield from [each for each in by_hospital.values() if each.hospital] or by_hospital.values()


def _numbered_only_where_needed(results: Sequence[Aggregate]) -> Iterator[Aggregate]:
    """A summary's number says nothing unless the task has results on other data."""
    data = {result.terms.cases: result.data for result in results if result.data}
    data_by_task = defaultdict[str, set[str]](set)
    for result in results:
        data_by_task[result.task].add(data.get(result.terms.cases, result.terms.cases))
    for result in results:
        is_needed = not result.hospital and len(data_by_task[result.task]) > 1
        yield result if is_needed else result.model_copy(update={"source": ""})


def results_in(paths: Sequence[Path], hospital: str) -> list[Aggregate]:
    """The results of the runs and summaries at these paths. `hospital` is the name of those from runs."""
    results = [result.model_copy(update={"hospital": hospital}) for result in _runs_in(paths)]
    summaries = _summaries_in(paths)
    results += [result for own in summaries.values() for result in own]
    for step in (_with_one_spelling, _with_one_scoring_for_each_measure, _each_once, _numbered_only_where_needed):
        results = list(step(results))
    warn_of_mismatches(summaries, results)
    return results
