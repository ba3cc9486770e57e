"""The check before a run is resumed: its tasks and settings must be those that the command has."""

from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

from bedside.core.benchmark_task import Origin
from bedside.core.diff import changed_values
from bedside.core.errors import BedsideError, pluralize
from bedside.core.roles import CANDIDATE
from bedside.runner.part import Part
from bedside.store.manifest import PartSpec


def has_other_data(spec: PartSpec, part: Part) -> bool:
    """Whether the part's cases, or those that are drawn from them, differ from the stored part's."""
    if spec.data.sha256 != part.selection.sha256:
        return True
    if "outputs" in part.identities[CANDIDATE] and len(part.selection) > spec.data.selected:
        return True  # Outputs made elsewhere now answer more of the cases.
    stratified = spec.settings.stratify
    return stratified is not None and stratified.drawn != part.settings.get("stratify", {}).get("drawn")


def _without(settings: Mapping[str, Any], key: str) -> dict[str, Any]:
    return {name: value for name, value in settings.items() if name != key}


def _model_apart_from_data(identity: Mapping[str, Any]) -> Mapping[str, Any]:
    if identity["provider"] == "baseline":
        return {"provider": "baseline", "name": identity["name"]}
    return _without(identity, "outputs") if identity["provider"] == "predictions" else identity


def apart_from_data(settings: Mapping[str, Any]) -> dict[str, Any]:
    """A part's settings without those that an edit of its cases can change.

    These are the cases of a stratified sample, the examples, which must not give a case away, what a baseline has
    learnt, and the outputs made elsewhere, which gain a row when the cases do.
    """
    kept = {
        **settings,
        "definition": _without(settings["definition"], "examples"),
        "models": {role: _model_apart_from_data(identity) for role, identity in settings["models"].items()},
    }
    if "stratify" in settings:
        kept["stratify"] = _without(settings["stratify"], "drawn")
    return kept


def _changed_settings(spec: PartSpec, part: Part) -> list[str]:
    old, new = spec.settings.to_dict(), part.settings
    if has_other_data(spec, part):
        old, new = apart_from_data(old), apart_from_data(new)
    changes: list[str] = []
    if old["options"] != new["options"]:
        # With the defaults filled in, which read better than "unset".
        before, after = (
            {key: side[key] for key in {**old["options"], **new["options"]} if key in side}
            for side in (spec.options, part.options())
        )
        changes += list(changed_values(before, after)) or changed_values(old["options"], new["options"])
    changes += changed_values({**old, "options": None}, {**new, "options": None})
    return changes


def _changed_data(spec: PartSpec, part: Part) -> str:
    old, new = spec.data, part.selection
    was = f"{pluralize(old.cases, 'case')} with hash {old.sha256[:12]}"
    return f"data: was {was}, now {new.total:,} with {new.sha256[:12]}"


def differences(specs: Sequence[PartSpec], parts: Sequence[Part], *, in_data: bool) -> Iterator[str]:
    """A line for each way in which the planned parts differ from the stored ones, with or without those `in_data`."""
    old_tasks, new_tasks = [spec.task for spec in specs], [part.task.name for part in parts]
    # A run may gain tasks at its end, as a later release's demo does.
    if old_tasks != new_tasks[: len(old_tasks)]:
        yield from changed_values(old_tasks, new_tasks, "tasks")
        return
    for spec, part in zip(specs, parts, strict=False):
        changes = _changed_settings(spec, part)
        if in_data and has_other_data(spec, part):
            changes.append(_changed_data(spec, part))
        yield from (f"{part.task.name}: {change}" if len(parts) > 1 else change for change in changes)


def _is_other_version(spec: PartSpec, part: Part) -> bool:
    """Whether a built-in task has changed since. A user cannot restore that."""
    task = part.task
    return task.origin == Origin() and spec.task == task.name and spec.settings.version != task.version


def refuse_if_different(
    folder: Path, specs: Sequence[PartSpec], parts: Sequence[Part], *, in_data: bool = True
) -> None:
    """Raise a BedsideError that lists the `differences`, if there are any."""
    if lines := list(differences(specs, parts, in_data=in_data)):
        listing = "".join(f"  {line}\n" for line in lines[:20])
        remedy = "To resume it, restore them."
        if any(map(_is_other_version, specs, parts)):
            remedy = "It was made with another version of the task, so it opens but cannot be resumed."
        raise BedsideError(
            f"{folder} holds a run with other settings{' or other data' if in_data else ''}:\n{listing}"
            f"{remedy} To start a new run, give another --out. Nothing was changed or sent."
        )
