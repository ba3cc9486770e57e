"""Reading a question to the patient out of an agent's turn."""

import re

from bedside.benchmarks.cdm.fields import ACTION_LINE, strip_reasoning_and_markdown

# "Ask for a CT" is an order, and no question.
_ASK = re.compile(
    r"\W*+(?:ask(?:ing)?(?! for\b)|question|interview|(?:take|obtain) (?:an? |the )?(?:\w+ )?history|history taking)"
    r"(?:[ _](?:an? |the )?(?:patient|question)s?)*+(?![a-z])(?P<rest>.*)",
    re.I,
)
_INPUT = re.compile(r"(?:(?:Action )?Input|^[ \t]*+Question) ?:", re.I | re.M)
# A model may go on to make the answer up.
_NEXT_FIELD = re.compile(
    r"\n[ \t]*+(?:action|action input|thought|observations?|rationale|patient|answer|response) ?:", re.I
)
_ADDRESSES_PATIENT = re.compile(r"\byour?\b", re.I)
_LAST_QUESTION = re.compile(r"(?<![^.!\n])[^.!\n]++(?<=\?)\Z")


def question_of(action: str, given: str) -> str | None:
    """The question in an action and its input, which is empty if both lack one. None if it is another action."""
    if not (found := _ASK.fullmatch(action.strip())):
        return None
    own = found["rest"].strip(" :-–—[]().")
    question = given.strip() if given.strip() not in ("", "None") else own
    if own and question != own and not re.search(r"[?？]", question):
        question = f"{own}: {question}"  # As in "Ask about the pain", with the input "onset".
    return question.strip('"“” ')


def question_in(turn: str) -> str | None:
    """The question that a ReAct turn asks. None if it asks none.

    A turn without an action asks one only if it ends by addressing the patient, since a thought may ask too.
    """
    said = strip_reasoning_and_markdown(turn)
    if not (label := ACTION_LINE.search(said)):
        last = _LAST_QUESTION.search(said.rstrip('"”'))
        if not (last and _ADDRESSES_PATIENT.search(last[0])):
            return None
        return re.sub(r"^\W*+(?:\w+(?: \w+)?:\W*+)*+", "", last[0])
    rest = said[label.end() :].lstrip()
    given = _INPUT.search(rest)
    action, _, below = rest[: given.start() if given else None].partition("\n")
    return question_of(action, _NEXT_FIELD.split(rest[given.end() :] if given else f"\n{below}", maxsplit=1)[0])
