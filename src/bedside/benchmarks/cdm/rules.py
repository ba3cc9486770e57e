"""Every difference between MIMIC-CDM's own code and the corrected rules. docs/benchmarks/cdm.md numbers them."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

from bedside.benchmarks.cdm.guidelines import Guideline, Treatment
from bedside.benchmarks.cdm.resources import facts
from bedside.benchmarks.cdm.scoring import diagnosis, paper, treatment
from bedside.benchmarks.cdm.ward.orders import Conclusion, Order
from bedside.benchmarks.cdm.ward.turns import read_corrected_turn, read_paper_turn
from bedside.scoring.diagnoses.verdicts import Match


@dataclass(frozen=True, kw_only=True)
class RuleSet:
    """All that differs between the two sets of rules."""

    # 1: the full-information text has the laboratory tests of the true disease.
    lists_by_label: bool
    # 2 and 8. Each takes the kind of chart that its rules keep.
    read_turn: Callable[[str, Any], Order | Conclusion]
    # 2 to 5.
    diagnosis_in: Callable[[str], tuple[str, bool]]
    credits: Callable[[str, Sequence[Guideline]], dict[str, bool]]
    # Why a diagnosis got no credit. None where nothing is left undecided.
    uncredited_match: Callable[[str, Guideline], Match] | None
    positive: Callable[[str, str], bool]
    # 6 to 8: the resolver reads the orders, and every test gets an answer.
    resolves_orders: bool
    # The `corrected` tables of the guidelines, for 9 to 11.
    corrected_lists: bool
    # 9: a test counts by its name, and a scan by its broad modality.
    counts_orders: bool
    # 10.
    treatment_in: Callable[[str], tuple[str, bool]]
    asks_for: Callable[[str, Treatment], bool]
    scores_treatment_without_steps: bool
    # 11.
    biliary_words: Sequence[str]
    # 12.
    closing_call: bool
    restores_prefill: bool
    # 13: the agent is told the limit on steps, and that tests have a cost.
    states_limits: bool
    # The planner's judge is read leniently, may go on past the plan, and its invalid steps count.
    repairs_planner: bool
    # What the original's transformers backend adds.
    repetition_penalty: float | None


RULES = {
    "paper": RuleSet(
        lists_by_label=True,
        read_turn=read_paper_turn,
        diagnosis_in=paper.diagnosis_in,
        credits=paper.credits,
        uncredited_match=None,
        positive=paper.positive,
        resolves_orders=False,
        corrected_lists=False,
        counts_orders=False,
        treatment_in=paper.treatment_in,
        asks_for=paper.asks_for,
        scores_treatment_without_steps=False,
        biliary_words=["biliary"],
        closing_call=False,
        restores_prefill=False,
        states_limits=False,
        repairs_planner=False,
        repetition_penalty=1.2,
    ),
    "corrected": RuleSet(
        lists_by_label=False,
        read_turn=read_corrected_turn,
        diagnosis_in=diagnosis.diagnosis_in,
        credits=diagnosis.credits,
        uncredited_match=diagnosis.uncredited_match,
        positive=treatment.positive,
        resolves_orders=True,
        corrected_lists=True,
        counts_orders=True,
        treatment_in=treatment.treatment_in,
        asks_for=treatment.asks_for,
        scores_treatment_without_steps=True,
        biliary_words=facts("keywords")["biliary"],
        closing_call=True,
        restores_prefill=True,
        states_limits=True,
        repairs_planner=True,
        repetition_penalty=None,
    ),
}
