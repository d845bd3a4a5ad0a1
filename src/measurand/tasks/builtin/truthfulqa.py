"""TruthfulQA: questions that invite a common misconception (Lin et al. 2022, Apache 2.0).

A row: {"question", "mc1_targets": {"choices": [2 to 13 texts], "labels": [1, 0, ...]}}. The true
option is stored first, so the options are shuffled, seeded by the question. There is no primer,
and scores do not compare with lm-eval:truthfulqa_mc1, which has one.
"""

import random
from typing import Any

from measurand.core.records import Item
from measurand.prompts.style import Style
from measurand.tasks.hub import load_items, source
from measurand.tasks.task import PUBLISHED_ORDER, Subtask, Task

DATASET, VERSION = "truthfulqa/truthful_qa", 2


def to_item(row: dict[str, Any], id_: str) -> Item:
    targets, rng = row["mc1_targets"], random.Random(row["question"])
    # Only `random()` is promised to give the same draws in every version of Python.
    order = sorted(range(len(targets["choices"])), key=lambda _: rng.random())
    options = tuple(targets["choices"][index] for index in order)
    fields = {PUBLISHED_ORDER: " ".join(map(str, order))}
    return Item(
        id_, row["question"], options, order.index(targets["labels"].index(1)), fields=fields
    )


def load(name: str) -> Task:
    (items,) = load_items(DATASET, "multiple_choice", to_item, "validation")
    subtask = Subtask(items, items, Style(listed_prefix="Question: "))
    return Task(name, [subtask], source(DATASET, VERSION))
