"""How the cases of `craft-md` are presented: an answer on the ward, and a trial of the paper's protocol."""

from collections.abc import Iterator, Mapping
from typing import Any

from bedside.benchmarks.cdm.base import HISTORY
from bedside.benchmarks.cdm.craft_md.forms import MULTITURN
from bedside.benchmarks.cdm.craft_md.ward_scorer import conclusion_in, disease_of
from bedside.core.blocks import UNDECIDED_MARK, Block, Mark, SideBySide, Table, Timeline, as_line, right_or_wrong
from bedside.core.case_view import NO_ANSWER, CaseView, Material, ScoredCase, StoredCase
from bedside.core.undecided import UNDECIDED
from bedside.interviews.record import INTERVIEW
from bedside.interviews.view import for_judges, history_table, interview_steps


def _mark(tally: Mapping[str, float], column: str) -> Mark:
    if column not in tally:
        return Mark("plain", "Not scored")
    return UNDECIDED_MARK if tally.get(UNDECIDED + column) else right_or_wrong(tally[column])


def _choices(result: Mapping[str, Any]) -> str:
    return "\n".join(f"{letter}. {text}" for letter, text in result.get("choices", {}).items())


class _CraftView(CaseView):
    @property
    def review_rubric(self) -> str:
        return "answer"

    def _material(self, case: StoredCase, conclusion: str) -> Material:
        interview = case.result.get(INTERVIEW)
        return Material(
            case=f"{case.texts[HISTORY]}\n{_choices(case.result)}".strip(),
            answer=for_judges(interview, conclusion) if interview and conclusion else conclusion,
            reference=case.reference,
            diagnoses=(conclusion, case.reference),
        )

    def _interview(self, case: ScoredCase, note: str = "") -> Timeline:
        steps = list(interview_steps(case.result[INTERVIEW], disease_of(case.result, case.reference)))
        return Timeline("Interview", steps, note or ("" if steps else "The doctor asked nothing."))


class WardView(_CraftView):
    def blocks(self, case: ScoredCase) -> Iterator[Block]:
        reason = case.details.get("rule_reason")
        note = f"By the rule: {reason}" if reason else case.result["question"]
        yield SideBySide.values("Answer", case.answer, case.reference, note, _mark(case.tally, "accuracy"))
        if choices := case.result.get("choices"):
            yield Table("Choices", [], list(choices.items()))
        if INTERVIEW in case.result:
            yield self._interview(case)
            yield history_table(case.result[INTERVIEW])

    def material(self, case: StoredCase) -> Material:
        return self._material(case, conclusion_in(case.result["final"]))


class TrialView(_CraftView):
    def _leading(self, by_form: Mapping[str, Any]) -> str:
        """What the form that leads the result has."""
        return as_line(by_form[min(by_form, key=lambda key: not key.startswith(MULTITURN))]) if by_form else ""

    def answer_text(self, case: ScoredCase) -> str:
        return self._leading(case.answer or {})

    def blocks(self, case: ScoredCase) -> Iterator[Block]:
        rows = [
            (key, reply or NO_ANSWER, as_line(case.answer.get(key)), _mark(case.tally, key))
            for key, reply in case.result["replies"].items()
        ]
        yield Table("Answers", ["Form", "Reply", "As read", "Mark"], rows, f"The reference is: {case.reference}")
        if INTERVIEW in case.result:
            last = case.result["last_turn"]
            yield self._interview(case, last and f"The doctor's last turn, which is not scored: {last}")
        if summary := case.result.get("summary"):
            yield Table("Summary of what the patient said", [], [[summary]])
        yield Table("Vignette", [], [[case.texts[HISTORY]]])

    def material(self, case: StoredCase) -> Material:
        return self._material(case, self._leading(case.result["replies"]))
