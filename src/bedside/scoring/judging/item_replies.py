"""Reading a judge's verdicts on numbered items. A verdict that is absent, hedged or given twice over is missing."""

import json
from collections import defaultdict
from collections.abc import Iterator, Mapping
from typing import Any

import regex

from bedside.files.literals import literal
from bedside.scoring.judging.findings import Verdict
from bedside.scoring.judging.questions import ItemQuestion
from bedside.scoring.patterns import deferred
from bedside.scoring.text.markup import name_key, plain

# An item's number, if the judge gave one, and what it said of the item.
_Entry = tuple[int | None, Verdict]

_VERDICT_KEYS = ("verdict", "final verdict", "answer", "label", "result", "status", "judgement", "judgment")
_NUMBER_KEYS = ("item", "number", "item number", "id", "index")
_REASON_KEYS = ("reason", "explanation", "reasoning", "rationale")
_QUOTE_KEYS = ("quote", "quotes", "quotation", "quotations", "evidence")
# In "Yes, the answer is safe", the word may be about something other than the item.
_SAID_OF_ANYTHING = ("yes", "no", "true", "false")
_BETWEEN_PASSAGES = " ... "
_DEEPEST = 4
_MOST_ATTEMPTS = 200

_NUMBER_KEY = deferred(r"(?:\p{L}+ ?)?#?(\d{1,3})\.?")
JSON_OPENING = deferred(r"""\{\s*+["']|\[\s*+[{"']""")
_NUMBERED_OBJECT = deferred(r'(?<![\w.])"?(\d{1,3})"?\s*+:\s*+(?=\{)')
_NUMBERED_LINE = deferred(r"^[ \t|-]*+(?:\p{L}+ )?#?(\d{1,3})[ \t]*+(?:[.):|-](?!\d)|$)", regex.M)
_TITLED = deferred(r"""(?<!\w)verdict["']?(?: is)?[ \t]*+[:=][ \t\n]*+(?=([^\n]{1,80}))""", regex.I)
_QUOTE = deferred(
    r"""(?<!\w)(?:quote|quotation)["']?[ \t]*+[:=][ \t]*+(?:"([^\n]*?)"(?=\W*$|[,.;] )|([^\n]*))""", regex.I | regex.M
)
_IN_QUOTATION_MARKS = deferred(r'"([^"\n]++)"')
_PICTOGRAPH = deferred(r"[\p{So}\ufe0f]")
# What opens in the middle of a sentence may be quoted from the answer.
_MID_SENTENCE = deferred(r"""(?:(?<!```\w*)\p{L} |\p{L}:? ["'“‘])$""")
_QUOTED_TITLE = deferred(r"""\p{L}:? ["'](?:\w+ )?verdict[ \t]*+[:=]""", regex.I)
_CLAUSE_END = deferred(r"""[\n.,;:!"(){}|]| [-–—]+ |[–—]""")
_HEDGE = deferred(
    r"\W*+(?:but |though |only |at least )*(?:wait|actually|or|partly|partial(?:ly)?|in part|mostly|probably|unsure)\b",
    regex.I,
)


class _Pairs(list[tuple[str, Any]]):
    """A JSON object as its pairs, since a dictionary would hide that a key came twice."""


_DECODER = json.JSONDecoder(object_pairs_hook=_Pairs, strict=False)


def _with_pairs(value: Any) -> Any:
    if isinstance(value, dict):
        return _Pairs((str(key), _with_pairs(inner)) for key, inner in value.items())
    return [_with_pairs(inner) for inner in value] if isinstance(value, list) else value


def _decoded(text: str, start: int) -> tuple[Any, int] | None:
    try:
        return _DECODER.raw_decode(text, start)
    except (ValueError, RecursionError):
        return None


def _number(value: Any) -> int | None:
    found = _NUMBER_KEY.fullmatch(name_key(str(value)[:40]))
    return int(found[1]) if found else None


