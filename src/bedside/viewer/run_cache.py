"""The served folder: its runs and reviews, and what has been worked out about them. Nothing here writes."""

import time
from collections.abc import Callable, Hashable
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TypeVar, cast

from bedside.core.encoding import well_formed
from bedside.core.errors import BedsideError
from bedside.review.folder import FILE_NAME as REVIEW_FILE
from bedside.review.folder import RATERS, RATINGS, find_reviews
from bedside.store.manifest import FILE_NAME, find_runs, read_manifest
from bedside.viewer.part_index import PartIndex
from bedside.viewer.parts import ServedPart, ServedRun, file_mark, require_inside

T = TypeVar("T")

_MOST_UNITS, _MOST_INDEXES = 1_000_000, 200
_MOST_MEMOS = 20_000
# While a run goes on, work that takes longer than this may use a fifth of the time.
_SLOW_SECONDS, _REST_FACTOR = 1.0, 4


@dataclass(frozen=True)
class _Memo:
    version: object
    value: Any
    good_until: float


class RunCache:
    """The runs and reviews in the served folder, with their indexes and the results that were worked out."""

    def __init__(self, path: Path) -> None:
        if not path.is_dir():
            problem = "is a file" if path.exists() else "does not exist"
            raise BedsideError(f"{path} {problem}. Name a run's folder, or a folder with runs in it.")
        self.title, self._root = str(path), path.resolve()
        self._folders: dict[str, Path] = {}
        self._runs: dict[str, ServedRun] = {}
        self._indexes: dict[Hashable, PartIndex] = {}
        self._in_use: list[PartIndex] = []
        self._memos: dict[Hashable, _Memo] = {}

    def _name_of(self, folder: Path) -> str:
        return well_formed(folder.relative_to(self._root).as_posix() if folder != self._root else folder.name)

    def names(self) -> list[str]:
        """The names of the runs.

        Addresses hold these names, which are only ever looked up, and never joined to a path.
        """
        self._folders = {self._name_of(folder): folder for folder in find_runs(self._root)}
        return list(self._folders)

    def run(self, name: str) -> ServedRun | None:
        if name not in self._folders and name not in self.names():
            return None
        folder = self._folders[name]
        if not (folder.resolve().is_relative_to(self._root) and (folder / FILE_NAME).exists()):
            return None
        require_inside(folder / FILE_NAME, self._root)
        mark = file_mark(folder / FILE_NAME)
        if name not in self._runs or self._runs[name].mark != mark:
            self._runs[name] = ServedRun(folder, read_manifest(folder), name, mark, self._root)
        return self._runs[name]

    def review_mark(self, folder: Path) -> object:
        """A value that changes when the review's files do."""
        paths = [folder / name for name in (REVIEW_FILE, RATINGS, RATERS)]
        for path in paths:
            require_inside(path, self._root)
        return [file_mark(path) for path in paths]

    def reviews(self) -> dict[str, Path]:
        return {self._name_of(folder): folder for folder in find_reviews(self._root)}

    def index(self, part: ServedPart, deadline: float) -> PartIndex:
        index = self._indexes.pop(part.key, None)
        if index is None or not index.follows(part):
            index = PartIndex(part)
        self._indexes[part.key] = index
        self._in_use.append(index)
        while len(self._indexes) > 2 and (
            len(self._indexes) > _MOST_INDEXES or sum(each.table.size for each in self._indexes.values()) > _MOST_UNITS
        ):
            del self._indexes[next(iter(self._indexes))]
        index.catch_up(deadline)
        return index

    def close_files(self) -> None:
        while self._in_use:
            self._in_use.pop().journal.close()

    def recalled(self, key: Hashable, version: object) -> Any:
        """What `remembered` has for this version, if anything."""
        memo = self._memos.get(key)
        return memo.value if memo and memo.version == version else None

    def remembered(self, key: Hashable, version: object, work: Callable[[], T], *, may_lag: bool) -> T:
        memo, started = self._memos.get(key), time.monotonic()
        if memo is None or (memo.version != version and not (may_lag and started < memo.good_until)):
            value = work()
            seconds = time.monotonic() - started
            if len(self._memos) >= _MOST_MEMOS:
                self._memos.clear()
            rest = _REST_FACTOR * seconds if seconds > _SLOW_SECONDS else 0.0
            memo = _Memo(version, value, time.monotonic() + rest)
            self._memos[key] = memo
        return cast(T, memo.value)
