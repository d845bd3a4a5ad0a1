"""How much work the engine takes on at once. Results never depend on it."""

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

    def halved(self) -> "Sizes":
        return Sizes(*(max(1, size // 2) for size in astuple(self)))


def sizes_for(device: torch.device, vocabulary: int) -> Sizes:
    if device.type != "cuda":
        free = psutil.virtual_memory().available
        # Products get no faster beyond 1,024 rows, and a large vocabulary makes the logits large.
        chunk = 1024 if vocabulary <= 2**16 else 512
        return Sizes(chunk=chunk, block=128, slots=64, slot_bytes=min(free // 4, 2 * GIB))
    free = torch.cuda.mem_get_info(device)[0]
    free += torch.cuda.memory_reserved(device) - torch.cuda.memory_allocated(device)
    # Logits and their log softmax, in float32, are the largest tensors of a pass.
    chunk = min(max(free // 4 // (12 * vocabulary), 64), 8192)
    # A GPU loses more to launching many small kernels than to masked-out work.
    return Sizes(chunk=chunk, block=min(chunk, 1024), slots=256, slot_bytes=free // 2)
