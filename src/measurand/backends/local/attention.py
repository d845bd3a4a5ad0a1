"""Run an unmodified transformers model with our attention in place of its own.

Every layer but attention treats tokens one by one, so a model can be fed any set of tokens in one
row as long as attention knows who may see whom. That keeps the engine general across architectures.
"""

from collections.abc import Callable
from contextvars import ContextVar
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor
from transformers import AttentionInterface

from measurand.backends.local.placement import input_device

NAME = "measurand_tree"
# Arguments that change what attention computes, in ways that ours does not follow.
UNSUPPORTED = ("s_aux", "position_bias", "alibi")


class Unsupported(Exception):
    """The model does something that the tree would get wrong."""


@dataclass(frozen=True, slots=True)
class Layer:
    """One attention call. The key is [kv heads, tokens, width], as is the value.

    The query is [kv heads, tokens, heads in a group, width], so that a group reads its keys once.
    """

    index: int
    query: Tensor
    key: Tensor
    value: Tensor
    scale: float
    window: int | None
    softcap: float | None

    def cap(self, scores: Tensor) -> Tensor:
        return scores if self.softcap is None else (scores / self.softcap).tanh_() * self.softcap


class PerDevice(dict[torch.device, Tensor]):
    """A tensor, copied once to each device that asks for it. Layers may be on several."""

    def __init__(self, tensor: Tensor) -> None:
        self.tensor = tensor

    def __missing__(self, device: torch.device) -> Tensor:
        return self.setdefault(device, self.tensor.to(device))


def additive_mask(visible: Tensor, like: Tensor) -> Tensor:
    zero = like.new_zeros(())
    return torch.where(visible.to(like.device), zero, zero - torch.inf)


@dataclass(slots=True)
class _Pass:
    attend: Callable[[Layer], Tensor]
    layers: int = 0


_current: ContextVar[_Pass] = ContextVar(NAME)


def _attention(
    module: torch.nn.Module,
    query: Tensor,
    key: Tensor,
    value: Tensor,
    attention_mask: Tensor | None,
    scaling: float | None = None,
    sliding_window: int | None = None,
    softcap: float | None = None,
    **other: Any,
) -> tuple[Tensor, None]:
    if attention_mask is not None or any(other.get(name) is not None for name in UNSUPPORTED):
        raise Unsupported("its attention has biases, sinks or a mask of its own")
    current = _current.get()
    grouped = query[0].unflatten(0, (key.shape[1], -1)).transpose(1, 2)
    scale = query.shape[-1] ** -0.5 if scaling is None else scaling
    layer = Layer(current.layers, grouped, key[0], value[0], scale, sliding_window, softcap)
    current.layers += 1
    # Contiguous, as transformers' own attention is: some models take a view of it.
    return current.attend(layer).transpose(0, 1).flatten(1, 2)[None].contiguous(), None


AttentionInterface.register(NAME, _attention)


def forward(
    model: Any, tokens: Tensor, positions: Tensor, wanted: Tensor, attend: Callable[[Layer], Tensor]
) -> Tensor:
    """Logits [wanted, vocabulary] for a row of tokens. `attend` answers in the query's layout."""
    config = model.config.get_text_config()
    device = input_device(model)
    original = config._attn_implementation
    config._attn_implementation = NAME
    reset = _current.set(_Pass(attend))
    try:
        logits: Tensor = model(
            input_ids=tokens[None].to(device),
            position_ids=positions[None].to(device),
            # An index tensor would be moved to the first GPU, and is used on the last.
            logits_to_keep=wanted.numpy(),
            use_cache=False,
        ).logits[0]
    finally:
        _current.reset(reset)
        config._attn_implementation = original
    if len(logits) != len(wanted):
        raise Unsupported("it cannot limit its logits to chosen positions")
    return logits.float()
