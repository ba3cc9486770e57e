"""The values of one field, as a cell or a reply gives them: those of its kind, and "not stated"."""

import json
from collections.abc import Mapping, Sequence
from functools import cached_property
from typing import Any

from bedside.files.cells import ERROR_VALUES, is_blank
from bedside.files.literals import literal
from bedside.files.tables import as_text
from bedside.scoring.answers.choice import Choice
from bedside.scoring.answers.entities import Entities
from bedside.scoring.answers.kind import AnswerKind, BadReferenceError, FieldSpec, Output
from bedside.scoring.answers.number import Number
from bedside.scoring.answers.record.keys import key_words
from bedside.scoring.answers.record.mentions import mentions_in
from bedside.scoring.answers.record.statements import Statement
from bedside.scoring.answers.record.words import any_of
from bedside.scoring.patterns import deferred
from bedside.scoring.text.markup import name_key, plain
from bedside.scoring.text.reading import Reading, Unreadable

# Where a value ends, and a remark on it begins.
_REMARK = deferred(r" ?[(\[;,\n]| [-–—] | +(?://|#) |[.:](?: |$)")
_WHERE = deferred(r"(?: (?:in|on|by|from|for|at|within|as) .*| here| anywhere| yet)?")
_SUBJECT = deferred(r"(?:[^\W\d]+ ){0,4}(?:is|are|was|were) ")
# The top of a scale, as in "grade 2 of 3".
_OUT_OF = deferred(r"(?<=\d|\b[IV]{1,4}) (?:out )?of (?:\d{1,2}|[IV]{1,4})\b")
_ROMAN = dict(zip("12345", ("i", "ii", "iii", "iv", "v"), strict=True))
_EMPTY_LIST = deferred(r"`?\[\]`?(?: *[(–—-]|\.?$)")
_GLANCE = 300
_WRAPPING = " \"'_.<>()[]"
# Another key on the same line, which is no field: "positive, PR: negative".
_FURTHER_KEY = deferred(r"[;,|] \p{L}[\w -]{0,30}: ")


def is_nothing(value: Any) -> bool:
    return value is None or value == []


def _agreed(readings: Sequence[Reading[Any]]) -> Reading[Any]:
    read = [each for each in readings if each.why is None]
    if any(each.answer != read[0].answer for each in read):
        return Reading(why=Unreadable.SEVERAL)
    return (read or readings)[-1]


