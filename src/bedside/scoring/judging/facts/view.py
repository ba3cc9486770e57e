"""What the viewer shows of an answer's facts: what it omits, and each claim beside its quotation."""

from collections.abc import Callable, Iterator, Sequence

from bedside.core.blocks import Mark, Table
from bedside.core.errors import pluralize
from bedside.core.facts import CRITICAL
from bedside.scoring.judging.facts.questions import ABSENT, CONTRADICTED, COVERAGE, OMITTED, PRESENT, SUPPORT, SUPPORTED
from bedside.scoring.judging.facts.scores import UNQUOTED
from bedside.scoring.judging.findings import Findings, JudgedItem, jury_verdict

_WORST_FIRST = (CONTRADICTED, OMITTED, ABSENT, None, PRESENT, SUPPORTED)
_NOT_FOUND = Mark("part", "Quotation not found")


def _asked(findings: Findings, question: str) -> list[JudgedItem]:
    """The items of one question, with the critical ones and the worst verdicts first."""
    items = [item for item in findings["items"] if item["question"] == question]
    return sorted(items, key=lambda item: (CRITICAL not in item["tags"], _WORST_FIRST.index(jury_verdict(item))))


def _said(item: JudgedItem, part: str) -> str:
    """The quotation or the reason of the first judge who is with the jury."""
    verdict = jury_verdict(item)
    texts = (str(said.get(part, "")) for said in item["by"].values() if verdict in (None, said["verdict"]))
    return next(filter(None, texts), "")


def _evidence(claim: JudgedItem) -> str:
    """The quotation, and the reason too where the claim is not supported."""
    quotation = _said(claim, "quote")
    reason = "" if jury_verdict(claim) == SUPPORTED else _said(claim, "reason")
    return f"“{quotation}” {reason}".strip() if quotation else reason


def _fact_rows(facts: Sequence[JudgedItem], mark: Callable[[JudgedItem], Mark]) -> list[tuple[str | Mark, ...]]:
    return [
        (fact["text"], "Critical" if CRITICAL in fact["tags"] else "", mark(fact), _said(fact, "reason"))
        for fact in facts
    ]


def fact_tables(findings: Findings, mark: Callable[[JudgedItem], Mark]) -> Iterator[Table]:
    facts, claims = _asked(findings, COVERAGE.name), _asked(findings, SUPPORT.name)
    present = [fact for fact in facts if jury_verdict(fact) == PRESENT]
    others = [fact for fact in facts if jury_verdict(fact) != PRESENT]
    headings = ["Wanted fact", "Weight", "Verdict", "The judge's reason"]
    count = f"Present: {len(present)} of {pluralize(len(facts), 'wanted fact')}."
    if others:
        yield Table("Facts not found in the answer", headings, _fact_rows(others, mark), count)
    if claims:
        unquoted = set(findings.get("about", {}).get(UNQUOTED, ()))
        rows = [
            (
                claim["text"],
                _NOT_FOUND if claim["text"] in unquoted and jury_verdict(claim) == ABSENT else mark(claim),
                _evidence(claim),
            )
            for claim in claims
        ]
        supported = sum(jury_verdict(claim) == SUPPORTED for claim in claims)
        note = f"Supported: {supported} of {pluralize(len(claims), 'claim')}. Only their quotations were looked up."
        yield Table("Claims", ["Claim", "Verdict", "The judge's evidence"], rows, note)
    if present:
        yield Table("Facts in the answer", headings, _fact_rows(present, mark), "" if others else count)
