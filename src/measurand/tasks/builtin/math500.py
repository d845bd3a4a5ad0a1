"""MATH-500: competition mathematics (Hendrycks et al. 2021, MIT licence).

The 500 problems are those that Lightman et al. 2023 held out. A row: {"unique_id", "problem",
"solution", "answer": LaTeX, "subject"}. There is one split, so shots are other problems of it.
"""

from typing import Any

from measurand.core.records import Item
from measurand.prompts.style import Style
from measurand.tasks.hub import load_items, source
from measurand.tasks.task import Subtask, Task

DATASET, VERSION = "HuggingFaceH4/MATH-500", 2
STYLE = Style(prefix="Problem: ", plain_stop=("Problem:",))


def to_item(row: dict[str, Any], _: str) -> Item:
    return Item(
        row["unique_id"],
        row["problem"],
        groups={"subject": row["subject"]},
        answers=(row["answer"],),
        kind="math",
        solution=row["solution"],
    )


def load(name: str) -> Task:
    (items,) = load_items(DATASET, None, to_item, "test")
    return Task(name, [Subtask(items, items, STYLE)], source(DATASET, VERSION))
