"""LoRA adapters, as peft saves them: finding the base model, and putting the adapter on it."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch
from safetensors.torch import load_file

from bedside.core.errors import BedsideError
from bedside.models.extras import require_packages
from bedside.models.local.sources import ADAPTER_CONFIG, Source

# As `base_model`, it asks for the whole weights that lie beside an adapter, without that adapter.
_NO_BASE = "none"


@dataclass(frozen=True)
class Adapter:
    """An adapter's files, and those of the model that it changes."""

    source: Source
    base: Source

    @classmethod
    def find(cls, source: Source, folder: Path, base_model: str | None) -> "Adapter | None":
        """The adapter in `source`, or None if that is a whole model. `base_model` replaces the base that it names."""
        if base_model == _NO_BASE:
            if not source.has_whole_weights():
                raise BedsideError(
                    f"base_model=none is for whole weights, and hf/{source.name} has none. Leave it out."
                )
            return None
        if (config := source.json(ADAPTER_CONFIG)) is None:
            if base_model:
                raise BedsideError(f"base_model is for adapters, and hf/{source.name} has no {ADAPTER_CONFIG}.")
            return None
        if not base_model and source.has_whole_weights():
            raise BedsideError(
                f"hf/{source.name} holds both whole weights and an adapter, which may or may not be merged into them.\n"
                "If it is merged, add base_model=none to run the whole weights as they are. "
                "If not, give base_model= the model that it was trained on, which may be this same one."
            )
        require_packages(f"The adapter hf/{source.name}", "peft")
        # The other kinds need peft's own generation loop. Without it, the base model would answer in their name.
        kind = "activated LoRA" if config.get("alora_invocation_tokens") else config.get("peft_type")
        if kind != "LORA":
            raise BedsideError(
                f"hf/{source.name} is an adapter of the kind {kind}, and only plain LoRA adapters can be loaded.\n"
                "Merge it into its base with peft's merge_and_unload(), or run it in a Python function."
            )
        return cls(source, _base_of(source, config, folder, base_model))

    def apply(self, network: Any) -> None:
        """Put the adapter on its base. It stays unmerged: merging would round much of it away in a 16-bit type."""
        from peft import PeftConfig, PeftModel

        weights = self._weights_file()
        _fit_vocabulary(network, weights)
        # This changes the network's own layers, so the wrapper is not needed afterwards.
        wrapper = PeftModel(network, PeftConfig.from_pretrained(str(weights.parent)))
        report = wrapper.load_adapter(str(weights.parent), "default", torch_device="cpu")
        # peft saves an embedding that was resized and trained twice, and reads it once.
        unplaced = [key for key in report.unexpected_keys if ".modules_to_save." not in key]
        if strays := sorted([*report.missing_keys, *unplaced]):
            raise BedsideError(
                f"The adapter hf/{self.source.name} does not fit hf/{self.base.name}: {len(strays)} of its weights are "
                f"missing or have no place, such as {strays[0]}.\n"
                "Name the model that it was trained on with base_model=."
            )

    def _weights_file(self) -> Path:
        if weights := self.source.file("adapter_model.safetensors") or self.source.file("adapter_model.bin"):
            return weights
        raise BedsideError(
            f"The adapter hf/{self.source.name} has no adapter_model.safetensors or adapter_model.bin. "
            "Copy or download all its files."
        )


def _base_of(adapter: Source, config: dict[str, Any], folder: Path, base_model: str | None) -> Source:
    remedy = "Give the base's folder or name with base_model=."
    stated = config.get("base_model_name_or_path")
    if not (name := (base_model or stated or "").removeprefix("hf/")):
        raise BedsideError(f"The adapter hf/{adapter.name} names no base model. {remedy}")
    try:
        base = Source.find(name, folder, config.get("revision") if name == stated else None)
    except BedsideError as error:
        raise BedsideError(f"The base of the adapter hf/{adapter.name} cannot be found. {error}\n{remedy}") from None
    is_own_base = base.revision == adapter.revision and base.has_whole_weights()
    if base.file(ADAPTER_CONFIG) and not is_own_base:
        raise BedsideError(
            f"The base of hf/{adapter.name}, {name}, is an adapter itself.\n"
            "Merge that one with peft's merge_and_unload(), and give the result as base_model=."
        )
    return base


def _fit_vocabulary(network: Any, weights: Path) -> None:
    """Resize the base's embeddings to those that were saved with the adapter, as for a fine-tune with new tokens."""
    embeddings = network.get_input_embeddings()
    name = next(name for name, module in network.named_modules() if module is embeddings)
    saved = load_file(weights) if weights.suffix == ".safetensors" else torch.load(weights, "cpu", weights_only=True)
    for key, tensor in saved.items():
        if key.endswith((f"{name}.weight", f"{name}.base_layer.weight")) and len(tensor) != embeddings.num_embeddings:
            network.resize_token_embeddings(len(tensor), mean_resizing=False)
            return
