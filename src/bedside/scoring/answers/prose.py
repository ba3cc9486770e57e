"""What a careful reader does with any reply: see through markup, and find where the answer is given."""

import ast
import json
import unicodedata
import warnings
from typing import Any

import regex

_STRUCK_OUT = regex.compile(r"~~[^~\n]{1,200}~~")
_BOXED = regex.compile(r"\\boxed\{((?:[^{}]|\{[^{}]{0,200}\}){1,200})\}")
_ANSWER_TAG = regex.compile(r"<(?:final_)?answer>", regex.I)
_MARKUP = regex.compile(
    r"```[a-z]{0,10}(?=\n)|[*`$\u200b\ufeff]|\\[()\[\]]|</?(?:b|i|u|em|strong|p|code|(?:final_)?answer)>"
    r"|^[ \t]{0,8}(?:#{1,6}|>(?! \d))[ \t]|(?<![\p{L}\p{N}_])_{1,3}|_{1,3}(?![\p{L}\p{N}_])",
    regex.M | regex.I,
)
_LATEX_TEXT = regex.compile(r"\\(?:text|textbf|mathrm)\{([^{}]{0,200})\}")
_PUNCTUATION = str.maketrans("‘’“”«»。、‐‑−\r", '\'\'"""".,---\n')
_JOINERS = regex.compile(r"(?<=\w)-(?=\p{L})|(?<=\p{L})-(?=\w)|[\s_]+")
BOLD = regex.compile(r"\*\*([^*\n]{1,200})\*\*")

_ANSWER_CUE = regex.compile(
    r"(?<!\b(?:if|whether) the )(?:\b(?:answer|ответ|respuesta|resposta|antwort|réponse|svar)\b|答案|回答)"
    r"(?:[\"' ]{0,3}(?P<mark>[:=]|[-–—] |\n)|\s{1,3}(?:is|would be|should be|es|ist|est)\b:?|[是为は])",
    regex.I,
)
_HEADING_CUE = regex.compile(
    r"^[ \t-]{0,8}(?:final )?(?:result|conclusion|verdict|decision|classification|category|label|output)s?"
    r" {0,2}(?P<mark>:)",
    regex.I | regex.M,
)
_ANSWER_KEYS = (
    *("final_answer", "answer", "label", "labels", "codes", "entities"),
    *("classification", "category", "prediction", "result", "output", "value"),
)
_FENCED = regex.compile(r"```[a-zA-Z]{0,10}\s?([^`]*+)```")
_BULLET = regex.compile(r"^\s*+(?:[-•+]|\(?\d{1,3}[.)])\s+")
_NOTHING = regex.compile(
    r"^\W*+(?:(?:there (?:are|is|were)|i (?:found|see)) )?"
    r"(?:none|nothing|nil|n/a|no (?:\w+ ){0,3}(?:labels?|codes?|entit\w+|mention\w*|found|identified|appl\w+))\b"
    r"|^\W*+(?:нет|ningun[oa]|nenhuma?|aucune?|keine|无|なし)\W*+$",
    regex.I,
)


def plain(text: str) -> str:
    """The text without markdown, and with one spelling for each kind of punctuation."""
    text = _STRUCK_OUT.sub("", unicodedata.normalize("NFKC", text).replace("\r\n", "\n"))
    text = _ANSWER_TAG.sub("\nAnswer: ", _LATEX_TEXT.sub(r"\1", _BOXED.sub(r"\nAnswer: \1\n", text)))
    return _MARKUP.sub("", text).translate(_PUNCTUATION).strip()


def name_key(name: str) -> str:
    """One key for "Follow-up", "follow up" and "FOLLOW_UP"; "A-" and "A+" stay apart."""
    return _JOINERS.sub(" ", plain(name).casefold()).replace(" /", "/").replace("/ ", "/").strip()


def final_parts(text: str) -> list[str]:
    """Where to look for the answer in plain text, best first: after the last cue, such as "Answer:"."""
    for pattern in (_ANSWER_CUE, _HEADING_CUE):
        cues = [cue for cue in pattern.finditer(text) if cue["mark"] != "\n" or _starts_line(text, cue.start())]
        marked = [cue for cue in cues if cue["mark"]]
        if not cues:
            continue
        # "The answer is based on ..." may give no answer, but what follows "Answer:" is binding.
        parts = [text[cue.end() :].strip() for cue in dict.fromkeys([*marked[-1:], cues[-1]])]
        return parts if marked and pattern is _ANSWER_CUE else [*parts, text]
    return [text]


def _starts_line(text: str, place: int) -> bool:
    return text[max(place - 20, 0) : place].rpartition("\n")[2].strip().casefold() in ("", "final")


def first_line(text: str) -> str:
    return text.partition("\n")[0]


def literal(text: str) -> Any:
    """The list or object that the whole text spells, in JSON or as Python prints it; else None."""
    text = text.strip()
    if text[:1] + text[-1:] not in ("[]", "{}"):
        return None
    try:
        return json.loads(text, parse_float=str, parse_int=str)  # The code 250.00 is not 250.0.
    except (ValueError, RecursionError):
        pass
    try:
        with warnings.catch_warnings(action="ignore"):
            value = ast.literal_eval(text) if len(text) < 20_000 else None
    except (ValueError, TypeError, SyntaxError, RecursionError, MemoryError):
        return None
    return value if isinstance(value, list | dict) else None


def structured(reply: str) -> Any:
    """The answer of a reply that gives it as JSON, bare, fenced or after a cue; else None."""
    if "{" not in reply and "[" not in reply:
        return None
    cues = list(_ANSWER_CUE.finditer(reply.replace("*", " ")))
    tails = [reply[cue.end() :].strip("* .\n") for cue in cues[-1:]]
    candidates = [reply, *tails, *_FENCED.findall(reply)[-1:], reply.strip().rpartition("\n")[2]]
    value = next((value for text in candidates if (value := literal(text)) is not None), None)
    if not isinstance(value, dict):
        return value
    fields = {str(key).casefold().replace(" ", "_"): field for key, field in value.items()}
    if key := next((key for key in _ANSWER_KEYS if key in fields), None):
        return "" if fields[key] is None else fields[key]
    return value


def sole_value(value: Any) -> Any:
    """The field of an object that has one, whatever it is called."""
    return next(iter(value.values())) if isinstance(value, dict) and len(value) == 1 else value


def without_bullet(line: str) -> str:
    return _BULLET.sub("", line).strip()


def says_nothing_found(text: str) -> bool:
    return bool(_NOTHING.search(text))


def cell_items(cell: Any, separators: str = ";|\n") -> list[Any]:
    """The items of a reference cell: a list, a list written out, or text with separators (commas last)."""
    if isinstance(cell, list | tuple):
        return list(cell)
    if not isinstance(cell, str):
        return [] if cell is None or cell != cell else [cell]
    if isinstance(value := literal(cell), list):
        return value
    used = separators if any(mark in cell.strip() for mark in separators) else ","
    return [item.strip() for item in regex.split(f"[{regex.escape(used)}]", cell) if item.strip()]
