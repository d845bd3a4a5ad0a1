"""Keys and values that outlast a walk, so that a conversation's next turn finds its earlier ones.

They form a prefix tree of their own, of bounded size. A token that finds no room is computed again.
"""

from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from measurand.backends.local.attention import Layer
from measurand.backends.local.decode import zeros
from measurand.backends.local.tree import Tree

Attend = Callable[[Layer], Tensor]
Places = NDArray[np.int64]
# The parent of a first token, and the place of a token that is not kept.
ROOT, NOWHERE = -1, -2


class Kept:
    """Per layer, keys and values [kv heads, capacity, width]. Each token has a place in them."""

    def __init__(self, capacity: int) -> None:
        self.capacity = capacity
        self._places: dict[tuple[int, int], int] = {}
        self._layers: list[tuple[Tensor, ...]] = []

    def find(self, tree: Tree) -> Places:
        """Each node's place. A full store gives way to a tree that has little use for it."""
        places = np.full(len(tree), NOWHERE)
        for node, (parent, token) in enumerate(
            zip(tree.parents, tree.tokens.tolist(), strict=True)
        ):
            above = ROOT if parent is None else int(places[parent])
            places[node] = self._places.get((above, token), NOWHERE)
        if len(self._places) == self.capacity > 2 * (places != NOWHERE).sum():
            self._places.clear()
            places[:] = NOWHERE
        return places

    def place(self, above: int, token: int) -> int:
        """That of a token after the one at `above`. The caller must fill a new place."""
        if above != NOWHERE and len(self._places) < self.capacity:
            return self._places.setdefault((above, token), len(self._places))
        return self._places.get((above, token), NOWHERE)

    def storing(self, attend: Attend, places: Sequence[int]) -> Attend:
        """Attention that also stores each row that has a place."""
        rows = [row for row, place in enumerate(places) if place != NOWHERE]
        targets = [places[row] for row in rows]

        def store(layer: Layer) -> Tensor:
            for kept, new in zip(self._stores(layer), (layer.key, layer.value), strict=True):
                kept[:, targets] = new[:, rows]
            return attend(layer)

        return store if rows else attend

    def restoring(self, attend: Attend, places: Places, computed: NDArray[np.bool_]) -> Attend:
        """Attention over a whole chunk, for a pass that is fed only its `computed` rows."""
        rows, others = (torch.from_numpy(np.flatnonzero(x)) for x in (computed, ~computed))
        sources = torch.from_numpy(places[~computed])

        def widened(new: Tensor, kept: Tensor | None = None) -> Tensor:
            whole = new.new_zeros(new.shape[0], len(places), *new.shape[2:])
            whole[:, rows] = new
            if kept is not None:
                whole[:, others] = kept[:, sources]
            return whole

        def restore(layer: Layer) -> Tensor:
            key, value = map(widened, (layer.key, layer.value), self._stores(layer))
            return attend(replace(layer, query=widened(layer.query), key=key, value=value))[:, rows]

        return restore if len(others) else attend

    def _stores(self, layer: Layer) -> tuple[Tensor, ...]:
        if layer.index == len(self._layers):
            self._layers.append(
                tuple(
                    zeros(new, new.shape[0], self.capacity, new.shape[2])
                    for new in (layer.key, layer.value)
                )
            )
        return self._layers[layer.index]
