"""Cue words: which words deny, conclude or mark an answer, by language and by domain.

The words are data, in `cues/DOMAIN/LANGUAGE.toml`. Each file has a list of phrases for each `Cue` that it needs.
In a phrase, `{a,b}` stands for either spelling, and a closing `*` for any ending of a word.
A phrase that a domain calls `neutral` loses its general cues there.
"""

import tomllib
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from enum import StrEnum, auto
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple

import regex

from bedside.scoring.patterns import deferred

_FOLDER = Path(__file__).with_name("cues")
# Languages that share a script share words too: "no" denies in Spanish, and means "in the" in Portuguese.
# So a text gets one language of each row, and the first wins a tie.
_RIVALS = (("en", "es", "pt", "fr", "de", "it", "no", "pl"), ("zh", "ja"), ("ru",), ("ko",), ("symbols",))
# These cues open or end the parts of a reply. Models write them in the prompt's language, whichever they answer in.
_IN_ANY_LANGUAGE = ("answer", "commentary", "question")
_SETTINGS = {"contractions", "decimal_comma"}
_SAMPLE = 1500
_FEWEST_WORDS = 5
_KNOWN_SHARE = 0.2
_SHORTEST_STEM = 3

_UNSPACED = r"\p{Han}\p{Hiragana}\p{Katakana}\p{Hangul}ー"
_TOKEN = deferred(
    rf"[{_UNSPACED}]|\d++(?:[.,]\d++)*+|n't\b|'(?<=\w')(?:s|m|d|ve|ll|re)\b"
    rf"|(?:(?!n't\b)[[\p{{L}}\p{{M}}]--[{_UNSPACED}]])++\d*+|(?<!\w)-|-(?!\w)|[^\w\s-]",
    regex.V1 | regex.I,
)
_INNER_HYPHEN = deferred(r"(?<=\p{L})-(?=\p{L})")
IS_UNSPACED = deferred(f"[{_UNSPACED}]")
_SPELLINGS = deferred(r"\{([^{}]*)\}")


class Cue(StrEnum):
    """What a word or a phrase does in a sentence."""

    # Words that govern what follows them.
    DENIES = auto()  # The rest of its clause: "not", "no evidence".
    DENIES_NOUN = auto()  # The noun that follows, or its clause if it opens one: "no".
    DENIES_PHRASE = auto()  # Up to the next verb: "without", "rather than".
    DENIES_LIST = auto()  # Every item of a list: "denies", "negative for".
    DENIES_WORD = auto()  # The very next word: "non".
    DOUBTS = auto()  # "whether"
    FORESEES = auto()  # "risk of", "watch for"
    RECALLS = auto()  # "previous", "history of"
    HISTORY = auto()  # Those of the words above that leave open whether the thing is over: "history of".
    RELATIVE = auto()  # "mother"
    IF = auto()
    IF_FIRST = auto()  # Opens a condition as the first word of a sentence: "Should fever develop".
    UNLESS = auto()
    HEDGES = auto()  # "might"
    CONCEDES = auto()  # "although"
    WOULD = auto()  # Says what holds in another case.
    # Words that govern what stands before them.
    DENIED = auto()  # "ruled out"
    PAST = auto()  # "resolved"
    FORESEEN = auto()  # "may develop"
    IN_RELATIVE = auto()  # "in her mother"
    AFFIRMED = auto()  # "present"
    NO = auto()  # As the value of a field: "Cough: no".
    # Words that limit the reach of those above.
    TURN = auto()  # "but", "because"
    THEN = auto()
    LINKS = auto()  # Joins a cause or a companion to a thing: "due to".
    EXCEPT = auto()
    ALL = auto()  # "everything", before "except"
    AND = auto()
    OR = auto()
    TO = auto()  # Between the ends of a range.
    THAT = auto()
    VERB = auto()
    COPULA = auto()  # A verb or a sign that introduces a value: "is", "equals".
    SUBJECT = auto()  # "she", "the patient"
    REPORTS = auto()  # "noticed", after which a relative is only a witness
    ARTICLE = auto()
    PREPOSITION = auto()
    FILLER = auto()  # Adds nothing that matters here: "clearly", "symptoms".
    LASTING = auto()  # Shows that a thing in the history is still there: "days", "chronic", "diabetes".
    ADDS = auto()  # "also"
    NEUTRAL = auto()  # Only looks as if it held a cue: "no doubt".
    # Words that point to a conclusion.
    ANSWER = auto()
    RESULT = auto()  # Titles that also occur in other senses: "result", "category".
    CONCLUDES = auto()  # "therefore"
    CHOOSES = auto()  # "most likely", "classify"
    RIGHT = auto()  # "correct"
    CORRECTS = auto()  # "wait", "on second thought"
    OPTION = auto()  # Stands before a letter or a numeral that is a label: "option", "stage".
    LETTERED = auto()  # Stands before a letter that is part of a name: "vitamin".
    LETTERED_AFTER = auto()  # Stands after one: "cells", "coli".
    OFFERS = auto()  # "options", before a list of them
    # Words that point away from one.
    COMMENTARY = auto()  # "explanation"
    OTHERS = auto()  # "the other options", which the reply then goes through
    QUESTION = auto()
    DECLINES = auto()  # "I cannot tell"
    NOTHING = auto()  # "none"
    TALK = auto()  # "Hope that helps"
    # Words around a diagnosis.
    DIAGNOSIS = auto()  # A title over it: "most likely diagnosis".
    FINAL = auto()  # Those of the titles above that outrank the others: "final diagnosis".
    DIFFERENTIAL = auto()  # A title over several: "differential diagnosis".
    SECTION = auto()  # A title over something else: "treatment".
    TOPIC = auto()  # What a sentence that leads up to it is about: "the presentation", "the cause".
    INTRODUCES = auto()  # "consistent with", "suggests"
    RESTATES = auto()  # "specifically", "also known as"
    CAUSE = auto()  # Those of the links that a cause follows: "due to".
    ASIDE = auto()  # What follows is not the diagnosis: "in a patient with".
    # Words around numbers.
    OF = auto()  # A preposition that introduces a value: "a score of".
    TOTAL = auto()
    SCORE = auto()
    POINTS = auto()
    BOUND = auto()  # Before a limit: "at least".
    BOUND_AFTER = auto()  # After one: "or more".
    REMARK = auto()  # Before a number that is no result: "normal", "assuming".
    OUTLOOK = auto()  # What a score predicts: "mortality".
    GIVEN = auto()  # What a calculation starts from: "age", "weight".
    # Punctuation.
    COMMA = auto()
    BREAK = auto()
    FIELD = auto()  # Between a field's name and its value.
    OPEN = auto()
    CLOSE = auto()
    QUOTE = auto()
    OPERATOR = auto()
    EQUALS = auto()


