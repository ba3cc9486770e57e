"""A statement of a diagnosis, divided into the phrases that name something, each with the part that it plays."""

from collections.abc import Iterable, Iterator, Sequence, Set
from dataclasses import dataclass, replace
from enum import Enum, auto
from functools import lru_cache
from itertools import pairwise, zip_longest

from bedside.scoring.diagnoses.initials import all_initials
from bedside.scoring.diagnoses.names import Name, is_detail
from bedside.scoring.diagnoses.terminology import terminology
from bedside.scoring.diagnoses.words import base_form, is_chinese, vocabulary
from bedside.scoring.patterns import deferred
from bedside.scoring.text.assertion import DENIALS, mentions_in
from bedside.scoring.text.lexicon import DIAGNOSES, Cue
from bedside.scoring.text.prose import VERBS, Mention, Place, Prose, Status, Word, any_has

_SIGNS = frozenset({Cue.COMMA, Cue.BREAK, Cue.FIELD, Cue.OPEN, Cue.CLOSE})
GOVERNING = DENIALS | {
    *(Cue.DOUBTS, Cue.FORESEES, Cue.RECALLS, Cue.RELATIVE, Cue.IF, Cue.UNLESS, Cue.HEDGES, Cue.CONCEDES, Cue.DECLINES),
    *(Cue.DENIED, Cue.PAST, Cue.FORESEEN, Cue.IN_RELATIVE),
}
_JOINING = VERBS | {
    *(Cue.AND, Cue.OR, Cue.LINKS, Cue.TURN, Cue.THEN, Cue.EXCEPT, Cue.THAT, Cue.ASIDE, Cue.INTRODUCES, Cue.RESTATES),
    *(Cue.DIAGNOSIS, Cue.CONCLUDES),
}
_OPENS_REMARK = frozenset({Cue.TURN, Cue.THEN, Cue.EXCEPT, Cue.THAT, Cue.IF, Cue.UNLESS, Cue.VERB, Cue.PREPOSITION})
_LAST_TOKEN = deferred(r"(?r)(\p{Han}|[^\W\p{Han}]++),?[ -]?$")
_NEXT_TOKEN = deferred(r"\.?[ -]?(\p{Han}|[^\W\p{Han}]++)")
_NEARBY = 40
_BRACKETS_BETWEEN_WORDS = deferred(r" ?[(\[（][^()\[\]（）]*+[)\]）][ -]?")


class Role(Enum):
    """How a phrase stands to the diagnosis."""

    LEAD = auto()
    """The diagnosis itself, or one of the choices for it."""
    RESTATED = auto()
    """Another name for it, or a closer one: "(shingles)", "likely viral"."""
    CAUSE = auto()
    COMPANION = auto()
    """After "with" or "causing"."""
    JOINED = auto()
    """After "and"."""
    LISTED = auto()
    """After a comma alone."""
    REMARK = auto()
    """In a clause that explains: "which has led to ..."."""
    ASIDE = auto()
    """The patient's background, or the differential."""


@dataclass(frozen=True, kw_only=True)
class Phrase:
    name: Name
    start: int
    end: int
    role: Role
    status: Status
    hedged: bool
    either: bool = False
    """It is one of several choices, as in "A or B"."""

    @property
    def is_asserted(self) -> bool:
        return self.status is Status.ASSERTED


def _joint(text: str, word: Word) -> str:
    """A word with its two neighbours, as the terminology lists the joints of its names."""
    before = _LAST_TOKEN.search(text, max(word.start - _NEARBY, 0), word.start)
    after = _NEXT_TOKEN.match(text, word.end)
    spelt = text[word.start : word.end]
    if after and is_chinese(spelt):
        return spelt + after[1]  # A Chinese name may open with one, and then follow any character.
    return " ".join(map(base_form, (before[1] if before else "", spelt, after[1]))) if after else ""


def _divides(text: str, word: Word) -> bool:
    spelt = text[word.start : word.end]
    if spelt == "–" and text[word.start - 1 : word.start].isalpha() and text[word.end : word.end + 1].isupper():
        return False  # "Guillain–Barré"
    if word.has(_SIGNS):
        return True
    if "-" in (text[word.start - 1 : word.start], text[word.end : word.end + 1]) and not word.has(DENIALS):
        return False  # "May-Thurner", "graft-versus-host"
    if spelt.isupper() and len(spelt) == 2 and (terminology().by_key(spelt) or spelt in vocabulary().shorthand):
        return False  # "AS" is aortic stenosis.
    if word.has(GOVERNING | _JOINING):
        return True
    return Cue.PREPOSITION in word.cues and spelt.casefold() not in {*vocabulary().prepositions, "like"}


