"""A record's statements in lines such as "Size: 12 mm", under headings, or in a table."""

import csv
from collections.abc import Iterator
from textwrap import dedent

import regex

from bedside.scoring.answers.record.keys import Closeness, FieldKeys, KeyMatch, is_about_value
from bedside.scoring.answers.record.statements import Statements, key_for, with_unit
from bedside.scoring.answers.record.words import any_of
from bedside.scoring.patterns import deferred
from bedside.scoring.text.markup import BULLET, without_bullet, without_emphasis

_ELEMENT = deferred(r"<([\p{L}_][\w -]{0,60}+)>([^<>]{0,2000}+)</\1>")
_LINE = deferred(r"^.*+$", regex.M)
_KEY = r"[ \"'*_]{0,4}+(?P<key>[^\n:：=|\t;\"]{1,80}?)[ \"'*_]{0,4}+"
_FIELD_LINE = deferred(rf"[{{>]?{_KEY}(?:[:：=\t→]|(?<= )(?:[-–—]|->)(?= ))(?:\*(?= ))?\s*+(?P<value>.*)")
_NEXT_FIELD = deferred(r"(?:[;,|]|\.(?= ))[ \"']{0,4}+(?P<key>\p{L}[^\n:：=|\t;,.\"]{0,60}+)[\"']?[:：=] ?")
# Not a row whose cells are all a dash.
_TABLE_RULE = deferred(r"(?=.*(?:--|[|:]-))[ |:+-]{3,}+")
# A line that says nothing: a fence, a rule, a bracket, a tag or an introduction.
_EMPTY_LINE = deferred(r"[\W_]*+|json|yaml|</?[\w -]++>|.*[:：]")
_QUOTED = deferred(r"\"(.*)\"|'(.*)'", regex.S)
_LONGEST_ASIDE = 200


def _unquoted(value: str) -> str:
    value = value.strip().rstrip(",;")
    quoted = _QUOTED.fullmatch(value)
    return (quoted[1] or quoted[2] or "") if quoted else value


def _parts_of(value: str) -> dict[str, str]:
    """The lines of a value that has keys of its own, such as "Value: 1.2", "Unit: cm" and "Source: ..."."""
    lines = (_FIELD_LINE.fullmatch(without_bullet(line)) for line in value.split("\n"))
    return {line["key"]: _unquoted(line["value"]) for line in lines if line}


def _cells(line: str, separator: str) -> list[str]:
    if separator == "|":
        return [cell.strip(" *_") for cell in line.strip().removeprefix("|").removesuffix("|").split("|")]
    try:
        return [
            cell.strip() for cell in next(csv.reader([line.strip("\r")], delimiter=separator, skipinitialspace=True))
        ]
    except csv.Error:
        return []


