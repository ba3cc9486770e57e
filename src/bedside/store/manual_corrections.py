"""How a person's corrections change a stored case and its score. The journal itself never changes.

These are not the `corrections` of a result or of the tallies' header, which are in `scoring_updates.py`.
"""

from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from bedside.core.blocks import as_line
from bedside.core.corrector import Corrector, settled
from bedside.core.encoding import digest
from bedside.core.errors import pluralize
from bedside.core.metrics import Tally
from bedside.core.task import Score
from bedside.scoring.judging.verdicts import MISSING, PREFIX, Scales
from bedside.store.journal import CaseRecord
from bedside.store.manifest import Column, ManualCorrection, PartSpec

# The criteria on which a judge says whether an answer is right.
_VERDICT_CRITERIA = ("same_answer", "same_diagnosis")


def part_of(value: Any, field: str | None) -> Any:
    """A reference or an answer, or only its one field. That is a dictionary, which is empty if the field is lacking."""
    if field is None:
        return value
    return {field: value[field]} if value and field in value else {}


def with_part(value: Any, field: str | None, part: Any) -> Any:
    """The reference or the answer with a `part_of` it replaced."""
    if field is None:
        return part
    fields = {**(value or {}), **part}
    return {name: each for name, each in fields.items() if name != field or part} or None


def by_case(corrections: Iterable[ManualCorrection]) -> dict[str, list[ManualCorrection]]:
    found = defaultdict[str, list[ManualCorrection]](list)
    for correction in corrections:
        found[correction.case].append(correction)
    return dict(found)


def with_borrowed(spec: PartSpec, references: Sequence[ManualCorrection]) -> PartSpec:
    """A part with another run's corrected references. Its own verdicts on those cases were given against others."""
    places = {(each.case, each.field) for each in references}
    own = [each for each in spec.manual_corrections if each.column != "right" or (each.case, each.field) not in places]
    return spec.model_copy(update={"manual_corrections": [*own, *references]})


def _applies(correction: ManualCorrection, case: CaseRecord) -> bool:
    if correction.digest != case["digest"]:
        return False
    return correction.column == "reference" or (
        correction.repeat == case["repeat"] and correction.result == digest(case["result"])
    )


def corrected_case(case: CaseRecord, corrections: Iterable[ManualCorrection]) -> CaseRecord:
    """A case's record with those of its corrections that apply. A corrected reference gives it another digest."""
    applying = [each for each in corrections if _applies(each, case)]
    if not applying:
        return case
    corrected: CaseRecord = {**case, "manual_corrections": applying, "as_run": case}
    for each in applying:
        if each.column == "reference":
            corrected["reference"] = with_part(corrected["reference"], each.field, each.now)
    if corrected["reference"] != case["reference"]:
        corrected["digest"] = digest([case["digest"], corrected["reference"]], 12)
    return corrected


def as_run(case: CaseRecord) -> CaseRecord:
    """A case's record as it stands in the journal."""
    return case.get("as_run", case)


def corrections_of(case: CaseRecord, column: Column) -> list[ManualCorrection]:
    return [each for each in case.get("manual_corrections", ()) if each.column == column]


def corrected_answer(answer: Any, case: CaseRecord) -> Any:
    for each in corrections_of(case, "answer"):
        answer = with_part(answer, each.field, each.now)
    return answer


def corrected_score(score: Score, case: CaseRecord, corrector: Corrector | None) -> Score:
    """The score with the answer that a person read, and then with their verdicts."""
    result, reference = case["result"], case["reference"]
    if corrector and corrections_of(case, "answer"):
        answer = corrected_answer(score.answer, case)
        if reference is None:
            return Score(answer=answer, tally=dict.fromkeys(score.tally, int(answer is not None)))
        score = corrector.score(answer, result, reference)
    verdicts = {each.field: each.now for each in corrections_of(case, "right")}
    return (with_verdicts(score, case, corrector, verdicts) if verdicts else None) or score


def with_verdicts(
    score: Score, case: CaseRecord, corrector: Corrector | None, verdicts: Mapping[str | None, bool]
) -> Score | None:
    """The score with a person's verdicts by field, or None if the rule leaves them no say."""
    if case["reference"] is None:
        return None
    return corrector.with_verdicts(score, case["reference"], verdicts) if corrector else settled(score, verdicts)


def verdict_column(scales: Scales) -> str | None:
    """The column in which these judges say whether an answer is right, if they are asked that."""
    return next((PREFIX + name for name in _VERDICT_CRITERIA if name in scales), None)


def overruled(tally: Tally, case: CaseRecord, scales: Scales) -> Tally:
    """A judged case's tally, with a person's verdict on the whole answer in place of the judges'."""
    verdicts = [each.now for each in corrections_of(case, "right") if each.field is None]
    if not verdicts or (column := verdict_column(scales)) is None:
        return tally
    tally = {**tally, column: int(verdicts[-1]), f"{column}_rated": 1}
    return {**tally, MISSING: int(any(f"{PREFIX}{name}_rated" not in tally for name in scales))}


def correction_text(correction: ManualCorrection, value: Any) -> str:
    """A correction's `was` or `now` in a few words."""
    if correction.column == "right":
        return {True: "right", False: "wrong", None: "open"}[value]
    if correction.field and value:
        return "not stated" if value[correction.field] is None else as_line(value[correction.field])
    return "blank" if value is None or correction.field else as_line(value)


@dataclass(frozen=True, kw_only=True)
class CorrectedCounts:
    """The number of cases in which a person corrected each thing. In what is shared, None stands for a few."""

    references: int | None = 0
    answers: int | None = 0
    verdicts: int | None = 0
    of_doubtful_labels: bool = False
    """Whether any of the references was looked at only because models disagreed with it."""

    @classmethod
    def of(
        cls, corrections: Sequence[ManualCorrection], count: Callable[[set[str]], int | None] = len
    ) -> "CorrectedCounts":
        """`count` gives the number for some cases' ids."""

        def cases(column: Column) -> int | None:
            ids = {each.case for each in corrections if each.column == column}
            return count(ids) if ids else 0

        return cls(
            references=cases("reference"),
            answers=cases("answer"),
            verdicts=cases("right"),
            of_doubtful_labels=any(each.doubtful for each in corrections),
        )

    def __bool__(self) -> bool:
        return (self.references, self.answers, self.verdicts) != (0, 0, 0)

    def __str__(self) -> str:
        """As in "3 references and 1 answer"."""
        counts = {"reference": self.references, "answer": self.answers, "verdict": self.verdicts}
        phrases = [
            pluralize(count, noun) if count else f"a few {noun}s" for noun, count in counts.items() if count != 0
        ]
        return " and ".join(filter(None, [", ".join(phrases[:-1]), *phrases[-1:]]))
