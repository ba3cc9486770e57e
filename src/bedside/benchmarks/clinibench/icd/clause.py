"""The structure of one diagnosis: its head word, its subjects, its process and its aspect."""

import re
from collections.abc import Iterator, Sequence
from functools import cached_property
from itertools import chain

from bedside.benchmarks.clinibench.icd.subjects import (
    KINDS,
    NO_SITE,
    SITES,
    Concept,
    code_for,
    process_lineage,
    processes,
    subject_lineage,
    subjects,
)
from bedside.benchmarks.clinibench.icd.term_index import TermIndex
from bedside.benchmarks.clinibench.icd.vocabulary import americanized, stem, vocabulary, words_in
from bedside.benchmarks.clinibench.icd.word_parts import Mention, glossary

_HYPHENATED_PREPOSITION = re.compile(r"-(?:of|on|to|in)-", re.I)
_NONTRAUMATIC = frozenset(map(stem, ("spontaneous", "nontraumatic", "atraumatic")))
_OF_THE_PRIMARY = frozenset(map(stem, ("from", "origin", "primary")))
_NEOPLASMS = frozenset(
    {"neoplasm", "cancer", "benign neoplasm", "uncertain neoplasm", "neuroendocrine neoplasm", "metastasis"}
)
_FILED_BY_SITE = _NEOPLASMS | {"tuberculosis"}
# Processes that may be mapped without their site, since it seldom changes their category.
_ALIKE_ANYWHERE = frozenset(
    ("operation", "postprocedural", "rejection", "adverse", "allergy", "poisoning", "imaging")
) | {"rash", "erythema", "numbness", "hemangioma", "lipoma", "aneurysm"}

Segment = list[Mention]


def _of_kind(mention: Mention, *kinds: str) -> list[Concept]:
    return [concept for concept in mention.meaning if concept.kind in kinds]


def _is_a(mention: Mention, process: str) -> bool:
    return any(process in process_lineage(concept.name) for concept in _of_kind(mention, "process"))


def _segments(parts: Sequence[str], index: TermIndex) -> Iterator[Segment]:
    """The mentions, cut before each preposition."""
    for part in (_HYPHENATED_PREPOSITION.sub("-", part) for part in parts):
        stems = [index.corrected(word) for word in vocabulary().sequence(part) if word != "the"]
        written = {stem(word): americanized(word) for word in words_in(part)}
        segment: Segment = []
        for mention in glossary().mentions(stems, written):
            if segment and len(mention.stems) == 1 and mention.stems[0] in vocabulary().prepositions:
                yield segment
                segment = []
            segment.append(mention)
        if segment:
            yield segment


