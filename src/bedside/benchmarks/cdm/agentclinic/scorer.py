"""The scores of `agentclinic`."""

from collections.abc import Mapping, Sequence
from typing import Any

from bedside.benchmarks.cdm.agentclinic.giveaways import shown_metrics, shown_tally
from bedside.benchmarks.cdm.scoring.conduct import conduct_metrics, conduct_tally
from bedside.benchmarks.cdm.scoring.diagnosis import diagnosis_in
from bedside.core.metrics import Metric, Tally
from bedside.core.task import Score
from bedside.interviews.record import INTERVIEW
from bedside.scoring.diagnoses.matcher import match
from bedside.scoring.diagnoses.scores import undecided_among


class CaseScorer:
    """The scorer of `agentclinic`."""

    same_metric = "diagnosis"

    def __init__(self, spec: Mapping[str, Any]) -> None:
        self._prices = spec["prices"]
        self.metrics = {
            **{name: Metric.mean(name) for name in ("diagnosis", "gracious_diagnosis")},
            **conduct_metrics(spec),
            **(shown_metrics() if INTERVIEW in spec["per_run"] else {}),
        }

    def score(self, result: Mapping[str, Any], reference: str, /) -> Score:
        diagnosis, _ = diagnosis_in(result["final"] or "")
        found = match(diagnosis, reference)
        conduct = conduct_tally(result, self._prices, reference, diagnosed=bool(diagnosis))
        # Only an interview's steps keep what was shown.
        shown = shown_tally(result["steps"], reference) if INTERVIEW in result else None

        def tally_of(right: Sequence[bool]) -> Tally:
            tally = {"diagnosis": right[0], "gracious_diagnosis": right[0] or found.is_nearly_same, **conduct}
            return {**tally, **shown(right[0])} if shown else tally

        work_up = {key: value for key, value in result.items() if key not in ("final", "turns")}
        return Score(
            answer=diagnosis or None,
            tally=tally_of([found.is_same]),
            details=found.details() | work_up,
            undecided=undecided_among([diagnosis], [found], reference, tally_of),
        )
