"""A case's criteria, from a cell that holds them as JSON or as lines that someone has typed."""

import math
from collections.abc import Mapping
from typing import Any, NamedTuple

import regex

from bedside.catalog.single_turn.columns import BadCellError, structure_in
from bedside.core.items import AXIS, Item
from bedside.files.tables import as_text, column_key
from bedside.scoring.patterns import deferred

_LAYOUT = 'Give each criterion a line that ends in its points, as in "Asks about anticoagulants (+5)".'
_TEXT_KEYS, _POINTS_KEYS = ("criterion", "criterion_text", "text"), ("points", "weight")

_WIDE_BRACKETS = str.maketrans("（）【】", "()[]")
_MINUS = "-‐‑‒–—−－"
_SIGN = rf"[{_MINUS}+＋]"
_NUMBER = r"\d{1,4}(?:[.,]\d{1,2})?"
_UNIT = r"(?: ?(?:points?|pts?|marks?)\b\.?)"
_IN_BRACKETS = rf"[(\[](?:(?:points?|pts?|marks?|weight) ?[:=]? ?)?(?P<points>{_SIGN}? ?{_NUMBER}){_UNIT}?[)\]]"
_AFTER_POINTS = r"(?: ?[:|,\t] *| [-–—] +|\s+)"
_OPENING_NUMBER = deferred(rf"^(?P<points>{_NUMBER}){_AFTER_POINTS}(?=[\p{{Lu}}\p{{Lo}}])")
_OPENING_BRACKETS = deferred(rf"^{_IN_BRACKETS}{_AFTER_POINTS}?", regex.I)
# From the surest way to the least sure. A line's points are read in the first way that fits.
_WAYS_TO_GIVE_POINTS = [
    _OPENING_BRACKETS,  # (5) Asks
    deferred(rf"^(?P<points>{_SIGN}{_NUMBER}){_UNIT}?[.)]?{_AFTER_POINTS}", regex.I),  # +5 Asks
    deferred(rf"^(?P<points>{_NUMBER}){_UNIT}{_AFTER_POINTS}", regex.I),  # 5 points: Asks
    deferred(rf"{_IN_BRACKETS}\.?$", regex.I),  # Asks (5)
    deferred(rf"[:=,] *(?P<points>{_SIGN}{_NUMBER}|{_NUMBER}(?={_UNIT})){_UNIT}?\.?$", regex.I),  # Asks: +5
    deferred(rf"[|\t] *(?P<points>{_SIGN}?{_NUMBER})$"),  # Asks | 5
    _OPENING_NUMBER,  # 5 Asks
]
_BULLET = deferred(r"[•·*▪◦‣]\s*|(?P<sign>[-+−–])\s*+(?!\d)|(?P<ordinal>\d{1,2})[.)]\s+")
_DOUBTFUL_NUMBER = deferred(rf"^{_SIGN}? ?\d|(?:[:=] *|\s{_SIGN} ?){_NUMBER}\.?$|\d{_UNIT}$", regex.I)
_AXIS = deferred(rf"[(\[] *{AXIS} *[:=]([^()\[\]]{{1,40}})[)\]]", regex.I)
_NEXT_CRITERION = deferred(
    rf"[;|] *(?={_SIGN}{_NUMBER}[: ] *\p{{L}})|(?<=[(\[]{_SIGN}{_NUMBER}[)\]]) *[;|] *(?=\p{{L}})"
)
_MORE_POINTS = deferred(
    rf"[,.] {_SIGN}{_NUMBER}:? \p{{L}}|\s{_SIGN}{_NUMBER}:? \p{{Lu}}\p{{Ll}}|[(\[]{_SIGN}{_NUMBER}{_UNIT}?[)\]]"
)
_POINTS_BEFORE_MORE = deferred(rf"{_IN_BRACKETS} *[;|]", regex.I)
# The readers of tables refuse these in the languages that they know.
_FORMULA_ERROR = deferred(r"#\S{3,12}|Err:\d{3}")
# What Excel puts before a cell that begins with a sign, and what people put there to stop it.
_BEFORE_A_SIGN = deferred(rf"^['’=]\s*(?={_SIGN})")


class _Line(NamedTuple):
    text: str
    points: float | None
    is_signed: bool
    ordinal: float | None
    """The number that it opens with, where that may only count the lines."""
    has_dash: bool
    """Whether it opens with a dash that has no number."""
    tags: tuple[str, ...]


def _number(text: str) -> float:
    value = float(text.translate(str.maketrans(f"{_MINUS}＋,", f"{'-' * len(_MINUS)}+.", " ")))
    return int(value) if value.is_integer() else value


def _without(found: regex.Match[str]) -> str:
    return (found.string[: found.start()] + found.string[found.end() :]).strip().rstrip(":|=,").strip()


