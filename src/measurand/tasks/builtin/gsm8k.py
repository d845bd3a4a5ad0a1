"""GSM8K: school word problems with a number for an answer (Cobbe et al. 2021, MIT licence).

A row: {"question", "answer": the working, then "#### 72"}. The prompt, the five shots, the stop
and the budget are lm-eval's; --resample-shots also gives its draws.
"""

from typing import Any

from measurand.core.records import Item
from measurand.prompts.style import Style
from measurand.tasks.hub import load_items, source
from measurand.tasks.task import Subtask, Task

DATASET, VERSION = "openai/gsm8k", 2
# The shots show how to end an answer, so an instruction would only compete with them.
STYLE = Style(plain_stop=("Question:",), instruction="")


def to_item(row: dict[str, Any], id_: str) -> Item:
    number = row["answer"].rpartition("####")[2].strip().replace(",", "")
    return Item(id_, row["question"], answers=(number,), kind="number", solution=row["answer"])


def load(name: str) -> Task:
    items, pool = load_items(DATASET, "main", to_item, "test", "train")
    return Task(name, [Subtask(items, pool, STYLE, default_shots=5)], source(DATASET, VERSION))
