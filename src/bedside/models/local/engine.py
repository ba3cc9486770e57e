"""The thread that owns the weights. Replies join its batch as they are asked for, and leave as they end."""

import atexit
import logging
import queue
import threading
from collections import deque
from collections.abc import Callable
from concurrent.futures import Future, InvalidStateError
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import torch
from torch.nn.attention import SDPBackend, sdpa_kernel

from bedside.core.errors import BedsideError, CallFailedError
from bedside.models.local.attention import Attention, Batch, Layers, has_plain_attention
from bedside.models.local.generation import Generation, likeliest_tokens

_log = logging.getLogger("bedside")

# Not cuDNN's, which makes a new plan for every new length, and so for nearly every token.
_ATTENTION_KERNELS = [SDPBackend.FLASH_ATTENTION, SDPBackend.EFFICIENT_ATTENTION, SDPBackend.MATH]


@dataclass(eq=False)
class _Job:
    # Called again if the reply has to start over.
    begin: Callable[[Any], Generation]
    future: "Future[tuple[Generation, int]]"
    shared_tokens: int = 0

    def settle(self, result: Generation | BaseException) -> None:
        with suppress(InvalidStateError):  # The caller has gone.
            if isinstance(result, Generation):
                self.future.set_result((result, self.shared_tokens))
            else:
                self.future.set_exception(result)


def _is_out_of_memory(error: Exception) -> bool:
    return isinstance(error, MemoryError) or any(w in str(error) for w in ("out of memory", "can't allocate memory"))


def _as_failure(error: Exception) -> Exception:
    if isinstance(error, BedsideError | CallFailedError):
        return error
    reason = "ran out of memory" if _is_out_of_memory(error) else f"raised {type(error).__name__}"
    failure = CallFailedError(f"the model {reason}")
    failure.__cause__ = error.with_traceback(None)  # A traceback would keep the tensors alive.
    return failure


class Engine:
    def __init__(self, load: Callable[[], Any], batch_size: int) -> None:
        self._load = load
        self._batch_size = batch_size
        self._inbox: queue.SimpleQueue[_Job | None] = queue.SimpleQueue()
        self._waiting: deque[_Job] = deque()
        self._active: list[tuple[_Job, Generation]] = []
        self._closing = False
        self._thread = threading.Thread(target=self._serve, name="bedside-engine", daemon=True)
        self._thread.start()
        # Python must not shut down under a thread that is inside torch.
        atexit.register(self._shut_down)

    def submit(self, begin: Callable[[Any], Generation]) -> "Future[tuple[Generation, int]]":
        """`begin` gets the network. The result also says how many prompt tokens were not computed again."""
        job = _Job(begin, Future())
        self._inbox.put(job)
        return job.future

    def close(self) -> None:
        self._closing = True
        self._inbox.put(None)

    def _shut_down(self) -> None:
        self.close()
        self._thread.join()

    def _has_work(self) -> bool:
        with suppress(queue.Empty):
            while job := self._inbox.get(block=not (self._waiting or self._active or self._closing)):
                self._waiting.append(job)
        return not self._closing

    def _serve(self) -> None:
        try:
            with torch.inference_mode(), sdpa_kernel(_ATTENTION_KERNELS):
                self._work(self._load())
        except Exception as error:
            unfinished, self._active = [job for job, _ in self._active], []
            self._waiting.extend(unfinished)
            while self._has_work():
                self._waiting.popleft().settle(_as_failure(error))
        if torch.cuda.is_initialized():  # type: ignore[no-untyped-call]
            torch.cuda.empty_cache()

    def _work(self, network: Any) -> None:
        if not has_plain_attention(network):
            while self._has_work():
                self._generate_alone(network, self._waiting.popleft())
            return
        attention = Attention(network)
        batch = Batch(attention)
        while self._has_work():
            try:
                self._round(network, attention, batch)
            except Exception as error:
                attention.forget()
                batch = Batch(attention)
                self._recover(error)

    def _round(self, network: Any, attention: Attention, batch: Batch) -> None:
        kept = [row for row, (job, _) in enumerate(self._active) if not job.future.done()]
        self._active = [self._active[row] for row in kept]
        joining: list[Layers] = []
        while self._waiting and len(self._active) < self._batch_size and not self._closing:
            job = self._waiting.popleft()
            try:
                generation = job.begin(network)
            except Exception as error:
                job.settle(_as_failure(error))
                continue
            self._active.append((job, generation))
            logits, layers, job.shared_tokens = attention.read(generation.prompt)
            _advance([(job, generation)], logits)
            if job.future.done():
                self._active.pop()
            else:
                joining.append(layers)
        batch.regroup(kept, joining)
        joining.clear()
        if self._active:
            _advance(self._active, batch.step([generation.tokens[-1] for _, generation in self._active]))

    def _recover(self, error: Exception) -> None:
        """Start the replies again in smaller batches, until the one at fault stands alone."""
        jobs, self._active = [job for job, _ in self._active if not job.future.done()], []
        if len(jobs) == 1:
            jobs[0].settle(_as_failure(error))
        elif jobs:
            self._batch_size = len(jobs) // 2
            self._waiting.extendleft(reversed(jobs))
            _log.warning("%s; going on with batches of %d.", str(_as_failure(error)).capitalize(), self._batch_size)

    def _generate_alone(self, network: Any, job: _Job) -> None:
        """For any other architecture: transformers runs the steps, and the tokens are chosen as ever."""
        from transformers import GenerationConfig

        def choose(_tokens: torch.Tensor, logits: torch.Tensor) -> torch.Tensor:
            _advance([(job, generation)], logits)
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
            job.settle(CallFailedError("the model ended its reply by a rule of its own"))
        except Exception as error:
            job.settle(_as_failure(error))
        finally:
            network.generation_config = own


def _advance(rows: list[tuple[_Job, Generation]], logits: torch.Tensor) -> None:
    for (job, generation), row, likeliest in zip(rows, logits, likeliest_tokens(logits), strict=True):
        try:
            generation.advance(row, likeliest)
        except CallFailedError as error:
            job.settle(error)
        if generation.finish:
            job.settle(generation)
