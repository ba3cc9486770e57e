"""HealthBench's tasks. Each puts the published rows in the form of a sheet with `messages` and `criteria`."""

from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any
from zipfile import is_zipfile

from bedside.benchmarks.healthbench import sets
from bedside.catalog.published import OpenSet
from bedside.catalog.single_turn.definition import TaskDefinition
from bedside.catalog.single_turn.task import SingleTurnTask
from bedside.core.errors import BedsideError
from bedside.files.archives import open_zip
from bedside.files.json_files import streamed_objects
from bedside.files.tables import Row, as_text, read_rows
from bedside.scoring.judging.criteria import LENGTH_ADJUSTED

_MAX_TOKENS = 2048
_PHYSICIAN = "physician"
_PROFESSIONAL_MEMBER = "healthbench_professional_eval.jsonl"
_PROFESSIONAL_GROUPS = ["use_case", "type", "difficulty", "specialty"]
_NOT_AS_PUBLISHED = "The prompt for the judge is Bedside's own, so scores do not compare with the published ones."


def _field(value: Any, key: str) -> Any:
    return value.get(key) if isinstance(value, dict) else None


class HealthBench(SingleTurnTask):
    """The full set, or a part of it in the same layout."""

    def __init__(self, open_set: OpenSet, **keys: Any) -> None:
        self._set = open_set
        definition = TaskDefinition.model_validate(
            {
                "name": open_set.tasks[0]["name"],
                "description": open_set.description,
                "credit": f"{open_set.credit} Licence: {open_set.licence}.",
                "access": "open",
                "id": "id",
                "messages": "messages",
                "criteria": "criteria",
                "group_by": ["theme"],
                "max_tokens": _MAX_TOKENS,
                **keys,
            }
        )
        super().__init__(definition, open_set.file)
        self._remarks.append(_NOT_AS_PUBLISHED)

    def _cases_file(self) -> Path:
        (file,) = self._set.source.files
        return self._set.obtain(self, file, self._remarks)

    def _needed(self, row: Row, column: str) -> Any:
        return row.require(column, f"Give --data a file in the layout of {self.name}.")

    def _rows(self, path: Path, columns: Sequence[str]) -> Iterator[Row]:
        for row in read_rows(path):
            tags = (as_text(tag).partition(":") for tag in row.get("example_tags") or ())
            cells = {
                "id": self._needed(row, "prompt_id"),
                "messages": self._needed(row, "prompt"),
                "criteria": self._needed(row, "rubrics"),
                "theme": next((name for kind, _, name in tags if kind == "theme"), ""),
                _PHYSICIAN: _field(row.get("ideal_completions_data"), "ideal_completion"),
            }
            yield Row(path, row.number, cells)

    def physicians_answers(self) -> Mapping[str, str]:
        return {case.id: case.input[_PHYSICIAN] for case in self.cases() if case.input[_PHYSICIAN]}


class Professional(HealthBench):
    """HealthBench Professional, whose headline is adjusted for length."""

    def __init__(self) -> None:
        super().__init__(sets.PROFESSIONAL, group_by=_PROFESSIONAL_GROUPS, primary=LENGTH_ADJUSTED)

    def _published_rows(self, path: Path) -> Iterator[Row]:
        if not is_zipfile(path):
            return read_rows(path)
        with open_zip(path) as archive:
            member = next((name for name in archive.namelist() if Path(name).name == _PROFESSIONAL_MEMBER), None)
        if member is None:
            raise BedsideError(f"{path} does not hold {_PROFESSIONAL_MEMBER}. Leave out --data to download it.")
        return (Row(path, number, cells) for number, cells in streamed_objects(path, member))

    def _rows(self, path: Path, columns: Sequence[str]) -> Iterator[Row]:
        for row in self._published_rows(path):
            cells = {
                "id": self._needed(row, "id"),
                "messages": self._needed(row, "conversation"),
                "criteria": self._needed(row, "rubric_items"),
                _PHYSICIAN: row.get("physician_response"),
            }
            yield Row(path, row.number, cells | {name: row.get(name) for name in _PROFESSIONAL_GROUPS})
