"""The match of a stated diagnosis with a reference, by the part that each of its phrases plays."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import lru_cache

from bedside.scoring.diagnoses.comparison import compare
from bedside.scoring.diagnoses.names import Name, is_detail
from bedside.scoring.diagnoses.phrases import Phrase, Role, joints_of, phrases_in
from bedside.scoring.diagnoses.statements import LONGEST, gives_up, statements_in
from bedside.scoring.diagnoses.terminology import terminology
from bedside.scoring.diagnoses.verdicts import Match, best
from bedside.scoring.diagnoses.words import NOT, Word, vocabulary
from bedside.scoring.text.markup import name_key, plain, without_bullet
from bedside.scoring.text.prose import Status

_NAMES_IT = (Match.SAME, Match.MORE_SPECIFIC, Match.LACKS_QUALIFIER)
# So many letters make two words one organ's, as in "diverticulosis and diverticulitis".
_ROOT = 7
_LINKED = (Role.CAUSE, Role.COMPANION)


@dataclass(frozen=True)
class _Reference:
    """One way to name the reference. Its `parts` are the diseases of a name such as "sepsis due to pneumonia"."""

    whole: Name
    parts: tuple[Name, ...] = ()


def _details_of(phrases: Sequence[Phrase]) -> Name:
    """What the later phrases add to the diagnosis, as "type 2" and "without aura" do."""
    words: list[Word] = []
    for phrase in phrases:
        if phrase.either or phrase.role in (Role.LEAD, Role.ASIDE, Role.REMARK) or phrase.hedged:
            continue
        if phrase.is_asserted and phrase.name.is_modifier and phrase.role not in _LINKED:
            words += phrase.name.words
        elif phrase.status is Status.DENIED:
            # "Cholecystitis without gallstones" denies the stones, and not the gallbladder.
            denied = phrase.name.terms - (phrases[0].name.terms & vocabulary().sites)
            if len(denied) == 1 and (denied != phrase.name.terms or not phrase.name.is_disease):
                (term,) = denied
                words += [word._replace(terms=(NOT + term,)) for word in phrase.name.words if term in word.terms]
    return Name(tuple(words))


def _is_abbreviation(name: Name) -> bool:
    return all(map(str.isupper, name.terms))


def _is_alias(name: Name, lead: Name) -> bool:
    """Whether what stands in a reference's brackets is another name for it."""
    if _is_abbreviation(name):
        # It can stand for other diseases too, so it counts only for a name that is not known without it.
        return not lead.is_known and compare(name, lead) is not Match.OTHER
    return name.is_disease and compare(name, lead) is not Match.LESS_SPECIFIC


@lru_cache(maxsize=4096)
def _references(text: str) -> tuple[_Reference, ...]:
    """A reference under each name that it gives: its own, one in brackets, and either side of an "or"."""
    phrases = phrases_in(text, joints_of(text))
    leads = [phrase.name for phrase in phrases if phrase.role is Role.LEAD]
    as_one = Name.of(text)
    if not leads or phrases[0].role is not Role.LEAD or (terminology().named(as_one.terms) and "(" not in text):
        return (_Reference(as_one),)
    later = [each for each in phrases if each.is_asserted and each.role not in (Role.LEAD, Role.ASIDE)]
    others = [each for each in later if not each.name.is_modifier or each.role in _LINKED]
    linked = [each.name for each in others if each.role is not Role.RESTATED]
    found = []
    for lead in leads:
        own = _details_of(phrases) + lead
        whole = Name(tuple(word for name in (*linked, own) for word in name.words))
        found.append(_Reference(whole, (own, *linked) if linked else ()))
    aliases = (each.name for each in others if each.role is Role.RESTATED and not linked)
    return (*found, *(_Reference(alias) for alias in aliases if _is_alias(alias, leads[0])))


def _together(lead: Name, phrase: Phrase, reference: Name) -> Match:
    """The match of the lead and one more phrase as one name, as in "anemia due to iron deficiency"."""
    left_over = (lead.terms | phrase.name.terms) - reference.terms
    needs_its_noun = phrase.role is not Role.CAUSE and not phrase.name.is_modifier
    sites = vocabulary().sites
    moves_site = phrase.name.terms & sites and left_over & sites and not phrase.name.terms & sites <= lead.terms
    if moves_site or (needs_its_noun and phrase.name.head & left_over):
        return Match.OTHER
    modifiers = Name(tuple(word for word in phrase.name.words if word.terms))
    return compare(modifiers + lead, reference)


