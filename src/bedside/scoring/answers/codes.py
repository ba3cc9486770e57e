"""A ranked list of codes, such as ICD diagnoses."""

import statistics
from collections import Counter
from collections.abc import Iterable, Sequence
from functools import cached_property
from typing import Any

import regex

from bedside.core.metrics import Metric, Tally
from bedside.files.tables import as_text
from bedside.scoring import tallies
from bedside.scoring.answers import prose
from bedside.scoring.answers.kind import AnswerKind, BadReferenceError, Output, list_schema
from bedside.scoring.answers.stance import read_stances

_DEFAULT_DEPTH = 20
# Russian text often spells a code with the Cyrillic letter that looks the same.
_LATIN = str.maketrans("АВСЕНКМОРТХ", "ABCEHKMOPTX")
_LETTERS = "[A-ZАВСЕНКМОРТХ]"
_ICD10 = rf"{_LETTERS}\d[\dA-Z](?:\.?[\dA-Z]{{1,4}})?"
_ICD9 = r"(?:\d{3}|V\d{2}|E\d{3})(?:\.?\d{1,2})?"
_NOT_AFTER = r"(?<![\p{Latin}\p{Cyrillic}\d]|\d[./]|\b(?:vitamin|витамина?) )"
_NOT_BEFORE = r"(?![\p{Latin}\p{Cyrillic}\d]|\.\d|/\d{2}\b| ?(?:%|(?:mg|ml|mmhg|bpm|kg)\b))"
# Clinical shorthand in the shape of an ICD-10 code.
_SHORTHAND = regex.compile(r"T[12]DM|H\dN\d|S\dS\d|G\dP\d+|[TN]\d[NM]\d\w*|A1C|[CLT]\d[CLTS]\d", regex.I)
_TOKEN = regex.compile(r"[\p{L}\p{N}][\p{L}\p{N}./+*†-]{0,30}")


def _shape(code: str) -> str:
    """A pattern for codes like this one: letters for letters, digits for digits, dots optional."""
    return r"\.?".join(r"\d" if c.isdigit() else "[A-Z]" if c.isalpha() else regex.escape(c) for c in code)


class Codes(AnswerKind):
    layout = "the codes, the likeliest first, separated by commas"

    def _short(self, code: str) -> str:
        return regex.sub(r"[\s.]", "", code).upper().translate(_LATIN)[: self.spec.code_length]

    def _ranked(self, codes: Iterable[Any]) -> list[str]:
        return list(dict.fromkeys(short for code in codes if (short := self._short(as_text(code)))))

    @cached_property
    def _code_pattern(self) -> str:
        """What a code looks like: an ICD code where the references are, otherwise like one of them."""
        for family in (_ICD10, _ICD9, f"{_ICD10}|{_ICD9}"):
            if all(regex.fullmatch(family, code) for code in self.universe):
                return family
        # A code without a digit has the shape of any word, so only the known ones are looked for.
        shapes = {_shape(code) if regex.search(r"\d", code) else regex.escape(code) for code in self.universe}
        longer = r"[\dA-Z.]{0,8}?" if self.spec.code_length else ""
        return f"(?:{'|'.join(sorted(shapes, key=lambda shape: (-len(shape), shape)))}){longer}"

    @cached_property
    def _finder(self) -> regex.Pattern[str]:
        return regex.compile(f"{_NOT_AFTER}(?:{self._code_pattern}){_NOT_BEFORE}", regex.I)

    def reference(self, cell: Any) -> list[str]:
        items = [as_text(item).strip() for item in prose.cell_items(cell, ";|\n,")]
        codes = [code for item in items for code in item.split()]
        if [code.casefold() for code in codes] == ["none"]:
            return []
        for item in items:
            if not all(_TOKEN.fullmatch(c) and (c == item or regex.search(r"\d", c)) for c in item.split()):
                raise BadReferenceError("{value} is not a code or a list of codes, such as I10; E11.9", item)
        return self._ranked(codes)

    def labels_in(self, reference: list[str]) -> Iterable[str]:
        return reference

    def read(self, output: Output) -> list[str] | None:
        codes = self._found(output) if isinstance(output, str) else output
        return None if codes is None else self._ranked(codes)[: self.spec.top_k]

    def _found(self, reply: str) -> Sequence[str] | None:
        value = prose.sole_value(prose.structured(reply))
        if isinstance(value, list) and all(_TOKEN.fullmatch(as_text(item)) for item in value):
            return value
        for part in prose.final_parts(prose.plain(reply if value is None else as_text(value))):
            places = [
                (match[0], match.start(), match.end())
                for match in self._finder.finditer(part)
                if regex.search(r"\d\d", match[0]) or self._could_be_code(match[0])
            ]
            # Titles hold words such as "without", so only a denial right before a code counts.
            kept = [m.name for m in read_stances(part, places) if not (m.denied and _is_denial(m.before))]
            if kept or prose.says_nothing_found(part):
                return kept
        return None

    def _could_be_code(self, token: str) -> bool:
        return self._short(token) in self.universe or not _SHORTHAND.fullmatch(token)

    def tally(self, answer: list[str] | None, reference: list[str]) -> Tally:
        ranked, wanted = answer or [], set(reference)
        given = set(ranked)
        none_rightly = answer == [] and not wanted
        depth = self.spec.top_k or _DEFAULT_DEPTH
        return {
            "accuracy": int(none_rightly or not wanted.isdisjoint(ranked[:1])),
            f"hit@{depth}": int(none_rightly or not wanted.isdisjoint(ranked[:depth])),
            f"map@{depth}": 1.0 if none_rightly else tallies.average_precision(ranked, wanted, depth),
            **tallies.pooled_counts(given, wanted),
            **tallies.label_counts(given, wanted, self.universe),
        }

    def _metrics(self) -> dict[str, Metric]:
        depth = self.spec.top_k or _DEFAULT_DEPTH
        return {
            **tallies.micro_metrics(),
            **{name: Metric.mean(name) for name in ("accuracy", f"hit@{depth}", f"map@{depth}")},
            **tallies.macro_metrics(self.universe),
        }

    def write(self, reference: list[str]) -> str:
        dotted = self._code_pattern == _ICD10
        return ", ".join(f"{c[:3]}.{c[3:]}" if dotted and len(c) > 3 else c for c in reference) or "none"

    def constraint(self) -> dict[str, Any]:
        patterns = {
            _ICD10: r"^[A-Z][0-9][0-9A-Z](\.[0-9A-Z]{1,4})?$",
            _ICD9: r"^([0-9]{3}|V[0-9]{2}|E[0-9]{3})(\.[0-9]{1,2})?$",
        }
        code = {"type": "string", "pattern": patterns.get(self._code_pattern, r"^[0-9A-Z][0-9A-Z./-]{0,19}$")}
        return {"schema": list_schema(code, self.spec.top_k or _DEFAULT_DEPTH)}

    def majority(self, references: Sequence[list[str]]) -> Output:
        usual = self.spec.top_k or max(1, round(statistics.mean(map(len, references))))
        return [code for code, _ in Counter(code for codes in references for code in codes).most_common(usual)]


def _is_denial(before: str) -> bool:
    return bool(regex.search(r"\b(?:not|than|instead of|rules? out|ruled out|exclud\w+|не)\s+$", before, regex.I))
