"""Attention over a chunk of the prefix tree.

Keys and values are kept only for the path from the root to the last node computed, so memory
follows the depth of the tree and not its size.
"""

from dataclasses import dataclass, field
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor
from torch.nn.attention.bias import causal_lower_right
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
    # For each key: its node, the end of that node's subtree, and its depth.
    keys: Nodes
    # Whether each node is the child of the one before, so that attention is plainly causal.
    is_chain: bool
    # Where the last node's path lies in the store, from the first entry that is out of place.
    gather: PerDevice | None
    gather_to: slice
    masks: dict[tuple[int | None, int, torch.device], Tensor] = field(default_factory=dict)

    def path_of(self, row: int) -> Nodes:
        """The places in the store of that row's node and its ancestors."""
        return np.flatnonzero(_visible_from(self.keys, self.keys[0, self.stored.start + row]))

    def mask(self, layer: Layer) -> Tensor:
        """Made on the layer's device, from three numbers a key."""
        group, device = layer.query.shape[2], layer.query.device
        if (key := (layer.window, group, device)) not in self.masks:
            keys = torch.from_numpy(self.keys).to(device)
            nodes, _, depths = keys[:, self.stored, None]
            visible = _visible_from(keys, nodes)
            if layer.window is not None:
                visible &= depths - keys[2] < layer.window
            self.masks[key] = additive_mask(visible, layer.query).repeat_interleave(group, dim=0)
        return self.masks[key]


def _visible_from(keys: Any, nodes: Any) -> Any:
    return (keys[0] <= nodes) & (nodes < keys[1])


def plan_block(tree: Tree, path: PathCache, nodes: range, first_row: int) -> Block:
    """Plan attention for `nodes`, and move `path` on to the last of them."""
    base = int(tree.depths[nodes.start])
    stored = np.concatenate([path.nodes[:base], np.arange(nodes.start, nodes.stop)])
    keys = np.stack([stored, tree.ends[stored], tree.depths[stored]])
    kept = np.flatnonzero(_visible_from(keys, nodes[-1]))
    in_place = int((kept == np.arange(len(kept))).sum())
    path.nodes = stored[kept]
    return Block(
        rows=slice(first_row, first_row + len(nodes)),
        stored=slice(base, len(stored)),
        keys=keys,
        is_chain=len(kept) == len(stored),
        gather=PerDevice(torch.from_numpy(kept[in_place:])) if in_place < len(kept) else None,
        gather_to=slice(in_place, len(kept)),
    )


def has_causal_kernel(query: Tensor) -> bool:
    """One that takes more keys than queries, and fewer heads of keys, with no mask."""
    return query.is_cuda and query.dtype in (torch.float16, torch.bfloat16)


def attend_block(layer: Layer, block: Block, stores: tuple[Tensor, ...]) -> Tensor:
    for store, new in zip(stores, (layer.key, layer.value), strict=True):
        store[:, block.stored] = new[:, block.rows]
    keys, values = (store[None, :, : block.stored.stop] for store in stores)
    query, group = layer.query[:, block.rows], layer.query.shape[2]
    is_plain = block.is_chain and layer.softcap is None and layer.window is None
    if is_plain and has_causal_kernel(query):
        by_head = query.transpose(1, 2).flatten(0, 1)[None]
        causal = causal_lower_right(query.shape[1], keys.shape[2])
        output = scaled_dot_product_attention(
            by_head, keys, values, causal, scale=layer.scale, enable_gqa=True
        )
        return torch.unflatten(output[0], 0, (-1, group)).transpose(1, 2)
    query, mask = query.flatten(1, 2)[None], block.mask(layer)
    if layer.softcap is None:
        output = scaled_dot_product_attention(query, keys, values, mask, scale=layer.scale)
    else:
        scores = layer.cap(query @ keys.mT * layer.scale) + mask
        output = scores.softmax(-1, dtype=torch.float32).to(values.dtype) @ values
    return torch.unflatten(output[0], 1, (-1, group))


def keep_path(block: Block, stores: tuple[Tensor, ...]) -> None:
    """Drop the block's finished branches from the store."""
    if block.gather is not None:
        for store in stores:
            store[:, block.gather_to] = store.index_select(1, block.gather[store.device])
