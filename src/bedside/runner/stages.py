"""The stages that follow a part's answers: a reader reads the unreadable replies, and a jury rates the answers.

Each takes finished cases from the journal and adds a record for each, so it can be added to a finished run.
"""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from typing import ClassVar

from bedside.catalog.installed import package_code
from bedside.catalog.registry import view_of
from bedside.core.benchmark import StoredTask
from bedside.core.calls import Outcome, Request
from bedside.core.case_view import Exchange, Material, StoredCase
from bedside.core.encoding import as_stored
from bedside.core.errors import CallFailedError
from bedside.core.roles import READER
from bedside.core.task import ReplyScorer, Score, reads_replies
from bedside.core.undecided import Question
from bedside.models.model import Model
from bedside.runner.jury import Jury, scorer_of
from bedside.runner.part import Part
from bedside.runner.reader import Reader
from bedside.runner.solving import Answerer, Attempt, Calls, attempts_of, count_offline
from bedside.scoring import reader as reading
from bedside.scoring import reader_choices as choices
from bedside.scoring.judging.findings import Findings
from bedside.scoring.judging.judge import Ratings, blinded, material_for, messages_for, ratings_in, schema_for
from bedside.scoring.judging.panel import Panel, together
from bedside.scoring.judging.rubric import SAME_DIAGNOSIS, Rubric
from bedside.store.journal import AskedQuestion, CaseRecord, StageRecord
from bedside.store.records import Records, judged_digest
from bedside.store.rows import goes_to_reader, names_for_reader, score_before_judges, score_by_rules, verdicts_in
from bedside.store.stored_case import stored_exchanges

_CUT_OFF = "a {}'s reply was cut off; give that model a higher max_tokens in bedside.toml"
_PLACEHOLDER = Question("(the model's diagnosis)", "(the correct diagnosis)")


class Stage(ABC):
    """A pass over a part's finished cases. It asks its `models`, and `heading` has the fields that open its records."""

    # For the progress bar.
    title: ClassVar[str]

    def __init__(self, part: Part, models: Iterable[Model], heading: StageRecord) -> None:
        self._part = part
        self.models = list(models)
        self._heading = heading

    def may_need(self, case: CaseRecord) -> bool:
        """Whether the stage could ask about this case. This is for a dry run, whose replies are placeholders."""
        return True

    def forecast_notes(self) -> list[str]:
        """What a dry run says of its count of this stage's calls, for the cases that have no answer yet."""
        return []

    def notes_on_estimates(self) -> list[str]:
        """What a dry run says of that count whether or not the answers are in."""
        return []

    @abstractmethod
    def _is_due(self, case: CaseRecord, records: Records) -> bool: ...

    @abstractmethod
    async def _ask(self, attempt: Attempt, case: CaseRecord, records: Records | None, calls: Calls) -> StageRecord:
        """What the stage's record says of the case."""

    def due(self, records: Records, among: Iterable[Attempt] | None = None) -> Iterator[tuple[Attempt, CaseRecord]]:
        """The finished cases that the stage has yet to take, with their records."""
        if among is None:
            among = attempts_of(self._part)
        for attempt in among:
            if records.is_finished(attempt.index, attempt.repeat):
                case = records.case(attempt.index, attempt.repeat)
                is_scored = case["reference"] is not None or not self._part.task.has_references
                if is_scored and self._is_due(case, records):
                    yield attempt, case

    async def take(self, attempt: Attempt, case: CaseRecord, records: Records | None, answer: Answerer) -> StageRecord:
        """The stage's record of a case. If a call failed, it has an `error`, and the case stays due.

        A dry run gives no `records` for a case that it solved on placeholder replies.
        """
        calls = Calls(self._part, attempt, answer, count_offline)
        try:
            found = await self._ask(attempt, case, records, calls)
        except CallFailedError as error:
            found = {"error": str(error)}
        return {
            **self._heading,
            "case": case["case"],
            "repeat": case["repeat"],
            "index": case["index"],
            "of": judged_digest(case, self._heading["type"]),
            "calls": calls.keys,
            **found,
        }


