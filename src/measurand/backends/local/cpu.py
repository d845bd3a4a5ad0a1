"""Make a model faster on a CPU, without changing what it computes."""

import ctypes
import logging
import platform
from collections import Counter
from typing import Any

import torch
from torch import Tensor, nn

# From glibc's malloc.h.
M_TRIM_THRESHOLD, M_MMAP_THRESHOLD = -1, -3

log = logging.getLogger(__name__)
_glibc = ctypes.CDLL(None) if platform.libc_ver()[0] == "glibc" else None


def keep_freed_memory() -> None:
    """glibc returns large blocks to the system at once, and each layer then faults them back in."""
    if _glibc:
        _glibc.mallopt(M_MMAP_THRESHOLD, 32 << 20)
        _glibc.mallopt(M_TRIM_THRESHOLD, 256 << 20)


class OneDnnLinear(nn.Linear):
    """A linear layer that multiplies with oneDNN, from a packed weight or an ordinary one."""

    def forward(self, input: Tensor) -> Tensor:
        output: Tensor = torch.ops.mkldnn._linear_pointwise(
            input, self.weight, self.bias, "none", [], ""
        )
        return output


def pack_weights(model: Any) -> None:
    """Repack the float32 linear layers in place, unless the model then fails or answers otherwise.

    The default product repacks a weight on every call, which dominates a step of decoding.
    """
    x86 = platform.machine().lower() in ("x86_64", "amd64")
    if (
        not x86
        or not all(weight.is_cpu for weight in model.parameters())
        or model.dtype != torch.float32
    ):
        return
    uses = Counter(id(weight) for _, weight in model.named_parameters(remove_duplicate=False))
    layers = [module for module in model.modules() if type(module) is nn.Linear]
    expected = _probe(model)
    try:
        for layer in layers:
            layer.__class__ = OneDnnLinear
            # Packing a head that is tied to the embeddings would need a second copy of them.
            if uses[id(layer.weight)] == 1:
                packed = torch.ops.mkldnn._reorder_linear_weight(layer.weight.detach(), None)
                layer.weight = nn.Parameter(packed, requires_grad=False)
                if _glibc:
                    # The loader's threads own the old weight, so this thread cannot reuse it.
                    _glibc.malloc_trim(0)
        if torch.allclose(_probe(model), expected, atol=1e-3, rtol=1e-3):
            return
    except Exception:  # Some architectures use a layer's weight without calling the layer.
        log.debug("The weights stay unpacked.", exc_info=True)
    for layer in layers:
        layer.__class__ = nn.Linear
        if layer.weight.is_mkldnn:
            layer.weight = nn.Parameter(layer.weight.to_dense(), requires_grad=False)


@torch.inference_mode()
def _probe(model: Any) -> Tensor:
    logits: Tensor = model(input_ids=torch.tensor([[5, 6, 7]]), use_cache=False).logits
    return logits
