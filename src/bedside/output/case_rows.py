"""A row for each case of one or several runs: what exports and data frames hold."""

import logging
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import chain
from typing import Any, Self

from bedside.analysis.doubts import CaseCounts
from bedside.analysis.entries import RUN, Layout
from bedside.core.calls import Outcome
from bedside.core.encoding import to_json
from bedside.core.metrics import LABEL_MARK
from bedside.core.roles import CANDIDATE
from bedside.core.undecided import UNDECIDED, as_wrong
from bedside.files.table_writer import Rows
from bedside.output.record_columns import with_field_columns, with_marks
from bedside.output.repeated_messages import CallPieces
from bedside.store.blanks import prevailing_blank
from bedside.store.deltas import WHOLE_CALLS
from bedside.store.journal import CaseRecord
from bedside.store.manifest import PartSpec
from bedside.store.records import Records
from bedside.store.rows import TallyRow, unscored_row, why_unreadable
from bedside.store.run import StoredPart
from bedside.store.study import ARM
from bedside.store.tallies import Scoring

_log = logging.getLogger("bedside")

_OPTIONS = "options"
_NESTED = (_OPTIONS, "scores", "groups")
_OF_AGENTS = ("citations", "trace")
_INCOMPLETE = "run_incomplete"
_TYPES: dict[str, type] = {
    "repeat": int,
    "data_revision": int,
    "confidence": float,
    "listed": bool,
    "read_by_reader": bool,
    _INCOMPLETE: bool,
}
# The type of a column of options, by the types of its values.
_NUMBER_TYPES: dict[type, set[type]] = {bool: {bool}, int: {int}, float: {int, float}}


def _without_reply(calls: list[dict[str, Any]]) -> dict[str, Any]:
    return {"output": None, "output_outcome": None, "reasoning": None, "messages": [], "calls": calls or None}


def _transcript(records: Records, case: CaseRecord) -> dict[str, Any]:
    """The candidate's last conversation and its reply; with more than one call, every call too."""
    calls, pieces = records.calls_of(case), CallPieces()
    listed: list[dict[str, Any]] = []
    last = None
    for call in calls:
        messages = records.messages(call)
        sent = pieces.of(call["role"], messages) if len(calls) > WHOLE_CALLS else {"messages": messages}
        listed.append({"step": call["step"], "role": call["role"], **sent, "reply": call["reply"]})
        if call["role"] == CANDIDATE:
            last = messages, listed[-1]["reply"]
    if last is None:
        return _without_reply(listed)
    messages, reply = last
    said = {"role": "assistant", "content": reply.get("text", "")} | {
        key: reply[key] for key in ("tool_calls",) if key in reply
    }
    failed = reply["outcome"] == Outcome.FAILED
    return {
        "output": None if failed else reply.get("items", reply.get("text", "")),
        "output_outcome": None if failed else reply["outcome"],
        "reasoning": reply.get("reasoning"),
        **{key: value for key in _OF_AGENTS if (value := reply.get(key)) is not None},
        "messages": [*messages, *([] if failed else [said])],
        "calls": listed if len(listed) > 1 or "logprobs" in reply else None,
    }


def _turns(result: Any, spec: PartSpec, calls: list[dict[str, Any]] | None) -> list[str] | None:
    """An agent's turns, so that it can be scored again. A built-in agent keeps them as it read them."""
    if spec.scorer and isinstance(result, dict):
        if "messages" in result:  # A conversation is scored again as one output, with both its speakers.
            return [to_json(result["messages"]).decode()]
        return result.get("turns") or None
    own = [call["reply"].get("text", "") for call in calls or () if call["role"] == CANDIDATE]
    # A result that is a list has an entry for each of several questions, so every reply is needed.
    return own if len(own) > 1 and (spec.scorer is None or isinstance(result, list)) else None


