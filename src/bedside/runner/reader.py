"""A part's reader: the model that reads the replies which the rules cannot.

Like a judge, it does not identify the run, and can be added to a finished one.
"""

from dataclasses import dataclass
from functools import cached_property

from bedside.catalog.registry import restore_scorer
from bedside.core.benchmark_task import BenchmarkTask
from bedside.core.encoding import as_stored, digest
from bedside.core.errors import BedsideError
from bedside.core.roles import READER
from bedside.core.task import ReplyScorer, reads_replies
from bedside.models.model import Model
from bedside.scoring.judging.judge import DECODING
from bedside.scoring.reader import VERSION
from bedside.scoring.reader_choices import NameScorer, maps_names
from bedside.store.manifest import ReaderSpec


@dataclass(frozen=True, kw_only=True)
class Reader:
    """A model, with the scorer that says which replies it is shown and what it may answer."""

    model: Model
    # The task's scorer, as a run folder rebuilds it, and a hash of its settings.
    scorer: ReplyScorer | NameScorer
    scorer_digest: str

    @classmethod
    def of(cls, model: Model, task: BenchmarkTask) -> "Reader | None":
        """The model as this task's reader, or None if the task has nothing for one to read or map."""
        if not model.generates:
            raise BedsideError(f"{model.name} cannot be a reader. Name a language model.")
        spec = as_stored(task.scorer_spec())
        scorer = restore_scorer(spec, task.rules)
        if reads_replies(scorer) or maps_names(scorer):
            return cls(model=model, scorer=scorer, scorer_digest=digest(spec))
        return None

    @property
    def role(self) -> str:
        """The reader's role. It has the model's name, so that its calls are never charged at another's prices."""
        return f"{READER} {self.model.name}"

    @cached_property
    def key(self) -> str:
        """A hash of the model and the scorer. Readings that are stored under another key do not count."""
        decoding = DECODING | self.model.settings.decoding()
        return digest([VERSION, self.role, self.model.identity(), decoding, self.scorer_digest])

    def spec(self) -> ReaderSpec:
        return ReaderSpec(key=self.key, role=self.role)
