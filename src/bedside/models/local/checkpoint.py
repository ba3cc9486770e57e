"""A model's configuration, tokenizer and weights, with any adapter, and loading them."""

import logging
import re
import sys
from collections.abc import Mapping
from contextlib import nullcontext, redirect_stdout
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch

from bedside.core.errors import BedsideError, first_line_of
from bedside.models.devices import gpus_elsewhere
from bedside.models.extras import LOADING_WEIGHTS, advice_on_own_code, import_transformers
from bedside.models.local.adapter import Adapter
from bedside.models.local.quantization import quantization_of, unpacking, without_downloaded_kernels
from bedside.models.local.sources import ADAPTER_CONFIG, Source
from bedside.models.settings import ModelSettings
from bedside.models.tokens import load_tokenizer

_log = logging.getLogger("bedside")


def device_for(settings: ModelSettings) -> str:
    """The device that `device=` means on this machine. Refuses one that PyTorch does not have."""
    if gpus_elsewhere.get() and re.fullmatch(r"auto|cuda(:\d+)?", settings.device):
        return "cuda" if settings.device == "auto" else settings.device
    available = {"cuda": torch.cuda.is_available(), "mps": torch.backends.mps.is_available(), "cpu": True}
    if settings.device == "auto":
        return next(kind for kind, present in available.items() if present)
    kind, _, index = settings.device.partition(":")
    if not available.get(kind) or (index and not (index.isdigit() and int(index) < torch.cuda.device_count())):
        present = ", ".join(kind for kind, present in available.items() if present)
        raise BedsideError(f"PyTorch has no device {settings.device} here. Use device= with one of: {present}.")
    return settings.device


@dataclass(frozen=True, kw_only=True)
class Checkpoint:
    """A model's configuration and tokenizer, and the place of its weights, which are not loaded yet."""

    # The whole weights, which are the base if there is an adapter.
    source: Source
    adapter: Adapter | None
    config: Any
    quantization: str | None
    tokenizer: Any
    device: str
    dtype: str
    settings: ModelSettings

    @classmethod
    def find(cls, name: str, folder: Path, settings: ModelSettings) -> "Checkpoint":
        """Look for the model in a folder, and then on the hub."""
        transformers = import_transformers()
        if not sys.stderr.isatty():
            transformers.utils.logging.disable_progress_bar()
        named = Source.find(name, folder, settings.revision)
        adapter = Adapter.find(named, folder, settings.base_model)
        source = adapter.base if adapter else named
        try:
            config = transformers.AutoConfig.from_pretrained(source.name, **_options(source, settings))
        except Exception as error:
            raise _unloadable(source.name, error) from None
        # A fine-tune may bring new tokens, or a chat template that its base lacks.
        words = named if adapter and named.file("tokenizer_config.json") else source
        device, quantization = device_for(settings), quantization_of(source.name, config)
        return cls(
            source=source,
            adapter=adapter,
            config=config,
            quantization=quantization,
            tokenizer=load_tokenizer(settings.tokenizer)
            if settings.tokenizer
            else load_tokenizer(words.name, **_options(words, settings)),
            device=device,
            dtype=_dtype_for(config, quantization, device, settings),
            settings=settings,
        )

    def identity(self) -> dict[str, Any]:
        """What tells these weights from any others."""
        if self.adapter:
            return {**self.adapter.source.identity(), "base": self.source.identity(), "dtype": self.dtype}
        return {**self.source.identity(), "dtype": self.dtype}

    @property
    def context_length(self) -> int | None:
        return self.settings.context_length or getattr(self.config.get_text_config(), "max_position_embeddings", None)

    def load(self) -> Any:
        """Load the weights, and return the network."""
        try:
            with (
                LOADING_WEIGHTS,
                nullcontext() if self.settings.trust_remote_code else without_downloaded_kernels(),
                # gptqmodel, which peft imports too, prints a banner and a log where a command's JSON goes.
                redirect_stdout(sys.stderr) if self.quantization or self.adapter else nullcontext(),
            ):
                network = self._load_whole_weights()
                if self.adapter:
                    self.adapter.apply(network)
                network.eval()
                if self.quantization and not self.config.is_encoder_decoder:
                    # Quantised layers unpack themselves, or look for their kernels, when they are first used.
                    network(torch.zeros(1, 1, dtype=torch.long, device=network.device))
        except BedsideError:
            raise
        except Exception as error:  # Missing files, damaged ones and lack of memory all end here.
            raise _unloadable((self.adapter or self).source.name, error) from None
        if spilled := spilled_to(getattr(network, "hf_device_map", {})):
            _log.warning(
                "hf/%s does not fit on the GPUs, so part of it is on the %s and replies will be very slow. "
                "Use more GPUs, or quantised weights.",
                self.source.name,
                spilled,
            )
        return network

    def _load_whole_weights(self) -> Any:
        transformers = import_transformers()
        kind = (
            transformers.AutoModelForSeq2SeqLM if self.config.is_encoder_decoder else transformers.AutoModelForCausalLM
        )
        network, report = kind.from_pretrained(
            self.source.name,
            dtype=getattr(torch, self.dtype),
            device_map=self.settings.device_map or self.device,
            output_loading_info=True,
            # On a GPU, transformers would otherwise download compiled code and run it beside the cases.
            use_kernels=False,
            # config.json may name such code too.
            **({} if self.settings.trust_remote_code else {"attn_implementation": None}),
            # transformers would put on any adapter that it finds beside the weights, so it is sent to look elsewhere.
            **({"adapter_kwargs": {"subfolder": "no-adapter"}} if self.source.file(ADAPTER_CONFIG) else {}),
            **_options(self.source, self.settings),
            **unpacking(self.source.name, self.quantization, trusted=self.settings.trust_remote_code),
        )
        # transformers fills missing weights with random numbers, and would give scores for those.
        if missing := sorted(report["missing_keys"]):
            raise BedsideError(
                f"hf/{self.source.name} lacks {len(missing)} of the weights that generating text needs, such as "
                f"{missing[0]}.\n"
                "Give a complete language model. A quantised one needs a quantization_config in its config.json."
            )
        if self.adapter and (decoding := self.adapter.source.json("generation_config.json")):
            network.generation_config = transformers.GenerationConfig.from_dict(decoding)
        return network


