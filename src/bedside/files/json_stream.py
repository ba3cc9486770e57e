"""The objects of a JSON list, one at a time: some of BRIDGE's files do not fit in memory as a whole."""

import json
import re
from collections.abc import Iterator
from typing import Any, TextIO

from bedside.core.errors import BedsideError

_CHUNK = 1 << 20
_BETWEEN_ROWS = re.compile(r"[\s,]*")


def stream_objects(file: TextIO, name: str) -> Iterator[dict[str, Any]]:
    """Also reads one object a line. `name` is the file's, for errors."""
    decode = json.JSONDecoder().raw_decode
    text = file.read(_CHUNK).lstrip()
    in_list = text.startswith("[")
    position, number = int(in_list), 1

    def invalid(problem: str) -> BedsideError:
        return BedsideError(f"{name}, row {number}: {problem}.\nCorrect it, or export the file again.")

    while True:
        position = _BETWEEN_ROWS.match(text, position).end()  # type: ignore[union-attr]
        if in_list and text.startswith("]", position):
            if (text[position + 1 :] + file.read(_CHUNK)).strip():
                raise invalid("more text follows the end of the list")
            return
        try:
            row, position = decode(text, position)
        except (ValueError, RecursionError) as error:
            # The row may only be cut by the end of what has been read.
            if more := file.read(max(_CHUNK, len(text) - position)):
                text, position = text[position:] + more, 0
                continue
            if position < len(text):
                raise invalid(f"this is not valid JSON ({getattr(error, 'msg', 'nested too deeply')})") from None
            if in_list:
                raise invalid("the file ends before its list does") from None
            return
        if not isinstance(row, dict):
            raise invalid("expected an object with named fields")
        yield row
        number += 1
