"""Mentions copied from a text, each with a type where the task lists types in `labels`."""

import json
from collections.abc import Iterable, Iterator
from functools import cached_property
from typing import Any

import regex

from bedside.core.errors import some_of
from bedside.core.metrics import Metric, Tally
from bedside.core.task import Score
from bedside.files.literals import cell_items, literal
from bedside.files.tables import as_text
from bedside.scoring import tallies
from bedside.scoring.answers.kind import AnswerKind, BadReferenceError, Output, list_schema, object_schema
from bedside.scoring.patterns import deferred
from bedside.scoring.text import json_fields, lists
from bedside.scoring.text.markup import plain, without_bullet
from bedside.scoring.text.names import Vocabulary
from bedside.scoring.text.reading import Reading, Unreadable

_Entity = tuple[str, str | None]

_TEXT_KEYS = ("text", "entity", "mention", "name", "span", "value", "texto")
# Beside a dose or a route. Where mentions have types, these are the names of types.
_DRUG_KEYS = ("drug", "drug_name", "medication", "medication_name")
_TYPE_KEYS = ("type", "label", "category", "tipo")
_ANSWER_KEYS = ("final answer", "answer", "entities", "result", "output")
_WRAPPING = " \t\"'.,;"
_TYPE_LAST = deferred(r"(.+?) ?(?:[(\[]([^()\[\]]{1,60})[)\]]|(?:[:|\t]| [-–—] ) ?([^:|\t]{1,60}))")
_ABBREVIATED = deferred(r"(.{1,300}) \(([^\s()]{0,10}\p{Lu}[^\s()]{0,10})\)\.?")
_BROKEN_JSON = deferred(r"[\[{]\s{0,20}[\"']")
# A comma or an "and" that stands in no brackets.
_BETWEEN_ITEMS = deferred(r"\([^()]{0,200}\)(*SKIP)(*FAIL)|[,、](?!\d)(?: and )?| and ")
_LONGEST_ITEM = 400


def _mention_key(text: str) -> str:
    return " ".join(plain(text).replace("、", ",").casefold().split()).strip(_WRAPPING)


def _apart_from_abbreviations(entities: Iterable[_Entity], whole: frozenset[str]) -> Iterator[_Entity]:
    """The entities, with a name and its abbreviation in brackets taken apart.

    In "Wilson disease (WD)", a data set may have marked the name, the abbreviation, both, or all as one.
    """
    for text, kind in entities:
        both = _mention_key(text) not in whole and _ABBREVIATED.fullmatch(text.strip())
        marked = [part for part in both.groups() if _mention_key(part) in whole] if both else []
        yield from ((each, kind) for each in marked or [text])


