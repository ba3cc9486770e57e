"""Vignettes that tell of one patient twice. AgentClinic's extended file rewrote some exam questions a second time."""

import re
from collections import defaultdict
from collections.abc import Mapping, Sequence
from typing import Any

from bedside.benchmarks.cdm.agentclinic.results import written
from bedside.core.task import Case

_AGE = re.compile(r"(\d+)\W*(year|month|week|day)", re.I)
# Of the published cases with the same diagnosis and age, twins share over 0.37 of their words, and others under 0.15.
_SHARED_WORDS = 0.25


def _words(value: Any) -> frozenset[str]:
    """Those of its texts. The keys are much the same in every case."""
    if isinstance(value, Mapping):
        return frozenset().union(*map(_words, value.values()))
    return frozenset(re.findall(r"\w+", written(value).casefold()))


def patients_of(cases: Sequence[Case[dict[str, Any]]]) -> list[str]:
    """For each case, the id of the first that has its diagnosis, its patient's age and much of its wording."""
    firsts = defaultdict[tuple[str, ...], list[tuple[str, frozenset[str]]]](list)
    patients = []
    for case in cases:
        words, age = _words(case.input), _AGE.search(written(case.input["history"]))
        diagnosis = re.sub(r"\W+", "", case.reference.casefold())
        alike = firsts[diagnosis, age[1], age[2].casefold()] if age else []
        twin = next((key for key, own in alike if len(words & own) >= _SHARED_WORDS * len(words | own)), None)
        if twin is None:
            alike.append((case.id, words))
        patients.append(twin or case.id)
    return patients
