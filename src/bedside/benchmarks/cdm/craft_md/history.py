"""A vignette as the history that its patient knows."""

import re

from bedside.interviews.history import History, plain_sentences

_FINISHED = re.compile(r"""[.!?。！？]["”’')]*$""")
_LEADS_IN = re.compile(r"\b(?:below|follow(?:s|ing))\.$")


def history_of_vignette(vignette: str) -> History:
    """The first sentence is the complaint. A table of results, with the words that lead into it, is one sentence.

    An answer has only a few sentences, so no question could draw out a table whose rows counted one by one.
    """
    sentences: list[str] = []
    for piece in plain_sentences(vignette):
        is_row = len(sentences) > 1 and not _FINISHED.search(piece)
        if is_row and (sentences[-1].endswith(":") or _LEADS_IN.search(sentences[-1])):
            sentences[-1] += f" {piece}"
        elif is_row and not _FINISHED.search(sentences[-1]):
            sentences[-1] += f"; {piece}"
        else:
            sentences.append(piece)
    return History(sentences[0] if sentences else "", sentences)
