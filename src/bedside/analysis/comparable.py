"""The rule on what may be compared.

A score depends on its `Conditions` as well as on the model. Where two results differ in these, one of three
things follows.

- They measure different things, and `check_comparable` refuses the pair.
- Some of their metrics do, and `shared_metrics` leaves those out.
- The difference between them is not the models' alone, and `cautions` says so.

A ranking has no place for a caution on each pair, so results rank together only if they have the same `Terms`.
These are the conditions in the form that a summary file stores.
"""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

from pydantic import BaseModel, ConfigDict

from bedside.analysis.cases import CaseScores
from bedside.catalog.general import TaskFiles
from bedside.catalog.registry import benchmark_of_kind
from bedside.core.benchmark import Condition
from bedside.core.encoding import digest
from bedside.core.errors import BedsideError, pluralize, some_of
from bedside.core.metrics import Metric
from bedside.scoring.judging.item_rubric import item_metrics
from bedside.scoring.judging.verdicts import PREFIX
from bedside.scoring.version import FIRST_SCORING_VERSION
from bedside.store.manifest import PartSpec
from bedside.store.run import StoredPart
from bedside.store.tallies import Scoring

# These keys of a scorer follow from the cases, the prompt or the mode, and so differ between runs that compare well.
_INCIDENTAL_SETTINGS = ("universe", "cot", "markers", "per_run")
_BERTSCORE = "bertscore"

INPUT_DIFFERS = "The input differs between the runs in"

_NOT_THE_MODELS_ALONE = "so the difference is not the models' alone."


def scorer_terms(spec: PartSpec) -> dict[str, Any]:
    """The settings of a part's scorer that all its metrics depend on."""
    return {key: value for key, value in spec.scorer_settings.items() if key not in _INCIDENTAL_SETTINGS}


@dataclass(frozen=True, kw_only=True)
class Conditions:
    """All that a part's scores depend on, other than its model and its cases."""

    rules: str
    version: Any
    """The task's version."""
    settings: Mapping[str, Any]
    """The scorer's settings that all its metrics depend on."""
    bertscore: Any
    """The models behind its BERTScore metrics, on which no other metric depends."""
    score_code: str | None
    """A hash of a Python task's `score`."""
    scoring_version: int
    reader: str | None
    judges: str | None
    """A hash of the judges and their rubrics."""
    generates: bool
    """Whether Bedside had the model write its replies. Only then does `constrained` apply."""
    constrained: bool | None
    of_benchmark: Sequence[Condition]
    """Those that only its benchmark knows of."""

    @classmethod
    def of(cls, part: StoredPart, scoring: Scoring) -> Self:
        spec = part.spec
        options = spec.options | scoring.header.get("options", {})
        benchmark = benchmark_of_kind(spec.scorer_kind)
        return cls(
            rules=part.rules,
            version=spec.settings.version,
            settings=scorer_terms(spec),
            bertscore=spec.scorer_settings.get("per_run", {}).get(_BERTSCORE),
            score_code=spec.score_code,
            scoring_version=scoring.version,
            reader=part.reader,
            judges=spec.jury_key,
            generates="max_tokens" in options,
            constrained=options.get("constrain"),
            of_benchmark=benchmark.conditions(replace(part.stored_task, options=options)) if benchmark else (),
        )

    def scores_like(self, other: "Conditions") -> bool:
        """Whether the rules would give one reply the same scores under both. Judges are not considered."""
        return (
            self.rules == other.rules
            and self.settings == other.settings
            and self.bertscore == other.bertscore
            and self.of_benchmark == other.of_benchmark
            and self.score_code == other.score_code
            and self.scoring_version == other.scoring_version
            and bool(self.reader) == bool(other.reader)
        )


def _conditions(first: CaseScores, second: CaseScores) -> tuple[Conditions, Conditions]:
    return Conditions.of(first.part, first.scoring), Conditions.of(second.part, second.scoring)


