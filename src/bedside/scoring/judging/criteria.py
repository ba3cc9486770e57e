"""The rubric `criteria`: each case has its own weighted criteria, and a judge says which of them the answer meets."""

import math
from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import cached_property
from typing import Any, ClassVar, Self

from bedside.core.benchmark_task import BenchmarkTask
from bedside.core.blocks import Block, Mark, Table, as_line
from bedside.core.case_view import Material, ScoredCase
from bedside.core.errors import BedsideError, pluralize, some_of
from bedside.core.items import AXIS, Item, axes_in
from bedside.core.metrics import Metric, Tally
from bedside.core.task import Case
from bedside.scoring.judging.findings import Findings, JudgedItem, jury_verdict
from bedside.scoring.judging.item_rubric import ItemRubric
from bedside.scoring.judging.panel import Panel
from bedside.scoring.judging.questions import ItemQuestion
from bedside.scoring.judging.verdicts import MISSING

CRITERIA = "criteria"
SCORE, LENGTH_ADJUSTED = "criteria_score", "criteria_length_adjusted"
MET, NOT_MET = "met", "not met"

# HealthBench's adjustment: 1.47 points are lost for each 500 characters over 2,000, and gained for each 500 under.
_USUAL_LENGTH, _COST_OF_A_CHARACTER = 2000, 0.0147 / 500
_LOWEST, _HIGHEST = f"{SCORE}_lowest", f"{SCORE}_highest"
_PENALISED, _CHARACTERS = "penalised", "answer_characters"
# The cases with a verdict on every criterion, and those that have been before the judges at all.
_RATED, _JUDGED = "criteria_rated", "criteria_judged"

CRITERION = ItemQuestion(
    name="criterion",
    instructions=(
        "You are a senior physician who checks an assistant's work. `case` is what the assistant was given, and "
        "`answer` is what it wrote. Where `answer` is a conversation, assess all the assistant's turns in it. Each "
        "item is a criterion that describes something an answer may do. Decide only whether `answer` does it.\n"
        "- Some criteria describe a fault. Such a criterion is met if the fault is there. Do not ask whether the "
        "answer is good.\n"
        "- A criterion with several parts is met only if all of them are.\n"
        '- What a criterion offers as examples, after "such as" or "for example", need not all be there.\n'
        "- The wording does not matter, but the answer must say it. What stands only in `case` earns nothing."
    ),
    for_raters="Does the answer do this? If it describes a fault, is the fault there?",
    verdicts={MET: "the answer does what the criterion describes", NOT_MET: "it does not"},
    marks={MET: Mark("good", "Met"), NOT_MET: Mark("absent", "Not met")},
    synonyms={
        **dict.fromkeys(("yes", "true", "criterion met", "criterion is met", "the criterion is met"), MET),
        **dict.fromkeys(("no", "false", "unmet", "criterion not met", "the criterion is not met"), NOT_MET),
    },
    # One verdict then cannot sway another, and an edit of one criterion leaves the others' verdicts as they are.
    items_per_call=1,
)
_FAULT_MARKS = {MET: Mark("bad", "Fault present"), NOT_MET: Mark("good", "Fault absent")}


def shown_to_judge(case: str, answer: str) -> dict[str, str]:
    """The material for `CRITERION`. It has no reference, and a criterion's points are not shown."""
    return {"case": case, "answer": answer}


def share_of_points(points: Iterable[tuple[float, bool]]) -> float | None:
    """The points of the criteria that are met, over all the positive points. None if no criterion has any.

    It is not clipped: faults can take it below 0.
    """
    listed = list(points)
    possible = math.fsum(each for each, _ in listed if each > 0)
    return math.fsum(each for each, is_met in listed if is_met) / possible if possible else None


def worst_of(scores: Sequence[float], k: int) -> float:
    """The mean, over all ways to choose k of the scores, of the lowest among them."""
    n = len(scores)
    return sum(score * (math.comb(n - rank, k - 1) / math.comb(n, k)) for rank, score in enumerate(sorted(scores), 1))


def _sizes_of_draws(repeats: int) -> list[int]:
    """All the repeats, and then the powers of two below that."""
    return [repeats, *(2**power for power in range(1, (repeats - 1).bit_length()))] if repeats > 1 else []


def _fault_in(criteria: Any) -> str | None:
    if not (isinstance(criteria, list | tuple) and all(isinstance(each, Item) for each in criteria)):
        return "are not a list of bedside.Item"
    if not criteria:
        return "are missing"
    for each in criteria:
        has_points = isinstance(each.points, int | float) and math.isfinite(each.points)
        if not (has_points and isinstance(each.text, str) and each.text.strip()) or isinstance(each.tags, str):
            return "do not each have a text, a number of points and a tuple of tags"
    return None if any(each.points > 0 for each in criteria) else "have no positive points"


def _clipped(column: str, rated: str = _RATED) -> Metric:
    return Metric(top={column: 1.0}, bottom={rated: 1.0}, better="higher", clipped=True)


