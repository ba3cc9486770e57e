"""Planning: from what the user asked for to the parts of a run. Everything that can be refused is refused here."""

import json
import os
from collections import Counter
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

from pydantic import Field

from bedside.catalog.tasks import TaskSpec, find_tasks
from bedside.core.benchmark_task import BenchmarkTask, Majority, TaskContext, TaskSet
from bedside.core.encoding import to_json
from bedside.core.errors import BedsideError, describe_bug, did_you_mean, some_of
from bedside.core.metrics import Metric
from bedside.core.options import Options, validate
from bedside.core.predictions import Prediction, Predictions
from bedside.core.roles import CANDIDATE, CONFIDENCE, JUDGE, READER, RoleModel
from bedside.models import guard
from bedside.models.classifiers import classifier_for, is_classifier
from bedside.models.config import FILE_NAME, load_config, load_declarations
from bedside.models.function import names_a_function
from bedside.models.model import Model
from bedside.models.registry import shares_server
from bedside.models.replay import MAJORITY, PHYSICIANS, MajorityBaseline, Replay
from bedside.models.settings import ModelSettings
from bedside.runner.confidence import AGREEMENT_REPEATS, Method, follows_up, method_for
from bedside.runner.jury import RUBRIC, Jury, listed
from bedside.runner.model_pool import ModelPool, ModelSpec
from bedside.runner.part import Part
from bedside.runner.reader import Reader
from bedside.runner.selection import CaseIndex, cases_of, strata_of

REPEATS = "repeats"
# The options of any run, beside those of its tasks and its model.
_RUN_OPTIONS = (REPEATS, CONFIDENCE, "draw")
# Flags that are no run setting, and that a user may have typed as KEY=VALUE.
_OTHER_FLAGS = ("model", "predictions", "out", "dry_run", "by_position")
# What was typed for the candidate, and holds for another role on the same server.
_SHARED_WITH_ROLES = (
    "base_url",
    "api_key",
    "api_key_env",
    "api_key_command",
    "api_key_header",
    "extra_headers",
    "api_version",
    "region",
    "project",
    "proxy",
    "ca_bundle",
    "same_model",
    "accept_unanswered",
)
# What was typed to shape the candidate's answers, and does not hold when it reads.
_NOT_FOR_READING = ("max_tokens", "temperature", "top_p", "top_k", "repetition_penalty", "seed", "stop")


class RunSettings(Options):
    """The flags and options of a run that belong to neither its tasks nor its model."""

    data: Path | None = None
    rules: Literal["corrected", "paper"] = "corrected"
    concurrency: int | None = Field(None, ge=1, le=10_000)
    limit: int | None = Field(None, ge=1)
    sample: int | None = Field(None, ge=1)
    stratify: str | None = None
    seed: int = Field(0, ge=0)
    max_cost: float | None = Field(None, ge=0, allow_inf_nan=False)
    repeats: int = Field(1, ge=1, le=1000)
    draw: Literal["by-id", "python"] = "by-id"
    confidence: Method | None = None


def _run_settings(flags: Mapping[str, Any], typed: Mapping[str, Any]) -> RunSettings:
    values = dict(flags)
    if typed.get(CONFIDENCE) == "agreement":
        values[REPEATS] = AGREEMENT_REPEATS
    settings = validate(RunSettings, {**values, **typed}, "The command")
    if settings.stratify and not settings.sample:
        raise BedsideError("--stratify says how a sample is drawn, and there is none. Add --sample N.")
    if settings.limit and settings.sample:
        raise BedsideError("--limit takes the first cases and --sample a random draw. Give one of them.")
    return settings


def takes_option(tasks: Sequence[BenchmarkTask], key: str) -> bool:
    """Whether an option is one that only some tasks take, and one of these does."""
    return any(
        key in (*task.Options.model_fields, *task.roles)
        or (key in (JUDGE, RUBRIC) and bool(task.offered_rubric))
        or (key == READER and task.offers_reader)
        or key not in task.translated_options({key: "-"})
        for task in tasks
    )


