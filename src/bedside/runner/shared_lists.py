"""One list of wanted facts for each case, whichever system or repeat is judged.

A judge asked twice may list other facts, so a run takes the reply that a neighbouring run has to the very same call.
It is copied into the run's own journal. No other place ever holds it, and only a run with the same text can find it.
"""

import asyncio
import logging
from collections import defaultdict
from collections.abc import Awaitable, Callable
from contextlib import suppress
from functools import cached_property
from pathlib import Path

from bedside.core.calls import Reply
from bedside.core.errors import BedsideError
from bedside.runner.part import Part
from bedside.store.journal import Call
from bedside.store.manifest import FILE_NAME, read_manifest
from bedside.store.records import Records, reply_from

_log = logging.getLogger("bedside")

_DEFAULT_PLACE = Path("runs")


class SharedLists:
    """The lists for one part of the run in `folder`."""

    def __init__(self, folder: Path, part: Part) -> None:
        self._folder, self._part = folder, part
        self._named: set[Path] = set()
        self._locks: defaultdict[str, asyncio.Lock] = defaultdict(asyncio.Lock)
        self._for_repeats: dict[str, Reply] = {}

    @cached_property
    def _neighbours(self) -> list[tuple[Path, Records]]:
        """The journals of the same task and judge, in the runs beside this one and under runs/. The oldest is first."""
        own = self._folder.resolve()
        judges = self._part.jury.judges.keys() if self._part.jury else ()
        found = []
        for place in {own.parent, _DEFAULT_PLACE.resolve()}:
            for run in {file.parent for file in place.glob(f"*/{FILE_NAME}")} - {own}:
                with suppress(BedsideError, OSError):  # It is no run, or is not for us to read.
                    manifest = read_manifest(run)
                    found += [
                        (manifest.invocations[0].started, run, Records.unread(run, spec, all_calls=True))
                        for spec in manifest.parts
                        if spec.task == self._part.task.name and spec.models.keys() & judges
                    ]
        return [(run, records) for _, run, records in sorted(found, key=lambda each: each[:2])]

    def release(self) -> None:
        """Let go of the other runs' indexes until they are needed again."""
        vars(self).pop("_neighbours", None)

    def earlier(self, call: Call) -> Reply | None:
        """A neighbouring run's reply to this call. A blank one may be a server's fault, so it is not taken."""
        for run, records in self._neighbours:
            # That run may be at work, or another command may have rebuilt its journal.
            with suppress(OSError, ValueError, LookupError, TypeError), records:
                found = records.call(call.key) or records.read().call(call.key)
                if found and found["key"] == call.key and (reply := reply_from(found["reply"])).text:
                    if run not in self._named:
                        _log.info("%s: using the lists of wanted facts of %s.", self._part.task.name, run)
                        self._named.add(run)
                    return reply
        return None

    async def once(self, call: Call, get: Callable[[], Awaitable[Reply]]) -> Reply:
        """What `get` returns. The repeats of a case, which are judged side by side, wait for the first one's reply."""
        if self._part.repeats == 1:
            return await get()
        async with self._locks[call.key]:
            if call.key not in self._for_repeats:
                self._for_repeats[call.key] = await get()
            return self._for_repeats[call.key]