class Reading(Stage):
    """The stage in which a model reads the answer out of each reply that the rules could not read."""

    title = "Reading"

    def __init__(self, part: Part, reader: Reader, scorer: ReplyScorer) -> None:
        super().__init__(part, [reader.model], {"type": "reading", "reader": reader.key})
        self._reader, self._scorer = reader, scorer

    def may_need(self, case: CaseRecord) -> bool:
        return self._scorer.for_reader(case["result"]) is not None

    def forecast_notes(self) -> list[str]:
        return ["The reader is counted for every reply still to come, but will be sent only the unreadable ones."]

    def _is_due(self, case: CaseRecord, records: Records) -> bool:
        if "answer" in (earlier := records.reading(case)):
            return records.asks_again(earlier.get("calls", ()))
        ending = records.last_outcome(case)
        return goes_to_reader(case, ending, self._scorer, score_by_rules(case, self._scorer, ending))

    async def _ask(self, attempt: Attempt, case: CaseRecord, records: Records | None, calls: Calls) -> StageRecord:
        shown = self._scorer.for_reader(case["result"])
        assert shown
        messages, schema = tuple(reading.messages_for(shown)), reading.schema_for(shown)
        request = Request(messages=messages, schema=schema, schema_if_possible=True)
        reply = await calls.call(self._reader.role, "reading", request)
        answer, fault = reading.reading_in(reply.text, shown)
        if fault and reply.outcome is Outcome.CUT_OFF:
            fault = _CUT_OFF.format(READER)
        elif reply.outcome is Outcome.TOO_LONG:
            fault = "the reply was too long for the reader's context, so the case stays unreadable"
        if fault:
            return {"answer": answer, "deviations": [fault]}
        return {"answer": answer}


class Choosing(Stage):
    """The stage in which a reader chooses a label for each name that the rules could not map.

    Each name has its own calls, so that its label does not depend on the names beside it.
    """

    title = "Mapping"

    def __init__(self, part: Part, reader: Reader, scorer: choices.NameScorer) -> None:
        super().__init__(part, [reader.model], {"type": "reading", "reader": reader.key})
        self._role, self._scorer = reader.role, scorer

    def forecast_notes(self) -> list[str]:
        return [
            "The reader is counted once for every reply still to come. It will be asked once or twice about each of "
            f"the {self._scorer.named_things} that the rules cannot map, which may be more often."
        ]

    def _is_due(self, case: CaseRecord, records: Records) -> bool:
        if "answer" in (earlier := records.reading(case)):
            return records.asks_again(earlier.get("calls", ()))
        return bool(names_for_reader(case, self._scorer))

    async def _ask(self, attempt: Attempt, case: CaseRecord, records: Records | None, calls: Calls) -> StageRecord:
        if records is None:
            await self._choose(_PLACEHOLDER.answer, max(self._scorer.label_groups.values(), key=len), (), calls, {})
            return {"answer": {}}
        groups, faults = self._scorer.label_groups, dict[str, None]()
        chosen = {}
        for name in names_for_reader(case, self._scorer):
            choice = await self._choose(name, self._scorer.nearest_labels(name), list(groups), calls, faults)
            if choice is not None and choice in groups:
                choice = await self._choose(name, groups[choice], (), calls, faults)
            chosen[name] = choice
        return {"answer": chosen, "deviations": list(faults)} if faults else {"answer": chosen}

    async def _choose(
        self, name: str, labels: choices.Titles, groups: Sequence[str], calls: Calls, faults: dict[str, None]
    ) -> str | None:
        """The label or group that the reader chooses, if any. What was amiss with its reply is added to `faults`."""
        request = choices.request_for(name, self._scorer.named_things, labels, groups)
        reply = await calls.call(self._role, "mapping", request)
        choice = choices.choice_in(reply.text, [*labels, *groups])
        if choice is None and reply.outcome is Outcome.CUT_OFF:
            faults[_CUT_OFF.format(READER)] = None
        elif reply.outcome is Outcome.TOO_LONG:
            faults["the labels were too many for the reader's context, so a name stays unmapped"] = None
        elif choice is None:
            faults[choices.UNUSABLE] = None
        return None if choice == choices.NONE else choice


