"""Fixed openings, such as "Possible clinical note:", by which a rater could tell which system wrote an answer."""

import shlex
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from statistics import fmean

import regex

from bedside.core.errors import BedsideError, pluralize
from bedside.review.sampling import Sampled
from bedside.scoring.text.assertion import DENIALS
from bedside.scoring.text.lexicon import FINDINGS, Cue
from bedside.scoring.text.prose import Prose

# The words up to the first colon, comma, full stop, end of a 【title】 or end of a line, with any markup around them.
_OPENING = regex.compile(r"[^\n]{2,120}?(?:[:,.!][*_]*+(?=\s)|[：，。！】][*_]*+|(?=\n))")
# A word with the space before it. In a script without spaces, each character is one.
_UNSPACED = r"\p{Han}\p{Hiragana}\p{Katakana}"
_WORD = regex.compile(rf"\s*(?:[{_UNSPACED}]|[^\s{_UNSPACED}]+)")
_LONGEST_OPENING, _FEWEST_WORDS = 120, 3
# An opening without a mark at its end goes on for as long as this share of its answers go on alike.
_NEARLY_ALL = 0.9
# Without such a word, the rest of the sentence would say something else.
_QUALIFIERS = DENIALS | {Cue.DOUBTS, Cue.FORESEES, Cue.RECALLS, Cue.RELATIVE, Cue.IF, Cue.UNLESS}
_FEWEST_ANSWERS, _LEAST_SHARE = 3, 0.25
# An opening tells nothing where every other system has it more than a third as often.
_RARER_BY = 3


def _words(text: str) -> list[str]:
    return regex.findall(r"[\p{Han}\p{Hiragana}\p{Katakana}]|[^\W_]+", text.casefold())


def _opening_of(text: str) -> str:
    """How an answer opens. It is empty if nothing follows, since then it is the answer itself."""
    found = _OPENING.match(text)
    has_letters = found and any(map(str.isalpha, found[0]))
    return " ".join(found[0].split()) if found and has_letters and text[found.end() :].strip() else ""


def _shared_words(texts: Sequence[str]) -> dict[str, str]:
    """For each text, the first words that it has in common with nearly all those that begin like it, if any."""
    alike = defaultdict[tuple[str, ...], list[tuple[str, list[str]]]](list)
    for text in texts:
        # The last word is never taken, since an opening must leave something.
        words = _WORD.findall(text.partition("\n")[0][:_LONGEST_OPENING])[:-1]
        if len(words) >= _FEWEST_WORDS:
            alike[tuple(words[:_FEWEST_WORDS])].append((text, words))
    found: dict[str, str] = {}
    for start, group in alike.items():
        shared, fewest = list(start), _NEARLY_ALL * len(group)
        while following := Counter(words[len(shared)] for _, words in group if words[len(shared) :]):
            ((word, count),) = following.most_common(1)
            if count < fewest:
                break
            shared.append(word)
            group = [(text, words) for text, words in group if words[: len(shared)] == shared]
        found |= {text: "".join(shared) for text, _ in group}
    return found


def _openings(texts: Sequence[str], references: Sequence[str]) -> list[str]:
    """How each of a system's answers opens: up to a mark if many open so, or else with the words that many share."""
    marked = list(map(_opening_of, texts))
    fewest = max(_FEWEST_ANSWERS, _LEAST_SHARE * len(texts))
    fixed = {opening for opening, count in Counter(marked).items() if opening and count >= fewest}
    rest = [text for text, opening in zip(texts, marked, strict=True) if opening not in fixed]
    shared = _shared_words(rest)
    counts = Counter(shared.get(text, "") for text in rest)
    # What a reference begins with too, such as "The patient is a", belongs to the answer.
    usable = {
        words
        for words, count in counts.items()
        if words and count >= fewest and not any(_begins_with(reference, words) for reference in references)
        if not any(word.has(_QUALIFIERS) for word in Prose(words, FINDINGS).words())
    }
    return [
        " ".join(shared[text].split()) if shared.get(text) in usable else opening
        for text, opening in zip(texts, marked, strict=True)
    ]


def _begins_with(text: str, opening: str) -> bool:
    return bool(regex.match(_pattern(opening), text, regex.I))


def _of_several_patients(answers: Iterable[Sampled]) -> bool:
    return len({each.patient or each.case for each in answers}) >= _FEWEST_ANSWERS


