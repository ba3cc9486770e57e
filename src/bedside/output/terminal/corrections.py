"""The history of a run's corrections in a terminal."""

from typing import Any

from bedside.output.terminal import print_table, say
from bedside.store.manifest import ManualCorrection
from bedside.store.manual_corrections import correction_text
from bedside.store.run import StoredPart

_LONGEST_VALUE = 40


def _value(correction: ManualCorrection, value: Any) -> str:
    text = correction_text(correction, value)
    return text if len(text) <= _LONGEST_VALUE else f"{text[: _LONGEST_VALUE - 1]}…"


def _row(each: ManualCorrection, *, has_repeats: bool) -> list[str]:
    case = f"{each.case}, repeat {each.repeat}" if has_repeats and each.repeat is not None else each.case
    state = "counts"
    if each.ending and each.ended:
        state = f"{each.ending} on {each.ended.time[:10]}" + (f" by {each.ended.by}" if each.ended.by else "")
        state += f": {each.ended.why}" if each.ended.why else ""
    made = each.made
    return [
        case,
        each.heading,
        _value(each, each.was),
        _value(each, each.now),
        made.by,
        made.time[:10],
        made.why,
        state,
    ]


def print_corrections(parts: list[StoredPart]) -> None:
    """Every correction that was ever made to these parts."""
    corrected = [part for part in parts if part.spec.manual_corrections]
    for part in corrected:
        say(f"{part.task} in {part.run.folder}", "bold")
        rows = (_row(each, has_repeats=part.spec.settings.repeats > 1) for each in part.spec.manual_corrections)
        print_table(["Case", "What", "Was", "Is", "By", "On", "Why", "State"], rows)
    if not corrected:
        say("Nothing has been corrected.")
