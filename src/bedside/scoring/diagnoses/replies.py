"""Finding the diagnosis in a reply, or the ranked diagnoses of a differential."""

from collections.abc import Iterator, Sequence
from itertools import islice
from typing import Any

from bedside.scoring.diagnoses.names import Name
from bedside.scoring.diagnoses.phrases import Role, phrases_in
from bedside.scoring.patterns import deferred
from bedside.scoring.text.assertion import DENIALS, governed_blocks
from bedside.scoring.text.conclusion import answer_headings, declines
from bedside.scoring.text.diagnosis_titles import diagnosis_title, line_titles, up_to_next_section
from bedside.scoring.text.json_fields import is_beside_answer, sole_value, structured
from bedside.scoring.text.layout import Span
from bedside.scoring.text.lexicon import DIAGNOSES, Cue
from bedside.scoring.text.lists import listing_lines, opens_by_declining
from bedside.scoring.text.markup import name_key, plain, without_bullet
from bedside.scoring.text.prose import PUNCTUATION, SMALL_WORDS, VERBS, Prose, Word, any_has, past, up_to
from bedside.scoring.text.reading import Reading, Unreadable

# A diagnosis is short. Reading no further keeps the work small on a reply that runs away.
LONGEST = 600
MOST_RANKED = 20
_MOST_SENTENCES = 4
_KEYS = ("final diagnosis", "diagnosis", "primary diagnosis", "most likely diagnosis", "diagnoses", "answer", "name")
_DIFFERENTIAL_KEYS = ("differential diagnosis", "differential diagnoses", "differential", "differentials")
_WRAPPING = " \t\n\"'[]{}|•*,:"
_OPENS_CLAUSE = frozenset({Cue.PREPOSITION, Cue.CONCEDES, Cue.TURN, Cue.CONCLUDES})
_ABOUT_IT = frozenset({Cue.DIAGNOSIS, Cue.TOPIC, Cue.ANSWER})
# With one of these before a verb, what follows the verb is not simply said of the patient.
_QUALIFYING = DENIALS | {Cue.DOUBTS, Cue.IF, Cue.UNLESS, Cue.RELATIVE, Cue.RECALLS, Cue.FORESEES, Cue.ASIDE}
_NUMBER_IN_LINE = deferred(r"(?<=\S)[ ,;]++(?=\(?\d{1,2}[.)、] ?\p{L})")
_NAMED_PATIENT = deferred(r"(?i)(?:m[rs]s?\.? \S+|_{3,}|(?:the |this )?(?:\S+-old )?(?:man|woman|boy|girl|infant))\s*+")


def _after_opening_clause(text: str, words: Sequence[Word]) -> Sequence[Word]:
    """The words after an opening such as "Given the fever, cough and infiltrate,"."""
    if not words or not (words[0].has(_OPENS_CLAUSE) or text.startswith(("根据", "结合", "综合", "依据"))):
        return words
    if Cue.ASIDE not in words[0].cues and text[words[0].start : words[0].end].isupper() and not text.isupper():
        return words
    depth, stops = 0, []
    for place, word in enumerate(words):
        depth += (Cue.OPEN in word.cues) - (Cue.CLOSE in word.cues)
        if not depth and word.has({Cue.COMMA, Cue.FIELD}):
            stops.append(place)
    if not stops:
        return words
    # Its own list may have commas, and then ends at the one after "and".
    listed = up_to(words, VERBS | {Cue.DIAGNOSIS, Cue.INTRODUCES})
    closing = next((place for place, word in enumerate(listed) if Cue.AND in word.cues), 0)
    before_verb = [stop for stop in stops if stop < len(listed)]
    if len(listed) < len(words) and before_verb:
        return words[before_verb[-1] + 1 :]
    return words[next((stop for stop in stops if stop > closing), stops[0]) + 1 :]


def _after_introduction(text: str, words: Sequence[Word]) -> Sequence[Word] | None:
    """The words after "the diagnosis is" or "the findings suggest". None if they do not open with such a clause."""
    linking = {Cue.COPULA, Cue.INTRODUCES, Cue.FIELD}
    subject = up_to(words, linking)
    if len(subject) == len(words) or any(word.has(_QUALIFYING | {Cue.OPEN}) for word in subject):
        return None
    rest = past(words[len(subject) :], linking | VERBS | {Cue.RESTATES, Cue.CHOOSES, Cue.HEDGES})
    spelt = text[subject[0].start : subject[-1].end] if subject else ""
    is_title = Cue.FIELD in words[len(subject)].cues and Name.of(spelt).is_modifier and not Name.of(spelt).core[1]
    first_noun = past(subject, {Cue.PREPOSITION, Cue.QUOTE})
    is_lead_in = any(word.has(_ABOUT_IT | {Cue.SUBJECT}) for word in first_noun) or _NAMED_PATIENT.match(spelt)
    # In "Acute appendicitis is the diagnosis" and "Gout, which I think is ...", the name has come already.
    opening = up_to(subject, _ABOUT_IT | {Cue.SUBJECT})
    has_name = bool(opening) and (
        any_has(opening, Cue.COMMA, Cue.LINKS) or Name.of(text[opening[0].start : opening[-1].end]).is_disease
    )
    if (subject and not (is_lead_in or is_title)) or has_name or any_has(rest[:1], *DENIALS, Cue.DOUBTS, Cue.DECLINES):
        return None
    return (
        past(rest, {Cue.DIAGNOSIS, Cue.OF, Cue.THAT, Cue.QUOTE})
        if any_has(rest[:2], Cue.DIAGNOSIS, Cue.THAT) and not any_has(rest[:1], Cue.ARTICLE)
        else rest
    )


