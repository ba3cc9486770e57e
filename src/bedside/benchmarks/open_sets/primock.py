"""PriMock57: writing the note of a consultation. Where a clinician made a checklist, it gives the wanted facts."""

from collections.abc import Iterator, Sequence
from functools import cached_property
from pathlib import Path
from typing import Any

from bedside.benchmarks.open_sets.primock_files import consultations, locate
from bedside.benchmarks.open_sets.task import OpenSetTask
from bedside.catalog.published import restrict
from bedside.files.tables import Row


class PriMock57(OpenSetTask):
    def _cases_file(self) -> Path:
        self._folder, is_published = locate(self.open_set, self.data)
        if not is_published:
            restrict(self, self._folder, self._remarks)
        return self._folder / self._split_file()

    @cached_property
    def _cells(self) -> dict[Path, dict[str, Any]]:
        """By the file of its note, each consultation's row. They are kept, since the workbooks are slow to read."""
        cells = {}
        for each in consultations(self._folder):
            facts = [{"fact": item.text, "critical": item.critical} for item in each.checklist()]
            if facts or self.options.split != "checklists":
                cells[each.note_file] = {
                    "id": each.id,
                    "transcript": each.transcript(),
                    "note": each.note(),
                    "facts": facts,
                    "checklist": "yes" if facts else "no",
                }
        return cells

    def _rows(self, path: Path, columns: Sequence[str]) -> Iterator[Row]:
        return (Row(file, number, dict(cells)) for number, (file, cells) in enumerate(self._cells.items(), 1))
