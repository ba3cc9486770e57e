"""Reading a question to the patient out of an agent's turn."""

import re

from bedside.benchmarks.cdm.fields import ACTION_LINE, strip_reasoning_and_markdown
from bedside.scoring.text.loose_json import json_objects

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
_QUESTION = re.compile(r"(?<![^.!?\n])[^.!?\n]++\?")
_LABELS = re.compile(r"^\W*+(?:\w+(?: \w+)?:\W*+)*+")


def question_of(action: str, given: str) -> str | None:
    """The question in an action and its input, which is empty if both lack one. None if it is another action."""
    if not (found := _ASK.fullmatch(action.strip())):
        return None
    given = next((each["question"] for each in json_objects(given) if isinstance(each.get("question"), str)), given)
    own = found["rest"].strip(" :-–—[]().")
    question = given.strip() if given.strip() not in ("", "None") else own
    if own and question != own and not re.search(r"[?？]", question):
        question = f"{own}: {question}"  # As in "Ask about the pain", with the input "onset".
    return question.strip('"“” ')


def has_action(turn: str) -> bool:
    return bool(ACTION_LINE.search(strip_reasoning_and_markdown(turn)))


def question_in(turn: str) -> str | None:
    """The question that a ReAct turn asks. None if it asks none.

    In a turn without an action, only the questions that address the patient count, since a thought may ask too.
    """
    said = strip_reasoning_and_markdown(turn)
    if not (label := ACTION_LINE.search(said)):
        questions = filter(_ADDRESSES_PATIENT.search, _QUESTION.findall(said))
        return " ".join(_LABELS.sub("", each) for each in questions) or None
    rest = said[label.end() :].lstrip()
    given = _INPUT.search(rest)
    action, _, below = rest[: given.start() if given else None].partition("\n")
    return question_of(action, _NEXT_FIELD.split(rest[given.end() :] if given else f"\n{below}", maxsplit=1)[0])
