"""CRAFT-MD's data set, and its rows as cases under either set of rules."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any

from bedside.benchmarks.cdm.craft_md.questions import asks_for_diagnosis, split_as_paper, split_off_question
from bedside.catalog.published import OpenSet
from bedside.core.errors import BedsideError
from bedside.core.task import Case, Rules
from bedside.files.tables import Row, as_text, read_rows
from bedside.files.text import read_toml
from bedside.scoring.answers.choice import named_by_text

NAME = "craft-md"
CASES_FILE = "data/usmle_and_derm_dataset.csv"
# The group that says what a case's question asks for, and its value where that is the disease.
ASKS_FOR, DIAGNOSIS = "asks_for", "diagnosis"

_DEFINITION = Path(__file__).with_name("data_set.toml")
_CHOICES = {"A": "choice_1", "B": "choice_2", "C": "choice_3", "D": "choice_4"}
_COLUMNS = ("case_id", "case_vignette", *_CHOICES.values(), "answer")
_GROUPS = ("category", "dataset")
_REMEDY = f"A file in CRAFT-MD's layout has the columns {', '.join(_COLUMNS)}. No request was sent."


@dataclass(frozen=True, kw_only=True)
class Vignette:
    """A case's input. `choices` has each text by its letter."""

    history: str
    question: str
    choices: Mapping[str, str]
    specialty: str


@cache
def _definition() -> dict[str, Any]:
    return read_toml(_DEFINITION)


def data_set() -> OpenSet:
    keys = {key: value for key, value in _definition().items() if key != "other_names"}
    return OpenSet(name=NAME, file=_DEFINITION, **keys)


def _cleaned(text: str) -> str:
    """A cell without the stray spaces and quotation marks that an earlier conversion left in the data."""
    text = "\n".join(text.replace('""', '"').splitlines()).strip()
    is_unpaired = text.rpartition("\n")[2].count('"') % 2
    return text.removesuffix('"').rstrip() if is_unpaired else text


def _cells(row: Row) -> dict[str, str]:
    cells = {column: as_text(row.require(column, _REMEDY)) for column in _COLUMNS}
    if blank := [column for column, text in cells.items() if not _cleaned(text)]:
        raise BedsideError(f'{row.place}: "{blank[0]}" is blank.\nFill it in, or remove the row. No request was sent.')
    return cells


def _right_choice(row: Row, answer: str, choices: Mapping[str, str]) -> str:
    letter = named_by_text(answer, choices) or named_by_text(_definition()["other_names"].get(answer, ""), choices)
    if letter is None or letter not in choices:
        raise BedsideError(
            f'{row.place}: "answer" is not the text of one of the four choices.\nCorrect it. No request was sent.'
        )
    return choices[letter]


def _case(row: Row, rules: Rules) -> Case[Vignette]:
    cells = _cells(row)
    cleaned = {column: _cleaned(text) for column, text in cells.items()}
    history, question = split_off_question(cleaned["case_vignette"])
    groups = {name: as_text(row.get(name)).strip() for name in _GROUPS if row.has(name)}
    groups[ASKS_FOR] = DIAGNOSIS if asks_for_diagnosis(question) else "something else"
    choices = {letter: cleaned[column] for letter, column in _CHOICES.items()}
    reference = _right_choice(row, cleaned["answer"], choices)
    if rules == "paper":
        history, question = split_as_paper(cells["case_vignette"])
        choices, reference = {letter: cells[column] for letter, column in _CHOICES.items()}, cells["answer"]
    shown = Vignette(history=history, question=question, choices=choices, specialty=groups.get("category", ""))
    return Case(id=row.id("case_id"), input=shown, reference=reference, groups=groups)


def read_cases(path: Path, rules: Rules) -> Iterator[Case[Vignette]]:
    """A file's cases. The reference is the text of the right choice, or under the paper rules the cell as it stands."""
    rows_by_id: dict[str, int] = {}
    for row in read_rows(path, [*_COLUMNS, *_GROUPS]):
        case = _case(row, rules)
        if (first := rows_by_id.setdefault(case.id, row.number)) != row.number:
            raise BedsideError(
                f"{row.place}: the id is a duplicate of the one in row {first}.\n"
                "Give each case its own `case_id`. No request was sent."
            )
        yield case