def _line(typed: str, number: int) -> _Line:
    text = _BEFORE_A_SIGN.sub("", _AXIS.sub("", typed).strip())
    ordinal, has_dash = None, False
    if bullet := _BULLET.match(text):
        text, ordinal, has_dash = text[bullet.end() :], bullet["ordinal"], bullet["sign"] not in (None, "+")
    found = next(filter(None, (way.search(text) for way in _WAYS_TO_GIVE_POINTS)), None)
    if found is None and _DOUBTFUL_NUMBER.search(text):
        raise BadCellError(f"line {number} has a number that may or may not be its points", _LAYOUT)
    if found is None and text.endswith((":", "：")):
        # Under "Must not:", each fault would earn a point.
        raise BadCellError(f"line {number} is a heading", f"Remove it, and give faults negative points. {_LAYOUT}")
    is_signed = bool(found and regex.match(_SIGN, found["points"]))
    if found:
        text = _without(found)
        if found.re.pattern in (_OPENING_NUMBER.pattern, _OPENING_BRACKETS.pattern) and not is_signed:
            ordinal = ordinal or found["points"]
    if _MORE_POINTS.search(text) or (not is_signed and _POINTS_BEFORE_MORE.search(text)):
        raise BadCellError(f"line {number} seems to give points twice, or to hold two criteria", _LAYOUT)
    return _Line(
        text=text,
        points=_number(found["points"]) if found else None,
        is_signed=is_signed,
        ordinal=_number(ordinal) if ordinal else None,
        has_dash=has_dash,
        tags=tuple(f"{AXIS}:{name.strip()}" for name in _AXIS.findall(typed)),
    )


def _typed(cell: str) -> list[Item]:
    pieces = (piece for line in cell.translate(_WIDE_BRACKETS).splitlines() for piece in _NEXT_CRITERION.split(line))
    lines = [_line(piece, number) for number, piece in enumerate(filter(str.strip, pieces), 1)]
    lacking = [number for number, line in enumerate(lines, 1) if line.points is None]
    if 0 < len(lacking) < len(lines):
        raise BadCellError(f"line {lacking[0]} has no points, and others have", _LAYOUT)
    if any(line.has_dash and not line.is_signed for line in lines) and not all(line.has_dash for line in lines):
        raise BadCellError('a "-" stands before some lines, and may be a bullet or mark a fault', _LAYOUT)
    ordinals = [line.ordinal for line in lines]
    is_counting = ordinals == list(range(1, len(lines) + 1))
    if lacking and any(ordinals) and not is_counting:
        raise BadCellError("the numbers before its lines do not count them, and may be points", _LAYOUT)
    if len(lines) > 1 and is_counting and all(line.ordinal == line.points and not line.is_signed for line in lines):
        raise BadCellError("its numbers may be points, or may only count the lines", _LAYOUT)
    return [Item(line.text, 1 if line.points is None else line.points, line.tags) for line in lines]


def _from_object(entry: Mapping[Any, Any], number: int) -> Item:
    fields = {column_key(str(key)): value for key, value in entry.items()}
    text, points = (next((fields[key] for key in keys if key in fields), None) for keys in (_TEXT_KEYS, _POINTS_KEYS))
    remedy = 'Write each as {"criterion": "Asks about anticoagulants", "points": 5}.'
    if not isinstance(text, str):
        raise BadCellError(f'criterion {number} has no text under "criterion"', remedy)
    try:
        value = _number(as_text(points))
    except (ValueError, OverflowError):
        value = math.nan
    if not math.isfinite(value):
        raise BadCellError(f'criterion {number} has no number under "points"', remedy)
    tags = fields.get("tags") or []
    tags = [*tags] if isinstance(tags, list) else [tags]
    if fields.get(AXIS):
        tags.append(f"{AXIS}:{as_text(fields[AXIS])}")
    return Item(text.strip(), value, tuple(map(as_text, tags)))


def _listed(value: Any) -> list[Item]:
    entries: list[Any] = [value] if isinstance(value, dict) else value
    if all(isinstance(entry, str) for entry in entries):
        return _typed("\n".join(" ".join(entry.splitlines()) for entry in entries))
    if not all(isinstance(entry, dict) for entry in entries):
        raise BadCellError("the list mixes kinds of entries", "Make every entry an object, or every entry a text.")
    return [_from_object(entry, number) for number, entry in enumerate(entries, 1)]


def criteria_in(cell: Any) -> tuple[Item, ...]:
    """The criteria in a cell. Raises BadCellError, which quotes nothing of it, if their points are in doubt."""
    if (value := structure_in(cell)) is not None:
        criteria = _listed(value)
    elif _FORMULA_ERROR.fullmatch(text := as_text(cell).strip()):
        raise BadCellError(
            f"it holds {text}, since the spreadsheet took a cell that begins with + or - for a formula",
            f"Type the criteria again. {_LAYOUT}",
        )
    else:
        criteria = _typed(text)
    if not criteria:
        raise BadCellError("there are no criteria", f"{_LAYOUT} A cell that begins with + or - may be saved as blank.")
    for number, criterion in enumerate(criteria, 1):
        if not regex.search(r"\p{L}", criterion.text):
            raise BadCellError(f"criterion {number} has no words", _LAYOUT)
        if not criterion.points:
            raise BadCellError(f"criterion {number} has 0 points, so it cannot count", "Give it points, or remove it.")
    if not any(criterion.points > 0 for criterion in criteria):
        raise BadCellError(
            "no criterion has positive points, so there is no score to earn", "Add one that a good answer would meet."
        )
    return tuple(criteria)
