"""Fixed openings, such as "Possible clinical note:", by which a rater could tell which system wrote an answer."""

import shlex
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace

import regex

from bedside.core.errors import BedsideError, pluralize
from bedside.review.sampling import Sampled

# The words up to the first colon, comma, full stop or end of a line, with any markup around them.
_OPENING = regex.compile(r"[^\n]{2,120}?(?:[:,.!][*_]*+(?=\s)|[：，。！][*_]*+|(?=\n))")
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
    by_system = defaultdict[str, list[tuple[str, Sampled]]](list)
    for each in sampled:
        by_system[each.answer.system].append((_opening_of(each.texts.get("answer", "")), each))
    counts = {system: Counter(opening for opening, _ in answers) for system, answers in by_system.items()}
    references = {" ".join(_words(each.reference)) for each in sampled} - {""}
    for system, own in counts.items():
        others = [found for other, found in counts.items() if other != system]
        for opening, count in own.most_common():
            share = count / own.total()
            if share < _LEAST_SHARE:
                break
            patients = {each.patient or each.case for found, each in by_system[system] if found == opening}
            is_telling = any(found[opening] / found.total() * _RARER_BY <= share for found in others)
            if not (opening and is_telling and len(patients) >= _FEWEST_ANSWERS):
                continue
            if _states_a_reference(opening, references):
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
                f"{_flags([opening, *variants] if is_open else [opening])}"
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
