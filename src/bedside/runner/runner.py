"""The runner: one queue of a run's open cases, worked through by as many slots as the concurrency allows.

To resume is to solve the open cases again, with the replies that the journal already has served from there.
"""

import asyncio
import logging
import random
from collections.abc import Awaitable, Callable, Collection, Iterable, Iterator, Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from bedside.core.calls import Outcome, Reply
from bedside.core.encoding import as_stored
from bedside.core.errors import BedsideError, CallFailedError, RunStoppedError
from bedside.core.roles import CANDIDATE, CONFIDENCE_STEP, SHARED_LIST_STEP, follows_the_answers
from bedside.models.model import Model, underlying_model
from bedside.runner.blanks import is_mostly_blank, reopen_blanks
from bedside.runner.budget import Budget
from bedside.runner.dispatch import Dispatcher
from bedside.runner.gpu_sharing import make_room
from bedside.runner.ordering import Lanes, lanes_of
from bedside.runner.part import Part
from bedside.runner.progress import Progress
from bedside.runner.same_model import MovedModel, telling_calls
from bedside.runner.shards import Shard
from bedside.runner.shared_lists import SharedLists
from bedside.runner.solving import Attempt, attempts_of, solve_case
from bedside.runner.stages import STAGES, Stage, stages_of
from bedside.store.journal import Call, Journal
from bedside.store.manifest import Manifest, PartSpec, write_manifest
from bedside.store.manual_corrections import as_run
from bedside.store.records import Records, records_of

_log = logging.getLogger("bedside")

_Job = Callable[[], Awaitable[None]]

_JOBS_BETWEEN_PAUSES = 256


@dataclass(kw_only=True)
class _OpenPart:
    """A part while it runs, with the records that it had and the journal that it writes."""

    part: Part
    spec: PartSpec
    records: Records
    journal: Journal
    lists: SharedLists
    # The indexes of the cases that this process takes.
    own: Collection[int]
    # Whether most of its finished cases had no answer when this command began, and none has got one since.
    mostly_blank: bool
    # How many of them are still to be solved, or to go through the current stage.
    left: int = 0
    # The keys of the readers' and judges' blank calls that are to be made again.
    stage_calls_again: Sequence[str] = ()

    @property
    def size(self) -> int:
        return len(self.own) * self.part.repeats

    @property
    def finished(self) -> int:
        if self.size == self.part.size:
            return self.records.finished
        return sum(self.records.is_finished(index, repeat) for index in self.own for repeat in range(self.part.repeats))

    def attempts(self) -> Iterator[Attempt]:
        if self.size == self.part.size:
            return attempts_of(self.part)
        return (attempt for attempt in attempts_of(self.part) if attempt.index in self.own)

    def release(self) -> None:
        """Give up the part's files and memory until they are needed again. They add up over thousands of parts."""
        self.journal.close()
        self.records.close()
        self.part.models[CANDIDATE].release()
        if self.part.reuse:
            self.part.reuse.release()
        self.lists.release()


def models_of(parts: Sequence[Part]) -> list[Model]:
    """The models of these parts, each once."""
    return list(dict.fromkeys(model for part in parts for model in part.models.values()))


async def close_all(models: Sequence[Model]) -> None:
    await asyncio.gather(*(model.close() for model in dict.fromkeys(map(underlying_model, models))))


def default_concurrency(parts: Sequence[Part]) -> int:
    """The number of calls in flight if the command gives none: the most that any candidate takes."""
    candidates = [part.models[CANDIDATE] for part in parts]
    return max(model.settings.concurrency or model.default_concurrency for model in candidates)


def _in_asking_order(part: Part, attempts: Iterable[Attempt]) -> Iterable[Sequence[Attempt]]:
    """The attempts in lanes, each of which one slot asks in turn."""
    candidate = part.models[CANDIDATE]
    if candidate.is_person:  # Data is often sorted by its label, which a person would notice.
        shuffled = random.Random(part.task.seed).sample(range(part.size), part.size)
        rank = {number: position for position, number in enumerate(shuffled)}
        attempts = sorted(attempts, key=lambda attempt: rank[attempt.index * part.repeats + attempt.repeat])
    elif candidate.generates:
        return lanes_of(attempts)
    return ([attempt] for attempt in attempts)


async def _count_tokens(model: Model, text: str) -> int | None:
    return await model.count_tokens(text)


