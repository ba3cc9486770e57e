"""Models and options as they may be shown to others: without a path, an id or free text."""

import re
from collections.abc import Iterable
from typing import Any

from bedside.files.paths import base_name
from bedside.store.manifest import PartSpec

_LOCAL_PATH = re.compile(
    r"^(encoder/|llamacpp/|(?:hf|vllm)/(?=.*/.*/)|(?:\w+/)?(?=[/\\~.]|[A-Za-z]:[/\\]))(?:.*[/\\])?(?=[^/\\])", re.S
)
# FILE.py:FUNCTION and FILE.py:CLASS have no provider, so all that is before the file is folders.
_PYTHON_FILE = re.compile(r"\.py(:[^:/\\]*)?$")
_ONE_WORD = re.compile(r"[\w+,:@.-]{1,60}")
_MODELS = re.compile(r"[\w+,:@./\\~-]{1,300}")
# An admission's id, and a user's own label for a run.
_PRIVATE = ("first_patient", "run_descr")
_GENERAL = ("confidence", "reasoning_effort", "revision", "dtype", "api", "prefill", "draw", "rubric")
_OF_MODELS = ("judge", "reader", "embedder", "bertscore_model")


def without_folders(name: str) -> str:
    """A model's name without any local folders: hf//home/someone/model becomes hf/model."""
    if _PYTHON_FILE.search(name):
        return base_name(name)
    return _LOCAL_PATH.sub(r"\1", name).rstrip("/\\")


def served_names(names: Iterable[str]) -> str:
    """The names that a server gave its model, each once. They are often the paths of files, so folders are left out."""
    return ", ".join(dict.fromkeys(map(base_name, names)))


def without_paths(words: str) -> str:
    """A system's name, which is its model and its options, without any folders."""
    model, *options = words.split(" ")
    pairs = (option.partition("=") for option in options)
    return " ".join([without_folders(model), *(base_name(key) + sign + base_name(value) for key, sign, value in pairs)])


def is_private_option(spec: PartSpec, key: str, value: Any) -> bool:
    """Whether an option's value must not be shared.

    A Python task's text could say anything. A built-in task's is private unless it is one word or names a model.
    """
    if key in _PRIVATE:
        return True
    if isinstance(value, list | dict):
        return key != "stop"
    if not isinstance(value, str):
        return False
    if key in (*_OF_MODELS, *spec.models):
        return not _MODELS.fullmatch(value) or any(without_folders(name) != name for name in value.split(","))
    return not (_ONE_WORD.fullmatch(value) and (spec.scorer or key in _GENERAL))


def shareable_options(spec: PartSpec) -> dict[str, Any]:
    """A part's options as they may be shared. A file is shown by its name, and any other private value as "own"."""

    def shown(key: str, value: Any) -> Any:
        if not is_private_option(spec, key, value):
            return value
        name = base_name(str(value))
        is_file = key not in _PRIVATE and name != value and _ONE_WORD.fullmatch(name)
        return name if is_file else "own"

    return {key: shown(key, value) for key, value in spec.options.items() if value is not None}
