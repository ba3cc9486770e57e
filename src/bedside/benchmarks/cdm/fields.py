"""Finding the labelled fields of a reply, such as `Action:`."""

import re

from bedside.models.completion import THINKING_MARKERS, split_reasoning
from bedside.scoring.text.diagnosis_titles import Title, diagnosis_title
from bedside.scoring.text.markup import without_emphasis

TREATMENT_LABEL = re.compile(r"\btreatments?(?:[^:.\n]{0,40}:| ?\|)", re.I)
ACTION_LINE = re.compile(r"(?:^[ \t>*•-]{0,8}(?:\d[.)] )?|(?<=[.!?:] ))action ?:", re.I | re.M)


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


def strip_reasoning_and_markdown(text: str) -> str:
    """A reply without its reasoning blocks and its markdown."""
    return without_emphasis(split_reasoning(text, THINKING_MARKERS)[1].replace("\r\n", "\n")).strip()


def diagnosis_label(text: str) -> Title | None:
    """The title that states the diagnosis, in a text without reasoning. Beside an action, it must open its line."""
    return diagnosis_title(text, in_lines=not ACTION_LINE.search(text))
