"""Whether one name is the same disease as another, or a form of it.

The answer must account for every term of the reference, with that term or by being a form of what the terms name.
What the answer adds must then leave it that disease. Where it accounts for less, the terminology decides between
another disease and one that cannot be told.
"""

from functools import lru_cache

from bedside.scoring.diagnoses.abbreviations import spelt_out
from bedside.scoring.diagnoses.names import Name, Terms, is_detail, respelt
from bedside.scoring.diagnoses.terminology import COMMON, INFECTION, Diseases, essential, key_of, terminology
from bedside.scoring.diagnoses.verdicts import Match, best
from bedside.scoring.diagnoses.words import NOT, STAGE, terms_in, vocabulary

# Pseudogout is not gout, nor is pre-eclampsia eclampsia.
_NOT_THE_THING = ("pseudo", "pre", "post", "para")
_SHORTEST_CLIPPED = 5
_DISEASE_ENDINGS = ("itis", "osis", "oma", "ia")


@lru_cache(maxsize=8192)
def compare(answer: Name, reference: Name) -> Match:
    """The match of two names, each read in whichever way suits the answer best."""
    reference = respelt(reference, answer.words)
    answer = respelt(answer, reference.words)
    if not answer.terms:
        return Match.NOTHING
    return best([_compare(one, other) for one in spelt_out(answer, reference) for other in spelt_out(reference, one)])


def _term(word: str) -> str:
    return vocabulary().terms_of(word)[0]


def _accounted_for(answer: Name, reference: Name) -> tuple[Terms, Terms]:
    """The terms of the reference that the answer accounts for, and those of the answer that do so."""
    covered = used = answer.terms & reference.terms
    table = terminology()
    for terms, diseases in answer.fullest.items():
        # Of a name that a common and a rare disease share, only the common one tells what it is a form of.
        usual = frozenset(each for each in diseases if table.has_flag(each, COMMON)) or diseases
        kinds = diseases if terms & vocabulary().classes["apart"] else diseases | table.kinds(usual)
        for wanted, named in reference.known.items():
            # A known name is more than its parts: not every immune disease with purpura is "immune purpura".
            if reference.is_known and not wanted & reference.head:
                continue
            if not kinds.isdisjoint(named) or (
                wanted == reference.core.terms and _is_filed_under(answer, terms, reference)
            ):
                covered, used = covered | wanted, used | (terms if wanted & reference.head else frozenset())
    return covered, used


def _is_filed_under(answer: Name, terms: Terms, reference: Name) -> bool:
    """MeSH's tree is trusted where the noun stays, as from "hip fracture" to "femoral neck fracture"."""
    has_noun = bool(terms & answer.head & reference.head - vocabulary().sites)
    return has_noun and not terminology().in_mesh_under(answer.known[terms]).isdisjoint(reference.core.diseases)


def _contradicts(term: str, added: Terms) -> bool:
    """Whether something that the answer adds excludes a term that it lacks."""
    if any(term in row and not row.isdisjoint(added) for row in vocabulary().contrasts):
        return True
    opposites = {NOT + term, term.removeprefix(NOT), term.replace("hyper", "hypo", 1), term.replace("hypo", "hyper", 1)}
    if not opposites.isdisjoint(added):
        return True
    if term.isdigit():
        return any(map(str.isdigit, added))
    return (
        len(term) == 1
        and term.isascii()
        and any(len(other) == 1 and other.isascii() and other.isalpha() for other in added)
    )


def _may_be_left_out(term: str, answer: Name, reference: Name) -> bool:
    words, table = vocabulary(), terminology()
    if (
        term == INFECTION
        and (diseases := table.by_key(key_of(essential(reference.terms))))
        and not table.is_infectious(diseases)
    ):
        return False
    if term in words.generic:
        # "Cushing disease" and "Cushing syndrome" are two things, and so are "lung disease" and "lung infection".
        both_exact = table.by_key(key_of(answer.terms)) and table.by_key(key_of(reference.terms))
        is_another = (
            both_exact and answer.terms & words.generic and not _is_under(answer.core.diseases, reference.core.diseases)
        )
        return term not in essential(reference.terms) and not is_another
    if term.startswith(STAGE):
        return not any(other.startswith(STAGE) for other in answer.terms)
    if term.startswith(NOT):
        return False
    if term in words.classes["ages"]:
        # The case tells the age. But with a single noun it is often another disease, as "neonatal lupus" is.
        return len(essential(reference.terms)) > 2 and answer.terms <= reference.terms
    if term == _term("acute"):
        # An inflammation is taken to be acute unless it is called chronic, and so is what has no chronic form.
        if answer.noun_groups[0][-1].text.casefold().endswith(("itis", "炎")):
            return True
        rest = Name(tuple(word for word in reference.words if term not in word.terms))
        if reference.is_known and answer.is_known and not rest.core.diseases:
            return False  # Without the word it names nothing, as with "acute stress disorder".
        chronic = rest + Name.of("chronic")
        return not any(_term("chronic") in terms and terms & reference.head for terms in chronic.known)
    if term == _term("primary") and _term("cancer") in reference.terms:
        return _term("metastatic") not in answer.terms
    is_graded_otherwise = (
        bool((answer.terms - reference.terms) & words.classes["grades"]) and term in words.classes["grades"]
    )
    return term in words.classes["minor"] and term not in reference.core.terms and not is_graded_otherwise


