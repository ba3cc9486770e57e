"""How large input may be. Each limit is far above real use, and is checked before the memory is spent."""

from typing import Any

from bedside.core.errors import BedsideError

MEBI = 1 << 20

# One row of a table, or one record of a JSON file, in characters.
ROW_CHARACTERS = 64 * MEBI
# A file that is read whole, such as a label list, a pickle or an unpacked workbook, in bytes.
WHOLE_FILE_BYTES = 1024 * MEBI
# A file that people type, such as a task file or a prompt template, in bytes.
TYPED_FILE_BYTES = 8 * MEBI
# One case's file, which a task file's `files` names, in bytes.
NOTE_BYTES = 64 * MEBI
# The body of a server's answer to one request, in bytes after any decompression.
REPLY_BYTES = 64 * MEBI
# Lists and objects inside one another.
NESTING = 100
COLUMNS = 16_384
# All that one .zip or .gz unpacks to, in bytes.
UNPACKED_BYTES = 64 * 1024 * MEBI
# Text packs about 5 to 1, and an archive bomb 1,000 to 1. The ratio counts above a size that is harmless anyway.
PACKING_RATIO, PACKING_RATIO_FROM_BYTES = 200, 64 * MEBI

_CONTAINERS = (dict, list, tuple, set, frozenset)


def size_text(size: int) -> str:
    return f"{size / (1024 * MEBI):,.4g} GiB" if size >= 1024 * MEBI else f"{size / MEBI:,.4g} MiB"


def row_too_long(place: str) -> BedsideError:
    return BedsideError(
        f"{place}: the row is longer than the limit of {ROW_CHARACTERS:,} characters.\n"
        "Look for a quote or a bracket that is never closed, or shorten the row."
    )


def too_many_columns(place: str) -> BedsideError:
    return BedsideError(
        f"{place}: the row has more than the limit of {COLUMNS:,} columns.\n"
        "Give each case a row of its own, and remove the columns that are not needed."
    )


def too_deep(place: str) -> BedsideError:
    return BedsideError(f"{place}: the values are nested too deeply, past the limit of {NESTING} levels. Flatten them.")


def check_size(name: object, size: int, limit: int) -> None:
    if size > limit:
        raise BedsideError(
            f"{name} is larger than the limit of {size_text(limit)} for a file of its kind.\n"
            "Check that it is the right file. Large data can be CSV or JSONL, which are read a row at a time."
        )


def check_unpacked(name: object, unpacked: int, packed: int, limit: int = UNPACKED_BYTES) -> None:
    """Refuse an archive that unpacks to more than `limit` bytes, or grows as an archive bomb does."""
    if unpacked > limit:
        problem = f"unpacks to more than the limit of {size_text(limit)}"
    elif unpacked > max(PACKING_RATIO_FROM_BYTES, PACKING_RATIO * packed):
        problem = f"unpacks to more than the limit of {PACKING_RATIO} times its size, as an archive bomb does"
    else:
        return
    raise BedsideError(f"{name} {problem}.\nIf you trust it, unpack it yourself, or save its rows as CSV or JSONL.")


def is_too_deep(value: Any, most_values: float = float("inf")) -> bool:
    """Whether lists and objects are nested past the limit.

    `most_values` ends the walk through a pickle, whose containers can hold one another many times over.
    """
    level = [value] if isinstance(value, _CONTAINERS) else []
    for _ in range(NESTING):
        if not level:
            return False
        if (most_values := most_values - sum(map(len, level))) < 0:
            return True
        level = [
            inner
            for outer in level
            for inner in (outer.values() if isinstance(outer, dict) else outer)
            if isinstance(inner, _CONTAINERS)
        ]
    return bool(level)
