"""A benchmark: the one object through which Bedside reaches a set of tasks and all that belongs to them.

Every command reads the built-in benchmarks when it starts, so this module imports nothing that takes time.
"""

from __future__ import annotations

import os
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any, ClassVar

if TYPE_CHECKING:
    import click

    from bedside.core.benchmark_task import BenchmarkTask
    from bedside.core.case_view import CaseView, ScoredCase
    from bedside.core.corrector import Corrector
    from bedside.core.task import Scorer, Task


@dataclass(frozen=True, kw_only=True)
class StoredTask:
    """What a run folder says of one of its tasks."""

    name: str
    rules: str
    options: Mapping[str, Any]
    scorer: Mapping[str, Any]
    """The settings that rebuild its scorer. A Python task has none."""
    benchmark: str | None = None
    """The installed benchmark that it came from."""

    @property
    def kind(self) -> str | None:
        """The kind of its scorer."""
        return self.scorer.get("kind")


@dataclass(frozen=True, kw_only=True)
class BoardSection:
    """How one task's results are laid out on a page of the leaderboard."""

    title: str | None = None
    about: str | None = None
    columns: Sequence[str] = ()
    """The metrics that stand beside the primary one."""
    by: str | None = None
    """One of the `BoardTerms.groups`, which gets a column for each of its values."""
    matrices: Mapping[str, Sequence[str]] = field(default_factory=dict)
    """More tables by their titles. Each lists a field, or the beginnings of metrics' names."""
    hidden: Sequence[str] = ()
    """The metrics that the matrices leave out."""
    published: Mapping[str, Any] | None = None
    """A paper's figures: their `source`, `columns`, `n` and `rows`, and perhaps a `primary` column and a `line`.

    A row may end early. The rows stand beside runs that have all their columns, and their `mode` if they give one.
    With `shown`, a list of the columns that the ranking is to have, a run needs only the primary one.
    """
    glossary: Path | None = None
    """Its benchmark's, which describes the published figures."""


@dataclass(frozen=True, kw_only=True)
class BoardPage:
    """A page of the leaderboard, with a section for each of its `tasks` that has results."""

    name: str
    """The name of its file, without `.html`."""
    title: str
    about: str = ""
    notice: str = ""
    """What must be said wherever its scores are shown, which includes a report."""
    link: str = ""
    """An address that follows the notice."""
    tasks: Mapping[str, BoardSection] = field(default_factory=dict)
    scripts: Sequence[Path] = ()
    """JavaScript files that the site loads."""


@dataclass(frozen=True, kw_only=True)
class BoardTerms:
    """What a benchmark adds to the terms on which one of its results is ranked."""

    groups: Sequence[str] = ()
    """The fields by which the score is given too. Their values are published, so they must be the benchmark's own."""
    by_reference: bool = False
    """Whether a case is known by its reference, since options change its input or result files lack it."""
    subset: str = ""
    """The cases that an option chose among the data's, in words."""
    mode: str = ""
    """The mode of prompting, if each is ranked apart."""
    mapper: str = ""
    """What mapped the replies to codes."""
    has_words: bool = True
    """False if the replies were given as codes, so that the result ranks as a classifier's does."""


@dataclass(frozen=True, kw_only=True)
class Condition:
    """A benchmark's own setting that moves its scores. Runs that differ in it are compared only with a caution."""

    value: Any
    caution: str
    of_replies_only: bool = False
    """Whether it matters only where Bedside had a model write the replies, and not for a classifier."""
    if_in_both: bool = False
    """Whether it matters only beside a run that has another value for it, and not beside one that lacks it."""


class Export:
    """A format of `bedside export`. Subclass it, and give it a `write`."""

    def write(self, rows: Iterable[dict[str, Any]], path: Path) -> None:
        """Write the file. Each row is a case, with the keys of the JSON Lines export."""
        raise NotImplementedError


@dataclass(frozen=True, kw_only=True)
class CheckItem:
    """One thing in an answer that raters check. Its texts are by their headings."""

    case: str
    key: str
    """What tells it from the case's other items."""
    context: dict[str, str]
    texts: dict[str, str]
    metrics: dict[str, float]


