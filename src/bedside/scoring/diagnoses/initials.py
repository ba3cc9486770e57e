"""The abbreviations that a name could have, going by its letters."""

from collections.abc import Iterator, Sequence, Set
from itertools import product

import regex

from bedside.scoring.diagnoses.words import base_form

# An abbreviation may have their letters or not, as "TOF" and "GVHD" do and "SIADH" does not.
_OPTIONAL = frozenset({"of", "the", "and", "with", "in", "to", "type", "disease", "disorder", "syndrome", "segment"})
# In British spelling these open with an O, which gives "GORD" for "GERD".
_WITH_O = ("esophag", "edema")
_MOST_WORDS = 7
_SHORTEST_PART = 5


def _letters(word: str, known_words: Set[str]) -> Iterator[str]:
    """What a word may give: its initial, or that and the initial of a word inside it, as "ketoacidosis" gives KA."""
    base = base_form(word)
    if word.isupper() or word.isdigit():
        yield word
    yield word[0].upper()
    if base.startswith(_WITH_O):
        yield from "EO"
    if base in _OPTIONAL:
        yield ""
    for start in range(3, len(base) - _SHORTEST_PART + 1):
        if base[start:] in known_words:
            yield (base[0] + base[start]).upper()
            if base[start:].startswith(_WITH_O):
                yield base[0].upper() + "O"
            return


def _parts(words: Sequence[str]) -> list[str]:
    return [part for word in words for part in regex.findall(r"[\p{Latin}\d]+(?:['’]s)?", word)]


def all_initials(words: Sequence[str], known_words: Set[str]) -> set[str]:
    """Every abbreviation that these words could have, however short."""
    if len(parts := _parts(words)) > _MOST_WORDS:
        return set()
    return {"".join(letters) for letters in product(*(set(_letters(part, known_words)) for part in parts))}


def initials_of(words: Sequence[str], known_words: Set[str]) -> set[str]:
    """The abbreviations of three letters or more that two words or more could have. Shorter ones fit too many names."""
    if len(_parts(words)) < 2:
        return set()
    return {spelling for spelling in all_initials(words, known_words) if len(spelling) >= 3}
