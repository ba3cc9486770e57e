"""What every kind of answer provides, and the keys of a task file that describe it."""

import json
import math
from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from functools import cached_property
from typing import Annotated, Any, ClassVar, Literal, Self

from pydantic import BeforeValidator, Field, model_validator

from bedside.core.errors import did_you_mean, some_of
from bedside.core.metrics import Metric, Tally
from bedside.core.options import Options
from bedside.core.task import ForReader, Score
from bedside.files.tables import as_text
from bedside.scoring.rouge import Tokens
from bedside.scoring.text.dates import DateOrder
from bedside.scoring.text.markup import name_key
from bedside.scoring.text.reading import Reading

Output = str | Sequence[str]
# What a run stores. Where cases differ in the answers that they allow, it is {"output": ...} with the case's question.
Result = Output | Mapping[str, Any]

# What a blank reference means: that the right answer is "none", or that nobody has labelled the case yet.
Blank = Literal["none", "unlabelled"]

READABLE = "readable"

# A label may be written as a number or a boolean.
_Name = Annotated[str, BeforeValidator(lambda value: as_text(value).strip()), Field(min_length=1)]

_APPLIES_TO = {
    "labels": ("label", "labels", "choice", "entities"),
    "synonyms": ("label", "labels", "entities"),
    "positive": ("label", "labels"),
    "top_k": ("codes",),
    "code_length": ("codes",),
    "tolerance": ("number", "date"),
    "date_order": ("date",),
    "tokens": ("text",),
}


def _amount_or_percentage(value: Any) -> float | str:
    """A number, or text such as "5%"."""
    text = as_text(value).strip().replace("％", "%")
    try:
        number = float(text.removesuffix("%"))
    except ValueError:
        number = math.nan
    if not number >= 0:
        raise ValueError('should be a number from 0, as in 0.5, or a share of the reference, as in "5%"')
    return f"{as_text(number)}%" if text.endswith("%") else number


class AnswerSpec(Options):
    """The keys of a task file that say what kind of answer is wanted, and how it is scored."""

    answer: Literal["label", "labels", "choice", "codes", "entities", "number", "date", "text"] = Field(
        description="It is one of: label, labels, choice, codes, entities, number, date, text."
    )
    labels: list[_Name] = []
    synonyms: dict[str, list[_Name]] = {}
    positive: _Name | None = None
    top_k: int | None = Field(None, ge=1)
    code_length: int | None = Field(None, ge=1)
    tolerance: Annotated[float | str, BeforeValidator(_amount_or_percentage)] = 0.0
    date_order: DateOrder | None = None
    tokens: Tokens = "unicode"
    primary: str | None = None

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        for key, kinds in _APPLIES_TO.items():
            if self.answer not in kinds and getattr(self, key) != AnswerSpec.model_fields[key].default:
                raise ValueError(f'"{key}" does not apply to answer = "{self.answer}". Remove it')
        if self.answer == "date" and isinstance(self.tolerance, str):
            raise ValueError('"tolerance" of a date is a number of days, as in tolerance = 7. Correct it')
        if self.answer in ("label", "labels") and not self.labels:
            raise ValueError('"labels" is missing. List them, as in labels = ["urgent", "routine"]')
        for label in [*self.synonyms, *([self.positive] if self.positive else [])]:
            if label not in self.labels:
                hint = did_you_mean(label, self.labels)
                raise ValueError(f'"{label}" is not one of the labels: {some_of(self.labels, 20)}.{hint} Correct it')
        self.names()
        return self

    @property
    def is_list(self) -> bool:
        return self.answer in ("labels", "codes", "entities")

    @property
    def can_be_none(self) -> bool:
        """Whether the right answer can be that there is nothing to give."""
        return self.is_list

    def allowed_error(self, reference: float) -> float:
        if isinstance(self.tolerance, str):
            return abs(reference) * float(self.tolerance.removesuffix("%")) / 100
        return self.tolerance

    def stored(self) -> dict[str, Any]:
        """These keys as a run's manifest holds them.

        Runs are compared by this, so a key that older runs lack is left out unless it is set.
        """
        keys = set(AnswerSpec.model_fields) - ({"date_order"} if self.date_order is None else set())
        return self.model_dump(mode="json", include=keys)

    def names(self) -> dict[str, str]:
        """The label for each way of naming it."""
        labels: dict[str, str] = {}
        for label in self.labels:
            for name in (label, *self.synonyms.get(label, ())):
                if not name_key(name) or labels.setdefault(name_key(name), label) != label:
                    raise ValueError(f'"{name}" cannot be told from the other labels. Rename it')
        return labels

    def shown(self, label: str) -> str:
        """A label as a model is shown it: by its first synonym, if it has one."""
        return next(iter(self.synonyms.get(label, ())), label)


