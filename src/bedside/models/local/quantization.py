"""Checkpoints that come quantised: the packages that they need, and how they load without downloaded code."""

import logging
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from importlib.util import find_spec
from typing import Any, NoReturn
from unittest.mock import patch

from bedside.core.errors import BedsideError
from bedside.models.extras import import_transformers, require_packages

_log = logging.getLogger("bedside")

_PACKAGES = {
    "awq": ("gptqmodel",),
    "bitsandbytes": ("bitsandbytes",),
    "compressed-tensors": ("compressed-tensors",),
    "gptq": ("gptqmodel", "optimum"),
}


def quantization_of(name: str, config: Any) -> str | None:
    """The method by which a checkpoint is quantised, if any. Refuses one that cannot be loaded here."""
    holders = (config, config.get_text_config(decoder=True))
    stated = next(filter(None, (getattr(each, "quantization_config", None) for each in holders)), None)
    if stated is None:
        return None
    from transformers.quantizers.auto import AUTO_QUANTIZATION_CONFIG_MAPPING

    is_bitsandbytes = stated.get("load_in_4bit") or stated.get("load_in_8bit")
    method = "bitsandbytes" if is_bitsandbytes else str(stated.get("quant_method", "an unnamed method"))
    # transformers would pass over the scales, and take the quantised numbers for the weights.
    if not is_bitsandbytes and method not in AUTO_QUANTIZATION_CONFIG_MAPPING:
        raise BedsideError(
            f"hf/{name} is quantised with {method}, which this version of transformers cannot load.\n"
            "Use the unquantised model, or a server that knows the method."
        )
    require_packages(f"hf/{name}, which is quantised with {method},", *_PACKAGES.get(method, ()))
    return method


def unpacking(name: str, method: str | None, *, trusted: bool) -> dict[str, Any]:
    """The argument that expands weights which only a downloaded kernel could use as they are."""
    transformers = import_transformers()
    if method == "mxfp4" and not trusted:
        _log.warning(
            "The 4-bit weights of hf/%s are expanded, to about four times the memory. "
            "On a GPU, trust_remote_code=true keeps them packed, with a kernel that is downloaded.",
            name,
        )
        return {"quantization_config": transformers.Mxfp4Config(dequantize=True)}
    if method == "fp8":
        _log.warning(
            "The 8-bit weights of hf/%s are expanded, to about twice the memory. vLLM keeps them packed.", name
        )
        return {"quantization_config": transformers.FineGrainedFP8Config(dequantize=True)}
    return {}


@contextmanager
def without_downloaded_kernels() -> Iterator[None]:
    """Within this block, no library gets compiled code from the hub.

    Several of transformers' quantisers, and bitsandbytes on some processors, ask for it whatever `use_kernels` and
    USE_HUB_KERNELS say, and the `kernels` package has no switch of its own.
    """

    def refuse(name: str, *_: Any, **__: Any) -> NoReturn:
        raise PermissionError(f"it needs the compiled code of {name}, and trust_remote_code is not set")

    from transformers.integrations import hub_kernels

    with ExitStack() as stack:
        stack.enter_context(patch.object(hub_kernels, "get_kernel_hub", refuse, create=True))
        if find_spec("kernels"):
            stack.enter_context(patch("kernels.get_kernel", refuse))
        yield
