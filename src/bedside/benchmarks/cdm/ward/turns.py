"""Reading one turn of a ReAct agent."""

import re
from collections.abc import Callable
from functools import partial
from typing import NamedTuple

from rapidfuzz import fuzz

from bedside.benchmarks.cdm.fields import ACTION_LINE, diagnosis_label, strip_reasoning_and_markdown, up_to_field
from bedside.benchmarks.cdm.resolver.matching import ordered
from bedside.benchmarks.cdm.resources import best, simplified, stop_words
from bedside.benchmarks.cdm.ward.chart import Chart, PatientChart
from bedside.benchmarks.cdm.ward.corrected_scans import is_study
from bedside.benchmarks.cdm.ward.orders import (
    CRITERIA,
    EXAMINATION,
    FINAL,
    IMAGING,
    INVALID,
    LABORATORY,
    Conclusion,
    Order,
)

_ACTIONS = (EXAMINATION, LABORATORY, IMAGING, CRITERIA, FINAL)
_SIMPLIFIED = [simplified(action) for action in _ACTIONS]
_CLOSE = 80
_TOOL_WORDS = {
    CRITERIA: re.compile(r"criteri", re.I),
    LABORATORY: re.compile(r"\blab(?:s|orator\w+)?\b|blood[ _]?(?:work|test)|^(?:order |run )?tests?$", re.I),
    IMAGING: re.compile(r"imaging|radiology", re.I),
    EXAMINATION: re.compile(r"physical(?![ _]therap)|\bexam|\bvital(?:s|[ _]sign)", re.I),
    FINAL: re.compile(r"diagnosis", re.I),
}
_TOOL_NAME = re.compile(r"^\W*(?:laboratory[ _]tests?|imaging)\b", re.I)
_INPUT = re.compile(r"(Action )?Input:", re.I)
_NEXT_FIELD = re.compile(r"^[ \t]*+(?:action|action input|thought|observations?|rationale) ?:|\n[ \t]*+\n", re.I | re.M)


class _Action(NamedTuple):
    tool: str
    # What the action itself says of the input, as in "Imaging - CT abdomen".
    prefix: str
    repairs: int


def _paper_action(action: str, prefix: str, chart: PatientChart) -> _Action:
    repairs = 0
    if re.search("labs|blood work", action, re.I):
        action, repairs = LABORATORY, 1
    place, score = best(action, _SIMPLIFIED, fuzz.WRatio)
    if score > _CLOSE:
        return _Action(_ACTIONS[place], prefix, repairs + (score < 100))
    words = sum(word.lower() not in stop_words() for word in re.findall(r"\w[\w'-]*", action))
    for tool in (IMAGING, LABORATORY):
        if chart.hits(tool, action) > words / 4:
            prefix, action = action, tool
    return _Action(action if action in _ACTIONS else INVALID, prefix, repairs + 1)


def _corrected_action(action: str, prefix: str) -> _Action:
    """An action may be a test, but only if all of it is: "Call surgeon" and "Start potassium" are none."""
    place, score = best(action, _SIMPLIFIED, fuzz.ratio)
    if score > _CLOSE:
        return _Action(_ACTIONS[place], prefix, score < 100)
    named = [tool for tool, pattern in _TOOL_WORDS.items() if pattern.search(action)]
    tests = ordered(said := _TOOL_NAME.sub("", action))
    # A "cardiac examination" is at the bedside, and a "stool examination" or an "ultrasound examination" is not.
    is_examination = named == [EXAMINATION] and not any(test.places for test in tests)
    if tests and not is_examination and all(test.is_known and not test.words for test in tests):
        tool = IMAGING if is_study(tests[0]) and LABORATORY not in named else LABORATORY
        return _Action(tool, f"{said} {prefix}".strip(), 1)
    return _Action(named[0] if named else INVALID, prefix, 1)


def _order(
    pieces: list[str], read: Callable[[str, str], _Action], given: tuple[str, bool] | None, chart: Chart
) -> Order:
    """The order in an action, which is split into `pieces` at its dashes, and in its input."""
    tool, prefix, repairs = read(pieces[0].strip(), pieces[1].strip() if pieces[1:] else "")
    repairs += len(pieces) > 1
    if tool in (EXAMINATION, FINAL, INVALID):
        return Order(tool, repairs=repairs)
    if given is None and not prefix:
        return Order(INVALID, repairs=repairs)
    text, whole_label = given or ("", False)
    return chart.order(tool, f"{prefix} {'' if text == 'None' else text}".strip(), repairs + (not whole_label))


def read_paper_turn(text: str, chart: PatientChart) -> Order | Conclusion:
    if re.search("diagnosis:", text, re.I):
        return Conclusion(text)
    if not (label := re.search("Action:", text, re.I)):
        return Order(INVALID)
    given = _INPUT.search(text)
    pieces = up_to_field(text, label.end(), "input").strip().split("-")
    return _order(pieces, partial(_paper_action, chart=chart), given and (text[given.end() :], bool(given[1])), chart)


def read_corrected_turn(text: str, chart: Chart) -> Order | Conclusion:
    """A turn's order or conclusion. Only labels count, and a field ends where the next begins (defects 2 and 8)."""
    if diagnosis_label(said := strip_reasoning_and_markdown(text)):
        return Conclusion(text)
    if not (label := ACTION_LINE.search(said)):
        return Order(INVALID)
    rest = said[label.end() :].lstrip()
    given = _INPUT.search(rest)
    action = rest[: given.start() if given else None].partition("\n")[0].strip(" .")
    value = _NEXT_FIELD.split(rest[given.end() :].strip(), maxsplit=1)[0].strip() if given else ""
    pieces = re.split(r" [-–—] |: ", action, maxsplit=1)
    return _order(pieces, _corrected_action, given and (value, bool(given[1])), chart)