def _dividers(prose: Prose, joints: Set[str]) -> list[Word]:
    """The signs and cue words that stand between names, and not inside one."""
    text = prose.text
    inside = set[int]()
    if is_chinese(text):
        words = vocabulary().single_words(text)
        inside = {
            place for word in words if word.terms and is_chinese(word.text) for place in range(word.start + 1, word.end)
        }
    return [
        word
        for word in prose.words()
        if _divides(text, word)
        and inside.isdisjoint((word.start, word.end))
        and (joint := _joint(text, word)) not in joints
        and terminology().joints.isdisjoint((joint, joint[joint.find(" ") :]))
    ]


def joints_of(name: str) -> frozenset[str]:
    """The cue words inside a reference that are part of its name, as the 有 of 有机磷中毒 is, with their neighbours."""
    between_names = _SIGNS | {Cue.LINKS, Cue.AND, Cue.OR, Cue.DENIES_PHRASE, Cue.ASIDE}
    inner = (word for word in _dividers(Prose(name, DIAGNOSES), frozenset()) if not word.has(between_names))
    return frozenset(_joint(name, word) for word in inner) - {""}


def _is_adverb(name: Name) -> bool:
    """As in "has been effectively excluded", where it must not come between a cue and its disease."""
    return (
        name.is_modifier
        and all(word.text.endswith("ly") for word in name.words)
        and not any(map(is_detail, name.terms))
    )


def _stretches(prose: Prose, joints: Set[str]) -> Iterator[tuple[Place, list[Word]]]:
    """Each stretch that has terms, with the dividers before it."""
    text, start = prose.text, 0
    before: list[Word] = []
    for divider in (*_dividers(prose, joints), Word(len(text), len(text))):
        name = Name.of(text[start : divider.start])
        if name.terms and not _is_adverb(name):
            # A preposition before it belongs to the sentence, as in "excluded by CT".
            first = next(
                word for word in name.words if word.terms or word.text.casefold() not in vocabulary().prepositions
            )
            yield Place(name, start + first.start, start + name.words[-1].end), before
            before = []
        before.append(divider)
        start = divider.end


def _sets_aside(dividers: Sequence[Word]) -> bool:
    """As "in a patient with" does, and a title such as "less likely:"."""
    is_title = any(word.has(GOVERNING) and Cue.FIELD in mark.cues for word, mark in pairwise(dividers))
    return is_title or any_has(dividers, Cue.ASIDE)


def _role_after(dividers: Sequence[Word], earlier: Role) -> Role:
    """The role of a phrase after these dividers, if the phrase before it had the `earlier` one."""
    if earlier is Role.ASIDE or _sets_aside(dividers):
        return Role.ASIDE
    if earlier is Role.REMARK or (any_has(dividers, Cue.FIELD) and any_has(dividers, Cue.VERB)):
        return Role.REMARK
    for word in reversed(dividers):
        if Cue.LINKS in word.cues:
            return Role.CAUSE if Cue.CAUSE in word.cues else Role.COMPANION
    if any_has(dividers, Cue.RESTATES, Cue.INTRODUCES) and not any_has(dividers, Cue.TURN, Cue.THAT):
        return Role.RESTATED
    if any(word.has(_OPENS_REMARK) for word in dividers):
        return Role.REMARK
    if any_has(dividers, Cue.OR) and not any_has(dividers, Cue.OPERATOR):
        return earlier
    if any_has(dividers, Cue.OPEN, Cue.FIELD, Cue.COPULA):
        return Role.RESTATED
    if any_has(dividers, Cue.AND, Cue.OR):
        return earlier if earlier in (Role.CAUSE, Role.COMPANION) else Role.JOINED
    return Role.LISTED


def _mark_choices(phrases: list[Phrase], role: Role) -> None:
    """Mark the phrases before an "or" as choices, back to the one that began the list."""
    for place in reversed(range(len(phrases))):
        phrase = phrases[place]
        if phrase.role is Role.RESTATED and role is not Role.RESTATED:
            continue
        phrases[place] = replace(phrase, either=True)
        if phrase.role is not Role.LISTED or phrase.name.is_modifier:
            return


def _describes_next(phrase: Phrase, following: Phrase) -> bool:
    """Whether a phrase such as "acute" or "viral" waits for the noun of the phrase that follows it."""
    goes_on = following.role in (Role.LISTED, Role.JOINED) or (following.either and phrase.either)
    if not (goes_on and phrase.name.is_modifier and phrase.is_asserted and following.is_asserted):
        return False
    return len(following.name.words) > 1 or following.name.is_modifier or not phrase.name.core.diseases


