"""HellaSwag: the likeliest ending of an everyday scene (Zellers et al. 2019, MIT licence).

A row: {"activity_label", "ctx_a", "ctx_b", "endings": [four texts], "label": "0" to "3"}. The
validation split is scored. The likelihood prompt and the cleaning are lm-eval's.
"""

import re
from typing import Any

from measurand.core.records import Item
from measurand.prompts.style import Style
from measurand.tasks.clusters import cluster_label
from measurand.tasks.hub import load_items, source
from measurand.tasks.task import Subtask, Task

DATASET, VERSION = "Rowan/hellaswag", 1
STYLE = Style(prefix="", cue="", listed_prefix="Which ending fits best?\n")


def without_tags(text: str) -> str:
    """Rows from WikiHow carry tags such as [title] and [step]."""
    sentences = text.strip().replace(" [title]", ". ")
    return re.sub(r"\[[^\]\n]*\]", "", sentences).replace("  ", " ")


def to_item(row: dict[str, Any], id_: str) -> Item:
    scene = f"{row['activity_label']}: {row['ctx_a']} {row['ctx_b'].capitalize()}"
    endings = tuple(map(without_tags, row["endings"]))
    # The video or article that the scene was cut from. Not every copy of the data has it.
    origin = cluster_label("source", row.get("source_id"))
    return Item(id_, without_tags(scene), endings, int(row["label"]), cluster=origin)


def load(name: str) -> Task:
    items, pool = load_items(DATASET, None, to_item, "validation", "train")
    subtask = Subtask(items, pool, STYLE)
    return Task(name, [subtask], source(DATASET, VERSION), readouts=("likelihood",))
