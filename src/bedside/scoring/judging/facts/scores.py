"""From the verdicts on a case's facts and claims to its tally, and from tallies to metrics."""

from collections import Counter
from collections.abc import Sequence

from bedside.core.facts import CRITICAL
from bedside.core.metrics import Metric
from bedside.scoring.judging.facts.questions import ABSENT, CONTRADICTED, COVERAGE, OMITTED, PRESENT, SUPPORT, SUPPORTED
from bedside.scoring.judging.findings import Findings
from bedside.scoring.judging.verdicts import MISSING

# The keys of the findings' `about`.
LACKS = "lists_missing"
"""The names of the questions whose items could not be listed."""
UNQUOTED = "unquoted"
"""The claims that a judge called supported, with a quotation that the source lacks."""


def _per_note(column: str, notes: str) -> Metric:
    return Metric.ratio(column, notes, scale=1, better="lower")


K_QA = {
    "comprehensiveness": Metric.ratio("critical_share", "with_critical_facts", better="higher"),
    "hallucination": Metric.ratio("facts_contradicted", "with_all_facts_judged", better="lower"),
}
METRICS = {
    "fact_recall": Metric.ratio("facts_present", "facts_judged", better="higher"),
    "critical_recall": Metric.ratio("critical_present", "critical_judged", better="higher"),
    "fact_precision": Metric.ratio("claims_supported", "claims_judged", better="higher"),
    "contradicted": _per_note("claims_contradicted", "with_all_claims_judged"),
    "unsupported": _per_note("claims_unsupported", "with_all_claims_judged"),
    "critical_omitted": _per_note("critical_omitted", "with_all_critical_judged"),
    "clean_notes": Metric.ratio("clean_notes", "judged_for_clean", better="higher"),
    "quotations_not_found": Metric.count("quotations_not_found"),
    "lists_missing": Metric.count("lists_missing"),
}
OF_CLAIMS = ("fact_precision", "contradicted", "unsupported", "clean_notes", "quotations_not_found")


def _judged(verdicts: Counter[str | None]) -> int:
    return verdicts.total() - verdicts[None]


def tally_of(findings: Findings, verdicts: Sequence[str | None]) -> dict[str, float]:
    """A case's tally. A missing verdict leaves both sums of a share.

    A count for each note needs all of the note's verdicts, since a part of them would make it too low.
    """
    about = findings.get("about", {})
    lacks, unquoted = about.get(LACKS, ()), set(about.get(UNQUOTED, ()))
    facts, critical, claims = (Counter[str | None]() for _ in range(3))
    not_found = 0
    for item, verdict in zip(findings["items"], verdicts, strict=True):
        if item["question"] == SUPPORT.name:
            claims[verdict] += 1
            not_found += item["text"] in unquoted
            continue
        facts[verdict] += 1
        if CRITICAL in item["tags"]:
            critical[verdict] += 1
    tally: dict[str, float] = {
        "facts_present": facts[PRESENT],
        "facts_judged": _judged(facts),
        "critical_present": critical[PRESENT],
        "critical_judged": _judged(critical),
        "claims_supported": claims[SUPPORTED],
        "claims_judged": _judged(claims),
        "quotations_not_found": not_found,
        "lists_missing": len(lacks),
        MISSING: int(bool(lacks) or None in verdicts),
    }
    has_facts = COVERAGE.name not in lacks
    knows_critical = has_facts and not critical[None]
    knows_claims = SUPPORT.name not in lacks and not claims[None]
    if _judged(critical):
        tally |= {"critical_share": critical[PRESENT] / _judged(critical), "with_critical_facts": 1}
    if has_facts and not facts[None]:
        tally |= {"facts_contradicted": facts[CONTRADICTED], "with_all_facts_judged": 1}
    if knows_critical:
        tally |= {"critical_omitted": critical[OMITTED], "with_all_critical_judged": 1}
    # A note that claims nothing would lower these counts.
    if knows_claims and claims:
        tally |= {
            "claims_contradicted": claims[CONTRADICTED],
            "claims_unsupported": claims[ABSENT],
            "with_all_claims_judged": 1,
        }
    if knows_critical and knows_claims:
        says_something = bool(claims) and (facts[PRESENT] > 0 or not _judged(facts))
        is_clean = says_something and not claims[CONTRADICTED] and critical[PRESENT] == critical.total()
        tally |= {"clean_notes": int(is_clean), "judged_for_clean": 1}
    return tally
