"""A study's folder: the index that says which run holds each task of each cell, and the runs in their order."""

import json
from contextlib import suppress
from pathlib import Path
from typing import Any

from pydantic import BaseModel

from bedside.core.errors import BedsideError
from bedside.core.version import refuse_newer
from bedside.files.paths import unreadable
from bedside.store.manifest import find_runs

FORMAT = 1
INDEX_FILE = "study.json"
SUMMARY_FILE = "summary.json"
SAMPLE_FILE = "sample_ids.txt"

# A variant's key for the name of its arm. No option begins with a capital.
ARM = "Arm"


class StoredCell(BaseModel):
    """One model under one variant, in one part of a study."""

    part: str
    """Empty in a study without parts."""
    model: str
    """The model's name, as short as the study allows."""
    variant: dict[str, Any]
    """Its arm, and its value from each list of the grid."""
    metrics: list[str]
    runs: dict[str, str]
    """By task, the run that holds it. That is another cell's where the two would be the same."""


class StudyIndex(BaseModel):
    """What study.json holds. It is written before the first call, so a study that was cut short can be shown."""

    format: int
    description: str
    cells: list[StoredCell]

    @property
    def runs(self) -> list[str]:
        """The names of the runs, which are their folders within the study's."""
        return list(dict.fromkeys(name for cell in self.cells for name in cell.runs.values()))


def read_index(folder: Path) -> StudyIndex | None:
    """A study's index. None for any other folder, and for an early study, which has none."""
    path = folder / INDEX_FILE
    try:
        stored = json.loads(path.read_bytes())
        refuse_newer(folder, "study", stored["format"], FORMAT)
        return StudyIndex.model_validate(stored)
    except (FileNotFoundError, NotADirectoryError):
        return None
    except OSError as error:
        raise unreadable(path, error) from None
    except (ValueError, LookupError, TypeError):
        raise BedsideError(
            f"{path} is damaged, or is not Bedside's. Repeat the study's command, which writes it again."
        ) from None


def is_study(folder: Path) -> bool:
    return (folder / INDEX_FILE).is_file() or (folder / SAMPLE_FILE).is_file()


def was_completed(folder: Path) -> bool:
    """Whether a study's summary says that it was complete. Without an index, nothing else tells of runs not begun."""
    with suppress(OSError, ValueError, LookupError, TypeError):
        return bool(json.loads((folder / SUMMARY_FILE).read_bytes())["complete"])
    return False


def runs_in(folder: Path) -> list[Path]:
    """The runs in a folder. A study's keep its order, since the first is what the others are compared with."""
    found = dict.fromkeys(find_runs(folder))
    with suppress(OSError, ValueError, LookupError, TypeError):
        order = [folder / name for name in json.loads((folder / SUMMARY_FILE).read_bytes())["runs"]]
        return list(dict.fromkeys(run for run in order if run in found) | found)
    return list(found)
