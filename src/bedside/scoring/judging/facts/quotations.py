"""Whether a judge's quotation really occurs in the source."""

import unicodedata
from functools import cached_property

import regex

# A number stays whole, so that "5 mg" is not found in "2.5 mg". The signs are those that change a value. Scripts
# without blanks are taken a character at a time.
_UNSPACED = r"\p{Han}\p{Hiragana}\p{Katakana}\p{Thai}"
_TOKEN = regex.compile(
    rf"\d++(?:[.,]\d++)*+|[{_UNSPACED}]|[[\p{{L}}\p{{M}}]--[{_UNSPACED}]]++|[<>≤≥%+]|(?<![\w-])[-−](?=\d|ve\b)",
    regex.V1,
)
_APOSTROPHE = regex.compile(r"(?<=\p{L}) ?['’‘`´](?=\p{L})|(?<=\p{L}) (?=n['’]t)")
_SPEAKER = regex.compile(r"^[ \t]*+(?:\[\w{1,20}\]|\w{1,20}:)", regex.M)
# A case that has fields is shown as JSON.
_ESCAPED_BREAK = regex.compile(r"\\[nrt]")
_FILLERS = frozenset(("um", "umm", "uh", "uhm", "erm"))
_GAP = regex.compile(r"\.{3,}+|\. \. \.|\n")
# A single word that the claim lacks shows nothing if it is as short as "no" or "the".
_SHORTEST_TELLING_WORD = 5


def _words(text: str) -> list[str]:
    """The words and numbers of a text, without letter case, punctuation and hesitations."""
    joined = _APOSTROPHE.sub("", text)
    tokens = _TOKEN.findall(unicodedata.normalize("NFKC", joined).casefold())
    return [token for token in tokens if token not in _FILLERS]


class Source:
    """A text in which quotations are looked up."""

    def __init__(self, text: str) -> None:
        self._text = _ESCAPED_BREAK.sub("\n", text)

    @cached_property
    def _forms(self) -> list[str]:
        """The text's words, with and without its speakers' names, which a quotation across turns may leave out."""
        return [f" {' '.join(_words(form))} " for form in (self._text, _SPEAKER.sub("", self._text))]

    def _has_passage(self, words: list[str]) -> bool:
        # A long quotation may break off within its last word. It cannot begin within one: "febrile" is not "afebrile".
        may_break_off = len(words) > 2 and words[-1].isalpha()
        passage = f" {' '.join(words)}{'' if may_break_off else ' '}"
        return any(passage in form for form in self._forms)

    def has(self, quotation: str, claim: str) -> bool:
        """Whether every passage of the quotation for a claim occurs, word for word."""
        pieces = _GAP.split(_ESCAPED_BREAK.sub("\n", quotation).replace("…", "..."))
        passages = [words for piece in pieces if (words := _words(piece))]
        if not any(len(words) > 1 or _tells(words[0], claim) for words in passages):
            return False
        return all(map(self._has_passage, passages))


def _tells(word: str, claim: str) -> bool:
    return len(word) >= _SHORTEST_TELLING_WORD or word in _words(claim)
