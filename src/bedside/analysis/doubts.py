"""What qualifies a score: the counts of cases that went amiss, and the doubts and notes that tell a reader of them.

Notes are for whoever made the run, and can name cases and files. Doubts name neither, so they go wherever a score does.
"""

from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field

from bedside.analysis.groups import AGE, AGE_BAND, MOST_WITH_GAPS, SMALL, Group
from bedside.analysis.samples import Sample
from bedside.analysis.unanswered import counts_in_words, headline
from bedside.core.calls import Outcome
from bedside.core.deviations import ENDED_BY_CONTEXT, ROOM_GIVEN, THINKING_ROOM, as_applied
from bedside.core.errors import pluralize, some_of
from bedside.core.metrics import Metric
from bedside.core.roles import CANDIDATE, CONFIDENCE, JUDGE, READER, follows_the_answers
from bedside.models.replay import MAJORITY
from bedside.models.served_names import are_one_version
from bedside.store.blanks import HOW_TO_ACCEPT, REMEDIES, prevailing_blank
from bedside.store.manifest import PartSpec
from bedside.store.manual_corrections import CorrectedCounts
from bedside.store.rows import TallyRow, why_unreadable
from bedside.store.tallies import Scoring, cautions_on_version

DECLARE_DIRECTION = 'Give the metric better="higher" or better="lower", and repeat the run\'s command.'

_WORRYING_SHARE = 0.01
_MOST_ERRORS_SHOWN = 3


@dataclass(frozen=True)
class Doubt:
    """A reason not to take a result's scores at face value."""

    label: str
    """A word or two for the score's row in a table. It is empty if the counts in that row show the doubt already."""
    text: str
    """The rest of a sentence that begins with the system's name. It is empty if the label says enough."""
    is_on_unanswered: bool = False
    """Whether it gives the counts of unanswered cases, which add up over tasks."""


def doubts_on_unanswered(counts: Mapping[str, int], share: float, best_score: float | None) -> Iterator[Doubt]:
    """The doubt that gives a result's unanswered cases, if it has any."""
    ways = counts_in_words(counts)
    if warning := headline(share, best_score):
        text = f"gave no proper answer in {share:.1%} of the cases ({ways})"
        if best_score is not None:
            text += f", and would score {best_score:.2f} if those had been right"
        yield Doubt(f"{warning} ({ways})", text, is_on_unanswered=True)
    elif counts:
        yield Doubt(ways, "", is_on_unanswered=True)


@dataclass
class CaseCounts:
    """What became of a part's cases. Each repeat counts."""

    outcomes: Counter[str] = field(default_factory=Counter)
    failures: defaultdict[str, list[str]] = field(default_factory=lambda: defaultdict(list))
    """The ids of the failed cases, by their error."""
    deviations: Counter[str] = field(default_factory=Counter)
    without_reference: int = 0
    unreadable: Counter[str] = field(default_factory=Counter)
    """By the reason."""
    read_by_reader: int = 0
    blanks: Counter[str] = field(default_factory=Counter)
    """The cases that were empty, too long, or cut off before any text, by their outcome."""
    unread: Counter[str] = field(default_factory=Counter)
    """The replies that the reader has yet to read, by the error of its call, which is empty if none was made."""
    unjudged: Counter[str] = field(default_factory=Counter)
    """The answers that the judges have yet to rate, in the same way."""

    repeats_differ: bool = False
    """Whether two repeats of one case have different answers."""
    _last_scored: TallyRow | None = None

    def add(self, row: TallyRow) -> None:
        self.outcomes[row["outcome"]] += 1
        if "deviations" in row:
            self.deviations.update(row["deviations"])
        if row["outcome"] == Outcome.FAILED:
            self.failures[row["error"]].append(row["case"])
            return
        has_text = "tally" not in row or row.get("answer") is not None or "unreadable" in row
        if row["outcome"] in (Outcome.EMPTY, Outcome.TOO_LONG) or (row["outcome"] == Outcome.CUT_OFF and not has_text):
            self.blanks[row["outcome"]] += 1
        if "tally" not in row:
            self.without_reference += 1
            return
        # The repeats of a case follow one another.
        if self._last_scored and self._last_scored["index"] == row["index"]:
            self.repeats_differ |= self._last_scored.get("answer") != row.get("answer")
        self._last_scored = row
        if why := why_unreadable(row):
            self.unreadable[why] += 1
        if "read_by_reader" in row:
            self.read_by_reader += 1
        if "unread" in row:
            self.unread[row["unread"]] += 1
        if "unjudged" in row:
            self.unjudged[row["unjudged"]] += 1

    @property
    def finished(self) -> int:
        return self.outcomes.total() - self.outcomes[Outcome.FAILED]

    def are_complete(self, spec: PartSpec) -> bool:
        """Whether all have finished, most of them with a reply, and none waits for the reader or a judge."""
        if self.unread or self.unjudged or prevailing_blank(spec, self.blanks, self.finished):
            return False
        return self.finished == spec.data.selected * spec.settings.repeats


