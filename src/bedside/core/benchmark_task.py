"""A task as the runner sees it: a `Task` with all else that the harness may ask of one.

These names are not on `Task` itself, where they could collide with a user's own. A user's task is wrapped in a
`PythonTask`, which gives the default answers.
"""

from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, ClassVar, NamedTuple

from bedside.core.encoding import as_stored
from bedside.core.facts import FactChecks
from bedside.core.predictions import Predictions
from bedside.core.task import Case, Rules, Task
from bedside.core.training import Training


@dataclass(frozen=True, kw_only=True)
class TaskContext:
    """What a command tells a task before it is prepared."""

    options: Any
    data: Path | None = None
    rules: Rules = "corrected"
    seed: int = 0
    dry_run: bool = False
    """Whether the replies will be placeholders, as in a dry run and in a check of the data."""
    roles: Collection[str] = ()
    """The roles that the command gave a model."""


@dataclass(frozen=True, kw_only=True)
class Origin:
    """Where a task that is not built in came from."""

    file: str | None = None
    """What a command calls a user's own task: its file's name, without the folder."""
    benchmark: str | None = None
    """The installed benchmark that it belongs to."""
    path: Path | None = None
    """The file that defines a user's own task."""


@dataclass(frozen=True, kw_only=True)
class Majority:
    """The answer that ignores the case. It is an oracle if it was read from the test labels."""

    output: str | Sequence[str]
    oracle: bool


@dataclass(frozen=True, kw_only=True)
class PredictionColumns:
    """What a task's own result files call the id, the output and the reference."""

    id: str = "id"
    output: str = "output"
    reference: str | None = None


@dataclass(frozen=True, kw_only=True)
class Limits:
    """What a task may know of a model's room. `framing` gives the tokens that so many messages add to their text."""

    context: int | None
    max_tokens: int | None
    framing: Callable[[int], int]
    in_process: bool = False
    person: bool = False
    # The model continues a text, and does not chat.
    continues: bool = False


