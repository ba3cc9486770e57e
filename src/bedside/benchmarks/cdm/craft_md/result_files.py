"""Reading the original's result files: a `case_N.json` for each case, with its trials."""

import re
from collections.abc import Iterator, Mapping, Sequence
from itertools import cycle, dropwhile
from pathlib import Path
from typing import Any

from bedside.benchmarks.cdm.craft_md.cases import Vignette
from bedside.benchmarks.cdm.craft_md.forms import VIGNETTE, Form, Grade, Trial, new_trial
from bedside.benchmarks.cdm.craft_md.history import history_of_vignette
from bedside.core.conversation import ASSISTANT, USER
from bedside.core.errors import BedsideError
from bedside.files.json_files import read_json
from bedside.files.tables import as_text
from bedside.interviews.record import Turn, new_interview

_TRIAL = re.compile(r"trial_(\d{1,3})")
_CONVERSATION = "multiturn_conversation"
_VERDICTS = {"1": True, "0": False, "-1": None}
_REMEDY = "Restore the file as CRAFT-MD's code wrote it, or move it out of the folder."


def result_files_in(path: Path) -> list[Path] | None:
    """The result files at a path, or None for one file in another layout."""
    if not path.is_dir():
        return [path] if path.match("case_*.json") else None
    if files := sorted(path.glob("case_*.json")):
        return files
    inner = next(path.rglob("case_*.json"), None)
    raise BedsideError(
        f"{path} holds no result files of CRAFT-MD, such as case_100.json.\n"
        f"Give --predictions the folder of one model{f', such as {inner.parent}' if inner else ''}."
    )


def stored_trials(file: Path) -> Iterator[tuple[int, Mapping[str, Any]]]:
    """Each trial of a file as it stands there, with its number."""
    content = read_json(file, _REMEDY)
    keys = [found for key in content if (found := _TRIAL.fullmatch(key))] if isinstance(content, dict) else []
    if not keys or not all(isinstance(content[key[0]], dict) for key in keys):
        raise BedsideError(f'{file} does not hold trials under "trial_0", "trial_1" and so on.\n{_REMEDY}')
    return ((int(key[1]), content[key[0]]) for key in keys)


def _reply(value: Any) -> str:
    """A reply's text. Some published ones are a pair of the text and its price, and a failed call left null."""
    return as_text(value[0] if isinstance(value, list) and value else value)


def _speeches(messages: Any, place: str) -> list[str]:
    """What the doctor and the patient said in turn, from the greeting on."""
    if isinstance(messages, list) and all(isinstance(each, dict) for each in messages):
        # The doctor's instructions come first. They are a user's turn for a model that takes no system text.
        spoken = list(dropwhile(lambda each: each.get("role") != ASSISTANT, messages))
        if all(each.get("role") == role for each, role in zip(spoken, cycle((ASSISTANT, USER)))):
            return [_reply(each.get("content")) for each in spoken]
    raise BedsideError(f'{place}: "{_CONVERSATION}" is not a list of messages by two speakers in turn.\n{_REMEDY}')


def _grade(stored: Mapping[str, Any], key: str, place: str) -> Grade:
    verdict = as_text(stored[f"evaluation_{key}"])
    if verdict not in _VERDICTS:
        raise BedsideError(f'{place}: "evaluation_{key}" is not 1, 0 or -1.\n{_REMEDY}')
    return {"diagnosis": as_text(stored.get(f"extracted_ans_{key}")), "right": _VERDICTS[verdict]}


def trial_of(stored: Mapping[str, Any], forms: Sequence[Form], case: Vignette, place: str) -> Trial:
    """A stored trial of a case. It must have a reply in each of these forms."""
    replies = {form.key: _reply(stored[form.key]) for form in forms}
    trial = new_trial(case, replies)
    if any(form.shown != VIGNETTE for form in forms):
        said = _speeches(stored.get(_CONVERSATION), place)
        turns: list[Turn] = [{"question": a, "answer": b} for a, b in zip(said[::2], said[1::2], strict=False)]
        trial["interview"] = new_interview(history_of_vignette(case.history), "plain", turns)
        trial["last_turn"] = said[-1] if len(said) % 2 else ""
        trial["summary"] = _reply(stored.get("summarized_conversation"))
    trial["grades"] = {key: _grade(stored, key, place) for key in replies if f"evaluation_{key}" in stored}
    return trial
