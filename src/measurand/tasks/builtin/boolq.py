"""BoolQ: yes or no questions about a passage (Clark et al. 2019, CC BY-SA 3.0).

A row: {"passage", "question", "label": 0 for no or 1 for yes}. The validation split is scored.
The likelihood prompt is lm-eval's.
"""

from typing import Any

from measurand.core.records import Item
from measurand.prompts.style import Style
from measurand.tasks.clusters import cluster_label
from measurand.tasks.hub import load_items, source
from measurand.tasks.task import Subtask, Task

DATASET, VERSION = "aps/super_glue", 1


def to_item(row: dict[str, Any], id_: str) -> Item:
    question = f"{row['passage']}\nQuestion: {row['question']}?"
    passage = cluster_label("passage", row["passage"])
    return Item(id_, question, ("no", "yes"), row["label"], cluster=passage)


def load(name: str) -> Task:
    items, pool = load_items(DATASET, "boolq", to_item, "validation", "train")
    subtask = Subtask(items, pool, Style(prefix=""))
    return Task(name, [subtask], source(DATASET, VERSION), readouts=("likelihood",))