def _trimmed(sentence: str) -> tuple[str, bool]:
    """A sentence from where it names the diagnosis, and whether words such as "the diagnosis is" led up to that."""
    sentence = without_bullet(sentence.lstrip(_WRAPPING + "-"))
    words = _after_opening_clause(sentence, Prose(sentence, DIAGNOSES).words())
    is_introduced = False
    while words and (rest := _after_introduction(sentence, words)) is not None:
        words, is_introduced = rest, True
    return sentence[words[0].start :].strip(_WRAPPING + ".!") if words else "", is_introduced


def names_a_disease(statement: str) -> bool:
    """Whether a statement says of the patient something that is known to be a disease."""
    phrases = phrases_in(statement)
    return any(each.is_asserted and each.role is not Role.ASIDE and each.name.is_disease for each in phrases)


def _has_lead(statement: str) -> bool:
    return any(phrase.role is Role.LEAD for phrase in phrases_in(statement))


def statements_in(text: str) -> Iterator[str]:
    """A text's sentences and the parts between its semicolons, without those under a title such as "Ruled out:"."""
    prose = Prose(text, DIAGNOSES)
    dismissed = list(governed_blocks(prose))

    def is_dismissed(span: Span) -> bool:
        return any(span.end >= start and span.start < end for start, end, _ in dismissed)

    for span in prose.sentences:
        if not is_dismissed(span):
            yield from filter(str.strip, _NUMBER_IN_LINE.sub(";", text[span.start : span.end]).split(";"))


def leading_statement(text: str) -> str:
    """The first diagnosis of a plain text that is known to give one, as what follows "Final Diagnosis:" is.

    An opening that only retells the findings, or only denies a disease, gives way to a diagnosis that follows it.
    """
    text = text[:LONGEST]
    if '"' in text and isinstance(field := structured(text, _KEYS), str):
        text = field
    readings = (_trimmed(sentence) for sentence in statements_in(text))
    statements = list(islice(((said, is_introduced) for said, is_introduced in readings if said), _MOST_SENTENCES))
    if not statements:
        return ""
    first, is_introduced = statements[0]
    is_sentence = is_introduced or any_has(Prose(first, DIAGNOSES).words()[:3], Cue.SUBJECT, Cue.TOPIC)
    if names_a_disease(first) or (_has_lead(first) and not is_sentence):
        return first
    later = (said for said, follows in statements[1:] if (follows or not _has_lead(first)) and names_a_disease(said))
    return next(later, first)


def diagnosis_under(text: str) -> tuple[str, bool]:
    """The leading diagnosis of what follows a title for it, and whether nothing else stands in that section."""
    stated = up_to_next_section(plain(text.lstrip()[: 2 * LONGEST])[:LONGEST])
    leading = leading_statement(stated)
    return leading, leading == stated.rstrip(".")


def listed_diagnoses(text: str) -> list[str]:
    """The items of a plain text that lists diagnoses: on lines, with numbers, or with commas between known diseases."""
    prose = Prose(text, DIAGNOSES)
    dismissed = [text[start:end] for start, end, _ in governed_blocks(prose)]
    for block in dismissed:
        text = text.replace(block, "\n", 1) if block.strip() else text
    lines = listing_lines(text, lambda item: len(item) < LONGEST and Name.of(item).is_known)[: 2 * MOST_RANKED]
    items = [
        item for line in lines if not line.endswith(":") or names_a_disease(line) for item in _items_in(line[:LONGEST])
    ]
    return [item for item in items if item][:MOST_RANKED]


def _items_in(line: str) -> list[str]:
    if not (first := leading_statement(line)):
        return []
    sentence = next(iter(Prose(line, DIAGNOSES).sentences))
    parts = list(statements_in(line[sentence.start : sentence.end]))
    if (len(parts) > 1 and without_bullet(line) == line.strip()) or _NUMBER_IN_LINE.search(line):
        return [_trimmed(part)[0] for part in statements_in(line)]
    starts = [
        each.start
        for each in phrases_in(first)
        if each.role is Role.LISTED and each.name.is_disease and each.is_asserted and not each.either
    ]
    if without_bullet(line) != line.strip():
        return [first]
    return [first[start:end].strip(_WRAPPING) for start, end in zip([0, *starts], [*starts, len(first)], strict=True)]


