"""Tasks written in Python."""

import sys
from pathlib import Path
from types import ModuleType

from bedside.core.encoding import text_digest
from bedside.core.errors import BedsideError, describe_bug, did_you_mean
from bedside.core.task import Task
from bedside.files.text import read_text


def _import(path: Path) -> ModuleType:
    """From the source each time: cached byte code can miss an edit made within the same second."""
    source, file = read_text(path), str(path.resolve())
    module = ModuleType(f"bedside_task_{text_digest(file, 8)}")
    module.__file__ = file
    sys.modules[module.__name__] = module
    if str(path.resolve().parent) not in sys.path:
        sys.path.append(str(path.resolve().parent))  # Its neighbours can be imported, as a script's can.
    exec(compile(source, file, "exec"), module.__dict__)
    return module


def tasks_in_python_file(path: Path, wanted: str | None) -> list[Task]:
    """Every named Task that the file defines, or the one whose class or name is `wanted`."""
    try:
        module = _import(path)
        objects = [value for value in vars(module).values() if isinstance(value, Task)]
        classes = [
            value
            for value in vars(module).values()
            if isinstance(value, type) and issubclass(value, Task) and value.__module__ == module.__name__
        ]
        unused = [kind for kind in classes if hasattr(kind, "name") and kind not in map(type, objects)]
        tasks = objects + [kind() for kind in unused]
    except BedsideError:
        raise
    except Exception as error:
        raise BedsideError(f"{path} cannot be loaded: {describe_bug(error, quote=True)}.\nCorrect the file.") from error
    if not tasks:
        raise BedsideError(
            f'{path} defines no task. Add a subclass of bedside.Task with a name, as in name = "triage".'
        )
    chosen = [task for task in tasks if wanted in (None, type(task).__name__, getattr(task, "name", None))]
    if not chosen:
        names = [type(task).__name__ for task in tasks]
        raise BedsideError(
            f'{path} has no task "{wanted}".{did_you_mean(wanted or "", names)} It has: {", ".join(names)}.'
        )
    return chosen
