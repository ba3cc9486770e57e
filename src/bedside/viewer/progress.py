"""How far a part has come, and its scores so far."""

from collections import Counter
from collections.abc import Callable, Hashable, Mapping, Sequence
from dataclasses import dataclass, replace

from bedside.analysis.answers import right_by
from bedside.analysis.results import Result, analyse
from bedside.core.calls import Outcome
from bedside.core.roles import CONFIDENCE
from bedside.store.tallies import Scoring
from bedside.viewer.activity import ENDED, RUNNING, Activities
from bedside.viewer.part_index import PartIndex
from bedside.viewer.parts import ServedPart, ServedRun
from bedside.viewer.request import PageRequest


@dataclass(frozen=True)
class Progress:
    """How far a part or a run has come.

    `result` has the primary metric alone, and is None where there are no scores yet.
    """

    size: int
    outcomes: Mapping[str, int]
    result: Result | None
    repeated: bool

    @classmethod
    def of(cls, part: ServedPart, outcomes: Mapping[str, int], result: Result | None = None) -> "Progress":
        return cls(part.size, outcomes, result, part.spec.settings.repeats > 1)

    @property
    def done(self) -> int:
        return sum(count for outcome, count in self.outcomes.items() if outcome != Outcome.FAILED)

    @property
    def complete(self) -> bool:
        return self.result is not None and self.result.complete

    def __add__(self, other: "Progress") -> "Progress":
        outcomes = Counter(self.outcomes) + Counter(other.outcomes)
        return Progress(self.size + other.size, outcomes, None, self.repeated or other.repeated)


def activity_of(request: PageRequest, run: ServedRun) -> str:
    """What the run is doing. It is looked at once for a page, however many parts that lists."""
    activities = request.cache.remembered("activities", None, Activities, may_lag=False)
    return request.cache.remembered(("activity", run.name), request.deadline, lambda: activities.of(run), may_lag=False)


def status_of(request: PageRequest, run: ServedRun, complete: bool) -> str:
    activity = activity_of(request, run)
    if activity != ENDED:
        return activity
    return "complete" if complete else "incomplete"


def part_status(request: PageRequest, run: ServedRun, progress: Progress) -> str:
    """A part's status in a word. A run goes through its parts in turn, so one may be waiting or complete early."""
    is_unfinished = activity_of(request, run) != ENDED
    if len(run.manifest.parts) > 1 and is_unfinished and (progress.complete or not progress.outcomes):
        return "complete" if progress.complete else "waiting"
    return status_of(request, run, progress.complete if progress.result else progress.done == progress.size)


def _narrowed(scoring: Scoring, names: Sequence[str]) -> Scoring:
    """The tallies with these metrics alone, in this order."""
    metrics = {name: scoring.header["metrics"][name] for name in names}
    return replace(scoring, header={**scoring.header, "metrics": metrics, "breakdowns": {}, "optional": []})


def primary_result(part: ServedPart, scoring: Scoring) -> Result:
    """The result as a list shows it: with its primary metric alone, and without calibration."""
    spec = part.spec.model_copy(update={CONFIDENCE: None})
    return analyse(spec, _narrowed(scoring, list(scoring.header["metrics"])[:1])).result


def _remembered(request: PageRequest, index: PartIndex, name: Hashable, work: Callable[[], Result]) -> Result | None:
    if not index.metrics:
        return None
    version = index.part.origin, tuple(index.journal.offsets.items()), index.behind
    is_growing = activity_of(request, request.run_named(index.part.run.name)) == RUNNING
    return request.cache.remembered(("result", index.part.key, name), version, work, may_lag=is_growing)


def result_of(request: PageRequest, index: PartIndex) -> Result | None:
    """A part's result so far."""
    return _remembered(request, index, "whole", lambda: analyse(index.spec, index.scoring()).result)


def grouped_result(request: PageRequest, index: PartIndex, by: str, shown: Sequence[str]) -> Result | None:
    """A part's result with its groups, on the `shown` metrics and on those that calibration rests on."""
    of_calibration = (*list(index.metrics)[:1], right_by(index.metrics), CONFIDENCE)
    names = [name for name in index.metrics if name in (*shown, *of_calibration)]
    return _remembered(
        request, index, (by, *names), lambda: analyse(index.spec, _narrowed(index.scoring(), names), by).result
    )


def _version(part: ServedPart) -> object:
    return part.origin, part.journals, part.run.ended


def known_progress(request: PageRequest, part: ServedPart) -> Progress | None:
    known: Progress | None = request.cache.recalled(("settled", part.key), part.run.mark)
    return known or request.cache.recalled(("progress", part.key), _version(part))


def progress_of(request: PageRequest, part: ServedPart) -> Progress:
    """A part that is scored and stored needs no index for this."""
    if part.is_scored:
        stored = primary_result(part, part.stored_scoring())
        progress = Progress.of(part, stored.outcomes, stored)
    else:
        index = request.index(part)
        result = _remembered(request, index, "primary", lambda: primary_result(part, index.scoring()))
        progress = Progress.of(part, index.table.outcomes.counts(), result)
        if index.behind or (result and result.outcomes != progress.outcomes and not index.table.waiting.any()):
            return progress  # It lags, and must be worked out again even if the journal now stands still.
    # Of a finished run, a poll then looks at the manifest alone.
    name, version = ("settled", part.run.mark) if part.run.ended and progress.complete else ("progress", _version(part))
    return request.cache.remembered((name, part.key), version, lambda: progress, may_lag=False)
