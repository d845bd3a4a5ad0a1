"""Attention over a chunk of the prefix tree.

Keys and values are kept only for the path from the root to the last node computed, so memory
follows the depth of the tree and not its size.
"""

from dataclasses import dataclass, field

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor
from torch.nn.functional import scaled_dot_product_attention

from measurand.backends.local.attention import Layer, PerDevice, additive_mask
from measurand.backends.local.tree import Tree

Nodes = NDArray[np.int64]


class PathCache:
    """Per layer, keys and values [kv heads, depth, width] of `nodes`, then room for one block."""

    def __init__(self, capacity: int) -> None:
        self.capacity = capacity
        self.nodes: Nodes = np.empty(0, np.int64)
        self.layers: list[tuple[Tensor, ...]] = []

    def stores(self, layer: Layer) -> tuple[Tensor, ...]:
        if layer.index == len(self.layers):
            self.layers.append(
                tuple(
                    new.new_empty(new.shape[0], self.capacity, new.shape[2])
                    for new in (layer.key, layer.value)
                )
            )
        return self.layers[layer.index]


@dataclass(slots=True)
class Block:
    """Consecutive nodes that attend together, to the first one's ancestors and to each other.

    Small blocks keep the masked-out work small, while the rest of the model runs on a whole chunk.
    """

    rows: slice
    stored: slice
    visible: NDArray[np.bool_]
    key_depths: Nodes
    # Where the last node's path lies in the store, from the first entry that is out of place.
    gather: PerDevice | None
    gather_to: slice
    masks: dict[tuple[int | None, int, torch.device], Tensor] = field(default_factory=dict)

    def mask(self, layer: Layer) -> Tensor:
        group = layer.query.shape[2]
        key = layer.window, group, layer.query.device
        if key not in self.masks:
            visible = self.visible
            if layer.window is not None:
                distance = self.key_depths[self.stored, None] - self.key_depths
                visible = visible & (distance < layer.window)
            mask = additive_mask(torch.from_numpy(visible), layer.query)
            self.masks[key] = mask.repeat_interleave(group, dim=0)
        return self.masks[key]


def plan_block(tree: Tree, path: PathCache, nodes: range, first_row: int) -> Block:
    """Plan attention for `nodes`, and move `path` on to the last of them."""
    base = int(tree.depths[nodes.start])
    queries = np.arange(nodes.start, nodes.stop)
    keys = np.concatenate([path.nodes[:base], queries])
    visible = (keys <= queries[:, None]) & (queries[:, None] < tree.ends[keys])
    kept = np.flatnonzero(visible[-1])
    in_place = int((kept == np.arange(len(kept))).sum())
    path.nodes = keys[kept]
    return Block(
        rows=slice(first_row, first_row + len(nodes)),
        stored=slice(base, len(keys)),
        visible=visible,
        key_depths=tree.depths[keys],
        gather=PerDevice(torch.from_numpy(kept[in_place:])) if in_place < len(kept) else None,
        gather_to=slice(in_place, len(kept)),
    )


def attend_block(layer: Layer, block: Block, stores: tuple[Tensor, ...]) -> Tensor:
    for store, new in zip(stores, (layer.key, layer.value), strict=True):
        store[:, block.stored] = new[:, block.rows]
    keys, values = (store[None, :, : block.stored.stop] for store in stores)
    query = layer.query[:, block.rows].flatten(1, 2)[None]
    mask = block.mask(layer)
    if layer.softcap is None:
        output = scaled_dot_product_attention(query, keys, values, mask, scale=layer.scale)
    else:
        scores = layer.cap(query @ keys.mT * layer.scale) + mask
        output = scores.softmax(-1, dtype=torch.float32).to(values.dtype) @ values
    return torch.unflatten(output[0], 1, (-1, layer.query.shape[2]))


def keep_path(block: Block, stores: tuple[Tensor, ...]) -> None:
    """Drop the block's finished branches from the store."""
    if block.gather is not None:
        for store in stores:
            store[:, block.gather_to] = store.index_select(1, block.gather[store.device])
