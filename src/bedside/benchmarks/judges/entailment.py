"""judges/entailment: whether an answer has a fact, against the labels of K-QA's three physicians."""

from collections.abc import Iterable
from pathlib import Path

from bedside.benchmarks.judges.agreement import Agreement, Verdicts, fleiss_kappa
from bedside.benchmarks.judges.task import Judged, JudgeTask
from bedside.core.errors import BedsideError
from bedside.core.items import Item
from bedside.core.roles import Roles
from bedside.core.task import Case
from bedside.files.tables import Row, as_text, read_rows
from bedside.scoring.judging.facts.questions import CONTRADICTED, OMITTED, PRESENT, check_facts
from bedside.scoring.judging.findings import jury_verdict

_FILE = "dataset/NLI_medical_annotator.csv"
_TEXTS, _LABELS = ("Question", "llm_x", "answer", "claim"), ("label_0", "label_1", "label_2")
_VERDICTS = {"entailment": PRESENT, "contradiction": CONTRADICTED, "neutral": OMITTED}
_REMEDY = "Give --data K-QA's folder, or its NLI_medical_annotator.csv. No request was sent."


def _label(row: Row, column: str) -> str:
    if (verdict := _VERDICTS.get(as_text(row.require(column, _REMEDY)).strip().casefold())) is None:
        raise BedsideError(f'{row.place}: "{column}" is not Entailment, Contradiction or Neutral.\nCorrect the row.')
    return verdict


class Entailment(JudgeTask):
    """A case is one system's answer with all its statements. Its id is the number that the data gives its first row."""

    name = "judges/entailment"
    description = "Judge whether an answer has each of a physician's statements, against three physicians' labels."
    agreement = Agreement(positive=PRESENT, several_clinicians=True, panel=len(_LABELS))

    def prepare(self) -> None:
        self._path = self.published(_FILE)
        answers: dict[tuple[str, str, str], Case[Judged]] = {}
        questions: dict[str, str] = {}
        for number, row in enumerate(read_rows(self._path, [*_TEXTS, *_LABELS])):
            question, system, answer, claim = (as_text(row.require(column, _REMEDY)).strip() for column in _TEXTS)
            case = answers.setdefault(
                (question, system, answer),
                Case(
                    id=str(number),
                    input={"text": answer, "items": [], "context": question},
                    reference=[],
                    groups={"system": system},
                    patient=questions.setdefault(question, str(number)),
                ),
            )
            case.input["items"].append(claim)
            case.reference.append([_label(row, column) for column in _LABELS])
        self._cases = list(answers.values())
        if (kappa := fleiss_kappa([labels for case in self._cases for labels in case.reference])) is not None:
            self.remarks.append(f"On all the statements in the data, the physicians' Fleiss' kappa is {kappa:.3f}.")

    def cases(self) -> Iterable[Case[Judged]]:
        return self._cases

    def cases_location(self) -> Path:
        return self._path

    async def solve(self, case: Case[Judged], models: Roles) -> Verdicts:
        facts = [Item(text) for text in case.input["items"]]
        judged = await check_facts(self.as_panel(models), case.input["text"], facts, question=case.input["context"])
        return list(map(jury_verdict, judged))