def _options(source: Source, settings: ModelSettings) -> dict[str, Any]:
    """The arguments that each `from_pretrained` takes."""
    return {"revision": source.commit, "trust_remote_code": settings.trust_remote_code}


def _dtype_for(config: Any, quantization: str | None, device: str, settings: ModelSettings) -> str:
    """The type that the network will compute in."""
    own = "float32" if device == "cpu" else str(config.dtype or "float32").removeprefix("torch.")
    dtype = own if settings.dtype == "auto" else settings.dtype
    # transformers makes this change, so the run must record it.
    if quantization == "awq" and dtype == "bfloat16" and device.startswith("cuda"):
        if settings.dtype != "auto":
            raise BedsideError("AWQ weights cannot be used in bfloat16 on a GPU. Leave dtype= out, or give float16.")
        return "float16"
    return dtype


def spilled_to(device_map: Mapping[str, int | str]) -> str | None:
    """Where `device_map=auto` has put the layers that found no room on a GPU, if there are any."""
    devices = set(device_map.values())
    if "disk" in devices:
        return "disk"
    return "CPU" if "cpu" in devices and len(devices) > 1 else None


def _unloadable(name: str, error: Exception) -> BedsideError:
    remedy = advice_on_own_code(error) or "Check that it is a language model which this version of transformers knows."
    if "trust_remote_code" in str(error):
        remedy = "It needs code from outside transformers. If you trust that code, add trust_remote_code=true."
    elif "size mismatch" in str(error):
        remedy = "Its weights do not fit. If it is an adapter, name the model that it was trained on with base_model=."
    elif isinstance(error, ImportError) and "pip install" in str(error):
        remedy = "Install that package in the same environment."
    elif "out of memory" in str(error).casefold():
        remedy = "Spread it over all GPUs with device_map=auto, or use dtype=bfloat16."
    return BedsideError(f"hf/{name} cannot be loaded: {first_line_of(error)}\n{remedy}")
