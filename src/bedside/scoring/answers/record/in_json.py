"""A record's statements in JSON: flat, nested, or as a list of fields with their values."""

from dataclasses import replace
from typing import Any

import regex

from bedside.scoring.answers.record.keys import Closeness, FieldKeys, KeyMatch, is_about_value
from bedside.scoring.answers.record.statements import Statements, key_for, with_unit
from bedside.scoring.answers.units import known_unit
from bedside.scoring.patterns import deferred
from bedside.scoring.text.json_fields import is_beside_answer
from bedside.scoring.text.loose_json import JsonObject, json_objects

_UNIT_KEY = deferred(r"(.*?)[ _-]?units?", regex.I)


class _JsonReader:
    def __init__(self, reply: str, keys: FieldKeys) -> None:
        self._keys = keys
        self.statements = Statements(reply)
        for self._whole in json_objects(reply):
            self._read(self._whole, "", 0)
            self.statements.breaks_off = not self._whole.closed

    def _match(self, key: str, parent: str) -> KeyMatch | None:
        """In {"er": {"percent": 90}}, the field may be `er_percent` or `percent`."""
        matches = [self._keys.find(f"{parent} {key}") if parent else None, self._keys.find(key)]
        return max(filter(None, matches), key=lambda match: match.closeness, default=None)

    def _read(self, fields: JsonObject, parent: str, depth: int) -> None:
        name, value = key_for(fields, "field_key"), key_for(fields, "value_key")
        if name and value and not self._keys.find(name) and (match := self._keys.find(str(fields[name]))):
            if fields.closed:
                self._add(with_unit(match, fields.get(key_for(fields, "unit_key") or "")), fields[value], depth)
            return
        units = {found[1].casefold(): fields[key] for key in fields if (found := _UNIT_KEY.fullmatch(key[:100]))}
        for key, value in fields.items():
            match = self._match(key, parent)
            # "size_mm_unit" ends like a key that names the unit of a size.
            if match and match.unit and isinstance(value, str) and known_unit(value):
                continue
            if match:
                match = with_unit(match, units.get(key.casefold()) or (units.get("") if parent else None))
                self._read_field(match, key, value, depth)
            elif not is_about_value(key):
                count = len(self.statements.found)
                for inner in value if isinstance(value, list) else [value]:
                    if isinstance(inner, JsonObject):
                        self._read(inner, key, depth + 1)
                is_unused = value is not None and count == len(self.statements.found)
                self.statements.says_more |= is_unused and not is_beside_answer(key)

    def _read_field(self, match: KeyMatch, key: str, value: Any, depth: int) -> None:
        """A field's value may be an object, such as {"value": 1.2, "unit": "cm", "evidence": "..."}."""
        if not isinstance(value, JsonObject):
            self._add(match, value, depth)
        elif value.closed:
            count = len(self.statements.found)
            self._read(value, key, depth + 1)
            inner = self.statements.found[count:]
            # What is nested under the field's own key is as close to it as that key, and in its unit.
            own = [each for each in inner if each.field == match.field and each.closeness > Closeness.LOOSE]
            self.statements.found[count:] = [each for each in inner if each.field != match.field]
            self.statements.found += [replace(each, unit=each.unit or match.unit, depth=depth) for each in own]
            if not own and (named := key_for(value, "value_key")):
                self._add(with_unit(match, value.get(key_for(value, "unit_key") or "")), value[named], depth)
            elif not own and all(each.field == match.field for each in inner):
                self._add(match, value, depth)

    def _add(self, match: KeyMatch, value: Any, depth: int) -> None:
        self.statements.add(match, value, self._whole.start, self._whole.end, depth=depth)


def in_json(reply: str, keys: FieldKeys) -> Statements:
    return _JsonReader(reply, keys).statements
