"""What runs inside Slurm's jobs: a worker, which takes its share of every run, and the job that merges."""

import logging
import os
import platform
import signal
import sys
from pathlib import Path

from bedside.core.errors import BedsideError, RunStoppedError
from bedside.models.devices import assuming_gpus
from bedside.runner.batch import Batch, models_needed_after, shared_loop
from bedside.runner.budget import Budget
from bedside.runner.cluster.settings import divide_limits
from bedside.runner.cluster.slurm import scheduler
from bedside.runner.cluster.slurm.claim import SlurmClaim
from bedside.runner.cluster.slurm.job import Job, manifest_as_submitted
from bedside.runner.cluster.slurm.status import MERGED, ReportingProgress, explain_incomplete, merge_and_score
from bedside.runner.progress import show_messages
from bedside.runner.runner import Runner, default_concurrency, models_of
from bedside.runner.shards import CLAIM_FILE, Shard
from bedside.store.heartbeat import beating
from bedside.store.manifest import Manifest
from bedside.store.records import records_of

_log = logging.getLogger("bedside")

# Slurm's warning comes at least this long before the time limit.
WARNING_SECONDS = 60
_DRAINING_SECONDS = 35


class Worker:
    """One job of the array."""

    def __init__(self, job: Job, number: int) -> None:
        self._job = job
        self._number = number
        self._progress = ReportingProgress(job.folder, number)
        self._runners: list[Runner] = []
        self._is_out_of_time = False

    def work(self) -> bool:
        """Solve this worker's cases, and return whether it got through them."""
        _log.info("Worker %d of %d starts on %s.", self._number, self._job.workers, platform.node())
        status = self._progress.status
        self._progress.save()
        signal.signal(signal.SIGUSR1, self._wind_down)
        for interruption in (signal.SIGINT, signal.SIGTERM, signal.SIGALRM):
            signal.signal(interruption, signal.default_int_handler)
        try:
            self._work_through(self._job.planned())
        except (BedsideError, RunStoppedError) as error:
            status.stopped = str(error)
            status.refused = isinstance(error, BedsideError)
        except KeyboardInterrupt:
            status.stopped = "Slurm ended it: it was cancelled, pre-empted or out of time."
        for interruption in (signal.SIGUSR1, signal.SIGTERM, signal.SIGALRM):
            signal.signal(interruption, signal.SIG_IGN)
        status.ended = True
        if self._is_out_of_time and status.stopped and not status.refused:
            self._queue_again()
        self._progress.save()
        _log.info("%s", status.stopped or "Its share is done.")
        return not status.stopped

    def _wind_down(self, *_: object) -> None:
        """Stop sending calls when Slurm warns of the time limit. Those in flight are paid for, and get time to end."""
        self._is_out_of_time = True
        signal.alarm(_DRAINING_SECONDS)
        for runner in self._runners:
            runner.stop(RunStoppedError("Its time is up."))

    def _queue_again(self) -> None:
        """Go back into the queue, if this start got a reply.

        A job that is too short to load its model would otherwise take GPUs for ever.
        """
        status = self._progress.status
        if not any(runner.replies for runner in self._runners):
            status.stopped = "Its time was up before the first reply. Raise --time."
            return
        status.stopped = "Its time was up, and it went back into the queue."
        _log.info("%s", status.stopped)
        self._progress.save()
        try:
            scheduler.requeue_this_job()
        except BedsideError as error:
            status.stopped = f"Its time was up, and it could not go back into the queue. {error}."

    def _shard_of(self, folder: Path) -> Shard:
        claim = SlurmClaim.read(folder)
        if claim is None or claim.job_name != self._job.name:
            raise RunStoppedError(f"Another command has taken over {folder}.")
        return Shard(number=self._number, owners=claim.owners)

    def _budget(self, batch: Batch, manifests: list[Manifest]) -> Budget | None:
        """This worker's share of --max-cost, which is for all the runs and for all the starts of its job."""
        if self._job.allowances is None:
            return None
        budget = Budget(0)

        def charge(shard: int) -> None:
            for run, manifest in zip(batch.runs, manifests, strict=True):
                for part, spec in zip(run.parts, manifest.parts, strict=True):
                    budget.charge_earlier(part.models, spec, records_of(run.folder, spec, shards=[shard]).meters)

        charge(0)  # These calls show what the next may cost.
        budget.narrow_to(self._job.allowances[self._number - 1])
        charge(self._number)
        return budget

    def _work_through(self, batch: Batch) -> None:
        try:
            manifests = [manifest_as_submitted(run) for run in batch.runs]
        except BedsideError as error:
            hint = "The files may have changed while the job waited. If the devices differ, name a dtype=."
            raise BedsideError(f"On {platform.node()}, {error}\n{hint}") from None
        for model in models_of(batch.parts):
            divide_limits(model, self._job.workers)
        budget = self._budget(batch, manifests)
        with shared_loop(batch.runs) as loop:
            for position, (run, manifest) in enumerate(zip(batch.runs, manifests, strict=True)):
                concurrency = run.settings.concurrency or default_concurrency(run.parts)
                shard = self._shard_of(run.folder)
                runner = Runner(run.folder, manifest, run.parts, concurrency, budget, self._progress, shard)
                self._runners.append(runner)
                if self._is_out_of_time:
                    raise RunStoppedError("Its time is up.")
                with beating(run.folder, private=manifest.access != "open", worker=self._number):
                    loop.run(runner.run(keep=models_needed_after(position, batch.runs)))


def _merge(job: Job) -> bool:
    """Merge and score the runs, give up their folders, and return whether all of them are complete."""
    batch = job.planned()
    runs = merge_and_score(batch)
    for run in batch.runs:
        claim = SlurmClaim.read(run.folder)
        if claim and claim.job_name == job.name:
            (run.folder / CLAIM_FILE).unlink()
    (job.folder / MERGED).touch(0o600)
    batch.summarize(explain_incomplete(runs, job.folder, job.name, job.workers))
    return all(run.complete for run in runs)


def main(role: str) -> int:
    """Do the work of this job, whose role is `work` or `merge`, and return its exit status."""
    show_messages()
    try:
        job = Job.of_this_process()
        if role == "work":
            return 0 if Worker(job, int(os.environ["SLURM_ARRAY_TASK_ID"])).work() else 1
        with assuming_gpus(job.has_gpus):
            complete = _merge(job)
    except BedsideError as error:
        print(f"Error: {error}", file=sys.stderr)
        return 2
    if not complete:
        print("Merged and scored. Cases are left, and the same command resumes.", flush=True)
        return 1
    print("Merged and scored.", flush=True)
    return 0
