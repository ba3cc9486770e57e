"""Finding the labelled fields of a reply, such as `Action:`."""

import re

from bedside.models.completion import THINKING_MARKERS, split_reasoning

_MARKDOWN = re.compile(r"\*{2,}|`+|^[ \t]*+#++[ \t]++|(?<!\w)__(?=[^\W_])|(?<=[^\W_])__(?!\w)|(?<=:)__(?!_)", re.M)
_LINE_START = r"^[ \t>*•-]{0,8}(?:\d[.)] )?"
_QUALIFIED = r"(?:(?:final|primary|main|most likely|most severe acute) ){0,2}"
_LABEL_END = r"(?: and treatment(?: plan)?)?(?: ?\([^()\n]{0,30}\))?[*\"]{0,2} ?(?::|[-–—] |\r?$)"
# Best first. The later ones count only in a turn without an action.
_DIAGNOSIS_LINE = re.compile(
    rf"{_LINE_START}(?:thought: {{0,3}})?(?P<final>{_QUALIFIED})diagnos[ie]s{_LABEL_END}", re.I | re.M
)
_DIAGNOSIS_INLINE = re.compile(
    r"\b(?P<final>final[ _])diagnosis(?:\"? ?[:|]| [-–—] "
    r"|(?:(?<=the final diagnosis)|(?<=my final diagnosis)) is\b:?"
    r"(?! (?:not|still|pending|unclear|uncertain|possible)))",
    re.I,
)
ACTION_LINE = re.compile(rf"(?:{_LINE_START}|(?<=[.!?:] ))action ?:", re.I | re.M)


def up_to_field(text: str, start: int, word: str) -> str:
    """The text from `start` to a full stop or line end that is followed, on one line, by `word` and later a colon.

    This is the paper's `([\\s\\S]*?)(?=[\\.\\n].*WORD.*:|$)`, in linear time.
    """
    mention, place = re.compile(word, re.I), start
    for line in text[start:].split("\n"):
        mentions = [found.start() for found in mention.finditer(line, 0, max(line.rfind(":"), 0))]
        if mentions and place > start:
            return text[start : place - 1]
        if mentions and (stop := line.find(".", 0, mentions[-1])) >= 0:
            return text[start : start + stop]
        place += len(line) + 1
    return text[start:]


def spoken(text: str) -> str:
    """A reply without its reasoning blocks and its markdown."""
    return _MARKDOWN.sub("", split_reasoning(text, THINKING_MARKERS)[1].replace("\r\n", "\n")).strip()


def diagnosis_label(text: str) -> re.Match[str] | None:
    """In a spoken text, the last label that states the diagnosis; "Final" outranks a bare one."""
    labels = list(_DIAGNOSIS_LINE.finditer(text))
    if not labels and not ACTION_LINE.search(text):
        labels = list(_DIAGNOSIS_INLINE.finditer(text))
    finals = [label for label in labels if "final" in label["final"].lower()]
    return next(reversed(finals or labels), None)
