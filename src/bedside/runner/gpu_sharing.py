"""Several models on the same GPUs. Those that are needed in turn take turns, and the others divide the memory."""

import asyncio
from collections import Counter
from collections.abc import Iterable
from dataclasses import replace

from bedside.models.model import Model, underlying_model


def _holding_gpus(models: Iterable[Model]) -> list[Model]:
    """Those that Bedside starts, or loads onto a GPU, each once."""
    return [
        model
        for model in dict.fromkeys(map(underlying_model, models))
        if model.starts_server or (model.takes_tokens and model.runtime_info().get("device") != "cpu")
    ]


async def make_room(needed: Iterable[Model], known: Iterable[Model]) -> None:
    """Free the GPUs for the models that the next stage needs. A model that is closed starts again when it is called."""
    together, everyone = _holding_gpus(needed), _holding_gpus(known)
    if not together or not any(model.takes_gpus for model in everyone):
        return
    await asyncio.gather(*(model.close() for model in everyone if model not in together))
    for model in together:
        if model.takes_gpus:
            neighbours = tuple(other.size_on_gpus() for other in together if other is not model)
            if not Counter(neighbours) <= Counter(model.gpu_share.neighbours):  # It may have started with too much.
                await model.close()
            model.gpu_share = replace(model.gpu_share, neighbours=neighbours)
