"""Whether anything is at work on a run. A process that was killed never says that it ended."""

import threading
import time
from contextlib import suppress
from pathlib import Path

from bedside.core.errors import BedsideError
from bedside.runner.cluster.slurm.claim import active_jobs
from bedside.runner.shards import CLAIM_FILE
from bedside.store.heartbeat import SECONDS_BETWEEN_BEATS, Heartbeat, heartbeats
from bedside.store.journal import JOURNALS
from bedside.store.manifest import FILE_NAME
from bedside.viewer.parts import FileMark, ServedRun, file_mark, require_inside

RUNNING, QUEUED, STOPPED, QUIET, ENDED = "running", "queued", "stopped", "quiet", "ended"

_SILENT_SECONDS = 6 * SECONDS_BETWEEN_BEATS
# For a run without a heartbeat, as an earlier release made them.
_QUIET_SECONDS = 120
# Slurm's controller serves all of a cluster's users.
_SECONDS_BETWEEN_QUESTIONS = 30
# A claim is written just before its jobs are submitted.
_SECONDS_TO_SUBMIT = 5


class Activities:
    """Tells what runs are doing. It remembers the beats that it has seen, and what Slurm has said."""

    def __init__(self) -> None:
        # For each heartbeat, its time, and when that was last seen to change, by this process's own clock.
        self._beats: dict[tuple[Path, str], tuple[float, float]] = {}
        # By the mark of a claim's file.
        self._has_jobs: dict[FileMark, bool] = {}
        self._asked_at: dict[FileMark, float] = {}
        self._asking = threading.Lock()

    def of(self, run: ServedRun) -> str:
        """What the run is doing. QUEUED is for one that Slurm has, while no worker is on it."""
        require_inside(run.folder / CLAIM_FILE, run.root)
        claim = file_mark(run.folder / CLAIM_FILE)
        if run.ended and not claim:
            return ENDED
        beats = list(heartbeats(run.folder))
        if any([self._is_alive(run, beat) for beat in beats]):  # noqa: C419  (Each is to be remembered.)
            return RUNNING
        if claim:
            self._ask_slurm(run.folder, claim)
            return QUEUED if self._has_jobs.get(claim, True) else STOPPED
        if beats:
            return STOPPED
        files = (run.folder / FILE_NAME, *run.folder.glob(f"*/{JOURNALS}"))
        return QUIET if time.time() - max(path.lstat().st_mtime for path in files) > _QUIET_SECONDS else RUNNING

    def _is_alive(self, run: ServedRun, beat: Heartbeat) -> bool:
        """Another machine's clock may be off, so a beat that was seen to come counts from then."""
        now, key = time.monotonic(), (run.folder, beat.name)
        if key not in self._beats:
            self._beats[key] = beat.time, now - max(time.time() - beat.time, 0)
        elif self._beats[key][0] != beat.time:
            self._beats[key] = beat.time, now
        return not beat.is_dead and now - self._beats[key][1] < _SILENT_SECONDS

    def _ask_slurm(self, folder: Path, claim: FileMark) -> None:
        """Find out whether the claim's jobs have ended, for a later page: the controller may be slow to answer."""

        def ask() -> None:
            try:
                with suppress(BedsideError):  # This machine may have no Slurm, or another cluster's.
                    self._has_jobs[claim] = active_jobs(folder) is not None
            finally:
                self._asking.release()

        now = time.monotonic()
        is_due = claim not in self._asked_at or now - self._asked_at[claim] > _SECONDS_BETWEEN_QUESTIONS
        is_being_submitted = abs(time.time() - claim[-1] / 1e9) < _SECONDS_TO_SUBMIT
        if is_due and not is_being_submitted and self._asking.acquire(blocking=False):
            self._asked_at[claim] = now
            threading.Thread(target=ask, daemon=True).start()
