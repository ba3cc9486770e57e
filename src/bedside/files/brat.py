"""A folder of brat annotations as rows: `id`, `text`, and `entities` with each span's text and type."""

import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from bedside.core.errors import BedsideError
from bedside.files.text import read_text

_SPAN = re.compile(r"T\S*\t(?P<type>\S+) (?P<start>\d+)[\d ;]+\t(?P<text>.+)")


def holds_brat(folder: Path) -> bool:
    return folder.is_dir() and any(folder.glob("*.ann"))


def _entities(path: Path) -> list[dict[str, str]]:
    """Only spans count: relations, attributes and notes have other letters than T."""
    spans = []
    for number, line in enumerate(read_text(path).split("\n"), 1):
        if line.startswith("T"):
            if not (span := _SPAN.fullmatch(line)):
                raise BedsideError(
                    f"{path}, line {number} is no brat span.\nWrite it as T1<tab>TYPE START END<tab>text."
                )
            spans.append(span)
    return [{"text": span["text"], "type": span["type"]} for span in sorted(spans, key=lambda span: int(span["start"]))]


def read(folder: Path, _known_names: object) -> Iterator[tuple[int, dict[str, Any]]]:
    for number, path in enumerate(sorted(folder.glob("[!.]*.ann")), 1):
        yield number, {"id": path.stem, "text": read_text(path.with_suffix(".txt")), "entities": _entities(path)}
