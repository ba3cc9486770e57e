"""An order cut into phrases, each of which names a test with all that the order says about it."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

from bedside.benchmarks.cdm.resolver.vocabulary import AND, CLOSE, COLON, COMMA, OPEN, STOP, Term, vocabulary

LINK, REASON = "link", "reason"
_JOINTS = {OPEN: LINK, CLOSE: LINK, STOP: COMMA}

# Variants that say how a germ or an antigen is sought.
_SEROLOGY = frozenset({"assay", "class", "antigen"})


@dataclass
class Phrase:
    """The terms between two separators."""

    # What stands before it: COMMA, AND, COLON, LINK ("with", or a bracket) or REASON ("for", "to rule out").
    joint: str
    in_brackets: bool = False
    start: int = -1
    end: int = -1
    tests: list[str] = field(default_factory=list)
    places: set[str] = field(default_factory=set)
    variants: set[str] = field(default_factory=set)
    words: list[str] = field(default_factory=list)
    says_panel: bool = False
    # The places in its reason. They count only where it names none: "ultrasound to assess the gallbladder".
    hinted: set[str] = field(default_factory=set)
    # It follows a purpose, with no comma between.
    may_be_purpose: bool = False

    def add(self, term: Term) -> None:
        if term.kind == "unknown" and term.value.isdecimal():
            # A number is part of an unknown name, as in "Jo-1". Elsewhere it counts views or hours, or numbers a list.
            if not self.words or term.start > self.end + 1:
                return
            self.words[-1] += term.value
        elif term.kind == "unknown":
            self.words.append(term.value)
        elif term.kind == "test" and term.value not in self.tests:
            self.tests.append(term.value)
        elif term.kind == "place":
            self.places.add(term.value)
        elif term.kind == "variant":
            self.variants.add(term.value)
        self.says_panel |= term.kind == "panel_word"
        self.start, self.end = term.start if self.start < 0 else self.start, term.end

    def take(self, other: "Phrase") -> None:
        """Make the other's places and variants its own."""
        self.places |= other.places
        self.variants |= other.variants
        self.hinted |= other.hinted
        self.start, self.end = min(self.start, other.start), max(self.end, other.end)

    @property
    def is_blank(self) -> bool:
        return not (self.tests or self.places or self.variants or self.words)

    @property
    def is_fragment(self) -> bool:
        """Whether it only qualifies a neighbour, as "pelvis" does in "CT abdomen and pelvis"."""
        return not (self.tests or self.words or (self.says_panel and self.places))

    @property
    def is_purpose(self) -> bool:
        """In "CT to exclude an abscess and perforation and a chest X-ray", "perforation" is, and the X-ray is not."""
        return self.may_be_purpose and not (self.tests or (self.says_panel and self.places and not self.words))

    @property
    def is_sited(self) -> bool:
        return any(map(vocabulary().is_sited, self.tests))

    @property
    def is_scan(self) -> bool:
        return any(vocabulary().group[test] == "scans" for test in self.tests)

    @property
    def has_assay(self) -> bool:
        return any(vocabulary().axis[variant] in _SEROLOGY for variant in self.variants)

    def accepts(self, fragment: "Phrase") -> bool:
        """Whether the fragment can be about this test. In "CBC, IgG" and "lipase, urine" it is a test of its own."""
        known = vocabulary()
        if fragment.has_assay:
            # "HIV antigen and antibody" is one test, and "HIV and genetic testing" are two.
            stands_alone = (
                fragment.says_panel and "genetic test" in fragment.variants and fragment.joint in (COMMA, AND)
            )
            is_target = all(known.group[test] == "targets" for test in self.tests) and bool(self.tests or self.words)
            return is_target and not stands_alone
        if fragment.places and fragment.joint == AND:
            return self.is_sited or bool(self.places)
        return not fragment.places or fragment.joint != COMMA or self.is_sited or not known.panels & set(self.tests)


def _joint(term: Term, before: Phrase) -> str:
    joint = {"link": LINK, "reason": REASON}.get(term.kind) or _JOINTS.get(term.value, term.value)
    # After nothing, the stronger one holds: "CBC, test for HIV" and "X-ray (AP), CBC" both have a comma.
    if before.is_blank and joint != COMMA and (before.joint, joint) != (LINK, AND):
        return before.joint
    return joint


