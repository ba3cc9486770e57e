"""The sample of a targeted review: only answers that were scored as wrong, unreadable or undecided.

Such a sample says nothing of the other cases, so its ratings correct a run and are in no score.
"""

from collections.abc import Iterator, Mapping, Sequence
from functools import cached_property

from bedside.catalog.installed import package_code
from bedside.catalog.registry import corrector_of, restore_scorer
from bedside.core.encoding import digest
from bedside.core.errors import BedsideError, pluralize, some_of
from bedside.core.undecided import is_open, same_metric_of
from bedside.review.folder import Answer, Mistake, MistakeKind, Review, kinds_in_words
from bedside.review.sampling import CASES, Sampled
from bedside.scoring.judging.judge import material_for
from bedside.scoring.judging.rubric import Rubric
from bedside.stats.metrics import case_value, pooled
from bedside.store.manual_corrections import verdict_column
from bedside.store.rows import TallyRow
from bedside.store.run import StoredPart
from bedside.store.stored_case import scored_case

RIGHT = "right"
_ROUNDING = 1e-9


def identity_of(part: StoredPart) -> str:
    """A hash that tells a part from every other, and stays the same when its folder is moved."""
    return digest([part.run.manifest.created, part.number, part.model, part.spec.settings.to_dict()])


class Standings:
    """Whether each of a part's answers counts as right, wrong, unreadable or undecided."""

    def __init__(self, part: StoredPart) -> None:
        self.part, self.scoring = part, part.scoring()
        self.scorer = restore_scorer(part.spec.scorer, part.rules) if part.spec.scorer else None
        self.corrector = corrector_of(part.spec.scorer_kind, self.scorer) if self.scorer else None
        self.same_metric = same_metric_of(self.scorer)
        names = ("accuracy", self.same_metric, verdict_column(part.spec.scales))
        name = next((each for each in names if each and each in self.scoring.metrics), None)
        if name is None:
            raise BedsideError(
                f"{part.run.folder} does not score an answer of {part.task} as right or wrong, so --only cannot choose "
                "among them.\nLeave it out to rate a random sample, or have the run judged with rubric=answer."
            )
        self._metric = pooled(self.scoring.metrics[name])
        self._is_by_judges = name == verdict_column(part.spec.scales)

    @cached_property
    def rows(self) -> dict[tuple[str, int], TallyRow]:
        """By case and repeat."""
        return {(row["case"], row["repeat"]): row for row in self.scoring.rows}

    def can_be_corrected(self, kind: str) -> bool:
        """Whether `bedside correct` takes a person's word on answers of this kind."""
        has_a_say = self.corrector is not None or self._is_by_judges or kind == "undecided"
        return self.scorer is not None and self.part.rules == "corrected" and has_a_say

    def of(self, row: TallyRow) -> str | None:
        """A row's standing, which is `RIGHT` or a `MistakeKind`. None if the row is in no score."""
        if "tally" not in row:
            return None
        if is_open(self._metric, row["tally"]):
            return "undecided"
        if (value := case_value(self._metric, row["tally"])) is None:
            return None
        if value >= self._metric.scale - _ROUNDING:
            return RIGHT
        return "unreadable" if "unreadable" in row else "wrong"


def verdict_rubric(part: StoredPart) -> str:
    """The rubric of a targeted review that names none."""
    if part.view.review_rubric in ("answer", "diagnosis"):
        return part.view.review_rubric
    return "diagnosis" if Standings(part).same_metric else "answer"


class MistakeSampler:
    """Draws from the mistakes of these systems, by name. Each system is taken as it stands, whatever the others did."""

    def __init__(self, parts: Mapping[str, StoredPart], only: Sequence[MistakeKind], earlier: Review | None) -> None:
        self._systems = {name: Standings(part) for name, part in parts.items()}
        answers = ((source.case, each) for source in (earlier.key if earlier else ()) for each in source.answers)
        # What was drawn stays drawn, also once it has been corrected.
        before = {
            (each.mistake.part, case, each.mistake.repeat): each.mistake.kind for case, each in answers if each.mistake
        }
        self._found: list[tuple[str, TallyRow, MistakeKind]] = []
        for name, system in self._systems.items():
            system.part.warn_about_version(system.scoring)
            identity = identity_of(system.part)
            for (case, repeat), row in system.rows.items():
                standing = before.get((identity, case, repeat)) or system.of(row)
                self._found += [(name, row, kind) for kind in only if kind == standing]
        if not self._found:
            raise BedsideError(
                f"No answer of {some_of(parts)} is {kinds_in_words(only)}, so there is nothing to rate. "
                "Give --only another kind, or leave it out."
            )
        self.notes: list[str] = []

    def answers(self, rubric: Rubric, size: int | None, seed: int) -> Iterator[Sampled]:
        # Not in the order of a random review, whose sample would otherwise hold more than its share of corrected cases.
        cases = sorted({row["case"] for _, row, _ in self._found}, key=lambda case: digest(["mistakes", seed, case]))
        drawn = set(cases[: size or CASES])
        if len(drawn) < len(cases):
            self.notes.append(
                f"Of {pluralize(len(cases), 'case')} with such an answer, {len(drawn):,} are drawn. "
                f"--sample {len(cases)} takes them all."
            )
        for name, system in self._systems.items():
            own = [(row, kind) for of, row, kind in self._found if of == name and row["case"] in drawn]
            if fixed := sum(not system.can_be_corrected(kind) for _, kind in own):
                self.notes.append(
                    f"Whatever raters say, `bedside correct` cannot change {pluralize(fixed, 'drawn answer')} of "
                    f"{name}. Beyond task files, it mostly settles undecided verdicts alone, and under corrected rules."
                )
            yield from self._answers_of(name, system.part, own, rubric)

    def _answers_of(
        self, name: str, part: StoredPart, rows: Sequence[tuple[TallyRow, MistakeKind]], rubric: Rubric
    ) -> Iterator[Sampled]:
        identity = identity_of(part)
        with part.records(texts=True) as journal:
            for row, kind in rows:
                record = journal.case(row["index"], row["repeat"])
                # The reply as it was written, under its own prompt, since how it was read is what is in doubt.
                with package_code(part.stored_task, "material()", quote=part.spec.access == "open"):
                    shown = material_for(rubric, part.view.material(scored_case(journal, record, row)))
                seen = digest([record["digest"], record["result"]])
                mistake = Mistake(kind=kind, part=identity, run=str(part.run.folder), repeat=row["repeat"], seen=seen)
                yield Sampled(
                    case=row["case"],
                    patient=row.get("patient"),
                    context={heading: text for heading, text in shown.items() if heading != "answer" and text.strip()},
                    texts={"answer": shown["answer"]},
                    answer=Answer(system=name, metrics={}, mistake=mistake),
                    reference=shown["reference"],
                )
