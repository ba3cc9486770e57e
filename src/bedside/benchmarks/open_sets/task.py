"""A single-turn task on a published data set: its splits, its checksums and its credit."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from pydantic import Field

from bedside.catalog.published import OpenSet, restrict
from bedside.catalog.single_turn.definition import SingleTurnOptions, TaskDefinition
from bedside.catalog.single_turn.task import SingleTurnTask
from bedside.core.benchmark_task import PredictionColumns
from bedside.core.errors import BedsideError
from bedside.files.annotations import holds_brat


class OpenSetOptions(SingleTurnOptions):
    split: str = Field("test", description="The part of the data set to score.")


class OpenSetTask(SingleTurnTask):
    """A task file's task whose data is downloaded, and checked against its published checksums."""

    Options = OpenSetOptions
    options: OpenSetOptions

    def __init__(self, open_set: OpenSet, entry: Mapping[str, Any]) -> None:
        keys = dict(entry)
        self.open_set = open_set
        self.splits: dict[str, str] = keys.pop("splits")
        self._training_split: str | None = keys.pop("training", None)
        output_column = keys.pop("output_column", "output")
        credit = f"{open_set.credit} Licence: {open_set.licence}."
        super().__init__(TaskDefinition(access="open", credit=credit, **keys), open_set.file)
        self.description += f" Splits: {', '.join(self.splits)}."
        reference = None if output_column == keys["reference"] else keys["reference"]
        self.prediction_columns = PredictionColumns(id=keys.get("id", "id"), output=output_column, reference=reference)

    def _published(self, file: str) -> Path:
        if self.data is None:
            return self.open_set.source.fetch() / file
        if not self.data.exists():
            raise BedsideError(
                f"{self.data}: there is no such folder. Check --data, or leave it out to download the set."
            )
        if (self.data.is_file() or holds_brat(self.data)) and file == self.splits[self.options.split]:
            path = self.data
        else:
            path = self.open_set.locate(self.data if self.data.is_dir() else self.data.parent, file)
        if not self.open_set.source.is_published(file, path):
            restrict(self, path, self._remarks)
        return path

    def _split_file(self) -> str:
        if self.options.split not in self.splits:
            raise BedsideError(
                f'{self.name} has no split "{self.options.split}". Use one of: {", ".join(self.splits)}.'
            )
        return self.splits[self.options.split]

    def _cases_file(self) -> Path:
        return self._published(self._split_file())

    def _examples_file(self) -> Path | None:
        if self._training_split is None and self.options.mode == "few-shot":
            raise BedsideError(
                f"{self.name} comes with test cases alone, so it has no examples. Use mode=direct or cot."
            )
        if self._training_split is None or self.options.split == self._training_split:
            return None
        return self._published(self.splits[self._training_split])
