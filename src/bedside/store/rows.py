"""A row of the tallies, and how a stored case becomes one: its score, with any reading, verdict and confidence."""

import math
from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import groupby
from numbers import Real
from operator import itemgetter
from typing import Any, NotRequired, TypedDict, cast

from bedside.catalog.registry import corrector_of
from bedside.core.calls import Outcome
from bedside.core.encoding import as_stored
from bedside.core.errors import BedsideError, describe_bug
from bedside.core.metrics import CASES, LABEL_MARK
from bedside.core.roles import CANDIDATE, CONFIDENCE
from bedside.core.task import ReplyScorer, Score, Scorer, reads_replies, reads_unlabelled
from bedside.core.undecided import Question
from bedside.scoring.judging.findings import FINDINGS
from bedside.scoring.judging.item_rubric import restore_item_rubrics
from bedside.scoring.judging.verdicts import MISSING, majority, verdict_tally
from bedside.scoring.reader import NOT_ALLOWED
from bedside.scoring.reader_choices import NameScorer, maps_names
from bedside.scoring.text.reading import Unreadable
from bedside.store.confidence import answer_probability, probability_of, stated_confidence
from bedside.store.journal import CaseRecord, StageRecord
from bedside.store.manifest import PartSpec
from bedside.store.manual_corrections import corrected_answer, corrected_score, corrections_of, overruled
from bedside.store.records import Records

# For a scorer that gives no reason of its own.
_NO_ANSWER = "has no answer that could be read"


class TallyRow(TypedDict):
    """One repeat of a case in the tallies. Its first fields are copied from its `CaseRecord`."""

    case: str
    repeat: int
    index: int
    digest: NotRequired[str]
    """Every stored row has it."""
    outcome: str
    groups: NotRequired[Mapping[str, Any]]
    patient: NotRequired[str]
    error: NotRequired[str]
    deviations: NotRequired[list[str]]
    tally: NotRequired[dict[str, float]]
    """The named numbers whose sums make the metrics. A case that failed or has no reference has none."""
    answer: NotRequired[Any]
    """The answer as it was read, or None. Every stored row with a tally has it."""
    details: NotRequired[Mapping[str, Any]]
    """What else the scorer found, and the judges' `ratings`."""
    unreadable: NotRequired[bool]
    why_unreadable: NotRequired[str]
    read_by_reader: NotRequired[bool]
    unread: NotRequired[str]
    """There if the reader has yet to read the reply: the error of its call, or else empty."""
    unjudged: NotRequired[str]
    """There if the jury has yet to rate the answer: the error of its call, or else empty."""
    settled: NotRequired[bool]
    """There if the rule left the case undecided and the judges decided it."""
    corrected: NotRequired[list[str]]
    """What a person corrected, of "reference", "answer" and "right"."""
    confidence: NotRequired[float]
    """From 0 to 1."""
    claims: NotRequired[list[tuple[float, bool]]]
    """For each label that an encoder lists, its probability and whether it is right."""
    waiting: NotRequired[bool]
    """Never stored. The viewer marks a case so if only the run's own command can score it."""


def unscored_row(record: CaseRecord) -> TallyRow:
    """The part of a row that is copied from the case's record."""
    row: TallyRow = {
        "case": record["case"],
        "repeat": record["repeat"],
        "index": record["index"],
        "digest": record["digest"],
        "outcome": record["outcome"],
    }
    for key in ("groups", "patient", "error", "deviations"):
        if key in record:
            row[key] = record[key]
    if "manual_corrections" in record:
        row["corrected"] = list(dict.fromkeys(each.column for each in record["manual_corrections"]))
    return row


def why_unreadable(row: TallyRow) -> str | None:
    """Why a row's reply was unreadable, in words that go on from "The reply". None if it was read."""
    return row.get("why_unreadable", _NO_ANSWER) if "unreadable" in row else None


def _is_name(column: object) -> bool:
    return isinstance(column, str) and column != CASES


def _tally(score: Any) -> dict[str, float]:
    """A score's tally in plain numbers. Raises BedsideError if a task's own code returned anything else."""
    if not isinstance(score, Score):
        raise BedsideError("it did not return a bedside.Score")
    given = {**score.tally, **score.undecided.gains()} if score.undecided else score.tally
    if all(type(value) is int for value in given.values()) and all(map(_is_name, given)):
        return dict(given)  # Most tallies are such, and this is quicker.
    tally = {}
    for name, value in given.items():
        number = value.item() if hasattr(value, "item") else value  # NumPy's numbers have `item`.
        if not (_is_name(name) and isinstance(number, float | Real) and math.isfinite(number)):
            raise BedsideError(f'the tally\'s "{name}" is not a finite number')
        tally[name] = int(number) if isinstance(number, bool | int) else float(number)
    return tally


