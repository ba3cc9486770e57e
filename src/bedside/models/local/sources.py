"""Where a model's files are, in a folder or on the hub, and what tells them from any other's."""

import json
import re
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from bedside.core.errors import BedsideError, first_line_of
from bedside.files.paths import expand_path
from bedside.models.weights import commit_of, fingerprint

ADAPTER_CONFIG = "adapter_config.json"

_CONFIGS = ("config.json", ADAPTER_CONFIG)
_WHOLE_WEIGHTS = re.compile(r"model.*\.safetensors|pytorch_model.*\.bin")


@dataclass(frozen=True, kw_only=True)
class Source:
    """The files of a model or an adapter."""

    # A name on the hub, or a folder.
    name: str
    # A commit on the hub, or the fingerprint of a folder.
    revision: str
    on_hub: bool

    @classmethod
    def find(cls, name: str, folder: Path, revision: str | None) -> "Source":
        """Look in a folder, and then on the hub."""
        path = folder / expand_path(name)
        if any((path / config).is_file() for config in _CONFIGS):
            return cls(name=str(path), revision=fingerprint(path), on_hub=False)
        return cls(name=name, revision=_commit_of(name, revision), on_hub=True)

    @property
    def commit(self) -> str | None:
        """What transformers takes as `revision`."""
        return self.revision if self.on_hub else None

    def identity(self) -> dict[str, str]:
        # A folder may move; its fingerprint is the revision.
        return {"name": self.name if self.on_hub else Path(self.name).resolve().name, "revision": self.revision}

    def file(self, name: str) -> Path | None:
        """The file of this name, downloaded if need be, or None if there is none."""
        if not self.on_hub:
            return path if (path := Path(self.name, name)).is_file() else None
        from huggingface_hub import hf_hub_download, try_to_load_from_cache
        from huggingface_hub.errors import EntryNotFoundError, GatedRepoError

        # The hub's client remembers that a commit lacks a file, but would ask again.
        if (cached := try_to_load_from_cache(self.name, name, revision=self.revision)) is not None:
            return Path(cached) if isinstance(cached, str) else None
        try:
            return Path(hf_hub_download(self.name, name, revision=self.revision))
        except (EntryNotFoundError, GatedRepoError):  # Without internet access or a token, only the cache counts.
            return None
        except Exception as error:  # The hub's client raises its own errors and its HTTP library's.
            raise BedsideError(
                f"The hub does not give out {name} of hf/{self.name}: {first_line_of(error)}\n"
                "Try again, or give the model's folder."
            ) from None

    def has_whole_weights(self) -> bool:
        """Whether there is a whole model here. No weights are downloaded to find out."""
        if (config := self.file("config.json")) is None:
            return False
        names = [path.name for path in config.parent.iterdir()]
        if self.on_hub:
            from huggingface_hub import list_repo_files

            with suppress(Exception):  # Without internet access, only the cache counts.
                names += list_repo_files(self.name, revision=self.revision)
        return any(map(_WHOLE_WEIGHTS.fullmatch, names))

    def json(self, name: str) -> dict[str, Any] | None:
        """The object in the JSON file of this name, or None if there is no such file."""
        if (path := self.file(name)) is None:
            return None
        try:
            return dict(json.loads(path.read_bytes()))
        except (ValueError, TypeError) as error:
            raise BedsideError(
                f"{name} of hf/{self.name} is not a JSON object: {error}. Copy or download it again."
            ) from None


def _commit_of(name: str, revision: str | None) -> str:
    """The commit of a model on the hub, or of an adapter, which has no config.json."""
    from huggingface_hub import hf_hub_download

    try:
        return commit_of(name, revision, "hf")
    except BedsideError:
        with suppress(Exception):  # The first error says what is wrong with the name.
            return Path(hf_hub_download(name, ADAPTER_CONFIG, revision=revision)).parent.name
        raise
