"""How much work the engine takes on at once. Results never depend on it."""

from collections.abc import Iterable
from dataclasses import astuple, dataclass

import torch

GIB, GUESSES = 2**30, 7


@dataclass(frozen=True, slots=True)
class Sizes:
    chunk: int  # tokens in one pass of the model
    block: int  # tokens in one call of attention
    slots: int  # sequences decoded together
    slot_bytes: int  # memory for their keys and values
    kept_bytes: int = 0  # memory for those that conversations' later turns need again
    guesses: int = 0  # tokens that a sequence may guess ahead in one step

    def halved(self) -> "Sizes":
        return Sizes(*(max(1, size // 2) for size in astuple(self)))


def sizes_for(devices: Iterable[torch.device], vocabulary: int) -> Sizes:
    gpus = [device for device in devices if device.type == "cuda"]
    if not gpus:
        # Not at the top, so that benchmarks/gpu.py runs without it.
        import psutil

        free = psutil.virtual_memory().available
        # Products get no faster beyond 1,024 rows, and a large vocabulary makes the logits large.
        chunk = 1024 if vocabulary <= 2**16 else 512
        memory = min(free // 4, 2 * GIB)
        return Sizes(chunk, 128, 64, memory, kept_bytes=memory, guesses=GUESSES)
    free = min(map(_free_memory, gpus))
    # Logits and their log softmax, in float32, are the largest tensors of a pass.
    chunk = min(max(free // 4 // (12 * vocabulary), 64), 8192)
    # A GPU loses more to launching many small kernels than to masked-out work.
    # A step has logits for each guess too, and sampling keeps several copies of them.
    slots = min(max(free // 4 // (32 * vocabulary * (1 + GUESSES)), 8), 256)
    return Sizes(chunk, min(chunk, 1024), slots, free // 2, kept_bytes=free // 8, guesses=GUESSES)


def _free_memory(gpu: torch.device) -> int:
    reusable = torch.cuda.memory_reserved(gpu) - torch.cuda.memory_allocated(gpu)
    return torch.cuda.mem_get_info(gpu)[0] + reusable
