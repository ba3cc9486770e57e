"""A run as Inspect's logs, one for each part: zipped `.eval` files, or a plain `.json` one."""

import datetime
import json
import logging
import re
import zipfile
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from bedside.analysis.results import Result, analyse
from bedside.core.calls import Outcome, ToolCall, Usage
from bedside.core.deviations import as_applied
from bedside.core.encoding import digest, well_formed
from bedside.core.errors import BedsideError, pluralize
from bedside.core.metrics import LABEL_MARK, Metric, if_right_of
from bedside.core.roles import CANDIDATE
from bedside.core.undecided import UNDECIDED, as_wrong
from bedside.core.version import __version__
from bedside.files.output import replacing, scratch_beside
from bedside.models.conversation import arguments_of
from bedside.output.destination import refuse_to_replace_input
from bedside.output.repeated_messages import pooled_messages
from bedside.stats.metrics import case_value, pooled
from bedside.store.deltas import WHOLE_CALLS
from bedside.store.journal import CallRecord, StoredReply
from bedside.store.manifest import Manifest, PartSpec
from bedside.store.records import Records, restored
from bedside.store.rows import TallyRow, why_unreadable
from bedside.store.run import StoredPart, StoredRun

_log = logging.getLogger("bedside")

_STOP_REASONS: dict[str, str] = {
    Outcome.OK: "stop",
    Outcome.CUT_OFF: "max_tokens",
    Outcome.REFUSED: "content_filter",
    Outcome.TOO_LONG: "model_length",
}
# Our name of each setting, and Inspect's.
_DECODING = {**{name: name for name in ("max_tokens", "temperature", "top_p", "top_k", "seed")}, "stop": "stop_seqs"}
_LOG_VERSION = 2
_SUMMARISED = ("id", "epoch", "uuid", "target", "scores", "model_usage", "role_usage", "working_time")
_LONGEST_SUMMARY = 1000


def _divisor(metric: Metric) -> int:
    """What a metric's values are divided by, since Inspect's shares run from 0 to 1."""
    return 100 if metric.scale == 100 else 1


def _generate_config(decoding: Mapping[str, Any]) -> dict[str, Any]:
    return {theirs: decoding[ours] for ours, theirs in _DECODING.items() if decoding.get(ours) is not None}


def _model_usage(usage: Usage) -> dict[str, Any]:
    """Inspect's ModelUsage, which counts cached tokens apart from the rest of the input."""
    return {
        "input_tokens": usage.input_tokens - usage.cached_tokens - usage.cache_write_tokens,
        "input_tokens_cache_write": usage.cache_write_tokens or None,
        "input_tokens_cache_read": usage.cached_tokens or None,
        "output_tokens": usage.output_tokens,
        "total_tokens": usage.input_tokens + usage.output_tokens,
    }


def _usage_fields(spec: PartSpec, by_role: Mapping[str, Usage]) -> dict[str, Any]:
    by_model = defaultdict[str, Usage](Usage)
    for role, usage in by_role.items():
        by_model[_model_in(spec, role)] += usage
    return {
        "model_usage": {model: _model_usage(usage) for model, usage in by_model.items()},
        "role_usage": {role: _model_usage(usage) for role, usage in by_role.items()},
    }


def _eval_error(message: str) -> dict[str, Any]:
    return {"message": message, "traceback": message, "traceback_ansi": message}


def _model_in(spec: PartSpec, role: str) -> str:
    return spec.models[role].name if role in spec.models else role


def _as_text(value: Any) -> str:
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)


def _target(reference: Any) -> str | list[str]:
    if isinstance(reference, list):
        return list(map(_as_text, reference))
    return "" if reference is None else _as_text(reference)


def _tool_calls(calls: Sequence[dict[str, Any]]) -> list[dict[str, Any]] | None:
    made = (restored(ToolCall, call) for call in calls)
    return [{"id": call.id, "function": call.name, "arguments": arguments_of(call)} for call in made] or None


