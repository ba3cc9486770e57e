"""Defects 2 to 5: the whole leading diagnosis, and the one disease that it asserts."""

import re
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from rapidfuzz import fuzz

from bedside.benchmarks.cdm.fields import diagnosis_label, spoken
from bedside.benchmarks.cdm.guidelines import Description, Guideline

# A diagnosis is short. Reading no further keeps the work small on a reply that runs away.
_LONGEST = 600
_CLOSE = 88

_NEXT_SECTION = re.compile(
    r"\b(?:treatment|management|plan|rationale|explanation|reasoning|justification|notes?|recommendations?"
    r"|differentials?|secondary(?! to)|additional|other)(?: \w+){0,2}\"? ?:",
    re.I,
)
_JSON_FIELD = re.compile(r"\"(?:final[ _]|primary[ _])?diagnosis\" ?: ?\"([^\"]*)", re.I)
_LEAD_IN = r"(?:(?:based on|given|considering|from|in view of|overall|therefore|thus)\b[^.\n]*?)?"
_INTRODUCTION = re.compile(
    r"(?:final |primary |main |principal )?diagnos[ie]s ?:|(?:primary|main|principal) ?:"
    rf"|{_LEAD_IN}(?:\b(?:the|my|our|most|likely|probable|final|primary|leading) )*+\b(?:diagnosis|cause|explanation)\b"
    r"[^.,\n]*?\b(?:is|would be|appears to be)\b:?"
    rf"|{_LEAD_IN}(?:\b(?:(?:the |this )?patient|he|she|m[rs]s?)\b\.?|___)[ _]*+"
    r"(?:(?:most )?likely |probably )?(?:has|is suffering from)\b"
    r"|(?:based on|given)\b[^\n]*:(?=\n)",
    re.I,
)
# After a sentence that only retells the findings.
_VERDICT = re.compile(
    r"\A(?:the|this) patient\b.*?\. (?:this|these findings|the picture) (?:is|are|suggests?|indicates?)\b", re.I
)
_BULLET = re.compile(r"[\s\"'\[]*+(?:(?:[-*•]|\(?\d{1,2}[.)])\s*+)?")
_SENTENCE_END = re.compile(
    r";|\n|(?<!\b[A-Z])(?<!\bvs)(?<!\b[DM]r)(?<!\bMs)(?<!\bMrs)(?<!\be\.g)(?<!\bi\.e)[.!](?=\s|$)"
)
# "No appendicitis; acute diverticulitis" has not named its diagnosis by the semicolon.
_OPENING_DENIAL = re.compile(r"\A(not? [^;,.\n]*);", re.I)
_ALTERNATIVE = re.compile(r"\b(?:or|vs|versus)\b\.?")
_QUALIFIER = re.compile(
    r"acute(?:ly)?|chronic|early|mild|severe|moderate|simple|recurrent|likely|most|probabl[ey]|possibl[ey]|suspected"
    r"|gallstone|alcohol|sigmoid|left|right|non|on|and|an?|the|either|[a-z]+(?:ous|ed|ic|al|ary|ing|ive)"
)
_CLAUSE_END = re.compile(
    r"[,:()]| [-–—] |\b(?:but|however|although|though|due to|secondary to|caused by|from|because|with(?!out| no)"
    r"|complicated by|causing)\b"
)
_PHRASE_END = re.compile(
    r"[,:()/]|\b(?:and|or|without|due to|secondary to|caused by|from|after|but|no|not)\b"
    r"|\b(?:adjacent to|next to|close to|near|abutting|adjoining|beside|sparing)\b"
    r"|\bwith\b(?! (?:\w+ )?(?:inflammation|perforation|abscess|necrosis|gangrene|rupture)\b)"
)
_DENIED_BEFORE = re.compile(
    r"\b(?:no|not|without|w/o|neither|nor|never|negative for|absence of|doubt(?:ful)?|unlikely|less likely|r/o|cannot"
    r"|rul(?:e|es|ed|ing) out|exclud(?:e|es|ed|ing)|mimic\w*|masquerad\w*|resembl\w*|simulat\w*|mistaken for"
    r"|rather than|instead of|history of|h/o|hx of|prior|previous|past|remote|resolved|s/p|status post|risk (?:of|for)"
    r"|low (?:suspicion|probability|likelihood)|(?:insufficient|little) evidence"
    r"|(?:initially|first) (?:thought|suspected)|(?:after|following)(?: \w+){1,3} for)\b|n't\b"
)
_DENIAL = (
    r"(?:(?:is|was|seems|appears|has been|can be|now) )*+"
    r"(?:(?:very |highly )?unlikely|less likely|ruled out|excluded|absent|resolved|doubtful|in the past|mimic"
    r"|(?:not|cannot|can't|could not) (?:be |been |yet )?(?:present|seen|likely|confirmed|supported|found|suspected"
    r"|evident|diagnosed|established|excluded|ruled out))\b"
)
# After a comma or a bracket, a denial that goes on is about something else: "appendicitis (less likely torsion)".
_DENIED_AFTER = re.compile(
    rf" *+{_DENIAL}|[\s:,(-]++{_DENIAL}(?! (?!because|given|based|as\b|since|on\b|by\b|due|at\b|but)\w)"
)
_AN_ASIDE = re.compile(r"\b(?:possibl[ey]|perhaps|maybe|consider|differential)\b|\?")
_BY_THE_WAY = ["normal", "incidental"]
_ACUTE = re.compile(r"(?<!no )(?<!without )\bacute")
_GROWTH = re.compile(r"\b(?:\w*carcinoma|cancer|tumou?r|neoplasm|malignan\w+|mucoce?ele)\b")
_COMPANION = re.compile(
    r"\d|\b(?:as|given|which|grade|stage|type|likely|sepsis|dehydration|fever|pain|nausea|vomiting|leukocytosis|abscess"
    r"|perforation|peritonitis|injury|failure|hyp(?:o|er)\w+)\b"
)
_LINKS = re.compile(r"\b(?:with|due to|secondary to|caused by|causing|complicated by)\b")


