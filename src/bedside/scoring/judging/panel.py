"""The judges of one case, as a rubric of items talks to them."""

import asyncio
from collections.abc import Awaitable, Iterable, Mapping, Sequence
from typing import Any, TypeVar

from bedside.core.calls import Outcome, Reply, Request
from bedside.core.errors import CallFailedError
from bedside.core.items import Item
from bedside.core.roles import Caller
from bedside.scoring.judging.findings import JudgedItem, Verdict, judged_item
from bedside.scoring.judging.item_replies import verdicts_in
from bedside.scoring.judging.questions import ItemQuestion

_Result = TypeVar("_Result")

_PLACEHOLDER = "{}"


async def together(calls: Iterable[Awaitable[_Result]]) -> list[_Result]:
    """The results of calls that are made together. All of them end before any failure is raised."""
    outcomes = await asyncio.gather(*calls, return_exceptions=True)
    if faults := [each for each in outcomes if isinstance(each, BaseException)]:
        # What must stop the run comes before a call that merely failed.
        raise next((fault for fault in faults if not isinstance(fault, CallFailedError)), faults[0])
    return [each for each in outcomes if not isinstance(each, BaseException)]


class Panel:
    """A jury at work on one case. Every call is journalled, and one that has been answered is never paid for again."""

    def __init__(
        self, roles: Sequence[str], caller: Caller, *, is_dry_run: bool = False, answer_is_placeholder: bool = False
    ) -> None:
        self._roles, self._caller = roles, caller
        self._is_dry_run, self.answer_is_placeholder = is_dry_run, answer_is_placeholder

    def is_placeholder(self, reply: Reply) -> bool:
        """Whether a dry run made the reply up. A rubric that lists items then stands in likely ones to be counted."""
        return self._is_dry_run and reply.text == _PLACEHOLDER

    def may_ask_again(self, reply: Reply) -> bool:
        """Whether a reminder of the form could mend a reply of which nothing was read. It cannot make more room."""
        return reply.outcome is Outcome.OK and not self.is_placeholder(reply)

    async def ask_first_judge(self, step: str, request: Request) -> Reply:
        """One call for what all judges must share, such as a list of claims."""
        return await self._caller.call(self._roles[0], step, request)

    def remark(self, text: str) -> None:
        """Record with the case how its judging deviated, in words that go on from "In this case," and quote nothing."""
        self._caller.remark(text)

    def unasked(self, question: ItemQuestion, items: Iterable[Item], verdict: str, reason: str) -> list[JudgedItem]:
        """The items with a verdict that needs no judge, as where the answer is empty."""
        return [
            judged_item(question.name, item, {role: {"verdict": verdict, "reason": reason} for role in self._roles})
            for item in items
        ]

    async def judge(
        self, question: ItemQuestion, material: Mapping[str, Any], items: Sequence[Item]
    ) -> list[JudgedItem]:
        """The items with each judge's verdict. Put the `material` that more calls share first."""
        texts = [item.text for item in items]
        verdicts = await together(self._all_verdicts(role, question, material, texts) for role in self._roles)
        return [
            judged_item(question.name, item, dict(zip(self._roles, by_judge, strict=True)))
            for item, *by_judge in zip(items, *verdicts, strict=True)
        ]

    async def _all_verdicts(
        self, role: str, question: ItemQuestion, material: Mapping[str, Any], texts: Sequence[str]
    ) -> list[Verdict]:
        size = question.items_per_call
        batches = [texts[start : start + size] for start in range(0, len(texts), size)]
        if not batches:
            return []
        # The first call goes alone, so that the server has cached the material when the others arrive.
        first = await self._verdicts(role, question, material, batches[0])
        others = await together(self._verdicts(role, question, material, batch) for batch in batches[1:])
        return [verdict for batch in (first, *others) for verdict in batch]

    async def _verdicts(
        self,
        role: str,
        question: ItemQuestion,
        material: Mapping[str, Any],
        texts: Sequence[str],
        *,
        again: bool = False,
    ) -> list[Verdict]:
        reply = await self._caller.call(role, question.name, question.request(material, texts, again=again))
        if reply.outcome is Outcome.TOO_LONG:
            self.remark("the material was too long for a judge's context, so its verdicts are missing")
        verdicts = verdicts_in(reply.text, question, len(texts), cut_off=reply.outcome is Outcome.CUT_OFF)
        missing = [place for place, each in enumerate(verdicts) if each["verdict"] is None]
        # One missing verdict can take a whole case out of a score. The judge is asked for as long as that gains some.
        if missing and (len(missing) < len(texts) or (not again and self.may_ask_again(reply))):
            later = await self._verdicts(role, question, material, [texts[place] for place in missing], again=True)
            for place, verdict in zip(missing, later, strict=True):
                verdicts[place] = verdict
        return verdicts