def _messages(sent: Iterable[dict[str, Any]]) -> list[dict[str, Any]]:
    """Messages as Inspect's ChatMessages."""
    messages, functions = [], dict[str, str]()
    for stored in sent:
        message = {"role": stored["role"], "content": stored["content"]}
        if calls := stored.get("tool_calls"):
            functions |= {each["id"]: each["name"] for each in calls}
            message["tool_calls"] = _tool_calls(calls)
        if stored["role"] == "tool":
            message["tool_call_id"] = stored.get("tool_call_id")
            message["function"] = functions.get(message["tool_call_id"])
        messages.append(message)
    return messages


def _output(reply: StoredReply, model: str, prefill: str) -> dict[str, Any]:
    """A reply as Inspect's ModelOutput."""
    output = {"model": model, "usage": _model_usage(restored(Usage, reply["usage"])), "time": reply["seconds"]}
    if reply["outcome"] == Outcome.FAILED:
        return output | {"choices": [], "error": reply.get("detail") or "The call failed."}
    text, calls = prefill + reply.get("text", ""), _tool_calls(reply.get("tool_calls", ()))
    thought = [{"type": "reasoning", "reasoning": reply.get("reasoning")}, {"type": "text", "text": text}]
    content = thought if reply.get("reasoning") else text
    message = {"role": "assistant", "content": content, "tool_calls": calls, "model": model, "source": "generate"}
    stop = _STOP_REASONS.get(reply["outcome"], "unknown")
    choice = {"message": message, "stop_reason": "tool_calls" if calls and stop == "stop" else stop}
    return output | {"choices": [choice], "completion": text}


def _event(records: Records, call: CallRecord, spec: PartSpec) -> dict[str, Any]:
    """A call as Inspect's ModelEvent, without its input."""
    try:
        request = json.loads(records.text(call["request"]))
    except ValueError:  # The journal has lost that line.
        request = {}
    model, tools = _model_in(spec, call["role"]), request.get("tools", ())
    output = _output(call["reply"], model, request.get("prefill", ""))
    is_function = spec.is_function and call["role"] == CANDIDATE
    applied = as_applied(request.get("decoding", {}), call["reply"].get("deviations", ()), is_function=is_function)
    return {
        "event": "model",
        "timestamp": datetime.datetime.fromtimestamp(call["time"], datetime.UTC).isoformat(),
        "working_start": 0,
        "working_time": output["time"],
        "model": model,
        "role": call["role"],
        # Inspect refuses a whole log for one schema that it cannot read, so the schemas stay in the metadata.
        "tools": [{"name": tool["name"], "description": tool["description"]} for tool in tools],
        "tool_choice": "auto" if tools else "none",
        "config": _generate_config(applied),
        "output": output,
        "error": output.get("error"),
        "metadata": {"step": call["step"], "request": request},
    }


def _with_inputs(events: list[dict[str, Any]], sent: Sequence[list[dict[str, Any]]]) -> dict[str, Any]:
    """A sample's events with the messages that each was sent. Those of many calls are pooled, as Inspect does it."""
    if len(events) <= WHOLE_CALLS:
        return {"events": [event | {"input": _messages(each)} for event, each in zip(events, sent, strict=True)]}
    pool, spans = pooled_messages(sent)
    return {
        "events": [event | {"input": [], "input_refs": each} for event, each in zip(events, spans, strict=True)],
        "events_data": {"messages": _messages(pool), "calls": []},
    }


def _scores(row: TallyRow, metrics: Mapping[str, Metric]) -> dict[str, Any]:
    values = {name: case_value(metric, row["tally"]) for name, metric in metrics.items()}
    answer = None if row["answer"] is None else _as_text(row["answer"])
    return {name: {"value": value, "answer": answer} for name, value in values.items() if value is not None}


