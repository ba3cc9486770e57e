"""Units of measure: which one a text names, and the conversion between two of one dimension."""

import tomllib
from dataclasses import dataclass, replace
from fractions import Fraction
from functools import cache, lru_cache
from math import prod
from pathlib import Path
from typing import Any

import regex

from bedside.scoring.patterns import deferred
from bedside.scoring.text.lexicon import IS_UNSPACED
from bedside.scoring.text.numerals import plain_numbers

_NAME = (
    r"(?:mm ?hg|cm ?h2o|(?:[°o] ?|deg(?:rees?)? )(?:celsius|fahrenheit|[cf])\b|per ?cent\b|[%‰]"
    r"|(?:square|sq\.?|cubic) \p{L}{1,12}+|\p{L}{1,20}+(?:\^?[23](?![\d.]\d|\d))?)"
)
# As in "mg", "mg/kg/day", "mg per dL", "mL/min/1.73 m2", "/µL" and "x10^9/L".
UNIT = (
    rf"(?:[x×] ?)?(?:10[\^*]\{{?(?P<power>\d{{1,2}})\}}? ?)?(?P<top>(?!per (?!cent)){_NAME})?"
    rf"(?:(?: ?/ ?| ?\bper )(?P<amount>(?:\d{{1,4}}(?:\.\d{{1,3}})?)?) ?(?P<bottom>{_NAME})){{0,3}}"
)
_UNIT = deferred(UNIT, regex.I)
_DEGREES = deferred(r"^(?:[°o] ?|deg(?:rees?)? )(?=[cf]$|celsius|fahrenheit)")
_POWER_IN_WORDS = deferred(r"(?:(?P<square>square|sq\.?)|cubic) (.*)")
_LONGEST_UNSPACED_NAME = 3
_DIGITS_KEPT = 12
_A_DAY = 86_400


@dataclass(frozen=True)
class Unit:
    """A unit's dimension, such as ("mass", "volume") for mg/dL, and its size in that dimension."""

    dimension: tuple[str, ...]
    size: Fraction = Fraction(1)
    zero: int = 0
    is_known: bool = True
    """False for a word that the table lacks, which is the same only as itself."""
    each_time: "Unit | None" = None
    """The mg of mg/day or mg/dose, since whoever asks for a dose in mg means that number."""

    def converted(self, value: float, wanted: "Unit") -> float | None:
        """The value in the `wanted` unit. None if that takes more than arithmetic, as mmol/L to mg/dL does."""
        if self.dimension != wanted.dimension:
            return self.each_time.converted(value, wanted) if self.each_time else None
        size = self.size / wanted.size
        if size == 1 and self.zero == wanted.zero:
            return value
        return float(f"{float((Fraction(str(value)) - self.zero) * size + wanted.zero):.{_DIGITS_KEPT}g}")


@cache
def _table() -> dict[str, Any]:
    return tomllib.loads(Path(__file__).with_name("units.toml").read_text(encoding="utf-8"))


@cache
def _by_name() -> dict[str, Unit]:
    units: dict[str, Unit] = {}
    for dimension, rows in _table()["dimensions"].items():
        for size, *names in rows:
            units |= dict.fromkeys(names, Unit((dimension,), Fraction(size), _table()["zeros"].get(names[0], 0)))
    return units


def _named(name: str) -> Unit:
    """The unit with this name, which has no slash."""
    if name in _table()["short"]:
        return unit_of(_table()["short"][name]) or Unit((name,))
    if name in _table()["unclear"]:
        return Unit((name,))
    key = name.casefold()
    if (in_words := _POWER_IN_WORDS.fullmatch(key)) and (side := _named(in_words[2])).dimension == ("length",):
        return Unit(("area",), side.size**2) if in_words["square"] else Unit(("volume",), 1000 * side.size**3)
    key = _DEGREES.sub("", key).replace(" ", "").replace("^", "")
    spellings = [key, key.removesuffix("s")]
    if IS_UNSPACED.match(key):  # The next word follows without a space.
        spellings += [key[:length] for length in range(_LONGEST_UNSPACED_NAME, 0, -1)]
    known = next((_by_name()[each] for each in spellings if each in _by_name()), None)
    return known or Unit((key.removesuffix("s"),), is_known=False)


def unit_in(found: regex.Match[str]) -> Unit | None:
    """The unit in a match of the pattern `UNIT`. None if the match holds none."""
    bottoms = [_named(name) for name in found.captures("bottom")]
    if not (found["top"] or bottoms):
        return None
    top = _named(found["top"]) if found["top"] else Unit(("count",))
    top = replace(top, size=top.size * 10 ** int(found["power"] or 0))
    if not bottoms:
        return top
    size = prod(
        (Fraction(amount or 1) or 1) * each.size for amount, each in zip(found.captures("amount"), bottoms, strict=True)
    )
    is_each_time = len(bottoms) == 1 and (bottoms[0].dimension, size) in ((("dose",), 1), (("time",), _A_DAY))
    dimension = (*top.dimension, *sorted("/".join(each.dimension) for each in bottoms))
    return Unit(dimension, top.size / size, each_time=top if is_each_time else None)


@lru_cache(maxsize=1024)
def unit_of(text: str) -> Unit | None:
    """The unit that the whole text names. None if it has not the form of one."""
    found = _UNIT.fullmatch(plain_numbers(text))
    return unit_in(found) if found else None


def known_unit(text: str) -> Unit | None:
    """The unit that the whole text names, unless it is just any word."""
    unit = unit_of(text)
    return unit if unit and unit.is_known else None


def unit_of_name(name: str) -> str | None:
    """The unit in which a name such as `size_mm` ends."""
    stem, _, ending = name.rpartition("_")
    before = stem.rpartition("_")[2].casefold()
    # Not the denominator of `dose_mg_per_kg` or `psa_ng_ml`, nor the end of `pack_years` or `pain_24_hours`.
    is_whole = bool(stem) and before not in ("per", "pack") and not before.isdigit() and not known_unit(before)
    return ending if is_whole and ending.casefold() in _table()["endings"] else None
