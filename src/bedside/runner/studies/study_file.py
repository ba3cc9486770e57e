"""A study file: its design, and the cells that follow from each part's models, arms and grid."""

import os
import re
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import product
from math import prod
from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import Field

from bedside.analysis.entries import short_names
from bedside.catalog.registry import built_in_benchmarks
from bedside.catalog.tasks import find_tasks
from bedside.core.encoding import text_digest
from bedside.core.errors import BedsideError, did_you_mean
from bedside.core.options import Names, Options, validate
from bedside.files.paths import expand_path
from bedside.files.text import read_toml
from bedside.models.config import FILE_NAME
from bedside.models.function import names_a_function
from bedside.runner.planning import takes_option
from bedside.store.study import ARM

MOST_CELLS = 10_000
_LONGEST_NAME = 255
_TABLES = {"options", "grid", "arms"}
_FILE_ENDING = re.compile(r"\.(txt|md|j2|jinja|toml|jsonl?|csv|tsv|xlsx)$", re.I)


class PartDesign(Options):
    """The keys that a study file has at its top, and in each of its parts."""

    description: str = ""
    tasks: Names = []
    models: Names = []
    data: Path | None = None
    base_url: str | None = None
    rules: Literal["corrected", "paper"] = "corrected"
    limit: int | None = Field(None, ge=1)
    sample: int | None = None
    stratify: str | None = None
    seed: int = Field(0, ge=0)
    draw: Literal["by-id", "python"] = "by-id"
    metrics: Names = []
    options: dict[str, Any] = {}
    grid: dict[str, Annotated[list[Any], Field(min_length=1)]] = {}
    arms: dict[str, dict[str, Any]] = {}

    def values_of(self, key: str) -> list[Any]:
        """Every value that it gives an option."""
        tables = (self.options, *self.arms.values())
        return [*self.grid.get(key, ()), *(table[key] for table in tables if key in table)]

    def varied(self) -> set[str]:
        """The options that its grid or its arms set."""
        return {*self.grid, *(key for options in self.arms.values() for key in options)}


class Design(PartDesign):
    """What a study file holds. Its own options, grid and arms are common to its parts."""

    parts: dict[str, PartDesign] = {}


@dataclass(frozen=True, kw_only=True)
class Cell:
    """One model under one variant, in one part of a study. Its name is its run's folder within the study's."""

    name: str
    part: str
    design: PartDesign
    model: str
    model_label: str
    variant: dict[str, Any]
    options: dict[str, Any]


def shipped_studies() -> dict[str, Path]:
    return {name: path for benchmark in built_in_benchmarks() for name, path in benchmark.studies().items()}


def find_study(name: str) -> Path:
    shipped = shipped_studies()
    if name.casefold().endswith(".toml") or Path(name).is_file():
        return expand_path(name)
    if name not in shipped:
        raise BedsideError(
            f'There is no study "{name}".{did_you_mean(name, shipped)}\n'
            f"Give a .toml file, or one of: {', '.join(shipped)}."
        )
    return shipped[name]


def _place(path: Path, part: str) -> str:
    return f"{path}, [parts.{part}]" if part else str(path)


def _read(path: Path) -> Design:
    """The design as the file has it."""
    tables = read_toml(path)
    parts = tables.pop("parts", {})
    if not (isinstance(parts, dict) and all(name and isinstance(part, dict) for name, part in parts.items())):
        raise BedsideError(f"{path}: each part needs a name. Begin it with a line such as [parts.main].")
    checked = {name: validate(PartDesign, part, _place(path, name)) for name, part in parts.items()}
    design = validate(Design, {**tables, "parts": checked}, str(path))
    if any(each.values_of("api_key_command") for each in (design, *checked.values())):
        raise BedsideError(
            f"{path} sets api_key_command, which a study file may not. Give it to a named model in {FILE_NAME}."
        )
    return design


def addresses_in(path: Path) -> list[Any]:
    """The servers and proxies that a study file itself names."""
    design = _read(path)
    named = (
        (each.base_url, *each.values_of("base_url"), *each.values_of("proxy"))
        for each in (design, *design.parts.values())
    )
    return [address for own in named for address in own if address]


def _replaced(values: Mapping[str, Any], others: Mapping[str, Any]) -> dict[str, Any]:
    """The values with the others in their place. Either way of choosing cases replaces both."""
    selection = {"limit": None, "sample": None} if others.keys() & {"limit", "sample"} else {}
    return {**values, **selection, **others}


def _with_paths_from(folder: Path, part: PartDesign) -> dict[str, Any]:
    return part.model_dump() | {
        "tasks": [str(folder / task) if re.search(r"\.toml$|\.py(:|$)", task) else task for task in part.tasks],
        "models": [str(folder / model) if names_a_function(model) else model for model in part.models],
        "data": part.data and folder / expand_path(part.data),
    }


def read_design(path: Path, flags: Mapping[str, Any]) -> Design:
    """Read a study file. Its paths are relative to it, and the command's flags replace its values.

    Each part gets the keys that it leaves to the top of the file. A file without parts has one, whose name is empty.
    """
    design = _read(path)
    given = {key: value for key, value in flags.items() if value is not None}
    common = design.model_dump(exclude={"parts", *_TABLES})
    parts = {}
    for name, own in (design.parts or {"": PartDesign()}).items():
        part = PartDesign.model_validate(_replaced(common, own.model_dump(exclude_unset=True)))
        if not part.tasks:
            raise BedsideError(
                f'{_place(path, name)}: "tasks" is missing. Add it. It lists the tasks, as in tasks = ["cdm"].'
            )
        parts[name] = validate(PartDesign, _replaced(_with_paths_from(path.parent, part), given), "The command")
    if design.parts and design.tasks and all(own.tasks for own in design.parts.values()):
        raise BedsideError(
            f"{path}: every part has its own tasks, so those at the top would not be run.\n"
            "Give them a part too, as with an empty [parts.main], or remove them."
        )
    if "data" in given and len({own.data or design.data for own in design.parts.values()}) > 1:
        raise BedsideError(f"{path} gives its parts different data, and --data would replace it all. Edit the file.")
    return design.model_copy(update={"parts": parts})


