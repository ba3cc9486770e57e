"""The list of runs, and the parts of one."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import reduce
from operator import add, eq

from bedside.analysis.results import read_run
from bedside.analysis.summaries import Summary
from bedside.viewer.activity import RUNNING
from bedside.viewer.case_list import Paging
from bedside.viewer.pages.reviews import review_lines
from bedside.viewer.pages.scores import scores
from bedside.viewer.parts import ServedPart, ServedRun
from bedside.viewer.progress import Progress, activity_of, known_progress, part_status, progress_of, status_of
from bedside.viewer.rendering import Page, error_message
from bedside.viewer.request import PageRequest


@dataclass(kw_only=True)
class Line:
    """A run or a part in a list. If it has neither `progress` nor `error`, there has not yet been time to read it."""

    name: str
    run: ServedRun | None = None
    parts: Sequence[ServedPart] = ()
    progress: Progress | None = None
    status: str = "reading"
    error: str = ""
    is_running: bool = False

    def read(self, request: PageRequest) -> None:
        if not self.run:
            return
        progress_of_parts = []
        try:
            for part in self.parts:
                progress = known_progress(request, part)
                if progress is None and not request.has_time():
                    request.continue_soon()
                    return
                progress_of_parts.append(progress or progress_of(request, part))
            self.progress = reduce(add, progress_of_parts)
            complete = all(progress.complete for progress in progress_of_parts)
            if len(progress_of_parts) > 1:
                self.status = status_of(request, self.run, complete)
            else:
                self.status = part_status(request, self.run, self.progress)
        except Exception as error:
            self.status, self.error = "damaged", error_message(error)

    def mentions(self, words: str) -> bool:
        text = " ".join([self.name, *(f"{part.task} {part.model}" for part in self.parts)]).casefold()
        return all(word in text for word in words.casefold().split())

    @property
    def started(self) -> str:
        return self.run.manifest.invocations[-1].started if self.run else ""


def run_lines(request: PageRequest) -> list[Line]:
    """The list of runs: those that are running, and then the latest first."""
    lines = []
    for name in request.cache.names():
        try:
            run = request.run_named(name)
            line = Line(name=name, run=run, parts=run.parts(), is_running=activity_of(request, run) == RUNNING)
            # What a list shows of it must be there, so that one manifest cannot spoil the list.
            _ = line.started, line.mentions(""), line.parts[0], run.manifest.access
        except Exception as error:
            line = Line(name=name, status="damaged", error=error_message(error))
        lines.append(line)
    return sorted(lines, key=lambda line: (line.is_running, line.started), reverse=True)


def all_runs(request: PageRequest) -> Page:
    lines = [line for line in run_lines(request) if line.mentions(request.get("q"))]
    paging = Paging(len(lines), request.number("page"))
    for line in lines[paging.span]:
        line.read(request)
    request.keep_live()
    return "runs.html", {"lines": lines[paging.span], "paging": paging, "reviews": review_lines(request)}


def _summaries(request: PageRequest, run: ServedRun) -> Sequence[Summary]:
    """A benchmark's overall scores, once every part's tallies are stored."""
    parts = [part for part in run.parts() if part.spec.suite]
    if not (parts and all(part.is_scored or (run.ended and part.is_of_other_version) for part in parts)):
        return ()

    def work() -> list[Summary]:
        return [each for each in read_run(run.folder, parts).summaries if each.tasks]

    return request.cache.remembered(("summaries", run.name), run.mark, work, may_lag=False)


def _is_behind(part: ServedPart, summary: Summary, facet: str) -> bool:
    """Whether it is one of the tasks of a summary, and of its mean for FIELD=VALUE."""
    field, _, value = facet.partition("=")
    options = ({**each, "repeats": 1} for each in (part.spec.options, summary.options))
    if part.spec.suite is None:
        return False
    in_mean = not facet or value in part.spec.suite.facets.get(field, ())
    return in_mean and part.model == summary.model and eq(*options)


def one_run(request: PageRequest) -> Page:
    run = request.run_named(request.get("run"))
    if len(run.parts()) == 1:
        return scores(request)
    lines = [Line(name=part.task, run=run, parts=[part]) for part in run.parts()]
    for line in lines:
        line.read(request)
    progress_of_parts = [line.progress for line in lines if line.progress]
    status = status_of(request, run, all(line.status == "complete" for line in lines))
    if status != "complete":
        request.keep_live()
    whole = len(progress_of_parts) == len(lines)
    summaries = _summaries(request, run) if whole else ()
    chosen = summaries[request.number("summary") - 1 :][:1] if request.get("summary") else ()
    return "run.html", {
        "run": run,
        "status": "reading" if run.ended and any(line.status == "reading" for line in lines) else status,
        "progress": reduce(add, progress_of_parts) if whole else None,
        "summaries": summaries,
        "chosen": chosen,
        "lines": [line for line in lines if all(_is_behind(line.parts[0], s, request.get("facet")) for s in chosen)],
    }