def _score(result: Any, reference: Any, scorer: Scorer | ReplyScorer, ending: Outcome) -> Score:
    if reference is None and reads_unlabelled(scorer):
        return scorer.score_unlabelled(result, cut_off=ending is Outcome.CUT_OFF)
    if reads_replies(scorer):
        return scorer.score_reply(result, reference, cut_off=ending is Outcome.CUT_OFF)
    return cast(Scorer, scorer).score(result, reference)


def score_by_rules(record: CaseRecord, scorer: Scorer | ReplyScorer, ending: Outcome) -> Score:
    """A finished case's score before any reader or judge."""
    return _score(record["result"], record["reference"], scorer, ending)


def _apply_reading(row: TallyRow, record: CaseRecord, reading: StageRecord, scorer: ReplyScorer, score: Score) -> Score:
    """The score of an unreadable reply once the reader has had its turn. The row is told what came of that."""
    if "answer" not in reading:
        row["unread"] = reading.get("error", "")
        return score
    if reading["answer"] is not None:
        result = scorer.with_reading(record["result"], reading["answer"])
        read = _score(result, record["reference"], scorer, Outcome.OK)
        if read.answer not in (None, score.answer):
            row["read_by_reader"] = True
            return read
    faults = reading.get("deviations") if reading["answer"] is None else [NOT_ALLOWED]
    if faults:
        row["deviations"] = [*record.get("deviations", ()), *faults]
    return score


def _apply_choices(row: TallyRow, record: CaseRecord, reading: StageRecord, scorer: NameScorer, score: Score) -> Score:
    """The score once the reader has chosen labels for the names that the rules could not map."""
    if "answer" not in reading:
        row["unread"] = reading.get("error", "")
        return score
    if faults := reading.get("deviations"):
        row["deviations"] = [*record.get("deviations", ()), *faults]
    read = scorer.score_with(record["result"], record["reference"], reading["answer"])
    if read.answer != score.answer:
        row["read_by_reader"] = True
    return read


def verdicts_in(verdict: StageRecord) -> dict[Question, bool]:
    """The questions that a jury settled. One on which it was tied, or could not be read, is not among them."""
    found = {
        Question(each["answer"], each["reference"]): majority(each["verdicts"].values())
        for each in verdict.get("asked", ())
    }
    return {question: same for question, same in found.items() if same is not None}


def score_before_judges(
    record: CaseRecord, records: Records, scorer: Scorer, *, kind: str | None, with_reader: bool
) -> Score:
    """A finished case's score by the rules, by the reader if it had to read the reply, and by a person.

    `kind` is the scorer's kind.
    """
    return _read_score(unscored_row(record), record, records, scorer, kind=kind, with_reader=with_reader)


def _read_score(
    row: TallyRow, record: CaseRecord, records: Records, scorer: Scorer, *, kind: str | None, with_reader: bool
) -> Score:
    ending = records.last_outcome(record)
    score = score_by_rules(record, scorer, ending)
    if with_reader and reads_replies(scorer) and goes_to_reader(record, ending, scorer, score):
        score = _apply_reading(row, record, records.reading(record), scorer, score)
    elif with_reader and maps_names(scorer) and names_for_reader(record, scorer):
        score = _apply_choices(row, record, records.reading(record), scorer, score)
    return corrected_score(score, record, corrector_of(kind, scorer)) if "manual_corrections" in record else score


def _row(record: CaseRecord, records: Records, scorer: Scorer, spec: PartSpec, rules: str) -> TallyRow:
    """A case's row with its score, as yet without any confidence or verdict."""
    row = unscored_row(record)
    if record["outcome"] == Outcome.FAILED:
        return row
    if record["reference"] is None and not getattr(scorer, "needs_no_reference", False):
        if hasattr(scorer, "score_unlabelled"):
            # It is in no score, but whoever labels it later wants to see the answer.
            read = score_by_rules(record, scorer, records.last_outcome(record))
            row["answer"] = corrected_answer(read.answer, record)
        return row
    try:
        score = _read_score(
            row, record, records, scorer, kind=spec.scorer_kind, with_reader=bool(spec.reader_name(rules))
        )
        row["tally"] = _tally(score)
        if score.undecided:
            score = score.settled(verdicts_in(records.verdict(record)))
            row["tally"] = _tally(score)
            if score.undecided is None:
                row["settled"] = True
        row["answer"] = score.answer if spec.scorer or isinstance(score.answer, str) else as_stored(score.answer)
        if score.details:
            row["details"] = score.details if spec.scorer else as_stored(score.details)
    except Exception as error:
        bug = str(error) if isinstance(error, BedsideError) else describe_bug(error, quote=spec.access == "open")
        raise BedsideError(
            f"{spec.task}: score() failed on case {record['case']}: {bug}.\n"
            "Correct it and run the same command: the replies are kept, and none is asked for again."
        ) from error
    if score.answer is None and record["answered"]:
        row["unreadable"] = True
        why = score.why_unreadable
        # A task may have dropped unfinished reasoning, which its scorer then takes for an empty reply.
        if records.last_outcome(record) is Outcome.CUT_OFF and why in (None, Unreadable.EMPTY):
            why = Unreadable.CUT_OFF
        if why:
            row["why_unreadable"] = str(why)
    return row


