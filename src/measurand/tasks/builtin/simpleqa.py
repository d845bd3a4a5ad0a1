"""SimpleQA: hard questions of fact, each with one short answer (Wei et al. 2024, MIT licence).

A row: {"problem", "answer", "metadata": a Python dict as text, with "topic" and "answer_type"}.
A chat model gets the bare question, as in the authors' code, so it is free not to answer.
"""

from ast import literal_eval
from typing import Any

from measurand.core.records import Finding, Item
from measurand.tasks.hub import load_items, source
from measurand.tasks.task import Subtask, Task

DATASET, VERSION = "basicv8vc/SimpleQA", 1
NAME = "simpleqa"
# With no instruction, a chat model may come to its answer late.
BUDGET = 512
OTHER_GRADER = (
    "Published SimpleQA scores come from a model that grades every response. Here rules do, and "
    "--matcher MODEL decides those that they are unsure of. Say so beside the score."
)


def to_item(row: dict[str, Any], id_: str) -> Item:
    metadata = literal_eval(row["metadata"])
    groups = {name: metadata[name] for name in ("topic", "answer_type")}
    return Item(id_, row["problem"], groups=groups, answers=(row["answer"].strip(),), kind="text")


def load(name: str) -> Task:
    (items,) = load_items(DATASET, None, to_item, "test")
    notes = (Finding("other-grader", "undetermined", {"task": name}, OTHER_GRADER),)
    subtasks = [Subtask(items, items)]
    return Task(name, subtasks, source(DATASET, VERSION), max_tokens=BUDGET, notes=notes)