def notes_on_part(
    spec: PartSpec, scoring: Scoring, counts: CaseCounts, *, misspelt: Sequence[str], unrated: int
) -> Iterator[str]:
    """What a reader must know before trusting a part's scores.

    `misspelt` are the metrics whose column no tally has, and `unrated` counts the cases without a readable verdict.
    """
    yield from spec.notes
    if spec.oracle and spec.model == MAJORITY:
        yield "Oracle: there are no training labels, so the majority was taken from the test labels."
    yield from _on_tallies(spec, scoring)
    yield from _on_later_changes(spec, scoring.header["rules"])
    if counts.without_reference:
        yield f"Not scored for lack of a reference: {pluralize(counts.without_reference, 'case')}."
    for name in misspelt:
        yield f'No tally holds the column that the metric "{name}" reads. Check its spelling in the task.'
    yield from _on_unfinished_cases(counts, unrated)
    if blank := prevailing_blank(spec, counts.blanks, counts.finished):
        yield f"Most cases have no answer at all, so the run is incomplete. {REMEDIES[blank]} {HOW_TO_ACCEPT}"
    yield from _on_readers_and_judges(spec, scoring)
    totals = scoring.header["roles"].get(CANDIDATE)
    deviations = totals["deviations"] if totals else {}
    yield from _on_outcomes(spec, counts.outcomes, deviations)
    yield from _on_calls(scoring)
    for deviation, cases in counts.deviations.items():
        yield f"In {pluralize(cases, 'case')}, {deviation}."
    sent = as_applied(spec.options, deviations, is_function=spec.is_function)
    sent |= spec.settings.models[CANDIDATE].get("extra_body", {})
    if spec.settings.repeats > 1 and sent.get("temperature") == 0:
        if counts.repeats_differ:
            yield "Repeats of one case gave different answers at temperature 0, so the model is not deterministic."
        else:
            yield "The repeats were decoded greedily, so they should agree. Give temperature= to sample."


def _on_tallies(spec: PartSpec, scoring: Scoring) -> Iterator[str]:
    yield from (str(update) for update in scoring.updates if not update.moved)
    yield from cautions_on_version(spec, scoring)
    if scoring.stale:
        yield "The journal holds newer replies than these scores. Repeat the run's command to score them."
    if damaged := scoring.header["damaged_lines"]:
        lines = pluralize(damaged, "line")
        yield f"{lines} of the journal could not be read. A case that lost its record is run again."


def _on_later_changes(spec: PartSpec, rules: str) -> Iterator[str]:
    if spec.revisions:
        last = spec.revisions[-1]
        reused = f" Stored replies that were reused then: {last.reused:,}." if last.reused else ""
        yield f"The data was edited after the run began, last on {last.time[:10]}.{reused}"
    if corrected := CorrectedCounts.of(spec.corrections_under(rules)):
        yield f"A person corrected {corrected}. `bedside correct RUN` lists them."
        if corrected.of_doubtful_labels:
            yield "References were checked where models disagreed with them. Correcting only those flatters the models."
    elif spec.corrections_under("corrected"):
        yield "A person's corrections count under the corrected rules alone, and are not in these scores."


def _on_unfinished_cases(counts: CaseCounts, unrated: int) -> Iterator[str]:
    commonest_failures = sorted(counts.failures.items(), key=lambda item: -len(item[1]))
    for error, cases in commonest_failures[:_MOST_ERRORS_SHOWN]:
        yield f"Failed and not scored: {pluralize(len(cases), 'case')} ({some_of(dict.fromkeys(cases), 3)}): {error}."
    for error, count in counts.unjudged.most_common(_MOST_ERRORS_SHOWN):
        because = f", since a call failed: {error}" if error else ""
        yield f"Not judged yet: {pluralize(count, 'case')}{because}."
    if unrated:
        yield f"Left out of a judge's score, since no verdict could be read: {pluralize(unrated, 'case')}."
    for error, count in counts.unread.most_common(_MOST_ERRORS_SHOWN):
        because = f", since a call failed: {error}" if error else ". Repeat the run's command"
        yield f"Not read by the reader yet, and so far scored by the rules alone: {pluralize(count, 'case')}{because}."


