"""The budget of --max-cost: a limit on what the whole run may cost, over all its invocations."""

import asyncio
import math
from collections.abc import AsyncIterator, Iterable, Mapping
from contextlib import asynccontextmanager

from bedside.core.calls import Request, Usage
from bedside.core.errors import BedsideError, RunStoppedError
from bedside.core.options import validate
from bedside.models.config import load_config
from bedside.models.model import Model
from bedside.models.settings import ModelSettings
from bedside.models.tokens import estimate_tokens, prompt_tokens
from bedside.store.manifest import PartSpec
from bedside.store.spending import Meter, cost_of

_UNLIMITED_REPLY = 4096
# With less room for reasoning than this, a call would most likely be paid for in vain.
_LEAST_THINKING_ROOM = 1024


def price(model: Model, usage: Usage) -> float | None:
    """What this usage costs at the model's prices, or None if it has none."""
    return cost_of(usage, vars(model.settings))


def require_prices(models: Iterable[Model]) -> None:
    """Refuse a model at an address whose prices are not known, since its cost could not be limited."""
    for model in models:
        if model.destinations() and price(model, Usage()) is None:
            raise BedsideError(
                f"--max-cost needs the prices of {model.name}. No request was sent.\n"
                "Give input_price and output_price, for a million tokens, in bedside.toml, or for --model as options."
            )


def _cost_of_earlier_role(spec: PartSpec, role: str, usage: Usage) -> float:
    """What a model that this command lacks has cost, at the prices that were stored or else those in bedside.toml."""
    model = spec.model_in(role)
    cost = cost_of(usage, model.to_dict())
    if cost is None and (named := load_config().models.get(model.name)):
        cost = cost_of(usage, vars(validate(ModelSettings, named.values, "Model settings")))
    if cost is None and role in spec.addresses and usage != Usage():
        raise BedsideError(
            f"--max-cost needs the prices of {model.name}, which this run has called before. No request was sent.\n"
            f'Give input_price and output_price, for a million tokens, under [models."{model.name}"] in bedside.toml.'
        )
    return cost or 0.0


class Budget:
    """What a run has spent, and what it may.

    Calls in flight reserve their worst case, so that near the limit they go one at a time.
    """

    def __init__(self, limit: float) -> None:
        self._limit = limit
        self._share: float | None = None
        self._spent = 0.0
        self._reserved: list[float] = []
        self._dearest: dict[Model, float] = {}
        self._settled = asyncio.Event()

    def charge(self, model: Model, usage: Usage) -> None:
        self._spent += price(model, usage) or 0.0
        self._note_call(model, usage)

    def charge_earlier(self, models: Mapping[str, Model], spec: PartSpec, meters: Mapping[str, Meter]) -> None:
        """Add the calls of earlier invocations, also those of a judge or a reader that this command lacks."""
        for role, meter in meters.items():
            if role not in models:
                self._spent += _cost_of_earlier_role(spec, role, meter.usage)
                continue
            self._spent += price(models[role], meter.usage) or 0.0
            for output_tokens, input_tokens in meter.longest_prompts.items():
                self._note_call(models[role], Usage(input_tokens=input_tokens, output_tokens=output_tokens))

    def narrow_to(self, share: float) -> None:
        """Allow only this much more from here on. It is the share of one of several workers."""
        self._limit = self._spent + share
        self._share = share

    def _note_call(self, model: Model, usage: Usage) -> None:
        self._dearest[model] = max(price(model, usage) or 0.0, self._dearest.get(model, 0.0))

    @asynccontextmanager
    async def reserving(self, model: Model, request: Request) -> AsyncIterator[Request]:
        """Hold a call's worst cost while it is in flight. Raises RunStoppedError if it would pass the limit.

        It gives the request to send, which has no more room for reasoning than can be paid for.
        """
        input_tokens = prompt_tokens(request, estimate_tokens)
        longest = Usage(input_tokens=input_tokens, output_tokens=request.decoding.get("max_tokens", _UNLIMITED_REPLY))
        while self._reserved and not self._has_room(model, longest):
            self._settled.clear()
            await self._settled.wait()
        likely = self._estimate(model, Usage(input_tokens=input_tokens))
        if likely and self._spent + likely > self._limit + 1e-12:
            raise self.exhausted()
        request = self._with_affordable_room(model, request, longest)
        reservation = self._estimate(model, longest)
        self._reserved.append(reservation)
        try:
            yield request
        finally:
            self._reserved.remove(reservation)
            self._settled.set()

    def _with_affordable_room(self, model: Model, request: Request, longest: Usage) -> Request:
        token_price = price(model, Usage(output_tokens=1))
        if not (request.thinking_room and token_price):
            return request
        excess = self._spent + (price(model, longest) or 0.0) - self._limit
        if excess <= 0:
            return request
        room = request.thinking_room - math.ceil(excess / token_price)
        if room < _LEAST_THINKING_ROOM:
            raise self.exhausted()
        return request.with_thinking_room(room)

    def _estimate(self, model: Model, usage: Usage) -> float:
        """The price of this usage, or of the model's dearest call so far if that is more."""
        return max(price(model, usage) or 0.0, self._dearest.get(model, 0.0))

    def _has_room(self, model: Model, usage: Usage) -> bool:
        """Whether a call fits beside those in flight."""
        if model not in self._dearest:  # Until one call is billed, the estimate may be far off.
            return False
        return self._spent + sum(self._reserved) + self._estimate(model, usage) <= self._limit

    def exhausted(self) -> RunStoppedError:
        """The error that stops a run which cannot pay for its next call."""
        if self._share is not None:
            return RunStoppedError(
                f"Another call would pass its share of --max-cost, {self._share:.4g}. "
                "Raise the limit, or give what is left to one worker."
            )
        return RunStoppedError(
            f"The run has cost {self._spent:.4g}, and another call would pass --max-cost {self._limit:g}. "
            "Raise it to go on."
        )
