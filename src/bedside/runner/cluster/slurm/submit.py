"""Submitting a batch to Slurm: sharing out its open cases, a job array to solve them, and a job that merges."""

import logging
import secrets
import shlex
import shutil
import sys
from array import array
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from bedside.analysis.results import Run
from bedside.core.errors import BedsideError, pluralize
from bedside.core.roles import CANDIDATE
from bedside.files.output import keep_out_of_git, make_folder
from bedside.models.devices import gpus_elsewhere
from bedside.runner.batch import Batch, PlannedRun, cost_so_far, run_sequentially
from bedside.runner.blanks import reopen_blanks
from bedside.runner.cluster.settings import Slurm
from bedside.runner.cluster.slurm import scheduler
from bedside.runner.cluster.slurm.claim import SlurmClaim, active_jobs
from bedside.runner.cluster.slurm.job import Job, manifest_as_submitted, packed_plan
from bedside.runner.cluster.slurm.status import follow, log_of, logs_of
from bedside.runner.cluster.slurm.worker import WARNING_SECONDS
from bedside.runner.folder import locked
from bedside.runner.ordering import LONGEST_LANE, lanes_of
from bedside.runner.part import Part
from bedside.runner.shards import CLAIM_FILE
from bedside.runner.solving import attempts_of
from bedside.runner.stages import stages_of
from bedside.store.manifest import PartSpec, read_manifest
from bedside.store.records import records_of

_log = logging.getLogger("bedside")


def run_on_slurm(batch: Batch, slurm: Slurm, plan_again: Callable[[], Batch], *, progress: bool) -> Sequence[Run]:
    """Submit the batch's open cases, or find the jobs that already have them, and follow those jobs."""
    plan = packed_plan(plan_again)
    cluster = scheduler.cluster_name()
    if name := active_jobs(batch.runs[0].folder):
        for run in batch.runs:
            manifest_as_submitted(run)
        _log.info("The jobs %s are at work on this already. To change them, end them first.", name)
        return follow(batch, name, wait=slurm.wait, progress=progress)
    runs = run_sequentially(
        batch.runs,
        progress=False,
        cluster={"kind": "slurm", "name": cluster, "workers": slurm.workers},
        prepare_only=True,
    )
    limit = batch.runs[0].settings.max_cost
    spent = 0.0 if limit is None else sum(cost_so_far(run.path) for run in runs)
    if runs[-1].stopped or not any(map(_has_open_cases, batch.runs)):
        return runs
    if limit is not None and spent and spent >= limit:
        stopped = f"The cost so far is {spent:.4g}, and --max-cost is {limit:g}. Raise it to go on."
        return [run if run.complete else replace(run, stopped=stopped) for run in runs]
    name = f"bedside-{secrets.token_hex(4)}"
    try:
        loads = _claim(batch, name, cluster, slurm.workers)
        allowances = None
        if limit is not None:
            allowances = [(limit - spent) * load / sum(loads) for load in loads]
        job = Job(
            name=name,
            folder=logs_of(batch, name),
            workers=len(loads),
            has_gpus=gpus_elsewhere.get(),
            allowances=allowances,
            import_path=sys.path,
            plan=plan,
        )
        _submit(job, slurm, sum(loads))
    except OSError as error:
        raise BedsideError(f"{error.filename} cannot be written: {error.strerror}. Free some space.") from None
    return follow(batch, name, wait=slurm.wait, progress=progress)


def _claim(batch: Batch, name: str, cluster: str, workers: int) -> Sequence[int]:
    """Claim each run's folder for the jobs, and return the number of cases that each worker gets."""
    assigner = ShardAssigner(workers)
    for run in batch.runs:
        private = any(part.task.access != "open" for part in run.parts)
        with locked(run.folder, private):
            if (run.folder / CLAIM_FILE).exists():
                raise BedsideError(f"Another command is submitting {run.folder}. Repeat this one to follow its jobs.")
            SlurmClaim(job_name=name, cluster=cluster, owners=dict(assigner.assign(run))).write(
                run.folder, private=private
            )
    return assigner.loads


def _sbatch(job: Job, slurm: Slurm, role: str, log: Path, flags: dict[str, object]) -> str:
    """Submit one job, and return its id. Bedside's flags come after the user's, so that they hold."""
    output = str(log.parent.resolve()).replace("%", "%%") + f"/{log.name}"
    flags = {
        "job-name": job.name,
        "nodes": 1,
        "ntasks": 1,
        "time": slurm.time,
        "export": "ALL",
        "chdir": Path.cwd(),
        "output": output,
        # Else SBATCH_ERROR could send a server's messages, which may quote a case, to a file that is not private.
        "error": output,
        "open-mode": "append",
        **flags,
    }
    ours = [f"--{flag}={value}" for flag, value in flags.items() if value is not None]
    # The warning of the time limit would kill a worker that is still importing. -P keeps stray modules out.
    script = f"#!/bin/sh\ntrap '' USR1\nexec {shlex.quote(sys.executable)} -P -m {__package__} {role}\n"
    command = ("sbatch", *shlex.split(slurm.sbatch), *ours, "--requeue", "--parsable")
    without_gpus = role == "merge" or job.has_gpus  # The workers then have those of --gpus-per-worker.
    printed = scheduler.call(*command, script=script, variables=job.as_variables(), without_gpus=without_gpus)
    return printed.split()[-1].partition(";")[0]  # It prints ID, or ID;CLUSTER.