class Entities(AnswerKind):
    max_tokens = 1024
    layout = "a JSON list of the mentions"

    @cached_property
    def _types(self) -> Vocabulary:
        return Vocabulary(self.spec.names())

    def _type(self, name: str) -> str | None:
        return self._types.exactly(name) or self._types.exactly(name.strip().removesuffix("s"))

    def _typed(self, text: str, heading: str | None = None) -> _Entity:
        """Reads `text (type)`, `text: type` and `type: text`."""
        if not self.spec.labels or len(text) > _LONGEST_ITEM:
            return text, heading
        head, colon, rest = text.partition(":")
        if colon and (kind := self._type(head)):
            return rest, kind
        last = _TYPE_LAST.fullmatch(text.strip(_WRAPPING))
        return (last[1], kind) if last and (kind := self._type(last[2] or last[3])) else (text, heading)

    def _from_value(self, value: Any, heading: str | None = None, depth: int = 0) -> Iterator[_Entity]:
        if isinstance(value, dict) and depth < 4:
            fields = {str(key).casefold(): field for key, field in value.items()}
            text = next((fields[key] for key in _TEXT_KEYS if key in fields), None)
            if text is None and not self.spec.labels:
                text = next((fields[key] for key in _DRUG_KEYS if isinstance(fields.get(key), str)), None)
            if text is None:
                for key, field in value.items():
                    named_type = self._type(str(key))
                    is_count = isinstance(field, str | int) and str(field).isdigit()
                    if named_type or not (
                        is_count or json_fields.is_beside_answer(key) or str(key).casefold() in _TYPE_KEYS
                    ):
                        yield from self._from_value(field, named_type, depth + 1)
                return
            kind = as_text(next((fields[key] for key in _TYPE_KEYS if key in fields), ""))
            yield as_text(text), (self._type(kind) or kind or heading) if self.spec.labels else None
        elif isinstance(value, list | tuple) and depth < 4:
            if len(value) == 2 and depth and (paired := self._type(as_text(value[1]))):
                yield as_text(value[0]), paired
                return
            for item in value:
                yield from self._from_value(
                    literal(item) or item if isinstance(item, str) else item, heading, depth + 1
                )
        else:
            yield self._typed(as_text(value), heading)

    def _stored(self, entities: Iterable[_Entity]) -> list[Any]:
        distinct = dict.fromkeys((key, kind) for text, kind in entities if (key := _mention_key(text)))
        return [{"text": text, "type": kind} if self.spec.labels else text for text, kind in distinct]

    def reference(self, cell: Any) -> list[Any]:
        if as_text(cell).strip().casefold() == "none":
            return []
        value = literal(cell) if isinstance(cell, str) else cell
        entities = list(self._from_value(value if isinstance(value, dict) else cell_items(cell)))
        if self.spec.labels and any(kind not in self.spec.labels for _, kind in entities):
            raise BadReferenceError(
                f'each mention needs one of the types {some_of(self.spec.labels, 25)}, as in "text (type)"',
                remedy="add the type to `labels`",
            )
        return self._stored(entities)

    def reading(
        self, output: Output, *, cut_off: bool = False, whole: frozenset[str] = frozenset()
    ) -> Reading[list[Any]]:
        """A line is split at commas and "and", unless it is one of the `whole` mentions."""
        value = json_fields.structured(output, _ANSWER_KEYS) if isinstance(output, str) else list(output)
        if isinstance(value, list | dict):
            found = self._from_value(value)
            return Reading(self._stored(_apart_from_abbreviations(found, whole) if isinstance(output, str) else found))
        text, marked = lists.answer_part(plain(value if isinstance(value, str) else str(output)))
        if _BROKEN_JSON.search(text):
            return Reading(why=Unreadable.CUT_OFF if cut_off else Unreadable.NO_ANSWER)
        lines = lists.listing_lines(text, lambda item: _mention_key(item) in whole)
        is_bulleted = any(without_bullet(line) != line for line in lines)
        if lists.opens_by_declining(text) and not is_bulleted:
            return Reading(why=Unreadable.DECLINED)
        if cut_off and not marked and lists.opens_with_reasoning(text):
            return Reading(why=Unreadable.CUT_OFF)
        entities = self._stored(_apart_from_abbreviations(self._from_lines(lines, whole), whole))
        if entities and (not self.spec.labels or any(entity["type"] for entity in entities)):
            return Reading(entities)
        all_none = bool(lines) and all(lists.is_nothing(line.rpartition(":")[2]) for line in lines)
        if all_none or lists.is_nothing(text):
            return Reading([])
        return Reading(why=Unreadable.NO_ANSWER if text else Unreadable.EMPTY)

    def _from_lines(self, lines: list[str], whole: frozenset[str]) -> Iterator[_Entity]:
        bulleted = any(without_bullet(line) != line for line in lines)
        is_sole_line = sum(not line.endswith(":") for line in lines) == 1
        heading, absent = None, False
        for line in lines:
            item = without_bullet(line)
            head, colon, rest = item.partition(":")
            is_list = is_sole_line and not bulleted
            if colon and (not rest.strip() or self._type(head)):
                heading, item, is_list = self._type(head), rest, True
                absent = not heading and lists.is_ruled_out_heading(head)
            elif absent or (bulleted and item == line) or (colon and lists.is_ruled_out_heading(head)):
                continue
            elif not self.spec.labels and _mention_key(item) not in whole:
                is_list |= lists.names_a_field(item)
                item = lists.without_introduction(item) if is_list else lists.without_gloss(item)
            for piece in regex.split(r";" if self.spec.labels else r"[;|]", item):
                mention, _ = self._typed(piece, heading)
                splits = is_list and ";" not in item and _mention_key(mention) not in whole
                for part in _BETWEEN_ITEMS.split(piece) if splits else [piece]:
                    if _mention_key(part) != "none":
                        yield self._typed(part, heading)

    def score_reply(self, result: Output, reference: list[Any], /, *, cut_off: bool) -> Score:
        reading = self.reading(result, cut_off=cut_off, whole=self.mentions_in(reference))
        return Score(answer=reading.answer, tally=self.tally(reading.answer, reference), why_unreadable=reading.why)

    def mentions_in(self, entities: list[Any]) -> frozenset[str]:
        return frozenset(text for text, _ in self._pairs(entities))

    def _pairs(self, entities: list[Any]) -> set[_Entity]:
        return {(entity["text"], entity["type"]) if self.spec.labels else (entity, None) for entity in entities}

    def tally(self, answer: list[Any] | None, reference: list[Any]) -> Tally:
        given, wanted = self._pairs(answer or []), self._pairs(reference)
        return {
            "accuracy": int(answer is not None and given == wanted),
            **tallies.pooled_counts(given, wanted),
        }

    def _metrics(self) -> dict[str, Metric]:
        return {**tallies.micro_metrics(), "accuracy": Metric.mean("accuracy")}

    def write(self, reference: list[Any]) -> str:
        return json.dumps(reference, ensure_ascii=False)

    def constraint(self) -> dict[str, Any]:
        mention: dict[str, Any] = {"type": "string"}
        if self.spec.labels:
            mention = object_schema(text=mention, type={"type": "string", "enum": self.spec.labels})
        return {"schema": list_schema(mention)}
