"""The places where a reply gives a field a value, whatever its layout. No value is read here."""

import json
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any

from bedside.scoring.answers.record.keys import Closeness, KeyMatch
from bedside.scoring.answers.record.words import any_of
from bedside.scoring.answers.units import Unit, unit_of


@dataclass(frozen=True, kw_only=True)
class Statement:
    """One place where a reply gives a field a value: text, a list, or None for a null."""

    field: str
    value: str | list[Any] | None
    unit: Unit | None = None
    closeness: Closeness
    depth: int = 0
    """How deep it is nested in JSON."""
    start: int
    end: int
    is_last: bool = False
    """Whether the value runs to the end of the reply, so that more of it may have been cut off."""


@dataclass
class Statements:
    """All the statements of a reply in one layout, in order."""

    text: str
    """The text that their places refer to."""
    found: list[Statement] = field(default_factory=list)
    says_more: bool = False
    """Whether the reply has something else that could be a field's value."""
    breaks_off: bool = False

    def add(self, match: KeyMatch, value: Any, start: int, end: int, *, depth: int = 0, is_last: bool = False) -> None:
        self.found.append(
            Statement(
                field=match.field,
                value=json.dumps(value, ensure_ascii=False) if isinstance(value, dict) else value,
                unit=match.unit,
                closeness=match.closeness,
                depth=depth,
                start=start,
                end=end,
                is_last=is_last,
            )
        )


def key_for(fields: Iterable[str], role: str) -> str | None:
    """The one of these keys that has a role such as "value_key"."""
    return next((key for key in fields if any_of(role).fullmatch(key.replace("_", " "))), None)


def with_unit(match: KeyMatch, unit: Any) -> KeyMatch:
    return match._replace(unit=unit_of(unit) or match.unit) if isinstance(unit, str) else match
