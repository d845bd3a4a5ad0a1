"""Evaluate a model that belongs to the caller, and give it back as it was."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import Any

import torch


@contextmanager
def in_eval_mode(model: Any) -> Iterator[None]:
    """With dropout off, in the weights' own precision, and without compiled code."""
    saved = [(module, dict(vars(module)), dict(module._buffers)) for module in model.modules()]
    try:
        for module, attributes, buffers in saved:
            # Not eval(), which some adapters override to merge their weights.
            module.training = False
            # Rotary scaling that follows the length rewrites its buffers in a forward pass.
            for name in module._non_persistent_buffers_set:
                if buffers.get(name) is not None:
                    module._buffers[name] = buffers[name].clone()
            if "_original_forward" in attributes and "forward" in attributes:
                # Mixed-precision training wraps the forward pass in autocast.
                module.forward = attributes["_original_forward"]
            if "_compiled_call_impl" in attributes:
                module._compiled_call_impl = None
        with ExitStack() as precisions:
            # Offloaded weights are on the meta device, which has no autocast.
            for kind in {weight.device.type for weight in model.parameters()} - {"meta"}:
                precisions.enter_context(torch.autocast(kind, enabled=False))
            yield
    finally:
        for module, attributes, buffers in saved:
            for name in vars(module).keys() - attributes.keys():
                # One that was made in inference mode would break a later backward pass.
                if isinstance(vars(module)[name], torch.Tensor):
                    del vars(module)[name]
            vars(module).update(attributes)
            module._buffers.update(buffers)


@contextmanager
def keeping_random_state(model: Any) -> Iterator[None]:
    """A model may draw random numbers even in eval mode, which would shift training's dropout."""
    devices = {weight.device for weight in model.parameters() if weight.device.type == "cuda"}
    with torch.random.fork_rng(devices):
        yield
