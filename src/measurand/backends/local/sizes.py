"""How much work the engine takes on at once. Results never depend on it."""

from collections.abc import Iterable
from dataclasses import astuple, dataclass

import psutil
import torch

GIB = 2**30


@dataclass(frozen=True, slots=True)
class Sizes:
    chunk: int  # tokens in one pass of the model
    block: int  # tokens in one call of attention
    slots: int  # sequences decoded together
    slot_bytes: int  # memory for their keys and values
    kept_bytes: int = 0  # memory for those that conversations' later turns need again

    def halved(self) -> "Sizes":
        return Sizes(*(max(1, size // 2) for size in astuple(self)))


def sizes_for(devices: Iterable[torch.device], vocabulary: int) -> Sizes:
    gpus = [device for device in devices if device.type == "cuda"]
    if not gpus:
        free = psutil.virtual_memory().available
        # Products get no faster beyond 1,024 rows, and a large vocabulary makes the logits large.
        chunk = 1024 if vocabulary <= 2**16 else 512
        memory = min(free // 4, 2 * GIB)
        return Sizes(chunk=chunk, block=128, slots=64, slot_bytes=memory, kept_bytes=memory)
    free = min(map(_free_memory, gpus))
    # Logits and their log softmax, in float32, are the largest tensors of a pass.
    chunk = min(max(free // 4 // (12 * vocabulary), 64), 8192)
    # A GPU loses more to launching many small kernels than to masked-out work.
    return Sizes(
        chunk=chunk, block=min(chunk, 1024), slots=256, slot_bytes=free // 2, kept_bytes=free // 8
    )


def _free_memory(gpu: torch.device) -> int:
    reusable = torch.cuda.memory_reserved(gpu) - torch.cuda.memory_allocated(gpu)
    return torch.cuda.mem_get_info(gpu)[0] + reusable
