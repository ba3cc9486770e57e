"""The grammar of a line in a list of diagnoses: its debris, its hedges, and the parts after its head."""

import re
from typing import Literal

from bedside.scoring.text.assertion import DENIALS, status_at
from bedside.scoring.text.lexicon import DIAGNOSES, Cue
from bedside.scoring.text.prose import Prose, Status, any_has, past

Frame = Literal["personal", "family", "status", "use", "refusal", "risk", "exposure", "screening"]

_LONGEST = 300
_JSON_KEY = re.compile(r"""["']\w+["']\s*:""")
_DEBRIS = re.compile(r"""[{}"“”*`#\\]|^[\s\[',•–-]*(?:\d{1,2}[.)](?!\d))?|[\s'.,;]+$""")
_HEADING = re.compile(r"^(?:\w+ )?(?:diagnos[ie]s|dx|impression|assessment|problem)(?: \d+)? ?: ", re.I)
_SHORTHAND = {
    "s/p": "status post",
    "h/o": "history of",
    "r/o": "rule out",
    "c/f": "concern for",
    "c/b": "complicated by",
    "c/w": "consistent with",
    "d/t": "due to",
    "2/2": "due to",
    "w/o": "without",
    "w/": "with ",
    "n/v": "nausea and vomiting",
    "b/l": "bilateral",
    "n/a": "none",
    "d/o": "disorder",
    "&": " and ",
}
_SLASHED = re.compile(r"\b(?:[sh]/[po]|[rwd]/o|c/[fbw]|d/t|2/2|n/[va]|b/l)\b|\bw/|&", re.I)
_ENCOUNTER = re.compile(r",? (?:(?:initial|subsequent) encounter\b.*|sequela$)", re.I)
_HEDGE = re.compile(
    r"\b(?:(?:most |highly )?(?:likely|suspected)|possibl[ey]|probabl[ey]|presum(?:ed|ptive|ably)"
    r"|(?<!malignant )potential(?:ly)?"
    r"|(?:concern(?:ing)?|suspicio(?:n|us)|evaluat(?:e|ion)|work[- ]?up) (?:for|of)|questionable|query|apparent"
    r"|rule[- ]out|cannot (?:exclude|rule out)|(?:cannot be|not|to be) (?:excluded|ruled out)"
    r"|consistent with|suggestive of|evidence of|not otherwise specified)\b|\?",
    re.I,
)
# ICD has codes for what is missing, so these words are part of a diagnosis.
_NAMES_A_LACK = re.compile(r"^(?:lack|absence|absent|unable|never|free|non)\b|\b(?:absent|missing)$", re.I)
_JOINT = re.compile(
    r"\s*[,;:(\[/]\s*|\s[-–—]+\s"
    r"|\s(?=(?:(?:due|secondary|related|attributed|leading|metastatic) to|because of|in (?:the )?(?:setting|context)"
    r"|(?:caused|complicated|triggered|precipitated|provoked|exacerbated|worsened) by|resulting|causing|requiring"
    r"|compressing|invading|extending|adjacent|mimicking|simulating|producing|treated|managed|radiating|during|via"
    r"|(?:associated )?with|from|after|following|status post|(?<!status )post|and|or|vs|versus"
    r"|(?<!acute )(?:on|superimposed))\b(?!-))",
    re.I,
)
_BRACKETS_INSIDE = re.compile(r"(?<=\w)( \([^()]*\))(?= [^\W\d])")
_FRAMES: dict[Frame, re.Pattern[str]] = {
    "family": re.compile(
        r"^(?:(?:positive |strong )?family (?:history|hx)|fhx|(?-i:FH)(?= ))(?: of)?\b"
        r"|^(?:grand)?(?:father|mother|parent|brother|sister|sibling)s? (?:with|had|has|died of|died from)\b",
        re.I,
    ),
    "personal": re.compile(
        r"^(?:(?:(?:personal|past|prior|previous|remote|known|recent|medical) )*(?:history|hx|pmh)(?: of)?"
        r"|prior|previous|past|remote|former|old|healed)\b(?!-)|\b(?:history|survivor|in the past)$",
        re.I,
    ),
    "status": re.compile(
        r"^(?:status[- ]post|post(?![- ](?:op|trau|part|surg))|presence of)\b|\b(?:in situ|in place|present|status)$",
        re.I,
    ),
    "use": re.compile(r"^(?:(?:currently|maintained) )?on\b", re.I),
    "refusal": re.compile(
        r"^(?:patient(?:'s)? )?(?:refusal of|refused|refuses|declined|declines)\b"
        r"| (?:declined|refused|not performed|not carried out)\b",
        re.I,
    ),
    "risk": re.compile(r"^(?:at )?(?:high |increased )?risk (?:of|for)\b", re.I),
    "exposure": re.compile(r"^(?:\w+ )?(?:exposure to|contact with)\b", re.I),
    "screening": re.compile(r"^(?:encounter for )?screening (?:\w+ )?for\b| screening$", re.I),
}


def cleaned(phrase: str) -> str:
    """The phrase without list marks, JSON and slashed shorthand."""
    text = " ".join(_JSON_KEY.sub(" ", phrase[:_LONGEST]).replace("_", " ").split())
    text = _SLASHED.sub(lambda match: _SHORTHAND.get(match[0].lower(), match[0]), _DEBRIS.sub("", text))
    if text.isupper() and len(text.split()) > 3:
        text = text.lower()  # Or its AS and ALL would be read as abbreviations.
    return _with_names_whole(_HEADING.sub("", " ".join(text.split())))


def _with_names_whole(text: str) -> str:
    """Move brackets from inside a name to its end, or "gastric (antral) ulcer" would have "gastric" as its head."""
    if not (brackets := _BRACKETS_INSIDE.search(text)):
        return text
    end = joint.start() if (joint := _JOINT.search(text, brackets.end())) else len(text)
    return text[: brackets.start()] + text[brackets.end() : end] + brackets[1] + text[end:]


def without_encounter(text: str) -> str:
    """A text without the wording of ICD-10's seventh character."""
    return _ENCOUNTER.sub("", text)


def without_hedges(text: str) -> str:
    return " ".join(_HEDGE.sub(" ", text).split()).strip(" ,:")


def is_denied(text: str) -> bool:
    """Whether the head of the phrase is denied. A past or a relative's diagnosis is not, since it has a code."""
    if not (parts := parts_of(text)) or _NAMES_A_LACK.search(text):
        return False
    words = Prose(text, DIAGNOSES).words(0, text.find(parts[0]) + len(parts[0]))
    if any_has(words[:1], *DENIALS, Cue.NOTHING):
        return not text.startswith("-", words[0].end)  # "No-reflow phenomenon" is a name.
    name = past(words[::-1], {Cue.DENIED, Cue.COPULA, Cue.VERB, Cue.FILLER})
    return bool(name) and status_at(text, name[-1].start, name[0].end, DIAGNOSES) is Status.DENIED


def parts_of(text: str) -> list[str]:
    """The head, then each cause, companion or aside with the word that joins it."""
    return [part for part in _JOINT.split(text) if part.strip()]


def frame_of(text: str) -> tuple[Frame | None, str]:
    """Whether the text is of the form "history of X", "status post X" or "on X", and X."""
    for frame, pattern in _FRAMES.items():
        if pattern.search(text):
            return frame, pattern.sub("", text).strip(" :-")
    return None, text
