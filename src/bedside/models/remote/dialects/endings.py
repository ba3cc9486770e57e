"""What a reply's finish reason means. Servers and gateways invent their own, so it is read by its words."""

import re
from typing import Any, NamedTuple

from bedside.models.completion import Finish

_ORDINARY = re.compile(
    r"|none|null|stop(ped|_sequence|_word|_token|_string)?|word|eos(_token)?|eot|end(_turn|_of_turn|_of_text|oftext)?"
    r"|completed?|finished|normal|tool_(calls?|use)|function_call"
)
_CUT = re.compile(r"length|max_(\w+_)?tokens?|token_limit|context_window|^limit$")
_REFUSED = re.compile(
    r"filter|refus|guardrail|safety|sensitive|block|prohibit|recitation|moderat|policy|toxic|spii|armor"
)
_BROKEN_OFF = re.compile(
    r"error|abort|cancel|insufficient|time_?(out|limit)|fail|load|interrupt|incomplete|pause|^other$"
)
_CODE = re.compile(r"[A-Za-z_-]{1,40}(?=:|$)")


def _named(reason: Any) -> str:
    """The reason's code alone, which is safe to print. Any text beside it may quote the case."""
    code = _CODE.match(str(reason))
    return code[0] if code else "unreadable"


class BrokenOffError(Exception):
    """The server ended the reply, so its text is not the model's answer."""

    def __init__(self, reason: Any) -> None:
        super().__init__(f"the server broke the reply off (finish reason {_named(reason)})")


class Ending(NamedTuple):
    finish: Finish
    # The reason, if it is taken as a normal stop only for lack of a known meaning.
    unknown: str = ""


def ending_of(reason: Any) -> Ending:
    words = str(reason).strip().casefold()
    if _ORDINARY.fullmatch(words):
        return Ending("stop")
    # The code decides before any explanation: "error: the filter is down" is no refusal.
    for part in (words.partition(":")[0], words):
        if _BROKEN_OFF.search(part) and not part.endswith("_toxic"):
            raise BrokenOffError(reason)
        if _REFUSED.search(part):
            return Ending("refused")
        if _CUT.search(part):
            return Ending("length")
    return Ending("stop", _named(reason))
