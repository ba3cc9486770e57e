"""The tests that a text names. An order and the name of a result on file are read in the same way."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace

from bedside.benchmarks.cdm.resolver.phrases import LINK, REASON, Phrase, phrases_in
from bedside.benchmarks.cdm.resolver.vocabulary import AND, ANY_SCAN, BLOOD, COLON, COMMA, Group, vocabulary

# These variants turn a substance into another test: platelet antibodies are no platelet count.
_ANOTHER_TEST = frozenset({"antibody", "genetic test"})


@dataclass(frozen=True)
class Name:
    """One test: what is done, where, and in which variant. `words` are those that the vocabulary lacks."""

    test: str | None
    places: frozenset[str] = frozenset()
    variants: frozenset[str] = frozenset()
    words: frozenset[str] = frozenset()
    # As it was written.
    text: str = field(default="", compare=False)
    # It stands in or before brackets, beside a name that is known, so it needs no answer of its own.
    is_aside: bool = field(default=False, compare=False)

    @property
    def group(self) -> Group | None:
        return vocabulary().group.get(self.test or "")

    @property
    def specimens(self) -> frozenset[str]:
        return self.places & vocabulary().specimens

    @property
    def is_known(self) -> bool:
        """Whether the vocabulary alone tells which test this is."""
        if self.test is None:
            return bool(self.variants & _ANOTHER_TEST and (self.words or "genetic test" in self.variants))
        if self.test == ANY_SCAN:
            return bool(self.places)
        return not (self.words and vocabulary().is_substance(self.test))

    @property
    def title(self) -> str:
        """One wording for all ways to order the test."""
        known = vocabulary()
        if self.test is None or not self.is_known:
            return self.text
        implied = {
            known.place_of.get(self.test),
            BLOOD if self.group == BLOOD and len(self.places) == 1 else None,
        }
        is_placed = known.is_sited(self.test) or self.test in known.measured_in_organs
        places = sorted(self.places - implied if is_placed else self.specimens - implied)
        title = f"{self.test} ({', '.join(more)})" if (more := [*places, *sorted(self.variants)]) else self.test
        return title if title[1:2].isupper() else title[0].upper() + title[1:]


def _narrowest(places: Iterable[str]) -> set[str]:
    """In "abdominal ultrasound of the liver", only the liver is meant."""
    places, within = set(places), vocabulary().within
    return {place for place in places if not (within[place] - {place}) & places}


def sampled_from(places: Iterable[str]) -> frozenset[str]:
    """Where a sample comes from, if these places are named."""
    known, places = vocabulary(), set(places)
    if tissues := places & known.tissues:
        return frozenset(_narrowest(tissues))
    return frozenset(places | {"skin"} if places & known.surfaces else places)


def _tests_of(phrase: Phrase) -> list[str]:
    known, tests = vocabulary(), phrase.tests
    regions = {region for region, parts in known.within.items() if parts & phrase.places} if tests else set()
    for pair, joined in known.together:
        if pair <= {*tests, *regions} and not pair <= regions:
            tests = list(dict.fromkeys(joined if test in pair else test for test in tests))
    if len(tests) > 1:
        # "CT scan" is a CT, and "gonorrhea culture" is not just any culture.
        has_target = any(known.group[test] == "targets" for test in tests)
        tests = [test for test in tests if test not in known.vague] or tests[:1]
        tests = [test for test in tests if not (test == "culture" and has_target and not phrase.places)]
    if tests or phrase.words:
        return tests
    if any(known.axis[variant] == "class" for variant in phrase.variants):
        return ["immunoglobulins"]
    if phrase.variants & {"antibody", "antigen", "PCR", "genetic test"}:
        return []
    places = phrase.places if phrase.says_panel else phrase.places & known.specimens
    return [known.panel_of[place] for place in sorted(places) if place in known.panel_of]


def _names_of(phrase: Phrase, text: str) -> Iterator[Name]:
    known, tests, words = vocabulary(), _tests_of(phrase), set(phrase.words)
    # A substance before another name is part of that name: "uric acid crystals".
    if words or not all(map(known.is_substance, tests)):
        words |= {test for test in tests[:-1] if known.is_substance(test) and known.group[tests[-1]] != "other"}
        tests = [test for test in tests if test not in words]
    named: list[str | None] = [*tests]
    for test in named or [None]:
        variants, own_words = set(phrase.variants), set(words)
        if known.is_substance(test):
            own_words |= variants & _ANOTHER_TEST
        elif any(known.axis[variant] == "class" for variant in variants):
            variants.add("antibody")
        if test is None or known.is_substance(test):
            # In an unknown name, an organ is one more word: "lung maturity".
            own_words |= phrase.places - known.specimens if own_words else set()
        said = text[phrase.start : phrase.end].strip()
        yield Name(test, frozenset(phrase.places), frozenset(variants), frozenset(own_words), said)


def _inherited(name: Name, phrase: Phrase, before: Name, *, in_list: bool) -> frozenset[str]:
    """The places that a name takes from the one before it, as the culture does in "urinalysis and culture"."""
    known, specimens = vocabulary(), before.specimens
    is_part = phrase.joint in (LINK, REASON) or phrase.in_brackets or in_list
    is_close = is_part or phrase.joint != COMMA
    if name.group == "scans":
        return before.places if before.group == "scans" else frozenset()
    if name.test == "biopsy":
        return before.places - (specimens - known.tissues) if is_close or before.group == "sampled" else frozenset()
    if name.group == "sampled":
        return before.places if is_close or specimens or before.group == "sampled" else frozenset()
    if name.test in known.measured_in_organs and before.test == "biopsy" and is_part:
        return before.places
    if name.group == "other" or not specimens - {BLOOD}:
        return frozenset()
    # "Urine sodium and osmolality" are both of the urine, and "urine hCG and lipase" are not.
    usual = {test for specimen in specimens for test in known.measured_in.get(specimen, ())}
    goes_on = before.test in usual or specimens <= known.rare_specimens
    if name.group == BLOOD:
        is_listed = is_part and name.test in known.finds.get(before.test or "", ())
        inherits = is_listed or (name.test in usual and (is_part or goes_on))
    else:
        inherits = is_part or (name.group == "any_specimen" and is_close and goes_on)
    return specimens if inherits else frozenset()


def _placed(name: Name, phrase: Phrase, inherited: frozenset[str]) -> Name:
    """The name with the places that it states, or else that its test implies, or else that its context gives."""
    known = vocabulary()
    implied = frozenset([known.place_of[name.test]] if name.test and name.test in known.place_of else [])
    if name.test is None:
        return replace(name, places=name.places or inherited)
    if not known.is_sited(name.test):
        organs = name.places if name.test in known.measured_in_organs else frozenset()
        return replace(name, places=name.specimens or organs or implied or inherited)
    of_variants = {known.place_of[variant] for variant in name.variants if variant in known.place_of}
    choices = (name.places, implied, inherited, phrase.hinted, of_variants)
    if name.group == "sampled":
        return replace(name, places=sampled_from(next(filter(None, choices), ())))
    regions = (frozenset(places) - known.not_scanned for places in choices)
    return replace(name, places=next(filter(None, regions), frozenset()))


def _share_backwards(found: list[tuple[Name, Phrase]]) -> None:
    """In "CT and MRI of the brain", the region at the end is also the first test's."""
    for index in range(len(found) - 2, -1, -1):
        (name, phrase), (after, later) = found[index : index + 2]
        alike = vocabulary().is_sited(name.test) and after.group == name.group
        if alike and not name.places and (later.joint == AND or name.group == "sampled"):
            found[index] = replace(name, places=after.places), phrase


