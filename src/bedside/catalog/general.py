"""The scorers and views that belong to no benchmark, in the form in which the registry holds a benchmark's."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from typing import TYPE_CHECKING, Any

from bedside.core.benchmark import Benchmark, BoardTerms, Condition, StoredTask

if TYPE_CHECKING:
    from bedside.core.case_view import CaseView
    from bedside.core.corrector import Corrector
    from bedside.core.task import Scorer


class TaskFiles(Benchmark):
    """Runs of task files, whoever wrote them."""

    scorer_kinds = ("answers",)

    def scorer(self, settings: Mapping[str, Any], rules: str) -> Scorer:
        from bedside.catalog.single_turn.task import restore_answer_kind

        return restore_answer_kind(settings)

    def corrector(self, scorer: Scorer) -> Corrector | None:
        from bedside.catalog.single_turn.corrector import corrector_for

        return corrector_for(scorer)

    def view(self, task: StoredTask) -> CaseView:
        from bedside.catalog.single_turn.views import answer_view

        return answer_view(task)


class Conversations(Benchmark):
    """Runs of task files that hold a conversation."""

    scorer_kinds = ("conversation",)

    def scorer(self, settings: Mapping[str, Any], rules: str) -> Scorer:
        from bedside.catalog.conversations.scorer import ConversationScorer

        return ConversationScorer()

    def view(self, task: StoredTask) -> CaseView:
        from bedside.catalog.conversations.view import ConversationView

        return ConversationView(task)

    def conditions(self, task: StoredTask) -> Sequence[Condition]:
        other = "so the difference is not the chatbots' alone."
        return [
            Condition(value=task.options.get("patient"), caution=f"The runs had different patients, {other}"),
            Condition(
                value=task.scorer["per_run"]["turns"], caution=f"The runs had different limits on turns, {other}"
            ),
        ]

    def board_terms(self, task: StoredTask, metrics: Iterable[str]) -> BoardTerms:
        from bedside.interviews.conditions import mode_of

        return BoardTerms(mode=", ".join(filter(None, [mode_of(task), f"{task.scorer['per_run']['turns']} turns"])))


class ContaminationChecks(Benchmark):
    """Runs of `bedside contamination`, on whatever task."""

    scorer_kinds = ("contamination",)
    board_options = ("k",)

    def scorer(self, settings: Mapping[str, Any], rules: str) -> Scorer:
        from bedside.catalog.contamination import ProbeScorer

        return ProbeScorer()

    def uses_readers(self, kind: str, rules: str) -> bool:
        return False

    def view(self, task: StoredTask) -> CaseView:
        from bedside.catalog.contamination import ProbeView

        return ProbeView(task)
