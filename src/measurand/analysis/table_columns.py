"""Sort the tasks of several runs into columns, in which an item has one number in every run."""

from collections.abc import Sequence
from dataclasses import dataclass, field

import polars as pl

from measurand.analysis.matching import clues, described_items, match_described
from measurand.analysis.sides import Side


@dataclass
class Column:
    """`numbers` has, by a side's place, the `number` of each of its (task, item) that are here.

    `known` are the column's items, in the batches in which they were first seen.
    """

    name: str
    numbers: dict[int, pl.DataFrame] = field(default_factory=dict)
    known: list[pl.DataFrame] = field(default_factory=list)
    clues: set[str] = field(default_factory=set)

    @property
    def size(self) -> int:
        return sum(batch.height for batch in self.known)

    def find(self, items: pl.DataFrame) -> tuple[list[pl.DataFrame], pl.DataFrame]:
        """The numbers of the items that are known, and the other items."""
        found = []
        for batch in self.known:
            if items.height:
                pairs = match_described(items, batch)[0]
                found.append(pairs.select("task", "item", number="number_b"))
                items = items.join(pairs, on=["task", "item"], how="anti", maintain_order="left")
        return [numbers for numbers in found if numbers.height], items

    def add(self, side: int, found: Sequence[pl.DataFrame], new: pl.DataFrame) -> None:
        new = new.with_row_index("number", self.size)
        if new.height:
            self.known.append(new)
            self.clues |= clues(new)
        earlier = [self.numbers[side]] if side in self.numbers else []
        self.numbers[side] = pl.concat([*earlier, *found, new.select("task", "item", "number")])


def columns_of(sides: Sequence[Side]) -> list[Column]:
    """Tasks share a column if they share items, whatever their names. One name is not enough."""
    tasks = [described_items(x.table).partition_by("task", maintain_order=True) for x in sides]
    columns: list[Column] = []
    # One of our tasks may be many of lm-eval's, so the largest tasks make the columns.
    sizes = [sum(map(len, own)) / max(1, len(own)) for own in tasks]
    for side in sorted(range(len(sides)), key=lambda side: -sizes[side]):
        names, earlier = {items["task"][0] for items in tasks[side]}, list(columns)
        for items in tasks[side]:
            name = items["task"][0]
            others = [column for column in earlier if column.name not in names]
            if not _place(side, items, [x for x in earlier if x.name == name] + others):
                columns.append(Column(name))
                columns[-1].add(side, [], items)
    columns.sort(key=lambda column: min(column.numbers))
    for place, column in reversed(list(enumerate(columns))):
        if twins := sum(other.name == column.name for other in columns[:place]):
            column.name += f" ({twins + 1})"
    return columns


def _place(side: int, items: pl.DataFrame, columns: Sequence[Column]) -> bool:
    own = clues(items)
    for column in (column for column in columns if not own.isdisjoint(column.clues)):
        found, new = column.find(items)
        shared = items.height - new.height
        # Two benchmarks may have a few questions in common.
        least = 1 if column.name == items["task"][0] else min(items.height, column.size) / 2
        taken = column.numbers.get(side)
        if shared >= least and (
            taken is None or pl.concat(found).join(taken, on="number").is_empty()
        ):
            column.add(side, found, new)
            return True
    return False
