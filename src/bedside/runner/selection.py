"""The selection of a run's cases: all, the first, or a sample, with digests that notice when they change."""

import hashlib
import heapq
import random
from array import array
from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

from bedside.core.benchmark_task import BenchmarkTask
from bedside.core.encoding import digest, text_digest, to_json
from bedside.core.errors import BedsideError, describe_bug, did_you_mean
from bedside.core.task import Case
from bedside.files.tables import column_key

_REFERENCE = "reference"


def case_digest(case: Case[Any]) -> str:
    items = [case.criteria, case.facts] if case.criteria or case.facts else []
    return digest([case.id, case.input, case.reference, *items], 12)


def items_digest(case: Case[Any]) -> str:
    """A hash of a case's criteria and facts. It is empty if there are none."""
    return digest([case.criteria, case.facts]) if case.criteria or case.facts else ""


def cases_of(task: BenchmarkTask) -> Iterator[Case[Any]]:
    """The task's cases, with ids as text."""
    try:
        for case in task.cases():
            if not isinstance(case, Case):
                raise BedsideError(f"{task.name}: cases() gave a {type(case).__name__}. Yield bedside.Case objects.")
            if type(case.id) is str and (case.patient is None or type(case.patient) is str):
                yield case
            else:
                yield replace(case, id=str(case.id), patient=None if case.patient is None else str(case.patient))
    except BedsideError:
        raise
    except Exception as error:
        bug = describe_bug(error, quote=task.access == "open" or isinstance(error, OSError))
        raise BedsideError(f"{task.name}: cases() raised {bug}.\nCorrect the task.") from error


@dataclass(frozen=True, kw_only=True)
class CaseIndex:
    """The id and the digest of each of a task's cases. The cases are not kept, so a data set need not fit in memory."""

    ids: list[str]
    digests: "array[int]"
    sha256: str
    # A hash of the groups and patients. They affect scoring alone, so they may change within a run.
    grouping: str

    @classmethod
    def of(cls, task: BenchmarkTask) -> "CaseIndex":
        """Read all of the task's cases once, and check them."""
        ids: dict[str, None] = {}
        digests = array("Q")
        whole, grouping = hashlib.sha256(), hashlib.sha256()
        for case in cases_of(task):
            if case.id in ids:
                raise BedsideError(f'{task.name}: two cases have the id "{case.id[:40]}". Give each its own.')
            ids[case.id] = None
            try:
                fingerprint = case_digest(case)
                groups = digest([case.groups, case.patient]) if case.groups or case.patient else "-"
            except (TypeError, ValueError) as error:
                raise BedsideError(
                    f"{task.name}, case {case.id}: {error}.\nUse text, numbers, lists, dicts and dataclasses in a case."
                ) from None
            whole.update(fingerprint.encode())
            grouping.update(groups.encode())
            digests.append(int(fingerprint, 16))
        if not ids:
            raise BedsideError(f"{task.name} has no cases. Check its data.")
        return cls(ids=list(ids), digests=digests, sha256=whole.hexdigest(), grouping=grouping.hexdigest()[:16])

    def select(
        self,
        *,
        limit: int | None,
        sample: int | None,
        seed: int,
        only: Collection[str] | None,
        draw: str = "by-id",
        strata: Sequence[bytes] | None = None,
    ) -> "Selection":
        """Choose a run's cases: those in `only`, then a `sample` of them, then the first `limit`."""

        def rank(place: int) -> str:
            # By a hash of the id: the same cases for every model, and a larger sample holds a smaller one.
            return text_digest(f"{seed} {self.ids[place]}")

        positions = [place for place, case_id in enumerate(self.ids) if only is None or case_id in only]
        if sample and strata:
            positions = stratified(positions, strata, sample, rank, seed)
        elif sample and draw == "python":
            positions = sorted(random.Random(seed).sample(positions, min(sample, len(positions))))
        elif sample:
            positions = sorted(heapq.nsmallest(sample, positions, key=rank))
        positions = positions[:limit]
        return Selection(
            total=len(self.ids),
            positions=array("q", positions),
            digests=array("Q", (self.digests[place] for place in positions)),
            sha256=self.sha256,
            grouping=self.grouping,
            draw=draw,
        )


@dataclass(frozen=True, kw_only=True)
class Selection:
    """The cases of a run, as their positions among the task's `total`, each with its digest."""

    total: int
    positions: "array[int]"
    digests: "array[int]"
    sha256: str
    grouping: str
    draw: str

    def __len__(self) -> int:
        return len(self.positions)

    def cases(self, task: BenchmarkTask) -> Iterator[tuple[int, Case[Any], str]]:
        """Each selected case with its index and its digest, read again from the task."""
        index = 0
        for position, case in enumerate(cases_of(task)):
            if position == self.positions[index]:
                fingerprint = case_digest(case)
                if int(fingerprint, 16) != self.digests[index]:
                    break
                yield index, case, fingerprint
                index += 1
                if index == len(self):
                    return
        raise BedsideError(
            f"The cases of {task.name} changed while it ran. The replies so far are kept.\n"
            "Restore the data and run the same command. In a Python task, cases() must give the same cases each time."
        )


def _fields(task: BenchmarkTask, case: Case[Any]) -> dict[str, Any]:
    """What a sample can be stratified by: the reference or a field of it, a task file's columns and the groups."""
    named = {_REFERENCE: case.reference}
    if task.prediction_columns.reference:
        named[task.prediction_columns.reference] = case.reference
    for cells in (case.reference, case.input):
        if isinstance(cells, Mapping):
            named.update(cells)
    named.update(case.groups)
    return {column_key(str(name)): value for name, value in named.items()}


def strata_of(task: BenchmarkTask, cases: Iterable[Case[Any]], field: str) -> list[bytes]:
    """Each case's stratum. Those without the field form one."""
    key = column_key(field)
    known: set[str] = set()
    strata = []
    shared: dict[bytes, bytes] = {}  # One object for each stratum, however many cases it has.
    for case in cases:
        fields = _fields(task, case)
        known.update(fields)
        value = fields.get(key)
        stratum = to_json(value.strip().casefold() if isinstance(value, str) else value)
        strata.append(shared.setdefault(stratum, stratum))
    if key not in known:
        raise BedsideError(
            f'The cases of {task.name} have no field "{field}".{did_you_mean(key, known)}\n'
            f"Give --stratify one of: {', '.join(sorted(known))}."
        )
    return strata


def stratified(
    positions: Sequence[int], strata: Sequence[bytes], size: int, rank: Callable[[int], str], seed: int
) -> list[int]:
    """Draw a sample in which each stratum has the share that it has in the data, so that scores need no weights.

    The shares are rounded at random, so that small strata get a fair chance.
    """
    members = defaultdict[bytes, list[int]](list)
    for place in positions:
        members[strata[place]].append(place)
    total, size = len(positions), min(size, len(positions))
    # What one stratum's share leaves over is carried to the next, from a random start.
    remainder = int(text_digest(f"{seed} strata"), 16) % max(total, 1)
    drawn = []
    for _, places in sorted(members.items()):
        share, remainder = divmod(remainder + size * len(places), total)
        drawn += heapq.nsmallest(share, places, key=rank)
    return sorted(drawn)
