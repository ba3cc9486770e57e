"""Where in a sentence, or under a title, the diagnosis is stated: past any opening clause or introduction."""

from bisect import bisect_right
from collections.abc import Iterator, Sequence
from itertools import islice
from operator import itemgetter

from bedside.scoring.diagnoses.names import Name
from bedside.scoring.diagnoses.phrases import Role, phrases_in
from bedside.scoring.patterns import deferred
from bedside.scoring.text.assertion import DENIALS, governed_blocks
from bedside.scoring.text.conclusion import declines
from bedside.scoring.text.diagnosis_titles import up_to_next_section
from bedside.scoring.text.json_fields import structured
from bedside.scoring.text.layout import Span
from bedside.scoring.text.lexicon import DIAGNOSES, SHORT_ANSWERS, Cue
from bedside.scoring.text.lists import is_nothing, opens_by_declining
from bedside.scoring.text.markup import plain, without_bullet
from bedside.scoring.text.prose import VERBS, Prose, Word, any_has, past, up_to

# A diagnosis is short. Reading no further keeps the work small on a reply that runs away.
LONGEST = 600
_MOST_SENTENCES = 4
KEYS = ("final diagnosis", "diagnosis", "primary diagnosis", "most likely diagnosis", "diagnoses", "answer", "name")
WRAPPING = " \t\n\"'[]{}|•*,:"
_OPENS_CLAUSE = frozenset({Cue.PREPOSITION, Cue.CONCEDES, Cue.TURN, Cue.CONCLUDES})
# What opens with one of these goes on from the diagnosis, and is not that.
_GOES_ON = frozenset({Cue.THAT, Cue.TURN, Cue.AND, Cue.PREPOSITION})
_ABOUT_IT = frozenset({Cue.DIAGNOSIS, Cue.TOPIC, Cue.ANSWER})
# With one of these before a verb, what follows the verb is not simply said of the patient.
_QUALIFYING = DENIALS | {Cue.DOUBTS, Cue.IF, Cue.UNLESS, Cue.RELATIVE, Cue.RECALLS, Cue.FORESEES, Cue.ASIDE}
_NUMBER_IN_LINE = deferred(r"(?<=\S)[ ,;]++(?=\(?\d{1,2}[.)、] ?\p{L})")
_NAMED_PATIENT = deferred(r"(?i)(?:m[rs]s?\.? \S+|_{3,}|(?:the |this )?(?:\S+-old )?(?:man|woman|boy|girl|infant))\s*+")


def _after_opening_clause(text: str, words: Sequence[Word]) -> Sequence[Word]:
    """The words after an opening such as "Given the fever, cough and infiltrate,"."""
    if not words or not words[0].has(_OPENS_CLAUSE):
        return words
    if text[words[0].start : words[0].end].isupper() and not text.isupper():
        return words  # "AS, severe"
    depth, stops = 0, []
    for place, word in enumerate(words):
        depth += (Cue.OPEN in word.cues) - (Cue.CLOSE in word.cues)
        if not depth and word.has({Cue.COMMA, Cue.FIELD}):
            stops.append(place)
    if not stops:
        return words
    # Its own list may have commas. It then ends at the last before the verb, or at the first after "and".
    clause = up_to(words, VERBS | {Cue.DIAGNOSIS, Cue.INTRODUCES})
    closing = next((place for place, word in enumerate(clause) if Cue.AND in word.cues), 0)
    before_verb = [stop for stop in stops if stop < len(clause) < len(words)][-1:]
    after_list = [stop for stop in stops if stop > closing][:1]
    endings = (words[stop + 1 :] for stop in (*before_verb, *after_list, stops[0]))
    rests = [rest for rest in endings if rest and not rest[0].has(_GOES_ON)] or [words[stops[0] + 1 :]]
    return next((rest for rest in rests if rest and names_a_disease(text[rest[0].start :])), rests[0])


