"""A task: its items, where its shots come from, and its wording."""

import random
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

from measurand.prompts.render import Form, Style, Variant
from measurand.prompts.shots import choose_shots
from measurand.records import Finding, Item, Prompt
from measurand.settings import Settings
from measurand.storage import digest


@dataclass(frozen=True)
class Subtask:
    """Items that share a style and a pool of shots. `ordered_pool` takes the first ones."""

    items: Sequence[Item]
    pool: Sequence[Item]
    style: Style = field(default_factory=Style)
    ordered_pool: bool = False
    default_shots: int = 0

    def shots(self, settings: Settings) -> int:
        return self.default_shots if settings.shots is None else settings.shots

    def most_shots(self) -> float:
        return len(self.pool) - (self.items[0] in self.pool)

    def prompts(
        self, variants: Sequence[Variant], forms: Collection[Form], settings: Settings
    ) -> Iterator[tuple[Variant, Mapping[Form, Prompt]]]:
        """Each item under each variant that applies to it, in each of the forms."""
        all_shots = choose_shots(
            self.items,
            self.pool,
            self.shots(settings),
            seed=settings.seed,
            in_order=self.ordered_pool,
            resample=settings.resample_shots,
        )
        for item, shots in zip(self.items, all_shots, strict=True):
            for variant in variants:
                if variant.applies_to(item):
                    yield variant, {f: variant.render(item, shots, self.style, f) for f in forms}


@dataclass(frozen=True)
class Task:
    """`source` says where the data came from, for the manifest. Item ids are unique in a task.

    `readouts` are its default ones, and `ruled_out` says why each of some others cannot work.
    """

    name: str
    subtasks: Sequence[Subtask]
    source: Mapping[str, Any] = field(default_factory=dict)
    readouts: tuple[str, ...] = ("first-token", "text")
    ruled_out: Mapping[str, str] = field(default_factory=dict)
    notes: tuple[Finding, ...] = ()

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
