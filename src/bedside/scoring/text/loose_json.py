"""JSON objects as models write them: amid talk, with comments, in other quotes or none, or cut off."""

import json
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

import regex

from bedside.scoring.patterns import deferred

# Commas count as blanks, so that neither a missing nor a trailing one matters.
_BLANK = deferred(r"(?:[\s,]++|//[^\n]*+|#[ ][^\n]*+|/\*[^*]*+\*/)*+")
_STRING = deferred(r"""(?|"((?:[^"\\]++|\\.)*+)"|'((?:[^'\\\n]++|\\.)*+)'|“([^“”\n]*+)”)""", regex.S)
_UNCLOSED_STRING = deferred(r""""|['“][^\n“]*+\Z""")
_BARE_KEY = deferred(r"[^\s\"':,{}\[\]][^\n\":,{}\[\]]{0,80}+")
_COLON = deferred(r"\s*+:\s*+")
_BARE_VALUE = deferred(r"(?:(?!\s(?://|# |/\*))[^\n\",{}\[\]])++")
_NULL = ("null", "None", "NULL", "Null", "undefined", "NaN")
_DEEPEST = 20


class JsonObject(dict[str, Any]):
    """An object and its place in a text. Numbers and booleans stay text, since the code 250.00 is not 250.0.

    One that the text breaks off in is not `closed`, and has only the values that were finished.
    """

    start = 0
    end = 0
    closed = False


class _CutOffError(Exception):
    pass


class _MalformedError(Exception):
    pass


class _Parser:
    def __init__(self, text: str) -> None:
        self._text = text
        self.place = 0

    def _take(self, pattern: regex.Pattern[str]) -> regex.Match[str] | None:
        if found := pattern.match(self._text, self.place):
            self.place = found.end()
        return found

    def _next(self) -> str:
        """The next character that is not blank."""
        self._take(_BLANK)
        if self.place == len(self._text):
            raise _CutOffError
        return self._text[self.place]

    def _scalar(self, bare: regex.Pattern[str]) -> tuple[str, bool]:
        """A text, and whether it was in quotes."""
        if string := self._take(_STRING):
            with suppress(ValueError):
                return json.loads(f'"{string[1]}"', strict=False), True
            return string[1].replace("\\'", "'"), True
        if _UNCLOSED_STRING.match(self._text, self.place):
            raise _CutOffError
        if not (word := self._take(bare)):
            raise _MalformedError
        if self.place == len(self._text):  # More digits may have been coming.
            raise _CutOffError
        return word[0].strip(), False

    def _value(self, depth: int) -> Any:
        if depth > _DEEPEST:
            raise _MalformedError
        if (mark := self._next()) == "{":
            return self.fill(JsonObject(), depth + 1)
        if mark == "[":
            self.place += 1
            items = []
            while self._next() != "]":
                items.append(self._value(depth + 1))
            self.place += 1
            return items
        text, is_quoted = self._scalar(_BARE_VALUE)
        return None if text in _NULL and not is_quoted else text

    def fill(self, fields: JsonObject, depth: int) -> JsonObject:
        """Read the object that opens here."""
        fields.start = self.place
        self.place += 1
        while self._next() != "}":
            key, _ = self._scalar(_BARE_KEY)
            if not self._take(_COLON):
                self._next()
                raise _MalformedError
            if self._next() == "{" and depth < _DEEPEST:
                # It is stored first, so that what it has is kept if the text breaks off in it.
                fields[key] = inner = JsonObject()
                self.fill(inner, depth + 1)
            else:
                fields[key] = self._value(depth)
        self.place += 1
        fields.end, fields.closed = self.place, True
        return fields


def json_objects(text: str) -> Iterator[JsonObject]:
    """The outermost objects of a text, in order."""
    parser = _Parser(text)
    while (start := text.find("{", parser.place)) >= 0:
        parser.place, found = start, JsonObject()
        try:
            yield parser.fill(found, 0)
        except _CutOffError:
            found.end = len(text)
            yield found
            return
        except _MalformedError:
            continue
