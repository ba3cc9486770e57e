"""Doubtful labels: the cases in which most of several runs give one and the same answer, and the reference another."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

from bedside.analysis.answers import answer_key, is_right, right_by
from bedside.analysis.cases import CaseScores, common_cases, read_cases
from bedside.analysis.common_references import with_common_references
from bedside.analysis.comparable import check_comparable
from bedside.catalog.registry import corrector_of, restore_scorer
from bedside.core.errors import BedsideError, some_of
from bedside.core.roles import CANDIDATE
from bedside.stats.metrics import pooled
from bedside.store.correction_sheet import check_of
from bedside.store.rows import TallyRow
from bedside.store.run import StoredPart
from bedside.store.stored_case import scored_case

FLATTERY = (
    "Correcting only these labels flatters the models: a wrong label that they agree with is never listed, so their "
    "scores can hardly fall. For a fair score, have a random sample of the other cases checked too."
)

_FEWEST_AGREEING = 2


@dataclass(frozen=True, kw_only=True)
class DoubtfulLabel:
    """A case, or one field of its record, on which the runs agree against the reference."""

    task: str
    id: str
    field: str | None
    text: str
    """What the models were shown."""
    reference: Any
    answer: Any
    """The answer that the runs agree on."""
    models: list[str]
    """The model of each run that gave it."""
    runs: int
    """The number of runs that scored the case."""
    check: str
    """A hash of the case."""


@dataclass(frozen=True, kw_only=True)
class _Vote:
    """A run's answer to a case, if it is readable and wrong."""

    side: CaseScores
    row: TallyRow
    answer: Any


def _takes_part(part: StoredPart) -> bool:
    """Whether a part's answers say anything of the labels. Those of a baseline or an oracle are learnt from them."""
    identity = part.spec.settings.models[CANDIDATE]
    return not part.spec.oracle and (identity["provider"], identity.get("name")) != ("baseline", "majority")


def _fields_of(part: StoredPart) -> Sequence[str | None]:
    """What is voted on in a case: each field of a record, or else the whole answer."""
    scorer = restore_scorer(part.spec.scorer, part.rules)
    corrector = corrector_of(part.spec.scorer_kind, scorer) if scorer else None
    return (corrector and corrector.fields) or [None]


def _wrong_answers(side: CaseScores, fields: Sequence[str | None]) -> Iterator[tuple[str | None, _Vote]]:
    """Each wrong answer that a run gave, and gave in most of the case's repeats."""
    name = right_by(side.metrics)
    by_answer = defaultdict[tuple[str, str | None, str | None], list[_Vote]](list)
    for row in side.part.scoring().rows:
        if "tally" not in row or row["answer"] is None:
            continue
        for field in fields:
            if field:
                is_wrong = field in row["answer"] and row["tally"].get(f"{field}_accuracy") == 0
            else:
                is_wrong = name is not None and is_right(name, pooled(side.metrics[name]), row["tally"]) is False
            if is_wrong:
                answer = row["answer"][field] if field else row["answer"]
                by_answer[row["case"], field, answer_key(answer)].append(_Vote(side=side, row=row, answer=answer))
    for (case, field, _), votes in by_answer.items():
        if 2 * len(votes) > len(side.cases[case].tallies):
            yield field, votes[0]


def _of_one_task(parts: Sequence[StoredPart]) -> Iterator[DoubtfulLabel]:
    sides = [read_cases(part) for part in parts]
    for other in sides[1:]:
        check_comparable(sides[0], other, common_cases(sides[0], other))
    fields, places = _fields_of(parts[0]), {case: place for place, case in enumerate(sides[0].cases)}
    agreeing = defaultdict[tuple[str, str | None, str | None], list[_Vote]](list)
    for side in sides:
        for field, vote in _wrong_answers(side, fields):
            if vote.row["case"] in places:
                agreeing[vote.row["case"], field, answer_key(vote.answer)].append(vote)
    rows = {row["case"]: row for row in parts[0].scoring().rows if "tally" in row}
    with parts[0].records(texts=True) as records:
        # Those that most runs agree on come first.
        for (case, field, _), votes in sorted(agreeing.items(), key=lambda item: (-len(item[1]), places[item[0][0]])):
            runs = sum(case in side.cases for side in sides)
            if len(votes) < _FEWEST_AGREEING or 2 * len(votes) <= runs:
                continue
            record = records.case(rows[case]["index"], rows[case]["repeat"])
            shown = scored_case(records, record, rows[case])
            yield DoubtfulLabel(
                task=parts[0].task,
                id=case,
                field=field,
                text=parts[0].view.material(shown).case,
                reference=record["reference"][field] if field else record["reference"],
                answer=votes[0].answer,
                models=[vote.side.part.model for vote in votes],
                runs=runs,
                check=check_of(record),
            )


def doubtful_labels(runs: Sequence[Sequence[StoredPart]]) -> list[DoubtfulLabel]:
    """The doubtful labels of each task that several of the runs have, among the cases of its first run."""
    by_task = defaultdict[str, list[StoredPart]](list)
    for run in with_common_references(runs, by_id=True):
        for part in filter(_takes_part, run):
            by_task[part.task].append(part)
    shared = [parts for parts in by_task.values() if len(parts) >= _FEWEST_AGREEING]
    if not shared:
        tasks = some_of(dict.fromkeys(part.task for run in runs for part in run))
        raise BedsideError(
            f"A label is doubtful where several runs agree against it, and no two runs have one task ({tasks}).\n"
            "Name runs of different models on the same cases. The majority baseline and oracles do not count."
        )
    return [label for parts in shared for label in _of_one_task(parts)]