class Judging(Stage):
    """The stage in which each judge rates each answer on each rubric, and settles what the rule left undecided."""

    title = "Judging"

    def __init__(self, part: Part, jury: Jury) -> None:
        super().__init__(part, jury.judges.values(), {"type": "verdict", "jury": jury.key})
        self._jury, task = jury, part.task
        stored = StoredTask(
            name=task.name,
            rules=task.rules,
            options=as_stored(part.options()),
            scorer=as_stored(task.scorer_spec() or {}),
            benchmark=task.origin.benchmark,
        )
        self._view = view_of(stored)
        self._scorer = scorer_of(task) if jury.settling else None

    def notes_on_estimates(self) -> list[str]:
        return [note for rubric in self._jury.item_rubrics.values() for note in rubric.forecast_notes()]

    def forecast_notes(self) -> list[str]:
        if self._jury.settling is None:
            return []
        return [
            "Each judge is counted for one diagnosis in every answer still to come, but will be sent only those that "
            "the rule leaves undecided. A dry run after the answers are in counts them.",
        ]

    def _material(self, attempt: Attempt, record: CaseRecord, records: Records | None) -> Material:
        """What the view shows of the case, as it will to a rater who opens the finished run."""
        task = self._part.task

        def read_exchanges() -> Sequence[Exchange]:
            if records is None:
                return record["exchanges"]
            return stored_exchanges(records, record) if task.scorer_spec() is None else ()

        case = StoredCase(
            id=record["case"],
            result=record["result"],
            reference=as_stored(record["reference"]),
            read_texts=lambda: task.case_texts(attempt.case),
            read_exchanges=read_exchanges,
        )
        with package_code(self._view.task, "material()", quote=task.access == "open"):
            return self._view.material(case)

    def _score(self, case: CaseRecord, records: Records) -> Score:
        assert self._scorer
        return score_before_judges(
            case, records, self._scorer, kind=self._view.task.kind, with_reader=self._part.reader is not None
        )

    def _is_due(self, case: CaseRecord, records: Records) -> bool:
        verdict = records.verdict(case)
        if "ratings" not in verdict or records.asks_again(verdict.get("calls", ())):
            return True
        # A later version of the rule, or a reader that was added, can leave other questions open.
        return self._scorer is not None and _next_question(self._score(case, records), verdict) is not None

    async def _ask(self, attempt: Attempt, case: CaseRecord, records: Records | None, calls: Calls) -> StageRecord:
        found: StageRecord = {"ratings": {role: {} for role in self._jury.judges}}
        if self._jury.rubrics or self._jury.item_rubrics:
            shown = self._material(attempt, case, records)
            pairs = [(role, rubric) for role in self._jury.judges for rubric in self._jury.rubrics]
            ratings = await together(
                self._rate(role, rubric, material_for(rubric, shown), calls) for role, rubric in pairs
            )
            for (role, _), some in zip(pairs, ratings, strict=True):
                found["ratings"][role] |= some
            if self._jury.item_rubrics:
                found["findings"] = await self._findings(attempt, shown, calls, is_placeholder=records is None)
        if self._jury.settling and records is None:
            await self._put(_PLACEHOLDER, calls)
        elif self._jury.settling and records is not None:
            score = self._score(case, records)
            while question := _next_question(score, found):
                found.setdefault("asked", []).append(await self._put(question, calls))
        if Outcome.CUT_OFF in calls.outcomes:
            calls.remark(_CUT_OFF.format("judge"))
        if calls.remarks:
            found["deviations"] = list(calls.remarks)
        return found

    async def _findings(
        self, attempt: Attempt, shown: Material, calls: Calls, *, is_placeholder: bool
    ) -> dict[str, Findings]:
        length = shown.length_as_written or len(shown.answer)
        shown = replace(shown, answer=self._blinded(shown.answer), length_as_written=length)
        is_dry_run = self._part.task.context.dry_run
        panel = Panel(list(self._jury.judges), calls, is_dry_run=is_dry_run, answer_is_placeholder=is_placeholder)
        return {name: await each.judge(attempt.case, shown, panel) for name, each in self._jury.item_rubrics.items()}

    def _blinded(self, answer: str) -> str:
        return blinded(answer, [model.name for model in self._part.solvers.values()])

    async def _put(self, question: Question, calls: Calls) -> AskedQuestion:
        """Ask every judge whether two diagnoses are the same."""
        rubric, roles = self._jury.settling, self._jury.judges
        assert rubric
        material = {"reference": question.reference, "answer": question.answer}
        ratings = await together(self._rate(role, rubric, material, calls) for role in roles)
        verdicts = {role: some[SAME_DIAGNOSIS] for role, some in zip(roles, ratings, strict=True)}
        return {"answer": question.answer, "reference": question.reference, "verdicts": verdicts}

    async def _rate(self, role: str, rubric: Rubric, material: Mapping[str, str], calls: Calls) -> Ratings:
        if not material["answer"].strip():
            # Nothing to pay a judge for. To leave the case out would reward silence.
            return {name: criterion.worst for name, criterion in rubric.criteria.items()}
        messages = messages_for(rubric, {**material, "answer": self._blinded(material["answer"])})
        request = Request(messages=tuple(messages), schema=schema_for(rubric), schema_if_possible=True)
        reply = await calls.call(role, next(iter(rubric.criteria)), request)
        return ratings_in(reply.text, rubric, cut_off=reply.outcome is Outcome.CUT_OFF)


def _next_question(score: Score, verdict: StageRecord) -> Question | None:
    """The first question that the judges have not been asked, while any could still change the score."""
    asked = {Question(each["answer"], each["reference"]) for each in verdict.get("asked", ())}
    undecided = score.settled(verdicts_in(verdict)).undecided
    return next((question for question in undecided.questions if question not in asked), None) if undecided else None


# In the order in which they run.
STAGES = (Reading, Choosing, Judging)


def stages_of(part: Part) -> list[Stage]:
    """The part's stages, in the order in which they run."""
    stages: list[Stage] = []
    if part.reader and reads_replies(part.reader.scorer):
        stages.append(Reading(part, part.reader, part.reader.scorer))
    elif part.reader and choices.maps_names(part.reader.scorer):
        stages.append(Choosing(part, part.reader, part.reader.scorer))
    if part.jury:
        stages.append(Judging(part, part.jury))
    return stages