class BadReferenceError(ValueError):
    """A reference cell that does not fit. In `problem`, `{value}` stands for the part at fault."""

    def __init__(self, problem: str, value: str = "", *, remedy: str = "") -> None:
        self.problem, self.value, self.remedy = problem, value, remedy


class AnswerKind(ABC):
    """Reads references and replies of one kind, and scores the one against the other."""

    max_tokens: ClassVar[int] = 512
    # How the last line of a reasoned reply should look.
    layout: str

    def __init__(self, spec: AnswerSpec, universe: frozenset[str]) -> None:
        self.spec = spec
        self.universe = universe
        # Whether an answer is a list.
        self.several = spec.is_list
        # The titles of the fields that the prompt asks for, which then mark the answer.
        self.markers: frozenset[str] = frozenset()
        # Whether the task has no reference at all. Its cases are then scored only on whether they can be read.
        self.needs_no_reference = False

    def for_case(self, question: Mapping[str, Any]) -> Self:
        """The kind for one case, where cases differ in the answers that they allow. Nothing in `question` is gold."""
        return self

    def opened(self, result: Result) -> tuple[Self, Output]:
        """The kind for a stored result's case, and the reply."""
        if isinstance(result, Mapping):
            return self.for_case(result), result["output"]
        return self, result

    @abstractmethod
    def reference(self, cell: Any) -> Any:
        """The reference in a data file's cell; raises BadReferenceError."""

    @abstractmethod
    def reading(self, output: Output, *, cut_off: bool = False) -> Reading[Any]:
        """The answer in a reply or in a given list, or why there is none."""

    def read(self, output: Output) -> Any:
        """The answer alone; None if it is unreadable."""
        return self.reading(output).answer

    @abstractmethod
    def tally(self, answer: Any, reference: Any) -> Tally: ...

    @abstractmethod
    def _metrics(self) -> dict[str, Metric]: ...

    @abstractmethod
    def write(self, reference: Any) -> str:
        """The ideal reply, for an example."""

    def describe(self, reference: Any) -> str:
        """The reference as a judge or a rater reads it."""
        return self.write(reference)

    def labels_in(self, reference: Any) -> Iterable[str]:
        return ()

    def constraint(self) -> dict[str, Any] | None:
        """Arguments for `Role.ask` that admit only readable replies."""
        return None

    def majority(self, references: Sequence[Any]) -> Output:
        commonest = Counter(json.dumps(reference) for reference in references).most_common(1)[0][0]
        return self.write(json.loads(commonest))

    @cached_property
    def metrics(self) -> Mapping[str, Metric]:
        if self.needs_no_reference:
            return {READABLE: Metric.mean(READABLE)}
        metrics = self._metrics()
        primary = self.spec.primary
        return {primary: metrics[primary], **metrics} if primary in metrics and primary else metrics

    def score(self, result: Result, reference: Any, /) -> Score:
        return self.score_reply(result, reference, cut_off=False)

    def score_reply(self, result: Any, reference: Any, /, *, cut_off: bool) -> Score:
        kind, output = self.opened(result)
        reading = kind.reading(output, cut_off=cut_off)
        return Score(answer=reading.answer, tally=kind.tally(reading.answer, reference), why_unreadable=reading.why)

    def score_unlabelled(self, result: Any, /, *, cut_off: bool) -> Score:
        """The answer of a case without a reference."""
        kind, output = self.opened(result)
        reading = kind.reading(output, cut_off=cut_off)
        tally = {READABLE: int(reading.answer is not None)}
        return Score(answer=reading.answer, tally=tally, why_unreadable=reading.why)

    def for_reader(self, result: Result, /) -> ForReader | None:
        kind, output = self.opened(result)
        if not isinstance(output, str) or not output.strip():
            return None
        names = [self.spec.shown(label) for label in self.spec.labels]
        if self.spec.answer == "entities":
            return ForReader(reply=output, form=kind.layout, several=True, types=names)
        return ForReader(reply=output, form=kind.layout, allowed=dict.fromkeys(names, ""), several=kind.several)

    def with_reading(self, result: Result, answer: str, /) -> Result:
        return {**result, "output": answer} if isinstance(result, Mapping) else answer


def list_schema(item: Mapping[str, Any], most: int | None = None) -> dict[str, Any]:
    """The JSON schema of a list. It is wrapped as `{"answer": [...]}`, since servers want an object at the top."""
    items = {"type": "array", "items": item} | ({"maxItems": most} if most else {})
    return object_schema(answer=items)


def object_schema(**fields: Mapping[str, Any]) -> dict[str, Any]:
    return {"type": "object", "properties": fields, "required": list(fields), "additionalProperties": False}
