"""Models whose replies are given rather than generated: a baseline's, or outputs made elsewhere."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

from bedside.core.calls import Outcome, Reply, Request, Slot
from bedside.core.encoding import digest, well_formed
from bedside.core.errors import CallFailedError
from bedside.core.task import Majority
from bedside.models.completion import markers_of, split_reasoning
from bedside.models.model import Model
from bedside.models.settings import ModelSettings

MAJORITY = "baseline/majority"

Output = str | Sequence[str]


class _Given(Model):
    generates = False

    def _reply(self, output: Output) -> Reply:
        """A blank output is `ok`: it goes to the parser like any other."""
        if not isinstance(output, str):
            items = tuple(map(well_formed, output))
            return Reply(text=", ".join(items), raw=", ".join(items), items=items)
        raw = well_formed(output)
        reasoning, text = split_reasoning(raw, markers_of(self.settings))
        return Reply(text=text.strip(), raw=raw, reasoning=reasoning)


class MajorityBaseline(_Given):
    def __init__(self, majority: Majority) -> None:
        super().__init__(MAJORITY, ModelSettings())
        self.oracle = majority.oracle
        self._output = majority.output

    def identity(self) -> dict[str, Any]:
        return {"provider": "baseline", "name": "majority", "output": digest(self._output)}

    async def complete(self, request: Request, slot: Slot) -> Reply:
        return self._reply(self._output)


@dataclass(frozen=True, slots=True, kw_only=True)
class Prediction:
    """A case's one output, which answers every call, or an agent's turns, which can run out."""

    output: Output | None = None
    turns: Sequence[str] = ()
    outcome: Outcome = Outcome.OK


class Replay(_Given):
    def __init__(self, name: str, settings: ModelSettings, predictions: Mapping[tuple[str, int], Prediction]) -> None:
        super().__init__(name, settings)
        self._predictions = predictions

    def identity(self) -> dict[str, Any]:
        content = digest([digest([key, self._predictions[key]]) for key in sorted(self._predictions)])
        return {"provider": "predictions", "name": self.name, "outputs": content} | self.settings.changed(
            "thinking_markers"
        )

    async def complete(self, request: Request, slot: Slot) -> Reply:
        prediction = self._predictions.get((slot.case, slot.repeat))
        if prediction is None or prediction.outcome is Outcome.FAILED:
            raise CallFailedError("the predictions hold no output for it")
        if prediction.output is not None:
            return replace(self._reply(prediction.output), outcome=prediction.outcome)
        if slot.turn < len(prediction.turns):
            return self._reply(prediction.turns[slot.turn])
        return Reply(outcome=Outcome.EMPTY, detail="the given turns ran out")