def folder_name(text: object) -> str:
    name = re.sub(r"[^\w.=+]+", "-", str(text).lower() if isinstance(text, bool) else str(text)).strip("-.") or "none"
    return name if len(name.encode()) <= _LONGEST_NAME else f"{name[:50]}-{text_digest(name, 8)}"


def _options_to_leave_out(design: Design, typed: Mapping[str, Any]) -> dict[str, set[str]]:
    """By part, the common options that its tasks do not take and another part's do. Planning refuses any others."""
    common = {*design.options, *design.varied(), *typed}
    if len(design.parts) == 1 or not common:
        return {name: set() for name in design.parts}
    taken = {}
    for name, part in design.parts.items():
        tasks = [task for spec in part.tasks for task in find_tasks(spec)]
        taken[name] = {key for key in common if takes_option(tasks, key)}
    return {name: set().union(*taken.values()) - own for name, own in taken.items()}


def _merged(design: Design, part: PartDesign, typed: Mapping[str, Any], left_out: set[str]) -> PartDesign:
    """A part with the common options, grid and arms. What the part itself sets or varies takes their place."""
    replaced = {*left_out, *part.options, *part.varied()}

    def kept(table: Mapping[str, Any]) -> dict[str, Any]:
        return {key: value for key, value in table.items() if key not in replaced}

    arms = {name: kept(options) for name, options in design.arms.items()}
    tables = {
        "options": kept(design.options) | part.options | {key: typed[key] for key in typed if key not in left_out},
        "grid": kept(design.grid) | part.grid,
        "arms": part.arms or (arms if any(arms.values()) or arms == design.arms else {}),
    }
    return part.model_copy(update=tables)


def _beside(origin: Path, value: Any) -> Any:
    """An option's value. One that names a file is looked for beside the study, if the working directory lacks it."""
    if isinstance(value, str) and _FILE_ENDING.search(value):
        beside = origin.parent / value
        if not os.path.exists(value) and os.path.isfile(beside):  # noqa: PTH110, PTH113 (Path's own can raise)
            return str(beside)
    return value


def _cells_of_part(name: str, part: PartDesign, labels: Mapping[str, str], origin: Path) -> Iterator[Cell]:
    points = [dict(zip(part.grid, values, strict=True)) for values in product(*part.grid.values())]
    for model, (arm, options), point in product(part.models, (part.arms or {"": {}}).items(), points):
        words = [*filter(None, [arm]), *(f"{key}={folder_name(value)}" for key, value in point.items())]
        folders = [name] if name else []
        if name or len(labels) > 1 or not words:
            folders.append(labels[model])
        if words:
            folders.append("+".join(words))
        yield Cell(
            name="/".join(map(folder_name, folders)),
            part=name,
            design=part,
            model=model,
            model_label=labels[model],
            variant={ARM: arm, **point} if part.arms else point,
            options={key: _beside(origin, value) for key, value in {**part.options, **options, **point}.items()},
        )


def _check_parts(parts: Mapping[str, PartDesign], typed: Mapping[str, Any], origin: Path) -> None:
    for name, part in parts.items():
        if not part.models:
            raise BedsideError(f"{_place(origin, name)} names no model. Give --model, once for each.")
        if fixed := sorted(part.varied() & typed.keys()):
            raise BedsideError(
                f"The study varies {fixed[0]}, so the command cannot set it. Leave it out, or edit the file."
            )
    count = sum(
        len(each.models) * (len(each.arms) or 1) * prod(map(len, each.grid.values())) for each in parts.values()
    )
    if count > MOST_CELLS:
        raise BedsideError(
            f"{origin} has more than the limit of {MOST_CELLS:,} runs, since the lists of a grid multiply.\n"
            "Give the options that need not be crossed a part each."
        )


def _check_names(cells: Sequence[Cell], origin: Path) -> None:
    name, count = Counter(cell.name.casefold() for cell in cells).most_common(1)[0]
    if count > 1:
        raise BedsideError(f'{origin}: two runs would both be called "{name}". Remove or rename one.')
    parts = Counter(folder_name(part).casefold() for part in {cell.part for cell in cells})
    name, count = parts.most_common(1)[0]
    if count > 1:
        raise BedsideError(f'{origin}: two parts would both have the folder "{name}". Rename one.')


def cells_of(design: Design, typed: Mapping[str, Any], origin: Path) -> list[Cell]:
    """The cells of a study, part by part and model by model. Typed options replace the file's."""
    left_out = _options_to_leave_out(design, typed)
    parts = {name: _merged(design, part, typed, left_out[name]) for name, part in design.parts.items()}
    _check_parts(parts, typed, origin)
    labels = short_names(model for part in parts.values() for model in part.models)
    cells = [cell for name, part in parts.items() for cell in _cells_of_part(name, part, labels, origin)]
    _check_names(cells, origin)
    return cells
