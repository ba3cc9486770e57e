"""Finding a task's labels in a reply: their names, and the letters or numbers that stand for options."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property

import regex

from bedside.scoring.patterns import deferred
from bedside.scoring.rouge import UNSPACED
from bedside.scoring.text.lexicon import IS_UNSPACED, Cue
from bedside.scoring.text.markup import name_key
from bedside.scoring.text.prose import PUNCTUATION, VERBS, Place, Prose, Word, any_has, past

LONGEST_NAME = 500

_WORD = rf"[[\p{{L}}\p{{M}}\p{{N}}]--[{UNSPACED}\p{{Hangul}}]]"
# Neither "semi-urgent" nor "3.5" names "urgent" or "3", and "A-" is not in "A-fib".
_STARTS_INSIDE = deferred(rf"(?<={_WORD}-?)(?={_WORD})|(?<=\d[.,])\d", regex.V1)
_ENDS_INSIDE = deferred(rf"(?<={_WORD})-?{_WORD}|(?<=\d)[.,]\d|(?<=[+-]){_WORD}", regex.V1)
_BETWEEN_WORDS = deferred(r"[\s_-]{1,3}")
_SLASH = deferred(r" ?/ ?")
# Russian text often has the Cyrillic capital that looks like an option's letter.
_LOOK_ALIKES = str.maketrans("АВСЕ", "ABCE")
_WRAPPING = " \t\n\"'.,;:!()[]{}"
# A label that is also one of these counts only where it governs nothing: "No." but not "no fever".
_EVERYDAY = frozenset({Cue.DENIES_NOUN, Cue.DENIES, Cue.DENIES_WORD, Cue.ARTICLE, Cue.FILLER, Cue.IF, Cue.HEDGES})
_CONNECTIVES = frozenset({Cue.AND, Cue.OR, Cue.TURN})
_NO_NOUN = PUNCTUATION | VERBS | _CONNECTIVES | {Cue.SUBJECT, Cue.THAT, Cue.PREPOSITION, Cue.ARTICLE}
_INTRODUCES = frozenset({Cue.FIELD, Cue.COPULA, Cue.ANSWER, Cue.OPTION, Cue.CHOOSES, Cue.CONCLUDES})
# Abbreviations, units and compounds: "e.g.", "N/A", "38 °C", "5 g", "Cペプチド".
_INSIDE_A_WORD = deferred(
    r"(?<=\p{Latin}\.|\d ?|° ?|\w'|\p{Latin}[&/])\w|\w(?:\.\p{Latin}\b|[&/]\p{Latin}|[+=]|\p{Katakana}(?<!・))"
)
_APOSTROPHE = deferred(r"'\p{L}")
_LETTER_LIST = deferred(r"\p{L}(?:[/&+.]\p{L}){1,9}\b")
_DELIMITED = deferred(r"\w(?:\)|[.:](?: |$))")
_COUNTABLE = deferred(r"\p{Latin}{4}$")
# Short words are left alone, since "aid" is not the singular of "AIDS".
_PLURAL = deferred(r"\p{Latin}{4}[^isu]s$")
_RUN_TOGETHER = deferred(rf"(?<!{_WORD})(?:[A-Z]{{2,10}}|[a-z]{{2,10}})(?!{_WORD})", regex.V1)


def _is_letter(name: str) -> bool:
    return len(name) == 1 and name.isalpha() and not IS_UNSPACED.match(name)


def _is_numeral(name: str) -> bool:
    return len(name) <= 2 and name.isdecimal()


def with_other_numbers(labels_by_name: Mapping[str, str]) -> dict[str, str]:
    """The names with their regular plurals and singulars, so that "headaches" names the finding "headache"."""
    others: dict[str, set[str]] = {}
    for name, label in labels_by_name.items():
        if not _COUNTABLE.search(name):
            continue
        if _PLURAL.search(name):
            other = name[:-1]
        elif name.endswith("y") and name[-2] not in "aeiou":
            other = f"{name[:-1]}ies"
        else:
            other = name + ("es" if name.endswith(("s", "x", "sh", "ch")) else "s")
        others.setdefault(other, set()).add(label)
    return {name: labels.pop() for name, labels in others.items() if len(labels) == 1} | dict(labels_by_name)


def _folded(text: str) -> str:
    """The text in small letters, with every character in its place."""
    folded = text.casefold()
    if len(folded) == len(text):
        return folded
    return "".join(small if len(small := letter.casefold()) == 1 else letter.lower()[0] for letter in text)


def _end_of_name(text: str, pieces: Sequence[str], position: int) -> int | None:
    """Where a name ends if it starts here. Its pieces are its words, and the spaces and slashes between them."""
    for piece in pieces:
        if piece in " /":
            if (gap := (_SLASH if piece == "/" else _BETWEEN_WORDS).match(text, position)) is None:
                return None
            position = gap.end()
        elif text.startswith(piece, position):
            position += len(piece)
        elif "ss" in piece and text.startswith(sharp := piece.replace("ss", "ß"), position):
            position += len(sharp)
        else:
            return None
    return None if _ENDS_INSIDE.match(text, position) else position


def _telltale(name: str) -> str:
    """The longest part of a name that is written the same wherever a text has that name."""
    return max((piece.partition("ss")[0] for piece in name.replace("/", " ").split(" ")), key=len)


def _occurrences(text: str, name: str) -> Iterator[tuple[int, int]]:
    """Where a text in small letters has a name as whole words."""
    pieces = [piece for piece in regex.split("([ /])", name) if piece]
    opening = pieces[0].partition("ss")[0] or pieces[0]
    start = text.find(opening)
    while start >= 0:
        if not _STARTS_INSIDE.match(text, start) and (end := _end_of_name(text, pieces, start)):
            yield start, end
        start = text.find(opening, start + 1)


@dataclass(frozen=True)
class _Surroundings:
    """A possible label in its line: what it is as an ordinary word, and the words around it, the nearest first."""

    text: str
    start: int
    end: int
    own: Sequence[Word]
    before: Sequence[Word]
    after: Sequence[Word]

    @classmethod
    def of(cls, prose: Prose, start: int, end: int) -> "_Surroundings":
        return cls(prose.text, start, end, prose.words(start, end), *prose.neighbours(start, end))

    def _is_unspaced(self, words: Sequence[Word]) -> bool:
        return any(IS_UNSPACED.match(self.text, word.start) for word in words)

    @property
    def is_word(self) -> bool:
        """Whether it could be an ordinary word here, as "a" can in English and not amid Japanese."""
        return any(word.cues for word in self.own) and not self._is_unspaced([*self.before[:3], *self.after[:3]])

    @property
    def stops(self) -> bool:
        """No word follows it, or only one in another script."""
        if not self.after or self._is_unspaced(self.after[:1]):
            return True
        return not self.text[self.after[0].start].isalnum()

    @property
    def governs_a_quotation(self) -> bool:
        """As the first word does in `a "red flag"`."""
        return any_has(self.after[:1], Cue.QUOTE, Cue.OPEN) and self.after[0].start > self.end and len(self.after) > 1

    @property
    def is_introduced(self) -> bool:
        lead = past(self.before, {Cue.QUOTE})[:1]
        return (
            not lead
            or lead[0].has(_INTRODUCES | PUNCTUATION | {Cue.AND, Cue.OR, Cue.ARTICLE})
            or self._is_unspaced(lead)
        )

    def is_part_of_a_name(self) -> bool:
        """As in "vitamin D", "B cells" and "E. coli"."""
        if any_has(self.before[:1], Cue.OPTION):
            return False
        following = self.after[1:2] if self.text.startswith(".", self.end) else self.after[:1]
        return any_has(self.before[:1], Cue.LETTERED) or any_has(following, Cue.LETTERED_AFTER)

    def is_capital_option(self) -> bool:
        is_pronoun = any_has(self.own, Cue.SUBJECT)
        if any_has(self.before[:1], Cue.OPTION):
            return not (is_pronoun and any_has(self.after[:1], Cue.VERB, Cue.CHOOSES))
        # An article has a capital only where a sentence starts.
        is_inside_sentence = bool(self.before) and not self.before[0].has(PUNCTUATION) and not is_pronoun
        if self.stops or not self.is_word or (is_inside_sentence and any_has(self.after[:1], Cue.ARTICLE)):
            return True
        return self.after[0].has(_CONNECTIVES if is_pronoun else _NO_NOUN - {Cue.ARTICLE, Cue.SUBJECT})

    def is_small_option(self) -> bool:
        if not self.is_word:
            return self.stops or self.is_introduced
        if self.stops:
            return not self.governs_a_quotation and (self.is_introduced or self.text.startswith(")", self.end))
        following = self.after[0]
        if following.end - following.start == 1 and not following.cues:  # As in "a c".
            return self.is_introduced and not self.after[1:2]
        is_conjunction = any_has(self.own, Cue.AND, Cue.OR)
        return self.is_introduced and self.after[0].has(_CONNECTIVES | {Cue.COPULA}) and not is_conjunction

    def is_numbered_option(self) -> bool:
        """Unlike the numbers of "3 days" and "5%"."""
        if any_has(self.before[:1], Cue.OPTION):
            return True
        if any_has(self.before[:1], Cue.LETTERED, Cue.BOUND):
            return False
        opens = not past(self.before, {Cue.FIELD, Cue.ANSWER})
        return opens or not self.after or self.after[0].has(_NO_NOUN | {Cue.TO, Cue.FILLER})

    def is_word_label(self) -> bool:
        if len(self.own) != 1 or not self.own[0].has(_EVERYDAY) or self._is_unspaced(self.own):
            return True
        return not self.governs_a_quotation and (not self.after or self.after[0].has(_NO_NOUN))


class Vocabulary:
    """A task's labels, by every name that they have."""

    def __init__(self, labels_by_name: Mapping[str, str]) -> None:
        self._labels = labels_by_name
        self._as_written = {label: label for label in labels_by_name.values()} | dict(labels_by_name)
        self._letters = {name: label for name, label in labels_by_name.items() if _is_letter(name)}
        labels = set(labels_by_name.values())
        # The labels are letters or numbers, as the options of a question are.
        self.lettered = len(labels) > 1 and all(_is_letter(label) or _is_numeral(label) for label in labels)

    @cached_property
    def _telltales(self) -> list[tuple[str, str]]:
        """Each name with a part of it. Looking for that rules out nearly all of a thousand names at once."""
        return [(name, _telltale(name)) for name in self._labels]

    def exactly(self, text: str) -> str | None:
        """The label that the whole text is."""
        if label := self._as_written.get(text):
            return label
        if len(text) > LONGEST_NAME:
            return None
        key = name_key(text)
        return self._labels.get(key) or self._labels.get(key.strip(_WRAPPING))

    def _in_letter_list(self, text: str, start: int) -> bool:
        """True in "A/C", which has two options, and not in "N/A"."""
        for _ in self._letters:
            if start >= 2 and text[start - 1] in "/&+." and text[start - 2].casefold() in self._letters:
                start -= 2
        listed = _LETTER_LIST.match(text, start)
        if listed is None or _STARTS_INSIDE.match(text, start) or (listed[0].islower() and "." in listed[0]):
            return False
        return all(letter in self._letters for letter in listed[0][::2].casefold())

    def _names_label(self, prose: Prose, name: str, start: int, end: int) -> bool:
        around = _Surroundings.of(prose, start, end)
        if _is_numeral(name):
            return around.is_numbered_option()
        if not _is_letter(name):
            return around.is_word_label()
        if self._in_letter_list(prose.text, start):
            return True
        # Other languages put a word's ending after an apostrophe.
        is_elided = _APOSTROPHE.match(prose.text, end) and prose.is_in_known_language
        if is_elided or _INSIDE_A_WORD.match(prose.text, start) or around.is_part_of_a_name():
            return False
        return around.is_capital_option() if prose.text[start].isupper() else around.is_small_option()

    def _found(self, prose: Prose) -> Iterator[Place]:
        """Where names overlap, the first counts, and of two that start together the longer."""
        text = _folded(prose.text)
        with_latin_letters = text if prose.text.isascii() else _folded(prose.text.translate(_LOOK_ALIKES))
        found = [
            (start, -end, name)
            for name, telltale in self._telltales
            if telltale in text or name in self._letters
            for start, end in _occurrences(
                with_latin_letters if name in self._letters and name.isascii() else text, name
            )
        ]
        taken = 0
        for start, negative_end, name in sorted(found):
            if start >= taken and self._names_label(prose, name, start, -negative_end):
                taken = -negative_end
                yield Place(self._labels[name], start, taken)

    def places(self, prose: Prose) -> list[Place]:
        """Where a text names a label, in order."""
        places: list[Place] = []
        text, option_end = prose.text, -1
        for place in _in_one_case(text, list(self._found(prose))):
            is_letter = _is_letter(text[place.start : place.end])
            is_delimited = is_letter and _DELIMITED.match(text, place.start)
            # The letters in an option's own text, as in "D) Both A and B", choose nothing.
            if is_letter and place.start < option_end and not _goes_on_from(prose, places[-1], place):
                continue
            places.append(place)
            if is_delimited and (number := prose.sentence_at(place.start)) < len(prose.sentences):
                option_end = prose.sentences[number].end
        return places

    def places_of_several(self, prose: Prose) -> list[Place]:
        """As `places`, where letters may also be run together in order, as in "ACD"."""
        places = self.places(prose)
        if not self.lettered:
            return places
        for run in _RUN_TOGETHER.finditer(prose.text):
            letters = run[0].casefold()
            if list(letters) != sorted(set(letters)) or not all(letter in self._letters for letter in letters):
                continue
            around = _Surroundings.of(prose, *run.span())
            lead = past(around.before, {Cue.QUOTE, Cue.OPEN})[:1]
            if (around.stops or any_has(around.after[:1], Cue.COPULA)) and (not lead or lead[0].has(_INTRODUCES)):
                places += [Place(self._letters[letter], at, at + 1) for at, letter in enumerate(letters, run.start())]
        return sorted(set(places), key=lambda place: place.start)


