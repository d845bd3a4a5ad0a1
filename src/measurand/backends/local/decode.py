"""The batch of sequences being generated: their keys and values, and attention for one step.

The prefix that all of them share stays on the tree's path, and is read once a step. Each sequence
has a slot for the rest. A finished sequence gives its slot up, and a waiting one takes it.
"""

import math
import mmap
from collections.abc import Callable

import numpy as np
import torch
from torch import Tensor

from measurand.backends.local.attention import Layer, PerDevice, additive_mask
from measurand.backends.local.choosing import Draft
from measurand.backends.local.jobs import Done
from measurand.backends.local.prefill import Block, PathCache


class DecodeBatch:
    """Slot i belongs to `drafts[i]`. Stores are [slots, kv heads, capacity, width] per layer."""

    def __init__(self, path: PathCache, *, shared: int, slots: int, capacity: int) -> None:
        self.path, self.shared, self.slots, self.capacity = path, shared, slots, capacity
        self.drafts: list[Draft] = []
        self.layers: list[tuple[Tensor, ...]] = []

    @property
    def free(self) -> int:
        return self.slots - len(self.drafts)

    def stores(self, layer: Layer) -> tuple[Tensor, ...]:
        if layer.index == len(self.layers):
            self.layers.append(
                tuple(
                    zeros(new, self.slots, new.shape[0], self.capacity, new.shape[2])
                    for new in (layer.key, layer.value)
                )
            )
        return self.layers[layer.index]

    def admit(self, block: Block, drafts: dict[int, Draft]) -> Callable[[Layer], None]:
        """Give slots to drafts, keyed by their row in `block`. Call the result in every layer."""
        sources = [np.flatnonzero(block.visible[row])[self.shared :] for row in drafts]
        lengths = [len(source) for source in sources]
        slots = np.repeat(np.arange(len(drafts)) + len(self.drafts), lengths)
        columns = np.concatenate([np.arange(length) for length in lengths])
        indices = PerDevice(torch.from_numpy(np.stack([slots, columns, np.concatenate(sources)])))
        self.drafts.extend(drafts.values())

        def copy(layer: Layer) -> None:
            slot, column, source = indices[layer.key.device]
            for in_slots, path in zip(self.stores(layer), self.path.stores(layer), strict=True):
                in_slots[slot, :, column] = path.index_select(1, source).transpose(0, 1)

        return copy

    def release(self) -> Done:
        """Take the finished drafts out. The last draft fills each gap, to keep the batch dense."""
        done: Done = []
        for slot in reversed(range(len(self.drafts))):
            draft = self.drafts[slot]
            if draft.outcome is None:
                continue
            done.append((draft.index, draft.outcome))
            last = self.drafts.pop()
            if last is not draft:
                self.drafts[slot] = last
                used = _position(last) - self.shared
                for stores in self.layers:
                    for store in stores:
                        store[slot, :, :used] = store[len(self.drafts), :, :used]
        return done

    def plan_step(self) -> tuple[Tensor, Tensor, Callable[[Layer], Tensor]]:
        """The tokens, positions and attention that take every draft one token further."""
        tokens = torch.tensor([draft.tokens[-1] for draft in self.drafts])
        positions = torch.tensor([_position(draft) for draft in self.drafts])
        count, shared, length = len(tokens), self.shared, int(positions.max()) + 1
        indices = PerDevice(torch.stack([torch.arange(count), positions - shared]))
        distance = positions[:, None, None, None] - torch.arange(length)
        masks: dict[tuple[int | None, torch.device], Tensor] = {}

        def attend(layer: Layer) -> Tensor:
            device = layer.query.device
            slot, column = indices[device]
            if (layer.window, device) not in masks:
                visible = (distance >= 0) & (distance < (layer.window or length))
                masks[layer.window, device] = additive_mask(visible, layer.query)
            stores = self.stores(layer)
            for store, new in zip(stores, (layer.key, layer.value), strict=True):
                store[slot, :, column] = new.transpose(0, 1)
            keys, values = (store[:count, :, : length - shared] for store in stores)
            path_keys, path_values = (store[:, :shared] for store in self.path.stores(layer))
            query = layer.query * layer.scale
            on_path = (query.flatten(1, 2) @ path_keys.mT).unflatten(1, query.shape[1:3])
            scores = torch.cat([on_path.transpose(0, 1), query.transpose(0, 1) @ keys.mT], dim=-1)
            scores = layer.cap(scores).add_(masks[layer.window, device])
            weights = scores.softmax(-1, dtype=torch.float32).to(values.dtype)
            output = weights[..., :shared].transpose(0, 1).flatten(1, 2) @ path_values
            from_slots = (weights[..., shared:] @ values).transpose(0, 1)
            return torch.unflatten(output, 1, query.shape[1:3]) + from_slots

        return tokens, positions, attend


def zeros(like: Tensor, *shape: int) -> Tensor:
    """Zeros, because a masked NaN left in fresh memory would still poison the sum."""
    if not like.is_cpu:
        return like.new_zeros(shape)
    # Most replies use little of their budget, and mapped pages cost nothing until written.
    pages = mmap.mmap(-1, math.prod(shape) * like.element_size(), access=mmap.ACCESS_COPY)
    return torch.frombuffer(pages, dtype=like.dtype).view(shape)


def _position(draft: Draft) -> int:
    """Where the draft's newest token stands. It has not been fed yet."""
    return len(draft.job.context) + len(draft.tokens) - 1
