"""A single number, such as a score or a dose."""

import math
import statistics
from collections.abc import Sequence
from decimal import Decimal
from typing import Any

import regex

from bedside.core.metrics import Metric, Tally
from bedside.files.tables import as_text
from bedside.scoring.answers import prose
from bedside.scoring.answers.kind import AnswerKind, BadReferenceError, Output, object_schema
from bedside.scoring.answers.stance import Mention, read_stances

_WORDS = regex.split(
    " ",
    "zero one two three four five six seven eight nine ten eleven twelve thirteen fourteen fifteen "
    "sixteen seventeen eighteen nineteen twenty",
)
_GROUPED = r"[1-9]\d{0,2}(?:,\d{3}){1,5}(?:\.\d{1,20})?"
_GROUPED_WITH_DOTS = r"[1-9]\d{0,2}(?:[. ]\d{3}){1,5},\d{1,20}"
_DIGITS = rf"[-+]?(?:{_GROUPED}|{_GROUPED_WITH_DOTS}|\d{{1,20}}(?:[.,]\d{{1,20}})?(?:e[-+]?\d{{1,2}})?|\.\d{{1,20}})"
# Not the digits of HbA1c, CURB-65 or 1.73 m2, nor the "10" of "7 out of 10".
_NUMBER = regex.compile(
    rf"(?<![\p{{Latin}}\p{{Cyrillic}}\d^]|\d[.,]|\p{{L}}-|/ ?|\bout of )"
    rf"(?:{_DIGITS})(?![.,]?\d|-(?:year|month|day)s?-old)",
    regex.I,
)
_NUMBER_WORD = regex.compile(
    rf"(?<![\w-]|\bout of |\b(?:no|this|the|which) )(?:{'|'.join(_WORDS)})(?![\w-]| of\b| hundred| thousand)",
    regex.I,
)
_BOUND = regex.compile(r"(?:[<>≤≥]=?|\b(?:at least|at most|up to|over|under|above|below|between)) ?$", regex.I)
_RANGE = regex.compile(r" ?[-–] ?\d")
_ASIDE = regex.compile(r"(?<=\w[^\n(]{0,20})\([^()\n]{0,200}\)")
_RESULT_OPENING = regex.compile(
    r"(?:[=≈:]|\b(?:is|of|equals|totals?|gives)(?: about| approximately| around)?) ?$", regex.I
)
_TOTAL = regex.compile(r"\b(?:total|therefore|thus|final|overall|so)\b", regex.I)
_LETTER_OR_DIGIT = regex.compile(r"[\p{L}\p{N}]")
_ROUNDING = 1e-9


def _value(written: str) -> float:
    if written.casefold() in _WORDS:
        return float(_WORDS.index(written.casefold()))
    unsigned = written.lstrip("+-")
    if regex.fullmatch(_GROUPED, unsigned):
        return float(written.replace(",", ""))
    if regex.fullmatch(_GROUPED_WITH_DOTS, unsigned):
        written = regex.sub("[. ]", "", written)
    return float(written.replace(",", "."))


def _mentions(text: str) -> list[Mention]:
    text = _ASIDE.sub(" ", text) if _NUMBER.search(_ASIDE.sub(" ", text)) else text
    matches = list(_NUMBER.finditer(text)) or list(_NUMBER_WORD.finditer(text))
    mentions = read_stances(text, [(repr(_value(match[0])), match.start(), match.end()) for match in matches])
    for mention in mentions:
        in_range = _RANGE.match(mention.sentence_after) or regex.search(r"\d ?[-–] ?$", mention.sentence_before)
        mention.either |= bool(in_range or _BOUND.search(mention.sentence_before))
    return mentions


def _chosen(mentions: Sequence[Mention], bold: set[str]) -> float | None:
    """The number that the reply gives as its result, rather than one that it works with."""
    firm = [mention for mention in mentions if mention.asserted and not mention.listed]
    results = [mention for mention in firm if _RESULT_OPENING.search(mention.sentence_before)]
    last = [mention for mention in results if mention is mentions[-1]]
    for statements in (
        [m for m in firm if not _LETTER_OR_DIGIT.search(m.sentence_before + m.sentence_after)],
        [m for m in firm if m.name in bold],
        firm if len(firm) == sum(not mention.denied for mention in mentions) else [],
        [m for m in results if _TOTAL.search(m.sentence_before)][-1:],
        [m for m in last if m.sentence_before.rstrip().endswith(("=", "≈"))],
        [m for m in results if not m.sentence_before.rstrip().endswith(":")],
    ):
        if len(values := {mention.name for mention in statements}) == 1:
            return float(values.pop())
    return None


class Number(AnswerKind):
    layout = "the number alone"

    def reference(self, cell: Any) -> float:
        if isinstance(cell, int | float | Decimal) and not isinstance(cell, bool) and -1e300 < cell < 1e300:
            return float(cell)
        text = prose.plain(as_text(cell))
        if not text:
            raise BadReferenceError("the number is blank")
        if regex.fullmatch(r"[-+]?[1-9]\d{0,2},\d{3}", text):
            raise BadReferenceError(
                "{value} may have a decimal comma or a thousands mark; write it without a comma", text
            )
        if not regex.fullmatch(_DIGITS, text, regex.I):
            raise BadReferenceError("{value} is not a plain number, such as 12.5", text)
        return _value(text)

    def read(self, output: Output) -> float | None:
        reply = output if isinstance(output, str) else output[0] if output else ""
        value = prose.sole_value(prose.structured(reply))
        reply = as_text(value) if isinstance(value, str | int | float) else reply
        bold = {m.name for span in prose.BOLD.findall(reply) for m in _mentions(prose.plain(span))}
        for part in prose.final_parts(text := prose.plain(reply)):
            for passage in (part,) if part is text else (regex.split(r"\n|[.,;] ", part, maxsplit=1)[0], part):
                if mentions := _mentions(passage):
                    return _chosen(mentions, bold)
        return None

    def tally(self, answer: float | None, reference: float) -> Tally:
        if answer is None:
            return {"accuracy": 0, "read": 0}
        error = abs(answer - reference)
        close = error <= self.spec.tolerance or math.isclose(error, self.spec.tolerance, rel_tol=_ROUNDING)
        return {
            "accuracy": int(close or math.isclose(answer, reference, rel_tol=1e-12)),
            "read": 1,
            "absolute_error": error,
        }

    def _metrics(self) -> dict[str, Metric]:
        return {"accuracy": Metric.mean("accuracy"), "mae": Metric.ratio("absolute_error", "read", scale=1)}

    def write(self, reference: float) -> str:
        return as_text(reference)

    def constraint(self) -> dict[str, Any]:
        return {"schema": object_schema(answer={"type": "number"})}

    def majority(self, references: Sequence[float]) -> Output:
        """The commonest value, or the middle one of several."""
        return self.write(statistics.median_low(statistics.multimode(references)))
