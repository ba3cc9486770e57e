"""What a task tells the rubric `facts`."""

from typing import NamedTuple

# The rubric's name, and the tag of a fact whose loss could change care.
FACTS, CRITICAL = "facts", "critical"


class FactChecks(NamedTuple):
    """What the rubric does for a task."""

    claims: bool = True
    """Whether an answer's claims are checked against the case. Advice has no source that could support them."""
    as_k_qa: bool = False
    """Whether K-QA's two metrics lead the result."""