def _cut(terms: Sequence[Term]) -> Iterator[Phrase]:
    """The terms between each two separators, links or reasons. Some of these phrases are blank."""
    depth, phrase, in_purpose = 0, Phrase(COMMA), False
    for term in terms:
        if term.kind == "separator" or (term.kind in ("link", "reason") and not in_purpose):
            depth = max(depth + (term.value == OPEN) - (term.value == CLOSE), 0)
            goes_on = in_purpose or phrase.is_purpose
            yield phrase
            phrase = Phrase(_joint(term, phrase), depth > 0)
            phrase.may_be_purpose, in_purpose = goes_on and phrase.joint != COMMA, False
        elif term.kind == "refusal" and not in_purpose:
            phrase, in_purpose = Phrase(phrase.joint, phrase.in_brackets), True
        elif in_purpose or term.kind == "purpose":
            in_purpose = True
            if term.kind == "place":
                phrase.hinted.add(term.value)
        else:
            phrase.add(term)
    yield phrase


def _belongs_to_next(fragments: Sequence[Phrase], before: Phrase | None, after: Phrase | None) -> bool:
    """Whether a run of fragments leads up to the next test, as in "blood and urine cultures"."""
    first = fragments[0]
    if after is None:
        return False
    if after.joint == COMMA:
        return before is None and after.is_sited and not first.has_assay
    if before is None or not before.accepts(first):
        return after.accepts(first) or after.joint != AND
    if first.joint in (LINK, REASON, COLON) or first.in_brackets:
        return False
    # In "CT abdomen and pelvis and chest X-ray", the pelvis is the CT's.
    regions = first.places - vocabulary().specimens - vocabulary().not_scanned
    return not (before.is_sited and regions and (first.joint == AND or after.places))


def _is_remark(phrase: Phrase, before: Phrase) -> bool:
    """Whether unknown words only comment on the test before them, as in "CT abdomen, triple phase"."""
    if phrase.tests or phrase.is_fragment or not before.tests:
        return False
    is_attached = phrase.joint in (LINK, REASON, COLON)
    # "Liver panel" and "anti-Jo-1" are tests, although no word of theirs is one.
    if (phrase.says_panel and not phrase.words) or phrase.has_assay:
        return before.is_scan and is_attached
    return before.is_scan or (is_attached and not phrase.in_brackets)


def _attach(fragment: Phrase, phrases: list[Phrase]) -> None:
    if not phrases or not phrases[-1].accepts(fragment):
        phrases.append(fragment)
    elif fragment.joint == REASON:
        phrases[-1].hinted |= fragment.places
    else:
        phrases[-1].take(fragment)


def phrases_in(terms: Sequence[Term]) -> list[Phrase]:
    """The phrases that name a test, each with the fragments and remarks around it taken in."""
    phrases: list[Phrase] = []
    fragments: list[Phrase] = []

    def settle(after: Phrase | None) -> None:
        while fragments and fragments[0].joint in (LINK, REASON) and phrases:
            _attach(fragments.pop(0), phrases)
        if after and fragments and _belongs_to_next(fragments, phrases[-1] if phrases else None, after):
            after.joint = fragments[0].joint if after.joint != COLON else COLON
            for fragment in fragments:
                after.take(fragment)
        else:
            for fragment in fragments:
                _attach(fragment, phrases)
        fragments.clear()

    for phrase in _cut(terms):
        before = phrases[-1] if phrases else None
        if phrase.is_blank or phrase.is_purpose:
            if before:
                before.hinted |= phrase.hinted | phrase.places
        elif before and phrase.in_brackets and phrase.tests == before.tests != [] and not fragments:
            before.take(phrase)  # "Thyroxine (T4)"
        elif phrase.is_fragment or (before and _is_remark(phrase, before) and not fragments):
            if not phrase.is_fragment and phrase.joint == COMMA:
                phrase.joint = REASON  # A region in a remark is only a hint: "CT head, history of lung cancer".
            fragments.append(phrase)
        else:
            settle(phrase)
            phrases.append(phrase)
    settle(None)
    return phrases
