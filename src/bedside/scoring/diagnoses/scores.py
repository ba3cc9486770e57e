"""From the matches of one or more ranked diagnoses to a case's tally, and to what stays undecided in it."""

from collections.abc import Callable, Collection, Sequence

from bedside.core.metrics import Tally
from bedside.core.undecided import Question, Undecided
from bedside.scoring.diagnoses.verdicts import Match


def undecided_among(
    diagnoses: Sequence[str], matches: Sequence[Match], reference: str, tally_of: Callable[[Sequence[bool]], Tally]
) -> Undecided | None:
    """The undecided diagnoses, if they can change the tally. `tally_of` is given whether each diagnosis is right."""
    questions = [Question(diagnosis, reference) for diagnosis in diagnoses]
    pairs = list(zip(questions, matches, strict=True))
    first_right = next((place for place, match in enumerate(matches) if match.is_same), len(matches))

    def tally_if(same: Collection[Question]) -> Tally:
        return tally_of([match.is_same or question in same for question, match in pairs])

    still_open = tuple(dict.fromkeys(question for question, match in pairs[:first_right] if match.is_undecided))
    return Undecided(still_open, tally_if).after({})[1] if still_open else None
