"""A call to the engine, and how it gets its reply or its error."""

from collections.abc import Callable, Sequence
from concurrent.futures import Future, InvalidStateError
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any

import torch

from bedside.core.errors import BedsideError, CallFailedError
from bedside.models.local.generation import Generation
from bedside.models.local.memory import is_out_of_memory
from bedside.models.local.sampling import choose_tokens


@dataclass(eq=False)
class Job:
    """One call, from the moment it is made until its caller has a reply or an error."""

    # Gets the network.
    begin: Callable[[Any], Generation]
    # How many calls its conversation has made before.
    turn: int
    # The reply, and how many tokens of its prompt came from the prefix cache.
    future: "Future[tuple[Generation, int]]" = field(default_factory=Future)
    cached_tokens: int = 0

    def fail(self, error: BaseException) -> None:
        with suppress(InvalidStateError):  # The caller has gone.
            self.future.set_exception(as_failure(error))

    def finish(self, generation: Generation) -> None:
        with suppress(InvalidStateError):
            self.future.set_result((generation, self.cached_tokens))


def as_failure(error: BaseException) -> Exception:
    """The error that a caller gets."""
    if isinstance(error, BedsideError | CallFailedError):
        return error
    reason = "ran out of memory" if is_out_of_memory(error) else f"raised {type(error).__name__}"
    failure = CallFailedError(f"the model {reason}")
    failure.__cause__ = error.with_traceback(None)  # A traceback would keep the tensors alive.
    return failure


def advance(replies: Sequence[tuple[Job, Generation]], logits: torch.Tensor) -> None:
    """Give each reply its next token from its row of the logits, and finish the jobs whose replies end."""
    choices = choose_tokens(logits, [generation for _, generation in replies])
    for (job, generation), choice in zip(replies, choices, strict=True):
        try:
            generation.advance(choice)
        except Exception as error:  # It may have taken half a step, so it cannot go on.
            job.fail(error.with_traceback(None))
        if generation.finish:
            job.finish(generation)