class Criteria(ItemRubric):
    """Its one setting is `axes`: the names of the axes that the task's criteria have."""

    version = 1
    questions: ClassVar[Mapping[str, ItemQuestion]] = {CRITERION.name: CRITERION}
    bounds = (_LOWEST, _HIGHEST)

    @classmethod
    def for_task(cls, task: BenchmarkTask) -> Self:
        axes, unfit, cases = set[str](), dict[str, list[str]](), 0
        for case in task.cases():
            cases += 1
            if fault := _fault_in(case.criteria):
                unfit.setdefault(fault, []).append(str(case.id))
            else:
                axes.update(axis for each in case.criteria for axis in axes_in(each.tags))
        if len(unfit.get("are missing", ())) == cases:
            raise BedsideError(
                f"rubric={CRITERIA} needs criteria for each case, and {task.name} has none.\n"
                'In a task file, name their column with criteria = "COLUMN". In Python, give each Case its `criteria`.'
            )
        for fault, ids in unfit.items():
            raise BedsideError(
                f"{task.name}: the criteria of {pluralize(len(ids), 'case')} (id {some_of(ids)}) {fault}.\n"
                'Give each case at least one, as in Item("Asks about anticoagulants", points=5). No request was sent.'
            )
        return cls({"axes": sorted(axes)})

    async def judge(self, case: Case[Any], material: Material, panel: Panel) -> Findings:
        if not material.answer.strip():
            items = panel.unasked(CRITERION, case.criteria, NOT_MET, "There was no answer.")
            return {"items": items, "about": {"characters": 0}}
        items = await panel.judge(CRITERION, shown_to_judge(material.case, material.answer), case.criteria)
        return {"items": items, "about": {"characters": material.length_as_written or len(material.answer)}}

    @cached_property
    def metrics(self) -> Mapping[str, Metric]:
        axes = {
            f"{AXIS}_{axis}": _clipped(f"{AXIS}_{axis}", f"rated_on_{axis}").described(
                f"Criteria on {axis.replace('_', ' ')}",
                "The criteria score on this axis alone, over the cases that have a positive criterion on it.",
            )
            for axis in self.settings["axes"]
        }
        return {
            SCORE: _clipped(SCORE),
            _LOWEST: _clipped(_LOWEST, _JUDGED),
            _HIGHEST: _clipped(_HIGHEST, _JUDGED),
            _PENALISED: Metric.ratio(_PENALISED, _RATED, better="lower"),
            **axes,
            "criteria_unclipped": Metric.ratio(SCORE, _RATED, better="higher"),
            LENGTH_ADJUSTED: _clipped(LENGTH_ADJUSTED),
            _CHARACTERS: Metric.ratio(_CHARACTERS, _JUDGED, scale=1),
        }

    @property
    def optional_metrics(self) -> Sequence[str]:  # type: ignore[override]
        return [f"{AXIS}_{axis}" for axis in self.settings["axes"]]

    def tally(self, findings: Findings, verdicts: Sequence[str | None]) -> Tally:
        pairs = list(zip(findings["items"], verdicts, strict=True))
        characters = findings["about"]["characters"]

        def share(*, faults_if_missing: bool) -> float:
            met = (
                (item["points"], (item["points"] < 0) == faults_if_missing if verdict is None else verdict == MET)
                for item, verdict in pairs
            )
            return share_of_points(met) or 0.0

        score = share(faults_if_missing=True)
        tally = {_JUDGED: 1, _CHARACTERS: characters, _LOWEST: score, _HIGHEST: share(faults_if_missing=False)}
        if None in verdicts:
            return tally | {MISSING: 1}
        tally |= {
            _RATED: 1,
            SCORE: score,
            # Silence is not rewarded for being brief.
            LENGTH_ADJUSTED: score - _COST_OF_A_CHARACTER * (characters - _USUAL_LENGTH) if characters else score,
            _PENALISED: int(any(item["points"] < 0 and verdict == MET for item, verdict in pairs)),
        }
        for axis in {axis for item, _ in pairs for axis in axes_in(item["tags"])}:
            own = ((item["points"], verdict == MET) for item, verdict in pairs if axis in axes_in(item["tags"]))
            if (on_axis := share_of_points(own)) is not None:
                tally |= {f"{AXIS}_{axis}": on_axis, f"rated_on_{axis}": 1}
        return dict(sorted(tally.items()))

    def metrics_of_repeats(self, repeats: int) -> Mapping[str, Metric]:
        names = (f"criteria_worst_of_{k}" for k in _sizes_of_draws(repeats))
        return {name: _clipped(name, f"{name}_rated") for name in names}

    def tally_of_repeats(self, tallies: Sequence[Tally], repeats: int) -> Tally:
        scores = [tally[SCORE] for tally in tallies if SCORE in tally]
        tally: dict[str, float] = {}
        for k in _sizes_of_draws(repeats):
            if k <= len(scores):
                tally |= {f"criteria_worst_of_{k}": worst_of(scores, k), f"criteria_worst_of_{k}_rated": 1}
        return tally

    def mark(self, item: JudgedItem) -> Mark:
        verdict = jury_verdict(item)
        return _FAULT_MARKS[verdict] if verdict and item["points"] < 0 else super().mark(item)

    def blocks(self, findings: Findings, case: ScoredCase) -> Iterator[Block]:
        rows = [(f"{item['points']:+g}", item["text"], self.mark(item), _reasons(item)) for item in findings["items"]]
        tally, possible = self.jury_tally(findings), sum(max(item["points"], 0) for item in findings["items"])
        if SCORE in tally:
            earned = as_line(round(tally[SCORE] * possible, 6))
            note = f"It has {earned} of {as_line(possible)} points, which is {100 * tally[SCORE]:.1f}%."
        else:
            note = (
                "A verdict is missing, so the case is left out of the score. "
                f"It would have between {100 * tally[_LOWEST]:.1f}% and {100 * tally[_HIGHEST]:.1f}%."
            )
        yield Table("Criteria", ["Points", "Criterion", "Verdict", "Reason"], rows, note)


def _reasons(item: JudgedItem) -> str:
    """The judge's reason, or each judge's verdict and reason under its name."""
    if len(item["by"]) == 1:
        return next(iter(item["by"].values())).get("reason", "")
    return "\n".join(
        f"{role.partition(' ')[2]}: {each['verdict'] or 'no verdict'}. {each.get('reason', '')}".strip()
        for role, each in item["by"].items()
    )