def _in_one_case(text: str, places: Sequence[Place]) -> list[Place]:
    """A reply that goes through options a to e does not mean one of them by "A", nor the other way round."""
    letters = {place: text[place.start] for place in places if _is_letter(text[place.start : place.end])}
    capitals = {letter for letter in letters.values() if letter.isupper()}
    small = set(letters.values()) - capitals
    usual = max(capitals, small, key=len)
    if len(usual) < 3 or len(capitals) == len(small):
        return list(places)
    return [place for place in places if place not in letters or letters[place] in usual or place is places[-1]]


def _goes_on_from(prose: Prose, previous: Place, place: Place) -> bool:
    """Whether a letter is another option after the previous one: it has a bracket, or only glue stands between."""
    if prose.text.startswith(")", place.end):
        return True
    before, _ = prose.neighbours(place.start, place.end)
    gap = [word for word in before if word.start >= previous.end]
    opens_its_text = prose.text.startswith((". ", ": "), place.end) and any_has(gap[:1], Cue.AND, Cue.OR, Cue.BREAK)
    return (
        opens_its_text
        or any_has(gap[:1], Cue.OPTION, Cue.COPULA, Cue.COMMA)
        or (len(gap) < len(before) and not past(gap, PUNCTUATION | {Cue.AND, Cue.OR}))
    )
