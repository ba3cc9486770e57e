"""The question at the end of a vignette: where it begins, and whether it asks for a diagnosis."""

import re

from bedside.scoring.text.layout import sentence_spans

STANDARD_QUESTION = "What is the most likely diagnosis?"

# Some questions follow the history without a full stop, or after a closing quotation mark.
_QUESTION_WORD = re.compile(r"(?<=\s)(?:Which|What)\b")
_PAPER_SENTENCE = re.compile(r'[A-Za-z][^.!?]*[.!?]*"?')
_LIKELY = r"(?:most|mostly|likely|probable|possible|correct|appropriate|accurate|best|final|underlying|clinical)"
_DIAGNOSIS = (
    rf"(?:{_LIKELY} )*(?:(?:a|the|this|his|her|(?:this|the) \w+['’]s) )?(?:{_LIKELY} )*diagnosis"
    r"(?: (?:in|for|of|at|given|based|responsible|contributing)\b(?!.*\b(?:and (?:the|what|its)|next step)\b).*)?"
)
_ASKS_FOR_DIAGNOSIS = re.compile(
    rf"(?:^|, |\bbut )(?:what|which)(?: one)?(?: of (?:the following|these)(?: \w+)?)?"
    rf" (?:is|was|would be) {_DIAGNOSIS}$"
    rf"|^the {_DIAGNOSIS} is(?: which of the following)?$"
    r"|\bwhich diagnosis$"
    r"|^which of the following diagnos[ie]s is most\b",
    re.I,
)


def split_off_question(vignette: str) -> tuple[str, str]:
    """A vignette's history and its question, which is its last sentence if that ends in "?" or ":"."""
    sentences = list(sentence_spans(vignette))
    if not (sentences and vignette.endswith(("?", ":"))):
        return vignette, STANDARD_QUESTION
    start = sentences[-1].start
    if word := _QUESTION_WORD.search(vignette, start + 1):
        start = word.start()
    return vignette[:start].rstrip(), vignette[start:].strip()


def split_as_paper(vignette: str) -> tuple[str, str]:
    """The same by the original's rule: the first sentence of the last line that has a question mark."""
    sentences = _PAPER_SENTENCE.findall(vignette.rpartition("\n")[2])
    if question := next((sentence for sentence in sentences if "?" in sentence), None):
        return vignette.replace(question, ""), question.replace(" of the following", "")
    return vignette, STANDARD_QUESTION


def asks_for_diagnosis(question: str) -> bool:
    """Whether the answer is the patient's disease, and not a test, a drug or a finding that goes with it."""
    return bool(_ASKS_FOR_DIAGNOSIS.search(" ".join(question.rstrip("?: ").split())))
