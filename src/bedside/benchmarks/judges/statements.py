"""judges/statements: whether a transcript supports a note's claim, against the marks of a clinician in PriMock57."""

from collections.abc import Iterable
from pathlib import Path

from bedside.benchmarks.judges.agreement import Agreement, Verdicts
from bedside.benchmarks.judges.task import Judged, JudgeTask
from bedside.benchmarks.open_sets.primock_files import CHECKLISTS, Statement, consultations, locate
from bedside.catalog.published import restrict
from bedside.core.errors import BedsideError
from bedside.core.items import Item
from bedside.core.roles import Roles
from bedside.core.task import Case
from bedside.scoring.judging.facts.questions import SUPPORTED, check_claims
from bedside.scoring.judging.findings import jury_verdict

# The clinician's "incorrect" does not say whether the source contradicts a statement or only lacks it.
NOT_SUPPORTED = "not supported"


def _as_claim(statement: Statement) -> str:
    """A statement that can be understood alone. Its mark is its own, whatever is wrong earlier in its sentence."""
    if not statement.after:
        return statement.text
    return f"{statement.text} [For context only, its sentence begins: {statement.after}]"


class Statements(JudgeTask):
    """A case is one scribe's note, as the statements into which it was split."""

    name = "judges/statements"
    description = "Judge whether a transcript supports each statement of a note, against a clinician's marks."
    agreement = Agreement(positive=SUPPORTED)

    def prepare(self) -> None:
        self._folder, is_published = locate(self.open_set, self.data)
        if not is_published:
            restrict(self, self._folder, self.remarks)
        self._cases: list[Case[Judged]] = [
            Case(
                id=f"{each.id}_note{number}",
                input={"text": each.transcript(), "items": list(map(_as_claim, statements))},
                reference=[[SUPPORTED if statement.correct else NOT_SUPPORTED] for statement in statements],
                patient=each.id,
            )
            for each in consultations(self._folder)
            for number, statements in each.marked_notes().items()
        ]
        if not self._cases:
            raise BedsideError(
                f"{self._folder / CHECKLISTS} has no workbook with marked statements.\n"
                "Give --data a whole copy of PriMock57, or leave it out to have the set downloaded."
            )
        self.remarks.append("One clinician marked each statement, so the agreement between clinicians is not known.")

    def cases(self) -> Iterable[Case[Judged]]:
        return self._cases

    def cases_location(self) -> Path:
        return self._folder

    async def solve(self, case: Case[Judged], models: Roles) -> Verdicts:
        claims = [Item(text) for text in case.input["items"]]
        judged, _ = await check_claims(self.as_panel(models), case.input["text"], claims)
        return [verdict if verdict in (SUPPORTED, None) else NOT_SUPPORTED for verdict in map(jury_verdict, judged)]
