"""From a request for laboratory tests to items, and from a result to its line."""

import re
from dataclasses import dataclass
from functools import cached_property, lru_cache

from rapidfuzz import fuzz

from bedside.benchmarks.cdm.resources import best, facts, simplified, stop_words
from bedside.benchmarks.cdm.sources.patients import LabResult
from bedside.benchmarks.cdm.ward.dictionary import Entry, LabDictionary
from bedside.benchmarks.cdm.ward.orders import Test

_FILLERS = [re.compile(rf"\b{word}\b", re.I) for word in ("order", "run", "levels?", "repeat", "check")]
_NOT_A_WORD = re.compile(r"[^\w\s]")
_UP_TO_A_BRACKET = re.compile(r"[^()]*+[()]?")
_CLOSE = 90


def _is_stop_word(word: str) -> bool:
    bare = _NOT_A_WORD.sub("", word)
    return (bare.lower() if len(bare) > 1 else bare) in stop_words()


def split_names(text: str) -> list[str]:
    kept = (word for word in re.sub(r"\band\b|\n", ",", text).split(" ") if not _is_stop_word(word))
    names = [""]
    for piece in _UP_TO_A_BRACKET.findall(re.sub(r"\bA\s", "", " ".join(kept))):
        first, *others = [piece] if piece.endswith(")") else piece.split(",")
        names[-1] += first
        names += others
    return [name.strip() for name in names if name.strip()]


def _fluid_in(name: str) -> tuple[str | None, str]:
    named = ((fluid, word) for fluid, words in facts("labs")["fluids"].items() for word in words)
    return next(((fluid, word) for fluid, word in named if word.lower() in name.lower()), (None, ""))


class LabReader:
    """Finds the tests that a request names, as MIMIC-CDM's own code does."""

    def __init__(self, dictionary: LabDictionary) -> None:
        self.dictionary = dictionary
        self._entries = [entry for entry in dictionary.entries if entry.label]
        self._labels = [simplified(entry.label) for entry in self._entries]
        self._tests_named = lru_cache(maxsize=10_000)(self._resolve)

    def read(self, text: str) -> tuple[list[Test], int]:
        """The tests, and the number of repairs."""
        repairs = 0
        for filler in _FILLERS:
            text, found = filler.subn("", text)
            if found:
                repairs += 1
        return [test for name in split_names(text) for test in self._tests_named(name)], repairs

    def _resolve(self, name: str) -> list[Test]:
        fluid, keyword = _fluid_in(name)
        if (entry := self._entry_for(name, fluid, keyword)) is None:
            return [Test(name, None)]
        ids = [item for item in entry.ids if not fluid or self.dictionary.fluid(item) in (None, fluid)]
        return [Test(entry.label, tuple(ids))]

    def _entry_for(self, name: str, fluid: str | None, keyword: str) -> Entry | None:
        opening, closing = name.find("("), name.rfind(")")
        bracketed = 0 <= opening < closing
        short, long = (name[opening + 1 : closing], name[:opening] + name[closing + 1 :]) if bracketed else (name, name)
        for query, least in ((name, _CLOSE), (long, _CLOSE), (short, 100)):
            place, score = best(query, self._labels, fuzz.ratio)
            if score >= least:
                return self._entries[place]
        own = [place for place, entry in enumerate(self._entries) if fluid and entry.fluid == fluid]
        place, score = best(re.sub(keyword, "", name, flags=re.I), [self._labels[each] for each in own], fuzz.ratio)
        label = self._entries[own[place]].label if score >= _CLOSE else None
        return next((entry for entry in self._entries if entry.label == label), None)

    @cached_property
    def _whole_labels(self) -> list[tuple[str, re.Pattern[str]]]:
        labels = (entry.label.lower() for entry in self._entries if len(entry.label) > 1)
        return [(label, re.compile(rf"\b{re.escape(label)}\b")) for label in labels]

    def hits(self, text: str) -> int:
        """How many names of tests the text holds."""
        text = text.lower()
        return sum(len(pattern.findall(text)) for label, pattern in self._whole_labels if label in text)


def level_of(result: LabResult) -> str | None:
    """Low, Normal or High; None without a number and both bounds."""
    value = _number(result)
    if value is None or result.lower is None or result.upper is None:
        return None
    if value < result.lower:
        return "Low"
    return "High" if value > result.upper else "Normal"


def _number(result: LabResult) -> float | None:
    try:
        return float(result.value.split()[0])
    except (ValueError, IndexError):
        return None


@dataclass(frozen=True, kw_only=True)
class LabStyle:
    """How laboratory results are written for the model."""

    with_range: bool = False
    only_abnormal: bool = False
    as_abnormal: bool = False
    as_level: bool = False

    def line(self, result: LabResult, dictionary: LabDictionary) -> str:
        """A result's line with its newline, or "" if it is not shown."""
        value, level = result.value, level_of(result)
        # A value on a bound is normal, and is shown all the same.
        if self.only_abnormal and level == "Normal" and _number(result) not in (result.lower, result.upper):
            return ""
        if level and self.as_abnormal:
            value = "Normal" if level == "Normal" else "Abnormal"
        elif level and self.as_level:
            value = level
        if self.with_range and result.lower is not None and result.upper is not None:
            value += f" | RR: [{result.lower} - {result.upper}]"
        return f"({dictionary.fluid(result.itemid) or 'Unknown'}) {dictionary.label(result.itemid)}: {value}\n"


def culture_line(result: LabResult, dictionary: LabDictionary) -> str:
    return f"(Microbiology) {dictionary.label(result.itemid)}: {result.value}\n"
