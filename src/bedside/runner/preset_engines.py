"""Keeping a run with the engine that it was begun with, when a preset would now take the other."""

import logging
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import TypeVar

from bedside.core.errors import BedsideError
from bedside.runner.batch import Batch
from bedside.runner.model_pool import ModelPool
from bedside.store.manifest import find_runs, read_manifest

_log = logging.getLogger("bedside")

_Batch = TypeVar("_Batch", bound=Batch)


def _stored_providers(folder: Path) -> set[tuple[str, str]]:
    """The name and the provider of each model that has answered in the runs under a folder."""
    found = set()
    for run in find_runs(folder):
        with suppress(BedsideError, OSError):  # If it is the run to resume, resuming it says so.
            for spec in read_manifest(run).parts:
                found |= {(spec.models[role].name, each["provider"]) for role, each in spec.settings.models.items()}
    return found


def planned_as_begun(plan: Callable[[ModelPool], _Batch], folder: Path | None) -> _Batch:
    """Plan a batch. If it was begun with another engine for its presets, it is planned with that.

    Otherwise installing vLLM would make the same command refuse its run, or pay for it again in another folder.
    """
    batch = plan(ModelPool())
    if not batch.pool.presets or (folder is None and find_runs(batch.folder)):
        return batch
    stored = _stored_providers(folder or batch.folder.parent)
    for preset in batch.pool.presets:
        if (preset.name_with(other := preset.other_engine), other) not in stored:
            continue
        if folder and (preset.name_with(preset.engine), preset.engine) in stored:
            continue
        earlier = plan(ModelPool(preset_engine=other))
        if find_runs(earlier.folder):
            _log.info("%s was begun with %s/, and stays with it.", earlier.folder, other)
            return earlier
    return batch
