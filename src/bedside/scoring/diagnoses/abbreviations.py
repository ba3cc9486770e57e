"""Spelling out the abbreviations of one name, with the help of the name that it is compared with."""

from collections.abc import Iterator, Sequence
from itertools import islice, product

from bedside.scoring.diagnoses.initials import initials_of
from bedside.scoring.diagnoses.names import Name, is_detail
from bedside.scoring.diagnoses.terminology import COMMON, INITIALS, terminology
from bedside.scoring.diagnoses.words import Word, base_form, vocabulary

_LONGEST_RUN = 7
_MOST_READINGS = 4
_TELLING_LETTERS = 4


def _letters(word: Word) -> str | None:
    """The word in capitals, if it may be an abbreviation. In small letters, only what is no known word may be."""
    if len(word.terms) != 1 or not word.text.isascii() or not 2 <= len(word.text) <= _LONGEST_RUN:
        return None
    if word.terms[0].isupper():
        return word.terms[0]
    if word.text.isupper() and word.text.isalpha() and not word.terms[0].isdigit():
        return word.text
    is_word = base_form(word.text) in terminology().words or vocabulary().is_listed(word.text)
    return None if is_word or not word.text.isalpha() else word.text.upper()


def _run_with_initials(letters: str, other: Name) -> Sequence[Word]:
    """The longest run of the other name's words that these letters abbreviate."""
    words, known = other.words[: 2 * _LONGEST_RUN], terminology().words
    for length in range(min(len(words), _LONGEST_RUN), 0, -1):
        for start in range(len(words) - length + 1):
            run = words[start : start + length]
            if run[0].text[0].upper() == letters[0] and letters in initials_of([each.text for each in run], known):
                return run
    return ()


def _by_initials(letters: str, other: Name) -> bool:
    """Whether they are the initials of the other's disease under another name, as "GCA" is for "temporal arteritis".

    With four letters or more, they may be those of one of its forms. They must be no other common disease's own.
    """
    table = terminology()
    if any(table.has_flag(disease, COMMON) for disease in table.by_key(letters)):
        return False
    diseases = table.by_key(INITIALS + letters)
    if len(letters) >= _TELLING_LETTERS and len(diseases) == 1:
        diseases = table.kinds(diseases)
    return not diseases.isdisjoint(other.core.diseases)


def _is_noun(word: Word) -> bool:
    return word.text.isascii() and not all(is_detail(term) or term in vocabulary().generic for term in word.terms)


def _meanings(word: Word, following: Word | None, other: Name) -> list[Sequence[Word]]:
    if following and word.terms == (word.text.lower(),) and len(word.text) == 1 and _is_noun(following):
        # A genus, as in "C. difficile".
        for genus, species in zip(other.words, other.words[1:], strict=False):
            if species.terms == following.terms and _is_noun(genus) and genus.text[0].upper() == word.text.upper():
                return [[genus]]
    letters = _letters(word)
    if letters is None or letters in other.terms:
        return [[word]]
    if letters in vocabulary().shorthand:
        return [Name.of(meaning).words for meaning in vocabulary().shorthand[letters]]
    if run := _run_with_initials(letters, other):
        return [run, [word]] if terminology().by_key(letters) else [run]
    if _by_initials(letters, other):
        return [[word._replace(terms=tuple(sorted(other.core.terms)))]]
    return [[word]]


def spelt_out(name: Name, other: Name) -> Iterator[Name]:
    """The ways to read a name. An abbreviation that fits the other name is taken to mean that."""
    following = (*name.words[1:], None)
    meanings = [_meanings(word, after, other) for word, after in zip(name.words, following, strict=False)]
    for reading in islice(product(*meanings), _MOST_READINGS):
        yield Name(tuple(word for words in reading for word in words))
