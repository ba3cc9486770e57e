"""The word lists of `words.toml`, as patterns."""

import tomllib
from functools import cache
from pathlib import Path

import regex


@cache
def _lists() -> dict[str, list[str]]:
    return tomllib.loads(Path(__file__).with_name("words.toml").read_text(encoding="utf-8"))


@cache
def any_of(*names: str) -> regex.Pattern[str]:
    """A pattern for the phrases of these lists, as whole words."""
    phrases = "|".join(phrase for name in names for phrase in _lists()[name])
    return regex.compile(rf"(?<!\w)(?:{phrases})(?!\w)", regex.I)
