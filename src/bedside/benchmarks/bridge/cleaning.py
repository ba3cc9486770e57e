"""From a raw reply to the part that is parsed, under each set of rules."""

import re
from itertools import takewhile
from typing import NamedTuple

from bedside.models.completion import THINKING_MARKERS, split_reasoning

_NARROW = {code: code - 0xFEE0 for code in range(0xFF02, 0xFF5F) if code != 0xFF1F} | str.maketrans(
    "\u3000。“”‘’", " .\"\"''"
)
# Finding them first is far quicker than translating every character.
_WIDE = re.compile(f"[{''.join(map(chr, _NARROW))}]+")
_THINK_TAG = re.compile("</?think>", re.I)
# gpt-oss, once its special tokens have been dropped.
_HARMONY_ANALYSIS, _HARMONY_FINAL = re.compile(r"\s*+analysis(?=[A-Z])"), "assistantfinal"
_ANALYSIS = re.compile(r"^[ \t#*_]{0,8}(?:analysis|analyse|an[aá]lis[ei]s?|анализ|分析)[*_ ]{0,4}(?::|$)", re.I | re.M)
_RESULT = (
    r"[^\w\n]{0,8}(?:\d\.[ *]{1,4})?(?:(?:so|thus|therefore),? )?(?:here is |here's )?(?:the |my )?(?:final )?result"
    r"(?:[*_ ]{0,4}:[*_]{0,4}|[*_ ]{0,4}$)"
)
_RESULT_ALONE = re.compile(rf"^{_RESULT}[ \t\r]*+$", re.I | re.M)
_RESULT_LINE = re.compile(f"^{_RESULT}", re.I | re.M)
_RESULT_SENTENCE = re.compile(f"(?<=[.!?]){_RESULT}", re.I | re.M)


def narrow(text: str) -> str:
    """Full-width characters and curly quotes as their ASCII forms."""
    return text if text.isascii() else _WIDE.sub(lambda run: run[0].translate(_NARROW), text)


def normalise(text: str) -> str:
    return narrow(text.lower()).strip()


def paper_answer(pred: str, *, cot: bool) -> str:
    text = normalise(pred)
    for mark in ("</think>", *["result:"] * cot, _HARMONY_FINAL):
        text = text.split(mark, 1)[-1]
    return text.strip()


class Cleaned(NamedTuple):
    """`text` keeps its letter case. `in_analysis`: the model was asked to reason, and never marked its result."""

    text: str
    in_analysis: bool = False


def corrected_answer(pred: str, *, cot: bool) -> Cleaned:
    _, text = split_reasoning(_THINK_TAG.sub(lambda tag: tag[0].lower(), narrow(pred)), THINKING_MARKERS)
    if _HARMONY_FINAL not in text and _HARMONY_ANALYSIS.match(text):
        return Cleaned("")  # D8: reasoning that never ended is no answer.
    text = text.rpartition(_HARMONY_FINAL)[2].strip()
    if not cot:
        return Cleaned(text)
    # D9: only a heading counts, and the last one, since an analysis may speak of a test's result.
    analysed = _ANALYSIS.search(text) is not None
    for heading in (_RESULT_ALONE, _RESULT_LINE, *[_RESULT_SENTENCE] * analysed):
        if sections := [section.strip() for section in heading.split(text)[1:] if section.strip()]:
            # A model may repeat the heading before each of its records.
            records = takewhile(lambda section: section.endswith(";") and "\n" not in section, sections[-2::-1])
            return Cleaned("\n".join([*list(records)[::-1], sections[-1]]))
    return Cleaned(text, in_analysis=analysed)


def lines_of(text: str) -> list[str]:
    return [stripped for line in text.split("\n") if (stripped := line.strip())]
