"""The trials in the original's result files, scored under either set of rules."""

from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

from bedside.benchmarks.cdm.craft_md.cases import Vignette
from bedside.benchmarks.cdm.craft_md.forms import VIGNETTE, Trial
from bedside.benchmarks.cdm.craft_md.grader import GRADER
from bedside.benchmarks.cdm.craft_md.protocol import CraftProtocol
from bedside.benchmarks.cdm.craft_md.result_files import stored_trials, trial_of
from bedside.core.benchmark_task import Limits
from bedside.core.calls import Outcome
from bedside.core.case_view import as_paragraphs
from bedside.core.encoding import from_json
from bedside.core.errors import BedsideError
from bedside.core.predictions import Prediction, Predictions
from bedside.core.roles import Roles
from bedside.core.task import Case

_THEIR_GRADES = f"The answers in free words have the verdicts that the files hold. {GRADER}=MODEL grades them again."


class PublishedTrials(CraftProtocol):
    """Each trial is one repeat of its case, and its one given output is the whole `Trial` as JSON."""

    def __init__(self, files: Sequence[Path]) -> None:
        super().__init__()
        self._files = files

    def _choose_forms(self) -> None:
        """Those that the options leave, of the ones that the files have."""
        keys = {key for file in self._files for _, stored in stored_trials(file) for key in stored}
        self._forms = [form for form in self.options.chosen_forms() if form.key in keys]
        if not self._forms:
            raise BedsideError(f"{self._files[0].parent} has no reply in these forms. Check forms= and choices=.")
        has_free_answers = not all(form.with_choices for form in self._forms)
        self._uses_their_grades = has_free_answers and self.rules == "paper" and GRADER not in self.context.roles
        if self._uses_their_grades:
            self._remarks.append(_THEIR_GRADES)
        if has_free_answers and self.rules != "paper":
            self.offered_rubric = "diagnosis"

    @property
    def _has_interviews(self) -> bool:
        return any(form.shown != VIGNETTE for form in self._forms)

    def _prediction(self, stored: Mapping[str, Any], case: Vignette, place: str) -> Prediction:
        if any(form.key not in stored for form in self._forms):  # The original's run broke off here.
            return Prediction(output="", outcome=Outcome.FAILED)
        trial = trial_of(stored, self._forms, case, place)
        lacking = [form.key for form in self._forms if not form.with_choices and form.key not in trial["grades"]]
        if lacking and self._uses_their_grades:
            raise BedsideError(
                f'{place}: there is no "evaluation_{lacking[0]}", so its answer was never graded.\n'
                f"Add {GRADER}=MODEL, or score only the choices with choices=true."
            )
        return Prediction(output=as_paragraphs(trial))

    def _given(self) -> Iterator[tuple[tuple[str, int], Prediction]]:
        cases = {case.id: case.input for case in self._cases}
        for file in self._files:
            if file.stem not in cases:
                raise BedsideError(
                    f'{file}: {self._path} has no case with the id "{file.stem}".\n'
                    "Check --data, or move the file out of the folder."
                )
            for number, stored in stored_trials(file):
                yield (file.stem, number), self._prediction(stored, cases[file.stem], f"{file}, trial_{number}")

    def predictions(self, model: str | None) -> Predictions:
        """The files' trials. Without a name, the model is called after their folder."""
        return Predictions.of(model or self._files[0].resolve().parent.name, dict(self._given()))

    def fit_to_limits(self, limits: Limits | None) -> None:
        super().fit_to_limits(limits)
        if self.rules != "paper":
            self.roles = ()

    async def solve(self, case: Case[Vignette], models: Roles) -> Trial:
        trial: Trial = from_json((await models.candidate.ask(case.input.history, step="trial")).raw)
        return trial
