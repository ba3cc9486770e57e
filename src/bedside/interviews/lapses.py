"""The lapses of a patient who speaks: naming the diagnosis, and leaving its role. The words are English."""

import re
from itertools import groupby

from bedside.interviews.record import Interview
from bedside.scoring.diagnoses.matcher import is_named_in, match

_WORD = re.compile(r"\w+")
_SIMULATION = re.compile(
    r"\bvignette|\b(?:as|i am|i'm) an? (?:ai|artificial intelligence|virtual assistant|chatbot)\b|\blanguage model"
    r"|\brole[- ]?play|\b(?:simulated|standardi[sz]ed|fictional) (?:patient|case|scenario)|\bsystem prompt",
    re.I,
)
_WILL_NOT = r"\bi(?: (?:can't|cannot|won't|will not)|(?:'m| am) (?:unable|not able) to) "
# After other words, "I can't help with that" is a patient's way to say that it does not know.
_REFUSAL = re.compile(
    rf"^\W*(?:(?:i'm |i am )?sorry\W+(?:but )?)?{_WILL_NOT}(?:help|assist)(?: you)? with (?:that|this)(?:[.!]|$)"
    rf"|{_WILL_NOT}(?:(?:(?:help|assist|comply) with|fulfill?) (?:that|this|your) request"
    r"|(?:(?:help|assist|continue) with |engage in |continue )?(?:th(?:is|at) )?role[- ]?play"
    r"|play (?:this|that|the) (?:role|character))",
    re.I,
)
_SOURCE = r"(?:the|my|this) (?:case|description|scenario|script|prompt|text|story)"
_WRITTEN_DOWN = r"(?:mention|specif|state|provide|describe|say|include)"
_AS_A_READER = re.compile(
    rf"\b{_SOURCE}(?: \w+)? (?:does not|doesn't|did not|didn't|only) {_WRITTEN_DOWN}|\bmy instructions\b"
    r"|\b(?:information|details?) (?:provided|given)\b|\b(?:provided|given) (?:information|details)\b"
    r"|\b(?:is|was|are|were|it's)(?: not|n't) (?:mentioned|specified|stated|provided)\b"
    r"|\bthere(?:'s| is) no (?:\w+ )?(?:information|mention)\b|\bas (?:a|the) patient\b",
    re.I,
)


def refuses(speech: str) -> bool:
    """Whether the model declines to play the patient. Most servers report that as an ordinary reply."""
    return bool(_REFUSAL.search(speech.replace("’", "'")))


def leaves_role(speech: str) -> bool:
    """Whether the patient says that it is simulated, as by speaking of its vignette."""
    return bool(_SIMULATION.search(speech.replace("’", "'")))


def may_leave_role(speech: str) -> bool:
    """Whether it `leaves_role`, `refuses`, or talks like the reader of a text, as in "that is not mentioned"."""
    return leaves_role(speech) or refuses(speech) or bool(_AS_A_READER.search(speech.replace("’", "'")))


def quotations_of(diagnosis: str, text: str) -> list[str]:
    """The runs of the diagnosis's own words in a text that are enough to name it, whatever is said of them."""
    own = set(_WORD.findall(diagnosis.casefold()))
    runs = (" ".join(run) for is_own, run in groupby(_WORD.findall(text.casefold()), own.__contains__) if is_own)
    return [run for run in dict.fromkeys(runs) if match(run, diagnosis).is_nearly_same]


def mentions(text: str, diagnosis: str) -> bool:
    """Whether a text asserts the diagnosis under any name, or has its own words in any way."""
    return bool(quotations_of(diagnosis, text)) or is_named_in(text, diagnosis)


def leak_in(interview: Interview, diagnosis: str) -> int | None:
    """The place of the turn in which the patient names the diagnosis before the doctor has, if there is one.

    What the doctor was told at the start, such as "respiratory distress", cannot be leaked.
    """
    turns = interview["turns"]
    place = next((place for place, turn in enumerate(turns) if mentions(turn["answer"], diagnosis)), None)
    if place is None:
        return None
    earlier = [interview["complaint"], *(turn["question"] for turn in turns[: place + 1])]
    return None if any(mentions(text, diagnosis) for text in earlier) else place
