"""Reading which sentences of the history a patient's model chose."""

import re
from collections.abc import Sequence
from typing import Any

from bedside.scoring.text.loose_json import json_objects
from bedside.scoring.text.markup import plain

SENTENCES = "sentences"

_LONGEST = 4000
_NUMBER_KEYS = ("number", "id", "sentence")
_LABEL = r"(?:sentences?|statements?|facts?|lines?|numbers?|nos?\.|answers?|selection|selected)"
_NUMBER = r"(?:#|s)?\d{1,4}"
_JOINT = r"(?:\]?(?:[,;、&]? ?(?:and )?| ?- ?| to | through )\[?)"
_NUMBERS = rf"{_NUMBER}(?!\d)(?:{_JOINT}(?:{_LABEL} )?{_NUMBER}(?!\d))*+"
_LEAD_IN = rf"(?:[a-z' ]{{0,40}}\b{_LABEL}(?: numbers?)?(?: are| is)? ?[:=]? ?)?"
_ONLY_NUMBERS = re.compile(rf"(?:[-•] )?{_LEAD_IN}[\[(\"']?({_NUMBERS})[\])\"']?\.?")
_NOTHING = re.compile(
    rf"{_LEAD_IN}\W*(?:none|null|n/a|\[ ?\]|i (?:don't|do not) know)\W*"
    r"|(?:none of (?:the|these|them)\b|(?:there (?:is|are) )?no (?:relevant |such )?(?:sentence|statement)s?\b).*"
)
_HAS_EXCEPTION = re.compile(r"\d++(?! sentences)|\b(?:but|except|however|although|other than)\b")
_CITED = re.compile(rf"\b(?:sentence|statement)s? \[?({_NUMBERS})")
_DENIAL = re.compile(r"\b(?:not|no|none|neither|nothing|irrelevant|unrelated)\b|n't")
_QUOTATION = re.compile(r'"[^"\n]*"')
_ITEM = re.compile(rf"(?:[-•] )?(?:{_LABEL} )?(?:[\[(]?(\d{{1,4}})(?:[\]).:]+| -|(?= \()) )?(.*)")
_RANGE = re.compile(r"(\d+)(?:(?: ?- ?| to | through )\D{0,10}(\d+))?")


def _words(text: str) -> list[str]:
    return re.findall(r"\w+", plain(text).casefold())


def _tidied(line: str) -> str:
    return " ".join(re.sub("[–—]", "-", line).casefold().split())


def _numbers(text: str) -> list[int]:
    spans = ((int(first), int(last or first)) for first, last in _RANGE.findall(text))
    # A range that runs backwards is given as a number that no sentence has.
    return [number for first, last in spans for number in (range(first, last + 1) or [-1])]


def _of_line(line: str) -> list[int] | None:
    """The selection in a line that is nothing else."""
    if found := _ONLY_NUMBERS.fullmatch(line):
        return _numbers(found[1])
    return [] if _NOTHING.fullmatch(line) and not _HAS_EXCEPTION.search(line) else None


def _copied(line: str, sentences: Sequence[str]) -> list[int] | None:
    """The sentence that a line repeats. With its number, some of its words are enough."""
    found = _ITEM.fullmatch(line)
    if not (found and (words := _words(found[2]))):
        return None
    if found[1] and 0 < int(found[1]) <= len(sentences) and set(words) <= set(_words(sentences[int(found[1]) - 1])):
        return [int(found[1])]
    return [number for number, sentence in enumerate(sentences, 1) if words == _words(sentence)][:1] or None


def _has_number(line: str) -> bool:
    return bool((found := _ITEM.fullmatch(line)) and found[1])


def _of_value(value: Any, sentences: Sequence[str]) -> list[int] | None:
    """The selection in a JSON value."""
    numbers: list[int] = []
    for item in value if isinstance(value, list) else [value]:
        if item is None:
            continue
        text = next((item[key] for key in _NUMBER_KEYS if key in item), None) if isinstance(item, dict) else item
        if not isinstance(text, str):
            return None
        line = _tidied(plain(text))
        if (found := _copied(line, sentences) if _of_line(line) is None else _of_line(line)) is None:
            return None
        numbers += found
    return numbers


def _of_prose(text: str, sentences: Sequence[str]) -> list[int] | None:
    lines = [_tidied(line) for line in text.split("\n") if line.strip()]
    bare = [_of_line(line) for line in lines]
    # After any talk, the last run of such lines is the conclusion.
    numbers: list[int] | None = None
    for earlier, found in zip([None, *bare], bare, strict=False):
        if found is not None:
            numbers = found if earlier is None else [*(numbers or ()), *found]
    if numbers is not None:
        return numbers
    if copied := [number for line in lines for number in _copied(line, sentences) or ()]:
        # An item that is not understood would be missing from the answer, and nobody would know.
        is_whole = all(_copied(line, sentences) for line in lines if _has_number(line))
        return copied if is_whole else None
    # Talk that weighs sentences up, and may reject some, is not guessed at.
    talk = _QUOTATION.sub("", " ".join(lines))
    cited = [number for found in _CITED.finditer(talk) for number in _numbers(found[1])]
    return cited if cited and not _DENIAL.search(talk) else None


def read_selection(reply: str, sentences: Sequence[str]) -> list[int] | None:
    """The numbers, from 1, of the sentences that a reply chose, in its order. None if it is no selection.

    An empty list says that no sentence answers. A number in speech, as in "for 2 days", chooses nothing.
    """
    text = reply[-_LONGEST:]
    objects = [each for each in json_objects(text) if each]
    values = [value for each in objects for key, value in each.items() if re.search(_LABEL, key.casefold())]
    named = [each[SENTENCES] for each in objects if SENTENCES in each]
    numbers = _of_value((named or values)[-1], sentences) if values else _of_prose(plain(text), sentences)
    if numbers == [0]:
        return []
    if numbers is None or not all(0 < number <= len(sentences) for number in numbers):
        return None
    return list(dict.fromkeys(numbers))
