"""How a reply's sections match the gold diagnosis under the corrected rules, and the synonyms that a user gives."""

from collections.abc import Callable, Collection, Sequence
from pathlib import Path
from typing import Any

from bedside.benchmarks.clinicallab.words import tokens
from bedside.core.errors import BedsideError
from bedside.core.metrics import Tally
from bedside.core.undecided import Question, Undecided
from bedside.files.json_files import read_json
from bedside.scoring.diagnoses.matcher import is_named_in, match
from bedside.scoring.diagnoses.replies import listed_diagnoses
from bedside.scoring.diagnoses.statements import leading_statement
from bedside.scoring.text.markup import plain

# Of a longer list, a judge is asked about these alone.
_MOST_ASKED = 5


class MatchedDiagnoses:
    """A reply's principal and preliminary diagnoses against the gold one, whose own name comes first in `names`."""

    def __init__(self, principal: str, preliminary: str, names: Sequence[str]) -> None:
        gold, *synonyms = names
        said = leading_statement(plain(principal))
        self.final = match(said, gold, synonyms)
        self._final_question = Question(said, gold)
        # All are provisional here, so neither a question mark nor a choice takes anything away.
        listing = plain(preliminary).replace("?", " ")
        items = {item: match(item, gold, synonyms) for item in listed_diagnoses(listing)}
        self.preliminary_hit = any(each.is_same for each in items.values()) or any(
            is_named_in(listing, name) for name in names
        )
        still_open = [Question(item, gold) for item, each in items.items() if each.is_undecided]
        self._preliminary_questions = [] if self.preliminary_hit else still_open[:_MOST_ASKED]

    def undecided(self, tally_of: Callable[[bool, bool], Tally]) -> Undecided | None:
        """What stays open. `tally_of` is told whether the final diagnosis is right, and whether an early one is."""
        final = [self._final_question] if self.final.is_undecided else []

        def tally_if(same: Collection[Question]) -> Tally:
            return tally_of(
                self.final.is_same or any(question in same for question in final),
                self.preliminary_hit or any(question in same for question in self._preliminary_questions),
            )

        questions = tuple(dict.fromkeys([*final, *self._preliminary_questions]))
        return Undecided(questions, tally_if) if questions else None


def synonym_key(gold: str) -> str:
    """A diagnosis as its synonyms are looked up, without regard to letter case and spacing."""
    return " ".join(tokens(gold))


def _listed(names: Any) -> list[Any]:
    return names if isinstance(names, list) else [names]


def read_synonyms(path: Path) -> dict[str, list[str]]:
    remedy = 'Write it as {"Diabetic ketoacidosis": ["DKA"]}.'
    given = read_json(path, remedy, merge=lambda first, second: [*_listed(first), *_listed(second)])
    if not isinstance(given, dict):
        raise BedsideError(f"{path} is not a JSON object.\n{remedy}")
    synonyms: dict[str, list[str]] = {}
    for number, (gold, names) in enumerate(given.items(), 1):
        if not all(isinstance(name, str) for name in _listed(names)):
            raise BedsideError(f"{path}, entry {number}: expected a list of names.\n{remedy}")
        synonyms.setdefault(synonym_key(gold), []).extend(_listed(names))
    return synonyms