def _row(spec: PartSpec, row: TallyRow, result: Any, reference: Any, transcript: dict[str, Any]) -> dict[str, Any]:
    tally = row.get("tally", {})
    exported = {
        "task": spec.task,
        "model": spec.model,
        "access": spec.access,
        "read_as": spec.read_as,
        "id": row["case"],
        "repeat": row["repeat"],
        "patient": row.get("patient"),
        "groups": row.get("groups", {}),
        "outcome": row["outcome"],
        "error": row.get("error"),
        "deviations": row.get("deviations"),
        "output": (output := transcript.pop("output")),
        "output_outcome": transcript.pop("output_outcome"),
        "listed": isinstance(output, list),
        "outputs": _turns(result, spec, transcript["calls"]),
        "answer": row.get("answer"),
        "why_unreadable": why_unreadable(row),
        **({"read_by_reader": "read_by_reader" in row} if spec.reader is not None else {}),
        **({"confidence": row.get("confidence")} if spec.confidence_is_in_calls else {}),
        "details": row.get("details"),
        "reference": reference,
        **({"corrected": "; ".join(row.get("corrected", ())) or None} if spec.manual_corrections else {}),
        **({"data_revision": len(spec.revisions)} if spec.revisions else {}),
        **({"undecided": True} if UNDECIDED in tally else {}),
        **({"settled": True} if "settled" in row else {}),
        "scores": {name: value for name, value in as_wrong(tally).items() if LABEL_MARK not in name},
        **transcript,
    }
    return with_marks(exported, spec, row)


def _what_is_missing(part: StoredPart) -> str | None:
    """What an incomplete part lacks, in words."""
    scoring, counts = part.scoring(), CaseCounts()
    for row in scoring.rows:
        counts.add(row)
    if scoring.stale:
        return "its scores are not those of its journal as it now stands"
    if counts.finished < part.size:
        return f"only {counts.finished:,} of its {part.size:,} cases have finished"
    if prevailing_blank(part.spec, counts.blanks, counts.finished):
        return "most of its cases have no answer at all"
    return None if counts.are_complete(part.spec) else "a reader or a judge has yet to see some of its cases"


def check_complete(parts: Sequence[StoredPart]) -> bool:
    """Whether all the parts are complete. Each that is not gets a warning."""
    lacking = {part: missing for part in parts if (missing := _what_is_missing(part))}
    for part, missing in lacking.items():
        _log.warning(
            "%s in %s is incomplete, and so is this export: %s. Repeat the run's command, and export it again.",
            part.task,
            part.run.folder,
            missing,
        )
    return not lacking


def _tally_rows(scoring: Scoring, records: Records) -> Iterator[TallyRow]:
    """The scored rows, and then those of the journal's cases that only the task's own code could score."""
    if not scoring.stale:
        yield from scoring.rows
        return
    scored = set()
    for row in scoring.rows:
        scored.add((row["index"], row["repeat"]))
        yield row
    yield from (unscored_row(case) for case in records.cases() if (case["index"], case["repeat"]) not in scored)


def _rows(parts: Sequence[StoredPart], *, complete: bool) -> Iterator[dict[str, Any]]:
    """The parts' rows. Those of an incomplete run say so, since a warning does not travel with the file."""
    mark = {} if complete else {_INCOMPLETE: True}
    for part in parts:
        scoring = part.scoring()
        part.warn_about_version(scoring)
        with part.records(texts=True) as records:
            for row in _tally_rows(scoring, records):
                case = records.case(row["index"], row["repeat"])
                yield _row(part.spec, row, case["result"], case["reference"], _transcript(records, case)) | mark


def _given_by_agent(part: StoredPart) -> list[str]:
    """Which of citations and a trace the candidate gave. Only a function, an endpoint or a package's provider can."""
    identity = part.spec.settings.models[CANDIDATE]
    if identity["provider"] not in ("function", "endpoint") and "version" not in identity:
        return []
    with part.records(texts=True) as records:
        given = {key for call in records.calls() if call["role"] == CANDIDATE for key in call["reply"]}
    return [key for key in _OF_AGENTS if key in given]


def _outlines(parts: Sequence[StoredPart], *, complete: bool) -> Iterator[dict[str, Any]]:
    """One row for each set of columns that the rows have. Fresh tallies tell that, without the journal."""
    for part in parts:
        scoring, seen = part.scoring(), set()
        if scoring.stale:
            yield from _rows([part], complete=complete)
            continue
        for row in scoring.rows:
            names = (
                tuple(row.get("groups", ())),
                "settled" in row,
                *(name for name in row.get("tally", ()) if LABEL_MARK not in name),
            )
            if names not in seen:
                seen.add(names)
                yield _row(part.spec, row, None, None, _without_reply([]))
        yield dict.fromkeys(_given_by_agent(part))
    if not complete:
        yield {"task": None, "id": None, _INCOMPLETE: True}