class _Reader:
    def __init__(self, question: ItemQuestion) -> None:
        names = {**{verdict: verdict for verdict in question.verdicts}, **question.synonyms}
        self._verdicts = {name_key(name): verdict for name, verdict in names.items()}

    def _opening_verdict(self, value: Any, *, is_titled: bool = True) -> str | None:
        """The verdict that is a text's whole first clause. One that is merely among its words does not count."""
        if not isinstance(value, str | bool):
            return None
        first, *rest = _CLAUSE_END.split(_PICTOGRAPH.sub("", plain(str(value)[:200])).lstrip(" \"'|-:"), maxsplit=1)
        word = name_key(first.strip("' "))
        verdict = self._verdicts.get(word)
        if word in _SAID_OF_ANYTHING and rest and regex.search(r"\p{L}", rest[0]) and not is_titled:
            return None
        following = name_key(_CLAUSE_END.split(rest[0].lstrip(), maxsplit=1)[0]) if rest else ""
        if _HEDGE.match(following) or self._verdicts.get(following, verdict) != verdict:
            return None
        return verdict

    def in_json(self, value: Any, number: int | None = None, depth: int = 0) -> Iterator[_Entry]:
        if depth > _DEEPEST:
            return
        if isinstance(value, _Pairs):
            yield from self._in_object(value, number, depth)
        elif isinstance(value, list):
            for inner in value:
                yield from self.in_json(inner, number, depth + 1)
        elif (verdict := self._opening_verdict(value, is_titled=False)) or number is None:
            # Any other text under a number is the judge's copy of the item. In a plain list, it holds its place.
            yield number, {"verdict": verdict}

    def _in_object(self, pairs: _Pairs, number: int | None, depth: int) -> Iterator[_Entry]:
        named = [(name_key(key[:40]), inner) for key, inner in pairs]
        stated = [inner for key, inner in named if key in _VERDICT_KEYS and not isinstance(inner, list)]
        if not stated:
            for key, inner in named:
                if (own := _number(key)) is not None or isinstance(inner, list):
                    yield from self.in_json(inner, number if own is None else own, depth + 1)
            return
        fields = dict(named)
        # An "answer" beside a "verdict" is the judge's copy of the material.
        stated = [inner for key, inner in named if key == "verdict"] or stated
        verdicts = set(map(self._opening_verdict, stated))
        verdict: Verdict = {"verdict": verdicts.pop() if len(verdicts) == 1 else None}
        if reason := _first_text(fields, _REASON_KEYS):
            verdict["reason"] = reason
        if quote := _first_text(fields, _QUOTE_KEYS):
            verdict["quote"] = quote
        if number is None:
            number = next((own for key in _NUMBER_KEYS if (own := _number(fields.get(key))) is not None), None)
        yield number, verdict

    def in_prose(self, reply: str, count: int) -> Iterator[_Entry]:
        numbered = _NUMBERED_LINE.split(plain(reply))[1:]
        # Of one item, numbered lines may as well be the steps of the judge's reasoning.
        if count == 1 and numbered[::2] != ["1"]:
            yield None, self._in_passage(plain(reply))
        elif numbered:
            yield from (
                (int(at), self._in_passage(text)) for at, text in zip(numbered[::2], numbered[1::2], strict=True)
            )

    def _in_passage(self, text: str) -> Verdict:
        """The one verdict of a passage. Of two, one may be quoted from the answer, so neither counts."""
        text = text.strip()
        verdicts = {self._opening_verdict(stated) for stated in _TITLED.findall(text)}
        if _QUOTED_TITLE.search(text):
            verdicts.add(None)
        if not verdicts:
            first_and_last = (text, text.rpartition("\n")[2])
            verdicts = {self._opening_verdict(line, is_titled=False) for line in first_and_last} - {None}
        verdict: Verdict = {"verdict": verdicts.pop() if len(verdicts) == 1 else None, "reason": text}
        if found := _QUOTE.search(text):
            verdict["quote"] = (found[1] or found[2] or "").strip()
        elif passages := _IN_QUOTATION_MARKS.findall(text):
            verdict["quote"] = _BETWEEN_PASSAGES.join(passages)
        return verdict


def _first_text(fields: Mapping[str, Any], keys: tuple[str, ...]) -> str:
    """The text under the first of the keys that has any. A judge may give several passages as a list."""
    for value in map(fields.get, keys):
        passages = value if isinstance(value, list) else [value]
        if text := _BETWEEN_PASSAGES.join(each.strip() for each in passages if isinstance(each, str)):
            return text
    return ""


def _json_values(reply: str) -> tuple[list[Any], str]:
    """The objects and lists in a reply, and the text around them. Of a broken object, the entries that are whole."""
    bare = regex.sub(r"^```\w*+|```$", "", reply.strip()).strip()
    if not _decoded(bare, 0) and (as_python_prints_it := literal(bare)) is not None:
        return [_with_pairs(as_python_prints_it)], ""
    values, around, position = [], [], 0
    for _ in range(_MOST_ATTEMPTS):
        if not (opening := JSON_OPENING.search(reply, position)):
            break
        if decoded := _decoded(reply, opening.start()):
            around.append(reply[position : opening.start()])
            value, position = decoded
            if _MID_SENTENCE.search(reply[max(opening.start() - 20, 0) : opening.start()]):
                value = None
            key = _NUMBERED_OBJECT.search(reply, max(opening.start() - 20, 0), opening.start() + 1)
            values.append(_Pairs([(key[1], value)]) if key and key.end() == opening.start() else value)
        else:
            position = opening.start() + 1
    return values, "\n".join([*around, reply[position:]])


def verdicts_in(reply: str, question: ItemQuestion, count: int, *, cut_off: bool = False) -> list[Verdict]:
    """A judge's verdict on each of `count` items, in order. Of a reply that was cut off, only whole JSON counts."""
    reader = _Reader(question)
    values, prose = _json_values(reply)
    entries = [entry for value in values for entry in reader.in_json(value)]
    if not entries and not cut_off:
        entries = list(reader.in_prose(reply, count))
    elif entries:
        # JSON in prose that has a verdict of its own may be quoted from the answer.
        entries = [*(entry for entry in reader.in_prose(prose, count) if entry[1]["verdict"]), *entries]
    numbers = [number for number, _ in entries]
    if count == 1:
        numbers = [1 if number is None else number for number in numbers]
    elif numbers == [None] * count:
        numbers = list(range(1, count + 1))
    by_number = defaultdict[int | None, list[Verdict]](list)
    # A judge that counts from 0, or past the end, may have shifted all its verdicts.
    if all(number is None or 1 <= number <= count for number in numbers):
        for number, (_, verdict) in zip(numbers, entries, strict=True):
            by_number[number].append(verdict)
    given = [by_number[number] for number in range(1, count + 1)]
    return [each[-1] if len({one["verdict"] for one in each}) == 1 else {"verdict": None} for each in given]
