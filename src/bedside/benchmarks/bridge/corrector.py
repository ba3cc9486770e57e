"""A person's corrections to one of BRIDGE's classification tasks. They count under the corrected rules alone."""

from collections.abc import Iterable, Mapping
from typing import Any

from bedside.benchmarks.bridge.cleaning import normalise
from bedside.benchmarks.bridge.formats import BadGoldError
from bedside.benchmarks.bridge.scorer import Classification, as_labels
from bedside.core.corrector import BadValueError, Corrector
from bedside.core.errors import some_of
from bedside.core.task import Score
from bedside.files.literals import cell_items
from bedside.files.tables import as_id, as_text


class ClassificationCorrector(Corrector):
    """A cell has the labels alone, or a whole output with its cue, as the data's references do."""

    def __init__(self, scorer: Classification) -> None:
        self._scorer, self._parser, self._form = scorer, scorer.parser, scorer.parser.form

    def reference(self, cell: Any, result: Any, field: str | None) -> str:
        form, text = self._form, as_text(cell)
        if normalise(text).startswith(form.cue) and ":" in text:
            text = text.partition(":")[2]
        items = [as_id(text)] if form.family == "label" else list(map(as_id, cell_items(text, f";\n{form.separator}")))
        names_none = form.family != "label" and list(map(normalise, items)) == ["none"]
        if form.labels and not names_none and not set(map(normalise, items)) <= set(form.labels):
            raise BadValueError(f"the labels of this task are: {some_of(form.labels, 25)}")
        output = f"{form.cue}: {f'{form.separator} '.join(items) or 'none'}"
        try:
            self._parser.gold(output)
        except BadGoldError as error:
            raise BadValueError(f"it is not of the form {error}") from None
        return output

    def answer(self, cell: Any, result: Any, field: str | None) -> Any:
        return self._parser.gold(self.reference(cell, result, field))

    def score(self, answer: Any, result: Any, reference: Any) -> Score:
        return self._scorer.score_answer(answer, reference)

    def settings(self, settings: Mapping[str, Any], references: Iterable[Any], *, are_all: bool) -> Mapping[str, Any]:
        """No label is taken away, since the run's file may be a part of the task's."""
        labels = {label for reference in references for label in as_labels(self._parser.gold(str(reference)))}
        universe = settings["universe"]
        return {**settings, "universe": {**universe, "corrected": sorted({*labels, *universe["corrected"]})}}
