"""The bundled data files, and the fuzzy matching that MIMIC-CDM uses throughout."""

from collections.abc import Callable, Sequence
from functools import cache
from pathlib import Path
from typing import Any

from rapidfuzz import process, utils

from bedside.files.text import read_toml

DATA = Path(__file__).with_name("data")

simplified = utils.default_process


@cache
def facts(name: str) -> dict[str, Any]:
    return read_toml(DATA / f"{name}.toml")


@cache
def stop_words() -> frozenset[str]:
    return frozenset(facts("labs")["stop_words"])


def best(query: str, choices: Sequence[str], scorer: Callable[..., float]) -> tuple[int, int]:
    """The place of the best of the `simplified` choices, the first on a tie, and its rounded score."""
    found = process.extractOne(query, choices, scorer=scorer) if (query := simplified(query)) else None
    return (found[2], round(found[1])) if found else (0, 0)