def _after_introduction(text: str, words: Sequence[Word]) -> Sequence[Word] | None:
    """The words after "the diagnosis is" or "the findings suggest". None if they do not open with such a clause."""
    linking = {Cue.COPULA, Cue.INTRODUCES, Cue.FIELD}
    subject = up_to(words, linking)
    if len(subject) == len(words) or any(word.has(_QUALIFYING | {Cue.OPEN}) for word in subject):
        return None
    rest = past(words[len(subject) :], linking | VERBS | {Cue.RESTATES, Cue.CHOOSES, Cue.HEDGES})
    spelt = text[subject[0].start : subject[-1].end] if subject else ""
    is_title = Cue.FIELD in words[len(subject)].cues and Name.of(spelt).is_modifier and not Name.of(spelt).core.diseases
    first_noun = past(subject, {Cue.PREPOSITION, Cue.QUOTE})
    is_lead_in = any(word.has(_ABOUT_IT | {Cue.SUBJECT}) for word in first_noun) or _NAMED_PATIENT.match(spelt)
    # In "Acute appendicitis is the diagnosis" and "Gout, which I think is ...", the name has come already.
    opening = up_to(subject, _ABOUT_IT | {Cue.SUBJECT})
    before_topic = Name.of(text[opening[0].start : opening[-1].end] if opening else "")
    has_name = any_has(opening, Cue.COMMA, Cue.LINKS) or before_topic.is_disease or Name.of(spelt).is_disease
    if (subject and not (is_lead_in or is_title)) or has_name or any_has(rest[:1], *DENIALS, Cue.DOUBTS, Cue.DECLINES):
        return None
    return past(rest, {Cue.DIAGNOSIS, Cue.OF, Cue.THAT})


def trimmed(sentence: str) -> tuple[str, bool]:
    """A sentence from where it names the diagnosis, and whether words such as "the diagnosis is" led up to that."""
    sentence = without_bullet(sentence.lstrip(WRAPPING + "-"))
    words = _after_opening_clause(sentence, Prose(sentence, DIAGNOSES).words())
    is_introduced = False
    while words and (rest := _after_introduction(sentence, words)) is not None:
        words, is_introduced = rest, True
    return sentence[words[0].start :].strip(WRAPPING + ".!") if words else "", is_introduced


def names_a_disease(statement: str) -> bool:
    """Whether a statement says of the patient something that is known to be a disease."""
    phrases = phrases_in(statement)
    return any(each.is_asserted and each.role is not Role.ASIDE and each.name.is_disease for each in phrases)


def gives_up(statement: str) -> bool:
    """Whether it says that there is no diagnosis to give, as "Unknown" and "I cannot tell" do."""
    says_so = (
        opens_by_declining(statement, SHORT_ANSWERS) or declines(Prose(statement, DIAGNOSES)) or is_nothing(statement)
    )
    return says_so and not names_a_disease(statement)


def has_lead(statement: str) -> bool:
    """Whether a statement asserts anything at all."""
    return any(phrase.role is Role.LEAD for phrase in phrases_in(statement))


def statements_in(text: str) -> Iterator[str]:
    """A text's sentences and the parts between its semicolons, without those under a title such as "Ruled out:"."""
    prose = Prose(text, DIAGNOSES)
    dismissed = list(governed_blocks(prose))

    def is_dismissed(span: Span) -> bool:
        last = bisect_right(dismissed, span.end, key=itemgetter(0)) - 1
        return last >= 0 and span.start < dismissed[last][1]

    for span in prose.sentences:
        if not is_dismissed(span):
            yield from filter(str.strip, _NUMBER_IN_LINE.sub(";", text[span.start : span.end]).split(";"))


def leading_statement(text: str) -> str:
    """The first diagnosis of a plain text that is known to give one, as what follows "Final Diagnosis:" is.

    An opening that only retells the findings, or only denies a disease, gives way to a diagnosis that follows it.
    """
    text = text[:LONGEST]
    if '"' in text and isinstance(field := structured(text, KEYS), str):
        text = field
    readings = (trimmed(sentence) for sentence in statements_in(text))
    statements = list(islice(((said, is_introduced) for said, is_introduced in readings if said), _MOST_SENTENCES))
    if not statements:
        return ""
    first, is_introduced = statements[0]
    is_sentence = is_introduced or any_has(Prose(first, DIAGNOSES).words()[:3], Cue.SUBJECT, Cue.TOPIC)
    if names_a_disease(first) or (has_lead(first) and not is_sentence):
        return first
    later = (said for said, follows in statements[1:] if (follows or not has_lead(first)) and names_a_disease(said))
    return next(later, first)


def diagnosis_under(text: str) -> tuple[str, bool]:
    """The leading diagnosis of what follows a title for it, and whether nothing else stands in that section."""
    stated = up_to_next_section(plain(text.lstrip()[: 2 * LONGEST])[:LONGEST])
    leading = leading_statement(stated)
    return leading, leading == stated.rstrip(".")
