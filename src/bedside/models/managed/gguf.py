"""Reading a GGUF file's header. The gguf package maps every tensor and token, which takes seconds."""

import re
import struct
from pathlib import Path
from typing import Any, BinaryIO

from bedside.core.errors import BedsideError

# By the number of the type.
_SCALARS = {0: "B", 1: "b", 2: "H", 3: "h", 4: "I", 5: "i", 6: "f", 7: "?", 10: "Q", 11: "q", 12: "d"}
_STRING, _ARRAY = 8, 9
_LONGEST_KEY = 65_535
_SPLIT = re.compile(r"(.*)-\d{5}-of-(\d{5})\.gguf")


def files_of(path: Path) -> list[Path]:
    """The file, or all the files of a model that is split into several."""
    if not (split := _SPLIT.fullmatch(path.name)):
        return [path]
    stem, total = split.groups()
    return [path.with_name(f"{stem}-{number:05}-of-{total}.gguf") for number in range(1, int(total) + 1)]


def read_shape(path: Path) -> dict[str, int]:
    """The whole numbers that describe the network, such as `context_length`, without the architecture's prefix."""
    shape = {}
    try:
        with path.open("rb") as file:
            magic, _version, _tensors, entries = struct.unpack("<4sIQQ", file.read(24))
            if magic != b"GGUF":
                raise ValueError
            for _ in range(entries):
                if (length := _scalar(file, "Q")) > _LONGEST_KEY:
                    raise ValueError
                prefix, _, key = file.read(length).decode().partition(".")
                value = _value(file, _scalar(file, "I"))
                if type(value) is int and prefix not in ("general", "tokenizer"):
                    shape[key] = value
    except (ValueError, LookupError, OverflowError, RecursionError, struct.error):
        raise BedsideError(
            f"{path} is not a GGUF file, or is cut short. Download it again.\n"
            "For a folder of Hugging Face weights, use vllm/ or hf/."
        ) from None
    return shape


def _scalar(file: BinaryIO, code: str) -> Any:
    return struct.unpack(f"<{code}", file.read(struct.calcsize(code)))[0]


def _value(file: BinaryIO, kind: int) -> Any:
    """A number, or None for a text or a list, which is passed over."""
    if kind == _STRING:
        file.seek(_scalar(file, "Q"), 1)
    elif kind == _ARRAY:
        inner, count = _scalar(file, "I"), _scalar(file, "Q")
        if inner in _SCALARS:
            file.seek(count * struct.calcsize(_SCALARS[inner]), 1)
        else:
            for _ in range(count):
                _value(file, inner)
    else:
        return _scalar(file, _SCALARS[kind])
    return None