def names_in(text: str) -> list[tuple[Name, bool]]:
    """The tests in a text, each with whether it is joined to the one before by more than a comma."""
    found: list[tuple[Name, Phrase]] = []
    in_list = False
    for phrase in phrases_in(vocabulary().terms(text)):
        # After "Urine:", the specimen holds for the whole list.
        in_list = (in_list and not phrase.places) or phrase.joint == COLON
        for name in _names_of(phrase, text):
            inherited = _inherited(name, phrase, found[-1][0], in_list=in_list) if found else frozenset()
            found.append((_placed(name, phrase, inherited), phrase))
    _share_backwards(found)
    return [
        (replace(name, is_aside=_is_aside(index, found)), phrase.joint != COMMA or phrase.in_brackets)
        for index, (name, phrase) in enumerate(found)
    ]


def _is_aside(index: int, found: Sequence[tuple[Name, Phrase]]) -> bool:
    name, phrase = found[index]
    if name.is_known:
        return False
    if phrase.in_brackets:
        return index > 0
    return any(after.is_known and later.joint in (LINK, COLON) for after, later in found[index + 1 : index + 2])


def names_on_file(label: str, specimen: str = "") -> list[Name]:
    """The tests that a result's label names. Its commas separate nothing, as in "Bilirubin, Direct"."""
    label = label.replace(",", " ").replace(":", " ")
    names = [name for name, _ in names_in(label)]
    if specimen and all(name.test is None and not name.words for name in names):
        # "Blood", among the results of the urine.
        within = [name for name, _ in names_in(f"{specimen} {label}")]
        names = [name for name in within if name.test and name.test not in vocabulary().panels] or names
    specimens = frozenset(term.value for term in vocabulary().terms(specimen) if term.kind == "place")
    return [name if name.specimens else replace(name, places=name.places | specimens) for name in names]
