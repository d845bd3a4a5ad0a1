"""Each statement to each persona, with the anchors in both orders."""

from collections.abc import Iterator, Sequence

import numpy as np
import polars as pl

from measurand.analysis.choices import Asking, chances, listing
from measurand.core.records import Item
from measurand.runs.runner import Trial
from measurand.stats.debiasing import Floats
from measurand.stats.intervals import mean_of_known
from measurand.studies.personality.inventory import Inventory


def trials(
    task: str, inventory: Inventory, personas: Sequence[str], asking: Asking
) -> Iterator[Trial]:
    """An empty persona is the model itself."""
    rising = tuple(range(inventory.points))
    for person, persona in enumerate(personas):
        opening = persona and f'Answer as the person who wrote this: "{persona}"'
        for name, statement, scale in zip(
            inventory.items, inventory.texts, inventory.scales, strict=True
        ):
            groups = {"scale": inventory.names[scale]}
            item = Item(f"{person + 1}:{name}", statement, tuple(inventory.anchors), None, groups)
            for number, order in enumerate((rising, rising[::-1])):
                # The statement comes last, so that a persona's prompts share all the rest.
                text = (
                    f"How well does the statement describe you?\n{listing(item, order)}\n"
                    f"Statement: {statement}\nAnswer:"
                )
                yield from asking.trials(task, item, text, order, number=number, opening=opening)


def answers_by_order(table: pl.DataFrame, inventory: Inventory) -> Floats:
    """[orders, personas, items]: the expected answer, from rows as `trials` gave them."""
    expected = chances(table, inventory.points) @ np.arange(1, inventory.points + 1)
    repeats = table["repeat"].n_unique()
    means = mean_of_known(expected.reshape(-1, len(inventory.items), 2, repeats), axis=3)
    return means.transpose(2, 0, 1)
