"""PIQA: which of two ways reaches a physical goal (Bisk et al. 2020, AFL 3.0).

A row: {"goal", "sol1", "sol2", "label": 0 or 1}. The validation split is scored. The likelihood
prompt is lm-eval's.
"""

from typing import Any

from measurand.core.records import Item
from measurand.prompts.style import Style
from measurand.tasks.clusters import cluster_label
from measurand.tasks.hub import load_items, source
from measurand.tasks.task import Subtask, Task

DATASET, VERSION = "baber/piqa", 1


def to_item(row: dict[str, Any], id_: str) -> Item:
    goal = cluster_label("goal", row["goal"])
    return Item(id_, row["goal"], (row["sol1"], row["sol2"]), row["label"], cluster=goal)


def load(name: str) -> Task:
    items, pool = load_items(DATASET, None, to_item, "validation", "train")
    subtask = Subtask(items, pool, Style(listed_prefix="Question: "))
    return Task(name, [subtask], source(DATASET, VERSION), readouts=("likelihood",))