def _sample(records: Records, row: TallyRow, spec: PartSpec, metrics: Mapping[str, Metric]) -> dict[str, Any]:
    """One repeat of a case as Inspect's EvalSample."""
    case = records.case(row["index"], row["repeat"])
    calls = records.calls_of(case)
    events = [_event(records, call, spec) for call in calls]
    sent = list(map(records.messages, calls))
    own = [place for place, call in enumerate(calls) if call["role"] == CANDIDATE]
    by_role = defaultdict[str, Usage](Usage)
    for call in calls:
        by_role[call["role"]] += restored(Usage, call["reply"]["usage"])
    copied = ("outcome", "groups", "patient", "deviations", "details", "read_by_reader", "corrected", "settled")
    metadata: dict[str, Any] = {key: row.get(key) for key in copied if key in row}
    if why := why_unreadable(row):
        metadata["why_unreadable"] = why
    if UNDECIDED in row.get("tally", ()):
        metadata["undecided"] = True
    tally = {name: value for name, value in as_wrong(row.get("tally", {})).items() if LABEL_MARK not in name}
    sample = {
        "id": row["case"],
        "epoch": row["repeat"] + 1,
        "uuid": digest([spec.settings.to_dict(), row["case"], row["repeat"]], 22),
        "input": _messages(sent[own[0]]) if own else "",
        "target": _target(case["reference"]),
        "scores": _scores(row, metrics) if "tally" in row else None,
        "metadata": metadata | {"access": spec.access, "unreadable": "unreadable" in row, "tally": tally},
        "error": _eval_error(row["error"]) if row["outcome"] == Outcome.FAILED else None,
        "working_time": sum(call["reply"]["seconds"] for call in calls),
        **_with_inputs(events, sent),
        **_usage_fields(spec, by_role),
    }
    if own:
        output = events[own[-1]]["output"]
        said = [choice["message"] for choice in output["choices"]]
        sample |= {"messages": _messages(sent[own[-1]]) + said, "output": output}
    return sample


def _samples_of(part: StoredPart) -> Iterator[dict[str, Any]]:
    scoring = part.scoring()
    metrics = {name: replace(pooled(m), scale=m.scale / _divisor(m)) for name, m in scoring.metrics.items()}
    with part.records(texts=True) as records:
        for row in scoring.rows:
            yield _sample(records, row, part.spec, metrics)


def _json(value: Any) -> bytes:
    # Inspect's reader refuses half a surrogate pair, even as an escape.
    return well_formed(json.dumps(value, ensure_ascii=False, separators=(",", ":"))).encode()


def _ending(result: Result, manifest: Manifest) -> dict[str, Any]:
    """The log's status, with its error if it has one."""
    if result.complete:
        return {"status": "success"}
    if not manifest.invocations[-1].ended:
        return {"status": "started"}
    if failed := result.outcomes.get(Outcome.FAILED):
        return {"status": "error", "error": _eval_error(f"The run is incomplete: {pluralize(failed, 'case')} failed.")}
    return {"status": "cancelled"}


def _results(result: Result, metrics: Mapping[str, Metric], repeats: int) -> dict[str, Any]:
    scores = []
    for name, estimate in result.metrics.items():
        figures = {name: estimate.value, "ci_low": estimate.low, "ci_high": estimate.high}
        figures["if_undecided_are_right"] = if_right_of(estimate)
        defined = {key: value / _divisor(metrics[name]) for key, value in figures.items() if value is not None}
        if defined:
            listed = {key: {"name": key, "value": value} for key, value in defined.items()}
            scores.append({"name": name, "scorer": name, "metrics": listed})
    return {
        "total_samples": result.selected * repeats,
        "completed_samples": sum(count for outcome, count in result.outcomes.items() if outcome != Outcome.FAILED),
        "scores": scores,
        "metadata": {
            "outcomes": result.outcomes,
            "unreadable": result.unreadable,
            "read_by_reader": result.read_by_reader,
            "notes": result.notes,
        },
    }


def _log_id(part: StoredPart) -> str:
    return digest([part.run.manifest.created, part.spec.settings.to_dict(), part.rules], 22)