def _with_modifiers_joined(phrases: Sequence[Phrase]) -> Iterator[Phrase]:
    """Make one phrase of "acute, severe asthma", and two whole ones of "viral or bacterial meningitis"."""
    waiting: list[Phrase] = []
    for phrase, following in zip_longest(phrases, phrases[1:]):
        may_open = bool(waiting) or phrase.role in (Role.LEAD, Role.CAUSE, Role.COMPANION)
        if may_open and following and _describes_next(phrase, following):
            waiting.append(phrase)
            continue
        if waiting and phrase.either:
            noun = Name(phrase.name.words[1:])
            yield from (replace(each, name=each.name + noun) for each in waiting)
        elif waiting:
            name = Name(tuple(word for each in (*waiting, phrase) for word in each.name.words))
            phrase = replace(phrase, name=name, start=waiting[0].start, role=waiting[0].role)
        waiting = []
        yield phrase


def _abbreviates(letters: str, name: Name) -> bool:
    if len(letters) < 2 or not letters.isupper():
        return False
    return letters in all_initials([word.text for word in name.words], terminology().words)


def _goes_on(before: Name, after: Name, whole: Name) -> bool:
    """Whether the words after brackets belong to the name before them, and are no comment on it."""
    if not before.is_disease or after.is_modifier or _tells_its_state(after):
        return True
    # Chinese may put nothing between two diagnoses.
    are_two = is_chinese(after.words[0].text) and after.is_disease and not whole.is_known
    return not are_two and not whole.core.terms <= before.terms


def _across_brackets(text: str, phrases: Sequence[Phrase]) -> list[Phrase]:
    """Make one phrase of a name that has brackets inside it, as "pulmonary (arterial) hypertension" has.

    A name in such brackets stands for the words before them alone, so it takes on those that follow.
    """
    joined: list[Phrase] = []
    for phrase in phrases:
        openings = (each for each in joined if _BRACKETS_BETWEEN_WORDS.fullmatch(text, each.end, phrase.start))
        if (opening := next(openings, None)) and opening.status is phrase.status:
            before = " ".join(word.text for word in opening.name.words)
            name = Name.of(f"{before} {text[phrase.start : phrase.end]}")
            if _goes_on(opening.name, phrase.name, name):
                place = joined.index(opening)
                inside = [
                    each for each in joined[place + 1 :] if not _abbreviates(each.name.words[0].text, opening.name)
                ]
                joined[place:] = [
                    replace(opening, name=name, end=phrase.end, either=opening.either or phrase.either),
                    *(
                        each if each.name.is_modifier else replace(each, name=each.name + phrase.name)
                        for each in inside
                    ),
                ]
                continue
        joined.append(phrase)
    return joined


def _spelt_out_by(name: Name, meaning: Name) -> Name | None:
    """The name with the meaning in place of its last word, if that word abbreviates the meaning."""
    is_spelt_out = _abbreviates(name.words[-1].text, meaning) and meaning.is_known and meaning.is_disease
    return Name(name.words[:-1]) + meaning if is_spelt_out else None


def _tells_its_state(name: Name) -> bool:
    """Whether it only says that a disease is not there, or not now, as "carrier" and "old, healed" do."""
    classes = vocabulary().classes
    states = name.terms & (classes["disclaiming"] | classes["dormant"])
    return bool(states) and all(map(is_detail, name.terms - states))


def _with_glosses_joined(phrases: Iterable[Phrase]) -> list[Phrase]:
    """Take into a name what decides its meaning just after it: "MS (mitral stenosis)", "thalassemia, trait"."""
    joined: list[Phrase] = []
    for phrase in phrases:
        holds = phrase.status in (Status.ASSERTED, Status.PAST) and not phrase.either
        if joined and holds and phrase.role in (Role.RESTATED, Role.LISTED):
            last = joined[-1]
            is_state = _tells_its_state(phrase.name)
            if name := (phrase.name + last.name if is_state else _spelt_out_by(last.name, phrase.name)):
                joined[-1] = replace(last, name=name, end=phrase.end)
                continue
        joined.append(phrase)
    return joined


