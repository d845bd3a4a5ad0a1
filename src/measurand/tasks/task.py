"""A task: its items, where its shots come from, and its wording."""

import random
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

from measurand.prompts.render import Style
from measurand.records import Item
from measurand.storage import digest


@dataclass(frozen=True)
class Subtask:
    """Items that share a style and a pool of shots. `ordered_pool` takes the first ones."""

    items: Sequence[Item]
    pool: Sequence[Item]
    style: Style = field(default_factory=Style)
    ordered_pool: bool = False


@dataclass(frozen=True)
class Task:
    """`source` says where the data came from, for the manifest. Item ids are unique in a task."""

    name: str
    subtasks: Sequence[Subtask]
    source: Mapping[str, Any] = field(default_factory=dict)

    @property
    def items(self) -> list[Item]:
        return [item for subtask in self.subtasks for item in subtask.items]

    def data_hash(self) -> str:
        """Of the rows as read, so it is the same from the hub, a mirror or a re-saved file."""
        return digest([(subtask.items, subtask.pool) for subtask in self.subtasks])

    def limited(self, limit: int) -> "Task":
        return replace(self, subtasks=[replace(s, items=s.items[:limit]) for s in self.subtasks])

    def sampled(self, size: int, seed: int) -> "Task":
        """`size` items, from each subtask and group in proportion to its size."""
        rng = random.Random(seed)
        strata: dict[tuple[object, ...], list[str]] = {}
        for number, subtask in enumerate(self.subtasks):
            for item in subtask.items:
                strata.setdefault((number, *item.groups.values()), []).append(item.id)
        ids = [id_ for stratum in strata.values() for id_ in rng.sample(stratum, len(stratum))]
        # Even steps from a random start give every item the same chance, even in small strata.
        start, size = rng.randrange(len(ids)), min(size, len(ids))
        chosen = {ids[(start + step * len(ids)) // size] for step in range(size)}
        kept = [replace(s, items=[i for i in s.items if i.id in chosen]) for s in self.subtasks]
        return replace(self, subtasks=[subtask for subtask in kept if subtask.items])
