"""From a run to its aggregates. What goes in is chosen by name: notes, ids, paths and users' fields never do."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any

from bedside.analysis.cases import CaseScores, read_cases
from bedside.analysis.comparable import Terms, fact_lists_of, measure_of
from bedside.analysis.groups import Grouping
from bedside.analysis.results import Result, answering_usage
from bedside.analysis.samples import units_of_rows
from bedside.analysis.sharing.gate import Gate
from bedside.catalog.general import TaskFiles
from bedside.catalog.glossary import describe, descriptions_of
from bedside.catalog.registry import benchmark_of_kind
from bedside.core.benchmark import Benchmark, BoardTerms
from bedside.core.deviations import as_applied
from bedside.core.encoding import digest
from bedside.core.metrics import Estimate
from bedside.core.roles import CANDIDATE, READER
from bedside.output.board.summary import Aggregate, Described, Figure, Kind
from bedside.output.redaction import served_names, without_folders
from bedside.stats.units import Units
from bedside.store.manifest import PartSpec
from bedside.store.run import StoredPart
from bedside.store.tallies import Scoring

_KINDS: dict[str, Kind] = {"baseline": "baseline", "encoder": "encoder", "human": "person"}
_ACCESSIBILITY = {
    **dict.fromkeys(("hf", "vllm", "llamacpp", "ollama", "encoder"), "Open Source"),
    **dict.fromkeys(("azure", "anthropic", "gemini", "vertex"), "Proprietary"),
}
# The options that are shown, besides every switch and those that a benchmark names.
_SHOWN_OF_ANY_TASK = ("repeats", "temperature", "top_p", "max_tokens", "thinking_room", "reasoning_effort")
_SHOWN_OF_TASK_FILES = ("mode", "shots", "split")
_OWN_FILES = ("prompt", "prompts")
_GIVEN = ("baseline", "encoder", "predictions")
_PLACEHOLDER = re.compile(r"\{\{.*?\}\}")


def _described(spec: PartSpec, result: Result) -> Described:
    model, provider = spec.models[CANDIDATE], spec.settings.models[CANDIDATE]["provider"]
    licence = model.licence
    by_licence = licence and ("Proprietary" if licence.casefold() == "proprietary" else "Open Source")
    return Described(
        name=model.name,
        kind=_KINDS.get(provider, "language model"),
        size=model.size,
        domain=model.domain and model.domain.capitalize(),
        licence=licence,
        accessibility=by_licence or _ACCESSIBILITY.get(provider),
        release_date=model.release_date,
        served_as=served_names(result.served_as) or None,
    )


def _options(spec: PartSpec, result: Result, benchmark: Benchmark, reader: str | None) -> dict[str, Any]:
    """The options that may be published. A Python task's could hold anything, so only its switches are."""
    settings, shown = spec.settings, [*_SHOWN_OF_ANY_TASK, *benchmark.board_options]
    if spec.scorer:
        shown += _SHOWN_OF_TASK_FILES
    applied = as_applied(spec.options, result.call_deviations.get(CANDIDATE, ()), is_function=spec.is_function)
    options = {key: value for key, value in applied.items() if isinstance(value, bool) or key in shown}
    options |= {key: "own" for key in (*_OWN_FILES, *benchmark.board_file_options) if spec.options.get(key)}
    selection = {"seed": settings.seed, "sample": settings.sample, "limit": settings.limit}
    options |= {key: value for key, value in selection.items() if value}
    if spec.jury is not None:
        options["judge"] = ",".join(without_folders(spec.models[role].name) for role in spec.jury.judges)
        options["rubric"] = "own" if ".toml" in (rubric := spec.options["rubric"]).casefold() else rubric
    if reader:
        options[READER] = reader
    return {key: value for key, value in options.items() if value is not None}


def _system(spec: PartSpec) -> str:
    """Given replies and classifiers differ from task to task, so their names stand for them."""
    settings = spec.settings
    models = {
        role: spec.models[role].name if model["provider"] in _GIVEN else model
        for role, model in settings.models.items()
    }
    options = {key: value for key, value in settings.options.items() if key not in ("mode", "shots")}
    return digest([models, options, settings.limit, settings.sample, settings.seed, settings.repeats], 12)


def _setup(spec: PartSpec, benchmark: Benchmark) -> str:
    """A hash of what must be the same for two hospitals to have run one system, besides the model's name.

    Its provider may differ, and so may their examples and the names of their columns. A prompt counts by its words
    and not by their order, since it may list the labels.
    """
    settings = spec.settings
    models: dict[str, Any] = {}
    for role, model in settings.models.items():
        if model["provider"] not in (*_GIVEN, "function"):
            models[role] = {key: value for key, value in model.items() if key not in ("provider", "name")}
        if role != CANDIDATE:
            models[role] = [spec.models[role].name, models.get(role)]
    files = (*_OWN_FILES, *benchmark.board_file_options)
    options = {key: value for key, value in settings.options.items() if key not in files}
    prompts = [_PLACEHOLDER.sub(" ", str(settings.definition.get(key, ""))) for key in ("system", "prompt")]
    words = [sorted(re.findall(r"\w+", prompt)) for prompt in prompts]
    # A classifier reads no prompt.
    is_prompted = settings.models[CANDIDATE]["provider"] not in _GIVEN
    return digest([models, options, words if is_prompted else None], 12)


