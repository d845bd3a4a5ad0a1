"""Where a loaded model computes. Its layers may be on several devices, or offloaded."""

from typing import Any

import torch


def input_device(model: Any) -> torch.device:
    """An offloaded weight is on the meta device, and accelerate's hook knows where it is used."""
    if model.device.type == "meta":
        for module in model.modules():
            device = getattr(getattr(module, "_hf_hook", None), "execution_device", None)
            if device is not None:
                return torch.device(device)
    return torch.device(model.device)


def devices_of(model: Any) -> set[torch.device]:
    stored = {weight.device for weight in model.parameters() if not weight.is_meta}
    return stored | {input_device(model)}
