"""Reading a final answer as MIMIC-CDM's own scorer does."""

import re
import string
from collections.abc import Sequence
from functools import cache

from rapidfuzz import fuzz

from bedside.benchmarks.cdm.facts import facts
from bedside.benchmarks.cdm.fields import up_to_field
from bedside.benchmarks.cdm.guidelines import Description, Guideline, Treatment
from bedside.benchmarks.cdm.scoring.negation import positive

_LABEL = re.compile(r"(Final )?Diagnosis:", re.I)
_PIECES = re.compile(r"[,.\n]|\b(?:and|or|vs[.]?)\b\s*")
_NO_PUNCTUATION = str.maketrans("", "", string.punctuation)
_CLOSE = 90


@cache
def _sections() -> list[re.Pattern[str]]:
    """Each finds where its section begins. A pattern with wildcards fails everywhere if it fails at its first start."""
    patterns = []
    for section in facts("reading")["cut_sections"]:
        first, *rest = section.split(".*")
        middle = "".join(f"(?>.*?{part})" for part in rest[:-1])
        pattern = rf"\A(?>.*?(?P<start>{first})){middle}.*?{rest[-1]}s?:" if rest else f"(?P<start>{first})s?:"
        patterns.append(re.compile(pattern, re.I | re.S))
    return patterns


def _stated_in_a_sentence(text: str) -> str | None:
    """What follows "diagnosis ... is" up to the sentence's end."""
    for sentence in re.split(r"[.\n]", text)[:-1]:
        if (start := sentence.find("diagnosis")) >= 0 and (verb := re.compile(r"\bis\b").search(sentence, start + 9)):
            return sentence[verb.end() :].strip()
    return None


def _trimmed(text: str) -> str:
    text = re.sub(r"^Based on.*:\n\n", "", text)
    for section in _sections():
        text = text[: found.start("start")] if (found := section.search(text)) else text
    for item, remark in ((r"^1\.(.*)", r"[-:].*"), (r"^\*(.*)", r"[-:] .*")):
        text = re.sub(remark, "", found[1].strip()) if (found := re.search(item, text, re.M)) else text
    text = re.sub(r"\n\n.*", "", text)
    text = text if (stated := _stated_in_a_sentence(text)) is None else stated
    return text.split("patient has", 1)[-1]


def first_piece(text: str) -> tuple[str, int]:
    """The first of the diagnoses that a text lists, and their number."""
    # White space before a conjunction belongs to it. Taking it off here keeps the work linear.
    bounds = [0, *(edge for cut in _PIECES.finditer(text) for edge in cut.span()), len(text)]
    spans = zip(bounds[::2], bounds[1::2], strict=True)
    cut = (text[a:b].rstrip() if text[b : b + 1].isalpha() else text[a:b] for a, b in spans)
    pieces = [piece for piece in cut if piece]
    return (pieces[0].strip() if pieces else ""), len(pieces)


def diagnosis_in(answer: str) -> tuple[str, bool]:
    """The diagnosis, and whether it needed repair."""
    if not (label := _LABEL.search(answer)):
        return "", False
    stated = up_to_field(answer, label.end(), "treatment").strip()
    diagnosis, pieces = first_piece(trimmed := _trimmed(stated))
    return diagnosis, not label[1] or trimmed != stated or pieces > 1


def _credit(diagnosis: str, guideline: Guideline) -> tuple[bool, bool]:
    bare = diagnosis.lower().translate(_NO_PUNCTUATION)

    def describes(descriptions: Sequence[Description]) -> bool:
        pairs = ((each.location, modifier) for each in descriptions for modifier in each.modifiers)
        return any(all(word in bare and positive(diagnosis, word) for word in pair) for pair in pairs)

    names = [guideline.name, *guideline.names]
    words = [word for word in set(bare.split()) if any(round(fuzz.ratio(word, name)) > _CLOSE for name in names)]
    phrases = [name for name in names if not name.isalpha()]
    strict = any(positive(diagnosis, each) for each in (*words, *phrases)) or describes(guideline.alternative_names)
    return strict, strict or describes(guideline.gracious_names)


def credits(diagnosis: str, guidelines: Sequence[Guideline]) -> dict[str, bool]:
    """The diseases that the diagnosis is graciously right for, each with whether it is strictly right too."""
    return {each.name: credit[0] for each in guidelines if (credit := _credit(diagnosis, each))[1]}


def treatment_in(answer: str) -> tuple[str, bool]:
    """What follows the last colon, and whether that was not the label's own."""
    label = re.search("Treatment", answer, re.I)
    between, colon, treatment = answer[label.end() :].rpartition(":") if label else ("", "", "")
    return (treatment.strip(), bool(between)) if colon else ("", False)


def asks_for(text: str, treatment: Treatment) -> bool:
    def has_all(passage: str, groups: Sequence[Sequence[str]]) -> bool:
        return bool(groups) and all(any(positive(passage, word) for word in group) for group in groups)

    return has_all(text, treatment.all_of) or any(has_all(each, treatment.or_same_sentence) for each in text.split("."))
