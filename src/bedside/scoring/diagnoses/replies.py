"""The diagnoses of a whole reply, the likeliest first: from its JSON, its titles, its list or its conclusion."""

from itertools import islice, pairwise
from typing import Any

from bedside.scoring.diagnoses.names import Name
from bedside.scoring.diagnoses.phrases import Role, phrases_in
from bedside.scoring.diagnoses.statements import (
    KEYS,
    LONGEST,
    WRAPPING,
    gives_up,
    has_lead,
    leading_statement,
    names_a_disease,
    statements_in,
    trimmed,
)
from bedside.scoring.patterns import deferred
from bedside.scoring.text.assertion import governed_blocks
from bedside.scoring.text.conclusion import answer_headings, declines
from bedside.scoring.text.diagnosis_titles import diagnosis_title, up_to_next_section
from bedside.scoring.text.json_fields import is_beside_answer, structured
from bedside.scoring.text.lexicon import DIAGNOSES, Cue
from bedside.scoring.text.lists import listing_lines
from bedside.scoring.text.markup import name_key, plain, without_bullet
from bedside.scoring.text.prose import PUNCTUATION, VERBS, Prose, any_has, up_to
from bedside.scoring.text.reading import Reading, Unreadable

_MOST_RANKED = 20
_LONGEST_LIST = _MOST_RANKED * LONGEST
_DEEPEST = 3
# A name that the terminology lacks is told from a sentence by its length.
_LONGEST_UNKNOWN_NAME = 3
_DIFFERENTIAL_KEYS = ("differential diagnosis", "differential diagnoses", "differential", "differentials")
_LETTER_BULLET = deferred(r"(?m)^[ \t]*+\(?[A-Ea-e][.)] (?=\p{Lu})")
_IN_A_SENTENCE = deferred(r"(?i)\bdifferential(?: diagnos[ei]s)? (?:includes|is|would include):?")
_ONLY_RANKS = deferred(r"(?i)likely|probable|可能")


def _without_low_rank(item: str) -> str:
    """An item of a list without a remark such as "less likely", which its place in the list has said already."""
    phrases = phrases_in(item)
    if phrases and not phrases[0].is_asserted and not phrases[0].start and _ONLY_RANKS.search(item, phrases[0].end):
        return item[: phrases[0].end]
    return item


def _split(statement: str, fewest: int) -> list[str]:
    """The diseases of "a, b and c", if there are so many. Otherwise the commas are those of one diagnosis."""
    phrases = phrases_in(statement)
    is_list = "、" in statement or any(phrase.role is Role.LISTED for phrase in phrases)
    items = [
        phrase
        for phrase in phrases
        if phrase.role in (Role.LISTED, Role.JOINED)
        and phrase.is_asserted
        and not phrase.either
        and phrase.name.is_disease
    ]
    if not is_list or 1 + len(items) < fewest:
        return [statement]
    edges = [0, *(item.start for item in items), len(statement)]
    pieces = (statement[start:end].strip(f"{WRAPPING}、") for start, end in pairwise(edges))
    return [piece.removesuffix(" and").rstrip(WRAPPING) for piece in pieces]


def _items_in(line: str, fewest: int) -> list[str]:
    """A line's diagnoses. One that has a bullet has one, unless more numbers follow it in the line."""
    parts = list(statements_in(line))
    if without_bullet(line) != line.strip():
        numbered = [part for part in parts[1:] if without_bullet(part) != part.strip()]
        return [_without_low_rank(trimmed(part)[0]) for part in (*parts[:1], *numbered)]
    in_first_sentence = list(statements_in(line[: next((each.end for each in Prose(line, DIAGNOSES).sentences), 0)]))
    if len(in_first_sentence) > 1 and all(map(names_a_disease, in_first_sentence[1:])):
        return [trimmed(part)[0] for part in in_first_sentence]
    return _split(leading_statement(line), fewest)


