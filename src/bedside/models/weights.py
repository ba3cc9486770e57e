"""Telling one model's weights from another's, without loading them."""

import hashlib
from collections.abc import Iterable
from pathlib import Path

from bedside.core.errors import BedsideError, first_line_of

_FINGERPRINTED = (".safetensors", ".bin", ".json", ".jinja", ".model", ".txt")
_SAMPLES = 1024
_SAMPLE_BYTES = 4096


def fingerprint_of_files(paths: Iterable[Path]) -> str:
    """A hash of some files and their names.

    Small files are hashed whole, and weights at evenly spaced places: all of a 70B model would take minutes.
    """
    hashed = hashlib.sha256()
    for path in sorted(paths):
        size = path.stat().st_size
        hashed.update(f"{path.name} {size}".encode())
        with path.open("rb") as file:
            for place in range(0, size, max(size // _SAMPLES, _SAMPLE_BYTES)):
                file.seek(place)
                hashed.update(file.read(_SAMPLE_BYTES))
    return hashed.hexdigest()[:40]


def fingerprint(folder: Path) -> str:
    """A hash of a model's folder."""
    return fingerprint_of_files(path for path in folder.iterdir() if path.suffix in _FINGERPRINTED and path.is_file())


def commit_of(name: str, revision: str | None, provider: str) -> str:
    """The commit that a branch, a tag or no revision stands for on the hub."""
    from huggingface_hub import hf_hub_download

    try:
        return Path(hf_hub_download(name, "config.json", revision=revision)).parent.name
    except Exception as error:  # The hub's client raises its own errors and its HTTP library's.
        raise BedsideError(
            f"{provider}/{name} is neither a folder with config.json nor a model that the hub gives out: "
            f"{first_line_of(error)}\n"
            "Check the name. A gated model needs HF_TOKEN; without internet access, give the model's folder."
        ) from None
