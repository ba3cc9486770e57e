"""Several models in one process, such as a candidate and its judge: each makes way while another loads its weights.

A batch grows into the free memory, so a model that is first called later would otherwise find none.
"""

import threading
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager

# A model that loads holds this, so that no other begins a step.
_TURNSTILE = threading.Lock()
# For each model that runs: the lock that it holds during a step, and how to make it drop its KV caches.
_RUNNING: "dict[threading.Lock, Callable[[], None]]" = {}


@contextmanager
def others_making_way() -> Iterator[None]:
    """Within this block, no other model takes a step or holds a KV cache."""
    with _TURNSTILE, ExitStack() as stack:
        for stepping, release in _RUNNING.items():
            stack.enter_context(stepping)
            release()
        yield


class Turns:
    """The turns of one running model. `release` drops its KV caches, and is called only between its steps."""

    def __init__(self, release: Callable[[], None]) -> None:
        self._stepping = threading.Lock()
        with _TURNSTILE:
            _RUNNING[self._stepping] = release

    @contextmanager
    def step(self) -> Iterator[None]:
        with _TURNSTILE:
            self._stepping.acquire()
        try:
            yield
        finally:
            self._stepping.release()

    def close(self) -> None:
        with _TURNSTILE:
            del _RUNNING[self._stepping]