def _submit(job: Job, slurm: Slurm, cases: int) -> None:
    """Submit the workers and the job that merges. If Slurm refuses either, nothing is left in the queue."""
    # Slurm would make the logs readable by all, and a model's server may print a case.
    make_folder(job.folder.parent, private=True)
    make_folder(job.folder, private=True)
    keep_out_of_git(job.folder.parent)
    for worker in (*range(1, job.workers + 1), None):
        log_of(job.folder, worker).touch(0o600)
    workers: dict[str, object] = {
        "array": f"1-{job.workers}",
        "partition": slurm.partition,
        "cpus-per-task": slurm.cpus_per_worker,
        "signal": f"B:USR1@{WARNING_SECONDS}",
    }
    if job.has_gpus and "--gres" in slurm.sbatch:  # A second --gres would replace the user's, as for a scratch disk.
        workers["gpus-per-node"] = slurm.gpus_per_worker
    elif job.has_gpus:
        workers["gres"] = f"gpu:{slurm.gpus_per_worker}"
    remedy = "Check --workers, --partition, --gpus-per-worker, --time and --sbatch."
    try:
        array = _sbatch(job, slurm, "work", log_of(job.folder, "%a"), workers)
        remedy = "That was the job that merges, which asks for no GPU. Name a partition for it with --merge-partition."
        after: dict[str, object] = {
            "dependency": f"afterany:{array}",
            "partition": slurm.merge_partition or slurm.partition,
        }
        merge = _sbatch(job, slurm, "merge", log_of(job.folder, None), after)
    except BedsideError as error:
        with suppress(BedsideError):
            scheduler.call("scancel", f"--name={job.name}")
        shutil.rmtree(job.folder, ignore_errors=True)
        raise BedsideError(f"{error}\n{remedy}") from None
    _log.info(
        "Submitted %s to %s as job array %s, and job %s to merge and score. Their logs are in %s.",
        pluralize(cases, "case"),
        pluralize(job.workers, "worker"),
        array,
        merge,
        job.folder,
    )


# With fewer lanes than this for each worker, their shares would be uneven.
_LANES_EACH = 8


def _open_cases(run: PlannedRun) -> Iterator[tuple[Part, PartSpec, set[int]]]:
    """Each of a run's parts, with the indexes of the cases that are still to be solved, read or judged."""
    for part, spec in zip(run.parts, read_manifest(run.folder).parts, strict=True):
        cases, repeats = range(len(part.selection)), range(part.repeats)
        with records_of(run.folder, spec) as records:
            reopen_blanks(part, spec, records)
            left = {index for index in cases for repeat in repeats if not records.is_finished(index, repeat)}
            left |= {attempt.index for stage in stages_of(part) for attempt, _ in stage.due(records)}
        yield part, spec, left


def _has_open_cases(run: PlannedRun) -> bool:
    return any(left for _, _, left in _open_cases(run))


class ShardAssigner:
    """Shares the open cases out evenly. Cases with a text in common go to one worker, whose cache then holds it.

    In a study, a case goes to the same worker in each of a model's runs, so that a later run finds the replies of
    an earlier one.
    """

    def __init__(self, workers: int) -> None:
        self._loads = dict.fromkeys(range(1, workers + 1), 0)
        # By task and model, and then by the case's id.
        self._workers = defaultdict[tuple[str, str], dict[str, int]](dict)

    @property
    def loads(self) -> Sequence[int]:
        """The number of cases for each worker that got any. Those are the first ones."""
        return [load for load in self._loads.values() if load]

    def assign(self, run: PlannedRun) -> Iterator[tuple[str, "array[int]"]]:
        """The folder of each of the run's parts, with the worker for each of its cases."""
        for part, spec, left in _open_cases(run):
            yield spec.folder, self._owners(part, left)

    def _owners(self, part: Part, left: set[int]) -> "array[int]":
        owners = array("H", [0]) * len(part.selection)
        if not left:
            return owners
        longest = min(max(len(left) // (len(self._loads) * _LANES_EACH), 1), LONGEST_LANE)
        cases = (attempt for attempt in attempts_of(part) if attempt.index in left and attempt.repeat == 0)
        workers = self._workers[part.task.name, part.models[CANDIDATE].name] if part.reuse else {}
        for lane in lanes_of(cases, longest):
            idlest = min(self._loads, key=self._loads.__getitem__)
            for attempt in lane:
                owners[attempt.index] = workers.setdefault(attempt.case.id, idlest)
                self._loads[owners[attempt.index]] += 1
        return owners
