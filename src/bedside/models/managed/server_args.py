"""server_args=: the flags that a user adds to a server's command."""

import os
import re
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from bedside.core.errors import BedsideError
from bedside.models.weights import fingerprint_of_files

_FLAG = re.compile(r"(--?[A-Za-z][\w-]*)(?:=(.*))?", re.S)
# What parts the paths in a value, as in `a.gguf,b.gguf`, `a.gguf:0.5` and `name=folder`.
_SEPARATORS = re.compile(r"([,=]|:(?![\\/]))")


@dataclass(frozen=True)
class _Flag:
    name: str
    values: list[str]


class ServerArgs:
    """A user's flags, each with its values."""

    def __init__(self, words: Sequence[str], refused: Mapping[str, str]) -> None:
        """`refused` has the flags that Bedside sets or relies on, each with what to do instead."""
        self.words = list(words)
        self._flags: list[_Flag] = []
        for word in words:
            if found := _FLAG.fullmatch(word):
                self._flags.append(_Flag(found[1].replace("_", "-"), [] if found[2] is None else [found[2]]))
            elif word.startswith("--"):  # One key of a table, as in --hf-overrides.rope_theta=1e6.
                self._flags.append(_Flag(word, []))
            elif self._flags:
                self._flags[-1].values.append(word)
            else:
                raise BedsideError("server_args should begin with a flag, as in server_args='--flag value'.")
        for flag in self._flags:
            if flag.name in refused:
                raise BedsideError(f"server_args cannot hold {flag.name}. {refused[flag.name]}")

    def has(self, *names: str) -> bool:
        return any(flag.name in names for flag in self._flags)

    def value(self, name: str) -> str | None:
        """The value that counts for a flag, which is its last."""
        return next((flag.values[-1] for flag in reversed(self._flags) if flag.name == name and flag.values), None)

    def identity(self, without: Collection[str], folder: Path) -> list[str]:
        """The flags that may change a reply, which are all but those named. A file is known by its content."""
        flags = sorted((flag for flag in self._flags if flag.name not in without), key=lambda flag: flag.name)
        return [word for flag in flags for word in (flag.name, *(_by_content(value, folder) for value in flag.values))]


def _by_content(value: str, folder: Path) -> str:
    """The value with the name and fingerprint of each file or folder in place of its path."""

    def known_as(piece: str) -> str:
        path = folder / piece
        # A bare word, such as `auto`, is no path even if something in the folder has that name.
        if not (re.search(r"[./\\]", piece) and os.path.exists(path)):  # noqa: PTH110  (Path's raises for long text.)
            return piece
        files = [each for each in path.iterdir() if each.is_file()] if path.is_dir() else [path]
        return f"{path.name}@{fingerprint_of_files(files)[:12]}"

    return "".join(map(known_as, _SEPARATORS.split(value)))
