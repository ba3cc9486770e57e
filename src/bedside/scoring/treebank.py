"""Penn Treebank word tokens of lower-case text, equal to NLTK 3.9's where sentences end at `.`, `!` or `?`."""

import re

_SENTENCE_GAP = re.compile(r"(?<=[.!?])\s+")
_LAST_STOP = re.compile(r"(?<=[^.])\.(?=[\])}>\"'»”’ ]*+\s*+\Z)")
_INNER_STOP = re.compile(r"\.(?<=[^.]\.)(?=\n)")
_BACKTICKS = re.compile("``?")
_OPENING_QUOTE = re.compile(r"(?:\A|(?<=[.!?]\n))\"|(?<=[ (\[{<«“‘„`])(?:\"|'')")
_QUOTED_LETTER = re.compile(r"'(?=[^\Wmtsdn]\b)")
_PAUSE = re.compile(r"([:,])(\D|\Z)")
_MARK = re.compile(r"\.{2,}|[;@#$%&?!«“‘„]")
_CLOSING_APOSTROPHE = re.compile(r"([^'])' ")
_LATE_MARK = re.compile(r"[*\][(){}<>»”’]|--")
_CLOSING_QUOTE = re.compile("''|\"")
_SHORT_CLITIC = re.compile(r"(?<=[^'\s])('[smd]?)(?=\s)")
_LONG_CLITIC = re.compile(r"(?<=[^'\s])('(?:ll|re|ve)|n't)(?=\s)")
_FUSED = {
    word: re.compile(rf"\b({word[:cut]})({word[cut:]}){end}")
    for word, cut, end in (
        *((word, 3, r"\b") for word in ("cannot", "gimme", "gonna", "gotta", "lemme")),
        ("d'ye", 1, r"\b"),
        ("more'n", 4, r"\b"),
        ("wanna", 3, r"(?=\s)"),
    )
}
_ARCHAIC = re.compile(r"(?<=\s)('t)(is|was)\b")


def _apart(match: re.Match[str]) -> str:
    return f" {match[0]} "


def _groups_apart(match: re.Match[str]) -> str:
    return f" {match[1]} {match[2]} "


def treebank_words(text: str) -> list[str]:
    # The order matters: whether a quote opens or closes depends on the spaces that earlier steps have added.
    text = _SENTENCE_GAP.sub("\n", text)
    if "`" in text:
        text = _BACKTICKS.sub(_apart, text)
    if '"' in text or "''" in text:
        text = _OPENING_QUOTE.sub(" `` ", re.sub(r"(\A|[.!?]\n)\"", r"\1 `` ", text))
    text = _QUOTED_LETTER.sub("' ", text)
    text = _LAST_STOP.sub(" . ", _INNER_STOP.sub(" . ", text))
    text = _MARK.sub(_apart, _PAUSE.sub(r" \1 \2", text))
    if "'" in text:
        text = _CLOSING_APOSTROPHE.sub(r"\1 ' ", text)
    text = f" {_LATE_MARK.sub(_apart, text)} "
    if '"' in text or "'" in text:
        text = _CLOSING_QUOTE.sub(" '' ", text)
        text = _LONG_CLITIC.sub(r" \1", _SHORT_CLITIC.sub(r" \1", text))
    for word, pattern in _FUSED.items():
        if word in text:
            text = pattern.sub(_groups_apart, text)
    return (_ARCHAIC.sub(_groups_apart, text) if "'t" in text else text).split()