def _has_another_noun(answer: Name, used: Terms) -> bool:
    """Whether the words that match only describe something else, as in "torsion of the testicular appendage"."""
    words = vocabulary()
    harmless = words.generic | words.classes["trailing"] | words.sites
    for place, group in enumerate(answer.noun_groups):
        if place and not any(used.intersection(word.terms) for word in group):
            continue
        for word in reversed(group):
            if used.issuperset(word.terms):
                break
            if not all(
                is_detail(term) or term in harmless | used or any(map(str.isdigit, term)) for term in word.terms
            ):
                return True
    return False


def _is_known_to_differ(answer: Name, used: Terms) -> bool:
    """Whether the terminology has a longer name that is no form of the shorter, as "systemic sclerosis" would be."""
    words, table = vocabulary(), terminology()
    for terms, diseases in answer.fullest.items():
        shorter = answer.known.get(terms & used, frozenset())
        # An added site is harmless if the terminology files the longer name beside the shorter, and not far from it.
        is_beside = any(table.parents(one) & table.filed_under(shorter) for one in diseases) and not used & words.sites
        harmless = words.generic | words.sites if is_beside else words.generic
        adds = not all(is_detail(term) or term in harmless for term in terms - used)
        if adds and shorter and table.filed_under(diseases).isdisjoint(shorter):
            return True
    return False


def _is_elsewhere(answer: Name, reference: Name, used: Terms) -> bool:
    """Whether the noun belongs to another organ than the reference's, as in "breast cancer in the lung"."""
    sites, words = vocabulary().sites, [word for group in answer.noun_groups for word in group]
    noun = next((place for place, word in enumerate(words) if reference.head.issubset(word.terms)), 0)
    before, after = terms_in(words[:noun]) & sites, terms_in(words[noun + 1 :]) & sites & reference.terms
    return bool(before and after) and before.isdisjoint(used & reference.terms)


def _is_another_malignancy(answer: Name, reference: Name) -> bool:
    """An organ's "cancer" is mostly meant as its own carcinoma, and then a lymphoma or a secondary is not that."""
    if _term("cancer") not in reference.head:
        return False
    is_carcinoma = any(term == _term("cancer") or "carcinom" in term or term.isupper() for term in answer.terms)
    is_secondary = _term("secondary") in answer.terms - reference.terms
    return is_secondary or (not is_carcinoma and answer.core.diseases.isdisjoint(reference.core.diseases))


def _is_at_a_sibling_site(answer: Name, reference: Name) -> bool:
    """Whether it has another site, and is a form of only the wider of the reference's meanings.

    "Gallstones" may be any biliary stones or those of the gallbladder. A stone in the bile duct is only the first.
    """
    sites, meanings = vocabulary().sites, reference.core.diseases
    moves = (answer.terms - reference.terms) & sites and (reference.terms - answer.terms) & sites
    above = terminology().kinds(answer.core.diseases)
    return bool(moves and meanings & above and meanings - above) and answer.core.diseases.isdisjoint(meanings)


def _changes_the_noun(answer: Name, reference: Name, used: Terms) -> bool:
    """Whether it puts a word of its own to a noun such as "depression", which many unlike things are called."""
    words = vocabulary()
    nouns = {term for term in essential(reference.terms) if not is_detail(term)}
    harmless = words.generic | words.classes["trailing"] | words.classes["causes"] | words.classes["circulation"]
    # The terminologies file pulmonary hypertension under hypertension, so they cannot vouch for a site.
    own = answer.terms - reference.terms - harmless - (used - words.sites)
    return bool(nouns) and nouns <= words.classes["equivocal"] and not all(map(is_detail, own))


