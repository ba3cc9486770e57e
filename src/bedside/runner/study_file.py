"""A study file: its design, and the cells that follow from its models, arms and grid."""

import re
from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass
from itertools import product
from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import Field

from bedside.catalog.registry import built_in_benchmarks
from bedside.core.errors import BedsideError, did_you_mean
from bedside.core.options import Names, Options, validate
from bedside.files.paths import expand_path
from bedside.files.text import read_toml
from bedside.models.config import FILE_NAME
from bedside.models.function import names_a_function


class Design(Options):
    """What a study file holds."""

    description: str = ""
    tasks: Names = Field(min_length=1, description='It lists the tasks, as in tasks = ["cdm"].')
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
        """Every value that the design gives an option."""
        tables = (self.options, *self.arms.values())
        return [*self.grid.get(key, ()), *(table[key] for table in tables if key in table)]


@dataclass(frozen=True, kw_only=True)
class Cell:
    """One run of a study. Its name is its folder within the study's."""

    name: str
    model: str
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


def read_design(path: Path, flags: Mapping[str, Any]) -> Design:
    """Read a study file. Its paths are relative to it, and the command's flags replace its values."""
    design = validate(Design, read_toml(path), str(path))
    tasks = [str(path.parent / task) if re.search(r"\.toml$|\.py(:|$)", task) else task for task in design.tasks]
    if design.values_of("api_key_command"):
        raise BedsideError(
            f"{path} sets api_key_command, which a study file may not. Give it to a named model in {FILE_NAME}."
        )
    models = [str(path.parent / model) if names_a_function(model) else model for model in design.models]
    data = design.data and path.parent / expand_path(design.data)
    own = design.model_dump() | {"tasks": tasks, "models": models, "data": data}
    given = {key: value for key, value in flags.items() if value is not None}
    selection = {"limit": None, "sample": None} if given.keys() & {"limit", "sample"} else {}
    return validate(Design, own | selection | given, "The command")


def addresses_in(path: Path) -> list[Any]:
    """The servers and proxies that a study file itself names."""
    design = validate(Design, read_toml(path), str(path))
    return list(filter(None, [design.base_url, *design.values_of("base_url"), *design.values_of("proxy")]))


def _folder_name(text: object) -> str:
    return re.sub(r"[^\w.=+]+", "-", str(text).lower() if isinstance(text, bool) else str(text)).strip("-.") or "none"


def cells_of(design: Design, typed: Mapping[str, Any], origin: Path) -> list[Cell]:
    """The runs of a study, model by model, so that each is loaded once. Typed options replace the common ones."""
    if not design.models:
        raise BedsideError(f"{origin.name} names no model. Give --model, once for each.")
    varied = {*design.grid, *(key for options in design.arms.values() for key in options)}
    if fixed := sorted(varied & typed.keys()):
        raise BedsideError(
            f"The study varies {fixed[0]}, so the command cannot set it. Leave it out, or edit the file."
        )
    short = [model.rpartition("/")[2] for model in design.models]
    labels = short if len(set(short)) == len(short) else design.models
    points = [dict(zip(design.grid, values, strict=True)) for values in product(*design.grid.values())]
    cells = []
    for (model, label), (arm, options), point in product(
        zip(design.models, labels, strict=True), (design.arms or {"": {}}).items(), points
    ):
        words = [*filter(None, [arm]), *(f"{key}={_folder_name(value)}" for key, value in point.items())]
        folders = []
        if len(labels) > 1 or not words:
            folders.append(_folder_name(label))
        if words:
            folders.append(_folder_name("+".join(words)))
        cells.append(Cell(name="/".join(folders), model=model, options={**design.options, **typed, **options, **point}))
    name, count = Counter(cell.name.casefold() for cell in cells).most_common(1)[0]
    if count > 1:
        raise BedsideError(f'{origin}: two runs would both be called "{name}". Remove or rename one.')
    return cells