def _common_labels(sampled: Sequence[Sampled]) -> list[str]:
    """The opening, if any, that most answers of every system have, such as a conversation's "Assistant:"."""
    having = defaultdict[str, list[Sampled]](list)
    for each in sampled:
        having[_opening_of(each.texts.get("answer", ""))].append(each)
    sizes = Counter(each.answer.system for each in sampled)
    return [
        label
        for label, own in having.items()
        if label and _of_several_patients(own)
        if all(2 * sum(each.answer.system == system for each in own) > size for system, size in sizes.items())
    ]


def _is_a_variant(one: str, fixed: str) -> bool:
    """Whether an opening is a fixed one in other words, as "A possible clinical note is:" is."""
    words = set(_words(one))
    return one[-1] == fixed[-1] and not one[-1].isalnum() and 2 * len(words & set(_words(fixed))) >= len(words)


def _states_a_reference(opening: str, references: set[str]) -> bool:
    """Whether an opening such as "Yes," may be the very answer, which raters must see."""
    spaced = f" {' '.join(_words(opening))} "
    return any(f" {reference} " in spaced for reference in references)


def _flags(openings: Sequence[str]) -> str:
    return " ".join(f"--remove-opening {shlex.quote(each)}" for each in openings)


def telling_openings(sampled: Sequence[Sampled], *, is_open: bool) -> Iterator[str]:
    """A note for each opening that one system often has and another seldom.

    Of restricted data it quotes only what the answers of several patients share, which is then no patient's text.
    """
    # What tells the systems apart may stand behind a label, which must then be taken off first.
    labels = _common_labels(sampled)
    answers = defaultdict[str, list[Sampled]](list)
    for each in without_openings(sampled, labels)[0]:
        answers[each.answer.system].append(each)
    texts = {system: [each.texts.get("answer", "") for each in own] for system, own in answers.items()}
    openings = {system: _openings(own, [each.reference for each in sampled]) for system, own in texts.items()}
    references = {" ".join(_words(each.reference)) for each in sampled} - {""}
    for system, found in openings.items():
        own, others = Counter(found), [theirs for other, theirs in texts.items() if other != system]
        for opening, count in own.most_common():
            share = count / own.total()
            if share < _LEAST_SHARE:
                break
            if not opening or _states_a_reference(opening, references):
                continue
            having = (each for each, begins in zip(answers[system], found, strict=True) if begins == opening)
            shares = (fmean(_begins_with(text, opening) for text in theirs) for theirs in others)
            is_telling = any(theirs * _RARER_BY <= share for theirs in shares)
            if not (is_telling and _of_several_patients(having)):
                continue
            variants = [
                each
                for each in own
                if each not in ("", opening) and own[each] / own.total() < _LEAST_SHARE and _is_a_variant(each, opening)
                if not _states_a_reference(each, references)
            ]
            more = f", and {sum(own[each] for each in variants):,} more with like words" if variants else ""
            yield (
                f'Of {pluralize(own.total(), "answer")} by {system}, {count:,} begin with "{opening}"{more}. That can '
                "give the system away. If it is no part of what is rated, draw again before anyone rates, and add "
                f"{_flags([*labels, opening, *(variants if is_open else ())])}"
            )


def _pattern(opening: str) -> str:
    """Matches an opening whatever its capitals and spacing, but never half a word, and never the whole answer."""
    words = r"\s+".join(map(regex.escape, opening.split()))
    return rf"{words}(?!(?<=[\p{{Latin}}\d])[\p{{Latin}}\d])\s*+(?=\S)"


def without_openings(sampled: Sequence[Sampled], openings: Sequence[str]) -> tuple[list[Sampled], list[str]]:
    """The answers without these openings, whichever system has them, and a note that says so."""
    patterns = {each: regex.compile(_pattern(each), regex.I) for each in sorted(openings, key=len, reverse=True)}
    removed = Counter[str]()

    def shortened(text: str) -> str:
        """The text without each opening at most once, since one may follow another."""
        left = dict(patterns)
        while found := next(((each, match) for each in left if (match := left[each].match(text))), None):
            opening, match = found
            text = text[match.end() :]
            removed[opening] += 1
            del left[opening]
        return text

    kept = [replace(each, texts={name: shortened(text) for name, text in each.texts.items()}) for each in sampled]
    for opening in (each for each in openings if not removed[each]):
        raise BedsideError(
            f'No drawn answer begins with "{opening}" and then goes on. '
            "Give --remove-opening the words as the answers have them, or leave it out."
        )
    changed = sum(before.texts != after.texts for before, after in zip(sampled, kept, strict=True))
    return kept, [f"Raters see {pluralize(changed, 'answer')} without a fixed opening."] if changed else []
