"""How the corrected rules read and score one reply, with the choices or without them."""

from collections.abc import Mapping
from dataclasses import replace

from bedside.benchmarks.cdm.craft_md.questions import asks_for_diagnosis
from bedside.core.task import Score
from bedside.scoring.answers.choice import Choice
from bedside.scoring.answers.diagnosis import Diagnosis
from bedside.scoring.answers.kind import AnswerSpec
from bedside.scoring.diagnoses.matcher import match

FREE_ANSWER = Diagnosis(AnswerSpec(answer="diagnosis", top_k=1), frozenset())


def choice_among(choices: Mapping[str, str]) -> Choice:
    return Choice(AnswerSpec(answer="choice"), frozenset(), {"options": choices})


def _choice_by_meaning(reply: str, choices: Mapping[str, str], *, cut_off: bool) -> str | None:
    """The one choice that is the reply's disease. The data misspells some, and a capable model writes them rightly."""
    diagnosis = FREE_ANSWER.reading(reply, cut_off=cut_off).answer
    same = {text for text in choices.values() if isinstance(diagnosis, str) and match(diagnosis, text).is_same}
    return same.pop() if len(same) == 1 else None


def score_choice(
    reply: str, question: str, choices: Mapping[str, str], reference: str, *, cut_off: bool = False
) -> Score:
    """The score of a reply that was to choose. Its answer is the text of its choice."""
    reading = choice_among(choices).reading(reply, cut_off=cut_off)
    chosen = choices[reading.answer] if reading.answer else None
    if chosen is None and asks_for_diagnosis(question):
        chosen = _choice_by_meaning(reply, choices, cut_off=cut_off)
    return Score(
        answer=chosen, tally={"accuracy": int(chosen == reference)}, why_unreadable=None if chosen else reading.why
    )


def score_diagnosis(reply: str, reference: str, *, cut_off: bool = False) -> Score:
    """The score of a reply in free words, which the matcher of diagnoses may leave undecided."""
    score = FREE_ANSWER.score_reply(reply, reference, cut_off=cut_off)
    undecided = score.undecided and replace(score.undecided, tally_if=lambda same: {"accuracy": int(bool(same))})
    return replace(score, tally={"accuracy": score.tally["accuracy"]}, undecided=undecided)
