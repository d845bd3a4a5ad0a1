"""Choose the solved examples shown before each item."""

import random
from collections.abc import Iterator, Sequence
from functools import lru_cache
from itertools import chain, islice

from measurand.core.records import Item


def choose_shots(
    items: Sequence[Item],
    pool: Sequence[Item],
    count: int,
    *,
    seed: int,
    in_order: bool = False,
    resample: bool = False,
) -> Iterator[tuple[Item, ...]]:
    """Each item's shots: the same for all, so that they are computed once, unless `resample`.

    A shot that would give the item away is replaced by the next in the pool, if there is one.
    Resampling draws as lm-eval does, from one generator, item after item.
    """
    fixed = list(pool) if in_order else random.Random(seed).sample(pool, len(pool))
    draws = random.Random(seed)
    for item in items:
        candidates: Iterator[Item] = iter(fixed)
        if resample:
            drawn = draws.sample(pool, count)
            candidates = chain(drawn, _without(fixed, drawn))
        yield tuple(islice((shot for shot in candidates if not gives_away(shot, item)), count))


def gives_away(shot: Item, item: Item) -> bool:
    """The same question with the same options or right answer. A stem alone is often generic."""
    if _plain(shot.question) != _plain(item.question):
        return False
    if {_plain(option) for option in shot.options} == {_plain(option) for option in item.options}:
        return True
    if shot.right_answer is None or item.right_answer is None:
        return False
    return _plain(shot.right_answer) == _plain(item.right_answer)


def _without(pool: Sequence[Item], taken: Sequence[Item]) -> Iterator[Item]:
    return (shot for shot in pool if shot not in taken)


@lru_cache(maxsize=1024)
def _plain(text: str) -> str:
    return "".join(text.casefold().split()).rstrip(".?:")
