"""What Bedrock and Vertex have in common: a region and a project become part of the address."""

import os
import re
from collections.abc import Iterable

from bedside.core.errors import BedsideError

_FORMS = {
    "region": re.compile(r"[a-z][a-z0-9]*(-[a-z0-9]+)*"),
    # Older projects are written after their domain, as in example.com:ward.
    "project": re.compile(r"([a-z0-9][a-z0-9.-]*:)?[a-z0-9][a-z0-9-]*"),
}


def from_environment(variables: Iterable[str]) -> str | None:
    """The value of the first of these variables that is set."""
    return next(filter(None, (os.environ.get(name, "").strip() for name in variables)), None)


def required(setting: str, value: str | None, *, model: str, example: str, variable: str) -> str:
    """A region or a project, checked so that it cannot turn the address into another host's.

    Neither has a default, since a hospital's agreement names the place where its data may go.
    """
    if not value:
        raise BedsideError(f"{model} needs a {setting}. Give it as in {setting}={example}, or set {variable}.")
    if not _FORMS[setting].fullmatch(value):
        raise BedsideError(f"The {setting} of {model} is not written like one. Give its id, such as {example}.")
    return value
