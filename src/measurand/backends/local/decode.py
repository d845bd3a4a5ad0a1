"""The batch of sequences being generated: their keys and values, and attention for one step.

The prefix that all of them share stays on the tree's path, and is read once a step. Each sequence
has a slot for the rest. A finished sequence gives its slot up, and a waiting one takes it.
"""

import math
import mmap
from collections.abc import Callable, Sequence

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import scaled_dot_product_attention

from measurand.backends.local.attention import Layer, PerDevice, additive_mask
from measurand.backends.local.choosing import Draft
from measurand.backends.local.jobs import Done
from measurand.backends.local.prefill import Block, PathCache

# The tokens that must match before one is guessed. A wrong guess costs little in a small batch.
SMALL_BATCH, DOUBT_IN_A_SMALL_BATCH, DOUBT = 8, 1, 3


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
        sources = [block.path_of(row)[self.shared :] for row in drafts]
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

    def plan_step(self, most_guesses: int) -> tuple[Tensor, Tensor, Callable[[Layer], Tensor]]:
        """The tokens, positions and attention that take every draft at least one token further.

        The model sees only real tokens. Attention pads each draft's to the most that any has.
        """
        count, shared = len(self.drafts), self.shared
        for draft in self.drafts if most_guesses else ():
            draft.guess(most_guesses, DOUBT_IN_A_SMALL_BATCH if count <= SMALL_BATCH else DOUBT)
        fed = [(draft.tokens[-1], *draft.guesses) for draft in self.drafts]
        cells = [(slot, ahead) for slot, own in enumerate(fed) for ahead in range(len(own))]
        (slots, aheads), width = torch.tensor(cells).T, max(map(len, fed))
        firsts = torch.tensor([_position(draft) for draft in self.drafts])
        positions = firsts[slots] + aheads
        indices, length = (
            PerDevice(torch.stack([slots, aheads, positions - shared])),
            int(positions.max()) + 1,
        )
        # Padding looks from its draft's last position, where all that it sees has been written.
        lasts = firsts + torch.tensor(list(map(len, fed))) - 1
        viewpoints = PerDevice((firsts[:, None] + torch.arange(width)).minimum(lasts[:, None]))
        masks: dict[tuple[int | None, int, torch.device], Tensor] = {}

        def mask(layer: Layer) -> Tensor:
            device, group = layer.query.device, layer.query.shape[2]
            if (key := (layer.window, group, device)) not in masks:
                distance = viewpoints[device][:, None, :, None] - torch.arange(
                    length, device=device
                )
                visible = (distance >= 0) & (distance < (layer.window or length))
                masks[key] = additive_mask(visible, layer.query).repeat_interleave(group, dim=2)
            return masks[key]

        def attend(layer: Layer) -> Tensor:
            slot, ahead, column = indices[layer.query.device]
            stores = self.stores(layer)
            for store, new in zip(stores, (layer.key, layer.value), strict=True):
                store[slot, :, column] = new.transpose(0, 1)
            query = layer.query.transpose(0, 1)
            if width > 1:
                heads, group, size = query.shape[1:]
                padded = query.new_zeros(count, heads, width, group, size)
                padded[slot, :, ahead] = query
                query = padded.flatten(2, 3)
            own = [store[:count, :, : length - shared] for store in stores]
            common = [store[:, :shared] for store in self.path.stores(layer)]
            output = _attention(layer, query, own, common, mask(layer))
            if width > 1:
                output = torch.unflatten(output, 2, (width, -1))[slot, :, ahead]
            return output.transpose(0, 1)

        return torch.tensor([token for own in fed for token in own]), positions, attend


def _attention(
    layer: Layer, query: Tensor, own: Sequence[Tensor], common: Sequence[Tensor], mask: Tensor
) -> Tensor:
    """`query` is [slots, kv heads, rows, width]. The `common` keys and values are read once."""
    (keys, values), (path_keys, path_values) = own, common
    shared, (count, _, rows, _) = path_keys.shape[1], query.shape
    if not shared and layer.softcap is None:
        return scaled_dot_product_attention(query, keys, values, mask, scale=layer.scale)
    query = query * layer.scale
    on_path = (query.transpose(0, 1).flatten(1, 2) @ path_keys.mT).unflatten(1, (count, rows))
    scores = layer.cap(torch.cat([on_path.transpose(0, 1), query @ keys.mT], dim=-1)).add_(mask)
    weights = scores.softmax(-1, dtype=torch.float32).to(values.dtype)
    output = weights[..., :shared].transpose(0, 1).flatten(1, 2) @ path_values
    return (
        torch.unflatten(output, 1, (count, rows)).transpose(0, 1) + weights[..., shared:] @ values
    )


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