def _is_akin(one: Name, other: Name) -> bool:
    """Whether the first is no rival to the second: a symptom, a broader name, or a disease of the same organ."""
    shared = (one.terms & other.terms) & (vocabulary().sites | vocabulary().classes["causes"])
    has_root = any(first[:_ROOT] == second[:_ROOT] for first in one.head for second in other.head & vocabulary().sites)
    return (
        (bool(one.core.diseases) and not one.is_disease)
        or one.is_modifier
        or bool(shared)
        or has_root
        or not terminology().filed_under(other.core.diseases).isdisjoint(one.core.diseases)
    )


def _rivals(phrases: Sequence[Phrase]) -> int:
    """How many diseases follow the lead with nothing but a comma or "and"."""
    return sum(
        each.role in (Role.LISTED, Role.JOINED) and each.is_asserted and each.name.is_disease for each in phrases
    )


def _as_later_phrase(phrase: Phrase, phrases: Sequence[Phrase], lead: Name, found: Match) -> Match:
    """What it counts for that a phrase after the lead has this match."""
    if phrase.role is Role.ASIDE or phrase.name.terms & vocabulary().classes["incidental"]:
        return Match.NOT_CHOSEN
    if phrase.role in (Role.LISTED, Role.JOINED):
        if phrase.hedged or phrase.either or _rivals(phrases) > 1:
            return Match.NOT_CHOSEN
        if not phrase.name.is_disease:
            return found
        return found if _is_akin(lead, phrase.name) else Match.NOT_LEADING
    if (
        phrase.role in (Role.RESTATED, Role.REMARK)
        and (phrase.hedged or phrase.either)
        and not _is_akin(lead, phrase.name)
    ):
        return Match.NOT_CHOSEN
    return Match.NOT_LEADING if phrase.hedged or phrase.either or phrase.role is Role.REMARK else found


def _of_choices(choices: Sequence[Name], reference: Name) -> Match:
    """A choice between diseases is right only if each is."""
    matches = [compare(choice, reference) for choice in choices]
    worst = max(matches, key=lambda each: each.rank)
    # A choice that the terminology lacks may be another name for the one beside it.
    may_be_one = all(each in (*_NAMES_IT, Match.RELATED) for each in matches) and not all(
        each.is_known for each in choices
    )
    if worst in _NAMES_IT or may_be_one:
        return worst
    if matches[0] in _NAMES_IT:
        return Match.FIRST_CHOICE
    return Match.NOT_CHOSEN if any(each in _NAMES_IT for each in matches) else worst


def _is_only_denied(phrases: Sequence[Phrase], reference: Name) -> bool:
    is_denied = any(not each.is_asserted and compare(each.name, reference) is Match.SAME for each in phrases)
    return is_denied and not any(each.is_asserted and compare(each.name, reference).is_same for each in phrases)


def _of_later_phrases(phrases: Sequence[Phrase], lead: Name, alone: Match, reference: Name) -> Iterator[Match]:
    """What each phrase after the lead says for the answer. The lead `alone` has the given match."""
    # After a symptom or a broader name, it is a later phrase that says which disease is meant.
    is_vague = alone is Match.LESS_SPECIFIC or not lead.is_disease
    for phrase in phrases:
        is_in_lead = phrase.role is Role.LEAD or (phrase.name.is_modifier and phrase.role not in _LINKED)
        # "MS" after "mitral stenosis" is that, whatever else it can mean.
        abbreviates_lead = phrase.role is Role.RESTATED and _is_abbreviation(phrase.name) and lead.is_known
        if is_in_lead or not phrase.is_asserted or (abbreviates_lead and not is_vague):
            continue
        found, joined = compare(phrase.name, reference), _together(lead, phrase, reference)
        if joined in _NAMES_IT and joined.rank < alone.rank:
            found = best([found, joined])
        if found.is_same or (found in _NAMES_IT and (is_vague or found is joined)):
            yield _as_later_phrase(phrase, phrases, lead, found)
        elif (
            phrase.role in (Role.CAUSE, Role.RESTATED)
            and found.is_undecided
            and (is_vague or found is not Match.UNKNOWN)
        ):
            yield Match.RELATED


def _has_spread_there(lead: Name, phrases: Sequence[Phrase], reference: Name) -> bool:
    """Whether a cancer is said to come from another organ, as in "metastatic liver cancer from the colon"."""
    words = vocabulary()
    causes = (each.name for each in phrases if each.role is Role.CAUSE and each.is_asserted)
    is_metastatic = set(words.terms_of("metastatic")) <= lead.terms - reference.terms
    return is_metastatic and any((cause.terms - reference.terms) & words.sites for cause in causes)


