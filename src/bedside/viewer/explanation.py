"""Why a case scored as it did: its benchmark's blocks, with the remarks and ratings that any case may have."""

from collections.abc import Collection, Iterator

from bedside.analysis.undecided import how_to_settle
from bedside.core.blocks import Block, Mark, SideBySide, Table, as_line, right_or_wrong
from bedside.core.calls import Outcome
from bedside.core.case_view import ScoredCase
from bedside.core.undecided import UNDECIDED
from bedside.files.literals import literal
from bedside.scoring.judging.findings import FINDINGS
from bedside.scoring.judging.item_rubric import restore_item_rubrics
from bedside.scoring.judging.rubric import SAME_DIAGNOSIS
from bedside.store.journal import CaseRecord
from bedside.store.manual_corrections import correction_text
from bedside.store.rows import TallyRow, why_unreadable
from bedside.store.run import StoredPart

_OUTCOMES: dict[str, str] = {
    Outcome.CUT_OFF: "A reply was cut off at the token limit. What there was of it was scored.",
    Outcome.REFUSED: "The model or its provider refused. The case is scored with whatever answer there was.",
    Outcome.TOO_LONG: "The prompt was too long for the model's context, so the case counts as unanswered.",
    Outcome.EMPTY: "A reply was empty. The case is scored with whatever answer there was.",
}


def _not_yet(sentence: str, error: str) -> str:
    return f"{sentence}, since a call failed: {error}." if error else f"{sentence}."


def remarks(case: ScoredCase, row: TallyRow) -> Iterator[str]:
    """What qualifies the score, or says why there is none."""
    if row["outcome"] == Outcome.FAILED:
        yield f"It failed, and is in no score: {row['error']}. Repeating the run's command tries it again."
    elif case.reference is None and "tally" not in row:
        yield "It has no reference, and is in no score."
    elif "tally" not in row:
        yield "It is not scored yet. This task's scores are stored when its command ends."
    if row["outcome"] in _OUTCOMES:
        yield _OUTCOMES[row["outcome"]]
    if why := why_unreadable(row):
        yield f"The reply {why}, so it is scored as if it gave no answer."
    if "read_by_reader" in row:
        yield "The rules could not read the reply, or a part of it. That is scored as the reader read it."
    if UNDECIDED in row.get("tally", ()):
        advice = how_to_settle(is_judged="asked" in row.get("details", ()))
        yield "The rule cannot decide it, so it gives the score a range." + ("" if "unjudged" in row else f" {advice}")
    if "unread" in row:
        yield _not_yet("The reader has not read it yet", row["unread"])
    if "unjudged" in row:
        yield _not_yet("It is not judged yet", row["unjudged"])
    yield from (f"In this case, {deviation}." for deviation in row.get("deviations", ()))


def corrections(record: CaseRecord) -> Iterator[Block]:
    """What people corrected in a case, who they were, and why."""
    rows = [
        (
            each.heading,
            correction_text(each, each.was),
            correction_text(each, each.now),
            f"{each.made.by}, {each.made.time[:10]}",
            each.made.why,
        )
        for each in record.get("manual_corrections", ())
    ]
    if rows:
        yield Table("Corrected by a person", ["What", "Was", "Is", "By", "Why"], rows)


def _reason(case: ScoredCase, judge: str, steps: Collection[str]) -> str:
    """The reasons that a judge gave in these steps, or its whole replies where they have none."""
    reasons = []
    for exchange in case.exchanges:
        if exchange.role == judge and exchange.step.partition("#")[0] in steps:
            reply = exchange.reply.get("text", "")
            verdict = literal(reply)
            reasons.append(as_line(verdict.get("reason", reply) if isinstance(verdict, dict) else reply))
    return "\n".join(reasons) if reasons else "Not asked, since there was no answer to rate."


def _rating(value: int | None, scale: list[int] | None) -> str | Mark:
    if value is None:
        return Mark("plain", "Unreadable")
    return f"{value} of {scale[1]}" if scale else right_or_wrong(value, ("Yes", "No"))


def blocks(part: StoredPart, case: ScoredCase, row: TallyRow) -> Iterator[Block]:
    """What the judges found item by item, the view's blocks, and then a table for each judge."""
    if findings := case.details.get(FINDINGS):
        for name, rubric in restore_item_rubrics(part.spec.item_rubrics).items():
            yield from rubric.blocks(findings[name], case)
    if "tally" in row:
        yield from part.view.blocks(case)
    elif case.reference is not None:
        yield SideBySide.values("Answer", None, part.view.reference_text(case))
    elif "answer" in row:
        yield from part.view.unlabelled_blocks(case)
    if (jury := part.spec.jury) is None:
        return
    if asked := case.details.get("asked"):
        for role in jury.judges:
            verdicts = [(each["answer"], each["reference"], _rating(each["verdicts"][role], None)) for each in asked]
            reason = _reason(case, role, [SAME_DIAGNOSIS])
            yield Table(f"Put to the {role}", ["Diagnosis", "Reference", "The same?"], verdicts, reason)
    for role, ratings in case.details.get("ratings", {}).items():
        rows = [(name.replace("_", " ").capitalize(), _rating(v, jury.scales[name])) for name, v in ratings.items()]
        yield Table(f"Rated by the {role}", [], [*rows, ("Reason", _reason(case, role, jury.scales))])