def _apply_verdict(row: TallyRow, verdict: StageRecord, spec: PartSpec) -> None:
    if "ratings" not in verdict:
        row["unjudged"] = verdict.get("error", "")
        return
    scales, findings = spec.scales, verdict.get("findings", {})
    asked = [list(each["verdicts"].values()) for each in verdict.get("asked", ())]
    items = [[each["verdict"] for each in item["by"].values()] for some in findings.values() for item in some["items"]]
    tally = {**row["tally"], **verdict_tally(scales, list(verdict["ratings"].values()), [*asked, *items])}
    for name, rubric in restore_item_rubrics(spec.item_rubrics).items():
        own = rubric.jury_tally(findings[name])
        tally |= {**own, MISSING: max(tally[MISSING], own.get(MISSING, 0))}
    row["tally"] = tally
    if findings:
        row["details"] = {**row.get("details", {}), FINDINGS: findings}
    if "deviations" in verdict:
        row["deviations"] = [*row.get("deviations", ()), *verdict["deviations"]]
    if scales:
        row["details"] = {**row.get("details", {}), "ratings": verdict["ratings"]}
    if asked:
        row["details"] = {**row.get("details", {}), "asked": verdict["asked"]}


def _add_confidence(row: TallyRow, case: CaseRecord, records: Records) -> None:
    """Give a scored row its `confidence`, or its `claims` if an encoder listed labels."""
    calls = [call for key in case["calls"] if (call := records.call(key))]
    last = {call["role"]: call["reply"] for call in calls}
    value = None
    if CONFIDENCE in last:
        reply = last[CONFIDENCE]
        if reply["outcome"] == Outcome.OK:
            value = stated_confidence(reply.get("text", ""))
    elif CANDIDATE in last:
        reply = last[CANDIDATE]
        tokens = reply.get("logprobs", ())
        if "items" in reply:
            row["claims"] = [
                (probability_of(each["logprob"]), bool(row["tally"].get(f"tp{LABEL_MARK}{each['token']}")))
                for each in tokens
            ]
            return
        # Where options were moved, the reply spells another letter than the data's.
        spelt = row.get("details", {}).get("as_shown", row["answer"])
        value = answer_probability(tokens, reply.get("text", ""), spelt)
    if value is not None:
        row["confidence"] = value


def scored_row(record: CaseRecord, records: Records, scorer: Scorer, spec: PartSpec, rules: str) -> TallyRow:
    """A stored case's whole row of the tallies, under these rules."""
    row = _row(record, records, scorer, spec, rules)
    if "tally" in row:
        if spec.confidence_is_in_calls:
            _add_confidence(row, record, records)
        if spec.jury:
            _apply_verdict(row, records.verdict(record), spec)
            if "manual_corrections" in record and "unjudged" not in row:
                row["tally"] = dict(overruled(row["tally"], record, spec.jury.scales))
    return row


def with_tallies_of_repeats(rows: Iterable[TallyRow], spec: PartSpec) -> Iterator[TallyRow]:
    """The rows, in the data's order, each with the columns that a rubric works out from all the repeats of its case."""
    rubrics = restore_item_rubrics(spec.item_rubrics).values()
    if not rubrics:
        yield from rows
        return
    for _, group in groupby(rows, key=itemgetter("index")):
        repeats = list(group)
        tallies = [row["tally"] for row in repeats if "tally" in row]
        for rubric in rubrics:
            columns = rubric.tally_of_repeats(tallies, spec.settings.repeats)
            for tally in tallies:
                tally.update(columns)
        yield from repeats


def names_for_reader(case: CaseRecord, scorer: NameScorer) -> Sequence[str]:
    """The names that a reader is to map. A list that was cut off has its whole items, so these go too."""
    if not case["answered"] or corrections_of(case, "answer"):
        return ()
    return scorer.unmatched_names(case["result"])


def goes_to_reader(case: CaseRecord, ending: Outcome, scorer: ReplyScorer, score: Score) -> bool:
    """Whether a reader is to see a reply: the rules, whose `score` this is, found no answer where there could be one.

    A reply that was cut off does not go, since a reader could only guess its end. If the reply was made elsewhere, its
    text may be the only sign that it was cut off.
    """
    # A record may have been read only in part. Its `for_reader` tells.
    is_read = score.answer is not None and not getattr(scorer, "reads_in_parts", False)
    if is_read or ending is not Outcome.OK or score.why_unreadable == Unreadable.CUT_OFF:
        return False
    if any(each.field is None for each in corrections_of(case, "answer")):  # A person has read it.
        return False
    return case["answered"] and scorer.for_reader(case["result"]) is not None
