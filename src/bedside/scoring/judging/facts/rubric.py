"""The rubric's steps for one answer: list the wanted facts and the claims, and then check each."""

import textwrap
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any, Self

from bedside.core.benchmark_task import BenchmarkTask
from bedside.core.blocks import Block
from bedside.core.calls import Outcome, Reply
from bedside.core.case_view import Material, ScoredCase
from bedside.core.encoding import digest
from bedside.core.items import Item
from bedside.core.metrics import Metric, Tally
from bedside.core.roles import SHARED_LIST_STEP
from bedside.core.task import Case
from bedside.scoring.judging.facts import scores
from bedside.scoring.judging.facts.listing import items_in, request_for_claims, request_for_facts
from bedside.scoring.judging.facts.questions import COVERAGE, PRESENT, SUPPORT, check_claims, check_facts
from bedside.scoring.judging.facts.view import fact_tables
from bedside.scoring.judging.findings import Findings, JudgedItem, jury_verdict
from bedside.scoring.judging.item_rubric import ItemRubric
from bedside.scoring.judging.panel import Panel

# For a dry run: the characters that make one item, in a note and in a transcript, and in a note that is yet to come.
_NOTE_PER_ITEM, _SOURCE_PER_ITEM, _USUAL_NOTE = 40, 160, 1500
_PLACEHOLDER = "{}"


def _stand_ins(text: str, characters_per_item: int) -> list[Item]:
    """As many items as a judge is likely to list from a text, so that a dry run can count their calls."""
    return [Item(piece[:_NOTE_PER_ITEM]) for piece in textwrap.wrap(text, characters_per_item)]


class Facts(ItemRubric):
    """Omitted and invented facts. Its settings are the task's `FactChecks`."""

    version = 1
    questions = {COVERAGE.name: COVERAGE, SUPPORT.name: SUPPORT}
    optional_metrics = ("critical_recall",)

    # Only a rubric that is at work has its task.
    _source_of: Callable[[Case[Any]], str | None]

    @classmethod
    def for_task(cls, task: BenchmarkTask) -> Self:
        rubric = cls(task.fact_checks._asdict())
        rubric._source_of = task.source_text
        return rubric

    def key(self) -> Any:
        return [self.version, self.settings["claims"]]

    def forecast_notes(self) -> list[str]:
        return [
            "The facts and claims that are not listed yet are estimated from the length of the texts, so the judges "
            "may get more or fewer calls."
        ]

    @property
    def metrics(self) -> Mapping[str, Metric]:
        metrics = {**(scores.K_QA if self.settings["as_k_qa"] else {}), **scores.METRICS}
        return {name: each for name, each in metrics.items() if self.settings["claims"] or name not in scores.OF_CLAIMS}

    async def judge(self, case: Case[Any], material: Material, panel: Panel) -> Findings:
        wanted = list(case.facts) or await self._listed_facts(case, material, panel)
        # Advice is understood by its question. A note's source would be paid for again, and could pass for the note.
        question = "" if self.settings["claims"] else material.case
        facts = await check_facts(panel, material.answer, wanted or (), question=question)
        claims = await self._listed_claims(material, facts, panel) if self.settings["claims"] else []
        judged_claims, unquoted = await check_claims(panel, material.case, claims or ())
        lacks = [name for name, items in ((COVERAGE.name, wanted), (SUPPORT.name, claims)) if items is None]
        return {"items": [*facts, *judged_claims], "about": {scores.LACKS: lacks, scores.UNQUOTED: unquoted}}

    async def _listed_facts(self, case: Case[Any], material: Material, panel: Panel) -> list[Item] | None:
        is_reference = bool(material.reference.strip())
        text = material.reference if is_reference else self._source_of(case) or material.case
        reply = await panel.ask_first_judge(SHARED_LIST_STEP, request_for_facts(text, is_reference=is_reference))
        if panel.is_dry_run and reply.text == _PLACEHOLDER:
            return _stand_ins(text, _NOTE_PER_ITEM if is_reference else _SOURCE_PER_ITEM)
        return _list_in(reply, "wanted facts", panel)

    async def _listed_claims(self, material: Material, facts: Sequence[JudgedItem], panel: Panel) -> list[Item] | None:
        if not material.answer.strip():
            return []
        reply = await panel.ask_first_judge("claims", request_for_claims(material.answer))
        if panel.is_dry_run and reply.text == _PLACEHOLDER:
            likely_answer = material.reference or material.case[:_USUAL_NOTE]
            return _stand_ins(likely_answer if panel.answer_is_placeholder else material.answer, _NOTE_PER_ITEM)
        claims = _list_in(reply, "claims", panel)
        if claims == [] and any(jury_verdict(fact) == PRESENT for fact in facts):
            panel.remark("the judge found facts in the answer, yet listed no claim, so the list of claims is missing")
            return None
        return claims

    def tally(self, findings: Findings, verdicts: Sequence[str | None]) -> Tally:
        return scores.tally_of(findings, verdicts)

    def shared_items(self, findings: Findings) -> str:
        facts = (item for item in findings["items"] if item["question"] == COVERAGE.name)
        return digest(sorted([item["text"], item["tags"]] for item in facts))

    def blocks(self, findings: Findings, case: ScoredCase) -> Iterator[Block]:
        return fact_tables(findings, self.mark)


def _list_in(reply: Reply, things: str, panel: Panel) -> list[Item] | None:
    items = items_in(reply)
    if reply.outcome is Outcome.TOO_LONG:
        panel.remark(f"the text was too long for the judge's context, so the list of {things} is missing")
    elif items is None:
        panel.remark(f"the judge gave no whole list of {things}, so that list is missing")
    return items
