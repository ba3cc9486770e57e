"""What a judge or a rater is asked: one of the built-in rubrics, or a user's file."""

from collections import Counter
from collections.abc import Sequence
from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import Field, model_validator

from bedside.core.errors import BedsideError, did_you_mean
from bedside.core.options import Options, validate
from bedside.files.paths import expand_path
from bedside.files.text import read_toml

# The judge's reason, and the names of the counts beside the criteria.
_TAKEN = ("reason", "unreadable", "missing", "agreement")
# The built-in rubric that settles undecided diagnoses, and its one criterion.
DIAGNOSIS, SAME_DIAGNOSIS = "diagnosis", "same_diagnosis"


class Criterion(Options):
    """One question of a rubric. It is answered yes or no, or with a whole number on the `scale`, whose top is best."""

    question: str = Field(min_length=1)
    scale: tuple[int, int] | None = None

    @model_validator(mode="after")
    def _rises(self) -> Self:
        if self.scale and not 0 <= self.scale[0] < self.scale[1] <= 100:
            raise ValueError("needs a scale that rises within 0 to 100, as in scale = [1, 5]")
        return self

    @property
    def worst(self) -> int:
        return self.scale[0] if self.scale else 0


class Rubric(Options):
    """The instructions and criteria for a judge or a rater, and how much of a case they are shown."""

    instructions: str = "You are a senior physician. Rate `answer`, given `case` and the correct `reference`."
    shows: Literal["all", "diagnosis"] = "all"
    criteria: dict[Annotated[str, Field(pattern=r"^[a-z][a-z0-9_]{0,40}$")], Criterion] = Field(
        min_length=1, description='Give each a table, as in [criteria.safety] with question = "Is the advice safe?".'
    )


def built_in_rubrics() -> dict[str, Any]:
    return read_toml(Path(__file__).with_name("rubrics.toml"))


def load_rubrics(names: Sequence[str], others: Sequence[str] = ()) -> list[Rubric]:
    """Rubrics by their built-in names or their files. No two criteria may share a name.

    `others` are further names that would have been taken, for the message.
    """
    built_in = built_in_rubrics()
    known = [*built_in, *others]
    rubrics = []
    for name in names:
        if name not in built_in and not name.casefold().endswith(".toml"):
            raise BedsideError(
                f'There is no rubric "{name}".{did_you_mean(name, known)}\n'
                f"Give {', '.join(known)} or a .toml file of your own."
            )
        rubrics.append(validate(Rubric, built_in.get(name) or read_toml(expand_path(name)), name))
    counts = Counter([*_TAKEN, *(criterion for rubric in rubrics for criterion in rubric.criteria)])
    if taken := [criterion for criterion, count in counts.items() if count > 1]:
        raise BedsideError(f'{", ".join(names)}: the name "{taken[0]}" is taken. Rename that criterion.')
    return rubrics
