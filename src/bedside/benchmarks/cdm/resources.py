"""MIMIC-CDM's bundled data files and prompts, and the fuzzy matching by which names are looked up in them."""

from collections.abc import Callable, Sequence
from functools import cache
from pathlib import Path
from typing import Any, Literal, get_args

from rapidfuzz import process, utils

from bedside.files.prompts import Prompts
from bedside.files.text import read_toml
from bedside.interviews.patient import prompt_tables

DATA = Path(__file__).with_name("data")

simplified = utils.default_process

TemplateName = Literal[
    "VANILLA", "NOSYSTEM", "NOUSER", "NOSYSTEMNOUSER", "MINIMALSYSTEM", "NOMEDICAL", "SERIOUS", "ACUTE",
    "NOFINAL", "MAINDIAGNOSIS", "PRIMARYDIAGNOSIS", "NOPROMPT", "SECTION", "TOP3", "COT",
]  # fmt: skip
TEMPLATES = get_args(TemplateName)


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


def load_prompts(own: Path | None) -> Prompts:
    built_in = facts("prompts") | prompt_tables()
    tables = built_in | {name: built_in["VANILLA"] | built_in[name] for name in TEMPLATES}
    return Prompts(tables, own, {"history", "question", "evidence", "reasoning", "reference"})
