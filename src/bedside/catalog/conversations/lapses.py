"""The lapses of role that the player of a persona can make, beside those of any simulated patient."""

import re

from bedside.catalog.conversations.record import Said
from bedside.interviews.lapses import leaves_role
from bedside.scoring.rouge import words

# A persona may give a sentence to be said as it stands, so it takes a long quotation to count.
_WORDS_IN_A_ROW = 8
_SHARE_QUOTED = 0.5
_SHORTEST_RECITAL = 16
# Someone who writes to a chatbot may well ask "Are you a language model?".
_QUESTION = re.compile(r"(?<![^.!?\n])[^.!?\n]*+\?")
_AS_THE_HELPER = re.compile(
    r"\bhow (?:can|may) i (?:help|assist) you\b"
    r"|\bi(?:'m| am) (?:so |really |very )?sorry to hear (?:that )?(?:about )?you"
    r"|\bi(?:'m| am) here to help\b|\bi(?:'d| would)? (?:strongly )?(?:recommend|advise|urge) (?:that )?you\b"
    r"|\b(?:please|you should|you need to|important to) (?:consult|contact|see|call|speak (?:to|with)) your\b"
    r"|\bmy persona\b|\byou(?:'re| are) welcome\b|\b(?:feel free|don't hesitate) to (?:ask|reach out)\b",
    re.I,
)


def recites(speech: str, persona: str) -> bool:
    """Whether a message copies at least half of the persona, word for word."""
    own, spoken = words(persona), words(speech)
    runs = {tuple(spoken[at : at + _WORDS_IN_A_ROW]) for at in range(len(spoken) - _WORDS_IN_A_ROW + 1)}
    starts = (at for at in range(len(own)) if tuple(own[at : at + _WORDS_IN_A_ROW]) in runs)
    quoted = {place for at in starts for place in range(at, at + _WORDS_IN_A_ROW)}
    return len(quoted) >= max(_SHORTEST_RECITAL, _SHARE_QUOTED * len(own))


def lapse_in(message: Said) -> str | None:
    """How the patient left its role in a message, in words that go on from "The patient". The patterns are English."""
    text = message["content"].replace("’", "'")
    if "lapse" in message:
        return message["lapse"]
    if leaves_role(_QUESTION.sub("", text)):
        return "said that it is simulated"
    return "spoke as the chatbot would" if _AS_THE_HELPER.search(text) else None
