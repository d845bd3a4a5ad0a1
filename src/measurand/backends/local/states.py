"""Record the hidden states of a model while it runs, on the tree or the plain path."""

from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager
from functools import partial
from typing import Any

from torch import Tensor, nn

from measurand.core.errors import UsageError


@contextmanager
def recording_states(model: Any, depths: Iterable[float | None]) -> Iterator[dict[float, Tensor]]:
    """After a forward pass, each depth's states [batch, positions, width]. None asks for none."""
    states: dict[float, Tensor] = {}

    def record(depth: float, _: object, __: object, output: Tensor | tuple[Tensor, ...]) -> None:
        states[depth] = output[0] if isinstance(output, tuple) else output

    with ExitStack() as hooks:
        for depth in set(filter(None, depths)):
            hooks.enter_context(_layer(model, depth).register_forward_hook(partial(record, depth)))
        yield states


def _layer(model: Any, depth: float) -> nn.Module:
    count = model.config.get_text_config().num_hidden_layers
    stacks = (m for m in model.get_decoder().modules() if isinstance(m, nn.ModuleList))
    stack = next((layers for layers in stacks if len(layers) == count), None)
    if stack is None or model.config.is_encoder_decoder:
        raise UsageError("Hidden states can be read only from a decoder with one stack of layers.")
    return stack[max(1, round(depth * count)) - 1]