class Mention(NamedTuple):
    start: int
    end: int
    disease: str
    strict: bool


def diagnosis_in(answer: str) -> tuple[str, bool]:
    """The leading diagnosis, and whether it had to be dug out."""
    text = spoken(answer)
    if not (label := diagnosis_label(text)):
        return "", False
    stated = _NEXT_SECTION.split(text[label.end() :].strip()[:_LONGEST], maxsplit=1)[0].strip()
    rest = field[1] if (field := _JSON_FIELD.search(stated)) else stated
    for pattern in (_BULLET, _VERDICT, _INTRODUCTION, _BULLET):
        rest = rest[found.end() :] if (found := pattern.match(rest)) else rest
    rest = _OPENING_DENIAL.sub(r"\1,", rest)
    leading = _SENTENCE_END.split(rest, maxsplit=1)[0].strip(" \t\"'[]*,|{}")
    return leading, "final" not in label["final"].lower() or leading != stated.rstrip(".")


def _only_qualifiers(text: str) -> bool:
    words = re.findall("[a-z]+", text)
    return "colic" not in words and all(map(_QUALIFIER.fullmatch, words))


def first_choice(text: str) -> str:
    """Of "A or B", A. "Biliary or alcoholic pancreatitis" is one disease, and so is "no A or B"."""
    for word in _ALTERNATIVE.finditer(text):
        before = text[: word.start()]
        if not _only_qualifiers(before) and not _DENIED_BEFORE.search(before):
            return before
    return text


def is_asserted(text: str, start: int, end: int) -> bool:
    *earlier, clause = _CLAUSE_END.split(text[:start])
    if _DENIED_BEFORE.search(clause) or _DENIED_AFTER.match(text, end):
        return False
    # "Renal colic, possibly appendicitis" has led with something else.
    return not (
        _AN_ASIDE.search(clause) and not _only_qualifiers(" ".join(earlier)) and not _LINKS.search(text[:start])
    )


def _phrase_around(text: str, start: int, end: int) -> tuple[int, int]:
    before = [found.end() for found in _PHRASE_END.finditer(text) if found.end() <= start]
    after = _PHRASE_END.search(text, end)
    return (before[-1] if before else 0), after.start() if after else len(text)