@dataclass(frozen=True)
class Domain:
    """A kind of thing that replies name. Its cue words are those of its folder, on top of the general ones."""

    folder: str = "general"
    # How many other words may stand between the thing and a cue before it, or after it.
    reach_before: int = 6
    reach_after: int = 3
    # Whether "X is not ..." denies X whatever follows. It does not in "the cough is not productive".
    denied_by_any_verb: bool = False
    # Whether a thing can be a relative's, or lie in the past.
    has_owner: bool = True
    # Whether the number of a list's item can itself be the thing, as an option's is.
    numbered: bool = False
    # Whether each item between commas speaks for itself, as in "no surgery, antibiotics and fluids".
    items_stand_alone: bool = False
    # Whether English cues count in any text. A name such as "cri du chat" does not make a sentence French.
    always_english: bool = False


FINDINGS = Domain()
VERDICTS = Domain(denied_by_any_verb=True, numbered=True)
VALUES = Domain(reach_before=2, reach_after=1, has_owner=False)
DIAGNOSES = Domain("diagnosis", items_stand_alone=True, always_english=True)
TREATMENTS = Domain("treatment", reach_before=10, reach_after=10, items_stand_alone=True)
# What is given in place of a label or a list. Here "unknown" declines, which it does not in a sentence.
SHORT_ANSWERS = Domain("short_answer")
# A code's title is full of words such as "without" and "history of", so only a cue aimed at the code counts.
CODES = Domain("codes", reach_before=0, reach_after=0, denied_by_any_verb=True, has_owner=False)
# The lines around a list of mentions. The words that open them do other jobs in a sentence.
TALK = Domain("talk")


class Token(NamedTuple):
    text: str
    start: int
    end: int


@dataclass(slots=True)
class _Node:
    """A node of the tree of phrases."""

    cues: frozenset[Cue] = frozenset()
    following: dict[str, "_Node"] = field(default_factory=dict)
    stems: dict[str, "_Node"] = field(default_factory=dict)

    def step(self, token: str) -> "_Node | None":
        if token in self.following or not self.stems:
            return self.following.get(token)
        stems = (token[:length] for length in range(min(len(token), 20), _SHORTEST_STEM - 1, -1))
        return next((self.stems[stem] for stem in stems if stem in self.stems), None)


@cache
def _file(folder: str, language: str) -> dict[str, Any]:
    path = _FOLDER / folder / f"{language}.toml"
    return tomllib.loads(path.read_text("utf-8")) if path.exists() else {}


def _spellings(phrase: str) -> Iterator[str]:
    if choice := _SPELLINGS.search(phrase):
        for spelling in choice[1].split(","):
            yield from _spellings(phrase[: choice.start()] + spelling + phrase[choice.end() :])
    else:
        yield phrase