class Runner:
    """Solves the open cases of a run's parts, and then has them read and judged.

    With a `shard` it is one of several Slurm workers, and takes only its own cases. The command that submitted them has
    then rechecked the finished cases, and the worker has charged the budget.
    """

    def __init__(
        self,
        folder: Path,
        manifest: Manifest,
        parts: Sequence[Part],
        concurrency: int,
        budget: Budget | None,
        progress: Progress,
        shard: Shard | None = None,
    ) -> None:
        self._folder = folder
        self._manifest = manifest
        self._parts = parts
        self._concurrency = concurrency
        self._budget = budget
        self._progress = progress
        self._shard = shard
        # Its own models, and those that earlier runs of a study may have left on the GPUs.
        self._known_models = models_of(parts)
        self._dispatcher = Dispatcher(models_of(parts), concurrency, budget)
        # When the candidate gave its first and last stored reply in each part, in seconds since 1970.
        self.earlier_times: list[float] = []

    @property
    def replies(self) -> int:
        """The number of replies that came from models, and not from the journal."""
        return self._dispatcher.replies

    def stop(self, reason: RunStoppedError) -> None:
        """Send no further call. This may be called from another thread."""
        self._dispatcher.stop = self._dispatcher.stop or reason

    async def run(self, keep: Collection[Model], *, prepare_only: bool = False) -> None:
        """Work through the run, and close its models, except those to `keep`.

        A BedsideError or RunStoppedError is raised only once the calls in flight are in the journal.
        """
        private = self._manifest.access != "open"
        models = models_of(self._parts)
        self._known_models += keep
        worker = f"-worker-{self._shard.number}" if self._shard else ""
        for number, model in enumerate(models, 1):
            model.prepare(log=self._folder / f"server-{number}{worker}.log", restricted=private)
        try:
            with ExitStack() as stack:
                works = [
                    self._open(part, spec, private, stack)
                    for part, spec in zip(self._parts, self._manifest.parts, strict=True)
                ]
                if self._shard is None:
                    for work in works:
                        if self._budget:
                            self._budget.charge_earlier(work.part.models, work.spec, work.records.meters)
                        await self._recheck(work)
                    await self._check_moved_models(works, may_start_servers=not prepare_only)
                if prepare_only:
                    return
                await self._solve_all(works)
                stages = [(work, stage) for work in works for stage in stages_of(work.part)]
                for kind in STAGES:
                    await self._run_stage([(work, stage) for work, stage in stages if isinstance(stage, kind)], stack)
        finally:
            await close_all([model for model in models if underlying_model(model) not in keep])

    def _records(self, spec: PartSpec, *, all_calls: bool = False, texts: bool = False) -> Records:
        if self._shard:
            return records_of(self._folder, spec, texts=texts, shards=(0, self._shard.number))
        return records_of(self._folder, spec, all_calls=all_calls, texts=texts)

    def _open(self, part: Part, spec: PartSpec, private: bool, stack: ExitStack) -> _OpenPart:
        part.former_ids = spec.former_ids
        records = stack.enter_context(self._records(spec, all_calls=spec.stamp is None))
        shard = self._shard
        journal = Journal(self._folder / spec.folder, private=private, shard=shard.number if shard else 0)
        stack.callback(journal.close)
        own = shard.cases_in(spec.folder) if shard else range(len(part.selection))
        # A worker that waited in the queue must find the version that the others had.
        meters = records_of(self._folder, spec).meters if shard else records.meters
        for role in part.models.keys() & meters.keys():
            self._dispatcher.recall(part.models[role], meters[role])
        if part.models[CANDIDATE].generates and (meter := records.meters.get(CANDIDATE)) and meter.last_time:
            self.earlier_times += [meter.first_time, meter.last_time]
        mostly_blank = is_mostly_blank(spec, records)
        return _OpenPart(
            part=part,
            spec=spec,
            records=records,
            journal=journal,
            lists=SharedLists(self._folder, part),
            own=own,
            mostly_blank=mostly_blank,
        )

    async def _check_moved_models(self, works: Sequence[_OpenPart], *, may_start_servers: bool) -> None:
        """Accept each model's new address, or refuse the command unless the same model is found there."""
        moved = [
            (work, role, model)
            for work in works
            for role, model in work.part.models.items()
            if model.address and model.address != work.spec.addresses.get(role)
        ]
        confirmed: set[Model] = set()
        for work, role, model in moved:
            if model in confirmed or model.settings.same_model or role not in work.records.meters:
                continue
            with records_of(self._folder, work.spec, texts=True) as records:
                stored = telling_calls(records, role)
            if not stored:
                continue
            move = MovedModel(self._folder, model, work.spec.addresses.get(role))
            if model.settings.serve and not may_start_servers:
                raise move.refusal("That server cannot be started here to check its model")
            for call, reply in await move.confirm(stored, self._dispatcher.send_unrecorded):
                work.journal.add_call(call, reply)
            confirmed.add(model)
        for work, role, model in moved:
            work.spec.addresses[role] = model.address
        if moved:
            write_manifest(self._folder, self._manifest)

    async def _recheck(self, work: _OpenPart) -> None:
        """Solve the finished cases again from stored replies alone, if the task's code or groups may have changed."""
        finished = work.records.finished
        if finished and work.spec.stamp is None:
            for attempt in attempts_of(work.part):
                if work.records.is_finished(attempt.index, attempt.repeat):
                    await self._recheck_case(work, attempt)
        work.release()
        # A reopened case keeps its earlier record if the new call fails, so the next command must look again.
        work.spec.stamp = work.part.recheck_key if work.records.finished == finished else None

    async def _recheck_case(self, work: _OpenPart, attempt: Attempt) -> None:
        """Solve one finished case again, and add its record to the journal if that has changed."""

        async def stored_reply(call: Call) -> Reply:
            if reply := work.records.reply(call.key):
                return reply
            if call.slot.step in (CONFIDENCE_STEP, *work.part.task.further_steps()):
                work.records.reopen(attempt.index, attempt.repeat)
                raise CallFailedError(f"its {call.slot.step} has not been asked for yet")
            raise BedsideError(
                f"{self._folder} holds a run in which {work.part.task.name} asked something else: "
                f'case {attempt.case.id}, step "{call.slot.step}" has changed.\n'
                "To resume it, restore the task; `solve` must ask the same each time. "
                "To start a new run, raise the task's `version` or give another --out. No request was sent."
            )

        before = as_run(work.records.case(attempt.index, attempt.repeat))
        record = await solve_case(work.part, attempt, stored_reply, _count_tokens, restarts=before.get("restarts", 0))
        if not work.records.is_finished(attempt.index, attempt.repeat):
            return
        if record["outcome"] is Outcome.FAILED:
            raise BedsideError(
                f"Case {attempt.case.id} was finished, but now {record['error']}.\n"
                "Correct the task. The replies are kept."
            )
        if as_stored(record) != {key: value for key, value in before.items() if key not in ("type", "texts")}:
            work.journal.add_case(record, work.part.task.kept_texts(attempt.case))

    async def _run_queue(self, lanes: Iterator[Iterable[_Job]], count: int) -> None:
        """Do `count` jobs. All parts share the queue, so that no slot waits for a task's end or for a slow case."""
        dispatcher = self._dispatcher
        queue = Lanes(lanes)
        done = 0

        async def slot() -> None:
            nonlocal done
            try:
                for job in queue.for_one_slot():
                    if dispatcher.stop:
                        return
                    await job()
                    done += 1
                    # Stored and given replies never wait, and Ctrl-C must still get through.
                    if done % _JOBS_BETWEEN_PAUSES == 0:
                        await asyncio.sleep(0)
            except (BedsideError, RunStoppedError) as error:
                dispatcher.stop = dispatcher.stop or error

        async with asyncio.TaskGroup() as slots:
            for _ in range(min(self._concurrency, count)):
                slots.create_task(slot())
        if dispatcher.stop and count:
            raise dispatcher.stop

    def _advance(self, work: _OpenPart, *, failed: bool) -> None:
        self._progress.advance(failed=failed)
        work.left -= 1
        if not work.left:
            work.release()

    async def _solve_all(self, works: Sequence[_OpenPart]) -> None:
        was_complete = all(work.finished == work.size and not work.mostly_blank for work in works)
        for work in works:
            again = reopen_blanks(work.part, work.spec, work.records)
            work.stage_calls_again = [key for key in again if follows_the_answers(work.records.blank_calls[key].role)]
            work.left = work.size - work.finished
        total = sum(work.size for work in works)
        left = sum(work.left for work in works)
        if not was_complete:  # A judge's would otherwise be missed only once the candidate is done.
            for model in models_of(self._parts):
                underlying_model(model).require_program()
        solvers = (model for work in works if work.left for model in work.part.solvers.values())
        await make_room(solvers, self._known_models)
        try:
            with self._progress.showing(total, total - left):
                await self._run_queue(self._unsolved(works), left)
        except (BedsideError, RunStoppedError) as error:
            # A finished run can be judged or scored again while its model is out of reach.
            if not (was_complete and error in self._dispatcher.model_errors):
                raise
            _log.warning("The empty and too-long cases could not be asked for again, and stay as they are. %s", error)
            self._dispatcher.stop = None

    def _unsolved(self, works: Sequence[_OpenPart]) -> Iterator[list[_Job]]:
        """The jobs for the open cases. Those that failed before come last, so that they cannot hold up the rest."""
        retried: list[list[_Job]] = []

        def untried(work: _OpenPart) -> Iterator[Attempt]:
            for attempt in work.attempts():
                if work.records.has_failed(attempt.index, attempt.repeat):
                    retried.append([partial(self._solve, work, attempt)])
                elif not work.records.is_finished(attempt.index, attempt.repeat):
                    yield attempt

        for work in works:
            if work.left:
                for lane in _in_asking_order(work.part, untried(work)):
                    yield [partial(self._solve, work, attempt) for attempt in lane]
        yield from retried

    async def _solve(self, work: _OpenPart, attempt: Attempt) -> None:
        def is_stored(key: str) -> bool:
            return work.records.reply(key) is not None

        record = await solve_case(work.part, attempt, partial(self._answer, work), _count_tokens, is_stored=is_stored)
        work.journal.add_case(record, work.part.task.kept_texts(attempt.case))
        if record["outcome"] is Outcome.OK:
            work.mostly_blank = False
        self._advance(work, failed=record["outcome"] is Outcome.FAILED)

    async def _run_stage(self, staged: Sequence[tuple[_OpenPart, Stage]], stack: ExitStack) -> None:
        """Have the finished cases read, or judged. They come from the journal, so the candidate is not needed."""
        if not staged:
            return
        for work, stage in staged:
            work.records = stack.enter_context(self._records(work.spec, texts=work.spec.judges_read_calls))
            work.records.ask_again(work.stage_calls_again)
            work.left = sum(1 for _ in stage.due(work.records, work.attempts()))
            work.records.close()
        total = sum(work.finished for work, _ in staged)
        left = sum(work.left for work, _ in staged)
        needed = (model for work, stage in staged if work.left for model in stage.models)
        await make_room(needed, self._known_models)
        work, stage = staged[0]
        tasks = work.part.task.name if len(staged) == 1 else f"{len(staged)} tasks"
        with self._progress.showing(total, total - left, f"{stage.title} {tasks}"):
            await self._run_queue(self._due(staged), left)

    def _due(self, staged: Sequence[tuple[_OpenPart, Stage]]) -> Iterator[list[_Job]]:
        for work, stage in staged:
            if work.left:
                for lane in lanes_of(attempt for attempt, _ in stage.due(work.records, work.attempts())):
                    yield [partial(self._take, work, stage, attempt) for attempt in lane]

    async def _take(self, work: _OpenPart, stage: Stage, attempt: Attempt) -> None:
        case = work.records.case(attempt.index, attempt.repeat)
        record = await stage.take(attempt, case, work.records, partial(self._answer, work))
        work.journal.add_record(record)
        self._advance(work, failed="error" in record)

    async def _answer(self, work: _OpenPart, call: Call) -> Reply:
        if call.slot.step == SHARED_LIST_STEP:
            return await work.lists.once(call, partial(self._shared_list, work, call))
        return await self._reply(work, call)

    async def _shared_list(self, work: _OpenPart, call: Call) -> Reply:
        if work.records.reply(call.key) is None and (earlier := work.lists.earlier(call)):
            work.journal.add_call(call, earlier, reused=True)
            return earlier
        return await self._reply(work, call)

    async def _reply(self, work: _OpenPart, call: Call) -> Reply:
        """The journal's reply to the call, or that of another run of its study, or else the model's."""
        if stored := work.records.reply(call.key):
            return stored
        is_same_version = partial(self._dispatcher.admits, work.part.models[call.role])
        if work.part.reuse and (earlier := work.part.reuse.reply(call, is_same_version)):
            work.journal.add_call(call, earlier, reused=True)
            return earlier
        was_blank = call.key in work.records.blank_calls and not work.mostly_blank
        return await self._dispatcher.send(work.part.models[call.role], call, work.journal, was_blank=was_blank)
