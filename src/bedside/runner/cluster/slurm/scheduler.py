"""Calling Slurm's own commands."""

import os
import re
import subprocess
from dataclasses import dataclass

from bedside.core.errors import BedsideError

_ENDED = frozenset(
    {"BOOT_FAIL", "CANCELLED", "COMPLETED", "DEADLINE", "FAILED", "NODE_FAIL", "OUT_OF_MEMORY", "PREEMPTED", "TIMEOUT"}
)
# Filters would hide jobs that are still writing. sbatch would wait for the workers, or make an array of the merge.
_SPOILING = re.compile(r"(SQUEUE|SCANCEL)_\w+|SBATCH_(WAIT|ARRAY_INX)")
_ABOUT_GPUS = re.compile(r"SBATCH_(\w*GPU\w*|GRES_FLAGS|TRES_PER_TASK|TRES_BIND)")


@dataclass(frozen=True, kw_only=True)
class QueuedJob:
    """A job as `squeue` lists it. `worker` is its place in the array, and None for the job that merges."""

    worker: int | None
    state: str
    reason: str

    @property
    def has_ended(self) -> bool:
        return self.state in _ENDED


def _environment(*, without_gpus: bool) -> dict[str, str]:
    """This process's variables, without those defaults for Slurm's commands that would spoil Bedside's use of them."""
    if elsewhere := [name for name in ("SBATCH_CLUSTERS", "SLURM_CLUSTERS") if os.environ.get(name)]:
        raise BedsideError(f"Bedside cannot follow jobs on another cluster. Unset {elsewhere[0]}, and log in there.")
    environment = {name: value for name, value in os.environ.items() if not _SPOILING.fullmatch(name)}
    if without_gpus:
        resources = [each for each in environment.pop("SBATCH_GRES", "").split(",") if each and "gpu" not in each]
        environment = {name: value for name, value in environment.items() if not _ABOUT_GPUS.fullmatch(name)}
        if resources:
            environment["SBATCH_GRES"] = ",".join(resources)
    return environment


def call(*command: str, script: str = "", variables: dict[str, str] | None = None, without_gpus: bool = False) -> str:
    """Run one of Slurm's commands with `script` as its input, and return its output.

    `without_gpus` leaves out the GPUs that the user's variables ask for in every job.
    """
    environment = _environment(without_gpus=without_gpus)
    try:
        done = subprocess.run(
            command, input=script, capture_output=True, text=True, errors="replace", env=environment | (variables or {})
        )
    except OSError as error:
        raise BedsideError(
            f"Slurm's {command[0]} cannot be run here: {error.strerror}.\nUse a login node, with Slurm on the PATH."
        ) from None
    if done.returncode:
        words = " ".join(done.stderr.split()) or f"status {done.returncode}"
        raise BedsideError(f"Slurm's {command[0]} failed: {words[:500]}")
    return done.stdout


def cluster_name() -> str:
    found = re.search(r"^ClusterName\s*=\s*(\S+)", call("scontrol", "show", "config"), re.M)
    return found[1] if found else ""


def jobs_named(name: str) -> list[QueuedJob]:
    """The jobs with this name. Slurm uses an id again, and forgets a job some minutes after its end."""
    listing = call("squeue", "--all", "--array", "--noheader", "--states=all", f"--name={name}", "--format=%K|%T|%r")
    rows = (line.split("|", 2) for line in listing.splitlines() if line.count("|") >= 2)
    return [
        QueuedJob(worker=int(at) if at.isdigit() else None, state=state, reason=reason) for at, state, reason in rows
    ]


def are_active(name: str) -> bool:
    return not all(job.has_ended for job in jobs_named(name))


def requeue_this_job() -> None:
    # Not SLURM_JOB_ID, which for an array's last job stands for all of them.
    call("scontrol", "requeue", f"{os.environ['SLURM_ARRAY_JOB_ID']}_{os.environ['SLURM_ARRAY_TASK_ID']}")
