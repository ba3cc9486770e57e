"""Constrained decoding: llguidance says which tokens keep a reply within its choices or its JSON schema."""

import json
from collections.abc import Collection, Sequence
from functools import cache, cached_property, lru_cache
from typing import Any

import numpy as np
from llguidance import LLExecutor, LLMatcher
from llguidance.numpy import fill_next_token_bitmask_par
from numpy.typing import NDArray

from bedside.core.calls import Request
from bedside.core.errors import BedsideError, CallFailedError

_WORD_BITS = 32
_GRAMMARS_KEPT = 16


class Constraint:
    """How far one reply has come in its grammar."""

    def __init__(self, matcher: LLMatcher, vocabulary_size: int) -> None:
        self.matcher = matcher
        self.vocabulary_size = vocabulary_size

    def consume(self, token: int) -> None:
        if not self.matcher.consume_token(token):
            raise CallFailedError("the constraint could not be followed")

    def check(self) -> None:
        """Raise if llguidance has given up. It then allows only the end of the reply, which would pass for whole."""
        if self.matcher.is_error():
            raise CallFailedError("the constraint could not be followed")

    @property
    def is_complete(self) -> bool:
        return self.matcher.is_stopped()


class Constraints:
    """Makes the constraints for one tokenizer."""

    def __init__(self, tokenizer: Any, end_tokens: Collection[int]) -> None:
        self._tokenizer = tokenizer
        self._end_tokens = sorted(end_tokens)
        # Most calls of a task have the same grammar, and the device is idle while one is compiled.
        self._first_matcher = lru_cache(_GRAMMARS_KEPT)(self._compile)

    @cached_property
    def _vocabulary(self) -> Any:
        from llguidance.hf import from_tokenizer

        try:
            return from_tokenizer(self._tokenizer, eos_token=self._end_tokens)
        except ValueError as error:
            raise BedsideError(
                f"This model's tokenizer cannot be constrained ({error}). Run it unconstrained."
            ) from None

    def of(self, request: Request) -> Constraint | None:
        """What holds a reply to the request's choices or JSON schema, if it has any."""
        if request.choices:
            grammar = LLMatcher.grammar_from_lark(
                f"start: {' | '.join(json.dumps(c, ensure_ascii=False) for c in request.choices)}"
            )
        elif request.schema:
            # Free white space lets a small model write nothing else until the token limit.
            style: Any = {"whitespace_flexible": False, "item_separator": ", ", "key_separator": ": "}
            grammar = LLMatcher.grammar_from_json_schema(json.dumps(request.schema), defaults=style)
        else:
            return None
        return Constraint(self._first_matcher(grammar).deep_copy(), self._vocabulary.vocab_size)

    def _compile(self, grammar: str) -> LLMatcher:
        matcher = LLMatcher(self._vocabulary, grammar, log_level=0)
        if matcher.is_error():
            reason = matcher.get_error().partition("\n")[0]
            raise BedsideError(f"The task's constraint cannot be enforced: {reason}. Simplify its schema.")
        return matcher


@cache
def _executor() -> LLExecutor:
    return LLExecutor()


def allowed_tokens(constraints: Sequence[Constraint | None], width: int) -> NDArray[np.uint8]:
    """A bit for each row and token, lowest bit first, set if the token may come next. A free row has all bits set.

    A network often has more logits than its tokenizer has tokens, so the rows are filled up to `width` bits.
    """
    held = {row: constraint for row, constraint in enumerate(constraints) if constraint}
    words = -(-next(iter(held.values())).vocabulary_size // _WORD_BITS)
    masks = np.zeros((len(constraints), words), dtype=np.int32)
    fill_next_token_bitmask_par(_executor(), [(each.matcher, row) for row, each in held.items()], masks)
    if (missing := -(-width // _WORD_BITS) - words) > 0:
        masks = np.pad(masks, ((0, 0), (0, missing)))
    bits = masks.view(np.uint8)
    bits[[row not in held for row in range(len(constraints))]] = 0xFF
    return bits
