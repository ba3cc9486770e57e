"""Replies that another run of the same study has paid for, which a run takes in place of asking again."""

import logging
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

from bedside.core.calls import Outcome, Reply
from bedside.core.encoding import digest
from bedside.core.errors import BedsideError, pluralize
from bedside.runner.part import Part
from bedside.store.journal import Call
from bedside.store.manifest import FILE_NAME, Manifest, PartSpec, read_manifest
from bedside.store.records import Records, reply_from

_log = logging.getLogger("bedside")


class _Journal(NamedTuple):
    """A part of another run, with the index of its calls."""

    run: Path
    spec: PartSpec
    records: Records


def _is_repeatable(part: Part, call: Call) -> bool:
    """Whether the call is one to pay for, and asks for a definite reply. A draw without a seed is meant to differ."""
    decoding = call.request.decoding
    return part.models[call.role].generates and (decoding.get("temperature") == 0 or "seed" in decoding)


def _is_reusable(reply: Reply) -> bool:
    """A blank reply may be a server's fault. An agent's session has moved on since, and cannot be taken up again."""
    return not reply.session and (reply.outcome in (Outcome.OK, Outcome.REFUSED) or bool(reply.text))


def _conditions(spec: PartSpec, role: str) -> object:
    """What shapes a role's replies beside the call's key. A token limit that the user chose leaves no room to think."""
    model = spec.models.get(role)
    return model and (model.name, model.context_length, spec.addresses.get(role), spec.chosen, spec.access)


class EarlierReplies:
    """The journals of these runs, as far as they have been written. Each is read once, when it is first of use."""

    def __init__(self, folders: Iterable[Path]) -> None:
        self._folders = list(folders)
        self._manifests: dict[Path, tuple[int, Manifest]] = {}
        self._model = ""
        self._indexes: dict[Path, Records] = {}
        self._planned: set[str] = set()

    def _manifest(self, folder: Path) -> Manifest | None:
        with suppress(BedsideError, OSError):  # It has not begun, or is not for us to read.
            changed = (folder / FILE_NAME).stat().st_mtime_ns
            if folder not in self._manifests or self._manifests[folder][0] != changed:
                self._manifests[folder] = changed, read_manifest(folder)
            return self._manifests[folder][1]
        return None

    def journals_like(self, own: PartSpec, but: Path) -> Iterator[_Journal]:
        """The other runs' parts that have the same task and model."""
        if own.model != self._model:  # A study goes model by model.
            self._model, self._indexes = own.model, {}
        for folder in self._folders:
            manifest = None if folder == but else self._manifest(folder)
            for spec in manifest.parts if manifest else ():
                if spec.task == own.task and spec.model == own.model:
                    place = folder / spec.folder
                    if place not in self._indexes:
                        self._indexes[place] = Records.unread(folder, spec, all_calls=True)
                    with suppress(OSError):
                        self._indexes[place].read()
                    yield _Journal(folder, spec, self._indexes[place])

    def plan(self, mark: str) -> bool:
        """Note a call that a dry run has come to, and say whether an earlier run of the study would make it."""
        is_known = mark in self._planned
        self._planned.add(mark)
        return is_known


class PartReuse:
    """What one part of the run in `folder` may take from the other runs."""

    def __init__(self, earlier: EarlierReplies, folder: Path, part: Part) -> None:
        self._earlier, self._folder, self._part = earlier, folder, part
        self._history: dict[tuple[str, int], str] = {}
        self._journals: list[_Journal] | None = None
        self._reused: Counter[Path] = Counter()

    @cached_property
    def _spec(self) -> PartSpec:
        return self._part.spec("-")

    def release(self) -> None:
        """Let go of the other runs' indexes until they are needed again, and say what they gave."""
        for run, count in self._reused.items():
            _log.info("%s: %s had been made by %s already.", self._part.task.name, pluralize(count, "call"), run)
        self._journals = None
        self._reused.clear()

    def reply(self, call: Call, admits: Callable[[Reply], bool] = lambda _: True) -> Reply | None:
        """The reply that the same model gave to the same request for the same case, if another run has it."""
        if not _is_repeatable(self._part, call):
            return None
        if self._journals is None:
            self._journals = list(self._earlier.journals_like(self._spec, but=self._folder))
        conditions = _conditions(self._spec, call.role)
        for run, spec, records in self._journals:
            # Another command may have merged or rebuilt that journal since it was indexed.
            with suppress(OSError, ValueError, LookupError, TypeError), records:
                found = records.call(call.key)
                is_same = found and found["key"] == call.key and _conditions(spec, call.role) == conditions
                if found and is_same and _is_reusable(reply := reply_from(found["reply"])) and admits(reply):
                    self._reused[run] += 1
                    return reply
        return None

    def is_planned_earlier(self, call: Call) -> bool:
        """In a dry run, whether an earlier run would make this call.

        Placeholders make later calls look alike that real replies would not, so a case's earlier calls count too.
        """
        attempt = call.slot.case, call.slot.repeat
        conditions = _conditions(self._spec, call.role)
        self._history[attempt] = digest([self._history.get(attempt), self._spec.task, conditions, call.key])
        return _is_repeatable(self._part, call) and self._earlier.plan(self._history[attempt])
