"""WinoGrande: which of two words fills a blank (Sakaguchi et al. 2019, CC BY).

A row: {"sentence": with "_" for the blank, "option1", "option2", "answer": "1" or "2"}. The
validation split is scored. As in lm-eval, each option goes into the blank, and the likelihood is
that of the rest of the sentence.
"""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import groupby
from typing import Any

from measurand.core.records import Item
from measurand.prompts.style import Style
from measurand.tasks.clusters import cluster_label
from measurand.tasks.hub import load_items, source
from measurand.tasks.task import Subtask, Task

DATASET, VERSION = "allenai/winogrande", 1


class Blank(Style):
    def cloze(self, item: Item, option: str, *, chat: bool) -> tuple[str, str]:
        opening, _, rest = item.question.partition("_")
        return opening + option, rest.strip()


def to_item(row: dict[str, Any], id_: str) -> Item:
    return Item(id_, row["sentence"], (row["option1"], row["option2"]), int(row["answer"]) - 1)


def with_twins(items: Sequence[Item]) -> Iterator[Item]:
    """Sentences come in pairs that differ in a word or two, and stand side by side."""
    for _, neighbours in groupby(items, lambda item: item.options):
        twins = list(neighbours)
        yield from (replace(x, cluster=cluster_label("twins", twins[0].id)) for x in twins)


def load(name: str) -> Task:
    items, pool = load_items(DATASET, "winogrande_xl", to_item, "validation", "train")
    subtask = Subtask(list(with_twins(items)), pool, Blank(listed_prefix="What fills the blank?\n"))
    return Task(name, [subtask], source(DATASET, VERSION), readouts=("likelihood",))
