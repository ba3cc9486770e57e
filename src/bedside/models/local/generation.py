"""The state of one reply: its prompt, how its tokens are chosen, the tokens so far, and why it ended."""

from collections.abc import Callable, Collection
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from bedside.core.calls import Request, TokenLogprob
from bedside.core.errors import CallFailedError
from bedside.models.completion import Finish
from bedside.models.local.constraints import Constraint


class Choice(NamedTuple):
    """The token that one step chose for a reply."""

    # None if the logits were not numbers.
    token: int | None
    # In the model's own distribution, before any constraint or temperature. Only for a reply that wants them.
    logprob: float = 0.0
    alternatives: tuple[tuple[int, float], ...] = ()


class Generation:
    """One reply while it is generated."""

    def __init__(
        self,
        prompt: list[int],
        request: Request,
        *,
        limit: int,
        end_tokens: Collection[int],
        constraint: Constraint | None,
        has_stopped: Callable[[list[int]], bool],
        token_text: Callable[[int], str],
    ) -> None:
        self.prompt = prompt
        self.limit = limit
        self.constraint = constraint
        self.wants_logprobs = request.logprobs
        self.temperature: float = request.decoding.get("temperature", 1.0)
        self.top_k: int | None = request.decoding.get("top_k")
        self.top_p: float = request.decoding.get("top_p", 1.0)
        self.repetition_penalty: float = request.decoding.get("repetition_penalty") or 1.0
        self.tokens: list[int] = []
        self.logprobs: list[TokenLogprob] = []
        self.finish: Finish | None = None
        # The tokens that the repetition penalty applies to.
        self.penalised = np.unique(np.array(prompt if self.repetition_penalty != 1 else [], dtype=np.int64))
        self._end_tokens = end_tokens
        self._has_stopped = has_stopped
        self._token_text = token_text
        # Its own generator, on the host, so that a sampled reply depends on neither its neighbours nor the device.
        self._random = np.random.default_rng(request.decoding.get("seed"))
        self._noise: NDArray[np.float32] | None = None

    def noise(self, count: int) -> NDArray[np.float32]:
        """Exponential random numbers for the next token. A step that is repeated after a fault gets the same."""
        if self._noise is None:
            # Drawn in float32, one in five million is zero, and its token would win however unlikely it is.
            self._noise = self._random.standard_exponential(count).astype(np.float32)
        return self._noise

    def advance(self, choice: Choice) -> None:
        """Take the next token."""
        token, self._noise = choice.token, None
        if self.constraint:
            self.constraint.check()
        if token is None:
            raise CallFailedError("the model's logits are not numbers; try dtype=bfloat16 or dtype=float32")
        if token in self._end_tokens:
            self.finish = "stop"
            return
        self.tokens.append(token)
        if self.repetition_penalty != 1 and token not in self.penalised:
            self.penalised = np.append(self.penalised, token)
        if self.wants_logprobs:
            others = {self._token_text(other): logprob for other, logprob in choice.alternatives}
            self.logprobs.append(
                TokenLogprob(token=self._token_text(token), logprob=choice.logprob, alternatives=others)
            )
        if self.constraint:
            self.constraint.consume(token)
        if (self.constraint and self.constraint.is_complete) or self._has_stopped(self.tokens):
            self.finish = "stop"
        elif len(self.tokens) >= self.limit:
            self.finish = "length"
