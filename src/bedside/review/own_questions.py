"""The questions that differ from case to case: its criteria, its wanted facts and an answer's claims.

They are those that the run's judges were asked. Raters get their texts alone, without any verdict, points or tags.
"""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence

from bedside.catalog.glossary import descriptions_of
from bedside.core.encoding import as_stored
from bedside.core.errors import BedsideError, some_of
from bedside.core.metrics import Tally
from bedside.review.folder import Measure, Review
from bedside.review.form import Marks, QuestionKind
from bedside.scoring.judging.findings import FINDINGS, Findings, JudgedItem, jury_verdict
from bedside.scoring.judging.item_rubric import ItemRubric, restore_item_rubrics
from bedside.store.rows import TallyRow
from bedside.store.run import StoredPart

# By rubric, the scores that a review gives, with what they mean where raters give the verdicts. All are percentages.
_MEASURES = {
    "criteria": {"criteria_score": "The points of the criteria that are met, as a share of the positive points."},
    "facts": {
        "comprehensiveness": "The share of a case's critical facts that its answer has, as a mean over the cases.",
        "fact_recall": "The share of the wanted facts that the answers have.",
        "critical_recall": "The share of the critical facts that the answers have.",
        "fact_precision": "The share of the answers' claims that their cases support.",
    },
}
_JURY = "jury"

# By the name of their rubric.
AllFindings = Mapping[str, Findings]


def _numbered(findings: AllFindings) -> Iterator[tuple[str, str, JudgedItem]]:
    """Each item with its rubric and the name of its question, such as "fact 3"."""
    counts = Counter[str]()
    for rubric, found in findings.items():
        for item in found["items"]:
            counts[item["question"]] += 1
            yield rubric, f"{item['question']} {counts[item['question']]}", item


def items_by_name(findings: AllFindings) -> dict[str, JudgedItem]:
    return {name: item for _, name, item in _numbered(findings)}


def _in_raters_words(text: str) -> str:
    """What a judge gets as the source, raters see as the case. They must not take the reference for it."""
    return text.replace("the source", "the case")


def _without_reasons(findings: Findings) -> Findings:
    items: list[JudgedItem] = [{**item, "by": {_JURY: {"verdict": jury_verdict(item)}}} for item in findings["items"]]
    return {**findings, "items": items}


class OwnQuestions:
    """The rubrics of a review whose items differ from case to case, as the runs were judged by them."""

    def __init__(self, names: Sequence[str], parts: Sequence[StoredPart]) -> None:
        for name in names:
            if lacking := [str(part.run.folder) for part in parts if name not in part.spec.item_rubrics]:
                raise BedsideError(
                    f"Raters get the {name} that a run's judge was asked about, and {some_of(lacking)} has none.\n"
                    f"Repeat that run's command with judge=MODEL rubric={name}. Its answers are kept."
                )
        self.settings = {name: parts[0].spec.item_rubrics[name] for name in names}
        self._rubrics = restore_item_rubrics(self.settings)
        self._scorer_kind = parts[0].spec.scorer_kind

    def kinds(self) -> dict[str, QuestionKind]:
        return {
            name: QuestionKind(
                question=_in_raters_words(each.for_raters),
                verdicts={verdict: _in_raters_words(meaning) for verdict, meaning in each.verdicts.items()},
            )
            for rubric in self._rubrics.values()
            for name, each in rubric.questions.items()
        }

    def measures(self) -> dict[str, Measure]:
        measures = {}
        for name, rubric in self._rubrics.items():
            metrics = {each: rubric.metrics[each] for each in _MEASURES[name] if each in rubric.metrics}
            for each, about in descriptions_of(metrics, self._scorer_kind).items():
                measures[each] = Measure(
                    rubric=name, title=about.title, meaning=_MEASURES[name][each], metric=as_stored(metrics[each])
                )
        return measures

    def findings_of(self, row: TallyRow) -> dict[str, Findings] | None:
        """What the jury found in a case. None if it has not been judged."""
        found = row.get("details", {}).get(FINDINGS, {})
        if not found.keys() >= self._rubrics.keys():
            return None
        return {name: _without_reasons(found[name]) for name in self._rubrics}

    def shared_items(self, row: TallyRow) -> list[str | None]:
        """What must be the same for all systems of a case, such as its list of wanted facts."""
        return [rubric.shared_items(row["details"][FINDINGS][name]) for name, rubric in self._rubrics.items()]

    def full_tally(self, row: TallyRow, name: str) -> Tally:
        """The case's tally on a rubric if every item had a verdict. Only its denominators mean anything."""
        rubric, findings = self._rubrics[name], row["details"][FINDINGS][name]
        verdicts = [next(iter(rubric.questions[item["question"]].verdicts)) for item in findings["items"]]
        return rubric.tally(findings, verdicts)


class RatersTallies:
    """Turns a rater's verdicts into a tally, by the very code that scores a judge's."""

    def __init__(self, review: Review, name: str) -> None:
        self._form, self._name = review.form, name
        self._rubric: ItemRubric = restore_item_rubrics(review.item_rubrics)[name]

    def __call__(self, findings: AllFindings, marks: Marks) -> Tally | None:
        """None until the rater has answered all of the rubric's questions. "Unsure" is a missing verdict."""
        names = [name for rubric, name, _ in _numbered(findings) if rubric == self._name]
        if not (names or marks) or any(name not in marks for name in names):
            return None
        verdicts = [self._form.written(name, marks[name]) if isinstance(marks[name], int) else None for name in names]
        return self._rubric.tally(findings[self._name], verdicts)
