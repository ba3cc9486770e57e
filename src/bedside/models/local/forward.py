"""Forward passes of transformers' own networks, with their own attention, over rows of the batch's KV cache."""

import inspect
from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from transformers import Cache, DynamicCache
from transformers.cache_utils import DynamicLayer, DynamicSlidingWindowLayer

from bedside.models.local.kv_cache import BatchCache, KVLayout
from bedside.models.local.transfers import to_device

# The id that fills the places of padding, where no token attends.
PADDING = 0
# Moshi leaves its sliding window to the cache, and XLM cuts its input by the cache's length. No config shows that.
_WITH_OWN_CACHE_RULES = ("moshi", "xlm")


def _parameters_of(network: Any) -> set[str]:
    return set(inspect.signature(network.forward).parameters)


def has_plain_attention(network: Any) -> bool:
    """Whether the network's cache can be cut at a prefix and padded. A recurrent or encoder-decoder model's cannot."""
    if network.config.is_encoder_decoder or not {"cache", "position_ids"} <= _parameters_of(network):
        return False
    config = network.config.get_text_config()
    # Scaling that follows the longest row, of rotary angles or of Llama 4's queries, would tie a reply to its batch.
    rotary = str(getattr(config, "rope_parameters", ""))
    if "dynamic" in rotary or "longrope" in rotary or getattr(config, "attn_temperature_tuning", False):
        return False
    if config.model_type in _WITH_OWN_CACHE_RULES:
        return False
    layers = DynamicCache(config=network.config).layers
    return all(type(layer) in (DynamicLayer, DynamicSlidingWindowLayer) for layer in layers)


class _LayerView(DynamicLayer):  # type: ignore[misc]
    """A layer's cache that writes new keys and values in place, where its parent would copy all the old ones.

    It keeps every position, so a sliding window is the mask's job.
    """

    def __init__(self, keys: torch.Tensor, values: torch.Tensor, past: int, *, padded: bool) -> None:
        super().__init__()
        self.keys, self.values, self.device, self.is_initialized = keys, values, keys.device, True
        self._length = past
        # Otherwise transformers asks the device at every step whether the mask hides anything.
        self.is_compileable = padded

    def update(self, keys: torch.Tensor, values: torch.Tensor, *_: Any, **__: Any) -> tuple[torch.Tensor, torch.Tensor]:
        self.keys[:, :, self._length :], self.values[:, :, self._length :] = keys, values
        self._length += keys.shape[2]
        return self.keys, self.values

    def get_seq_length(self) -> int:
        return self._length


class ForwardPasses:
    """Runs a network that has plain attention. No pass waits for the device."""

    def __init__(self, network: Any) -> None:
        self._network = network
        self._device: torch.device = network.device
        self._last_logits_only = {"logits_to_keep": 1} if "logits_to_keep" in _parameters_of(network) else {}

    def layout(self) -> KVLayout:
        """The layout of the network's keys and values, which a pass of one token shows."""
        cache = DynamicCache()
        self._network(input_ids=to_device(np.array([[PADDING]]), self._device), cache=cache, use_cache=True)
        return KVLayout.of([plane for layer in cache.layers for plane in (layer.keys, layer.values)])

    def run(self, batch: BatchCache, tokens: Sequence[Sequence[int]], unread: int = 0) -> torch.Tensor:
        """Read equally many tokens for each of the batch's last rows, and return the logits after each row's last.

        The tokens end `unread` positions before the rows do.
        """
        rows = slice(len(batch.lengths) - len(tokens), len(batch.lengths))
        lengths, count = np.array(batch.lengths[rows])[:, None], len(tokens[0])
        padded = bool(lengths.min() < lengths.max())
        # With no past at all, transformers would look into the mask too. One more column of padding is a past.
        width = int(lengths.max()) + padded
        positions = np.arange(-width, -unread) + lengths
        planes, past = batch.planes(rows, width, unread), width - unread - count
        layers = [_LayerView(keys, values, past, padded=padded) for keys, values in zip(planes, planes, strict=True)]
        logits: torch.Tensor = self._network(
            input_ids=to_device(np.array(tokens), self._device),
            position_ids=to_device(positions[:, past:].clip(min=0), self._device),
            attention_mask=to_device(positions >= 0, self._device) if padded else None,
            cache=Cache(layers=layers),
            use_cache=True,
            **self._last_logits_only,
        ).logits
        return logits[:, -1]