def _flat(row: dict[str, Any]) -> dict[str, Any]:
    """`options`, `scores` and `groups` become a column each, such as `scores.accuracy`."""
    flat: dict[str, Any] = {}
    for key, value in with_field_columns(row).items():
        if key in _NESTED:
            flat |= {f"{key}.{name}": item for name, item in value.items()}
        else:
            flat[key] = value
    return flat


def _columns(rows: Iterable[dict[str, Any]]) -> list[str]:
    names = dict.fromkeys(name for row in rows for name in _flat(row))
    long_ones = ("details", "reasoning", *_OF_AGENTS, "outputs", "messages", "calls")
    return sorted(names, key=lambda name: name in long_ones) or ["task", "id"]


def _set_options(options: Mapping[str, Any]) -> dict[str, Any]:
    return {key: value for key, value in options.items() if value is not None}


def _with_variant(options: Mapping[str, Any], variant: Mapping[str, Any]) -> dict[str, Any]:
    """A part's options as it took them, with those of its variant that it does not list, such as a model's dtype."""
    others = {key.removeprefix("--"): value for key, value in variant.items() if key not in (RUN, "rules")}
    if ARM in others:
        others["arm"] = others.pop(ARM)
    return _set_options(options) | _set_options({key: others[key] for key in others if options.get(key) is None})


def option_columns(options: Mapping[str, Any], variant: Mapping[str, Any] | None = None) -> dict[str, Any]:
    """A column for each option that is set, such as `options.mode`."""
    return _flat({_OPTIONS: _with_variant(options, variant or {})})


def _type_of(values: Iterable[Any]) -> type:
    kinds = set(map(type, values))
    return next((kind for kind, fits in _NUMBER_TYPES.items() if kinds <= fits), str)


class CaseTable:
    """The cases of these parts. Making it warns of each part that is incomplete.

    With `origins`, each row also says which run it is from, and under which options.
    """

    def __init__(
        self,
        parts: Sequence[StoredPart],
        origins: Mapping[StoredPart, dict[str, Any]] | None = None,
        *,
        lacks_runs: bool = False,
    ) -> None:
        self._parts, self._origins = parts, origins or {}
        self._complete = check_complete(parts) and not lacks_runs

    @classmethod
    def of_layout(cls, layout: Layout) -> Self:
        """The cases of a study or of several runs. Each is there once, even if several variants share its run."""
        variants = {part: entry.variant for entry in reversed(layout.entries) for part in entry.parts}
        origins = {
            part: {"run": name, "rules": part.rules, _OPTIONS: _with_variant(part.spec.options, variants.get(part, {}))}
            for name, parts in layout.runs.items()
            for part in parts
        }
        if layout.lacks_runs:
            _log.warning("The study in %s is incomplete, and so is this export. Repeat its command.", layout.folder)
        return cls(layout.parts, origins, lacks_runs=layout.lacks_runs)

    def _placed(self, part: StoredPart, rows: Iterable[dict[str, Any]]) -> Iterator[dict[str, Any]]:
        opening = {"task": part.task, "model": part.model, **self._origins.get(part, {})}
        return (opening | row for row in rows)

    def rows(self) -> Iterator[dict[str, Any]]:
        for part in self._parts:
            yield from self._placed(part, _rows([part], complete=self._complete))

    def flat_rows(self) -> Iterator[dict[str, Any]]:
        return map(_flat, self.rows())

    def columns(self) -> list[str]:
        """The columns of the flat rows."""
        origins = (row for part in self._origins for row in self._placed(part, [{}]))
        return _columns(chain(origins, _outlines(self._parts, complete=self._complete)))

    def to_write(self) -> Rows:
        columns, options = self.columns(), defaultdict[str, list[Any]](list)
        for origin in self._origins.values():
            for name, value in _flat(origin).items():
                options[name].append(value)
        types = _TYPES | {name: float for name in columns if name.startswith("scores.")}
        return Rows(self.flat_rows(), columns, types | {name: _type_of(values) for name, values in options.items()})