@dataclass(frozen=True, kw_only=True)
class _OptionsByOwner:
    """The KEY=VALUE options that are not a task's own, sorted by what they are for."""

    run: dict[str, Any]
    model: dict[str, Any]
    roles: dict[str, Any]
    judging: dict[str, Any]
    reader: ModelSpec | None

    @classmethod
    def of(cls, options: Mapping[str, Any], tasks: Sequence[BenchmarkTask]) -> "_OptionsByOwner":
        """Sort the options, and refuse one that nothing knows."""
        task_keys = {key for task in tasks for key in task.Options.model_fields}
        role_keys = {role for task in tasks for role in task.roles}
        judge_keys = {JUDGE, RUBRIC} if any(task.offered_rubric for task in tasks) else set()
        known = {*task_keys, *role_keys, *judge_keys, READER, *_RUN_OPTIONS, *ModelSettings.model_fields}
        _refuse_unknown(options, known, tasks)

        run, model, roles = {}, {}, {}
        for key, value in options.items():
            if key in task_keys:
                continue
            if key in role_keys:
                roles[key] = value
            elif key in _RUN_OPTIONS:
                run[key] = value
            elif key not in judge_keys and key != READER:
                model[key] = value
        # In a run of several tasks, judge= can name one task's own role and also the others' jury.
        judging = {key: value for key, value in options.items() if key in judge_keys}
        # A Python task may have an option or a role of its own by this name.
        has_own_reader = READER in task_keys | role_keys and not any(task.offers_reader for task in tasks)
        reader = None if has_own_reader else _one_reader(options.get(READER))
        return cls(run=run, model=model, roles=roles, judging=judging, reader=reader)


