"""Finding a model's files, telling them from any other's, and loading them."""

import hashlib
import logging
import re
import sys
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch

from bedside.core.errors import BedsideError, first_line_of
from bedside.files.paths import expand_path
from bedside.models.devices import gpus_elsewhere
from bedside.models.extras import LOADING_WEIGHTS, advice_on_own_code, import_transformers
from bedside.models.settings import ModelSettings
from bedside.models.tokens import load_tokenizer

_log = logging.getLogger("bedside")

_FINGERPRINTED = (".safetensors", ".bin", ".json", ".jinja", ".model", ".txt")
_SAMPLES = 1024
_SAMPLE_BYTES = 4096


def _fingerprint(folder: Path) -> str:
    """A hash of a model's folder.

    Small files are hashed whole, and weights at evenly spaced places: all of a 70B model would take minutes.
    """
    hashed = hashlib.sha256()
    for path in sorted(path for path in folder.iterdir() if path.suffix in _FINGERPRINTED and path.is_file()):
        size = path.stat().st_size
        hashed.update(f"{path.name} {size}".encode())
        with path.open("rb") as file:
            for place in range(0, size, max(size // _SAMPLES, _SAMPLE_BYTES)):
                file.seek(place)
                hashed.update(file.read(_SAMPLE_BYTES))
    return hashed.hexdigest()[:40]


def _commit_of(name: str, revision: str | None) -> str:
    from huggingface_hub import hf_hub_download

    try:
        return Path(hf_hub_download(name, "config.json", revision=revision)).parent.name
    except Exception as error:  # The hub's client raises its own errors and its HTTP library's.
        raise BedsideError(
            f"hf/{name} is neither a folder with config.json nor a model that the hub gives out: "
            f"{first_line_of(error)}\n"
            "Check the name. A gated model needs HF_TOKEN; without internet access, give the model's folder."
        ) from None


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

    source: str
    # A commit on the hub, or the fingerprint of a folder.
    revision: str
    on_hub: bool
    config: Any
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
        path = folder / expand_path(name)
        on_hub = not (path / "config.json").is_file()
        source, revision = (name, _commit_of(name, settings.revision)) if on_hub else (str(path), _fingerprint(path))
        how: dict[str, Any] = {
            "revision": revision if on_hub else None,
            "trust_remote_code": settings.trust_remote_code,
        }
        try:
            config = transformers.AutoConfig.from_pretrained(source, **how)
        except Exception as error:
            raise _unloadable(name, error) from None
        device = device_for(settings)
        own_dtype = "float32" if device == "cpu" else str(config.dtype or "float32").removeprefix("torch.")
        return cls(
            source=source,
            revision=revision,
            on_hub=on_hub,
            config=config,
            tokenizer=load_tokenizer(settings.tokenizer) if settings.tokenizer else load_tokenizer(source, **how),
            device=device,
            dtype=own_dtype if settings.dtype == "auto" else settings.dtype,
            settings=settings,
        )

    @property
    def context_length(self) -> int | None:
        return self.settings.context_length or getattr(self.config.get_text_config(), "max_position_embeddings", None)

    def load(self) -> Any:
        """Load the weights, and return the network."""
        transformers = import_transformers()
        kind = (
            transformers.AutoModelForSeq2SeqLM if self.config.is_encoder_decoder else transformers.AutoModelForCausalLM
        )
        try:
            with LOADING_WEIGHTS:
                network, report = kind.from_pretrained(
                    self.source,
                    revision=self.revision if self.on_hub else None,
                    trust_remote_code=self.settings.trust_remote_code,
                    dtype=getattr(torch, self.dtype),
                    device_map=self.settings.device_map or self.device,
                    output_loading_info=True,
                    # On a GPU, transformers would otherwise download compiled code and run it beside the cases.
                    use_kernels=False,
                    **self._unpacking(transformers),
                )
        except Exception as error:  # Missing files, damaged ones and lack of memory all end here.
            raise _unloadable(self.source, error) from None
        # transformers fills missing weights with random numbers, and would give scores for those.
        if missing := sorted(report["missing_keys"]):
            raise BedsideError(
                f"hf/{self.source} lacks {len(missing)} of the weights that generating text needs, such as "
                f"{missing[0]}.\n"
                "Give a complete language model, with any adapter merged into it."
            )
        if spilled := spilled_to(getattr(network, "hf_device_map", {})):
            _log.warning(
                "hf/%s does not fit on the GPUs, so part of it is on the %s and replies will be very slow. "
                "Use more GPUs, or a server with quantised weights.",
                self.source,
                spilled,
            )
        return network.eval()

    def _unpacking(self, transformers: Any) -> dict[str, Any]:
        """The argument that expands 4-bit MXFP4 weights, such as gpt-oss's, unless downloaded code may run.

        To keep them packed, transformers fetches a kernel from the hub, whatever `use_kernels` says.
        """
        quantization = getattr(self.config, "quantization_config", None) or {}
        if quantization.get("quant_method") != "mxfp4" or self.settings.trust_remote_code:
            return {}
        _log.warning(
            "The 4-bit weights of hf/%s are expanded, to about four times the memory. "
            "On a GPU, trust_remote_code=true keeps them packed, with a kernel that is downloaded.",
            self.source,
        )
        return {"quantization_config": transformers.Mxfp4Config(dequantize=True)}


def spilled_to(device_map: Mapping[str, int | str]) -> str | None:
    """Where `device_map=auto` has put the layers that found no room on a GPU, if there are any."""
    devices = set(device_map.values())
    if "disk" in devices:
        return "disk"
    return "CPU" if "cpu" in devices and len(devices) > 1 else None


def _unloadable(name: str, error: Exception) -> BedsideError:
    remedy = advice_on_own_code(error) or "Check that it is a language model which this version of transformers knows."
    if "trust_remote_code" in str(error):
        remedy = "It comes with code of its own. If you trust that code, add trust_remote_code=true."
    elif "out of memory" in str(error).casefold():
        remedy = "Spread it over all GPUs with device_map=auto, or use dtype=bfloat16."
    return BedsideError(f"hf/{name} cannot be loaded: {first_line_of(error)}\n{remedy}")