def _is_behind_a_prefix(added: Terms, unsaid: Terms) -> bool:
    """Whether it has a term of the reference, or its start, only behind a prefix: "pseudogout", "post-polio"."""
    rests = {term.removeprefix(prefix) for term in added for prefix in _NOT_THE_THING if term.startswith(prefix)}
    return any(
        term.lower() == rest or (len(rest) >= _SHORTEST_CLIPPED and term.startswith(rest))
        for term in unsaid
        for rest in rests
    )


def _lists_diseases(answer: Name, used: Terms) -> bool:
    """Whether several other diseases are run together with it, with nothing between them."""
    others = (word for word in answer.words if not used.issuperset(word.terms) and word.text.endswith(_DISEASE_ENDINGS))
    return sum(Name((word,)).is_disease for word in others) > 1


def _may_be_another_disease(answer: Name, reference: Name, used: Terms) -> bool:
    """Whether an answer that accounts for the reference has more in it, which may make it something else."""
    return (
        _is_elsewhere(answer, reference, used)
        or _is_at_a_sibling_site(answer, reference)
        or _is_another_malignancy(answer, reference)
        or _has_another_noun(answer, used)
        or _changes_the_noun(answer, reference, used)
        or _is_known_to_differ(answer, used)
    )


def _compare(answer: Name, reference: Name) -> Match:
    if answer.terms == reference.terms:
        return Match.SAME
    words = vocabulary()
    covered, used = _accounted_for(answer, reference)
    lacking, added = reference.terms - covered, answer.terms - reference.terms
    unsaid = essential(reference.terms) - answer.terms
    is_synonym = not answer.core.diseases.isdisjoint(reference.core.diseases)
    # Synonyms may have opposite words. But two names that differ in nothing else are two diseases, even where a
    # terminology has run them together.
    contested = lacking if is_synonym and len(unsaid | added) > 2 else unsaid | lacking
    if any(_contradicts(term, added) for term in contested):
        return Match.CONTRADICTS
    if _is_behind_a_prefix(added, unsaid):
        return Match.OTHER
    lacking = frozenset(term for term in lacking if not _may_be_left_out(term, answer, reference))
    lacks_only_qualifiers = all(is_detail(term) and len(term) > 1 and not term.isdigit() for term in lacking)
    if not (used and lacks_only_qualifiers) or lacking & reference.head:
        return _unmatched(answer, reference)
    if (added - used) & words.classes["disclaiming"] or _lists_diseases(answer, used):
        return Match.OTHER
    is_renamed = is_synonym and added <= answer.core.terms | words.generic
    is_dormant = not is_renamed and not added.isdisjoint(words.classes["dormant"])
    if is_dormant or _may_be_another_disease(answer, reference, used):
        return Match.RELATED
    if lacking:
        # "Social anxiety disorder" does not merely lack "generalized".
        harmless = words.generic | words.sites | words.classes["trailing"]
        if answer.head.isdisjoint(reference.head):
            harmless |= used  # They stand in for the reference's noun.
        return Match.LACKS_QUALIFIER if all(map(is_detail, added - harmless)) else Match.RELATED
    return Match.SAME if not added or is_renamed else Match.MORE_SPECIFIC


def _is_under(lower: Diseases, upper: Diseases) -> bool:
    return not terminology().filed_under(lower).isdisjoint(upper)


def _unmatched(answer: Name, reference: Name) -> Match:
    """The match of an answer that does not account for the reference."""
    words, table = vocabulary(), terminology()
    (_, given), (_, wanted) = answer.core, reference.core
    if not (given and wanted) or any(not name.is_known and not name.is_disease for name in (answer, reference)):
        return Match.UNKNOWN
    if _is_under(given, wanted) and not (answer.terms - reference.terms) & words.classes["apart"]:
        return Match.RELATED
    if _is_under(wanted, given):
        if not answer.is_known:
            return Match.RELATED
        # The next broader name, in other words, is often what a clinician calls the disease.
        is_parent = any(table.parents(disease) & given for disease in wanted)
        says_less = essential(answer.terms) < essential(reference.terms)
        own_words = [word for word in answer.words if essential(answer.core.terms).intersection(word.terms)]
        is_close = is_parent and not says_less and len(own_words) > 1
        if is_close:
            return Match.RELATED
        return Match.LESS_SPECIFIC if given & (table.kinds(wanted) | table.in_mesh_under(wanted)) else Match.OTHER
    shared = {term for term in answer.terms & reference.terms if not is_detail(term)} - words.generic
    if answer.is_known and reference.is_known:
        # As "chronic kidney disease" is beside "chronic kidney failure".
        says_no_other = all(term in reference.terms | words.generic or term.startswith(STAGE) for term in answer.terms)
        return Match.RELATED if says_no_other else Match.OTHER
    return Match.RELATED if shared - {_term("inflammation")} else Match.OTHER