class BenchmarkTask(Task):
    """The runner calls `configure`, `prepare` and `fit_to_limits`, in that order, and then asks for the rest."""

    context: TaskContext
    origin = Origin()

    scoring_options: ClassVar[frozenset[str]] = frozenset()
    """The options that change the scores and not the requests, so that they do not identify a run."""
    prediction_columns = PredictionColumns()
    refusal_hint = ""
    """Added to the privacy guard's refusal."""
    default_grouping: str | None = None
    """The field by which a result is grouped unless another is asked for."""
    is_oracle = False
    """Whether the protocol shows the model something of the reference. The task's notes say what."""
    ids_left_out: Collection[str] = ()
    """The ids in the data that are no cases, so that a prediction for one is no mistake."""
    offered_rubric: str | None = None
    """The rubric, or several with commas, that judge= uses by default. None if the task takes no judge."""
    default_judges: Sequence[str] = ()
    """The judge= that holds unless the command has one."""
    needs_judge = False
    """Whether only a judge can score it, so that a command without one is refused unless it says judge=none."""
    offers_reader = False
    """Whether reader= has anything to read here. The task's scorer must then be a `ReplyScorer` or a `NameScorer`."""
    has_references = True
    """False for a task that has no reference at all. Its scorer then takes its cases without one."""
    has_one_answer = True
    """False where a case is scored on several replies, so that confidence= has nothing to refer to."""
    simulated_roles: Collection[str] = ()
    """The roles that play the candidate's surroundings. How their replies end is not the outcome of a case."""
    needed_roles: Collection[str] = ()
    """The roles without which a command is refused. It is read after `fit_to_limits`."""
    stand_ins: Mapping[str, str] = {}
    """For a role, the other role whose model plays it too unless the command gives it one."""
    run_suffix = ""
    """Added to the name of a run's folder."""

    # Setting up

    def check_definition(self) -> None:
        """Raise BedsideError if the task's code lacks something that every task needs."""

    def translated_options(self, options: Mapping[str, Any]) -> Mapping[str, Any]:
        """The command's options, with any that an original code base spelt differently in Bedside's terms."""
        return options

    def configure(self, context: TaskContext) -> None:
        """Take the command's settings. A task that ships with data keeps it unless the command names other data."""
        self.context = context
        self.options, self.rules, self.seed = context.options, context.rules, context.seed
        self.data = context.data or self.data

    def fit_to_limits(self, limits: Limits | None) -> None:
        """Adapt to the candidate's limits, which are None where its replies are given."""

    def named_models(self) -> Mapping[str, str]:
        """The models that the task itself names, by role. The candidate keeps its own."""
        return {}

    @property
    def assesses(self) -> bool:
        """Whether it has an `assess` of its own."""
        return type(self).assess is not Task.assess

    # What a run stores

    def request_definition(self) -> Mapping[str, Any]:
        """What decides the requests besides the options, such as the prompt's text. It identifies a run."""
        return {}

    def further_steps(self) -> Sequence[str]:
        """The steps whose calls leave all others as they are, so that they can be added to a finished run."""
        return ()

    def scorer_spec(self) -> Mapping[str, Any] | None:
        """What rebuilds the scorer from a run folder. None if that needs the user's code."""
        return None

    def score_code(self) -> str | None:
        """A hash of the code of `score`, for a task whose scorer cannot be rebuilt."""
        return None

    def cases_location(self) -> Path | None:
        """Where the cases are. Other data gets another run folder, and changed data is refused."""
        return self.data

    def other_files(self) -> Iterable[Path]:
        """The user's other files that it reads, which an export must not replace."""
        return (value for _, value in self.options if isinstance(value, Path))

    def places(self) -> list[Path]:
        """Where its definition and its data are. A bedside.toml there can forbid a host."""
        places = (self.origin.path, self.data, self.cases_location(), *self.other_files())
        return [Path(place) for place in places if place]

    def read_as(self) -> str:
        """The option without which this run's outputs would be misread when they are scored again."""
        return ""

    def notes_on_scores(self) -> Sequence[str]:
        """What a reader of the scores should know."""
        return ()

    def case_texts(self, case: Case[Any]) -> Mapping[str, str]:
        """The texts, by name, from which its view and its exports present a case."""
        return {}

    def kept_texts(self, case: Case[Any]) -> Mapping[str, str]:
        """Those of the `case_texts` that are stored with the case. Its first request stands for any others."""
        return self.case_texts(case)

    def manifest_extras(self) -> Mapping[str, Any]:
        """More fields of the task's `PartSpec`."""
        return {}

    # For the rubric `facts`

    @property
    def fact_checks(self) -> FactChecks:
        return FactChecks()

    def source_text(self, case: Case[Any]) -> str | None:
        """The case's own text, which is the same under any prompt. None leaves it to what its view shows a judge."""
        return None

    # For baselines and the contamination check

    def majority_answer(self) -> Majority | None:
        """The majority baseline's answer. None leaves it to the commonest test reference."""
        return None

    def physicians_answers(self) -> Mapping[str, str]:
        """By case, the answers that physicians wrote without being the reference. They are a baseline."""
        return {}

    def classifier_training(self) -> Training | None:
        """What a classifier learns from. None if the task has no training split."""
        return None

    def probed_passage(self, case: Case[Any]) -> str:
        """The text that a model may have met in training. By default it is the longest in the case's input."""
        return max(_texts_in(as_stored(case.input)), key=len, default="")


def _texts_in(value: Any) -> Iterator[str]:
    if isinstance(value, str):
        yield value
    elif isinstance(value, dict):
        yield from _texts_in(list(value.values()))
    elif isinstance(value, list):
        for item in value:
            yield from _texts_in(item)


class Submission(NamedTuple):
    """A task, and what reads its outputs once it is prepared."""

    task: BenchmarkTask
    read: Callable[[], Predictions]


class TaskSet(BenchmarkTask):
    """A name that stands for the tasks that its options and its data turn out to hold."""

    shares_ids = False
    """Whether an id means the same case in all its tasks, so that predictions need not name theirs."""

    def listed(self) -> Sequence[BenchmarkTask]:
        """Its tasks as they are known without data."""
        return [self]

    def members(self) -> Sequence[BenchmarkTask]:
        """Its tasks, configured."""
        raise NotImplementedError

    def submissions(self, path: Path, model: str | None) -> Iterable[Submission] | None:
        """The outputs in the benchmark's own result files. None if the path holds another layout."""
        return None
