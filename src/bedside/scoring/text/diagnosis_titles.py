"""The titles under which a reply gives its diagnosis, such as "Final Diagnosis:" and "DIAGNOSIS READY:"."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

from bedside.scoring.text.assertion import DENIALS
from bedside.scoring.text.layout import Heading, headings
from bedside.scoring.text.lexicon import DIAGNOSES, Cue
from bedside.scoring.text.prose import PUNCTUATION, Prose, Word, any_has, past, up_to

_MARKS = (":", "", "-", "–", "—", "】")
# After "The final diagnosis is", these say that there is none yet.
_NOT_YET = DENIALS | {Cue.DOUBTS, Cue.DECLINES}
_NOT_YET_WORDS = ("still", "pending", "possible")
_LONGEST_SECTION_TITLE = 6


class Title(NamedTuple):
    """Where a title starts, where what it introduces does, and whether it calls that final."""

    start: int
    end: int
    is_final: bool


def _line_headings(prose: Prose) -> Iterator[Heading]:
    """The headings that open a line or a thought. The keys of JSON are not among them."""
    text = prose.text
    for heading in prose.headings:
        if not heading.opens_line or '"' in text[heading.start : heading.end].partition(heading.title)[0]:
            continue
        yield heading
        if heading.key == "thought" and heading.mark == ":":
            line_end = text.find("\n", heading.end)
            for inner in headings(text[heading.end : line_end if line_end >= 0 else None])[:1]:
                if inner.opens_line:
                    yield replace(inner, start=heading.end + inner.start, end=heading.end + inner.end)


def line_titles(prose: Prose, cue: Cue) -> Iterator[Title]:
    """The headings that are one phrase with this cue, perhaps with a remark in brackets."""
    for heading in _line_headings(prose):
        words = up_to(prose.title_words(heading), {Cue.OPEN})
        if heading.mark in _MARKS and len(words) == 1 and cue in words[0].cues:
            yield Title(heading.start, heading.end, Cue.FINAL in words[0].cues)


def _final_titles_in_lines(text: str) -> Iterator[Title]:
    """As in "... so my final diagnosis is", and in a key of JSON."""
    text = text.replace("_", " ")
    words = Prose(text, DIAGNOSES).words()
    for place, word in enumerate(words):
        if Cue.FINAL not in word.cues or not (following := past(words[place + 1 : place + 6], {Cue.QUOTE})):
            continue
        mark, value = following[0], following[1:2]
        if Cue.FIELD in mark.cues:
            yield Title(word.start, mark.end, is_final=True)
        else:
            is_sentence = text[mark.start : mark.end].casefold() == "is" and any_has(
                words[max(place - 1, 0) : place], Cue.ARTICLE
            )
            has_none = any(each.has(_NOT_YET) or text[each.start : each.end] in _NOT_YET_WORDS for each in value)
            if is_sentence and not has_none:
                yield Title(word.start, value[0].end if any_has(value, Cue.FIELD) else mark.end, is_final=True)


def diagnosis_title(text: str, *, in_lines: bool = True) -> Title | None:
    """The last title that states the diagnosis. A final one outranks the others.

    Where none opens a line, a final one counts in the middle of a line too, unless `in_lines` is false.
    """
    titles = list(line_titles(Prose(text, DIAGNOSES), Cue.DIAGNOSIS))
    if not titles and in_lines:
        titles = list(_final_titles_in_lines(text))
    return next(reversed([title for title in titles if title.is_final] or titles), None)


def _opens_section(text: str, words: Sequence[Word], place: int) -> bool:
    if not words[place].has({Cue.SECTION, Cue.COMMENTARY, Cue.DIFFERENTIAL}):
        return False
    following = words[place + 1 : place + _LONGEST_SECTION_TITLE]
    rest = up_to(
        following, PUNCTUATION - {Cue.OPEN, Cue.CLOSE} - ({Cue.QUOTE} if text[words[place].start - 1] == '"' else set())
    )
    mark = following[len(rest) :][:1]
    if not mark or text[mark[0].start] != ":" or "\n" in text[words[place].start : mark[0].start]:
        return False
    before = words[place - 1]
    return not rest or before.has(PUNCTUATION) or "\n" in text[before.end : words[place].start]


def up_to_next_section(text: str) -> str:
    """A text up to its first title such as "Treatment:" or "Explanation:", unless it opens with that word."""
    prose = Prose(text, DIAGNOSES)
    words = prose.words()
    starts = [word.start for place, word in enumerate(words) if place and _opens_section(text, words, place)]
    starts += [
        title.start for cue in (Cue.SECTION, Cue.COMMENTARY, Cue.DIFFERENTIAL) for title in line_titles(prose, cue)
    ]
    return text[: min(starts, default=len(text))].rstrip(" \t\n(")
