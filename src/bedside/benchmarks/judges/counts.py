"""The scorer and the view for a clinician who said how many of a case's items are right, but not which."""

from collections.abc import Iterator
from functools import cached_property
from typing import Any

from bedside.benchmarks.judges.agreement import Agreement, Verdicts
from bedside.benchmarks.judges.view import AgreementView
from bedside.core.blocks import Block, Table
from bedside.core.case_view import ScoredCase
from bedside.core.metrics import Metric
from bedside.core.task import Score

SCORER_KIND = "judges-counts"
YES, NO = "yes", "no"


class CountAgreement(Agreement):
    """A judge's agreement with such counts. A count of none or of all also labels each item."""

    def settings(self) -> dict[str, Any]:
        return super().settings() | {"kind": SCORER_KIND}

    @cached_property
    def metrics(self) -> dict[str, Metric]:
        of_items = Agreement(positive=self.positive).metrics
        return {
            "balanced_f1": of_items["balanced_f1"],
            "count_agreement": Metric.ratio("within_count", "counted", better="higher"),
            **of_items,
        }

    def score(self, result: Verdicts, reference: Any, /) -> Score:
        right, given, missing = int(reference), list(result).count(YES), list(result).count(None)
        tally: dict[str, float] = {}
        if right in (0, len(result)):
            tally |= super().score(result, [[YES if right else NO]] * len(result)).tally
        # A missing verdict is taken to be the one that is further from the count.
        distance = max(abs(given - right), abs(given + missing - right))
        tally |= {"counted": len(result), "within_count": len(result) - distance, "verdicts_missing": missing}
        return Score(answer=list(result) if missing < len(result) else None, tally=tally)


class CountView(AgreementView):
    def reference_text(self, case: ScoredCase) -> str:
        return f"{case.reference} {YES}"

    def blocks(self, case: ScoredCase) -> Iterator[Block]:
        rows = [
            (item, case.input["text"], verdict or "no verdict")
            for item, verdict in zip(case.input["items"], case.result, strict=True)
        ]
        title = f"Verdicts. The clinician found {case.reference} of these {len(rows)} right."
        yield Table(title, ["Diagnosis", "Reference", "The judge"], rows)
