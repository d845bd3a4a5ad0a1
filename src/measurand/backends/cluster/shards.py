"""Cut requests into shares of work. The cuts never depend on the number of workers."""

from collections.abc import Sequence
from itertools import pairwise

from measurand.backends.prefixes import flat_text, in_prefix_order, shared_length
from measurand.backends.protocol import Request

# Enough shards to keep many workers busy, each big enough to batch and small enough to lose.
SHARDS, SMALLEST, LARGEST = 64, 64, 1024


def shards(requests: Sequence[Request]) -> list[list[int]]:
    """Indices. Each cut falls where neighbours share least, within half a shard of its place."""
    order = in_prefix_order(requests)
    texts = (flat_text(requests[index]) for index in order)
    shared = [0, *(shared_length(before, text) for before, text in pairwise(texts))]
    size = min(max(len(order) // SHARDS, SMALLEST), LARGEST)
    cuts = [0]
    while len(order) - (start := cuts[-1]) > size * 3 // 2:
        places = range(start + size // 2, start + size * 3 // 2)
        cuts.append(min((shared[place], abs(place - start - size), place) for place in places)[2])
    return [order[start:end] for start, end in pairwise([*cuts, len(order)])]
