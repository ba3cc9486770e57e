"""judges/healthbench: a judge of criteria, against the verdicts of HealthBench's physicians."""

from collections.abc import Iterator, Mapping
from typing import Any

from bedside.benchmarks.healthbench.sets import LABELS
from bedside.benchmarks.judges.agreement import Agreement, Verdicts
from bedside.benchmarks.judges.task import Judged, JudgeTask
from bedside.catalog.single_turn.columns import NOTHING_SENT, BadCellError
from bedside.catalog.single_turn.message_cells import turns_in
from bedside.core.conversation import as_case
from bedside.core.errors import BedsideError
from bedside.core.items import Item
from bedside.core.roles import Roles
from bedside.core.task import Case
from bedside.files.tables import Row, as_text, read_rows
from bedside.scoring.judging.criteria import CRITERION, MET, NOT_MET, shown_to_judge
from bedside.scoring.judging.findings import jury_verdict
from bedside.scoring.judging.judge import blinded

_REMEDY = "Give --data a file in the layout of HealthBench's meta evaluation."


def _case(row: Row) -> Case[Judged]:
    prompt, answer, criterion, labels = (
        row.require(column, _REMEDY) for column in ("prompt", "completion", "rubric", "binary_labels")
    )
    if not (isinstance(labels, list) and labels and all(label in (True, False) for label in labels)):
        raise BedsideError(f'{row.place}: "binary_labels" is not a list of true and false.\n{_REMEDY} {NOTHING_SENT}')
    try:
        asked = as_case(turns_in(prompt, has_prompt=False))
    except BadCellError as error:
        raise BedsideError(f'{row.place}, column "prompt": {error.problem}.\n{_REMEDY} {NOTHING_SENT}') from None
    return Case(
        id=str(row.number),
        input={"text": as_text(answer), "items": [as_text(criterion).strip()], "context": asked},
        reference=[[MET if label else NOT_MET for label in labels]],
        groups={"category": as_text(row.get("category"))},
        # The answers to one conversation are alike, so intervals take them together.
        patient=as_text(row.get("prompt_id")) or None,
    )


class HealthBenchCheck(JudgeTask):
    name = "judges/healthbench"
    description = "Say whether an answer meets a criterion, as rubric=criteria asks, against physicians' verdicts."
    agreement = Agreement(positive=MET, several_clinicians=True)

    def __init__(self) -> None:
        super().__init__(LABELS)

    def prepare(self) -> None:
        (file,) = LABELS.source.files
        self._path = self.published(file)

    def cases(self) -> Iterator[Case[Judged]]:
        return map(_case, read_rows(self._path))

    async def solve(self, case: Case[Judged], models: Roles) -> Verdicts:
        if not case.input["text"].strip():
            return [NOT_MET]
        material = shown_to_judge(case.input["context"], blinded(case.input["text"], ()))
        judged = await self.as_panel(models).judge(CRITERION, material, [Item(text) for text in case.input["items"]])
        return list(map(jury_verdict, judged))

    def request_definition(self) -> Mapping[str, Any]:
        return {"prompt": [message.content for message in CRITERION.request({}, [""]).messages]}
