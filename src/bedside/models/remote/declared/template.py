"""The template of a request's body. It is filled in as JSON values, so no text can change the body's structure."""

import json
import re
from collections.abc import Iterator, Mapping
from typing import Any

from bedside.core.encoding import as_stored

PLACEHOLDER = re.compile(r"\{\{\s*(\w+)\s*\}\}")

_LEFT_OUT = object()


def texts_in(template: Any) -> Iterator[str]:
    """Every text among a template's values."""
    if isinstance(template, str):
        yield template
    elif isinstance(template, dict | list):
        for item in template.values() if isinstance(template, dict) else template:
            yield from texts_in(item)


def _as_text(value: Any) -> str:
    if value is None or isinstance(value, str):
        return value or ""
    return json.dumps(as_stored(value), ensure_ascii=False)


def filled(template: Any, values: Mapping[str, Any]) -> Any:
    """The template with its placeholders replaced, in one pass.

    A placeholder that stands alone keeps its value's type, and is left out with its key if it has no value.
    """
    if isinstance(template, dict):
        pairs = ((key, filled(item, values)) for key, item in template.items())
        return {key: item for key, item in pairs if item is not _LEFT_OUT}
    if isinstance(template, list):
        return [item for item in (filled(item, values) for item in template) if item is not _LEFT_OUT]
    if not isinstance(template, str):
        return template
    if alone := PLACEHOLDER.fullmatch(template):
        return _LEFT_OUT if values.get(alone[1]) is None else values[alone[1]]
    return PLACEHOLDER.sub(lambda found: _as_text(values.get(found[1])), template)
