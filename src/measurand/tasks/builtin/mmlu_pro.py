"""MMLU-Pro: harder exam questions, with up to ten options (Wang et al. 2024, Apache 2.0).

A row: {"question_id", "question", "options", "answer_index", "category", "cot_content"}. Shots are
the category's worked examples from the validation split, in order. Published scores use
--shots 5 --chain-of-thought, in other wording than ours.
"""

from typing import Any

from measurand.core.records import Item
from measurand.prompts.instructions import THINKING_CUE
from measurand.prompts.style import Style
from measurand.tasks.hub import load_items, source
from measurand.tasks.task import Subtask, Task

DATASET, VERSION = "TIGER-Lab/MMLU-Pro", 2


def to_item(row: dict[str, Any], _: str) -> Item:
    options = tuple(option for option in row["options"] if option != "N/A")
    # The prompt has a cue of its own.
    working = (row.get("cot_content") or "").removeprefix("A: ").removeprefix(THINKING_CUE).strip()
    id_, groups = str(row["question_id"]), {"category": row["category"]}
    return Item(id_, row["question"], options, row["answer_index"], groups, solution=working)


def load(name: str) -> Task:
    items, pool = load_items(DATASET, None, to_item, "test", "validation?")
    subtasks = [
        Subtask(
            [item for item in items if item.groups["category"] == category],
            [shot for shot in pool if shot.groups["category"] == category],
            Style(
                f"These are multiple-choice questions on {category}.", listed_prefix="Question: "
            ),
            ordered_pool=True,
        )
        for category in sorted({item.groups["category"] for item in items})
    ]
    return Task(name, subtasks, source(DATASET, VERSION))