def _from_json(value: Any, depth: int = 0) -> list[str]:
    if isinstance(value, str):
        return listed_diagnoses(plain(value)) if depth == 0 else [leading_statement(plain(value))]
    if isinstance(value, list) and depth < 3:
        return [item for each in value[:MOST_RANKED] for item in _from_json(each, depth + 1)]
    if isinstance(value, dict) and depth < 3:
        fields = {name_key(str(key)): field for key, field in value.items()}
        named = [fields[key] for key in (*_KEYS, *_DIFFERENTIAL_KEYS) if key in fields]
        if not named:
            texts = [
                field for key, field in value.items() if isinstance(field, str | list) and not is_beside_answer(key)
            ]
            named = (
                texts
                if len(texts) == 1 or all(any(map(str.isdigit, key)) for key in fields)
                else [sole_value(value)][:0]
            )
        return [item for field in named for item in _from_json(field, depth + isinstance(field, dict) or depth)]
    return []


def _concluding_statement(prose: Prose) -> str:
    """The last sentence that says what the diagnosis is, in a reply without a title for it."""
    for span in reversed(prose.sentences[-MOST_RANKED:]):
        sentence = prose.text[span.start : span.end][:LONGEST]
        said, is_introduced = _trimmed(sentence)
        words = Prose(sentence, DIAGNOSES).words()
        calls_it_so = (
            any_has(words, Cue.DIAGNOSIS) and any_has(words, Cue.COPULA, Cue.FIELD) and not any_has(words, Cue.ASIDE)
        )
        if calls_it_so and _has_lead(said) and (is_introduced or names_a_disease(said)):
            return said
    return ""


def _is_bare(text: str) -> bool:
    """Whether a text opens with a name, and not with a sentence."""
    first = next(statements_in(text), "")
    words = up_to(Prose(first, DIAGNOSES).words(), (PUNCTUATION - {Cue.QUOTE}) | {Cue.THAT, Cue.TURN})
    return not any_has(words, *VERBS) and bool(past(words, SMALL_WORDS))


def _untitled(prose: Prose) -> list[str]:
    text = prose.text
    if said := _concluding_statement(prose):
        return [said]
    if any(span.bulleted for span in prose.sentences[:_MOST_SENTENCES]) or _is_bare(text):
        return listed_diagnoses(up_to_next_section(text[: MOST_RANKED * LONGEST]))
    statements = [_trimmed(sentence[:LONGEST]) for sentence in islice(statements_in(text), MOST_RANKED)]
    named = [(said, is_introduced) for said, is_introduced in statements if names_a_disease(said)]
    introduced = [said for said, is_introduced in named if is_introduced]
    if len(introduced) == 1 or len(named) == 1:
        return introduced or [named[0][0]]
    return [statements[0][0]] if len(statements) == 1 else []


def read_diagnoses(reply: str, *, cut_off: bool = False) -> Reading[list[str]]:
    """A reply's diagnoses, the likeliest first: that under its title or marker, and then those of its differential."""
    text = plain(reply)
    if not text:
        return Reading(why=Unreadable.CUT_OFF if cut_off else Unreadable.EMPTY)
    prose = Prose(text, DIAGNOSES)
    found = _from_json(value) if (value := structured(reply, ())) is not None else []
    if not found:
        starts = [heading.end for heading in islice(answer_headings(prose), 1)]
        starts += [title.end] if (title := diagnosis_title(text)) else []
        starts = [max(starts)] if starts else []
        starts += [each.end for each in line_titles(prose, Cue.DIFFERENTIAL)][-1:]
        sections = [up_to_next_section(text[start:].strip()[: MOST_RANKED * LONGEST]) for start in starts]
        if cut_off and (not sections or text.endswith(sections[0].partition("\n")[0])):
            return Reading(why=Unreadable.CUT_OFF)
        found = [item for section in sections for item in _under_title(section)] if sections else _untitled(prose)
    ranked = list({name_key(item): item for item in reversed(found) if item}.values())[::-1]
    ranked = [item for item in dict.fromkeys(found) if item in ranked]
    if ranked and not opens_by_declining(ranked[0], DIAGNOSES):
        return Reading(ranked[:MOST_RANKED])
    return Reading(why=Unreadable.DECLINED if ranked or declines(prose) else Unreadable.NO_CONCLUSION)


def _under_title(section: str) -> list[str]:
    """A list, or one diagnosis and then talk about it."""
    sentences = Prose(section, DIAGNOSES).sentences[:2]
    if any(span.bulleted for span in sentences) and (
        sentences[0].bulleted or not names_a_disease(leading_statement(section[: sentences[0].end]))
    ):
        return listed_diagnoses(section)
    first = leading_statement(section)
    listed = listed_diagnoses(section.partition("\n\n")[0]) if _is_bare(section) else []
    return listed if len(listed) > 1 and all(map(names_a_disease, listed[1:])) else [first]
