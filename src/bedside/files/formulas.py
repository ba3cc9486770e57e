"""Keeping a spreadsheet from running a CSV cell as a formula, and getting the text back."""

import re

_NUMBER = re.compile(r"[-+]\d+(?:\.\d+)?")


def guarded(text: str) -> str:
    risky = text.lstrip("'").startswith(("=", "+", "-", "@", "\t", "\r")) and not _NUMBER.fullmatch(text.lstrip("'"))
    return f"'{text}" if risky else text


def unguarded(text: str) -> str:
    return text[1:] if text.startswith("'") and guarded(text[1:]) == text else text
