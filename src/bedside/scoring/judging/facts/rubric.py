"""The rubric's steps for one answer: list the wanted facts and the claims, and then check each."""

import textwrap
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any, Self

from bedside.core.benchmark_task import BenchmarkTask
from bedside.core.blocks import Block
from bedside.core.calls import Outcome, Request
from bedside.core.case_view import Material, ScoredCase
from bedside.core.encoding import digest
from bedside.core.items import Item
from bedside.core.metrics import Metric, Tally
from bedside.core.roles import SHARED_LIST_STEP
from bedside.core.task import Case
from bedside.scoring.judging.facts import scores
from bedside.scoring.judging.facts.listing import items_in, request_for_claims, request_for_facts, with_reminder
from bedside.scoring.judging.facts.questions import COVERAGE, PRESENT, SUPPORT, check_claims, check_facts
from bedside.scoring.judging.facts.view import fact_tables
from bedside.scoring.judging.findings import Findings, JudgedItem, jury_verdict
from bedside.scoring.judging.item_rubric import ItemRubric
from bedside.scoring.judging.panel import Panel

# For a dry run: the characters that make one item, in a note and in a transcript, and in a note that is yet to come.
_NOTE_PER_ITEM, _SOURCE_PER_ITEM, _USUAL_NOTE = 40, 160, 1500
# A text as short as "Noncontributory." may have no fact. For a longer one, an empty list is the judge's failure.
_LONGEST_WITHOUT_FACTS = 160
_CLAIMS_STEP = "claims"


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
        return await _listed(
            panel,
            SHARED_LIST_STEP,
            request_for_facts(text, is_reference=is_reference),
            likely=lambda: _stand_ins(text, _NOTE_PER_ITEM if is_reference else _SOURCE_PER_ITEM),
            may_be_empty=len(text) <= _LONGEST_WITHOUT_FACTS,
        )

    async def _listed_claims(self, material: Material, facts: Sequence[JudgedItem], panel: Panel) -> list[Item] | None:
        if not material.answer.strip():
            return []
        likely_answer = (
            (material.reference or material.case[:_USUAL_NOTE]) if panel.answer_is_placeholder else material.answer
        )
        return await _listed(
            panel,
            _CLAIMS_STEP,
            request_for_claims(material.answer),
            likely=lambda: _stand_ins(likely_answer, _NOTE_PER_ITEM),
            may_be_empty=not any(jury_verdict(fact) == PRESENT for fact in facts),
        )

    def tally(self, findings: Findings, verdicts: Sequence[str | None]) -> Tally:
        return scores.tally_of(findings, verdicts)

    def shared_items(self, findings: Findings) -> str:
        facts = (item for item in findings["items"] if item["question"] == COVERAGE.name)
        return digest(sorted([item["text"], item["tags"]] for item in facts))

    def blocks(self, findings: Findings, case: ScoredCase) -> Iterator[Block]:
        return fact_tables(findings, self.mark)


async def _listed(
    panel: Panel, step: str, request: Request, *, likely: Callable[[], list[Item]], may_be_empty: bool
) -> list[Item] | None:
    """The items that the first judge lists, in at most two calls. None if it gives no whole list.

    A dry run gets the `likely` ones.
    """
    for each in (request, with_reminder(request)):
        reply = await panel.ask_first_judge(step, each)
        if panel.is_placeholder(reply):
            return likely()
        items = items_in(reply)
        if items or (items == [] and may_be_empty):
            return items
        if not panel.may_ask_again(reply):
            break
    things = step.replace("-", " ")
    if reply.outcome is Outcome.TOO_LONG:
        panel.remark(f"the text was too long for the judge's context, so the list of {things} is missing")
    else:
        panel.remark(f"the judge gave no whole list of {things}, so that list is missing")
    return None
