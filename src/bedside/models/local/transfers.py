"""Sending arrays to a device without waiting for the work that it has queued."""

from typing import Any

import torch
from numpy.typing import NDArray


def to_device(array: NDArray[Any], device: torch.device) -> torch.Tensor:
    """The array as a tensor on the device. The array must not change afterwards, since a CPU makes no copy."""
    tensor = torch.from_numpy(array)
    if device.type == "cuda":
        # A copy from ordinary memory would first wait for every queued kernel.
        return tensor.pin_memory().to(device, non_blocking=True)
    return tensor.to(device)
