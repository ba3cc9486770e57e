"""The scores of `agentclinic`."""

import re
from collections.abc import Mapping
from typing import Any

from bedside.benchmarks.cdm.agentclinic.chart import words_of
from bedside.benchmarks.cdm.resources import facts
from bedside.benchmarks.cdm.scoring.conduct import conduct_metrics, conduct_tally
from bedside.benchmarks.cdm.scoring.diagnosis import asserted_part, diagnosis_in, is_spelling
from bedside.core.metrics import Metric
from bedside.core.task import Score


def matches(diagnosis: str, reference: str) -> tuple[bool, bool]:
    """Whether a diagnosis is right, strictly and graciously.

    Strictly, the diagnosis has every word of the reference; graciously, it may lack such words as "acute".
    """
    said = words_of(asserted_part(diagnosis.lower().removeprefix("a ")), "diagnoses", "filler")
    # What stands in brackets is another name for it.
    names = [words_of(name, "diagnoses", "filler") for name in re.split(r"[()]", reference)]
    qualifiers = words_of(" ".join(facts("terms")["qualifiers"]), "diagnoses", "filler")

    def has(words: frozenset[str]) -> bool:
        return bool(words) and all(any(is_spelling(each, word) for each in said) for word in words)

    # "Chronic" is not a lack of "acute".
    opposites = [words_of(" ".join(pair), "diagnoses", "filler") for pair in facts("terms")["opposites"]]
    opposed = any(pair <= name | said and not pair <= said for pair in opposites for name in names)
    strict = any(map(has, names))
    return strict, strict or (not opposed and any(has(name - qualifiers) for name in names))


class CaseScorer:
    """The scorer of `agentclinic`."""

    def __init__(self, spec: Mapping[str, Any]) -> None:
        self._prices = spec["prices"]
        self.metrics = {
            **{name: Metric.mean(name) for name in ("diagnosis", "gracious_diagnosis")},
            **conduct_metrics(spec),
        }

    def score(self, result: Mapping[str, Any], reference: str, /) -> Score:
        diagnosis, _ = diagnosis_in(result["final"] or "")
        strict, gracious = matches(diagnosis, reference)
        conduct = conduct_tally(result, self._prices, diagnosed=bool(diagnosis))
        details = {key: value for key, value in result.items() if key not in ("final", "turns")}
        tally = {"diagnosis": strict, "gracious_diagnosis": gracious, **conduct}
        return Score(answer=diagnosis or None, tally=tally, details=details)