class ValueReader:
    """Reads a field's references and the values that replies give it."""

    def __init__(self, name: str, spec: FieldSpec, kind: AnswerKind) -> None:
        self.name, self.spec, self.kind = name, spec, kind

    @property
    def nothing(self) -> Any:
        """The value that is not stated: None, or an empty list."""
        return [] if self.spec.is_list else None

    # References

    @cached_property
    def _labels(self) -> Mapping[str, str]:
        if isinstance(self.kind, Choice):
            return {name_key(text): letter for letter, text in self.kind.options.items()}
        return self.spec.names() if self.spec.answer in ("label", "labels") else {}

    def _names_a_label(self, text: str) -> bool:
        """A label such as "unknown" or "none" is a value like any other."""
        return bool(self._labels) and name_key(text) in self._labels

    def is_blank(self, cell: Any) -> bool:
        text = as_text(cell)
        return is_blank(text) or bool(any_of("blank").fullmatch(text.strip()) and not self._names_a_label(text))

    def reference(self, cell: Any) -> Any:
        """The value in a cell that is not blank; raises BadReferenceError."""
        value = self._reference(cell)
        if not isinstance(self.kind, Choice) or value is None:
            return value
        if len(self.kind.letters(value)) > 1:
            raise BadReferenceError("{value} names several options, and a field has one", as_text(cell))
        return self.kind.first_alike(value)

    def _reference(self, cell: Any) -> Any:
        text = as_text(cell).strip()
        if self._names_a_label(text):
            return self.kind.reference(cell)
        if not any_of("not_stated").fullmatch(name_key(text).rstrip(".")):
            # A list or a text would take "?" or "pending" for its value.
            if any_of("placeholder").fullmatch(text) or text in ERROR_VALUES:
                raise BadReferenceError('{value} is no value; write "not stated", or leave the cell blank', text)
            return self.kind.reference(cell)
        if self._is_count and text.casefold() == "none":
            raise BadReferenceError('{value} may be 0 or "not stated"; write the one that is meant', text)
        if self._by_polarity(text):
            raise BadReferenceError('{value} may be a label or "not stated"; write the one that is meant', text)
        if not self.spec.can_be_none:
            remedy = f"add optional = true to [fields.{self.name}]"
            raise BadReferenceError("{value} is no value, and the field always has one", text, remedy=remedy)
        return self.nothing

    # Replies

    @property
    def _is_count(self) -> bool:
        return self.spec.answer == "number" and self.spec.unit is None

    def _by_polarity(self, text: str) -> str | None:
        """The label for "true" or "not seen", where the labels are such as present and absent."""
        if self.spec.answer != "label":
            return None
        for polarity in (any_of("yes"), any_of("no")):
            if polarity.fullmatch(text):
                labels = {label for name, label in self._labels.items() if polarity.fullmatch(name)}
                return labels.pop() if len(labels) == 1 else None
        return None

    def _by_numeral(self, text: str) -> str | None:
        """The label III for "3" or "class 3", and the label 3 for "III"."""
        numeral = text.casefold()
        title, _, rest = numeral.rpartition(" ")
        if title and all(any_of("rank").fullmatch(word) or word in key_words(self.name) for word in title.split()):
            numeral = rest
        others = (each for pair in _ROMAN.items() if numeral in pair for each in pair)
        return next(filter(None, map(self._labels.get, others)), None) if self.spec.answer == "label" else None

    def _says_not_stated(self, head: str) -> bool:
        """Whether a value is a phrase such as "N/A", "not given in the note" or "the size is not stated"."""
        head = name_key(head) if any(map(str.isalpha, head)) else head
        phrases, subject = any_of("not_stated", "placeholder", "no_value"), _SUBJECT.match(head)
        found = (phrases.match(head), subject and phrases.match(head, subject.end()))
        return bool(phrases.fullmatch(head)) or any(each and _WHERE.fullmatch(head, each.end()) for each in found)

    def _by_kind(self, output: Output, statement: Statement, reference: Any) -> Reading[Any]:
        if isinstance(self.kind, Number):
            return self.kind.reading(output, unit=statement.unit)
        if isinstance(self.kind, Entities):
            return mentions_in(self.kind, output, reference or [])
        return self.kind.reading(output)

    def _in_text(self, text: str, statement: Statement, reference: Any) -> Reading[Any]:
        if self.spec.answer in ("label", "number", "date"):
            text = _FURTHER_KEY.split(text, maxsplit=1)[0]
        if _EMPTY_LIST.match(text):
            return Reading(self.nothing)
        bare = plain(text[:_GLANCE]).strip(_WRAPPING) if any(map(str.isalnum, text)) else text.strip(" \"'")
        head, *remark = [bare] if self.spec.answer == "text" else _REMARK.split(bare, maxsplit=1)
        if self._names_a_label(bare) or (self.spec.answer == "label" and self._names_a_label(head)):
            reading = self.kind.reading(text)
            # What follows a label may be a second one, which the kind finds. Anything else is a remark.
            return reading if reading.answer or reading.why is Unreadable.SEVERAL else self.kind.reading(head)
        if label := self._by_polarity(head) or self._by_numeral(head):
            return Reading(label)
        if head == "-" and (label := self._by_polarity("negative")):  # As in "ER: -", or for no value.
            return Reading(why=Unreadable.AMBIGUOUS) if self.spec.optional else Reading(label)
        if self._is_count and head.casefold() == "none":
            return Reading(why=Unreadable.AMBIGUOUS) if self.spec.optional else Reading(0.0)
        if not bare or self._says_not_stated(head):
            guesses = bool(remark) and any_of("guesses").search(remark[0])
            if guesses and not is_nothing(self._by_kind(remark[0], statement, reference).answer):
                return Reading(why=Unreadable.SEVERAL)
            return Reading(self.nothing)
        if self.spec.answer == "label":
            text = _OUT_OF.sub("", text)
        return self._by_kind(text, statement, reference)

    def _reading(self, statement: Statement, reference: Any) -> Reading[Any]:
        value = statement.value
        if isinstance(value, str) and isinstance(written_out := literal(value), list):
            value = written_out
        if isinstance(value, list):
            items = [item for item in value if item is not None and not self._is_placeholder(item)]
            if not items:
                return Reading(self.nothing)
            if self.spec.is_list or self.spec.answer == "diagnosis":
                return self._by_kind(json.dumps(items, ensure_ascii=False), statement, reference)
            if self.spec.answer == "text":
                return self.kind.reading([as_text(item) for item in items])
            return _agreed([self._in_text(as_text(item), statement, reference) for item in items])
        return Reading(self.nothing) if value is None else self._in_text(value, statement, reference)

    def _is_placeholder(self, item: Any) -> bool:
        if not isinstance(item, str) or self._names_a_label(item):
            return False
        return not item.strip() or self._says_not_stated(item[:_GLANCE].strip())

    def reading(self, statements: Sequence[Statement], reference: Any = None) -> Reading[Any]:
        """The value on which the statements agree. It is unreadable only if the reading has a `why`.

        The reference only tells where a mention ends.
        """
        return self._as_kept(_agreed([self._reading(statement, reference) for statement in statements]))

    def _as_kept(self, reading: Reading[Any]) -> Reading[Any]:
        """Options of equal text are kept as one letter, so that a record can be scored without its options."""
        if isinstance(self.kind, Choice) and reading.answer:
            return Reading(self.kind.first_alike(reading.answer))
        return reading

    def as_read(self, value: str | None, reply: str) -> Reading[Any]:
        """The value that a reader copied out of the reply. It may have left a number's unit behind."""
        if value is None:
            return Reading(self.nothing)
        if isinstance(self.kind, Number):
            return self.kind.reading_as_in(value, reply)
        return self._as_kept(self.kind.reading(value))
