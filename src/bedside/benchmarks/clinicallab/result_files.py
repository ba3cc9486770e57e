"""`clinicallab`, and the original's result files: its cases, each with the replies added."""

import re
from collections.abc import Collection, Iterator, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

from bedside.benchmarks.clinicallab.authors import FURTHER_COUNTS
from bedside.benchmarks.clinicallab.cases import IMAGING, Record, distinct, files_at, parsed, read_cases, records_in
from bedside.benchmarks.clinicallab.options import LabOptions
from bedside.benchmarks.clinicallab.task import CREDIT, NAME, LabTask
from bedside.core.benchmark_task import BenchmarkTask, Submission, TaskContext, TaskSet
from bedside.core.errors import BedsideError, some_of
from bedside.core.options import validate
from bedside.core.predictions import Prediction, Predictions, outcome_of

GUIDE, DIAGNOSIS, IMPRESSION = "predicted_clinical_department", "predicted_clinical_diagnosis", "predicted_impression"
# Ours: without them, a refusal would read back as an empty answer, and three departments as two too many.
OUTCOME, COUNT = "bedside_outcome", "bedside_k"
# The original's released code does not make the guide's two further calls.
FURTHER_KEYS = {str(count): f"bedside_guide_{count}" for count in FURTHER_COUNTS}

_MODEL_IN_NAME = re.compile(r"_([^_]+)\(\d{4}(?:-\d\d){5}\)$")


def _is_answered(record: Record) -> bool:
    """Whether a case has a reply. An interrupted file has cases without any reply."""
    return any(record.fields.get(key) is not None for key in (GUIDE, DIAGNOSIS))


def _has_further(record: Record) -> bool:
    return all(record.fields.get(key) is not None for key in FURTHER_KEYS.values())


def _prediction(record: Record, case: Record, *, with_further: bool) -> Prediction:
    impressions = record.of_each(IMAGING, IMPRESSION)
    turns = [
        *(map(record.text, FURTHER_KEYS.values()) if with_further else ()),
        record.text(GUIDE),
        record.text(DIAGNOSIS),
        *(impressions.get(key, "") for key in case.of_each(IMAGING, "")),
    ]
    return Prediction(turns=turns, outcome=outcome_of(record.text(OUTCOME), blank=False, has_error=False))


def _predictions(
    model: str, answered: Sequence[Record], cases: Sequence[Record], with_further: Collection[str]
) -> Predictions:
    by_id = {case.id: case for case in cases}
    if unknown := next((record for record in answered if record.id not in by_id), None):
        raise BedsideError(
            f"{unknown.place} is not among the cases of --data.\nLeave out --data to take the file's own."
        )
    given = {(each.id, 0): _prediction(each, by_id[each.id], with_further=each.id in with_further) for each in answered}
    return Predictions.of(model, given)


def _holds_cases(value: Any) -> bool:
    first = value[0] if isinstance(value, list) and value else value
    return isinstance(first, dict) and "clinical_case_summary" in first


def _in_language(context: TaskContext, language: str | None) -> TaskContext:
    return replace(context, options=context.options.model_copy(update={"language": language})) if language else context


def _task(name: str, context: TaskContext, cases: Sequence[Record], with_further: Collection[str] = ()) -> LabTask:
    task = LabTask(cases, with_further)
    task.name = name
    task.configure(context)
    return task


class ClinicalLabTasks(TaskSet):
    """The task `clinicallab`, on a file of cases or on result files."""

    name, description, credit = NAME, LabTask.description, CREDIT
    Options = LabOptions
    options: LabOptions
    offered_rubric = LabTask.offered_rubric

    shares_ids = True

    def __init__(self, language: str | None = None) -> None:
        self._language = language
        if language:
            self.name = f"{NAME}/{language}"

    def configure(self, context: TaskContext) -> None:
        if self._language and context.options.language not in (None, self._language):
            raise BedsideError(
                f"{self.name} has no case in the language {context.options.language}. Leave out language=."
            )
        super().configure(_in_language(context, self._language))

    def _parts(self, context: TaskContext, cases: Sequence[Record]) -> list[tuple[str, TaskContext]]:
        """The name and the settings of each task. The authors' figures are of one language, so two are never pooled."""
        languages = sorted({case.language for case in cases})
        if self.rules == "paper" and context.options.language is None and len(languages) > 1:
            return [(f"{NAME}/{language}", _in_language(context, language)) for language in languages]
        return [(self.name, context)]

    def members(self) -> Sequence[BenchmarkTask]:
        cases = read_cases(self.data) if self.data else []
        return [_task(name, context, cases) for name, context in self._parts(self.context, cases)]

    def submissions(self, path: Path, model: str | None) -> Iterator[Submission] | None:
        """A folder holds one system's files, such as one for each language."""
        if not (path.is_dir() or path.suffix.lower() == ".json"):
            return None
        values = {file: value for file in files_at(path) if _holds_cases(value := parsed(file))}
        if not values:
            return None
        names = {found[1] for file in values if (found := _MODEL_IN_NAME.search(file.stem))}
        if len(names) > 1:
            raise BedsideError(f"{path} holds the results of {some_of(sorted(names))}. Score each model's files apart.")
        records = distinct(record for file, value in values.items() for record in records_in(file, value))
        answered = [each for each in records if _is_answered(each) and self.options.language in (None, each.language)]
        if not answered:
            raise BedsideError(
                f'{path} has no case with "{GUIDE}" or "{DIAGNOSIS}".\nGive --predictions a result file.'
            )
        options = self.options
        if (count := answered[0].text(COUNT)) and "k" not in options.model_fields_set:
            options = validate(LabOptions, options.model_dump(exclude_unset=True) | {"k": count}, str(path))
        cases = read_cases(self.data) if self.data else records
        system = model or next(iter(names), f"predictions/{path.stem}")
        with_further = {each.id for each in answered if self.rules == "paper" and _has_further(each)}
        submissions = []
        for name, context in self._parts(replace(self.context, options=options, data=self.data or path), cases):
            if own := [each for each in answered if context.options.language in (None, each.language)]:
                read = partial(_predictions, system, own, cases, with_further)
                submissions.append(Submission(_task(name, context, cases, with_further), read))
        return iter(submissions)