def _is_led_by_judges(scores: CaseScores) -> bool:
    spec = scores.part.spec
    return scores.result.primary in item_metrics(spec.item_rubrics, spec.settings.repeats)


def check_comparable(first: CaseScores, second: CaseScores, common: Sequence[str]) -> None:
    """Raises BedsideError if the two parts of one task cannot be compared on these cases."""
    one, other = _conditions(first, second)
    runs, task = f"{first.run} and {second.run}", first.part.task
    if one.rules != other.rules:
        raise BedsideError(
            f"{first.run} was scored under the {one.rules} rules, and {second.run} under the {other.rules} ones.\n"
            "Choose one set for both with --rules."
        )
    if one.version != other.version:
        raise BedsideError(f"{runs} ran different versions of {task}. Run both with one version.")
    if not common:
        raise BedsideError(
            f"{runs} have no scored case of {task} in common.\n"
            "Run both on the same cases: the same data, --sample and --seed."
        )
    if one.settings != other.settings:
        raise BedsideError(
            f"{runs} were scored by different settings of {task}.\n"
            "Repeat the older run's command, which scores it anew and asks for no reply again."
        )
    differing = [case for case in common if first.cases[case].reference != second.cases[case].reference]
    if differing:
        raise BedsideError(
            f"{runs} have different references for {pluralize(len(differing), 'case')} of {task} "
            f"(id {some_of(differing)}), so they ran on different data.\nRun both on the same data and split. "
            "If the data was edited, repeat the older run's command, which reuses its replies."
        )
    are_led_by_judges = [_is_led_by_judges(first), _is_led_by_judges(second)]
    has_no_other_score = first.part.spec.scorer_settings.get("needs_no_reference") and any(are_led_by_judges)
    if one.judges != other.judges and (all(are_led_by_judges) or has_no_other_score):
        raise BedsideError(
            f"{runs} were not judged alike, and {task} is scored by its judges.\n"
            "Repeat both commands with one judge= and rubric=. No reply is asked for again."
        )
    differing = [case for case in common if first.cases[case].items != second.cases[case].items]
    if differing:
        raise BedsideError(
            f"{runs} have different criteria or facts for {pluralize(len(differing), 'case')} of {task} "
            f"(id {some_of(differing)}).\nRepeat the older run's command on the present data, which reuses its replies "
            "and the verdicts that still hold. If one had facts=FILE, give it to both."
        )
    lists = {case: {first.cases[case].listed, second.cases[case].listed} - {""} for case in common}
    if one.judges == other.judges and (differing := [case for case in common if len(lists[case]) > 1]):
        raise BedsideError(
            f"{runs} were judged on different lists of wanted facts for {pluralize(len(differing), 'case')} of {task} "
            f"(id {some_of(differing)}).\nRun `bedside export {first.run} --format facts --out facts.xlsx`, and repeat "
            "both commands with facts=facts.xlsx."
        )


def _uses_bertscore(name: str, metric: Metric) -> bool:
    return any(each.endswith(_BERTSCORE) for each in (name, *metric.top))


def shared_metrics(first: CaseScores, second: CaseScores) -> dict[str, Metric]:
    """The metrics that both parts have, and that mean the same in both."""
    one, other = _conditions(first, second)
    metrics = {name: metric for name, metric in first.metrics.items() if second.metrics.get(name) == metric}
    # Where no verdict is missing, the bounds only repeat the score, and each would weaken the other tests.
    idle = set(first.scoring.header.get("bounds", ())).difference(first.result.metrics, second.result.metrics)
    metrics = {name: metric for name, metric in metrics.items() if name not in idle}
    if one.bertscore != other.bertscore:
        metrics = {name: metric for name, metric in metrics.items() if not _uses_bertscore(name, metric)}
    if one.judges != other.judges:
        of_items = item_metrics(first.part.spec.item_rubrics, first.part.spec.settings.repeats)
        metrics = {name: each for name, each in metrics.items() if not (name.startswith(PREFIX) or name in of_items)}
    return metrics


