"""What every kind of answer provides, and the keys of a task file that describe it."""

import json
import math
from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from functools import cached_property
from typing import Annotated, Any, Literal, Self

from pydantic import BeforeValidator, Field, model_validator

from bedside.core.errors import BedsideError, did_you_mean, some_of
from bedside.core.metrics import Metric, Tally
from bedside.core.options import Names, Options, validate
from bedside.core.roles import JUDGE
from bedside.core.task import ForReader, Score
from bedside.core.undecided import Undecided
from bedside.files.tables import as_text
from bedside.scoring.answers.units import unit_of, unit_of_name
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
# What stands for a field's name in the metrics over all the fields of a record.
ALL_FIELDS = "field"

# A label may be written as a number or a boolean.
_Name = Annotated[str, BeforeValidator(lambda value: as_text(value).strip()), Field(min_length=1)]

_APPLIES_TO = {
    "labels": ("label", "labels", "choice", "entities"),
    "synonyms": ("label", "labels", "entities", "diagnosis"),
    "positive": ("label", "labels"),
    "top_k": ("codes", "diagnosis"),
    "code_length": ("codes",),
    "tolerance": ("number", "date"),
    "date_order": ("date",),
    "unit": ("number",),
    "fields": ("record",),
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

    answer: Literal[
        "label", "labels", "choice", "codes", "entities", "number", "date", "diagnosis", "text", "record"
    ] = Field(
        description="It is one of: label, labels, choice, codes, entities, number, date, diagnosis, text, record."
    )
    labels: list[_Name] = []
    synonyms: dict[str, list[_Name]] = {}
    positive: _Name | None = None
    top_k: int | None = Field(None, ge=1)
    code_length: int | None = Field(None, ge=1)
    tolerance: Annotated[float | str, BeforeValidator(_amount_or_percentage)] = 0.0
    date_order: DateOrder | None = None
    unit: str | None = None
    fields: dict[str, "FieldSpec"] = {}
    tokens: Tokens = "unicode"
    primary: str | None = None

    @model_validator(mode="before")
    @classmethod
    def _checked_fields(cls, values: Any) -> Any:
        """Each field is checked by itself, so that an error names it."""
        if not (isinstance(values, dict) and isinstance(tables := values.get("fields"), dict)):
            return values
        return {**values, "fields": {name: _field_spec(name, table) for name, table in tables.items()}}

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        for key, kinds in _APPLIES_TO.items():
            if self.answer not in kinds and getattr(self, key) != AnswerSpec.model_fields[key].default:
                raise ValueError(f'"{key}" does not apply to answer = "{self.answer}". Remove it')
        if self.answer == "date" and isinstance(self.tolerance, str):
            raise ValueError('"tolerance" of a date is a number of days, as in tolerance = 7. Correct it')
        if self.answer in ("label", "labels") and not self.labels:
            raise ValueError('"labels" is missing. List them, as in labels = ["urgent", "routine"]')
        if self.answer == "record" and not self.fields:
            raise ValueError('a record has no fields. Give each a table, as in [fields.size_mm] with answer = "number"')
        spellings: dict[str, str] = {}
        for name in self.fields:
            if (other := spellings.setdefault(name.casefold().replace("_", ""), name)) != name:
                raise ValueError(f'the field "{name}" cannot be told from "{other}" in a reply. Rename it')
        if self.unit is not None and unit_of(self.unit) is None:
            raise ValueError('"unit" is not one unit, such as "mm", "mg/dL" or "10^9/L". Correct it')
        # The synonyms of a diagnosis are those of its references, which no list of labels names.
        named = [] if self.answer == "diagnosis" else list(self.synonyms)
        for label in [*named, *([self.positive] if self.positive else [])]:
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
        unset = {key for key in ("date_order", "unit") if getattr(self, key) is None}
        stored = self.model_dump(mode="json", include=set(AnswerSpec.model_fields) - unset - {"fields"})
        if self.fields:
            stored["fields"] = {name: field.stored_as(name) for name, field in self.fields.items()}
        return stored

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


class FieldSpec(AnswerSpec):
    """The keys of one field of a record."""

    reference: str | None = Field(None, min_length=1)
    optional: bool = False
    blank: Blank | None = None
    description: str = ""
    aliases: Names = []
    options: Names = []

    @model_validator(mode="after")
    def _fits_a_record(self) -> Self:
        if self.primary:
            raise ValueError('"primary" belongs at the top of the file, as in primary = "size_mm_accuracy". Move it')
        if self.blank == "none" and not self.can_be_none:
            raise ValueError('a blank cannot be "none" in a field that always has a value. Add optional = true')
        return self

    @property
    def can_be_none(self) -> bool:
        return self.optional or self.is_list

    def stored_as(self, name: str) -> dict[str, Any]:
        """The keys that decide its scores. What its column is called does not."""
        own = {"reference": self.reference and name, "optional": self.optional, "aliases": self.aliases}
        return self.stored() | {key: value for key, value in own.items() if value}


def _field_spec(name: str, table: Any) -> FieldSpec:
    if isinstance(table, FieldSpec):
        return table
    where = f"[fields.{name}]"
    if not (isinstance(table, dict) and name.isidentifier() and name[0].isalpha()):
        raise ValueError(
            f"{where}: a field is a table, and its name has only letters, digits and _, as in [fields.size_mm]"
        )
    if name.casefold() == ALL_FIELDS or name.casefold().partition("_")[0] == JUDGE:
        raise ValueError(f"{where}: other metrics begin with that name. Rename the field")
    if table.get("answer") == "record":
        raise ValueError(f"{where}: a field cannot be a record. Give each of its parts a field")
    if table.get("answer") == "number" and "unit" not in table:
        table = {**table, "unit": unit_of_name(name)}
    try:
        return validate(FieldSpec, table, where)
    except BedsideError as error:
        raise ValueError(str(error)) from None


class BadReferenceError(ValueError):
    """A reference cell that does not fit. In `problem`, `{value}` stands for the part at fault."""

    def __init__(self, problem: str, value: str = "", *, remedy: str = "") -> None:
        self.problem, self.value, self.remedy = problem, value, remedy

    def worded(self, otherwise: str) -> str:
        """The problem with its value, or with `otherwise` for a long one, which may be a note in the wrong column."""
        is_short = len(self.value) <= 24 and len(self.value.split()) <= 2
        return self.problem.replace("{value}", f'"{self.value}"' if is_short else otherwise, 1)


class AnswerKind(ABC):
    """Reads references and replies of one kind, and scores the one against the other."""

    max_tokens = 512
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

    def undecided(self, answer: Any, reference: Any) -> Undecided | None:
        """What the rule leaves open, and `tally` counts as wrong."""
        return None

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
