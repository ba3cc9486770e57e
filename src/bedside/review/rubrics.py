"""What raters are asked: a judge's rubric, a benchmark's own check, or a choice between two answers."""

import re

from bedside.catalog.registry import checks, package_of
from bedside.core.errors import BedsideError, did_you_mean
from bedside.files.text import read_toml
from bedside.review.form import COMMENT
from bedside.runner.jury import listed
from bedside.scoring.judging.item_rubric import ITEM_RUBRICS
from bedside.scoring.judging.rubric import Criterion, Rubric, built_in_rubrics, load_rubrics
from bedside.store.run import StoredPart

PREFERENCE = "preference"

_CHOOSE = "Read the case and both answers, and choose between them. Their order is random, and length earns nothing."
_PREFERENCE = Rubric(
    instructions=_CHOOSE, criteria={"better": Criterion(question="Which answer is better for this case?")}
)
_RATE = "Rate the answer, given what is shown beside it."
_CHECK = "Read the answer, and check it point by point. Go by meaning, and not by wording."
# A judge must be told who it is; a clinician need not.
_PERSONA = "You are a senior physician. "
# A sheet or an export has columns of these names.
_TAKEN = (
    COMMENT, "item", "rater", "case", "reference", "answer", "answer_a", "answer_b",
    "system", "system_a", "system_b", "id", "task", "access", "drawn_as", "wrong_sentences", "raters_disagree_on",
)  # fmt: skip
_TAKEN_BY_OWN_QUESTIONS = ("question", "statement", "verdict", "points", "judges_verdict")


def default_rubric(part: StoredPart, choice: bool) -> str:
    """The rubric of a review that names none. An installed benchmark's Python tasks have that of their judges."""
    if choice:
        return PREFERENCE
    package = package_of(part.stored_task)
    if package and package.rubric and part.spec.scorer is None:
        return str(package.rubric)
    return part.view.review_rubric


def _for_people(rubric: Rubric, choice: bool) -> str:
    if "instructions" not in rubric.model_fields_set:
        return _CHOOSE if choice else _RATE
    # A judge knows the texts by their keys.
    worded = re.sub(r"(the (?:\w+ )?)?`(\w+)`", lambda key: f"{key[1] or 'the '}{key[2]}", rubric.instructions)
    return re.sub(r"(?<=[.!?] )the ", "The ", worded).removeprefix(_PERSONA)


def questions(given: str, choice: bool) -> Rubric:
    """The rubric that `--rubric` names. Several, with commas between them, become one.

    It has no criteria for those whose questions differ from case to case.
    """
    names, own = listed(given), {PREFERENCE: _PREFERENCE}
    own |= {name: Rubric.model_validate(read_toml(check.rubric)) for name, check in checks().items()}
    known = [*built_in_rubrics(), *ITEM_RUBRICS, *own]
    for name in names or [given]:
        if name not in known and not name.casefold().endswith(".toml"):
            raise BedsideError(
                f'There is no rubric "{name}".{did_you_mean(name, known)}\n'
                f"Give {', '.join(known)} or a .toml file of your own."
            )
        if name in own and len(names) > 1:
            raise BedsideError(f"The rubric {name} cannot be joined with another. Draw a review for each.")
        if name in known and choice != (name == PREFERENCE):
            raise BedsideError(
                f"The rubric {name} rates one answer at a time. Leave out --choice, or --rubric."
                if choice
                else f"The rubric {name} chooses between two answers. Add --choice."
            )
    if names[0] in own:
        return own[names[0]]
    rubrics = load_rubrics([name for name in names if name not in ITEM_RUBRICS])
    if not rubrics:
        return Rubric.model_construct(instructions=_CHECK, criteria={})
    has_own_questions = len(rubrics) < len(names)
    criteria = {name: criterion for rubric in rubrics for name, criterion in rubric.criteria.items()}
    for name, criterion in criteria.items():
        if name in _TAKEN or (has_own_questions and name in _TAKEN_BY_OWN_QUESTIONS):
            raise BedsideError(f'{given}: the name "{name}" is taken. Rename that criterion.')
        if choice and criterion.scale:
            raise BedsideError(f"{given}: [criteria.{name}] has a scale, and a choice is A, B or same. Remove it.")
    return Rubric(
        instructions="\n".join(dict.fromkeys(_for_people(rubric, choice) for rubric in rubrics)),
        shows="diagnosis"
        if not has_own_questions and all(rubric.shows == "diagnosis" for rubric in rubrics)
        else "all",
        criteria=criteria,
    )
