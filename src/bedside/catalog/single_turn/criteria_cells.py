"""A case's criteria, from a cell that holds them as JSON or as lines that someone has typed."""

import math
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import regex

from bedside.catalog.single_turn.columns import BadCellError, structure_in
from bedside.core.items import AXIS, Item
from bedside.files.tables import as_text, column_key

_LAYOUT = 'Give each criterion a line that ends in its points, as in "Asks about anticoagulants (+5)".'
_TEXT_KEYS, _POINTS_KEYS = ("criterion", "criterion_text", "text"), ("points", "weight")

_SIGN = r"[-+−–＋－]"
_NUMBER = r"\d{1,4}(?:[.,]\d{1,2})?"
_UNIT = r" ?(?:points?|pts?)\b\.?"
_POINTS = rf"(?P<points>{_SIGN}? ?{_NUMBER})"
_AFTER_POINTS = r"(?: ?[:|,\t] *| [-–—] +|\s+)"
# From the surest way to give points to the least sure. A line's points are read in the first way that fits.
_PLAIN_WAYS = [
    regex.compile(pattern, regex.I)
    for pattern in (
        rf"^[(\[]{_POINTS}(?:{_UNIT})?[)\]](?:{_AFTER_POINTS})?",
        rf"^(?P<points>{_SIGN}{_NUMBER})(?:{_UNIT})?[.)]?{_AFTER_POINTS}",
        rf"^(?P<points>[+＋]? ?{_NUMBER}){_UNIT}{_AFTER_POINTS}",
    )
]
_PLAIN_ENDINGS = [
    regex.compile(pattern, regex.I)
    for pattern in (
        rf"[(\[](?P<points>{_SIGN} ?{_NUMBER})(?:{_UNIT})?[)\]]\.?$",
        rf"[(\[]{_POINTS}{_UNIT}[)\]]\.?$",
        rf"(?:[:|\t=,]|\s)(?P<points>{_SIGN}{_NUMBER})(?:{_UNIT})?\.?$",
        rf"[:|\t=,] *(?P<points>{_NUMBER}){_UNIT}$",
    )
]
# A bare number may be a dose or a line's number, so it counts as points only where every line has points.
_BARE_WAYS = [
    regex.compile(rf"[(\[](?P<points>{_NUMBER})[)\]]\.?$"),
    regex.compile(rf"[|\t] *(?P<points>{_NUMBER})$"),
    regex.compile(rf"^(?P<points>{_NUMBER}){_AFTER_POINTS}(?=[\p{{Lu}}\p{{Lo}}])"),
]
_BULLET = regex.compile(r"(?:[•·*▪◦‣]\s*|(?P<sign>[-+−–])\s*(?![\d\s])|(?P<sign>[-+−–])\s+(?=[-+−–(\[])|\d{1,2}[.)]\s+)")
_OPENS_WITH_NUMBER = regex.compile(rf"{_SIGN}? ?\d")
_ENDS_WITH_NUMBER = regex.compile(rf"[:=] *{_NUMBER}$")
_AXIS = regex.compile(rf"[(\[]\s*{AXIS}\s*[:=]\s*([^()\[\]]{{1,40}})[)\]]", regex.I)
_NEXT_CRITERION = regex.compile(
    rf"[;|] *(?={_SIGN}{_NUMBER}[: ] *\p{{L}})|(?<=[(\[]{_SIGN}{_NUMBER}[)\]]) *[;|] *(?=\p{{L}})"
)
_MORE_POINTS = regex.compile(rf"\s{_SIGN}{_NUMBER}:? \p{{Lu}}\p{{Ll}}|[(\[]{_SIGN}{_NUMBER}[)\]]")
_FORMULA_ERROR = regex.compile(r"#(?:[A-ZÀ-Ü/0]{3,8}[?!]|N/A)|Err:\d{3}")
# What Excel puts before a cell that begins with a sign, and what people put there to stop it.
_BEFORE_A_SIGN = regex.compile(rf"^['’=]\s*(?={_SIGN})")


class _Line(NamedTuple):
    text: str
    points: float | None
    is_bare: bool
    """Whether its points have no sign or word that marks them as such."""
    sign: str
    """The + or - that it has in place of a bullet, if any."""
    tags: tuple[str, ...]


def _number(text: str) -> float:
    value = float(text.translate(str.maketrans("−–－＋,", "---+.", " ")))
    return int(value) if value.is_integer() else value


def _without(found: regex.Match[str]) -> str:
    return (found.string[: found.start()] + found.string[found.end() :]).strip().rstrip(":|=,").strip()


def _first_match(patterns: Sequence[regex.Pattern[str]], text: str) -> regex.Match[str] | None:
    return next(filter(None, (pattern.search(text) for pattern in patterns)), None)


def _line(typed: str, number: int) -> _Line:
    tags = tuple(f"{AXIS}:{name.strip()}" for name in _AXIS.findall(typed))
    text = _BEFORE_A_SIGN.sub("", _AXIS.sub("", typed).strip())
    bullet = _BULLET.match(text)
    sign = (bullet and bullet["sign"] or "").replace("−", "-").replace("–", "-")
    text = text[bullet.end() :] if bullet else text
    plain = _first_match([*_PLAIN_WAYS, *_PLAIN_ENDINGS], text)
    found = plain or _first_match(_BARE_WAYS, text)
    if found is None and (_OPENS_WITH_NUMBER.match(text) or _ENDS_WITH_NUMBER.search(text)):
        raise BadCellError(f"line {number} has a number that may or may not be its points", _LAYOUT)
    text = _without(found) if found else text
    if _MORE_POINTS.search(text):
        raise BadCellError(f"line {number} seems to give points twice, or to hold two criteria", _LAYOUT)
    return _Line(text, _number(found["points"]) if found else None, bool(found and not plain), sign, tags)


def _typed(cell: str) -> list[Item]:
    pieces = (piece for line in cell.splitlines() for piece in _NEXT_CRITERION.split(line))
    lines = [_line(piece, number) for number, piece in enumerate(filter(str.strip, pieces), 1)]
    lacking = [number for number, line in enumerate(lines, 1) if line.points is None]
    if 0 < len(lacking) < len(lines):
        raise BadCellError(f"line {lacking[0]} has no points, and others have", _LAYOUT)
    signs = {line.sign for line in lines if line.points is None or line.is_bare}
    if "-" in signs and (len(signs) > 1 or any(line.sign != "-" for line in lines)):
        raise BadCellError('a "-" stands before some lines, and may be a bullet or mark a fault', _LAYOUT)
    is_counting = [line.points for line in lines] == list(range(1, len(lines) + 1))
    if len(lines) > 1 and is_counting and all(line.is_bare for line in lines):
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
    entries = [value] if isinstance(value, dict) else value
    if all(isinstance(entry, str) for entry in entries):
        return _typed("\n".join(" ".join(entry.splitlines()) for entry in entries))
    if not all(isinstance(entry, dict) for entry in entries):
        raise BadCellError("the list mixes kinds of entries", "Make every entry an object, or every entry a text.")
    return [_from_object(entry, number) for number, entry in enumerate(entries, 1)]


def criteria_in(cell: Any) -> tuple[Item, ...]:
    """The criteria in a cell. Raises BadCellError, which quotes nothing of it, if there is any doubt of their points."""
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
