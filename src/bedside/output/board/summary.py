"""The summary file: a hospital's name and the aggregates of its runs, and nothing that could hold or name a case."""

import json
import unicodedata
from collections.abc import Iterable
from functools import partial
from pathlib import Path
from typing import Annotated, Any, Literal

import regex
from pydantic import AfterValidator, BaseModel, ConfigDict, Field

from bedside.analysis.comparable import Terms
from bedside.core.calls import Decoding
from bedside.core.encoding import UNPRINTABLE, digest
from bedside.core.errors import BedsideError
from bedside.core.metrics import Better, Description, standard_direction
from bedside.core.options import validate
from bedside.core.roles import JUDGE
from bedside.core.version import refuse_newer
from bedside.files.json_files import read_json
from bedside.files.limits import MEBI
from bedside.files.text import open_text
from bedside.output.redaction import without_folders
from bedside.scoring.judging.verdicts import PREFIX as OF_JUDGES
from bedside.store.manual_corrections import CorrectedCounts

FORMAT = 2
_MARK = "bedside_summary"
_LONGEST_NAME = 80

Kind = Literal["language model", "encoder", "baseline", "person"]


def _without_folders_in(options: dict[str, Any]) -> dict[str, Any]:
    def shown(key: str, text: str) -> str:
        return ",".join(map(without_folders, text.split(",") if key == JUDGE else [text]))

    return {key: shown(key, value) if isinstance(value, str) else value for key, value in options.items()}


class _Stored(BaseModel):
    # A later release may add keys.
    model_config = ConfigDict(frozen=True, allow_inf_nan=False, protected_namespaces=())


class Figure(_Stored):
    """A score with its 95% interval. `n` is given where it is not the result's."""

    value: float
    low: float
    high: float
    n: int | None = None
    percent: bool = True
    # As in a Range.
    if_right: float | None = None


class Described(_Stored):
    """A model, as a board describes it."""

    name: Annotated[str, AfterValidator(without_folders)]
    kind: Kind
    size: float | None = None
    domain: str | None = None
    licence: str | None = None
    accessibility: str | None = None
    release_date: str | None = None
    # What the server called it, where that says more than its name.
    served_as: str | None = None


class Aggregate(_Stored):
    """One system's result on one task. Its names lose their folders, whether it comes from a run or from a file."""

    task: str
    model: Described
    options: Annotated[dict[str, bool | int | float | str], AfterValidator(_without_folders_in)]
    # A hash of the settings but for the task and the mode, which tells one system's results from another's.
    system: str
    terms: Terms
    # The next four are hashes, which a summary of format 1 lacks.
    # Of what the score measures. Unlike `terms.scoring`, it depends neither on the cases nor on the labels' order.
    measure: str = ""
    # Of the lists of wanted facts, if judges went by any. With `measure`, it decides what ranks together.
    fact_lists: str = ""
    # Of the system as two hospitals can share it: its settings and its prompt's words, without any choice of cases.
    setup: str = ""
    # Of the whole data set, which is the same for any two samples of it.
    data: str = ""
    n: int = Field(ge=0)
    selected: int = Field(ge=0)
    cases: int = Field(ge=0)
    complete: bool
    unreadable: int
    read_by_reader: int = 0
    open_cases: int = 0
    manual_corrections: CorrectedCounts = CorrectedCounts()
    # These are as in a Result. A summary that lacks them knows only its unreadable replies.
    unanswered: dict[str, int] = {}
    unanswered_share: float = 0.0
    best_score: float | None = None
    spared: int | None = None
    better: Better | None = None
    primary: str
    metrics: dict[str, Figure]
    # Of those metrics that the glossary does not describe so by their names.
    descriptions: dict[str, Description] = {}
    # The primary metric by a field that the benchmark itself defines. It is None where it is withheld.
    groups: dict[str, dict[str, Figure | None]] = {}
    calls: int = 0
    tokens: int = 0
    cost: float | None = None
    credit: str = ""
    # Its data's. A summary that lacks it was written before there was a gate.
    access: str | None = None
    # These are as in a Result.
    withheld: str = ""
    lacks_metrics: bool = False
    stand_in: str = ""
    # All of a task file's metrics in order, if some are withheld. The names of a benchmark's could tell of a disease.
    all_metrics: list[str] = []
    # The name that its hospital chose, which a summary gives once for all its results.
    hospital: str = Field("", exclude=True)
    # What stands for that name where there is none.
    source: str = Field("", exclude=True)

    def without_counts(self) -> "Aggregate":
        """The same result with nothing that tells of its cases. A hash of a few cases could be guessed."""
        kept = ("task", "model", "system", "setup", "complete", "better", "primary", "credit", "access", "withheld")
        return Aggregate(
            **{key: getattr(self, key) for key in (*kept, "hospital", "source")},
            options={key: value for key, value in self.options.items() if key not in ("limit", "sample")},
            terms=self.terms.model_copy(update={"cases": "", "scoring": "", "subset": ""}),
            n=0,
            selected=0,
            cases=0,
            unreadable=0,
            metrics={},
        )

    def withholds(self, name: str) -> bool:
        """Whether it lacks this metric because of the rule on sharing."""
        if name in self.metrics or not self.lacks_metrics:
            return False
        if self.all_metrics:
            return name in self.all_metrics
        return "judge" in self.options or not name.startswith(OF_JUDGES)

    @property
    def site(self) -> str:
        """What its hospital is called on the board."""
        return self.hospital or self.source

    @property
    def fingerprint(self) -> str:
        """A hash that is the same for a run and for its summary, whichever release wrote that."""
        scores = {name: round(figure.value, 6) for name, figure in self.metrics.items()}
        counts = self.n, self.selected, self.complete, self.unreadable, self.calls, self.tokens
        # The `system` covers the decoding, which releases show differently.
        options = {key: value for key, value in self.options.items() if key not in Decoding.__optional_keys__}
        run = self.task, self.model.name, self.system, options, self.terms
        # Without its cases, a result of too few patients looks like any other hospital's.
        cases = self.terms.cases or self.source
        return digest([run, cases, counts, scores, self.withheld])

    @property
    def ranking_terms(self) -> Terms:
        """The terms on which it ranks. A baseline is the floor to beat, even if it is of the cases' own labels."""
        return self.terms.model_copy(update={"oracle": False}) if self.model.kind == "baseline" else self.terms

    @property
    def partial(self) -> bool:
        return self.selected < self.cases

    @property
    def direction(self) -> Better | None:
        """Which end of the primary metric is the better one."""
        return self.better or standard_direction(self.primary)

    @property
    def silence_is_spared(self) -> bool:
        """Whether the primary metric lets the system off for any case without an answer."""
        if self.spared is not None:
            return self.spared > 0
        # A summary that lacks the count may still show it: no metric of errors counts an unreadable reply.
        return self.unreadable > 0 and self.direction == "lower"


