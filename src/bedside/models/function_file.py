"""`--model FILE.py:FUNCTION`: a function in a user's Python file."""

import ast
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from bedside.core.encoding import digest
from bedside.core.errors import BedsideError, did_you_mean, some_of
from bedside.files.paths import expand_path
from bedside.files.plugins import loading
from bedside.models.function import FunctionModel
from bedside.models.settings import ModelSettings


def _imported_by(file: Path, root: Path) -> Iterator[Path]:
    """The Python files below `root` that a file's import statements name."""
    try:
        tree = ast.parse(file.read_bytes())
    except (SyntaxError, ValueError):  # Python reports it, if the file is ever imported.
        return
    for node in ast.walk(tree):
        if isinstance(node, ast.Import):
            start, names = root, [alias.name for alias in node.names]
        elif isinstance(node, ast.ImportFrom):
            start = file.parents[min(node.level, len(file.parents)) - 1] if node.level else root
            names = [f"{node.module or ''}.{alias.name}" for alias in node.names]
        else:
            continue
        for name in names:
            place = start
            for part in filter(None, name.split(".")):
                place /= part
                yield from filter(Path.is_file, (place.with_suffix(".py"), place / "__init__.py"))


def source_digest(path: Path) -> str:
    """A hash of a Python file, and of the modules beside it that it imports, directly or not."""
    file = path.resolve()
    found, waiting = {file}, [file]
    while waiting:
        new = set(_imported_by(waiting.pop(), file.parent)) - found
        found |= new
        waiting += new
    return digest([each.read_bytes().decode(errors="replace").splitlines() for each in sorted(found)])


class FileFunctionModel(FunctionModel):
    """A function that a command names. Its source decides which run it belongs to, unless it has a `revision`."""

    def __init__(self, name: str, spec: str, settings: ModelSettings, folder: Path) -> None:
        written, wanted = re.split(r"(?<=\.py)(?::(?=[^:/\\]*$)|$)", spec, maxsplit=1)
        path = folder / expand_path(written)
        with loading(path) as module:
            own = [
                key
                for key, value in vars(module).items()
                if callable(value) and getattr(value, "__module__", None) == module.__name__ and key[0] != "_"
            ]
            function = getattr(module, wanted, None)
        if not callable(function) or isinstance(function, type):
            problem = f'has no function "{wanted}".{did_you_mean(wanted, own)}' if wanted else "is a file."
            choices = f" It defines: {some_of(own)}." if own else ""
            raise BedsideError(f"{path} {problem}{choices}\nName a function of the messages: {written}:FUNCTION.")
        super().__init__(function, name, settings)
        self._file = f"{path.name}:{wanted}"
        self._fingerprint = {} if settings.revision else {"code": source_digest(path)}

    def identity(self) -> dict[str, Any]:
        return {**super().identity(), "name": self._file, "file": True}
