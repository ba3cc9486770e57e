"""Forward passes over key-value caches: shared prefixes once, and many replies a step."""

import inspect
from collections.abc import Sequence
from typing import Any

import torch
from rapidfuzz.distance import Prefix
from transformers import DynamicCache
from transformers.cache_utils import DynamicLayer, DynamicSlidingWindowLayer

# Keys and values of each layer, shaped [rows, heads, positions, head size].
Layers = list[tuple[torch.Tensor, torch.Tensor]]

_REMEMBERED_TOKENS = 8192
_REMEMBERED_PROMPTS = 4
_PREFILL_TOKENS = 2048


def has_plain_attention(network: Any) -> bool:
    """Only then can a cache be cut at a prefix and padded. Recurrent and encoder-decoder models cannot."""
    if network.config.is_encoder_decoder or not {"cache", "position_ids"} <= _parameters(network):
        return False
    # Rotary scaling that follows the longest row would make a reply depend on its neighbours.
    if any(
        kind in str(getattr(network.config.get_text_config(), "rope_parameters", ""))
        for kind in ("dynamic", "longrope")
    ):
        return False
    layers = DynamicCache(config=network.config).layers
    return all(type(layer) in (DynamicLayer, DynamicSlidingWindowLayer) for layer in layers)


def _parameters(network: Any) -> set[str]:
    return set(inspect.signature(network.forward).parameters)


class Attention:
    def __init__(self, network: Any) -> None:
        self._network = network
        self._last_logits_only = {"logits_to_keep": 1} if "logits_to_keep" in _parameters(network) else {}
        self._remembered: list[tuple[list[int], Layers]] = []

    def forward(
        self, tokens: list[list[int]], positions: torch.Tensor, cache: Any, mask: torch.Tensor | None
    ) -> torch.Tensor:
        """The logits after each row. The cache grows in place."""
        device = self._network.device
        logits: torch.Tensor = self._network(
            input_ids=torch.tensor(tokens, device=device),
            position_ids=positions.to(device),
            attention_mask=None if mask is None else mask.to(device),
            cache=cache,
            use_cache=True,
            **self._last_logits_only,
        ).logits
        return logits[:, -1]

    def read(self, prompt: list[int]) -> tuple[torch.Tensor, Layers, int]:
        """The logits after a prompt, its cache, and how many of its tokens an earlier prompt had covered.

        Prompts are read one at a time: that already fills the processor, and padding would be wasted work.
        """
        shared, known = max(
            ((Prefix.similarity(prompt[:-1], earlier), layers) for earlier, layers in self._remembered),
            key=lambda match: match[0],
            default=(0, []),
        )
        cache = cache_of([(keys[:, :, :shared], values[:, :, :shared]) for keys, values in known] if shared else [])
        for start in range(shared, len(prompt), _PREFILL_TOKENS):
            piece = prompt[start : start + _PREFILL_TOKENS]
            logits = self.forward([piece], torch.arange(start, start + len(piece))[None], cache, None)
        self._remember(prompt, layers_of(cache))
        return logits, layers_of(cache), shared

    def _remember(self, prompt: list[int], layers: Layers) -> None:
        self._remembered = [(prompt, layers), *self._remembered[: _REMEMBERED_PROMPTS - 1]]
        while len(self._remembered) > 1 and sum(len(tokens) for tokens, _ in self._remembered) > _REMEMBERED_TOKENS:
            self._remembered.pop()

    def forget(self) -> None:
        self._remembered = []


def cache_of(layers: Layers) -> Any:
    # Without a config every layer keeps all positions; a sliding window is then the mask's job.
    return DynamicCache(layers or None)


def layers_of(cache: Any) -> Layers:
    return [(layer.keys, layer.values) for layer in cache.layers]


class Batch:
    """The caches of the replies under way, padded on the left to one length."""

    def __init__(self, attention: Attention) -> None:
        self._attention = attention
        self._cache: Any = None
        self._lengths: list[int] = []

    def regroup(self, kept: Sequence[int], joining: Sequence[Layers]) -> None:
        """Keep those rows, and add a row for each cache."""
        if len(kept) == len(self._lengths) and not joining:
            return
        held = layers_of(self._cache) if kept else []
        rows = [[(k[[r], :, -self._lengths[r] :], v[[r], :, -self._lengths[r] :]) for k, v in held] for r in kept]
        self._cache, held = None, []
        rows += joining
        self._lengths = [row[0][0].shape[2] for row in rows]
        if rows:
            self._cache = cache_of(
                [
                    (self._stacked(k), self._stacked(v))
                    for k, v in (zip(*layer, strict=True) for layer in zip(*rows, strict=True))
                ]
            )

    def _stacked(self, rows: Sequence[torch.Tensor]) -> torch.Tensor:
        stacked = rows[0].new_zeros(len(rows), rows[0].shape[1], max(self._lengths), rows[0].shape[3])
        for index, row in enumerate(rows):
            stacked[index, :, -row.shape[2] :] = row[0]
        return stacked

    def step(self, tokens: Sequence[int]) -> torch.Tensor:
        lengths, width = torch.tensor(self._lengths)[:, None], max(self._lengths)
        mask = (torch.arange(width + 1) >= width - lengths).long() if min(self._lengths) < width else None
        logits = self._attention.forward([[token] for token in tokens], lengths, self._cache, mask)
        self._lengths = [length + 1 for length in self._lengths]
        return logits
