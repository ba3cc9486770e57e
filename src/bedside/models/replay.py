"""Models whose replies are given rather than generated: a baseline's, or outputs made elsewhere."""

from dataclasses import replace
from typing import Any

from bedside.core.benchmark_task import Majority
from bedside.core.calls import Outcome, Reply, Request, Slot
from bedside.core.encoding import digest, well_formed
from bedside.core.errors import CallFailedError
from bedside.core.predictions import ByAttempt, Output, Predictions
from bedside.core.roles import CONFIDENCE_STEP
from bedside.models.completion import listed_reply, markers_of, split_reasoning
from bedside.models.model import Model
from bedside.models.settings import ModelSettings

MAJORITY = "baseline/majority"
PHYSICIANS = "baseline/physicians"


class _Given(Model):
    """A model that looks its replies up."""

    generates = False

    def limits(self) -> None:
        return None

    def _reply(self, output: Output) -> Reply:
        """An output as a reply. A blank output is `ok`: it goes to the parser like any other."""
        if not isinstance(output, str):
            return listed_reply(output)
        raw = well_formed(output)
        reasoning, text = split_reasoning(raw, markers_of(self.settings))
        return Reply(text=text.strip(), raw=raw, reasoning=reasoning)


class MajorityBaseline(_Given):
    """baseline/majority: the same answer to every case."""

    def __init__(self, majority: Majority) -> None:
        super().__init__(MAJORITY, ModelSettings())
        self.oracle = majority.oracle
        self._output = majority.output

    def identity(self) -> dict[str, Any]:
        return {"provider": "baseline", "name": "majority", "output": digest(self._output)}

    async def complete(self, request: Request, slot: Slot) -> Reply:
        return self._reply(self._output)


class Replay(_Given):
    """A model that gives back the outputs of a predictions file, so that they are scored like any run's."""

    def __init__(self, predictions: Predictions, settings: ModelSettings) -> None:
        super().__init__(predictions.model, settings)
        self._fingerprint, self._load = predictions.fingerprint, predictions.load
        self._loaded: ByAttempt | None = None

    def identity(self) -> dict[str, Any]:
        chosen = self.settings.changed("thinking_markers")
        return {"provider": "predictions", "name": self.name, "outputs": self._fingerprint, **chosen}

    def release(self) -> None:
        self._loaded = None

    async def complete(self, request: Request, slot: Slot) -> Reply:
        self._loaded = self._loaded or self._load()
        prediction = self._loaded.get((slot.case, slot.repeat))
        if prediction is None or prediction.outcome is Outcome.FAILED:
            raise CallFailedError("the predictions hold no output for it")
        if slot.step == CONFIDENCE_STEP:
            return self._reply("" if prediction.confidence is None else f"{100 * prediction.confidence:.10f}%")
        if prediction.output is not None:
            reply = self._reply(prediction.output)
            return reply if prediction.outcome is Outcome.OK else replace(reply, outcome=prediction.outcome)
        if slot.turn < len(prediction.turns):
            # A case's outcome is that of its worst turn, so the last one may carry it.
            reply = self._reply(prediction.turns[slot.turn])
            return replace(reply, outcome=prediction.outcome) if slot.turn == len(prediction.turns) - 1 else reply
        if prediction.outcome is not Outcome.OK:
            return Reply(outcome=prediction.outcome)
        return Reply(outcome=Outcome.EMPTY, detail="the given turns ran out")
