"""A user's Python file as a module."""

import sys
from pathlib import Path
from types import ModuleType

from bedside.core.encoding import text_digest
from bedside.files.text import read_text


def import_file(path: Path) -> ModuleType:
    """From the source each time: cached byte code can miss an edit made within the same second."""
    source, file = read_text(path), str(path.resolve())
    module = ModuleType(f"bedside_task_{text_digest(file, 8)}")
    module.__file__ = file
    sys.modules[module.__name__] = module
    if str(path.resolve().parent) not in sys.path:
        sys.path.append(str(path.resolve().parent))  # Its neighbours can be imported, as a script's can.
    exec(compile(source, file, "exec"), module.__dict__)
    return module
