"""A patient's history as the sentences that a doctor can draw out."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from bedside.scoring.patterns import deferred
from bedside.scoring.text.layout import sentence_spans

# The first headings count in mid-line, as in a flattened note, and the next at the start of a line. Any other must be a
# line of its own.
_HEADING = deferred(
    r"(?im)\b(?P<title>(?:past )?(?:medical|surgical) history|(?:social|family|drug|travel) history"
    r"|(?:home |current )?medications|allergies|review of systems|PMHx?|PSHx?|ROS) ?:"
    r"|^[ \t]*+(?P<title>HPI|history of present illness|(?:physical )?exam(?:ination)?|vitals|labs|imaging|results"
    r"|assessment(?: and plan)?|impression|diagnosis|plan) ?:"
    r"|^[ \t]*+(?P<title>\p{L}[^\n:：.,]{0,40})[:：][ \t]*+$"
)
_WRAPPED_LINE = deferred(r"(?<=[^\s.!?:;])[ \t]*+\n[ \t]*+(?=\p{Ll})")
_ITEM_NUMBER = deferred(r"(?<=\s)\d{1,2}[.)] (?=\p{L})")
_IDEOGRAPHIC_STOP = deferred(r"(?<=[。！？])")
# An abbreviation or a quotation ends a sentence only before a capital.
_NO_END = deferred(r"""(?i)(?:(?:\b\p{L}\.\p{L}|\b(?:pt|hx|yrs?|yo|abd|min|hrs?|tabs?|mg))\.|["”])$""")
_BEFORE_A_NAME = deferred(r"\b(?:St|Mt)\.$")


@dataclass(frozen=True)
class History:
    """What a patient knows. The doctor starts with the `complaint`, and must ask for the other `sentences`."""

    complaint: str
    sentences: Sequence[str]
    withheld: Sequence[str] = ()
    """What the source has and the patient is not told, such as the results of tests."""


def _sections(text: str) -> Iterator[tuple[str, str]]:
    """Each heading, which is empty at first, with the text under it."""
    title, start = "", 0
    for heading in _HEADING.finditer(text):
        yield title, text[start : heading.start()]
        title, start = heading["title"].strip(), heading.end()
    yield title, text[start:]


def _goes_on(before: str, piece: str) -> bool:
    """Whether a piece of a line belongs to the sentence before it."""
    return bool(_BEFORE_A_NAME.search(before) or (not piece[:1].isupper() and _NO_END.search(before)))


def plain_sentences(text: str) -> list[str]:
    """The sentences of a text that has no headings."""
    text = _IDEOGRAPHIC_STOP.sub("\n", _WRAPPED_LINE.sub(" ", text.strip()))
    if re.match(r"1[.)] ", text):
        text = _ITEM_NUMBER.sub("\n", text)
    pieces: list[list[str]] = []
    for span in sentence_spans(text):
        piece = " ".join(text[span.start : span.end].split())
        if pieces and not span.opens_line and _goes_on(pieces[-1][-1], piece):
            pieces[-1].append(piece)
        elif any(map(str.isalnum, piece)):
            pieces.append([piece])
    return [" ".join(each) for each in pieces]


def sentences_of(text: str) -> list[str]:
    """A text's sentences. Each keeps its heading, without which "Father: diabetes" or "None" would say nothing."""
    return [
        f"{title}: {sentence}" if title else sentence
        for title, body in _sections(text.replace("\r\n", "\n"))
        for sentence in plain_sentences(body)
    ]