def hospital_key(name: str) -> str:
    """What two spellings of a hospital's name have in common, such as "St. Mary's" and "st marys"."""
    folded = regex.sub("['’]", "", unicodedata.normalize("NFKC", name).casefold())
    return " ".join(regex.split(r"[\p{P}\s]+", folded)).strip()


def hospital_name(name: object, where: str) -> str:
    """A hospital's name, once it is checked. None gives the empty name. `where` says where it was given."""
    if name is None:
        return ""
    text = " ".join(name.split()) if isinstance(name, str) else ""
    if not hospital_key(text) or len(text) > _LONGEST_NAME or UNPRINTABLE.search(text):
        raise BedsideError(
            f'{where} must be a name of 1 to {_LONGEST_NAME} characters, such as "North General". Correct it.'
        )
    return text


def summary_text(results: Iterable[Aggregate], hospital: str) -> bytes:
    heading = json.dumps({_MARK: FORMAT} | ({"hospital": hospital} if hospital else {})).removesuffix("}")
    rows = ",\n".join(json.dumps(result.model_dump(exclude_defaults=True)) for result in results)
    return f'{heading}, "results": [\n{rows}\n]}}\n'.encode()


def is_summary(path: Path) -> bool:
    """Whether a file has a summary's key, which an editor may have moved to any place."""
    key, text = f'"{_MARK}"', ""
    try:
        with open_text(path) as file:
            # Result files that lie beside summaries can be too large to hold.
            for chunk in iter(partial(file.read, MEBI), ""):
                if key in (text := text[-len(key) :] + chunk):
                    return True
    except BedsideError:
        pass
    return False


def read_summary(path: Path, source: str) -> list[Aggregate]:
    """A summary's results. `source` stands for its hospital's name if it has none."""
    # Names are added by hand, so a slip in a summary is told by its line.
    stored = read_json(path) if is_summary(path) else {}
    try:
        refuse_newer(path, "summary", stored[_MARK], FORMAT)
        rows = list(stored["results"])
    except (LookupError, TypeError):
        raise BedsideError(
            f"{path} is neither a run nor a summary.\nA summary is written by `bedside export RUN --format summary`."
        ) from None
    names = {"hospital": hospital_name(stored.get("hospital"), f'{path}: "hospital"'), "source": source}
    results = (validate(Aggregate, row, f"{path}, result {number}") for number, row in enumerate(rows, 1))
    return [result.model_copy(update=names) for result in results]
