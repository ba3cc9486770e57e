"""A dry run: solving the cases on placeholder replies, to count what a run would ask and what that would cost."""

import dataclasses
from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from bedside.core.calls import PLACEHOLDER, Outcome, Reply, Request, Usage
from bedside.core.deviations import THINKING_ROOM
from bedside.core.errors import CallFailedError
from bedside.core.roles import CANDIDATE, READER, SHARED_LIST_STEP, follows_the_answers
from bedside.models.model import Model
from bedside.models.replay import Replay
from bedside.models.tokens import estimate_tokens, prompt_tokens
from bedside.runner.blanks import reopen_blanks
from bedside.runner.budget import price
from bedside.runner.edits.revision import revised_parts
from bedside.runner.event_loop import run_to_end
from bedside.runner.folder import resumable_manifest
from bedside.runner.part import Part
from bedside.runner.shared_lists import SharedLists
from bedside.runner.solving import attempts_of, solve_case
from bedside.runner.stages import stages_of
from bedside.runner.thinking import ThinkingRoom
from bedside.store.draft import Draft
from bedside.store.journal import Call
from bedside.store.records import Records, records_of
from bedside.store.stored_case import SentCall, as_exchanges

# An agent may ask for ever when it gets nothing but placeholders.
_MOST_TURNS = 100
_NO_FOLDER = "-"


@dataclass(frozen=True, kw_only=True)
class RoleForecast:
    """The calls that one role would make, with their tokens and cost.

    `cost` takes every reply at its token limit, and `input_cost` is the prompts' share of it.
    """

    model: str
    calls: int
    input_tokens: int
    max_output_tokens: int | None
    estimated: bool
    input_cost: float | None
    cost: float | None


@dataclass(frozen=True, kw_only=True)
class Forecast:
    """What is left to do in a run. `cases` leaves out the `finished` ones, which are in the journal."""

    path: Path
    cases: int
    finished: int
    roles: dict[str, RoleForecast]
    notes: list[str]

    def to_dict(self) -> dict[str, Any]:
        """What `--dry-run --json` prints."""

        def total(name: str) -> float | None:
            values = [getattr(role, name) for role in self.roles.values()]
            return None if None in values else sum(values)

        totals = {name: total(name) for name in ("calls", "input_tokens", "max_output_tokens", "input_cost", "cost")}
        roles = {name: dataclasses.asdict(role) for name, role in self.roles.items()}
        counts = {"cases": self.cases, "finished": self.finished}
        return {
            "run": str(self.path),
            "dry_run": True,
            **counts,
            **totals,
            "roles": roles,
            "notes": self.notes,
        }


def _placeholder(request: Request) -> Reply:
    """A reply of the form that the request asks for."""
    if request.choices:
        text = request.choices[0]
    elif request.schema:
        text = "{}"
    else:
        text = "(the model's reply)"
    return Reply(text=text, raw=text, detail=PLACEHOLDER)


def _role_forecast(model: Model, counts: Counter[str]) -> RoleForecast:
    input_tokens = counts["input"]
    output_tokens = None if counts["unlimited"] else counts["output"]
    return RoleForecast(
        model=model.name,
        calls=counts["calls"],
        input_tokens=input_tokens,
        max_output_tokens=output_tokens,
        estimated=model.generates and model.count_offline("") is None,
        input_cost=price(model, Usage(input_tokens=input_tokens)),
        cost=None
        if output_tokens is None
        else price(model, Usage(input_tokens=input_tokens, output_tokens=output_tokens)),
    )


