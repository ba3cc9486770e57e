"""Names for a run's models that mean the same to someone who lacks the author's bedside.toml."""

import re
from collections.abc import Mapping
from typing import Any

from bedside.core.roles import CANDIDATE
from bedside.models.function import names_a_function
from bedside.models.registry import HUMAN, OF_WEIGHTS, is_preset
from bedside.output.redaction import without_folders
from bedside.store.manifest import PartSpec

# A cloud's own name for a model holds the number of the account, or the name of the project.
_NAMES_AN_ACCOUNT = re.compile(r"\barn:|\bprojects/|\baccounts/(?!fireworks/)")


def _unless_private(name: str) -> str | None:
    return None if without_folders(name) != name or _NAMES_AN_ACCOUNT.search(name) else name


def is_on_the_hub(identity: Mapping[str, Any]) -> bool:
    """Whether weights came from Hugging Face. Those in a folder or a file are known by its last name alone."""
    return "/" in identity["name"]


def portable_candidate(spec: PartSpec) -> str | None:
    """What to give --model. None if that would take a path or an account's name, or if only Python can run it."""
    identity = spec.settings.models[CANDIDATE]
    provider, typed = identity["provider"], spec.model
    if is_preset(typed) or provider in ("predictions", HUMAN):
        return _unless_private(typed)
    if provider == "function":
        return _unless_private(typed if names_a_function(typed) else identity["name"]) if "file" in identity else None
    if provider == "encoder" or (provider in OF_WEIGHTS and not is_on_the_hub(identity)):
        return _unless_private(typed) if typed.startswith(f"{provider}/") else None
    return _unless_private(f"{provider}/{identity['name']}")


def is_portable_role(name: str, address: str | None, candidate: str | None, base_url: str | None) -> bool:
    """Whether a judge or another role can keep its name, in a command with this `candidate` and `base_url`.

    A name from bedside.toml cannot. Nor can one that would be sent to the candidate's server, if it was not before.
    """
    is_known_to_all = name == HUMAN or is_preset(name) or names_a_function(name) or "/" in name
    if not is_known_to_all or name.startswith("function/") or _unless_private(name) is None:
        return False
    shares_server = candidate is not None and name.partition("/")[0] == candidate.partition("/")[0]
    return not (base_url and address and shares_server) or address == base_url
