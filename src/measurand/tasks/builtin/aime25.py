"""AIME 2025: 30 competition problems, each with a whole number for an answer (copyright MAA).

A row: {"id", "problem", "answer": "0" to "999"}. It is asked and read as aime24 is.
"""

from typing import Any

from measurand.core.records import Item
from measurand.tasks.builtin.aime24 import BUDGET, STYLE, to_key
from measurand.tasks.hub import load_items, source
from measurand.tasks.task import Subtask, Task

DATASET, VERSION = "math-ai/aime25", 2


def to_item(row: dict[str, Any], _: str) -> Item:
    return Item(str(row["id"]), row["problem"], answers=(to_key(row["answer"]),), kind="math")


def load(name: str) -> Task:
    (items,) = load_items(DATASET, None, to_item, "test")
    return Task(name, [Subtask(items, items, STYLE)], source(DATASET, VERSION), max_tokens=BUDGET)