class Lexicon:
    """The cue words of some languages and one domain."""

    def __init__(self, languages: Sequence[str], folder: str) -> None:
        self._root = _Node()
        general = [_file("general", language) for language in languages]
        own = [_file(folder, language) for language in languages if folder != "general"]
        files = [*general, *own]
        self._contractions = {short: full for file in files for short, full in file.get("contractions", {}).items()}
        self.has_decimal_comma = any(file.get("decimal_comma") for file in files)
        for file in general:
            self._add_file(file)
        for file in own:
            for node in self._nodes(file.get("neutral", ())):
                node.cues = frozenset()
            self._add_file(file)
        for language in (language for rivals in _RIVALS for language in rivals if language not in languages):
            for cue in _IN_ANY_LANGUAGE:
                self._add(Cue(cue), _file("general", language).get(cue, ()))

    def _add_file(self, file: dict[str, Any]) -> None:
        for cue in file.keys() - _SETTINGS:
            self._add(Cue(cue), file[cue])

    def _add(self, cue: Cue, phrases: Sequence[str]) -> None:
        for node in self._nodes(phrases):
            node.cues |= {cue}

    def _nodes(self, phrases: Sequence[str]) -> Iterator[_Node]:
        """The node at which each spelling of the phrases ends. It is made if it is new."""
        for spelling in (spelling for phrase in phrases for spelling in _spellings(phrase)):
            node = self._root
            for token in self.tokens(spelling):
                is_stem = spelling[token.end : token.end + 1] == "*"
                if token.text != "*":
                    node = (node.stems if is_stem else node.following).setdefault(token.text, _Node())
            yield node

    def tokens(self, text: str, start: int = 0, end: int | None = None) -> list[Token]:
        """Words in small letters, signs, and single characters of the scripts that have no spaces."""
        tokens = []
        for found in _TOKEN.finditer(text, start, end):
            spelt = found[0].casefold()
            if spelt == "-" and _INNER_HYPHEN.match(text, found.start()):
                continue  # The stretch ends inside a word, as it does before the name in "non-operative".
            for word in self._contractions.get(spelt, spelt).split():
                tokens.append(Token(word, *found.span()))
        return tokens

    def longest_phrase(self, tokens: Sequence[Token], start: int) -> tuple[int, frozenset[Cue]]:
        """Where the longest known phrase from this token on ends, and its cues. An unknown word has none."""
        node, found = self._root, (start + 1, frozenset[Cue]())
        for position in range(start, len(tokens)):
            if (following := node.step(tokens[position].text)) is None:
                break
            node = following
            if node.cues:
                found = (position + 1, node.cues)
        return found


@cache
def _lexicon(languages: tuple[str, ...], folder: str) -> Lexicon:
    return Lexicon(languages, folder)


@cache
def _speakers() -> dict[str, list[str]]:
    """For each cue word, the languages that have it."""
    speakers: dict[str, list[str]] = {}
    for language in _RIVALS[0]:
        file = _file("general", language)
        phrases = (phrase for cue in file.keys() - _SETTINGS for phrase in file[cue])
        words = {word for phrase in phrases for word in regex.findall(r"\p{L}{2,}|[àèé]", phrase)}
        for word in words:
            speakers.setdefault(word, []).append(language)
    return speakers


def _sample(text: str) -> str:
    return text if len(text) <= 2 * _SAMPLE else f"{text[:_SAMPLE]} {text[-_SAMPLE:]}"


def _votes(words: Sequence[str]) -> Counter[str]:
    speakers = _speakers()
    return Counter(language for word in words for language in speakers.get(word, ()))


def is_known_language(text: str) -> bool:
    """False for a text of some length in which hardly any word is a cue word of one language."""
    sample = _sample(text).casefold()
    words = regex.findall(r"\p{L}{2,}", sample)
    if len(words) < _FEWEST_WORDS or IS_UNSPACED.search(sample) or regex.search(r"\p{Cyrillic}{3}", sample):
        return True
    return max(_votes(words).values(), default=0) >= _KNOWN_SHARE * len(words)


def lexicon_for(text: str, domain: Domain) -> Lexicon:
    """The lexicon of the languages whose cue words the text uses most."""
    sample = _sample(text)
    votes = _votes(_TOKEN.findall(sample.casefold()))
    best = max(_RIVALS[0], key=lambda language: votes[language])
    latin: tuple[str, ...] = (best,)
    if domain.always_english and best != "en":
        latin = ("en", best) if votes[best] > 1 else ("en",)
    if text.isascii():
        return _lexicon((*latin, "symbols"), domain.folder)
    cyrillic = ("ru",) if regex.search(r"\p{Cyrillic}{3}", sample) else ()
    han = "ja" if regex.search(r"[\p{Hiragana}\p{Katakana}]", sample) else "zh"
    return _lexicon((*latin, han, *cyrillic, "ko", "symbols"), domain.folder)
