"""The tokens that every comparison is made on, and the bundled data files."""

import re
from collections.abc import Iterator
from functools import cache
from pathlib import Path
from typing import Any, Literal

from bedside.files.text import read_toml
from bedside.scoring.spelling import normalised

DATA = Path(__file__).with_name("data")

Language = Literal["en", "zh"]
Tokens = tuple[str, ...]

_TOKEN = re.compile(r"[\u4e00-\u9fff]|[^\W_\u4e00-\u9fff]+")
_HAN = re.compile(r"[\u4e00-\u9fff]")


@cache
def facts(name: str) -> dict[str, Any]:
    return read_toml(DATA / f"{name}.toml")


def tokens(text: str) -> Tokens:
    """Words, and single Chinese characters."""
    return tuple(_TOKEN.findall(normalised(text).casefold().replace("&", " and ")))


def language_of(text: str) -> Language:
    return "zh" if _HAN.search(text) else "en"


def places_of(run: Tokens, within: Tokens) -> Iterator[int]:
    return (start for start in range(len(within)) if run and within[start : start + len(run)] == run)
