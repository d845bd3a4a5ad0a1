"""AIME 2024: 30 competition problems, each with a whole number for an answer (copyright MAA).

A row: {"ID", "Problem", "Solution", "Answer": 0 to 999}. The plain prompt and its stop are
lm-eval's. There is one split, so shots are other problems of it.
"""

from typing import Any

from measurand.core.records import Item
from measurand.prompts.style import Style
from measurand.tasks.hub import load_items, source
from measurand.tasks.task import Subtask, Task

DATASET, VERSION = "Maxwell-Jia/AIME_2024", 2
STYLE = Style(plain_stop=("Question:",))
# For the written solution. lm-eval's 32,768 must hold a thought too, which has its own budget here.
BUDGET = 8192


def to_key(answer: int | str) -> str:
    """Copies differ: some keep the answer sheet's leading zeros, or a degree sign."""
    return str(int(str(answer).removesuffix("^\\circ")))


def to_item(row: dict[str, Any], _: str) -> Item:
    # Read as a number, a box of 25\sqrt{3} would pass for 25.
    key, solution = to_key(row["Answer"]), row["Solution"] or ""
    return Item(row["ID"], row["Problem"], answers=(key,), kind="math", solution=solution)


def load(name: str) -> Task:
    (items,) = load_items(DATASET, None, to_item, "train")
    return Task(name, [Subtask(items, items, STYLE)], source(DATASET, VERSION), max_tokens=BUDGET)
