"""Choose a device and a precision, importing torch only where a GPU may be present."""

import platform
from pathlib import Path
from typing import get_args

from measurand.core.settings import Dtype

GPU_DRIVERS = ("/dev/nvidiactl", "/dev/kfd", "/dev/dxg")
DTYPES = get_args(Dtype)


def best_device() -> str:
    if platform.system() == "Linux" and not any(Path(node).exists() for node in GPU_DRIVERS):
        return "cpu"
    import torch

    if torch.cuda.is_available():
        return "cuda"
    return "mps" if torch.backends.mps.is_available() else "cpu"


def default_dtype(device: str, saved: str | None) -> str:
    """Half precision moves log probabilities, so a CPU, which has the memory, uses float32."""
    return saved if saved and device != "cpu" and saved in DTYPES else "float32"
