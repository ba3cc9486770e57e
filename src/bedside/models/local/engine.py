"""The inference engine: a thread that loads the weights and generates every reply."""

import atexit
import gc
import queue
import threading
import weakref
from collections import deque
from collections.abc import Callable
from concurrent.futures import Future
from contextlib import suppress
from typing import Any

import torch
from torch.nn.attention import SDPBackend, sdpa_kernel

from bedside.core.errors import CallFailedError
from bedside.models.local.forward import has_plain_attention
from bedside.models.local.generation import Generation
from bedside.models.local.jobs import Job, advance
from bedside.models.local.limits import PassSizes
from bedside.models.local.memory import release_memory
from bedside.models.local.scheduler import Scheduler
from bedside.models.local.sharing import Turns, others_making_way

# Not cuDNN's, which makes a new plan for every new length, and so for nearly every token.
ATTENTION_KERNELS = [SDPBackend.FLASH_ATTENTION, SDPBackend.EFFICIENT_ATTENTION, SDPBackend.MATH]


def _release_memory() -> None:
    release_memory(torch.device("cpu"))
    if torch.cuda.is_initialized():  # type: ignore[no-untyped-call]
        release_memory(torch.device("cuda"))


class Engine:
    """Takes calls from any thread, and answers each through a future."""

    def __init__(self, load: Callable[[], Any], sizes: PassSizes, cache_gb: float | None) -> None:
        self._load = load
        self._sizes = sizes
        self._cache_gb = cache_gb
        self._inbox: queue.SimpleQueue[Job | None] = queue.SimpleQueue()
        self._waiting: deque[Job] = deque()
        self._closing = False
        self._weights: list[weakref.ref[torch.Tensor]] = []
        self._thread = threading.Thread(target=self._serve, name="bedside-engine", daemon=True)
        self._thread.start()
        # Python must not shut down under a thread that is inside torch.
        atexit.register(self.close)

    def submit(self, begin: Callable[[Any], Generation], turn: int) -> "Future[tuple[Generation, int]]":
        """Queue a call. `begin` gets the network, and the result also says how many prompt tokens were cached."""
        job = Job(begin, turn)
        self._inbox.put(job)
        return job.future

    def close(self) -> None:
        """Stop after the pass that is under way, and wait until the memory has been given back."""
        self._closing = True
        self._inbox.put(None)
        self._thread.join()
        atexit.unregister(self.close)

    def _has_work(self, *, busy: bool = False) -> bool:
        """Take in the new jobs, and wait for one if there is nothing to do. False once the engine is closing."""
        with suppress(queue.Empty):
            while job := self._inbox.get(block=not (self._waiting or busy or self._closing)):
                self._waiting.append(job)
        return not self._closing

    def _serve(self) -> None:
        try:
            with torch.inference_mode(), sdpa_kernel(ATTENTION_KERNELS):
                self._work(self._load_alone())
        except BaseException as error:  # A Rust library's panic is no Exception, and its callers would wait for ever.
            while self._has_work():
                self._waiting.popleft().fail(error)
        # Hooks that refer to each other, or a load that failed, keep weights alive. A collection takes 0.3 s or more.
        if not self._weights or any(weight() is not None for weight in self._weights):
            gc.collect()
        _release_memory()

    def _load_alone(self) -> Any:
        with others_making_way():
            _release_memory()
            network = self._load()
        self._weights = [weakref.ref(weight) for weight in network.parameters()]
        return network

    def _work(self, network: Any) -> None:
        if not has_plain_attention(network):
            while self._has_work():
                self._generate_alone(network, self._waiting.popleft())
            return
        scheduler = Scheduler(network, self._waiting, self._sizes, self._cache_gb)
        turns, busy = Turns(scheduler.release), False
        try:
            while self._has_work(busy=busy):
                with turns.step():
                    scheduler.step()
                    busy = bool(scheduler.jobs)
        finally:
            turns.close()
            self._waiting.extend(scheduler.jobs)

    def _generate_alone(self, network: Any, job: Job) -> None:
        """Generate one reply with a network that cannot be batched. transformers runs the steps, and we pick tokens."""
        from transformers import GenerationConfig

        def choose(_tokens: torch.Tensor, logits: torch.Tensor) -> torch.Tensor:
            advance([(job, generation)], logits)
            forced = torch.full_like(logits, -torch.inf)
            forced[0, generation.tokens[-1] if generation.tokens else 0] = 0
            return forced

        def has_ended(tokens: torch.Tensor, _logits: torch.Tensor, **_: Any) -> torch.Tensor:
            return torch.tensor([job.future.done() or self._closing], device=tokens.device)

        own = network.generation_config
        try:
            generation = job.begin(network)
            # The model's own defaults, such as beams or penalties, would otherwise apply unrecorded.
            network.generation_config = GenerationConfig(
                decoder_start_token_id=own.decoder_start_token_id, pad_token_id=0
            )
            prompt = torch.tensor([generation.prompt], device=network.device)
            network.generate(
                prompt,
                attention_mask=torch.ones_like(prompt),
                max_new_tokens=generation.limit + 1,
                logits_processor=[choose],
                stopping_criteria=[has_ended],
            )
            job.fail(CallFailedError("the model ended its reply by a rule of its own"))
        except Exception as error:
            job.fail(error)
        finally:
            network.generation_config = own