class _DryRun:
    """The counts of a dry run, by role, and what makes them uncertain."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self.counts: defaultdict[str, Counter[str]] = defaultdict(Counter)
        self.models: dict[str, Model] = {}
        # The models with a price whose limits would be raised, should they turn out to reason.
        self.may_reason: dict[str, None] = {}
        self.follows_replies = False
        self.cautions: dict[str, None] = {}
        self.failures: Counter[str] = Counter()

    async def go_through(self, part: Part, records: Records) -> None:
        rooms = {role: ThinkingRoom(model) for role, model in part.models.items()}
        for role in rooms.keys() & records.meters.keys():
            rooms[role].reasons |= records.meters[role].has_reasoned

        lists, counted_lists = SharedLists(self._folder, part), set[str]()

        async def answer(call: Call) -> Reply:
            if stored := records.reply(call.key) or (part.reuse and part.reuse.reply(call)):
                return stored
            if call.slot.step == SHARED_LIST_STEP:
                if (earlier := lists.earlier(call)) or call.key in counted_lists:
                    return earlier or _placeholder(call.request)
                counted_lists.add(call.key)
            if call.slot.turn >= _MOST_TURNS and not follows_the_answers(call.role):
                raise CallFailedError(f"it was still asking after {_MOST_TURNS} turns")
            if part.reuse and part.reuse.is_planned_earlier(call):
                return _placeholder(call.request)
            model, room = part.models[call.role], rooms[call.role]
            if isinstance(model, Replay):
                return await model.complete(call.request, call.slot)
            request = room.given_to(call.request)
            if (
                room.could_be_given_to(request)
                and call.role not in records.meters
                and price(model, Usage()) is not None
            ):
                self.may_reason[model.name] = None
            self._count(model, dataclasses.replace(call, request=request))
            return _placeholder(call.request)

        made: list[SentCall] = []

        async def answer_and_note(call: Call) -> Reply:
            reply = await answer(call)
            messages = [message.to_dict() for message in call.request.messages]
            made.append(SentCall(call.role, call.slot.step, messages, {}, {"text": reply.text}))
            return reply

        stages = stages_of(part)
        judges_read_calls = part.jury is not None and part.task.scorer_spec() is None
        for attempt in attempts_of(part):
            if records.is_finished(attempt.index, attempt.repeat):
                continue
            record = await solve_case(part, attempt, answer_and_note if judges_read_calls else answer)
            record["exchanges"] = as_exchanges(made)
            made.clear()
            if (len(record["calls"]) > 1 or stages) and not isinstance(part.models[CANDIDATE], Replay):
                self.follows_replies = True
            if record["outcome"] is Outcome.FAILED:
                self.failures[record["error"]] += 1
            elif record["reference"] is not None or not part.task.has_references:
                for stage in stages:
                    if stage.may_need(record):
                        self.cautions |= dict.fromkeys([*stage.notes_on_estimates(), *stage.forecast_notes()])
                        await stage.take(attempt, record, None, answer)
        for stage in stages:
            for attempt, record in stage.due(records):
                self.cautions |= dict.fromkeys(stage.notes_on_estimates())
                await stage.take(attempt, record, records, answer)

    def _count(self, model: Model, call: Call) -> None:
        self.models[call.role] = model
        counts = self.counts[call.role]
        counts["calls"] += 1
        if model.generates:
            counts["input"] += prompt_tokens(
                call.request, lambda text: model.count_offline(text) or estimate_tokens(text)
            )
            if "max_tokens" in call.request.decoding:
                counts["output"] += call.request.decoding["max_tokens"]
            else:
                counts["unlimited"] += 1


async def _with_given_outputs(folder: Path, part: Part) -> Draft:
    """The records that a new part would have once its given outputs are in. They tell exactly what is to be judged."""
    spec = part.spec(_NO_FOLDER)
    draft = Draft.of(folder, spec, spec)

    async def answer(call: Call) -> Reply:
        reply = await part.models[call.role].complete(call.request, call.slot)
        draft.journal.add_call(call, reply)
        return reply

    for attempt in attempts_of(part):
        draft.journal.add_case(await solve_case(part, attempt, answer), part.task.kept_texts(attempt.case))
    return draft


def _asks_only_afterwards(part: Part) -> bool:
    """Whether its outputs are given, and its only calls are those of a reader or judges."""
    others = (role for role in part.models if role != CANDIDATE)
    is_given = isinstance(part.models[CANDIDATE], Replay)
    return is_given and bool(stages_of(part)) and all(map(follows_the_answers, others))


def forecast(folder: Path, parts: Sequence[Part]) -> Forecast:
    """Count what is left to do in the run. Nothing is sent or written."""
    return run_to_end(_forecast(folder, parts))


async def _forecast(folder: Path, parts: Sequence[Part]) -> Forecast:
    manifest = resumable_manifest(folder, parts)
    revised = revised_parts(folder, manifest.parts, parts) if manifest else {}
    dry_run = _DryRun(folder)
    finished = 0
    for number, part in enumerate(parts):
        records: Records
        if number in revised:
            records = revised[number].draft
            reopen_blanks(part, revised[number].spec, records)
        elif manifest and number < len(manifest.parts):
            # The verdicts and readings that count are those of this command's judges and reader.
            stages = {"jury": None, READER: None, **part.stage_specs()}
            spec = manifest.parts[number].model_copy(update=stages)
            part.former_ids = spec.former_ids
            records = records_of(folder, spec, texts=spec.judges_read_calls)
            reopen_blanks(part, spec, records)
        elif _asks_only_afterwards(part):
            with await _with_given_outputs(folder, part) as draft:
                await dry_run.go_through(part, draft)
            continue
        else:
            records = Records(folder / _NO_FOLDER, len(part.selection), part.repeats)
        with records:
            finished += records.finished
            await dry_run.go_through(part, records)
    notes = [each.summary for each in revised.values()]
    notes += [
        f"On placeholder replies, {count:,} of the cases ended early: {error}."
        for error, count in dry_run.failures.most_common(1)
    ]
    notes += (
        f"If {name} turns out to reason, each reply may take {THINKING_ROOM:,} tokens more. "
        "To forecast that, add thinking=true. To bound it, give --max-cost or --max-tokens."
        for name in dry_run.may_reason
    )
    if dry_run.follows_replies:
        notes.append(
            "Later calls depend on real replies, so their number and length may differ, and the cost may be higher."
        )
    notes += dry_run.cautions
    return Forecast(
        path=folder,
        cases=sum(part.size for part in parts) - finished,
        finished=finished,
        roles={role: _role_forecast(dry_run.models[role], counts) for role, counts in dry_run.counts.items()},
        notes=notes,
    )


async def first_request(part: Part) -> tuple[Request | None, str | None]:
    """What the first case asks first, or why it asks nothing."""
    asked: list[Request] = []

    async def answer(call: Call) -> Reply:
        asked.append(call.request)
        raise CallFailedError("there is no model")

    record = await solve_case(part, next(attempts_of(part)), answer)
    if asked:
        return asked[0], None
    return None, record.get("error")