def listed_diagnoses(text: str, *, fewest: int = 2) -> list[str]:
    """The items of a plain text that lists diagnoses. Commas alone divide them only if there are the `fewest`."""
    text = _LETTER_BULLET.sub("- ", text[:_LONGEST_LIST])
    for start, end, _ in reversed(list(governed_blocks(Prose(text, DIAGNOSES)))):
        text = f"{text[:start]}\n{text[end:]}"
    lines = [text] if "\n" not in text.strip() else listing_lines(text, _is_name)
    named = (line for line in lines[: 2 * _MOST_RANKED] if not line.endswith(":") or names_a_disease(line))
    return [item for line in named for item in _items_in(line[:LONGEST], fewest) if item][:_MOST_RANKED]


def _is_name(text: str) -> bool:
    return len(text) < LONGEST and Name.of(text).is_known


def _from_json(value: Any, fewest: int, depth: int = 0) -> list[str]:
    if isinstance(value, str):
        return [leading_statement(plain(value))] if depth else _under_title(plain(value), fewest)
    fields: list[Any] = value[:_MOST_RANKED] if isinstance(value, list) else []
    if isinstance(value, dict):
        by_key = {name_key(str(key)): field for key, field in value.items()}
        others = [field for key, field in value.items() if isinstance(field, str | list) and not is_beside_answer(key)]
        is_numbered = all(any(map(str.isdigit, key)) for key in by_key)
        fields = [by_key[key] for key in (*KEYS, *_DIFFERENTIAL_KEYS) if key in by_key]
        fields = fields or (others if len(others) == 1 or is_numbered else [])
    return [item for field in fields for item in _from_json(field, fewest, depth + 1)] if depth < _DEEPEST else []


def _opens_with_list(text: str) -> bool:
    """Whether the text is a list or a table from its start, or from after one line that introduces it."""
    lines = [line for line in _LETTER_BULLET.sub("- ", text[:_LONGEST_LIST]).split("\n") if line.strip()]
    if len(lines) > 1 and lines[0].rstrip().endswith(":") and not names_a_disease(lines[0][:LONGEST]):
        lines = lines[1:]
    return bool(lines) and (without_bullet(lines[0]) != lines[0].strip() or lines[0].startswith("|"))


def _opens_with_name(text: str) -> bool:
    """Whether a text opens with a name, and not with a sentence."""
    first = next(statements_in(text[:LONGEST]), "")
    words = up_to(Prose(first, DIAGNOSES).words(), (PUNCTUATION - {Cue.QUOTE}) | {Cue.THAT, Cue.TURN})
    phrases = phrases_in(first)
    if not phrases or any_has(words, *VERBS) or any_has(words[:1], Cue.SUBJECT, Cue.PREPOSITION):
        return False
    is_a_line = first.strip() == text.partition("\n")[0].strip(" .")
    return is_a_line or phrases[0].name.is_known or len(phrases[0].name.words) <= _LONGEST_UNKNOWN_NAME


def _under_title(section: str, fewest: int) -> list[str]:
    """A list, or one diagnosis and then talk about it."""
    if _opens_with_list(section):
        return listed_diagnoses(section, fewest=fewest)
    listed = listed_diagnoses(section.partition("\n\n")[0], fewest=fewest) if _opens_with_name(section) else []
    is_list = len(listed) > 1 and all(map(names_a_disease, listed[1:])) and all(map(_opens_with_name, listed))
    return listed if is_list else [leading_statement(section)]


def _concluding_statement(text: str) -> str:
    """The last sentence that says what the diagnosis is, or else the last that leads up to a disease."""
    sentences = list(statements_in(text[-_LONGEST_LIST:]))[-_MOST_RANKED:]
    called, introduced = [], []
    for sentence in (each[:LONGEST] for each in sentences):
        (said, is_introduced), words = trimmed(sentence), Prose(sentence, DIAGNOSES).words()
        calls_it_so = any_has(words, Cue.DIAGNOSIS) and any_has(words, Cue.COPULA, Cue.FIELD)
        if calls_it_so and has_lead(said) and (is_introduced or names_a_disease(said)):
            called.append(said)
        # "The patient has diabetes" may only retell the case.
        elif is_introduced and names_a_disease(said) and (any_has(words, Cue.TOPIC) or not any_has(words, Cue.SUBJECT)):
            introduced.append(said)
    return next(reversed(called or introduced), "")