class _LineReader:
    """Reads the lines in turn. Each `_read_*` method takes the lines that it uses."""

    def __init__(self, reply: str, keys: FieldKeys) -> None:
        text = _ELEMENT.sub(
            lambda tag: f"\n{tag[1]}: {tag[2].strip()}\n", without_emphasis(reply.replace("\r\n", "\n"))
        )
        self._keys = keys
        self._lines = list(_LINE.finditer(text))
        self._number = 0
        self.statements = Statements(text)
        while self._number < len(self._lines):
            line = self._lines[self._number]
            self._number += 1
            if not (self._read_columns(line) or self._read_rows(line) or self._read_field(line)):
                self.statements.says_more |= not _EMPTY_LINE.fullmatch(line[0].strip())

    def _upcoming(self) -> str | None:
        return self._lines[self._number][0] if self._number < len(self._lines) else None

    def _table_rows(self, separator: str) -> Iterator[tuple[regex.Match[str], list[str]]]:
        while (text := self._upcoming()) and separator in text:
            self._number += 1
            if not _TABLE_RULE.fullmatch(text):
                yield self._lines[self._number - 1], _cells(text, separator)

    def _read_columns(self, header: regex.Match[str]) -> bool:
        """A table with a column for each field."""
        separator = next((mark for mark in "|\t,;" if mark in header[0]), None)
        if separator is None or ":" in header[0] or separator not in (self._upcoming() or ""):
            return False
        matches = [self._keys.find(cell) for cell in _cells(header[0], separator)]
        named = {match.field for match in matches if match}
        if len(named) < 2 or 2 * len(named) <= len(matches):
            return False
        for line, cells in self._table_rows(separator):
            if len(cells) != len(matches):
                self.statements.says_more = True
                continue
            for match, cell in zip(matches, cells, strict=True):
                if match:
                    self._add(match, cell, line)
        self.statements.says_more |= None in matches
        return True

    def _add(self, match: KeyMatch, value: str, line: regex.Match[str]) -> None:
        self.statements.add(match, value, *line.span(), is_last=line is self._lines[-1])

    def _read_rows(self, first: regex.Match[str]) -> bool:
        """A table with a row for each field."""
        if "|" not in first[0] or (not first[0].lstrip().startswith("|") and ":" in first[0].partition("|")[0]):
            return False
        self._number -= 1
        header: dict[str, int] = {}
        for line, cells in self._table_rows("|"):
            at = int(len(cells) > 2 and (cells[0].rstrip(".").isdigit() or cells[0] == "#"))
            match = self._keys.find(cells[at].rstrip(":"))
            is_header = not header and line is first and _TABLE_RULE.fullmatch(self._upcoming() or "")
            if is_header and (not match or any(any_of("value_key").fullmatch(cell) for cell in cells)):
                header = {cell: place for place, cell in enumerate(cells)}
                continue
            value_column = key_for(header, "value_key")
            place = header[value_column] if value_column else at + 1
            if match and place < len(cells):
                unit_column = key_for(header, "unit_key")
                unit = dict(enumerate(cells)).get(header[unit_column]) if unit_column else None
                self._add(with_unit(match, unit), cells[place], line)
            else:
                self.statements.says_more = True
        return True

    def _titled(self, text: str) -> tuple[KeyMatch, str] | None:
        """The field that a line opens with, and the rest of the line. A title may be a line of its own."""
        item = without_bullet(text)
        if (found := _FIELD_LINE.fullmatch(item)) and (match := self._keys.find(found["key"])):
            return match, found["value"]
        match = None if found or item != text.strip() or item.endswith(".") else self._keys.find(item)
        return (match, "") if match and match.closeness > Closeness.LOOSE else None

    def _lines_below(self, title: regex.Match[str]) -> tuple[str, int]:
        """The value that stands below a title, and where it ends: one paragraph, or one list."""
        kept: list[str] = []
        end, indent = title.end(), _indent(title[0])
        while (text := self._upcoming()) is not None and not self._titled(text):
            is_beside = bool(BULLET.match(title[0])) and _indent(text) <= indent and _same_bullet(text, title[0])
            is_title = _indent(text) <= indent and not BULLET.match(text) and _FIELD_LINE.fullmatch(text.strip())
            if (kept and not text.strip()) or is_beside or (is_title and ":" in text) or text.strip() in ("}", "---"):
                break
            if text.strip():
                kept.append(text[indent:] if not text[:indent].strip() else text)
                end = self._lines[self._number].end()
            self._number += 1
        return dedent("\n".join(kept)), end

    def _read_field(self, line: regex.Match[str]) -> bool:
        """A line such as "Size: 12 mm", which may go on to further fields."""
        if (titled := self._titled(line[0]) or self._after_introduction(line[0])) is None:
            return False
        match, rest = titled
        if rest.strip() in ("", "["):
            value, end = self._lines_below(line)
            value = _unquoted(rest + value)
            parts = _parts_of(value)
            if key := key_for(parts, "value_key"):
                match, value = with_unit(match, parts.get(key_for(parts, "unit_key") or "")), parts[key]
            # Without a value, it may be the heading of a group of fields.
            if value or (":" in line[0] and match.closeness > Closeness.LOOSE and not self._opens_group(line)):
                self.statements.add(match, value, line.start(), end, is_last=self._number >= len(self._lines) - 1)
            return True
        start = 0
        for found in _NEXT_FIELD.finditer(rest):
            nearby = rest[max(start, found.start() - _LONGEST_ASIDE) : found.start()]
            in_brackets = nearby.rfind("(") > nearby.rfind(")")
            if not in_brackets and (following := self._keys.find(found["key"].strip())):
                self.statements.add(match, _unquoted(rest[start : found.start()]), *line.span())
                match, start = following, found.end()
        self._add(match, _unquoted(rest[start:]), line)
        return True

    def _opens_group(self, title: regex.Match[str]) -> bool:
        return _indent(self._upcoming() or "") > _indent(title[0]) or (
            bool(BULLET.match(self._upcoming() or "")) and not BULLET.match(title[0])
        )

    def _after_introduction(self, text: str) -> tuple[KeyMatch, str] | None:
        """The field in a line such as "Answer: size: 12 mm"."""
        introduction, _, rest = text.partition(":")
        if ":" not in rest or is_about_value(introduction) or BULLET.match(text) or regex.search(r"\d", introduction):
            return None
        return self._titled(rest)


def _indent(line: str) -> int:
    return len(line) - len(line.lstrip())


def _same_bullet(one: str, other: str) -> bool:
    bullets = [BULLET.match(each) for each in (one, other)]
    return all(bullets) and len({regex.sub(r"\d+", "", each[0].strip()) for each in bullets if each}) == 1


def in_lines(reply: str, keys: FieldKeys) -> Statements:
    return _LineReader(reply, keys).statements