def _on_readers_and_judges(spec: PartSpec, scoring: Scoring) -> Iterator[str]:
    if spec.reader is not None and not spec.reader_name(scoring.header["rules"]):
        yield "The reader's readings count under the corrected rules alone, and are not in these scores."
    unused = [role for role in scoring.header["roles"] if role not in (*spec.models, CONFIDENCE)]
    for kind, records in ((JUDGE, "verdicts"), (READER, "readings")):
        earlier = [role.removeprefix(f"{kind} ") for role in unused if role.startswith(f"{kind} ")]
        if earlier:
            remedy = f"To see them, add that {kind}= to the command."
            yield f"The journal also holds {records} of {some_of(earlier)}. {remedy}"
    answering = {model.name for role, model in spec.models.items() if not follows_the_answers(role)}
    judging_themselves = [spec.models[role].name for role in spec.judges if spec.models[role].name in answering]
    if judging_themselves:
        yield f"{judging_themselves[0]} judges its own answers, which models tend to favour."


def _remedy_for_cut_replies(spec: PartSpec, deviations: Mapping[str, int], cut_off: int) -> str:
    if deviations.get(ENDED_BY_CONTEXT, 0) >= cut_off:
        return "Give the model a longer context."
    if ROOM_GIVEN in deviations:  # A limit that the user gives takes the place of the task's and of the room.
        return f"Raise --max-tokens above {spec.options.get('max_tokens', 0) + THINKING_ROOM:,}."
    return "Raise --max-tokens."


def _on_outcomes(spec: PartSpec, outcomes: Counter[str], deviations: Mapping[str, int]) -> Iterator[str]:
    share = outcomes[Outcome.CUT_OFF] / max(outcomes.total(), 1)
    if share > _WORRYING_SHARE:
        remedy = _remedy_for_cut_replies(spec, deviations, outcomes[Outcome.CUT_OFF])
        yield f"{share:.1%} of the cases were cut off at the token limit. {remedy}"
    if too_long := outcomes[Outcome.TOO_LONG]:
        yield f"Too long for the model's context, and counted as unanswered: {pluralize(too_long, 'case')}."


def _on_calls(scoring: Scoring) -> Iterator[str]:
    for role, totals in scoring.header["roles"].items():
        for deviation, calls in totals["deviations"].items():
            yield f"In {pluralize(calls, 'call')} to the {role}, {deviation}."
        if not are_one_version(totals["served_by"]):
            yield f"The {role}'s server named more than one model: {', '.join(totals['served_by'])}."


def notes_on_confidence(spec: PartSpec, sample: Sample) -> Iterator[str]:
    if sample.confidences is None:
        if spec.confidence is not None:
            yield "There is no calibration, since no metric of this task says whether an answer is right."
    elif missing := sample.confidences.missing:
        yield f"Left out of the calibration, for lack of a readable confidence: {pluralize(missing, 'answer')}."
        # Where the question is added to a finished run, a failed call leaves the case as it was.
        if spec.confidence == "stated" and spec.settings.models[CANDIDATE]["provider"] != "predictions":
            yield "If a call for a confidence failed, repeating the run's command asks again."


def notes_on_labels(metrics: Mapping[str, Metric], narrowed: Mapping[str, Metric]) -> Iterator[str]:
    """That a sample's means over labels are of fewer labels than the whole data set's."""
    for name, metric in metrics.items():
        occurring = narrowed[name].labels or ()
        # A mean that skips its undefined labels leaves out the absent ones in any case.
        if metric.labels and metric.if_undefined is not None and len(occurring) < len(metric.labels):
            yield (
                f"Means over labels, such as {name}, are of the {len(occurring):,} of {len(metric.labels):,} labels "
                "that occur in these cases or their answers."
            )
            return


def notes_on_groups(groups: Sequence[Group]) -> Iterator[str]:
    if small := sum(group.small for group in groups):
        note = f"Small, with under {SMALL} patients, and so uncertain: {small} of {pluralize(len(groups), 'group')}."
        if groups[0].field.casefold() == AGE and len(groups) > 5:
            note += f" --by {AGE_BAND} gives larger ones."
        yield note
    if len(groups) > MOST_WITH_GAPS:
        yield f"Gaps are given for up to {MOST_WITH_GAPS} groups. --bands joins the values of a number."