class Clause:
    """One diagnosis, such as "giant cyst of the left kidney", whose head is "cyst"."""

    def __init__(self, parts: Sequence[str], index: TermIndex) -> None:
        self._words, self._index = vocabulary(), index
        self._segments = list(_segments(parts, index))
        self._mentions = list(chain(*self._segments))
        self.stems = frozenset(word for each in self._mentions for word in each.stems) - self._words.fillers

    def _says_what(self, mention: Mention) -> bool:
        """Whether it says what the matter is, and not merely where or how badly."""
        if _of_kind(mention, "process"):
            return True
        word = mention.stems[0]
        if mention.is_listed or word not in self.stems or word in self._words.no_diagnosis:
            return False
        if mention.meaning:  # "Pneumonia" and "perirenal" are both made of a site alone.
            return self._index.exact(frozenset(mention.stems)) is not None
        return len(word) > 2 and not any(map(str.isdigit, word))

    @cached_property
    def head(self) -> Mention | None:
        """The noun that the rest qualifies: the last before a preposition, unless that is as vague as "lesion"."""
        for segment in self._segments:
            telling = [mention for mention in segment if self._says_what(mention)]
            if not any(_of_kind(each, "process") for each in telling) and _of_kind(segment[-1], "aspect"):
                return None  # In "crossed renal ectopia", the aspect is the noun.
            # In "dilated common bile duct", the unknown word belongs to the site that follows it.
            if segment[-1] not in telling and (known := [each for each in telling if _of_kind(each, "process")]):
                last_site = max(
                    (place for place, each in enumerate(segment) if _of_kind(each, "aspect", *KINDS)), default=0
                )
                telling = [each for each in telling if each in known or segment.index(each) > last_site]
            exact = [mention for mention in telling if not self._words.vague.issuperset(mention.stems)]
            if telling:
                return (exact or telling)[-1]
        return None

    @cached_property
    def process(self) -> str | None:
        """The process that the head names. In "polycystic liver disease", the vague word names it."""
        if self.head is None:
            return None
        segment = next(segment for segment in self._segments if self.head in segment)
        vague = [each for each in segment[segment.index(self.head) :] if self._words.vague.issuperset(each.stems)]
        return next((concept.name for each in (self.head, *vague) for concept in _of_kind(each, "process")), None)

    @cached_property
    def _lineage(self) -> tuple[str, ...]:
        return process_lineage(self.process) if self.process else ()

    @property
    def is_filed_by_site(self) -> bool:
        """Whether its category goes by the site, as a neoplasm's does, and that of a vessel within an organ."""
        if self._takes_two_subjects and self.lead_kind == "tissues":
            return True
        return not _FILED_BY_SITE.isdisjoint(self._wanted)

    @property
    def names_an_organism(self) -> bool:
        return "tuberculosis" in self._wanted or not self.stems.isdisjoint(self._words.organisms)

    @property
    def is_inflammation(self) -> bool:
        return "inflammation" in self._lineage

    @property
    def is_operation(self) -> bool:
        return "operation" in self._lineage

    @property
    def needs_no_site(self) -> bool:
        """Whether its process has much the same category at any site."""
        return self.is_filed_by_site or not _ALIKE_ANYWHERE.isdisjoint(self._wanted)

    @property
    def names_a_disease(self) -> bool:
        """Whether its head is a term's head."""
        return self.head is not None and self._index.within(self.stems, self.head.stems[-1]) is not None

    @cached_property
    def aspect(self) -> tuple[Mention, str] | None:
        """The first aspect that bears on the process, with the words that name it."""
        if self.is_operation:
            return None
        named = {concept.name: each for each in self._mentions for concept in _of_kind(each, "aspect")}
        if operation := next((each for each in self._mentions if _is_a(each, "operation")), None):
            named.setdefault("postprocedural", operation)  # As in "abscess of the nephrectomy bed".
        if "cancer" in self._lineage and not self._has_spread_to_a_site():
            named.pop("metastatic", None)  # "Metastatic lung cancer" is the primary.
        for name, concept in processes().items():
            if name in named and not set(concept.parents).intersection(self._lineage):
                limits = concept.cells.get("of")
                if limits is None and not _NEOPLASMS.isdisjoint(self._lineage):
                    continue  # An ectopic parathyroid adenoma is no malformation.
                if limits is None or set(limits.split(",")).intersection(self._lineage if self.head else ["nothing"]):
                    return named[name], name
        return None

    def _has_spread_to_a_site(self) -> bool:
        first, *later = self._segments
        there = [segment for segment in later if segment[0].stems[0] in ("to", "in", stem("involving"))]
        return bool(there) and not any(_of_kind(each, *SITES) for each in first)

    @property
    def is_postprocedural(self) -> bool:
        return self.aspect is not None and self.aspect[1] == "postprocedural"

    @property
    def is_nontraumatic(self) -> bool:
        return "injury" not in self._lineage and (self.is_postprocedural or not self.stems.isdisjoint(_NONTRAUMATIC))

    @cached_property
    def _wanted(self) -> list[str]:
        """The processes to find a code for, the most exact first."""
        if not self.aspect:
            is_device = not self.head and any(_of_kind(each, "devices") for each in self._mentions)
            return ["status"] if is_device else list(self._lineage)  # A device that is named alone is there.
        _, aspect = self.aspect
        return [*(f"{aspect} {process}" for process in self._lineage), *process_lineage(aspect), *self._lineage]

    def _without_primary(self) -> Iterator[Segment]:
        """The segments, less the words on where a metastasis came from."""
        for segment in self._segments:
            cancers = [place for place, each in enumerate(segment) if _is_a(each, "cancer")]
            if self.head in segment:
                yield segment[cancers[-1] :] if cancers else segment
            elif not cancers and _OF_THE_PRIMARY.isdisjoint(word for each in segment for word in each.stems):
                yield segment

    @cached_property
    def subjects(self) -> dict[str, Mention]:
        """The subjects, the leading one first: a part before its whole, then by kind, then nearest to the head."""
        segments = self._without_primary() if "metastasis" in self._wanted else self._segments
        found: dict[str, Mention] = {}
        # In "intestinal adenocarcinoma of the stomach", the adjective is the histology.
        for segment in sorted(segments, key=lambda segment: (segment[0].stems != ("of",), self.head not in segment)):
            for mention in reversed(segment):
                for concept in reversed(_of_kind(mention, *KINDS)):
                    found.setdefault(concept.name, mention)
        wholes = {whole for name in found for whole in subject_lineage(name)[1:]}
        order = sorted(found, key=lambda name: (name in wholes, KINDS.index(subjects()[name].kind)))
        return {name: found[name] for name in order}

    @property
    def lead_kind(self) -> str | None:
        return next((subjects()[name].kind for name in self.subjects), None)

    @property
    def lead_stems(self) -> frozenset[str]:
        return frozenset(next((mention.stems for mention in self.subjects.values()), ()))

    @property
    def ends_with_a_device(self) -> bool:
        return bool(self._segments and _of_kind(self._segments[0][-1], "devices"))

    @property
    def has_site(self) -> bool:
        return any(subjects()[name].kind in SITES for name in self.subjects)

    @cached_property
    def plain_stems(self) -> frozenset[str]:
        """The stems that name no particular disease: sites, processes and qualifiers."""
        listed = (word for mention in self._mentions if mention.is_listed for word in mention.stems)
        return self.stems & (self._words.slight | self._words.sites).union(listed)

    @cached_property
    def _takes_two_subjects(self) -> bool:
        return code_for(list(self.subjects)[:1], self._wanted) != self.code()

    @cached_property
    def telling_stems(self) -> frozenset[str]:
        """The stems of its head, its aspect, and the subjects that its code depends on."""
        names = list(self.subjects)[: None if self._takes_two_subjects else 1]
        mentions = [self.head, *(self.subjects[name] for name in names), self.aspect[0] if self.aspect else None]
        return self.stems.intersection(word for mention in mentions if mention for word in mention.stems)

    def code(self) -> str | None:
        """The ICD-10-CM code of the process at its subjects."""
        return code_for(list(self.subjects), self._wanted)

    def code_without_site(self) -> str | None:
        return code_for([NO_SITE], self._wanted)
