"""A part's journal as it is to be after an edit of its data: the stored calls, with new records of the cases.

The new records wait in memory, so a dry run can use them without writing, and a refusal leaves the run as it was.
"""

import os
from collections.abc import Callable, Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any, Self

from bedside.core.encoding import from_json
from bedside.files.output import make_folder, replacing
from bedside.store.journal import JOURNALS, Journal
from bedside.store.manifest import PartSpec
from bedside.store.records import Records

# These refer to a case by its place among the selected ones, which an edit changes.
_OF_CASES = ("case", "verdict", "reading")
_CALLS_AND_TEXTS = (b'{"type":"call"', b'{"type":"text"', b'{"type":"conversation"')
_FIRST_IN_MEMORY = -2  # Places in files are from 0 upward, and -1 is no place.


class _DraftJournal(Journal):
    """A journal that hands its lines on, and writes none."""

    def __init__(self, take: Callable[[bytes], None]) -> None:
        super().__init__(Path(), private=True)
        self._take = take

    def _append(self, lines: list[bytes]) -> None:
        for line in lines:
            self._take(line)


class Draft(Records):
    """An index of the calls in a part's journals, and of whatever is then added to `journal`."""

    journal: Journal
    _lines: list[bytes]

    @classmethod
    def of(cls, folder: Path, earlier: PartSpec, spec: PartSpec) -> Self:
        """A draft of the part `spec`, from the journals of the `earlier` one."""
        in_place = spec.model_copy(update={"folder": earlier.folder})
        draft = cls.unread(folder, in_place, all_calls=True, texts=spec.judges_read_calls)
        draft._lines, draft.journal = [], _DraftJournal(draft._add)
        return draft.read()

    def _add(self, line: bytes) -> None:
        self._index(from_json(line), _FIRST_IN_MEMORY - len(self._lines))
        self._lines.append(line)

    def _index(self, record: Any, place: int) -> int | None:
        return None if place >= 0 and record["type"] in _OF_CASES else super()._index(record, place)

    def _at(self, place: int) -> Any:
        return super()._at(place) if place >= 0 else from_json(self._lines[_FIRST_IN_MEMORY - place])

    def _stored_lines(self) -> Iterator[bytes]:
        for path in self._paths:
            with path.open("rb") as file:
                yield from (line for line in file if line.endswith(b"\n") and not _is_of_a_case(line))

    def write(self, part: Path, *, private: bool) -> None:
        """Write the whole journal into a part's new folder, in place of any that a crash has left there."""
        remove_part(part)
        make_folder(part, private=private)
        with replacing(part / JOURNALS.replace("*", "0"), private=private) as scratch, scratch.open("wb") as file:
            file.writelines(self._stored_lines())
            file.writelines(line + b"\n" for line in self._lines)
        _sync_folder(part)


def _is_of_a_case(line: bytes) -> bool:
    if line.startswith(_CALLS_AND_TEXTS):
        return False
    try:
        return from_json(line)["type"] in _OF_CASES
    except (ValueError, LookupError, TypeError):
        return False  # A damaged line may be a reply that someone can mend.


def _sync_folder(folder: Path) -> None:
    """Have the names in a folder reach the disk. A new journal and its manifest must, before the old journal goes."""
    with suppress(OSError):  # Windows cannot open a folder, and has no need to.
        descriptor = os.open(folder, os.O_RDONLY)
        try:
            os.fsync(descriptor)
        finally:
            os.close(descriptor)


def remove_part(part: Path) -> None:
    """Delete a part's journals and tallies, and its folder unless someone has put other files there."""
    if not part.is_dir():
        return
    _sync_folder(part.parent)
    for path in (*part.glob(JOURNALS), *part.glob("tallies-*.jsonl")):
        path.unlink()
    with suppress(OSError):
        part.rmdir()