def _of_phrases(phrases: Sequence[Phrase], reference: Name) -> Match:
    """The match of a statement with one name."""
    if _is_only_denied(phrases, reference):
        return Match.NOT_ASSERTED
    leads = [phrase for phrase in phrases if phrase.role is Role.LEAD]
    if not leads:
        return Match.NOTHING
    details = _details_of(phrases)
    if leads[0].either:
        choices = [each for each in phrases if each.either and each.role in (Role.LEAD, Role.LISTED)]
        return _of_choices([details + each.name for each in choices], reference)
    lead = details + leads[0].name
    plainly, alone = compare(leads[0].name, reference), compare(lead, reference)
    if alone is Match.CONTRADICTS:
        return alone
    if plainly.is_same:
        return Match.RELATED if _has_spread_there(lead, phrases, reference) else plainly
    is_moved = (
        plainly is Match.OTHER and leads[0].name.is_known and details.terms & reference.terms & vocabulary().sites
    )
    if is_moved and alone.is_same:
        alone = Match.RELATED  # As in "vitreous detachment, retina attached".
    return best([alone, *_of_later_phrases(phrases, lead, alone, reference)])


def _match(phrases: Sequence[Phrase], reference: _Reference) -> Match:
    whole = _of_phrases(phrases, reference.whole)
    if whole.is_same or not reference.parts:
        return whole
    parts = [_of_phrases(phrases, part) for part in reference.parts]
    if all(part.is_same for part in parts):
        return Match.SAME
    if any(part in _NAMES_IT for part in parts) and whole is not Match.CONTRADICTS:
        lacks_details = parts[0] in _NAMES_IT and all(all(map(is_detail, part.terms)) for part in reference.parts[1:])
        return Match.LACKS_QUALIFIER if lacks_details else Match.RELATED
    return whole if whole is Match.CONTRADICTS else best([whole, parts[0]])


def as_statement(text: str) -> str:
    """A diagnosis as one plain line, without its bullet or its full stop."""
    return without_bullet(" ".join(plain(text[: 2 * LONGEST]).split()))[:LONGEST].rstrip(". ")


def match(diagnosis: str, reference: str, synonyms: Sequence[str] = ()) -> Match:
    """The match of one stated diagnosis with a reference, which may have other names that a user gave."""
    said = as_statement(diagnosis)
    if not said or (name_key(said) != name_key(reference) and gives_up(said)):
        return Match.NOTHING
    matches: list[Match] = []
    for name in map(as_statement, (reference, *synonyms)):
        if name_key(said) == name_key(name):
            return Match.SAME
        phrases = phrases_in(said, joints_of(name))
        found = best([_match(phrases, each) for each in _references(name)])
        # A synonym that the terminology lacks must not unsettle what the reference itself decides.
        if not matches or found is not Match.UNKNOWN:
            matches.append(found)
    return best(matches)


def diagnosed_phrases(statement: str) -> list[Phrase]:
    """The phrases that a statement puts forward as the diagnosis, as its cause or as its companion.

    Of a choice, that is the first. A bare list of three diseases or more has none.
    """
    phrases = phrases_in(statement)
    leads = [phrase for phrase in phrases if phrase.role is Role.LEAD]
    is_bare_list = all(each.role is Role.LISTED and not each.name.is_general for each in phrases[1:])
    if not leads or (is_bare_list and _rivals(phrases) > 1):
        return []
    if leads[0].either:
        return leads[:1]
    later = (each for each in phrases if each.is_asserted and each.role is not Role.LEAD)
    return [leads[0], *(each for each in later if _as_later_phrase(each, phrases, leads[0].name, Match.SAME).is_same)]


def is_named_in(text: str, reference: str) -> bool:
    """Whether any sentence of a text, such as the report of a test, asserts the disease or a form of it."""
    name = as_statement(reference)
    wanted, joints = [each.whole for each in _references(name)], joints_of(name)
    phrases = (phrase for said in statements_in(plain(text)) for phrase in phrases_in(said[:LONGEST], joints))
    for phrase in (each for each in phrases if each.is_asserted):
        # The second is for "features of sarcoidosis".
        for said in (phrase.name, Name(tuple(phrase.name.noun_groups[-1]))):
            if any(compare(said, each).is_same for each in wanted):
                return True
    return False
