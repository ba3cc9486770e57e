"""A heartbeat: the file by which a reader on any machine can tell that a process is still at work on a run.

The process touches it every few seconds, and removes it at its end. It also locks the file, so that on its own machine
its death shows at once. The run's own lock cannot serve: a reader that tried it could turn a command away.
"""

import os
import platform
import sys
import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from functools import cache
from pathlib import Path

from bedside.core.encoding import text_digest

if sys.platform != "win32":
    import fcntl

SECONDS_BETWEEN_BEATS = 5

_FILES = ".heartbeat-*"


@cache
def _this_machine() -> bytes:
    """A hash that stands for this machine since it was last started."""
    with suppress(OSError):
        return text_digest(Path("/proc/sys/kernel/random/boot_id").read_text()).encode()
    return text_digest(platform.node()).encode()


def _lock(descriptor: int) -> bool:
    """Lock a file until it is closed. False where the system or the file system has no such locks."""
    if sys.platform != "win32":
        with suppress(OSError):
            fcntl.flock(descriptor, fcntl.LOCK_EX)
            return True
    return False


def _is_unlocked(descriptor: int) -> bool:
    if sys.platform != "win32":
        with suppress(OSError):
            fcntl.flock(descriptor, fcntl.LOCK_SH | fcntl.LOCK_NB)
            return True
    return False


def _beat(path: Path, ended: threading.Event) -> None:
    while not ended.wait(SECONDS_BETWEEN_BEATS):
        with suppress(OSError):
            os.utime(path)


@contextmanager
def beating(folder: Path, *, private: bool, worker: int = 0) -> Iterator[None]:
    """Show that this process is at work on a run: as one of Slurm's workers, or else as the holder of its lock."""
    path = folder / _FILES.replace("*", str(worker))
    with ExitStack() as stack:
        with suppress(OSError):  # No run fails for the lack of a heartbeat.
            for earlier in [path] if worker else list(folder.glob(_FILES)):
                earlier.unlink(missing_ok=True)
            descriptor = os.open(path, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600 if private else 0o644)
            stack.callback(os.close, descriptor)
            if _lock(descriptor):
                os.write(descriptor, _this_machine())
            ended = threading.Event()
            stack.callback(ended.set)
            threading.Thread(target=_beat, args=(path, ended), daemon=True).start()
        try:
            yield
        finally:
            # A locked file goes before its lock does, or it would look like a death. Windows removes no open file.
            if sys.platform == "win32":
                stack.close()
            with suppress(OSError):
                path.unlink()


@dataclass(frozen=True, kw_only=True)
class Heartbeat:
    """What a process's file shows. `time` is that of its last beat, by the clock of the file system."""

    name: str
    time: float
    # True only where that is certain, which is on the process's own machine.
    is_dead: bool


def heartbeats(folder: Path) -> Iterator[Heartbeat]:
    """The heartbeats in a run's folder. Nothing is written, and no process is held up."""
    for path in folder.glob(_FILES):
        if path.is_symlink() or not path.is_file():
            continue
        # Opening it makes a network file system look again, where a mere `stat` may be a minute old.
        with suppress(OSError), path.open("rb") as file:
            is_dead = file.read(100) == _this_machine() and _is_unlocked(file.fileno())
            yield Heartbeat(name=path.name, time=os.fstat(file.fileno()).st_mtime, is_dead=is_dead)
