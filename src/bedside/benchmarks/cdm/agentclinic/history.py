"""An AgentClinic patient's tree of fields as the sentences of a history."""

from collections.abc import Iterator, Mapping
from typing import Any

from bedside.benchmarks.cdm.agentclinic.results import written
from bedside.interviews.history import History, sentences_of

_COMPLAINT = ("Demographics", "Primary Symptom")


def _fields(value: Any, key: str = "") -> Iterator[tuple[str, str]]:
    """Each text with its nearest key. The items of a list come one by one."""
    if isinstance(value, Mapping):
        for inner_key, inner in value.items():
            yield from _fields(inner, inner_key.replace("_", " "))
    elif isinstance(value, list):
        for item in value:
            yield from _fields(item, key)
    else:
        yield key, written(value)


def history_of_actor(actor: Any) -> History:
    """The complaint is the patient's age and sex with the primary symptom, or else with the first sentence."""
    fields = [(key, f"{key}: {each}" if key else each) for key, text in _fields(actor) for each in sentences_of(text)]
    complaint = [sentence for key, sentence in fields if key in _COMPLAINT]
    if all(key != _COMPLAINT[-1] for key, _ in fields):
        complaint += [sentence for key, sentence in fields if key not in _COMPLAINT][:1]
    return History("\n".join(complaint), [sentence for _, sentence in fields])
