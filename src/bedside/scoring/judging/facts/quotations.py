"""Whether a judge's quotation really occurs in the source."""

import unicodedata
from collections import defaultdict
from functools import cached_property

import regex

from bedside.scoring.judging.questions import LONGEST_TEXT

# A number stays whole, so that "5 mg" is not found in "2.5 mg". The signs are those that change a value. Scripts
# without blanks are taken a character at a time.
_UNSPACED = r"\p{Han}\p{Hiragana}\p{Katakana}\p{Thai}"
_TOKEN = regex.compile(
    rf"\d++(?:[.,]\d++)*+|[{_UNSPACED}]|[[\p{{L}}\p{{M}}]--[{_UNSPACED}]]++|[<>≤≥%+]|(?<![\w-])[-−](?=\d|ve\b)",
    regex.V1,
)
_APOSTROPHE = regex.compile(r"(?<=\p{L}) ?['’‘`´](?=\p{L})|(?<=\p{L}) (?=n['’]t)")
_NAME = regex.compile(r"(?|\[(\w{1,20})\]|\b(\w{1,20}):)")
_SPEAKER = regex.compile(rf"^[ \t]*+{_NAME.pattern}", regex.M)
# A case that has fields is shown as JSON.
_ESCAPED_BREAK = regex.compile(r"\\[nrt]")
_FILLERS = frozenset(("um", "umm", "uh", "uhm", "erm"))
# Judges are asked to part passages by dots. They also give each its own quotation marks, or put a stroke between them.
_GAP = regex.compile(r"""\.{3,}+|\. \. \.|\n|["”] ?(?:[,;/|+&]|,? ?and)? ?["“]|(?<!\d) [/|] (?!\d)""")
# A single word that the claim lacks shows nothing if it is as short as "no" or "the".
_SHORTEST_TELLING_WORD = 5
# Servers count a schema's length in bytes or in characters, and escapes in several ways.
_NEARLY = 0.9


def _words(text: str) -> list[str]:
    """The words and numbers of a text, without letter case, punctuation and hesitations."""
    joined = _APOSTROPHE.sub("", text)
    tokens = _TOKEN.findall(unicodedata.normalize("NFKC", joined).casefold())
    return [token for token in tokens if token not in _FILLERS]


def _searchable(text: str) -> str:
    return f" {' '.join(_words(text))} "


def _occurs(words: list[str], text: str, *, may_break_off: bool) -> bool:
    """Whether the words stand in a searchable text. They cannot begin within a word: "febrile" is not "afebrile"."""
    is_open = may_break_off and len(words) > 2 and words[-1].isalpha()
    return not words or f" {' '.join(words)}{'' if is_open else ' '}" in text


class Source:
    """A text in which quotations are looked up."""

    def __init__(self, text: str) -> None:
        self._text = _ESCAPED_BREAK.sub("\n", text)

    @cached_property
    def _forms(self) -> list[str]:
        """The text's words, with and without its speakers' names, which a quotation across turns may leave out."""
        return [_searchable(self._text), _searchable(_SPEAKER.sub("", self._text))]

    @cached_property
    def _turns(self) -> dict[str, list[str]]:
        """What each speaker says, turn by turn."""
        _, *parts = _SPEAKER.split(self._text)
        turns = defaultdict(list)
        for name, said in zip(parts[::2], parts[1::2], strict=True):
            turns[name.casefold()].append(_searchable(said))
        return dict(turns)

    def _has_passage(self, passage: str, *, may_break_off: bool) -> bool:
        if any(_occurs(_words(passage), form, may_break_off=may_break_off) for form in self._forms):
            return True
        # A judge that quotes from the middle of a turn often puts the speaker's name in front.
        names = [name for name in _NAME.finditer(passage) if name[1].casefold() in self._turns]
        if not names:
            return False
        ends = [*(name.start() for name in names[1:]), len(passage)]
        pieces = [(passage[: names[0].start()], self._forms)]
        pieces += [
            (passage[name.end() : end], self._turns[name[1].casefold()]) for name, end in zip(names, ends, strict=True)
        ]
        return all(
            any(_occurs(_words(piece), text, may_break_off=may_break_off) for text in texts) for piece, texts in pieces
        )

    def _tells(self, words: list[str], claim: str) -> bool:
        """Whether a passage could show anything. The name of a speaker does not."""
        if len(words) > 1:
            return True
        is_speaker = len(self._turns.get(words[0], ())) > 1
        return not is_speaker and (len(words[0]) >= _SHORTEST_TELLING_WORD or words[0] in _words(claim))

    def has(self, quotation: str, claim: str) -> bool:
        """Whether every passage of the quotation for a claim occurs, word for word."""
        text = _ESCAPED_BREAK.sub("\n", quotation).replace("…", "...")
        passages = [piece for piece in _GAP.split(text) if _words(piece)]
        if not any(self._tells(_words(passage), claim) for passage in passages):
            return False
        # A schema's limit may end a quotation within a word. Otherwise "it is pain" is not found in "it is painless".
        is_cut = _NEARLY * LONGEST_TEXT <= len(quotation) <= LONGEST_TEXT
        return all(self._has_passage(each, may_break_off=is_cut and each is passages[-1]) for each in passages)
