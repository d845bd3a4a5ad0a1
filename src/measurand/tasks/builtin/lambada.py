"""LAMBADA: the last word of a passage from a novel (Paperno et al. 2016, CC BY 4.0).

A row: {"text"}, as OpenAI prepared it. As in lm-eval, the word is what follows the last space, and
it is right if greedy decoding would write it.
"""

from typing import Any

from measurand.core.records import Item
from measurand.prompts.style import Style
from measurand.tasks.hub import load_items, source
from measurand.tasks.task import Subtask, Task

DATASET, VERSION = "EleutherAI/lambada_openai", 1


def to_item(row: dict[str, Any], id_: str) -> Item:
    passage, _, word = row["text"].rpartition(" ")
    return Item(id_, passage, answers=(word,), kind="completion")


def load(name: str) -> Task:
    (items,) = load_items(DATASET, "default", to_item, "test")
    return Task(name, [Subtask(items, items, Style(prefix="", cue=""))], source(DATASET, VERSION))
