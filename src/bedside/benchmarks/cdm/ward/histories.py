"""A clinician's note as what a patient knows: its complaint, and its sentences without the results of this visit.

The words are English. In another language, the first sentence is the complaint and nothing is withheld.
"""

import re
from collections.abc import Sequence

from bedside.interviews.history import History, sentences_of

_PRESENTS = re.compile(r"\b(?:present(?:s|ed|ing)|p/w|c/o|complain\w*|comes in|came in)\b", re.I)
_SYMPTOM = re.compile(r"\b(?:pain\w*|\w*ache|discomfort|cramp\w*|fevers?|nausea|vomiting|diarrho?ea)\b", re.I)
_DENIAL = re.compile(r"\b(?:den(?:y|ies|ied)|no|not|negative|without)\b", re.I)
_AGE = re.compile(r"\b(?:years?[- ]old|y/?o)\b", re.I)
_TEST = re.compile(
    r"\b(?:labs?|laboratory|blood ?work|work-?up|imaging|scans?|ultrasound|u/s|sonogram|x-?rays?|exam(?:ination)?"
    r"|vitals?|urinalysis|biops(?:y|ies)|\w+scopy|cultures?"
    r"|(?-i:CT(?:A|AP)?|US|MRI|MRCP|HIDA|KUB|CXR|EKG|ECG|UA|VS|LFTs?))\b",
    re.I,
)
_REPORTS = re.compile(
    r"\b(?:show|reveal|demonstrat|confirm|suggest)\w*|\b(?:notable|significant|remarkable|concerning|positive|negative"
    r"|unremarkable|normal|elevated|consistent|c/w|findings?|found|seen|evidence)\b|(?:\bwere|\bwas|:) ?(?:T ?)?\d",
    re.I,
)
_FINDING = re.compile(
    r"\b(?:WBC|lipase|amylase|lactate|CRP|bili(?:rubin)?|ALT|AST|creatinine)\b[^,.;]{0,20}(?:\d|elevated|raised)"
    r"|\b(?:leu[ck]ocytosis|transaminitis|found to have|on (?:physical )?exam\w*|white (?:blood |cell )*count"
    r"|(?:concerning|suspicious) for)\b",
    re.I,
)
_OF_THIS_VISIT = re.compile(
    r"(?:labs?|laboratory|imaging|results?|(?:physical )?exam\w*|vitals|assessment(?: and plan)?|impression"
    r"|diagnosis|plan) ?:",
    re.I,
)
_IN_THE_PAST = re.compile(
    r"^[^:]{0,30}(?:history|PMHx?|PSHx?):|\b(?:(?:years?|months?) ago|last (?:year|month))\b", re.I
)
_CLAUSE_END = re.compile(r"[,;(]| (?:and|who|where|which|but|with|now) ", re.I)
# A note says why the patient came within so many sentences.
_OPENING = 3


def _result_at(sentence: str) -> int | None:
    """Where a sentence begins to tell what a test or an examination found, if it does."""
    if _OF_THIS_VISIT.match(sentence):
        return 0
    test = _TEST.search(sentence) if _REPORTS.search(sentence) else None
    start = min((found.start() for found in (test, _FINDING.search(sentence)) if found), default=None)
    return None if start is None or _IN_THE_PAST.search(sentence) else start


def _split_at_result(sentence: str) -> tuple[str, str]:
    """The part of a sentence that the patient knows, and the rest. Either may be empty."""
    if (start := _result_at(sentence)) is None:
        return sentence, ""
    end = max((found.start() for found in _CLAUSE_END.finditer(sentence, 0, start)), default=0)
    known = sentence[:end].rstrip(" ,;")
    is_of_patient = _SYMPTOM.search(known) or _AGE.search(known)
    return (known, sentence[end:].lstrip(" ,;")) if is_of_patient else ("", sentence)


def _asserts(cue: re.Pattern[str], sentence: str) -> bool:
    found = cue.search(sentence)
    return bool(
        found and not _DENIAL.search(sentence, max(sentence.rfind(" with ", 0, found.start()), 0), found.start())
    )


def _complaint(sentences: Sequence[str], diseases: Sequence[str]) -> str | None:
    """The opening sentence that tells of a symptom, or as much of it as names no disease."""
    opening = sentences[:_OPENING]
    telling = [each for cue in (_SYMPTOM, _PRESENTS) for each in opening if _asserts(cue, each)] or opening
    for sentence in telling:
        presents = _PRESENTS.search(sentence)
        for text in (sentence, *([sentence[presents.start() :]] if presents else [])):
            if not any(disease.casefold() in text.casefold() for disease in diseases):
                return text
    return None


def history_of_note(note: str, complaint: str | None, diseases: Sequence[str], no_complaint: str) -> History:
    """The history in a note. Unless a `complaint` is given, one is found that names none of the `diseases`."""
    parts = [_split_at_result(sentence) for sentence in sentences_of(note)]
    sentences = [known for known, _ in parts if known]
    withheld = [rest for _, rest in parts if rest]
    if complaint and complaint not in sentences:
        sentences.insert(0, complaint)
    return History(complaint or _complaint(sentences, diseases) or no_complaint, sentences, withheld)