class _Sentence:
    """The phrases of a sentence, as far as they have been added."""

    def __init__(self, text: str) -> None:
        self.phrases: list[Phrase] = []
        self._is_chinese = is_chinese(text)
        # The role from which the next phrase goes on, which is None until there is a lead.
        self._role: Role | None = None
        self._outside_brackets: list[Role | None] = []

    def _past_brackets(self, dividers: list[Word]) -> list[Word]:
        """The dividers after any closing bracket. What follows one goes on from what stood before the aside."""
        start = 0
        for place, divider in enumerate(dividers):
            if Cue.OPEN in divider.cues:
                self._outside_brackets.append(self._role)
            elif Cue.CLOSE in divider.cues and self._outside_brackets:
                self._role, start = self._outside_brackets.pop(), place + 1
        return dividers[start:]

    def _takes_the_lead(self, mention: Mention, dividers: list[Word]) -> bool:
        """As COPD does in "Asthma is possible, but COPD is most likely"."""
        is_preferred = any_has(dividers, Cue.TURN) and any_has([*dividers, *mention.after[:3]], Cue.CHOOSES)
        leads = (phrase for phrase in self.phrases if phrase.role is Role.LEAD)
        return is_preferred and mention.status is Status.ASSERTED and all(phrase.hedged for phrase in leads)

    def _follows_a_comment(self, dividers: list[Word]) -> bool:
        """In "gout, hard to tell from cellulitis", the link belongs to the comment and not to the diagnosis."""
        last = self.phrases[-1]
        is_clinical = last.name.is_known or any(
            is_detail(term) or term in vocabulary().sites for term in last.name.terms
        )
        is_comment = last.role in (Role.LISTED, Role.RESTATED) and not is_clinical
        return is_comment and self._role is last.role and not self._is_chinese and not any_has(dividers, *_SIGNS)

    def _follows_a_label(self, dividers: list[Word]) -> bool:
        """In "gout (my next thought: cellulitis)", the words before the colon say what the second disease is."""
        last = self.phrases[-1]
        is_label = last.role in (Role.LISTED, Role.RESTATED) and not (last.name.is_known or last.name.is_modifier)
        return is_label and any_has(dividers, Cue.FIELD) and not any_has(dividers, Cue.OPEN, Cue.RESTATES)

    def _opens_a_comment(self, mention: Mention) -> bool:
        """In "pulmonary edema (pneumonia was my first thought)", the second disease is no other name for the first."""
        is_subject = any_has(mention.after[:1], *VERBS) and not any_has(
            mention.after[:4], Cue.CHOOSES, Cue.DIAGNOSIS, Cue.TOPIC
        )
        return is_subject and not self._is_chinese and self.phrases[-1].name.is_disease

    def _role_of(self, mention: Mention, dividers: list[Word]) -> Role:
        if self._role is None:
            return Role.LEAD if mention.status is Status.ASSERTED and not _sets_aside(dividers) else Role.ASIDE
        role = _role_after(dividers, self._role)
        if role in (Role.CAUSE, Role.COMPANION, Role.RESTATED) and self._follows_a_comment(dividers):
            return Role.REMARK
        if role is Role.RESTATED and (self._opens_a_comment(mention) or self._follows_a_label(dividers)):
            return Role.REMARK
        # Chinese puts 所致 after the cause.
        is_cause = role is Role.LISTED and self._is_chinese and any_has(mention.after[:1], Cue.CAUSE)
        return Role.CAUSE if is_cause else role

    def add(self, name: Name, mention: Mention, dividers: list[Word]) -> None:
        dividers = self._past_brackets(dividers)
        hedged = any_has(dividers, Cue.HEDGES, Cue.CONCEDES) or (mention.hedged and self._role is None)
        if self._takes_the_lead(mention, dividers):
            self.phrases, self._role = [replace(each, role=Role.ASIDE) for each in self.phrases], None
        role = self._role_of(mention, dividers)
        phrase = Phrase(
            name=name, start=mention.start, end=mention.end, role=role, status=mention.status, hedged=hedged
        )
        has_or = any(Cue.OR in word.cues and Cue.OPERATOR not in word.cues for word in dividers)
        if has_or and self._role and phrase.is_asserted and self.phrases[-1].is_asserted:
            _mark_choices(self.phrases, role)
            phrase = replace(phrase, either=True)
        self.phrases.append(phrase)
        if role is Role.RESTATED and any_has(dividers, Cue.FIELD) and not (name.is_known or name.is_modifier):
            self._role = Role.REMARK  # A colon or a dash has opened an explanation.
        elif self._role or role is Role.LEAD:
            self._role = role


@lru_cache(maxsize=256)
def phrases_in(statement: str, joints: frozenset[str] = frozenset()) -> tuple[Phrase, ...]:
    """The phrases of one plain sentence, in order. The first that is asserted leads."""
    prose, sentence = Prose(statement, DIAGNOSES), _Sentence(statement)
    stretches = list(_stretches(prose, joints))
    mentions = {mention.start: mention for mention in mentions_in(prose, [place for place, _ in stretches])}
    for place, dividers in stretches:
        if place.start in mentions:
            sentence.add(place.value, mentions[place.start], dividers)
    return tuple(_with_glosses_joined(_with_modifiers_joined(_across_brackets(statement, sentence.phrases))))