def _by_name(text: str, guideline: Guideline) -> Iterator[tuple[int, int]]:
    words = list(re.finditer(r"[^\W_]+", text))
    for name in (guideline.name, *guideline.names):
        size = len(parts := re.findall(r"[^\W_]+", name))
        for run in zip(*(words[offset:] for offset in range(size)), strict=False):
            if all(is_spelling(word[0], part) for word, part in zip(run, parts, strict=True)):
                yield run[0].start(), run[-1].end()


def is_spelling(word: str, name: str) -> bool:
    """Hypo- and hyper- are close as strings, and no misspelling."""
    opposed = {word[:4], name[:4]} == {"hypo", "hype"}
    return not opposed and max(fuzz.ratio(each, name) for each in (word, word.removeprefix("peri"))) >= _CLOSE


def _by_description(text: str, descriptions: Sequence[Description]) -> Iterator[tuple[int, int]]:
    for description in descriptions:
        modifier = re.compile(
            rf"(?<!non-)(?<!non )\b(?:micro)?(?:{'|'.join(map(re.escape, description.modifiers))})\w*"
        )
        for place in re.finditer(rf"\b(?:peri)?{re.escape(description.location)}(?!\w*(?:itis|lith))\w*", text):
            start, end = _phrase_around(text, *place.span())
            if (event := modifier.search(text, start, end)) and not _GROWTH.search(text, start, end):
                yield min(place.start(), event.start()), max(place.end(), event.end())


def _mentions(text: str, guideline: Guideline) -> Iterator[Mention]:
    named = [*_by_name(text, guideline), *_by_description(text, guideline.alternative_names)]
    for start, end in (*named, *_by_description(text, guideline.gracious_names)):
        phrase = text[slice(*_phrase_around(text, start, end))]
        other = any(re.search(rf"\b{re.escape(word)}", phrase) for word in (*guideline.other_diseases, *_BY_THE_WAY))
        if is_asserted(text, start, end) and not other:
            chronic = "chronic" in phrase and "chronic" not in guideline.name and not _ACUTE.search(text)
            yield Mention(start, end, guideline.name, (start, end) in named and not chronic)


def _diseases_listed(text: str) -> int:
    """Items between commas that could each be the diagnosis. A complication or a remark could not."""
    items = re.split(r",(?! and )(?: or)?| or ", re.sub(r"\([^()]*\)", "", text))
    plain = (item for item in items if len(item.split()) <= 4 and not _only_qualifiers(item))
    return sum(not (_COMPANION.search(item) or _DENIED_BEFORE.search(item)) for item in plain) * ("," in text)


def credits(diagnosis: str, guidelines: Sequence[Guideline]) -> dict[str, bool]:
    """At most one disease, with whether it is strictly right."""
    whole = diagnosis.lower()

    def found_in(text: str) -> list[Mention]:
        return [mention for guideline in guidelines for mention in _mentions(text, guideline)]

    diseases = max(len({mention.disease for mention in found_in(whole)}), _diseases_listed(whole))
    if diseases > 2 and not _LINKS.search(whole):
        return {}
    first = min(found_in(first_choice(whole)), key=lambda mention: (not mention.strict, mention.start), default=None)
    return {first.disease: first.strict} if first else {}


def asserted_part(text: str) -> str:
    """The first choice of a diagnosis, without the clauses and the words that it denies."""
    items = first_choice(text).split(",")
    named = [place for place, item in enumerate(items) if not (_only_qualifiers(item) or _LINKS.match(item.strip()))]
    # In a list of diseases, only the first is the diagnosis.
    text, kept = ",".join(items[: named[1] if named[1:] else None]), []
    for word in re.finditer(r"[^\s,:()]+", text):
        clause_end = found.start() if (found := _CLAUSE_END.search(text, word.end())) else len(text)
        denied_later = any(_DENIED_AFTER.match(text, place) for place in range(word.end(), clause_end + 1))
        kept += [word[0]] * (is_asserted(text, *word.span()) and not denied_later)
    return " ".join(kept)