class Check:
    """A review whose items are the parts of an answer, and not whole answers. `--rubric` names it."""

    rubric: ClassVar[Path]
    sample: ClassVar[int]
    """How many items are drawn from each system, unless the command says."""
    key_column: ClassVar[str]
    """The column in which the benchmark's own table of the sample has an item's key."""
    key_heading: ClassVar[str]
    """The heading under which raters see that key."""
    lacking: ClassVar[str]
    """The error if some systems have no item. Their names take the place of {systems}."""

    def items(self, task: StoredTask, cases: Iterable[ScoredCase]) -> Iterator[CheckItem]:
        raise NotImplementedError


class Benchmark:
    """A set of tasks with their view, pages, exports and rubric. Subclass it, and give it `tasks`.

    An installed package names its subclass in an entry point. The methods are called only by commands that need them,
    so each should import what it uses.
    """

    rubric: ClassVar[str | Path | None] = None
    """What judges and raters are asked of its Python tasks."""

    def tasks(self) -> Iterable[Task | type[Task] | str | os.PathLike[str]]:
        """Its tasks, each as an object, a class or the path of a task file."""
        return ()

    def view(self, task: StoredTask) -> CaseView | None:
        """How this task's cases are presented. None leaves that to Bedside."""
        return None

    def pages(self) -> Sequence[BoardPage]:
        """Its pages on the leaderboard."""
        return ()

    def exports(self) -> Mapping[str, Export]:
        """Its formats for `bedside export`, by name."""
        return {}

    # The rest is asked only of built-in benchmarks. A run opens without any package, so its scores cannot need one.

    scorer_kinds: ClassVar[Sequence[str]] = ()
    """The kinds of scorer that its tasks write into a manifest. They make a stored task this benchmark's."""
    glossary: ClassVar[Path | None] = None
    """A file with the title, unit and meaning of its own metrics."""
    has_two_readings: ClassVar[bool] = False
    """Whether the two sets of rules read the same replies, so that a finished run can be scored under either."""
    original_flags: ClassVar[Sequence[str]] = ()
    """The flags of its original code that `bedside run` takes."""
    board_options: ClassVar[Sequence[str]] = ()
    """Its options whose values may be published."""
    board_file_options: ClassVar[Sequence[str]] = ()
    """Its options that name a file, of which the board says only that one was given."""

    def demos(self) -> Iterable[BenchmarkTask]:
        """Its tasks under `demo/`, which ship with their cases."""
        return ()

    def member(self, name: str) -> BenchmarkTask | None:
        """The task of this name, if it has tasks that `tasks` does not list one by one."""
        return None

    def scorer(self, settings: Mapping[str, Any], rules: str) -> Scorer:
        """The scorer that a manifest describes."""
        raise NotImplementedError

    def corrector(self, scorer: Scorer) -> Corrector | None:
        """What lets a person correct the references and answers of one of its scorers. None if they cannot be typed."""
        return None

    def uses_readers(self, kind: str, rules: str) -> bool:
        """Whether this scorer uses Bedside's readers of prose, so that a release may correct its scores."""
        return True

    def scoring_loads_a_model(self, task: StoredTask) -> bool:
        return False

    def conditions(self, task: StoredTask) -> Sequence[Condition]:
        """Its own settings that two runs must share for a fair comparison. Its scorer has resolved the options."""
        return ()

    def board_terms(self, task: StoredTask, metrics: Iterable[str]) -> BoardTerms:
        """`metrics` are those that the result shows."""
        return BoardTerms()

    def labels_board_row(self, option: str, options: Mapping[str, Any]) -> bool | None:
        """Whether a row's label has this option, whatever the other rows have. None leaves it to them."""
        return None

    def checks(self) -> Mapping[str, Check]:
        return {}

    def data_sets(self) -> Iterable[Any]:
        """Each `OpenSet` that `bedside data fetch` can download for it."""
        return ()

    def builders(self) -> Mapping[str, Callable[..., Any]]:
        """By name, the functions behind `bedside data build`."""
        return {}

    def studies(self) -> Mapping[str, Path]:
        """The study files that ship with it, by name."""
        return {}

    def commands(self) -> Sequence[click.Command]:
        """The commands that it adds to `bedside`."""
        return ()

    def translate_flags(self, given: dict[str, str], flags: dict[str, Any], options: dict[str, str]) -> None:
        """Put the `original_flags` that were `given` among Bedside's flags and options."""
