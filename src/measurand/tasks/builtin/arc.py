"""ARC: school science questions, in a challenge and an easy set (Clark et al. 2018, CC BY-SA 4.0).

A row: {"id", "question", "choices": {"text": [...], "label": [...]}, "answerKey"}.
Most have four options, a few three or five. The likelihood prompt is lm-eval's.
"""

from typing import Any

from measurand.core.records import Item
from measurand.prompts.style import Style
from measurand.tasks.hub import load_splits, source
from measurand.tasks.task import Subtask, Task

DATASET, VERSION = "allenai/ai2_arc", 2
SUMMARIES = {
    "arc-challenge": "school science questions that retrieval and word counts both got wrong",
    "arc-easy": "the other school science questions of ARC",
}
CONFIGS = {"arc-challenge": "ARC-Challenge", "arc-easy": "ARC-Easy"}


def to_item(row: dict[str, Any]) -> Item:
    choices = row["choices"]
    # Some rows label their options 1 to 4.
    target = choices["label"].index(row["answerKey"])
    return Item(row["id"], row["question"], tuple(choices["text"]), target)


def load(name: str) -> Task:
    test, train = load_splits(DATASET, CONFIGS[name], "test", "train")
    style = Style(listed_prefix="Question: ")
    subtask = Subtask([to_item(row) for row in test], [to_item(row) for row in train], style)
    return Task(name, [subtask], source(DATASET, VERSION))