def _all_metrics(spec: PartSpec, result: Result, scoring: Scoring) -> list[str]:
    """A task file's metrics, if some are withheld. They follow from the file, and so tell nothing of the cases."""
    if not result.lacks_metrics or spec.scorer_kind not in TaskFiles.scorer_kinds:
        return []
    return [name for name in scoring.metrics if name not in scoring.header.get("bounds", ())]


def _terms(scores: CaseScores, model: Described, own: BoardTerms) -> Terms:
    constrained = scores.result.applied_options.get("constrain")
    terms = Terms.of(
        scores,
        by_reference=own.by_reference,
        subset=own.subset,
        mode=own.mode,
        constrained=bool(constrained),
        mapper=own.mapper,
    )
    return terms if own.has_words and model.kind in ("language model", "person") else terms.for_classifiers()


def _figure(estimate: Estimate, **more: Any) -> Figure:
    """It is not rounded, since a mean of rounded scores can differ from `bedside show`'s in the last digit shown."""
    return Figure.model_validate(vars(estimate) | more)


def _figures(result: Result, scoring: Scoring, units: Units) -> Iterator[tuple[str, Figure]]:
    """A rate over some of the cases, such as those that need a treatment, has its own n."""
    metrics = scoring.metrics
    for name, estimate in result.metrics.items():
        if estimate.value is not None:
            metric = metrics[name]
            over = units.per_unit(metric.bottom) if len(metric.bottom) == 1 and metric.labels is None else None
            n = None if over is None else round(float(units.counts @ over) / result.options.get("repeats", 1))
            yield name, _figure(estimate, n=n if n and n < result.n else None, percent=metric.scale == 100)


def _groups(part: StoredPart, fields: Sequence[str], gate: Gate) -> dict[str, dict[str, Figure | None]]:
    """The primary metric by each of a benchmark's own divisions."""
    figures: dict[str, dict[str, Figure | None]] = {}
    for field, analysis in zip(fields, gate.by_groups(part, [Grouping(field) for field in fields]), strict=True):
        scores = ((group, group.metrics.get(analysis.result.primary)) for group in analysis.result.groups)
        figures[field] = {
            group.value: _figure(score, n=group.n) if score else None
            for group, score in scores
            if score is None or score.value is not None
        }
    return figures


def _aggregate(part: StoredPart, gate: Gate) -> Aggregate:
    spec = part.spec
    scores = read_cases(part)
    model = _described(spec, scores.result)
    result = gate.result(part, scores.result)
    scoring, units = scores.scoring, units_of_rows(spec, part.scoring().rows)
    part.warn_about_version(scoring)
    usage = answering_usage(result)
    benchmark = benchmark_of_kind(spec.scorer_kind) or Benchmark()
    own = benchmark.board_terms(replace(part.stored_task, options=result.options), scores.result.metrics)
    all_metrics = _all_metrics(spec, result, scoring)
    named = {name: scoring.metrics[name] for name in (*result.metrics, *all_metrics)}
    descriptions = descriptions_of(named, spec.scorer_kind)
    aggregate = Aggregate(
        task=result.task,
        model=model,
        options=_options(spec, result, benchmark, part.reader),
        system=_system(spec),
        terms=_terms(scores, model, own),
        measure=measure_of(scores),
        fact_lists=fact_lists_of(scores),
        setup=_setup(spec, benchmark),
        data=spec.data.sha256[:16],
        n=result.n,
        selected=result.selected,
        # A part of a benchmark's result file knows the size of the whole.
        cases=max(result.cases, spec.submission.get("rows") or 0),
        complete=result.complete,
        unreadable=result.unreadable,
        read_by_reader=result.read_by_reader,
        open_cases=result.open_cases,
        manual_corrections=result.manual_corrections,
        unanswered=result.unanswered,
        unanswered_share=result.unanswered_share,
        best_score=result.best_score,
        spared=result.spared,
        better=result.better,
        primary=result.primary,
        metrics=dict(_figures(result, scoring, units)),
        descriptions={name: each for name, each in descriptions.items() if each != describe(name)},
        groups=_groups(part, own.groups, gate),
        calls=usage.calls if usage else 0,
        tokens=usage.input_tokens + usage.output_tokens if usage else 0,
        cost=usage and usage.cost,
        credit=result.credit,
        access=result.access,
        withheld=result.withheld,
        lacks_metrics=result.lacks_metrics,
        stand_in=result.stand_in,
        all_metrics=all_metrics,
    )
    return aggregate.without_counts() if result.lacks_counts else aggregate


def aggregates_of(parts: Sequence[StoredPart], gate: Gate | None = None) -> list[Aggregate]:
    """The aggregates of a run's parts. The `gate` is that of the whole output, if that has other runs too.

    A suite's tasks may come under both sets of rules, since only one fits published scores.
    """
    gate = gate or Gate(parts)
    aggregates = []
    for part in parts:
        if part.spec.suite and part.spec.suite.both_rules:
            aggregates += [_aggregate(part.under(rules), gate) for rules in ("corrected", "paper")]
        else:
            aggregates.append(_aggregate(part, gate))
    return aggregates
