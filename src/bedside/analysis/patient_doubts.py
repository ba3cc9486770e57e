"""The doubts on a score that come from a simulated patient."""

from collections.abc import Collection, Iterator, Mapping

from bedside.analysis.doubts import Doubt
from bedside.core.metrics import Estimate
from bedside.interviews.record import NO_USABLE_REPLY, PATIENT_FAILED

# In percent.
_MOST_FAILED = 5
_FEWEST_FRUITFUL = 10
_MOST_LEAKED = 5


def doubts_on_patient(metrics: Mapping[str, Estimate], deviations: Collection[str]) -> Iterator[Doubt]:
    """Where a shared result lacks the share of failures, any failure is a doubt."""
    shares = {name: estimate.value for name, estimate in metrics.items() if estimate.value is not None}
    failed = shares.get(PATIENT_FAILED)
    if NO_USABLE_REPLY in deviations and (failed is None or failed > _MOST_FAILED):
        some = "some" if failed is None else f"{failed:.0f}%"
        text = f"had a patient whose model gave no usable reply to {some} of the questions, so it may score too low"
        yield Doubt("patient failed", text)
    if PATIENT_FAILED not in metrics:  # A user's task may have metrics of the other names.
        return
    # A weak model's selections are well formed, but it chooses nothing or the first sentence whatever it is asked.
    if (fruitful := shares.get("fruitful", 100)) < _FEWEST_FRUITFUL:
        text = f"learnt something new from only {fruitful:.0f}% of its questions, so check the patient's answers"
        yield Doubt("patient told little", text)
    if (leaked := shares.get("leaked", 0)) > _MOST_LEAKED:
        text = f"was told the diagnosis by the patient in {leaked:.0f}% of the cases, so it may score too high"
        yield Doubt("diagnosis leaked", text)