def cautions_on_reading(first: CaseScores, second: CaseScores) -> Iterator[str]:
    """The ways in which the two parts' replies were not read alike."""
    one, other = _conditions(first, second)
    if one.scoring_version != other.scoring_version:
        yield (
            f"The first run's replies were read by version {one.scoring_version} of the scoring, and the second's by "
            f"version {other.scoring_version}, {_NOT_THE_MODELS_ALONE}"
        )
    counts = first.result.manual_corrections, second.result.manual_corrections
    if sum(each.answers != 0 or each.verdicts != 0 for each in counts) == 1:
        yield f"A person corrected answers or verdicts in only one of the runs, {_NOT_THE_MODELS_ALONE}"
    if bool(one.reader) != bool(other.reader):
        which = "first" if one.reader else "second"
        yield f"Only the {which} run had a reader, {_NOT_THE_MODELS_ALONE} Repeat both commands with one reader=."
    elif one.reader != other.reader:
        yield f"The runs had different readers, {_NOT_THE_MODELS_ALONE}"


def _with_corrected_reference(scores: CaseScores) -> set[str]:
    return {each.case for each in scores.part.spec.corrections_under(scores.part.rules) if each.column == "reference"}


def cautions(first: CaseScores, second: CaseScores, common: Sequence[str]) -> Iterator[str]:
    """All the ways in which two comparable parts had different conditions."""
    one, other = _conditions(first, second)
    # A digest covers the reference too, so it says nothing of the input where only one run's data had it right.
    corrected = _with_corrected_reference(first) ^ _with_corrected_reference(second)
    unequal = (case for case in common if first.cases[case].digest != second.cases[case].digest)
    if differing := sum(case not in corrected for case in unequal):
        yield f"{INPUT_DIFFERS} {pluralize(differing, 'case')}."
    if first.part.borrowed or second.part.borrowed:
        yield "References that a person corrected in one run count in both."
    if one.score_code != other.score_code:
        yield "The task's score() differs between the runs. Repeat the older run's command to score both alike."
    yield from cautions_on_reading(first, second)
    if one.judges != other.judges:
        yield "The judges' scores are left out, since they differ. Repeat both commands with one judge= and rubric=."
    both_generate = one.generates and other.generates
    if both_generate and one.constrained != other.constrained:
        yield f"One run was constrained and the other was not, {_NOT_THE_MODELS_ALONE}"
    for condition in one.of_benchmark:
        if condition.if_in_both and all(each.caution != condition.caution for each in other.of_benchmark):
            continue
        if condition not in other.of_benchmark and (both_generate or not condition.of_replies_only):
            yield condition.caution


def _scoring_terms(scores: CaseScores) -> list[Any]:
    """All that the primary metric depends on, apart from the cases. The scorer's settings come first."""
    conditions, primary = Conditions.of(scores.part, scores.scoring), scores.result.primary
    settings = {key: value for key, value in conditions.settings.items() if key != _BERTSCORE}
    terms = [settings, conditions.score_code, primary, scores.metrics[primary].formula()]
    return [*terms, conditions.judges] if _is_led_by_judges(scores) else terms


def _fact_lists(scores: CaseScores) -> dict[str, str]:
    lists = {key: case.listed for key, case in scores.cases.items() if case.listed}
    return lists if _is_led_by_judges(scores) else {}


def fact_lists_of(scores: CaseScores) -> str:
    """A hash of the lists of wanted facts on which the primary metric rests. It is empty if there are none."""
    return digest(lists) if (lists := _fact_lists(scores)) else ""