def _closing_statement(text: str) -> str:
    """The conclusion in a last paragraph that follows a list."""
    last = text.rpartition("\n\n")[2] if "\n\n" in text else ""
    return "" if _opens_with_list(last) else _concluding_statement(last)


def _untitled(text: str, fewest: int) -> list[str]:
    """The diagnoses of a text that has no title for them."""
    body = up_to_next_section(text[:_LONGEST_LIST])
    if _opens_with_list(text):
        # A list that a conclusion follows may be one of findings.
        return [said] if (said := _closing_statement(text)) else listed_diagnoses(body, fewest=fewest)
    if _opens_with_name(text) and not Prose(text[-_LONGEST_LIST:], DIAGNOSES).has_cue(Cue.DIAGNOSIS):
        return _under_title(body, fewest)
    if said := _concluding_statement(text):
        return [said]
    if _opens_with_name(text):
        return _under_title(body, fewest)
    statements = [trimmed(each[:LONGEST])[0] for each in islice(statements_in(text), _MOST_RANKED)]
    named = statements if len(statements) == 1 else list(filter(names_a_disease, statements))
    return named if len(named) == 1 else []


def _beside_differential(before: str, after: str) -> str:
    """The diagnosis that a reply states before its differential or after it, if it states one."""
    opening = leading_statement(before) if _opens_with_name(before) else ""
    return _closing_statement(after) or _concluding_statement(before) or (opening if names_a_disease(opening) else "")


def _differential_title(prose: Prose) -> tuple[int, int] | None:
    """Where the last title of a differential starts and ends. It may be a sentence: "My differential is:"."""
    for heading in reversed(prose.headings):
        words = prose.title_words(heading)
        if heading.opens_line and any_has(words, Cue.DIFFERENTIAL) and (heading.mark == ":" or len(words) == 1):
            return heading.start, heading.end
    in_a_sentence = _IN_A_SENTENCE.search(prose.text)
    return (
        (prose.sentences[prose.sentence_at(in_a_sentence.start())].start, in_a_sentence.end())
        if in_a_sentence
        else None
    )


def _from_prose(text: str, fewest: int, *, cut_off: bool) -> list[str]:
    """If the reply was cut off, only what stands under a title counts, and not its last line."""
    if cut_off:
        text = text.rpartition("\n")[0]
    prose = Prose(text, DIAGNOSES)
    starts = [heading.end for heading in islice(answer_headings(prose), 1)]
    if title := diagnosis_title(text):
        starts.append(title.end)
    differential = _differential_title(prose)

    def section(start: int) -> str:
        return up_to_next_section(text[start:].strip()[:_LONGEST_LIST])

    others = listed_diagnoses(section(differential[1])) if differential else []
    if starts:
        return [*_under_title(section(max(starts)), fewest), *others]
    if cut_off:
        return []
    if differential:
        return [_beside_differential(text[: differential[0]].strip(), text[differential[1] :].strip()), *others]
    return _untitled(text, fewest)


def read_diagnoses(reply: str, *, cut_off: bool = False, is_ranked: bool = False) -> Reading[list[str]]:
    """A reply's diagnoses. Unless a list `is_ranked`, two diseases with a comma between them are one diagnosis."""
    text, fewest = plain(reply), 2 if is_ranked else 3
    if not text:
        return Reading(why=Unreadable.CUT_OFF if cut_off else Unreadable.EMPTY)
    found = _from_json(structured(reply, ()), fewest) or _from_prose(text, fewest, cut_off=cut_off)
    distinct: dict[str, str] = {}
    for item in filter(None, found):
        distinct.setdefault(name_key(item), item)
    ranked = list(distinct.values())[:_MOST_RANKED]
    if ranked and not gives_up(ranked[0]):
        return Reading(ranked)
    if ranked or declines(Prose(text[:_LONGEST_LIST], DIAGNOSES)):
        return Reading(why=Unreadable.DECLINED)
    return Reading(why=Unreadable.CUT_OFF if cut_off else Unreadable.NO_CONCLUSION)