@dataclass(kw_only=True)
class Plan:
    """What a command asks for: its tasks, configured but not yet read, and the options that are not theirs."""

    settings: RunSettings
    tasks: list[BenchmarkTask]
    model_options: dict[str, Any]
    role_models: dict[str, ModelSpec | RoleModel]
    # judge= and rubric=, where they were typed for tasks that offer them.
    judging: dict[str, Any]
    reader: ModelSpec | None
    pool: ModelPool
    # The command's files that are no task's, such as a study file or predictions.
    files: Sequence[Path] = ()

    @classmethod
    def of(
        cls,
        specs: TaskSpec | Sequence[TaskSpec],
        options: Mapping[str, Any],
        pool: ModelPool | None = None,
        dry_run: bool = False,
        files: Sequence[Path] = (),
        **flags: Any,
    ) -> "Plan":
        """Find the tasks, and give each its options. `flags` are fields of `RunSettings`."""
        several = specs if isinstance(specs, list | tuple) else [specs]
        tasks = [task for spec in several for task in find_tasks(spec)]  # type: ignore[arg-type]
        _check_tasks(tasks)
        for task in tasks:
            options = task.translated_options(options)
        typed = _OptionsByOwner.of(options, tasks)
        settings = _run_settings(flags, typed.run)
        if typed.reader is not None:
            _check_reader(tasks, settings.rules)
        for task in tasks:
            own = {key: value for key, value in options.items() if key in task.Options.model_fields}
            context = TaskContext(
                options=validate(task.Options, own, f"Options of {task.name}"),
                data=settings.data,
                rules=settings.rules,
                seed=settings.seed,
                dry_run=dry_run,
                roles=tuple(typed.roles),
            )
            task.configure(context)
        return cls(
            settings=settings,
            tasks=tasks,
            model_options=typed.model,
            role_models=typed.roles,
            judging=typed.judging,
            reader=typed.reader,
            pool=pool or ModelPool(),
            files=files,
        )

    def members(self) -> list[BenchmarkTask]:
        """The tasks to run, with each benchmark replaced by those that its data holds."""
        tasks: list[BenchmarkTask] = []
        for task in self.tasks:
            if isinstance(task, TaskSet):
                tasks.extend(task.members())
            else:
                tasks.append(task)
        _refuse_same_names(tasks)
        return tasks

    def model(self, spec: ModelSpec, task: BenchmarkTask, name: str | None = None) -> Model:
        """The candidate, which is the model under test. It has the model settings that were typed."""
        if spec == MAJORITY:
            return MajorityBaseline(task.majority_answer() or _commonest_reference(task))
        if spec == PHYSICIANS:
            return _physicians(task)
        if isinstance(spec, str) and is_classifier(spec, config := load_config()):
            training = task.classifier_training()
            if training is None:
                raise BedsideError(
                    f"{spec} learns from solved cases, and {task.name} has no training split.\n"
                    'In a task file, add examples = "train.csv": other cases, with the same columns.'
                )
            return classifier_for(spec, training, self.model_options, config)
        typed = self.model_options
        if self.settings.concurrency and isinstance(spec, str) and spec.startswith("llamacpp/"):
            typed = {"concurrency": self.settings.concurrency, **typed}  # Its server needs a slot for each call.
        return self._pooled(spec, typed, name)

    def _pooled(self, spec: ModelSpec, typed: Mapping[str, Any], name: str | None = None) -> Model:
        return self.pool.model(spec, typed, name, paper=self.settings.rules == "paper")

    def _role_model(self, given: ModelSpec | RoleModel, task: BenchmarkTask, candidate: Model) -> Model:
        """The model for another role. Its settings come from bedside.toml, and at most its server from the command."""
        spec, typed = given if isinstance(given, RoleModel) else (given, {})
        if spec == MAJORITY:
            return self.model(spec, task)
        if (
            isinstance(spec, str)
            and self._names_server_of(spec, candidate)
            # Given replies need no server, so the address can only be for another role.
            and shares_server(spec, candidate.name if candidate.generates else spec, load_config())
        ):
            typed = {**{key: value for key, value in self.model_options.items() if key in _SHARED_WITH_ROLES}, **typed}
        environment = self.model_options.get("server_env")
        if environment and isinstance(spec, str) and spec.startswith(f"{candidate.identity()['provider']}/"):
            typed = {"server_env": environment, **typed}
        model = self._pooled(spec, typed)
        if (
            (candidate.takes_gpus or candidate.default_concurrency > model.default_concurrency)
            and model.destinations()
            and not (model.settings.concurrency or self.settings.concurrency)
        ):
            # The hundreds of calls that keep a GPU busy would swamp another's server.
            model.settings = model.settings.model_copy(update={"concurrency": model.default_concurrency})
        return model

    def _names_server_of(self, spec: str, candidate: Model) -> bool:
        """Whether the command says where a model like this one is served, or how to sign in there."""
        in_cloud = spec.startswith(("bedrock/", "vertex/")) and self.model_options.keys() & {"region", "project"}
        # A named model may have an address of its own, and its token must go to no other.
        signs_in = self.model_options.keys() & {"api_key_command", "extra_headers"}
        is_named = candidate.name in load_config().models or "model_path" in self.model_options
        has_same_address = "/" in spec and "/" in candidate.name and not is_named
        return bool(in_cloud or (signs_in and has_same_address)) or "base_url" in self.model_options

    def _jury(self, task: BenchmarkTask, candidate: Model) -> Jury | None:
        judges = listed(self.judging.get(JUDGE, task.default_judges))
        if JUDGE not in self.judging:
            _refuse_code_named_by(task, judges, f"as {JUDGE}= on the command line")
        if RUBRIC in self.judging and not judges and JUDGE not in self.judging:
            raise BedsideError("rubric= says what a judge is asked, and there is none. Add judge=MODEL.")
        if task.needs_judge and not judges and JUDGE not in self.judging:
            raise BedsideError(
                f"{task.name} is scored by each case's criteria or facts, and a model has to judge them. Add "
                "judge=MODEL, and --dry-run to see the cost first.\nTo get the replies now and judge them later, "
                "give judge=none. No request was sent."
            )
        if not (judges and task.offered_rubric):
            return None
        # The path of a task's own rubric may have a comma in it.
        offered = (
            [task.offered_rubric] if task.offered_rubric.lower().endswith(".toml") else listed(task.offered_rubric)
        )
        rubrics = [os.fspath(name) for name in listed(self.judging.get(RUBRIC))] or offered
        return Jury.of([self._role_model(spec, task, candidate) for spec in judges], rubrics, task)

    def _reader(self, task: BenchmarkTask, candidate: Model) -> Reader | None:
        if self.reader is None:
            return None
        origin = self.pool.origin_of(candidate)
        if origin and self.reader in (origin[0], candidate.name):
            # The candidate itself, with its server, weights and prices.
            spec, typed = origin
            own = {key: value for key, value in typed.items() if key not in _NOT_FOR_READING}
            return Reader.of(self.pool.model(spec, own, candidate.name), task)
        return Reader.of(self._role_model(self.reader, task, candidate), task)

    def checked_parts(self, parts: list[Part]) -> list[Part]:
        """The parts, unless reader= applies to none of them. That shows only once a benchmark's data has been read."""
        if self.reader is not None and not any(part.reader and part.task.offers_reader for part in parts):
            raise _no_reader_for([part.task for part in parts])
        return parts

    def part(
        self,
        task: BenchmarkTask,
        case_index: CaseIndex,
        candidate: Model,
        only: Collection[str] | None = None,
        repeats: int = 0,
    ) -> Part:
        """One task's part of the run, with all its models and its selected cases.

        Predictions made elsewhere name the `only` cases that they answer, and bring their own number of `repeats`.
        """
        settings = self.settings
        if isinstance(candidate, Replay) and only is None and candidate.name == PHYSICIANS:
            only, repeats = task.physicians_answers().keys(), 1
        repeats = repeats or settings.repeats
        task.fit_to_limits(candidate.limits())
        specs = {role: spec for role, spec in self.role_models.items() if role in task.roles}
        specs = {role: specs[other] for role, other in task.stand_ins.items() if other in specs} | specs
        if lacking := [role for role in task.needed_roles if role not in specs]:
            raise BedsideError(
                f"{task.name} needs a model to play the {lacking[0]}.\nAdd {lacking[0]}=MODEL. No request was sent."
            )
        named = {role: name for role, name in task.named_models().items() if name != candidate.name}
        _refuse_code_named_by(task, named.values(), f"a name in {FILE_NAME}, and use that name")
        specs |= named
        others = {role: self._role_model(spec, task, candidate) for role, spec in specs.items()}
        confidence = method_for(settings.confidence, task, candidate, repeats)
        if follows_up(confidence, candidate):
            others[CONFIDENCE] = candidate
        strata = strata_of(task, cases_of(task), settings.stratify) if settings.stratify else None
        part = Part(
            task=task,
            solvers={CANDIDATE: candidate, **dict(sorted(others.items()))},
            jury=self._jury(task, candidate),
            reader=self._reader(task, candidate),
            places=[*self.files, *task.places()],
            data_given=self.settings.data is not None,
            selection=case_index.select(
                limit=settings.limit,
                sample=settings.sample,
                seed=settings.seed,
                only=only,
                draw=settings.draw,
                strata=strata,
            ),
            limit=settings.limit,
            sample=settings.sample,
            stratify=settings.stratify,
            confidence=confidence,
            repeats=repeats,
            oracle=candidate.oracle if isinstance(candidate, MajorityBaseline) else task.is_oracle,
        )
        part.declarations = _clear_with_guard(part)
        return part

    def parts(self, model: ModelSpec, name: str | None) -> list[Part]:
        """Read each task's data, and make its part with this model as the candidate."""
        if model not in (MAJORITY, PHYSICIANS) and not is_classifier(model, load_config()):
            self.model(model, self.tasks[0], name)  # A slip in its name shows before any download.
        parts = [self.part(task, prepare_task(task), self.model(model, task, name)) for task in self.members()]
        return self.checked_parts(parts)