def _in_any_order(spec: Mapping[str, Any]) -> dict[str, Any]:
    """A task file's keys for its answer, without what changes no score: the order of names, and which metric leads."""
    unordered = {key: value for key, value in spec.items() if key != "primary"}
    if spec["answer"] != "choice":  # Its labels are dealt to the options in order.
        unordered["labels"] = sorted(spec.get("labels", ()))
    unordered["synonyms"] = {label: sorted(names) for label, names in spec.get("synonyms", {}).items()}
    unordered["aliases"] = sorted(spec.get("aliases", ()))
    unordered["fields"] = {name: _in_any_order(field) for name, field in spec.get("fields", {}).items()}
    return unordered


def measure_of(scores: CaseScores) -> str:
    """A hash of what the primary metric measures. Two task files that differ only in their order have the same."""
    settings, *others = _scoring_terms(scores)
    if settings.get("kind") in TaskFiles.scorer_kinds:
        settings["spec"] = _in_any_order(settings["spec"])
    return digest([settings, *others])


class Terms(BaseModel):
    """What results must share to rank together. It holds nothing of any case, and a later release may add keys."""

    model_config = ConfigDict(frozen=True)

    version: int
    rules: str
    cases: str
    """A hash of the scored cases."""
    scoring: str
    """A hash of the scorer's settings and the primary metric, and of the judges and their lists if it is theirs."""
    scoring_version: int = FIRST_SCORING_VERSION
    """A summary has no replies, so it cannot be scored again when this changes."""
    oracle: bool = False
    subset: str = ""
    """The cases that an option chose among the data's, in words."""
    mode: str = ""
    """The mode of prompting, where a benchmark ranks each apart."""
    constrained: bool | None = None
    """None for a classifier, which ranks with the language models whatever they had."""
    mapper: str | None = None
    """What mapped the replies to codes. None for a classifier."""
    reader: bool = False
    """Whether a model read the replies that the rules could not."""

    @classmethod
    def of(
        cls, scores: CaseScores, *, by_reference: bool, subset: str, mode: str, constrained: bool, mapper: str
    ) -> Self:
        """A language model's terms. With `by_reference`, a case is known by its reference and not by its input."""
        conditions, result = Conditions.of(scores.part, scores.scoring), scores.result
        cases = {key: case.reference if by_reference else case.digest for key, case in scores.cases.items()}
        scoring = _scoring_terms(scores)
        if lists := _fact_lists(scores):
            scoring.append(lists)
        return cls(
            version=conditions.version,
            rules=conditions.rules,
            cases=digest(cases),
            scoring=digest(scoring),
            scoring_version=conditions.scoring_version,
            oracle=result.oracle,
            subset=subset,
            mode=mode,
            constrained=constrained,
            mapper=mapper,
            reader=bool(conditions.reader),
        )

    def for_classifiers(self) -> Self:
        """The same terms without those that only apply to written replies."""
        return self.model_copy(update={"constrained": None, "mapper": None, "reader": False})

    def differences(self, main: "Terms", *, cases_are_explained: bool) -> Iterator[str]:
        """Why results on these terms do not rank with those on the `main` ones, in a few words each."""
        if self.version != main.version:
            yield f"version {self.version} of the task"
        if self.rules != main.rules:
            yield f"{self.rules} rules"
        if self.mode != main.mode:
            yield f"mode {self.mode}" if self.mode else f"not in mode {main.mode}"
        # Other rules may put the same cases in another form.
        if self.cases != main.cases and self.rules == main.rules and not cases_are_explained:
            yield "other cases"
        if self.rules == main.rules:
            if self.scoring_version != main.scoring_version:
                yield f"version {self.scoring_version} of Bedside's scoring"
            elif self.scoring != main.scoring:
                yield "other scoring settings"
        if self.constrained not in (None, main.constrained):
            yield "constrained decoding" if self.constrained else "unconstrained decoding"
        if self.mapper and self.mapper != main.mapper:
            yield f"codes mapped by {self.mapper}"
        if self.reader != main.reader:
            yield "with a reader" if self.reader else "without a reader"
        if main.oracle and not self.oracle:
            yield "no oracle"
