"""The leading diagnosis of an answer, and the one disease that it is credited with. It repairs defects 2 to 5.

The matcher of diagnoses decides. A guideline adds the descriptions that the paper accepts, such as "burst appendix".
"""

import re
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from bedside.benchmarks.cdm.fields import diagnosis_label, strip_reasoning_and_markdown
from bedside.benchmarks.cdm.guidelines import Description, Guideline
from bedside.scoring.diagnoses.comparison import compare
from bedside.scoring.diagnoses.matcher import as_statement, diagnosed_phrases, match
from bedside.scoring.diagnoses.names import Name
from bedside.scoring.diagnoses.phrases import Phrase, Role
from bedside.scoring.diagnoses.statements import diagnosis_under
from bedside.scoring.diagnoses.verdicts import Match

# "Diverticulum with perforation" is one description.
_COMPLICATION = re.compile(r"(?:\w+ )?(?:inflammation|perforation|abscess|necrosis|gangrene|rupture)\b")
_BY_THE_WAY = ["normal", "incidental"]
_GROWTH = re.compile(r"\b(?:\w*carcinoma|cancer|tumou?r|neoplasm|malignan\w+|mucoce?ele)\b")


class _Credit(NamedTuple):
    """The better of two sorts first."""

    only_graciously: bool
    place: int
    disease: str


def diagnosis_in(answer: str) -> tuple[str, bool]:
    """The leading diagnosis, and whether it had to be dug out."""
    text = strip_reasoning_and_markdown(answer)
    if not (title := diagnosis_label(text)):
        return "", False
    leading, is_all = diagnosis_under(text[title.end :])
    return leading, not (title.is_final and is_all)


def _texts(statement: str, phrases: Sequence[Phrase]) -> list[str]:
    """Each phrase in small letters, with a complication that follows it."""
    texts = [statement[phrase.start : phrase.end].lower() for phrase in phrases]
    for place, phrase in enumerate(phrases):
        if place and phrase.role is Role.COMPANION and _COMPLICATION.match(texts[place]):
            texts[place - 1] += f" {texts[place]}"
    return texts


def _fits(text: str, descriptions: Sequence[Description]) -> bool:
    return not _GROWTH.search(text) and any(
        re.search(rf"\b(?:peri)?{re.escape(each.location)}(?!\w*(?:itis|lith))", text)
        and re.search(rf"(?<!non-)(?<!non )\b(?:micro)?(?:{'|'.join(map(re.escape, each.modifiers))})", text)
        for each in descriptions
    )


def _is_set_apart(text: str, guideline: Guideline) -> bool:
    """Whether it is a disease that the guideline names as another, as Meckel's diverticulitis is."""
    return any(re.search(rf"\b{re.escape(word)}", text) for word in (*guideline.other_diseases, *_BY_THE_WAY))


def _credits(statement: str, guideline: Guideline) -> Iterator[_Credit]:
    phrases = diagnosed_phrases(statement)
    texts = _texts(statement, phrases)
    found = match(statement, guideline.name, guideline.names)
    names = [Name.of(name) for name in (guideline.name, *guideline.names)]
    # The original takes the first of two choices, and so do we.
    is_matched = found.is_same or found is Match.FIRST_CHOICE
    is_named = [is_matched and any(compare(phrase.name, name).is_same for name in names) for phrase in phrases]
    if is_matched and phrases and not any(is_named):
        is_named[0] = True  # It takes two phrases to name it.
    is_acute = any(re.search(r"\bacute", text) for text in texts)
    for place, text in enumerate(texts):
        is_strict = is_named[place] or _fits(text, guideline.alternative_names)
        if (is_strict or _fits(text, guideline.gracious_names)) and not _is_set_apart(text, guideline):
            is_chronic = "chronic" in text and "chronic" not in guideline.name and not is_acute
            yield _Credit(is_chronic or not is_strict, place, guideline.name)


def credits(diagnosis: str, guidelines: Sequence[Guideline]) -> dict[str, bool]:
    """The one disease, if any, that a diagnosis is credited with, and whether it is strictly right."""
    statement = as_statement(diagnosis)
    found = [credit for guideline in guidelines for credit in _credits(statement, guideline)]
    if not found or (len({credit.disease for credit in found}) > 2 and len({credit.place for credit in found}) == 1):
        return {}
    return {min(found).disease: not min(found).only_graciously}


def uncredited_match(diagnosis: str, guideline: Guideline) -> Match:
    """The match of a diagnosis that was credited with no disease. It may still be undecided."""
    found = match(diagnosis, guideline.name, guideline.names)
    return (
        Match.OTHER if found.is_same or (found.is_undecided and _is_set_apart(diagnosis.lower(), guideline)) else found
    )
