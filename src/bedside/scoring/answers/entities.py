"""Mentions copied from a text, each with a type where the task lists types in `labels`."""

import json
from collections.abc import Iterable, Iterator
from functools import cached_property
from typing import Any

import regex

from bedside.core.errors import some_of
from bedside.core.metrics import Metric, Tally
from bedside.core.task import Score
from bedside.files.tables import as_text
from bedside.scoring import tallies
from bedside.scoring.answers import prose
from bedside.scoring.answers.kind import AnswerKind, BadReferenceError, Output, list_schema, object_schema
from bedside.scoring.answers.vocabulary import Vocabulary

_Entity = tuple[str, str | None]

_TEXT_KEYS = ("text", "entity", "mention", "name", "span", "value")
_TYPE_KEYS = ("type", "label", "category")
_WRAPPING = " \t\"'.,;"
_TYPE_LAST = regex.compile(r"(.+?) ?(?:[(\[]([^()\[\]]{1,60})[)\]]|(?:[:|\t]| [-–—] ) ?([^:|\t]{1,60}))")
_INTRODUCTION = regex.compile(r"^[\p{L} ]{1,80}: |^(?:the|i) [\p{L} ]{1,60}? (?:are|is|include|were|found) ", regex.I)
_DECLINING = regex.compile(
    r"^\W*+(?:sorry|unfortunately|as an ai|i(?:'m| am| cannot| can't| do not| don't))\b", regex.I
)
_LONGEST_ITEM = 400


def _mention_key(text: str) -> str:
    return " ".join(prose.plain(text).casefold().split()).strip(_WRAPPING)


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
            if text is None:
                for key, field in value.items():
                    yield from self._from_value(field, self._type(str(key)), depth + 1)
                return
            kind = as_text(next((fields[key] for key in _TYPE_KEYS if key in fields), ""))
            yield as_text(text), (self._type(kind) or kind or heading) if self.spec.labels else None
        elif isinstance(value, list | tuple) and depth < 4:
            if len(value) == 2 and depth and (paired := self._type(as_text(value[1]))):
                yield as_text(value[0]), paired
                return
            for item in value:
                yield from self._from_value(
                    prose.literal(item) or item if isinstance(item, str) else item, heading, depth + 1
                )
        else:
            yield self._typed(as_text(value), heading)

    def _stored(self, entities: Iterable[_Entity]) -> list[Any]:
        distinct = dict.fromkeys((key, kind) for text, kind in entities if (key := _mention_key(text)))
        return [{"text": text, "type": kind} if self.spec.labels else text for text, kind in distinct]

    def reference(self, cell: Any) -> list[Any]:
        if as_text(cell).strip().casefold() == "none":
            return []
        value = prose.literal(cell) if isinstance(cell, str) else cell
        entities = list(self._from_value(value if isinstance(value, dict) else prose.cell_items(cell)))
        if self.spec.labels and any(kind not in self.spec.labels for _, kind in entities):
            raise BadReferenceError(
                f'each mention needs one of the types {some_of(self.spec.labels, 25)}, as in "text (type)"',
                remedy="add the type to `labels`",
            )
        return self._stored(entities)

    def read(self, output: Output, whole: frozenset[str] = frozenset()) -> list[Any] | None:
        """A line is split at commas and "and", unless it is one of the `whole` mentions."""
        value = prose.structured(output) if isinstance(output, str) else list(output)
        if isinstance(value, list | dict):
            return self._stored(self._from_value(value))
        text = prose.final_parts(prose.plain(value if isinstance(value, str) else str(output)))[0]
        if prose.says_nothing_found(text) and _mention_key(text) not in whole:
            return []
        if _DECLINING.match(text):
            return None
        entities = self._stored(self._from_lines(text, whole))
        if self.spec.labels and not any(entity["type"] for entity in entities):
            return None
        return entities or None

    def _from_lines(self, text: str, whole: frozenset[str]) -> Iterator[_Entity]:
        lines = [line.strip() for line in text.split("\n") if line.strip()]
        bulleted = any(prose.without_bullet(line) != line for line in lines)
        heading = None
        for line in lines:
            item = prose.without_bullet(line)
            head, colon, rest = item.partition(":")
            if colon and (not rest.strip() or self._type(head)):
                heading, item = self._type(head), rest
            elif bulleted and item == line:
                continue  # Talk around a list.
            elif len(lines) == 1 and not self.spec.labels and _mention_key(item) not in whole:
                item = _INTRODUCTION.sub("", item)
            for piece in regex.split(r";" if self.spec.labels else r"[;|]", item):
                mention, _ = self._typed(piece, heading)
                is_list = ";" not in item and (len(lines) == 1 or bool(colon)) and _mention_key(mention) not in whole
                for part in regex.split(r",(?!\d)(?: and )?| and ", piece) if is_list else [piece]:
                    if _mention_key(part) != "none":
                        yield self._typed(part, heading)

    def score(self, result: Output, reference: list[Any], /) -> Score:
        answer = self.read(result, frozenset(text for text, _ in self._pairs(reference)))
        return Score(answer=answer, tally=self.tally(answer, reference))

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
