"""judges/diagnosis: a model's verdicts on pairs of diagnoses, against CRAFT-MD's dermatologist."""

from collections.abc import Iterable, Iterator
from pathlib import Path

from pydantic import Field

from bedside.benchmarks.cdm.craft_md.cases import data_set
from bedside.benchmarks.judges.counts import NO, YES, CountAgreement
from bedside.benchmarks.judges.task import Judged, JudgeTask
from bedside.core import options
from bedside.core.benchmark_task import Limits
from bedside.core.calls import Outcome
from bedside.core.case_view import Material
from bedside.core.errors import BedsideError
from bedside.core.roles import Roles
from bedside.core.task import Case
from bedside.files.tables import as_text, column_key, format_of, open_grid
from bedside.scoring.judging.judge import material_for, messages_for, ratings_in, schema_for
from bedside.scoring.judging.rubric import DIAGNOSIS, SAME_DIAGNOSIS, load_rubrics

_FILE = "results/expert_annotations/validation_graderai.csv"
# The file lies on its side: these name its rows, and each further column is a case.
_TRIALS = [f"trial_{number}" for number in range(5)]
_REFERENCE, _COUNT = "correct_ans", "dermatologist_accuracy"
_ROWS = [*_TRIALS, _REFERENCE, _COUNT]
_REMEDY = "Restore the published file, or leave out --data to have it downloaded."

_OTHER_RULE = (
    "The dermatologist was told that a more general diagnosis is right, and a more specific one wrong. Bedside's "
    "rubric says nearly the reverse, so a judge that follows it loses on such pairs."
)


def _cases_in(path: Path) -> Iterator[Case[Judged]]:
    """The cases that have the dermatologist's count."""
    with open_grid(path, format_of(path), set()) as grid:
        rows = [[as_text(cell).strip() for cell in cells] or [""] for cells in grid.rows]
    places = {column_key(row[0]): place for place, row in enumerate(rows)}
    if lacking := [name for name in _ROWS if column_key(name) not in places]:
        raise BedsideError(f'{path}: no row begins with "{lacking[0]}".\n{_REMEDY}')
    # The row of ids has no name, and stands above the first trial.
    ids = rows[places[column_key(_TRIALS[0])] - 1]
    named = [rows[places[column_key(name)]] for name in _ROWS]
    for column, case in enumerate(ids[1:], 1):
        *diagnoses, reference, count = (row[column] if column < len(row) else "" for row in named)
        if not count:
            continue
        if count not in map(str, range(len(_TRIALS) + 1)) or not (case and reference and all(diagnoses)):
            raise BedsideError(
                f"{path}, column {column + 1}: a case needs an id, {len(_TRIALS)} diagnoses, a reference and a count "
                f"from 0 to {len(_TRIALS)}.\n{_REMEDY}"
            )
        yield Case(id=case, input={"text": reference, "items": diagnoses}, reference=int(count))


class DiagnosisCheck(JudgeTask):
    """A case is a reference with five diagnoses, and the number of them that the dermatologist found right."""

    name = "judges/diagnosis"
    description = "A judge's verdicts on pairs of diagnoses, against CRAFT-MD's dermatologist."
    agreement = CountAgreement(positive=YES)

    class Options(options.Options):
        each_trial: bool | None = Field(
            default=None,
            description="Ask again about a diagnosis that a case repeats. By default, only predictions do.",
        )

    def __init__(self) -> None:
        super().__init__(data_set())
        self.remarks.append(_OTHER_RULE)
        self._replies_are_given = True

    def prepare(self) -> None:
        (self._rubric,) = load_rubrics([DIAGNOSIS])
        self._cases = list(_cases_in(self.published(_FILE)))

    def fit_to_limits(self, limits: Limits | None) -> None:
        self._replies_are_given = limits is None

    @property
    def _asks_each_trial(self) -> bool:
        return self._replies_are_given if self.options.each_trial is None else bool(self.options.each_trial)

    def read_as(self) -> str:
        return "" if self._asks_each_trial else "each_trial=false"

    def request_definition(self) -> dict[str, object]:
        return {"rubric": self._rubric.model_dump(exclude_defaults=True)}

    def cases(self) -> Iterable[Case[Judged]]:
        return self._cases

    async def solve(self, case: Case[Judged], models: Roles) -> list[str | None]:
        known: dict[str, str | None] = {}
        verdicts = []
        for diagnosis in case.input["items"]:
            if self._asks_each_trial or diagnosis not in known:
                known[diagnosis] = await self._verdict(diagnosis, case.input["text"], models)
            verdicts.append(known[diagnosis])
        return verdicts

    async def _verdict(self, diagnosis: str, reference: str, models: Roles) -> str | None:
        material = material_for(self._rubric, Material(case="", reference=reference, answer=diagnosis))
        messages, schema = messages_for(self._rubric, material), schema_for(self._rubric)
        reply = await models.candidate.ask_in_form(messages, schema, step=SAME_DIAGNOSIS)
        rating = ratings_in(reply.text, self._rubric, cut_off=reply.outcome is Outcome.CUT_OFF)[SAME_DIAGNOSIS]
        return None if rating is None else YES if rating else NO