def _refuse_code_named_by(task: BenchmarkTask, models: Iterable[ModelSpec], remedy: str) -> None:
    """A task file or a roster is data, which may be someone else's. It must not have a Python file run."""
    for model in models:
        if isinstance(model, str) and names_a_function(model):
            raise BedsideError(
                f"{task.name} names the Python file {model} as a model, and a file of data runs no code.\n"
                f"If you trust that code, give it {remedy}."
            )


def _clear_with_guard(part: Part) -> dict[str, list[dict[str, Any]]]:
    """Have the privacy guard check each model's address, and return the declarations that allow them, by role."""
    task = part.task
    hosts = load_declarations(part.places) if any(model.destinations() for model in part.models.values()) else []
    restricted = task.name if task.access != "open" else None
    try:
        return {role: guard.clear(role, model, hosts, restricted) for role, model in part.models.items()}
    except BedsideError as error:
        raise BedsideError(f"{error}\n{task.refusal_hint}".rstrip()) from None


def prepare_task(task: BenchmarkTask) -> CaseIndex:
    """Let the task read its data, check that it has metrics, and index its cases."""
    try:
        task.prepare()
    except BedsideError:
        raise
    except Exception as error:
        bug = describe_bug(error, quote=task.access == "open" or isinstance(error, OSError))
        raise BedsideError(f"{task.name}: prepare() raised {bug}.\nCorrect the task.") from error
    metrics = getattr(task, "metrics", None)
    if not (isinstance(metrics, Mapping) and metrics and all(isinstance(m, Metric) for m in metrics.values())):
        raise BedsideError(
            f'{task.name} has no metrics. Give it some, as in metrics = {{"accuracy": Metric.mean("correct")}}.'
        )
    return CaseIndex.of(task)


