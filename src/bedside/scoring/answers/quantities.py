"""The numbers of a text, each converted from the unit that it is given in."""

from collections.abc import Mapping
from fractions import Fraction
from math import log10
from typing import Any, NamedTuple

import regex

from bedside.scoring.answers.units import UNIT, Unit, known_unit, unit_in, unit_of
from bedside.scoring.patterns import deferred
from bedside.scoring.text.json_fields import ANSWER_KEYS, is_beside_answer
from bedside.scoring.text.loose_json import json_objects
from bedside.scoring.text.numerals import number_places
from bedside.scoring.text.prose import Place, Prose

# The value of a place whose unit cannot be converted. It stays a place, or a lesser number could pass for the answer.
IN_ANOTHER_UNIT = "in another unit"

_UNIT_FOLLOWS = deferred(rf"[ -]?(?P<bracket>[(\[])?{UNIT}(?(bracket)[)\]])", regex.I)
_POWER_OF_TEN = deferred(r"10\^\{?(-?\d{1,2})\}?$")
_TITLE_PRECEDES = deferred(r"(?<=([^\n:=,;{]{1,60})(?:[:=]|\bis) ?[\"']?)")
_IN_TITLE = deferred(r"[(\[](?:in )?([^()\[\]]{1,25})[)\]]\W*$|\bin (\S{1,25}?)\W*$", regex.I)
_PERIODS = ("second", "minute", "hour", "day", "week", "month", "year")
_CAMEL_CASE = deferred(r"(?<=\p{Ll}{2})(?=\p{Lu})")
_SENTENCE_ENDS = deferred(r"[.\"')]{0,3}(?:\n|$)")
_IN_AS_PREPOSITION = deferred(r" (?!by\b|x )\p{L}")
# In "1.2 x 0.8 cm", the unit is of both numbers.
_SHARES_UNIT = deferred(r" ?(?:[x×–-]|by|to|and|or) ?", regex.I)
_ADDS_UP = deferred(r"\.?,?(?: and| \+)? ?", regex.I)


class _Quantity(NamedTuple):
    place: Place
    unit: Unit | None
    # Where its unit ends.
    end: int


def unit_in_title(title: str) -> tuple[Unit | None, str]:
    """The unit with which a title such as "Size (cm)", "size in cm" or "psa_ng_ml" ends, and the rest of the title."""
    if (found := _IN_TITLE.search(title)) and (unit := known_unit(found[1] or found[2])):
        return unit, title[: found.start()]
    words = regex.findall(r"[^\s_\"',]+", _CAMEL_CASE.sub(" ", title))
    names: list[str] = []
    # One letter, as in "stage_m" or "hep_c", is a unit only in a ratio.
    while len(words) > 1 and (words[-1].casefold() == "per" or known_unit(words[-1])):
        names.insert(0, words.pop())
    # In "weight at 12 months" and "dose on the first day", the last word is no unit of the value.
    if not names or words[-1][0].isdigit() or _names_a_time(names):
        return None, title
    opening = "/" if names[0].casefold() == "per" else ""
    names = [name for name in names if name.casefold() not in ("per", "in", "unit", "units", "cell", "cells")]
    unit = known_unit(opening + "/".join(names)) if len("".join(names)) > 1 else None
    return (unit, " ".join(words)) if unit else (None, title)


def _names_a_time(names: list[str]) -> bool:
    """Whether a title ends in one period, as "dose per day" does. A unit would be in the plural, as in "stay_days"."""
    return names[-1].casefold() in _PERIODS and all(name.casefold() in ("per", "second") for name in names[:-1])


def unit_in_json(reply: str) -> Unit | None:
    """The unit that JSON gives apart from its number, as {"value": 1.2, "unit": "cm"} and {"size_cm": 1.2} do."""
    fields: Any = next(reversed(list(json_objects(reply))), None)
    unit = None
    while isinstance(fields, Mapping):
        keys = [key for key in fields if key.casefold() in ANSWER_KEYS]
        keys = keys or [key for key in fields if not is_beside_answer(key)]
        if len(keys) != 1:
            break
        named = (
            text for key, text in fields.items() if key.casefold().rstrip("s") in ("unit", f"{keys[0]}_unit".casefold())
        )
        text = next(named, None)
        unit = (unit_of(text) if isinstance(text, str) else None) or unit_in_title(keys[0])[0] or unit
        fields = fields[keys[0]]
    return unit


def _unit_after(prose: Prose, place: Place, wanted: Unit) -> _Quantity:
    text = prose.text
    found = _UNIT_FOLLOWS.match(text, place.end)
    unit = found and unit_in(found)
    if not (found and unit) or (found["top"] == "in" and _IN_AS_PREPOSITION.match(text, found.end())):
        return _Quantity(place, None, place.end)
    if not unit.is_known and unit.dimension != wanted.dimension:
        # A word that closes the sentence may be a unit that the table lacks. Any other is just the next word.
        is_last = _SENTENCE_ENDS.match(text, found.end()) and not any(w.cues for w in prose.words(*found.span("top")))
        return _Quantity(place, unit if is_last and not found["bracket"] else None, place.end)
    # In "4.5 x 10^9/L", the place has the power of ten and its value does not.
    power = _POWER_OF_TEN.search(text, place.start, place.end)
    if power and (not found["top"] or found["top"].casefold() == "cells"):
        unit = Unit(unit.dimension, unit.size * Fraction(10) ** int(power[1]))
    return _Quantity(place, unit, found.end())


def _with_units(prose: Prose, wanted: Unit) -> list[_Quantity]:
    """The numbers, each with the unit that follows it, that it shares with the next number, or that its title has."""
    quantities = [_unit_after(prose, place, wanted) for place in number_places(prose)]
    for index in reversed(range(len(quantities))):
        place, unit, end = quantities[index]
        following = quantities[index + 1 : index + 2]
        if unit is None and following and _SHARES_UNIT.fullmatch(prose.text, end, following[0].place.start):
            unit = following[0].unit
        if unit is None and (title := _TITLE_PRECEDES.match(prose.text, place.start)):
            unit = unit_in_title(title[1])[0]
        quantities[index] = _Quantity(place, unit, end)
    return quantities


def _adds_to(earlier: _Quantity, later: _Quantity, text: str) -> bool:
    """Whether two numbers make one quantity, as in "5 ft 10 in" and "2 h 30 min"."""
    large, small = earlier.unit, later.unit
    if not (
        large
        and small
        and large.dimension == small.dimension
        and _ADDS_UP.fullmatch(text, earlier.end, later.place.start)
    ):
        return False
    # Nobody adds metric units so: "1 cm, 3 mm" is two measurements.
    is_metric = log10(large.size / small.size).is_integer()
    return not is_metric and (later.place.value or 0) * small.size < large.size and large.zero == small.zero


def quantity_places(prose: Prose, wanted: Unit, given: Unit | None = None) -> list[Place]:
    """Where a text has a number, with its value in the `wanted` unit.

    A number without a unit is in the one `given` apart from the text, or else in the wanted one.
    """
    places: list[Place] = []
    earlier = None
    for quantity in _with_units(prose, wanted):
        value, start, end = quantity.place
        if value is not None and (unit := quantity.unit or given):
            value = unit.converted(value, wanted)
            value = IN_ANOTHER_UNIT if value is None else value
        are_numbers = places and isinstance(value, float) and isinstance(places[-1].value, float)
        if earlier and are_numbers and _adds_to(earlier, quantity, prose.text):
            first = places.pop()
            value, start = first.value + value, first.start
        places.append(Place(value, start, end))
        earlier = quantity
    return places
