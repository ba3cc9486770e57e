"""The review folder. review.json holds the form and its key, so a review opens without its runs."""

import json
import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any, Literal, Self

from pydantic import BaseModel, model_validator

from bedside.core.encoding import to_json
from bedside.core.errors import BedsideError
from bedside.core.version import refuse_newer
from bedside.files.output import keep_out_of_git, make_folder, replacing
from bedside.review.form import Form
from bedside.scoring.version import FIRST_SCORING_VERSION
from bedside.store.manifest import FILE_NAME as MANIFEST
from bedside.store.manifest import now

FORMAT = 2
# Only a targeted review needs format 2, since an earlier Bedside would take its ratings for a random sample's.
RANDOM_SAMPLE_FORMAT = 1
FILE_NAME = "review.json"
RATINGS = "ratings.jsonl"
RATERS = "raters.jsonl"
SHEETS = "sheets.txt"

MistakeKind = Literal["wrong", "unreadable", "undecided"]


def kinds_in_words(kinds: Sequence[str]) -> str:
    """As in "wrong, unreadable or undecided"."""
    return " or ".join(filter(None, [", ".join(kinds[:-1]), kinds[-1]]))


class Mistake(BaseModel):
    """Why a targeted review drew an answer, and where its run has it."""

    kind: MistakeKind
    part: str
    """A hash that identifies the run's part."""
    run: str
    """The run's folder, as the command named it."""
    repeat: int
    seen: str
    """A hash of the case, the reference and the reply as they were rated."""


class Answer(BaseModel):
    """One system's answer in the key, with what each automatic metric and judge gave it."""

    system: str
    metrics: dict[str, float]
    findings: dict[str, Any] = {}
    """By rubric, the jury's `Findings`: the item's own questions, with their points and the jury's verdicts."""
    mistake: Mistake | None = None


def cluster_of(case: str, patient: str | None) -> tuple[str, str]:
    """What a case is not independent of: its patient's other cases."""
    return ("patient", patient) if patient else ("case", case)


class Source(BaseModel):
    """What is behind an item: all who gave that answer, or A and B of a choice. Equal A and B have no item."""

    item: str | None
    case: str
    patient: str | None
    answers: list[Answer]

    @property
    def cluster(self) -> tuple[str, str]:
        return cluster_of(self.case, self.patient)


class Measure(BaseModel):
    """A score that follows from the verdicts on the items' own questions."""

    rubric: str
    title: str
    meaning: str
    metric: dict[str, Any]
    """A stored `Metric` of that rubric's tallies."""


class Graded(BaseModel):
    """What a jury or a rule gave one system on a question that raters are asked too. The lists are by case."""

    question: str
    system: str
    grader: str
    is_rule: bool
    shares: list[float | None]
    """The mean over the case's repeats, as a share of the scale. None where there is no verdict."""
    weights: list[float]
    """What each share is out of, such as the facts that have a verdict."""
    sizes: list[float]
    """What it would be out of with every verdict. A case of size 0 has no part in the score."""
    may_be_shared: bool
    """Whether the rule on small numbers of patients lets the run's own score on these cases be shared."""


class Population(BaseModel):
    """All the cases that the sample was drawn from, rated or not."""

    patients: dict[str, str | None]
    """By case."""
    graded: list[Graded]
    corrections: str
    """A hash of what people had corrected in the runs, if anything."""

    @model_validator(mode="after")
    def _fits(self) -> Self:
        lists = (values for each in self.graded for values in (each.shares, each.weights, each.sizes))
        if any(len(values) != len(self.patients) for values in lists):
            raise ValueError("the values do not fit the cases")
        return self


class Review(BaseModel):
    """A review as it is stored: the form that raters see, and the key to it.

    `judged` gives, for a judge's metric, the criterion that it rated on the raters' own scale.

    `scoring_version` is that of the key's metrics, or None if Bedside's readers had no part in them.
    """

    format: int = RANDOM_SAMPLE_FORMAT
    task: str
    rubric: str
    access: str
    credit: str
    seed: int
    systems: list[str]
    notes: list[str]
    judged: dict[str, str]
    form: Form
    key: list[Source]
    scoring_version: int | None = FIRST_SCORING_VERSION
    item_rubrics: dict[str, dict[str, Any]] = {}
    """The settings of the rubrics from which the items have their own questions."""
    measures: dict[str, Measure] = {}
    population: Population | None = None
    """Early reviews lack it, and so do a choice and a benchmark's own check."""
    only: list[MistakeKind] = []
    """The kinds of answer that a targeted review was drawn from. It is empty for a random sample."""

    @model_validator(mode="after")
    def _fits(self) -> Self:
        systems = {answer.system for source in self.key for answer in source.answers}
        if {source.item for source in self.key} - {None} != set(self.form.by_code) or systems - set(self.systems):
            raise ValueError("the key does not fit the form")
        return self


def is_review(path: Path) -> bool:
    return os.path.isfile(path / FILE_NAME)  # noqa: PTH113  False, too, where the folder is another user's.


def find_reviews(path: Path) -> list[Path]:
    """The review folders at any depth, the path itself included, but not inside a run or a hidden folder."""
    found = []
    for folder, inner, files in os.walk(path):
        if FILE_NAME in files:
            found.append(Path(folder))
        inner[:] = [] if {FILE_NAME, MANIFEST} & set(files) else [name for name in inner if not name.startswith(".")]
    return sorted(found)


def read_review(folder: Path) -> Review:
    path = folder / FILE_NAME
    try:
        stored = json.loads(path.read_bytes())
        refuse_newer(folder, "review", stored["format"], FORMAT)
        return Review.model_validate(stored)
    except (FileNotFoundError, NotADirectoryError):
        raise BedsideError(
            f"{folder} is not a review: there is no {path}.\nGive the folder that `bedside review draw` wrote."
        ) from None
    except OSError as error:
        raise BedsideError(f"{path} cannot be read: {error.strerror}. A review opens for its owner alone.") from None
    except (ValueError, LookupError, TypeError, RecursionError):
        raise BedsideError(
            f"{path} is damaged, or is not Bedside's.\n"
            f"Restore it, or delete it and repeat its `bedside review draw` command. The ratings are in {RATINGS}."
        ) from None


def write_review(folder: Path, review: Review) -> None:
    """Store a review. Even with open data it is for its owner alone, since it tells who wrote what."""
    make_folder(folder, private=True)
    if review.access != "open":
        keep_out_of_git(folder)
    with replacing(folder / FILE_NAME, private=True) as scratch:
        scratch.write_bytes(to_json(review) + b"\n")


def note_sheet(folder: Path, rater: str) -> None:
    """Record who was given a sheet, and when."""
    (folder / SHEETS).touch(0o600)
    with (folder / SHEETS).open("a", encoding="utf-8") as file:
        file.write(f"{now()} {rater}\n")