def _check_tasks(tasks: Sequence[BenchmarkTask]) -> None:
    if not tasks:
        raise BedsideError("No task was named. `bedside tasks` lists the built-in ones.")
    for task in tasks:
        task.check_definition()


def _one_reader(typed: Any) -> ModelSpec | None:
    readers = listed(typed)
    if len(readers) > 1:
        raise BedsideError("reader= takes one model. Name just one.")
    return next(iter(readers), None)


def _no_reader_for(tasks: Sequence[BenchmarkTask]) -> BedsideError:
    names = some_of(task.name for task in tasks)
    return BedsideError(
        f"reader= reads one answer out of one reply, and {names} is not scored that way.\n"
        "Leave it out. It works for task files, the open sets, CliniBench, CodiEsp and BRIDGE's classification tasks."
    )


def _check_reader(tasks: Sequence[BenchmarkTask], rules: str) -> None:
    if not any(task.offers_reader for task in tasks):
        raise _no_reader_for(tasks)
    if rules != "corrected":
        raise BedsideError(
            "The paper rules reproduce the original code, which has no reader. Leave out reader= or --rules paper."
        )


def _refuse_same_names(tasks: Sequence[BenchmarkTask]) -> None:
    name, count = Counter(task.name for task in tasks).most_common(1)[0]
    if count > 1:
        raise BedsideError(f'{count} of the tasks are called "{name}". Give each once, under its own name.')


def _refuse_unknown(options: Mapping[str, Any], known: Collection[str], tasks: Sequence[BenchmarkTask]) -> None:
    for key in options:
        if key not in known:
            if key in RunSettings.model_fields or key in _OTHER_FLAGS:
                hint = f" It is a flag: --{key.replace('_', '-')}."
            else:
                hint = did_you_mean(key, known)
            raise BedsideError(
                f'There is no option "{key}".{hint}\n`bedside tasks` with a name lists the options of {tasks[0].name}.'
            )


def _physicians(task: BenchmarkTask) -> Replay:
    """The baseline that gives the answers of the physicians in the task's data."""
    given = {(case, 0): Prediction(output=text) for case, text in task.physicians_answers().items()}
    if not given:
        raise BedsideError(
            f"The data of {task.name} holds no answers by physicians for {PHYSICIANS}, as HealthBench's does.\n"
            "To score answers that people wrote, use `bedside score` with --predictions."
        )
    return Replay(Predictions.of(PHYSICIANS, given), ModelSettings())


def _commonest_reference(task: BenchmarkTask) -> Majority:
    """The majority baseline's answer if the task gives none. It comes from the scored cases, so it is an oracle."""
    counts = Counter(to_json(case.reference) for case in cases_of(task) if case.reference is not None)
    reference = json.loads(counts.most_common(1)[0][0]) if counts else ""
    return Majority(
        output=reference if isinstance(reference, str) else json.dumps(reference, ensure_ascii=False),
        oracle=True,
    )
