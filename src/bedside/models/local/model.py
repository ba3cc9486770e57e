"""hf/ models: from a request to tokens, and from tokens to a reply."""

import asyncio
import math
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import cache, cached_property, partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

from bedside.core.benchmark_task import Limits
from bedside.core.calls import Message, Reply, Request, Slot, Usage
from bedside.core.encoding import well_formed
from bedside.core.errors import BedsideError, CallFailedError
from bedside.models.chat_format import ChatFormat, Prompt, format_identity
from bedside.models.completion import Completion, markers_of, split_reasoning, to_reply
from bedside.models.conversation import CALL_TAGS, extract_tool_calls
from bedside.models.extras import require_local
from bedside.models.local.limits import pass_sizes
from bedside.models.model import Model
from bedside.models.settings import ModelSettings

if TYPE_CHECKING:
    from bedside.models.local.constraints import Constraints
    from bedside.models.local.engine import Engine
    from bedside.models.local.generation import Generation

_LONGEST_REPLY = 32_768
_STOP_WINDOW = 48


class LocalModel(Model):
    """A Hugging Face language model in this process. The weights are loaded by the first call."""

    takes_tokens = True
    takes_token_limit = True

    def __init__(self, name: str, source: str, settings: ModelSettings, folder: Path) -> None:
        if settings.api == "responses":
            raise BedsideError("api=responses is for openai/ and azure/, and not for hf/. Leave it out.")
        require_local(f"Running hf/{source} in this process", "llguidance", "accelerate")
        from bedside.models.local.checkpoint import Checkpoint

        super().__init__(name, settings)
        self._checkpoint = Checkpoint.find(source, folder, settings)
        self.tokenizer = self._checkpoint.tokenizer
        self._format = ChatFormat(settings, self.tokenizer, use_tokenizer_template=settings.api == "chat")
        self._markers = markers_of(settings)
        sizes = pass_sizes(self._checkpoint.device)
        self._sizes = sizes._replace(batch_size=settings.batch_size or sizes.batch_size)
        self.default_concurrency = self._sizes.batch_size
        self._token_text: Callable[[int], str] = cache(lambda token: self.tokenizer.decode([token]))
        self._engine: Engine | None = None
        self._constraints: Constraints | None = None

    def identity(self) -> dict[str, Any]:
        return {
            "provider": "hf",
            **self._checkpoint.identity(),
            **self.settings.changed("tokenizer", "context_length"),
            **format_identity(self.settings),
        }

    def runtime_info(self) -> dict[str, Any]:
        return {"device": self.settings.device_map or self._checkpoint.device, "batch_size": self._sizes.batch_size}

    def limits(self) -> Limits:
        return Limits(
            context=self._checkpoint.context_length,
            max_tokens=self.settings.max_tokens,
            framing=self._framing,
            in_process=True,
            continues=self.settings.api == "completions" or not self._format.chats,
        )

    def _framing(self, count: int) -> int:
        """The tokens that the chat format adds to `count` messages: a system message, and then turns."""
        turns = (Message("assistant" if number % 2 else "user", "a") for number in range(count - 1))
        request = Request(messages=(Message("system", "a"), *turns), decoding=self.settings.decoding())
        return len(self.encode(request)[1]) - count

    def encode(self, request: Request) -> tuple[Prompt, list[int]]:
        """The request's prompt, and its tokens."""
        prompt = self._format.render(request)
        if request.tokens:
            # As raw text would be read: after the token that opens a sequence, where the model has one.
            opening = self.tokenizer.encode("a")[:1]
            if opening != [self.tokenizer.bos_token_id]:
                opening = []
            return prompt, [*opening, *request.tokens]
        return prompt, self.tokenizer.encode(well_formed(prompt.text), add_special_tokens=prompt.add_special_tokens)

    async def complete(self, request: Request, slot: Slot) -> Reply:
        from bedside.models.local.engine import Engine

        prompt, tokens = self.encode(request)
        context = self._checkpoint.context_length
        if not tokens:
            raise CallFailedError("the prompt is empty")
        if context and len(tokens) >= context:
            detail = f"the prompt has {len(tokens):,} tokens, and the context holds {context:,}"
            return to_reply(Completion(finish="too_long", detail=detail), request, self._markers)
        room = context - len(tokens) if context else _LONGEST_REPLY
        limit = min(request.decoding.get("max_tokens", room), room)
        self._engine = self._engine or Engine(self._checkpoint.load, self._sizes, self.settings.cache_gb)
        generation, shared = await asyncio.wrap_future(
            self._engine.submit(partial(self._begin, request, prompt, tokens, limit), slot.turn)
        )
        completion = Completion(
            content=self._text(generation.tokens, after=tokens),
            finish=generation.finish or "stop",
            began_thinking=prompt.began_thinking,
            may_repeat_prefill=False,
            logprobs=tuple(generation.logprobs),
            usage=Usage(input_tokens=len(tokens), output_tokens=len(generation.tokens), cached_tokens=shared),
            stops=prompt.stops,
            deviations=prompt.deviations,
        )
        if request.tokens:
            return replace(to_reply(completion, request, self._markers), tokens=tuple(generation.tokens))
        if request.tools:
            extract_tool_calls(completion, self._markers, slot.turn)
        return to_reply(completion, request, self._markers)

    def _begin(self, request: Request, prompt: Prompt, tokens: list[int], limit: int, network: Any) -> "Generation":
        """Set up the generation of a reply. Called on the engine's thread, once the network is loaded."""
        from bedside.models.local.constraints import Constraints
        from bedside.models.local.generation import Generation

        # On a GPU, one such token would break every later call too.
        if max(tokens) >= (known := getattr(network.get_input_embeddings(), "num_embeddings", math.inf)):
            raise CallFailedError(f"the prompt has a token beyond the model's {known:,}; check its tokenizer")
        own = network.generation_config
        ends = own.eos_token_id if isinstance(own.eos_token_id, list) else [own.eos_token_id]
        end_tokens = {token for token in (*ends, self.tokenizer.eos_token_id) if token is not None}
        self._constraints = self._constraints or Constraints(self.tokenizer, end_tokens)
        if "temperature" not in request.decoding:
            sampling = {key: value for key in ("temperature", "top_p", "top_k") if (value := getattr(own, key))}
            request = replace(
                request, decoding={**(sampling if own.do_sample else {"temperature": 0}), **request.decoding}
            )
        return Generation(
            tokens,
            request,
            limit=limit,
            end_tokens=end_tokens,
            constraint=self._constraints.of(request),
            has_stopped=partial(
                self._has_stopped, [*request.decoding.get("stop", ()), *prompt.stops], prompt.began_thinking
            ),
            token_text=self._token_text,
        )

    def _has_stopped(self, stops: Sequence[str], began_thinking: bool, tokens: list[int]) -> bool:
        if not stops:
            return False
        # Decoding every reply's end at every step would take as long as a GPU's step. Only a token with the last
        # character of a stop can complete it, though a token on its own may lose a space or be part of a character.
        newest = " " + self._token_text(tokens[-1])
        if "\N{REPLACEMENT CHARACTER}" not in newest and not any(stop[-1:] in newest for stop in stops):
            return False
        end = self._text(tokens[-_STOP_WINDOW:])
        if not any(stop in end for stop in stops):
            return False
        _, answer = split_reasoning(self._text(tokens), self._markers, inside=began_thinking)
        return any(stop in answer.lstrip() for stop in stops)

    @cached_property
    def _unspoken(self) -> frozenset[int]:
        """Special tokens, except those that mark reasoning, tool calls or the end of a turn."""
        tags = [
            *CALL_TAGS,
            *(tag for pair in (*self._markers, *self.settings.role_tags.values()) for tag in pair),
        ]
        added = self.tokenizer.added_tokens_decoder.items()
        return frozenset(i for i, token in added if token.special and not any(token.content in tag for tag in tags))

    def _text(self, tokens: list[int], after: Sequence[int] = ()) -> str:
        """The text of generated tokens.

        They are decoded `after` the prompt's end, since some tokenizers drop a leading space.
        """
        spoken = [token for token in tokens if token not in self._unspoken]
        head, whole, alone = (
            str(self.tokenizer.decode(ids, clean_up_tokenization_spaces=False))
            for ids in ([*after[-1:]], [*after[-1:], *spoken], spoken)
        )
        return whole.removeprefix(head) if whole.startswith(head) else alone

    async def close(self) -> None:
        if self._engine:
            engine, self._engine = self._engine, None
            await asyncio.to_thread(engine.close)