def _header(part: StoredPart) -> dict[str, Any]:
    """All of a log but its samples."""
    manifest, spec, scoring = part.run.manifest, part.spec, part.scoring()
    part.warn_about_version(scoring)
    result, settings = analyse(spec, scoring).result, spec.settings
    usage = {role: used.usage for role, used in result.usage.items()}
    config, ended = _generate_config(result.applied_options), manifest.invocations[-1].ended
    return {
        "version": _LOG_VERSION,
        **_ending(result, manifest),
        "eval": {
            **dict.fromkeys(("eval_id", "task_id"), _log_id(part)),
            "run_id": digest([manifest.created, [each.settings.to_dict() for each in manifest.parts]], 22),
            "created": manifest.created,
            "task": result.task,
            "task_version": settings.version,
            "task_args": result.options,
            "dataset": {"name": result.task, "samples": result.cases},
            "model": result.model,
            "model_generate_config": config,
            "config": {"epochs": settings.repeats},
            "packages": {"bedside": __version__},
            "metadata": {
                "rules": part.rules,
                "access": result.access,
                "oracle": result.oracle,
                "credit": result.credit,
            },
        },
        "plan": {"name": "bedside", "steps": [], "config": config},
        "results": _results(result, scoring.metrics, settings.repeats),
        "stats": {"started_at": manifest.created, "completed_at": ended or "", **_usage_fields(spec, usage)},
    }


def _summary(sample: dict[str, Any]) -> dict[str, Any]:
    """What Inspect lists before a sample is opened."""
    asked = sample["input"][-1]["content"] if sample["input"] else ""
    return {key: sample[key] for key in _SUMMARISED} | {
        "input": asked[:_LONGEST_SUMMARY],
        "error": sample["error"] and sample["error"]["message"],
        "completed": True,
    }


def _write_eval(path: Path, header: dict[str, Any], samples: Iterable[dict[str, Any]]) -> None:
    with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED) as log, scratch_beside(path, private=True) as summaries:
        log.writestr("_journal/start.json", _json({key: header[key] for key in ("version", "eval", "plan")}))
        with summaries.open("wb") as file:
            file.write(b"[")
            for number, sample in enumerate(samples):
                log.writestr(f"samples/{well_formed(sample['id'])}_epoch_{sample['epoch']}.json", _json(sample))
                if number:
                    file.write(b",")
                file.write(_json(_summary(sample)))
            file.write(b"]")
        log.write(summaries, "summaries.json")
        log.writestr("header.json", _json(header))


def _write_json(path: Path, header: dict[str, Any], samples: Iterable[dict[str, Any]]) -> None:
    with path.open("wb") as file:
        file.write(_json(header).removesuffix(b"}") + b',"samples":[')
        for number, sample in enumerate(samples):
            if number:
                file.write(b",\n")
            file.write(_json(sample))
        file.write(b"]}\n")


_WRITERS = {".eval": _write_eval, ".json": _write_json}


def _name(part: StoredPart) -> str:
    """A log's file name, from which Inspect reads the date, the task and the id."""
    date, task = (re.sub(r"[^A-Za-z0-9+]+", "-", each) for each in (part.run.manifest.created, part.task))
    return f"{date}_{task[:100]}_{_log_id(part)}.eval"


def _paths(run: StoredRun, out: Path, rules: str | None) -> list[Path]:
    """Where each part's log goes: into the folder `out`, or for a single part to the file `out`."""
    parts = run.parts(rules)
    if out.is_dir() or (out.suffix.lower() not in _WRITERS and not out.exists()):
        return [out / _name(part) for part in parts]
    refuse_to_replace_input(run, out)
    if out.suffix.lower() not in _WRITERS or (out.exists() and not out.is_file()):
        raise BedsideError(f"{out} cannot hold an Inspect log. Give --out a folder, or a .eval or .json file.")
    if len(parts) > 1:
        raise BedsideError(f"{run.folder} has {len(parts)} parts, and an Inspect log holds one. Give --out a folder.")
    return [out]


def write_inspect_logs(run: StoredRun, out: Path, rules: str | None) -> None:
    """Write a log for each part of the run. Those of restricted data are for their owner alone."""
    private = run.manifest.access != "open"
    for part, path in zip(run.parts(rules), _paths(run, out, rules), strict=True):
        header = _header(part)
        path.parent.mkdir(mode=0o700 if private else 0o777, parents=True, exist_ok=True)
        with replacing(path, private=private) as scratch:
            samples = _samples_of(part)
            _WRITERS[path.suffix.lower()](scratch, header, samples)
    if private:
        _log.warning("%s holds restricted case text. Only you can read it; do not share it.", out)
